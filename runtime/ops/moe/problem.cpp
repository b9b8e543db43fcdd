#include "ops/moe/problem.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <functional>

#include "core/validate.h"
#include "gemmsmith/fields.h"
#include "ops/moe/workspace.h"
#include "ops/quantize/matrices.h"
#include "util/expression.h"
#include "util/fail.h"

namespace gemmsmith::moe {
namespace {

constexpr std::string_view kKind = "a layer of experts";

void require_within(std::string_view field, std::int64_t value, std::int64_t least,
                    std::int64_t most) {
  if (value >= least && value <= most) return;
  reject("{} is {}. It must be from {} to {}.", field, value, least, most);
}

void validate_routing(const MoeProblem& p, const Routing& r) {
  const std::int64_t experts = routed_experts(p);
  if (!is_wide_float(r.logits))
    reject("routing.logits is {}. Use f32, bf16 or f16.", name(r.logits));
  if (!std::isfinite(r.scale)) reject("routing.scale is {}. Use a finite number.", r.scale);
  if (experts > kMaxRoutedExperts) {
    fail(Status::unsupported, "routing is set for {} experts, past its limit of {}. Pass the ids.",
         experts, kMaxRoutedExperts);
  }
  require_within("routing.groups", r.groups, 1, kMaxGroups);
  require_within("routing.kept_groups", r.kept_groups, 1, r.groups);
  if (experts % r.groups != 0 || (r.bias && r.groups > 1 && r.groups == experts)) {
    reject("routing.groups is {}, for {} experts. Use equal groups{}.", r.groups, experts,
           r.bias ? " of two or more" : "");
  }
  if (const std::int64_t kept = experts / r.groups * r.kept_groups; p.picks > kept) {
    reject("picks is {}, but the routing has {} experts to pick from. Use fewer.", p.picks, kept);
  }
}

void validate_types(const MoeProblem& p) {
  const Granularity of_a = granularity_a(p.scaling);
  if (p.ids != int32 && p.ids != int64) reject("ids is {}. Use int32 or int64.", name(p.ids));
  if (!quantizes(p) && stored_type(p.a.value()) != p.x) {
    reject("a is {}, but x is {}. Leave a unset, or use an 8-bit type.", name(*p.a), name(p.x));
  }
  if (quantizes(p) && of_a == Granularity::none) {
    reject("a is {}, but scaling is {}. Use one that gives A scales.", name(*p.a), name(p.scaling));
  }
  validate_scales(of_a, of_a == Granularity::tensor, p.power_of_two);
  if (p.up_packing.has_value() != p.down_packing.has_value()) {
    reject("only one of up_packing and down_packing is set. Set both, or neither.");
  }
}

Gating gating_of(const MoeProblem& p) {
  bool is_gated = false;
  for (const Symbol& x : parse_expression(p.activation).symbols) {
    is_gated |= x.name != "acc";
    if (x.name == "acc" || x.name == "gate" || x.name == "up") continue;
    reject_at(p.activation, x.column, "an activation reads only gate and up, or acc.");
  }
  return is_gated && p.gating == Gating::none ? Gating::halves : p.gating;
}

// The activation, with `term(name)` in the place of each sum.
std::string with_terms(std::string_view text,
                       const std::function<std::string(std::string_view)>& term) {
  const auto in_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  std::string result;
  while (!text.empty()) {
    const auto length = std::ranges::find_if_not(text, in_word) - text.begin();
    const std::string_view word = text.substr(0, std::max<std::ptrdiff_t>(length, 1));
    result += word == "gate" || word == "up" || word == "acc" ? term(word) : std::string(word);
    text.remove_prefix(word.size());
  }
  return result;
}

Problem product(const MoeProblem& p, std::int64_t n, std::int64_t k) {
  return {.m = up_to(tokens_in_piece(p) * p.picks),
          .n = n,
          .k = k,
          .a = p.a.value(),
          .b = p.b,
          .d = p.x,
          .scaling = p.scaling,
          .fast_accum = p.fast_accum,
          .form = Form::experts,
          .batch = p.experts};
}

QuantizerProblem quantizer(const MoeProblem& p, std::int64_t rows, std::int64_t k) {
  const Granularity granularity = granularity_a(p.scaling);
  return {.m = up_to(rows),
          .k = k,
          .x = p.x,
          .q = p.a.value(),
          .granularity = granularity,
          .given_scale = granularity == Granularity::tensor,
          .power_of_two = p.power_of_two};
}

void validate_product(std::string_view weights, const Problem& product) {
  try {
    validate(product);
  } catch (const Error& error) {
    fail(error.status(), "the product by {}: {}", weights, error.what());
  }
}

}  // namespace

MoeProblem validated(MoeProblem p, const Options& options) {
  require_within("picks", p.picks, 1, kMaxPicks);
  require_within("experts", p.experts, 1, kMaxExperts);
  require_within("hidden", p.hidden, 1, kMaxSize);
  require_within("width", p.width, 1, kMaxSize / 2);
  require_within("all_experts", p.all_experts, 0, kMaxSize);
  require_within("max_workspace", p.max_workspace, 0, kMaxSpan);
  validate_input(kKind, p.m, p.hidden, p.x, options);
  validate_layout(kKind, {"x", true, p.x, p.m.max, p.hidden, &p.x_layout, false});
  validate_layout(kKind, {"y", true, p.x, p.m.max, p.hidden, &p.y_layout, false});

  const bool scales_a = granularity_a(p.scaling) != Granularity::none;
  p.a = p.a.value_or(!scales_a ? p.x : p.up_packing ? e4m3 : p.b.value_or(e4m3));
  p.b = p.b.value_or(p.up_packing ? int8 : *p.a);
  p.gating = gating_of(p);
  validate_types(p);
  if (p.routing) validate_routing(p, *p.routing);
  validate_product("down", down_product(p));
  validate_product("up", up_product(p));
  return p;
}

Problem up_product(const MoeProblem& p) {
  Problem up = product(p, up_rows(p), p.hidden);
  up.packing = p.up_packing;
  up.gating = p.gating;
  up.gather = true;
  if (!quantizes(p)) up.a_layout = p.x_layout;
  up.b_layout = p.up_layout;

  if (p.weighs_input) up.operands.push_back({"weight"});
  const Layout of_bias{.stride = p.gating == Gating::interleaved ? 2 : 0, .batch_stride = up.n};
  for (const std::string term : {"acc", "gate", "up"}) {
    const bool is_used = (term == "acc") == (p.gating == Gating::none);
    if (p.bias && is_used) up.operands.push_back({term + "_bias", *p.bias, of_bias});
  }
  up.epilogue = with_terms(p.activation, [&](std::string_view term) {
    if (up.operands.empty()) return std::string(term);
    return fmt::format("({}{}{})", term, p.weighs_input ? " * weight[m]" : "",
                       p.bias ? fmt::format(" + {}_bias[n]", term) : "");
  });
  return up;
}

Problem down_product(const MoeProblem& p) {
  Problem down = product(p, p.hidden, p.width);
  down.packing = p.down_packing;
  down.bias = p.bias;
  down.b_layout = p.down_layout;
  return down;
}

QuantizerProblem x_quantizer(const MoeProblem& p) {
  QuantizerProblem x = quantizer(p, tokens_in_piece(p), p.hidden);
  x.x_layout = p.x_layout;
  return x;
}

QuantizerProblem h_quantizer(const MoeProblem& p) {
  return quantizer(p, tokens_in_piece(p) * p.picks, p.width);
}

}  // namespace gemmsmith::moe
