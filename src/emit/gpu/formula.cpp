#include "emit/gpu/formula.h"

#include <fmt/format.h>

#include <array>

#include "core/formula.h"

namespace gemmsmith {
namespace {

std::string parameter(Role role) {
  if (role >= Role::named) return fmt::format("operand{}", named_index(role));
  return role == Role::c ? "c" : "bias";
}

std::string code(const Variable& variable) {
  // In the order of the enumeration.
  constexpr std::array kNames{"acc", "gate", "up", "p.alpha", "p.beta"};
  if (variable.kind == Variable::Kind::operand) return parameter(variable.role);
  return kNames.at(static_cast<std::size_t>(variable.kind));
}

std::string code(const Formula& formula, const Node& node) {
  if (node.op == Op::constant) return fmt::format("{:#.9g}f", node.constant);
  if (node.op == Op::symbol) return code(formula.variables[node.symbol]);
  const auto argument = [&](int i) { return code(formula, formula.nodes[node.arguments.at(i)]); };
  return fmt::format("op::{}({}{})", name(node.op), argument(0),
                     arity(node.op) == 2 ? ", " + argument(1) : "");
}

}  // namespace

std::string formula_function(const Matmul& p) {
  const std::string_view type = p.d.type == int32 ? "int" : "float";
  std::string parameters = is_gated(p) ? "float gate, float up" : fmt::format("{} acc", type);
  for (const Role role : epilogue_roles(p)) parameters += ", float " + parameter(role);
  return fmt::format("DEVICE {} formula(const Params& p, {}) {{\n  return {};\n}}\n", type,
                     parameters, code(p.formula, p.formula.nodes.back()));
}

}  // namespace gemmsmith
