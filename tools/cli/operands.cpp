#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "cli/fields.h"
#include "cli/job.h"
#include "util/expression.h"
#include "util/fail.h"

namespace gemmsmith::cli {
namespace {

// What the flags say of one name.
struct Binding {
  std::optional<Input> input{};
  std::optional<Type> type{};
  Layout layout{};
};

using Bindings = std::map<std::string, Binding>;

// --bias and --c are short for --operand bias= and --operand c=. What `p` says of them leaves it.
Bindings gather_bindings(const Flags& flags, Problem& p) {
  Bindings bindings;
  for (const TensorFile& file : flags.files) {
    if (!file.named && file.tensor != "bias" && file.tensor != "c") continue;
    std::optional<Input>& input = bindings[file.tensor].input;
    if (input)
      reject("{} and {} both give {}. Leave one of them out.", input->flag, file.flag, file.tensor);
    input = open_input(file.flag, file.argument);
  }

  for (const auto& [name, type] : flags.operand_dtypes) bindings[name].type = type;
  if (p.bias) bindings["bias"].type = std::exchange(p.bias, {});

  for (const NamedOperand& x : std::exchange(p.operands, {})) bindings[x.name].layout = x.layout;
  if (p.bias_layout != Layout{}) bindings["bias"].layout = std::exchange(p.bias_layout, {});
  if (p.c_layout != Layout{}) bindings["c"].layout = std::exchange(p.c_layout, {});
  return bindings;
}

Binding take(Bindings& bindings, const std::string& name) {
  auto node = bindings.extract(name);
  return node ? std::move(node.mapped()) : Binding{};
}

// A file of another float type is converted to f32.
std::optional<Type> float_type(const Binding& x) {
  if (x.type || !x.input) return x.type;
  const Type stored = type_of(x.input->tensor.dtype).value_or(f32);
  return is_wide_float(stored) ? stored : f32;
}

void add_input(Job& job, Slot role, const Binding& x) {
  if (x.input) job.inputs.emplace(role, *x.input);
}

void add_bias(Job& job, const Binding& bias) {
  job.product().bias = float_type(bias);
  job.product().bias_layout = bias.layout;
  add_input(job, Role::bias, bias);
}

void add_c(Job& job, const Binding& c, float beta) {
  Problem& p = job.product();
  if (c.input && beta == 0)
    reject("{} is given, but --beta is 0. Leave one of them out.", c.input->flag);
  if (c.type) reject("--operand-dtype names c, which has D's type. Use --out-dtype.");
  p.beta = beta;
  p.d = settle_type(c.input ? &*c.input : nullptr, p.d, "--out-dtype");
  p.c_layout = c.layout;
  add_input(job, Role::c, c);
}

void add_named(Job& job, const Symbol& symbol, const Binding& x) {
  Problem& p = job.product();
  if (p.operands.size() == kMaxOperands) {
    reject_at(p.epilogue, symbol.column,
              fmt::format("an epilogue is limited to {} operands.", kMaxOperands));
  }
  const Type activation = size_of(p.a) == 1 ? bf16 : stored_type(p.a);
  const Type type = float_type(x).value_or(symbol.extent == Extent::matrix ? activation : f32);
  add_input(job, harness::named_role(p.operands.size()), x);
  p.operands.push_back({symbol.name, type, x.layout, symbol.extent});
}

void bind_epilogue(const Flags& flags, Job& job, Bindings& bindings) {
  Problem& p = job.product();
  const std::vector<Symbol> symbols = parse_expression(p.epilogue).symbols;
  const auto has = [&](const std::string& spelling) {
    return std::ranges::count(symbols, spelling, &Symbol::spelling) > 0;
  };
  const bool blends = has("beta") && has("c[m,n]") && !bindings.contains("beta");
  const auto beta = value_of<float>(flags, "--beta");
  for (const Symbol& symbol : symbols) {
    const std::string& name = symbol.name;
    const bool bare = symbol.extent == Extent::scalar && !bindings.contains(name);
    if (bare && (name == "gate" || name == "up")) {
      if (p.gating == Gating::none) p.gating = Gating::halves;
    } else if (blends && name == "c" && beta != 0) {
      add_c(job, take(bindings, name), beta.value_or(1));
    } else if (name != "acc" && !(bare && name == "alpha") && !(blends && name == "beta")) {
      add_named(job, symbol, take(bindings, name));
    }
  }
  if (bindings.erase("bias") > 0) {
    flags.context.warn(
        "a bias is given, but --epilogue does not use it. To add it, write + bias[n].");
  }
}

}  // namespace

void settle_operands(const Flags& flags, const std::optional<Input>& bias, Job& job) {
  Bindings bindings = gather_bindings(flags, job.product());
  if (bias && !bindings["bias"].input) bindings["bias"].input = bias;
  if (job.product().epilogue.empty()) {
    const Binding c = take(bindings, "c");
    add_c(job, c, value_of<float>(flags, "--beta").value_or(c.input ? 1 : 0));
    add_bias(job, take(bindings, "bias"));
  } else {
    bind_epilogue(flags, job, bindings);
  }
  if (bindings.empty()) return;
  const auto& [name, unused] = *bindings.begin();
  if (unused.input || unused.type) {
    reject("{} is given, but no --epilogue has an operand \"{}\". Use it there, or leave it out.",
           unused.input ? unused.input->flag : "--operand-dtype", name);
  }
  reject(
      "a layout is given for \"{}\". Use a, b, c, d, scale-a, scale-b, scale-d, bias, or an "
      "operand "
      "of --epilogue.",
      name);
}

}  // namespace gemmsmith::cli
