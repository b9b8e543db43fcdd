// The layer of experts that the flags and the files describe between them.
#include "cli/fact.h"
#include "cli/fields.h"
#include "cli/job.h"

namespace gemmsmith::cli {
namespace {

// x is [m, hidden] and `down` is [experts, hidden, width]. `job_for` holds each file to the result.
void settle_sizes(const Flags& flags, MoeProblem& p) {
  Fact<std::int64_t> m("m"), picks("picks"), experts("experts"), hidden("hidden"), width("width");
  const auto learn = [&](const char* tensor, std::initializer_list<Fact<std::int64_t>*> sizes) {
    const auto x = open_tensor(flags, tensor);
    if (!x || x->tensor.shape.size() != sizes.size()) return;
    for (std::size_t i = 0; auto* size : sizes) size->learn(x->tensor.shape[i++], x->label());
  };
  const auto settle = [&](Fact<std::int64_t>& size, const char* flag, const char* file) {
    size.learn(size_flag(flags, flag), flag);
    return size.required(fmt::format("{}, or {} FILE", flag, file));
  };
  learn("x", {&m, &hidden});
  learn("ids", {&m, &picks});
  learn("down", {&experts, &hidden, &width});
  p.picks = settle(picks, "--picks", "--ids");
  p.experts = settle(experts, "--experts", "--down");
  p.hidden = settle(hidden, "--hidden", "--x");
  p.width = settle(width, "--width", "--down");
  if (!flags.texts.contains("--m") && !flags.texts.contains("--max-m")) {
    p.m = m.required("--m, or --x FILE");
  }
}

// A file brings its own type, unless `flag` says otherwise.
std::optional<Type> type_of(const Flags& flags, const char* tensor, const char* flag) {
  const auto x = open_tensor(flags, tensor);
  return settle_type(x ? &*x : nullptr, value_of<Type>(flags, flag), flag);
}

bool routes(const Flags& flags) {
  bool any = open_tensor(flags, "logits").has_value();
  for_each_field<Routing>([&](const auto& field) {
    any = any || flags.texts.contains(flag_of("Routing", field.name));
  });
  return any;
}

}  // namespace

Job moe_job(const Flags& flags) {
  auto p = fields_of<MoeProblem>(flags);
  settle_sizes(flags, p);
  if (const auto both = value_of<Packing>(flags, "--packing")) {
    p.up_packing = p.up_packing.value_or(*both);
    p.down_packing = p.down_packing.value_or(*both);
  }
  p.x = type_of(flags, "x", "--dtype").value_or(p.x);
  p.b = type_of(flags, "down", "--b-dtype");
  p.ids = type_of(flags, "ids", "--ids-dtype").value_or(p.ids);
  p.bias = type_of(flags, "bias_up", "--bias-dtype");
  p.shared = p.shared || open_tensor(flags, "shared");
  if (routes(flags)) {
    Routing& r = p.routing.emplace(fields_of<Routing>(flags));
    r.logits = type_of(flags, "logits", "--logits-dtype").value_or(r.logits);
    r.bias = r.bias || open_tensor(flags, "routing_bias");
  }
  return job_for({.problem = p, .options = flags.options}, flags);
}

}  // namespace gemmsmith::cli
