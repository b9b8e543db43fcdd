// Facts about element types and scaling modes.
#pragma once

#include "gemmsmith/problem.h"

namespace gemmsmith {

/// Elements of K, and rows of B, under one block scale.
constexpr int kScaleBlock = 128;

constexpr bool is_fp8(Type type) { return type == e4m3 || type == e5m2 || type == e4m3fnuz; }

/// The type whose bits an element has in memory.
constexpr Type stored_type(Type type) { return type == tf32 ? f32 : type; }

/// The largest finite value of an 8-bit type, onto which a computed scale maps the largest element.
constexpr float largest_value(Type type) {
  return type == e4m3 ? 448.F : type == e5m2 ? 57344.F : type == e4m3fnuz ? 240.F : 127.F;
}

constexpr bool is_wide_float(Type type) { return type == f32 || type == bf16 || type == f16; }

/// Block scales change along K, so they are applied to partial sums and not in the epilogue.
constexpr bool is_block(Scaling scaling) {
  return scaling == Scaling::block || scaling == Scaling::block_1x128;
}

constexpr bool is_gated(const Problem& p) { return p.gating != Gating::none; }
/// The columns of D, where B has `n` rows.
constexpr std::int64_t d_columns(const Problem& p, std::int64_t n) {
  return is_gated(p) ? n / 2 : n;
}
constexpr bool writes_scales(const Problem& p) { return p.d_scaling == Granularity::block_1x128; }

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
