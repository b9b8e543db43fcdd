#include "core/formula.h"

#include <algorithm>
#include <optional>
#include <string>

#include "util/fail.h"
#include "util/text.h"

namespace gemmsmith {
namespace {

using Kind = Variable::Kind;

std::string text_of(const Problem& p) {
  if (!p.epilogue.empty()) return p.epilogue;
  return fmt::format("{}acc{}{}", p.alpha != 1 ? "alpha * " : "",
                     p.beta != 0 ? " + beta * c[m,n]" : "", p.bias ? " + bias[n]" : "");
}

// A named operand hides any name but acc.
std::optional<Variable> look_up(const Problem& p, const Symbol& symbol) {
  const std::string& name = symbol.name;
  if (name == "acc") return Variable{Kind::acc};
  if (const auto x = std::ranges::find(p.operands, name, &NamedOperand::name);
      x != p.operands.end()) {
    return Variable{Kind::operand, named_role(x - p.operands.begin()), x->type,
                    x->extent.value_or(symbol.extent)};
  }
  if (name == "gate") return Variable{Kind::gate};
  if (name == "up") return Variable{Kind::up};
  if (name == "alpha") return Variable{Kind::alpha};
  if (name == "beta") return Variable{Kind::beta};
  if (name == "bias" && p.bias) return Variable{Kind::operand, Role::bias, *p.bias, Extent::n};
  if (name == "c" && p.beta != 0) {
    return Variable{Kind::operand, Role::c, p.d.value_or(p.a), Extent::matrix};
  }
  return std::nullopt;
}

Variable bind(const Problem& p, const Symbol& symbol) {
  const std::optional<Variable> variable = look_up(p, symbol);
  if (!variable) {
    const char* remedy = symbol.name == "bias" ? "Set the bias's type, or add"
                         : symbol.name == "c"  ? "Set beta, or add"
                                               : "Add";
    reject_at(p.epilogue, symbol.column,
              fmt::format("{} is unknown. {} it to the problem's operands.", symbol.name, remedy));
  }
  if (variable->extent != symbol.extent) {
    reject_at(p.epilogue, symbol.column,
              fmt::format("{} has another shape. Write {}.", symbol.spelling(),
                          Symbol{symbol.name, variable->extent}.spelling()));
  }
  return *variable;
}

void validate_operand(const Problem& p, const Formula& formula, std::size_t i) {
  const NamedOperand& x = p.operands[i];
  if (std::ranges::none_of(formula.variables, [&](const Variable& v) {
        return v.kind == Kind::operand && v.role == named_role(i);
      })) {
    reject(
        "operands[{}] is named \"{:.40}\", which the epilogue does not read from it. Use it, or "
        "leave it out. Names must differ from each other, and from acc.",
        i, printable(x.name));
  }
  if (!is_wide_float(x.type)) reject("{} is {}. Use f32, bf16 or f16.", x.name, name(x.type));
}

void validate_gating(Problem& p, bool pairs, bool single) {
  if (pairs == single) {
    reject("epilogue uses {}. Use acc, or else gate and up.",
           pairs ? "both acc and the halves of a gated product" : "no product");
  }
  if (name(p.gating) == name(Gating::none)) p.gating = pairs ? Gating::halves : Gating::none;
  if (p.gating != Gating::none && !pairs) {
    reject("gating is {}, but the epilogue has no gate or up. Write one such as silu(gate) * up.",
           name(p.gating));
  }
  if (pairs && p.n % 2 != 0) {
    reject("n is {}, but gate and up take pairs of B's rows. Make it even.", p.n);
  }
}

}  // namespace

Formula formula_of(const Problem& p) {
  Expression tree = parse_expression(text_of(p));
  Formula formula{std::move(tree.nodes), {}};
  for (const Symbol& symbol : tree.symbols) formula.variables.push_back(bind(p, symbol));
  return formula;
}

void validate_epilogue(Problem& p) {
  if (p.operands.size() > kMaxOperands) {
    reject("operands has {} entries. An epilogue takes at most {}.", p.operands.size(),
           kMaxOperands);
  }
  for (const NamedOperand& x : p.operands) name(x.extent.value_or(Extent::scalar));
  const Formula formula = formula_of(p);
  for (std::size_t i = 0; i < p.operands.size(); ++i) validate_operand(p, formula, i);

  const auto uses = [&](Kind kind, Role role = Role::named) {
    return std::ranges::any_of(formula.variables,
                               [&](const Variable& v) { return v.kind == kind && v.role == role; });
  };
  const auto require = [](bool set, bool used, std::string_view field, std::string_view use) {
    if (!set || used) return;
    reject("{} is set, but the epilogue does not use it. Write {} there, or leave it unset.", field,
           use);
  };
  require(p.alpha != 1, uses(Kind::alpha), "alpha", "alpha");
  require(p.beta != 0, uses(Kind::beta) && uses(Kind::operand, Role::c), "beta", "beta * c[m,n]");
  require(p.bias.has_value(), uses(Kind::operand, Role::bias), "bias", "bias[n]");
  validate_gating(p, uses(Kind::gate) || uses(Kind::up), uses(Kind::acc));

  for (const Variable& v : formula.variables) {
    if (v.kind == Kind::operand && v.role >= Role::named) {
      p.operands[named_index(v.role)].extent = v.extent;
    }
  }
}

}  // namespace gemmsmith
