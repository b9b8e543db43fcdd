// Facts about element types and scaling modes.
#pragma once

#include "gemmsmith/problem.h"

namespace gemmsmith {

/// Elements of K, and rows of B, under one block scale.
constexpr int kScaleBlock = 128;

constexpr bool is_fp8(Type type) { return type == e4m3 || type == e5m2 || type == e4m3fnuz; }

/// The type whose bits an element has in memory.
constexpr Type stored_type(Type type) { return type == tf32 ? f32 : type; }

/// The part of one operand that a scale covers.
enum class Granularity { none, tensor, row, block_1x128, block_128x128 };

Granularity granularity_a(Scaling scaling);
Granularity granularity_b(Scaling scaling);

/// Block scales change along K, so they are applied to partial sums and not in the epilogue.
constexpr bool is_block(Scaling scaling) {
  return scaling == Scaling::block || scaling == Scaling::block_1x128;
}

/// Only the device knows where each product's operands lie.
constexpr bool has_own_addresses(const Problem& p) {
  return p.form == Form::pointers || p.form == Form::groups;
}
/// Only the device knows each product's size.
constexpr bool is_ragged(const Problem& p) {
  return p.form == Form::groups || p.form == Form::experts || p.form == Form::masked;
}
/// `Args::expected_m` picks its kernel.
constexpr bool takes_hint(const Problem& p) {
  return p.form == Form::masked || p.form == Form::groups;
}
/// Its B's are matrices like any other, and not a layer's weights.
constexpr bool is_batch(const Problem& p) {
  return p.form == Form::strided || has_own_addresses(p);
}

}  // namespace gemmsmith
