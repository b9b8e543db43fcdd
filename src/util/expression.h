// The language of epilogues, parsed into a tree. It knows nothing of what its names stand for.
//
//   sum     = product {("+" | "-") product}
//   product = factor {("*" | "/") factor}
//   factor  = "-" factor | "(" sum ")" | number | function "(" sum {"," sum} ")" | name [index]
//   index   = "[m]" | "[n]" | "[m,n]"
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "gemmsmith/problem.h"

namespace gemmsmith {

constexpr int kMaxExpressionBytes = 1024, kMaxNesting = 32, kMaxOperations = 64;

/// All values are FP32. `min`, `max` and `relu` pass a NaN on, and `clamp` is a `max` and a `min`.
enum class Op {
  constant,
  symbol,
  negate,
  relu,
  gelu,
  gelu_tanh,
  silu,
  sigmoid,
  tanh,
  add,
  subtract,
  multiply,
  divide,
  min,
  max,
};

constexpr int arity(Op op) { return op < Op::negate ? 0 : op < Op::add ? 1 : 2; }
/// The enumerator's own spelling.
std::string_view name(Op op);

struct Node {
  Op op = Op::constant;
  /// Earlier nodes.
  std::array<int, 2> arguments{};
  float constant = 0;
  int symbol = 0;
};

struct Symbol {
  std::string name;
  Extent extent = Extent::scalar;
  /// Of its first use, from 1.
  int column = 0;

  /// Such as "bias[n]".
  [[nodiscard]] std::string spelling() const;
};

struct Expression {
  /// In an order in which they can be computed. The last is the result.
  std::vector<Node> nodes;
  /// One for each name, in the order of first use.
  std::vector<Symbol> symbols;
};

/// Throws `Error`, with the column of the fault.
Expression parse_expression(std::string_view text);

/// Throws `complaint` about a column of `text`, with a caret under it.
[[noreturn]] void reject_at(std::string_view text, int column, std::string_view complaint);

}  // namespace gemmsmith
