// An epilogue with its names bound to a problem. This is all that a back end sees of it: no text.
#pragma once

#include <vector>

#include "core/role.h"
#include "gemmsmith/problem.h"
#include "util/expression.h"

namespace gemmsmith {

/// What a symbol stands for. `acc`, `gate` and `up` are products with their scales applied.
struct Variable {
  enum class Kind { acc, gate, up, alpha, beta, operand };

  Kind kind = Kind::acc;
  /// Of an operand: C, the bias or a named one.
  Role role = Role::named;
  Type type = f32;
  Extent extent = Extent::scalar;
};

struct Formula {
  std::vector<Node> nodes;
  /// `Node::symbol` indexes these.
  std::vector<Variable> variables;
};

/// Checks the epilogue against the rest of the problem, and fills in extents and gating.
void validate_epilogue(Problem& problem);

/// The problem's epilogue, or the one that its alpha, beta and bias stand for.
Formula formula_of(const Problem& problem);

}  // namespace gemmsmith
