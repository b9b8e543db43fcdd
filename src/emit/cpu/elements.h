// Loads, stores and conversions of the problem's element types.
#pragma once

#include <optional>

#include "emit/cpu/ir.h"
#include "plan/cpu/spec.h"

namespace gemmsmith::cpu {

/// Bit patterns of f32.
constexpr int kMagnitudeBits = 0x7FFFFFFF, kInfinityBits = 0x7F800000;
/// Adding this rounds a small f32 to a whole number, which the sum's low bits then hold.
constexpr double kRounder = 0x1.8p23;

inline ir::Value as_bits(const ir::Value& x) { return convert("bitcast", x, ir::kI32); }
inline ir::Value as_float(const ir::Value& x) { return convert("bitcast", x, ir::kFloat); }

/// How many elements of a vector exist, if not all do. The others load as zeros.
using Count = std::optional<ir::Value>;

/// Calls `body` at each `step` of `extent`: for whole vectors, and then for what is left.
void for_each_vector(ir::Function& f, std::string_view name, const ir::Value& extent, int step,
                     const std::function<void(const ir::Value& index, const Count&)>& body);
/// The same, where each call takes what the last one gave.
ir::Value fold_vectors(
    const ir::Value& extent, int step, const ir::Value& initial,
    const std::function<ir::Value(const ir::Value& index, const Count&, const ir::Value&)>& body);
/// Combines the lanes of `x` in pairs, until one is left.
ir::Value fold_lanes(ir::Value x, ir::Value (*combine)(const ir::Value&, const ir::Operand&));
/// Adds neighbouring lanes of x followed by y, to give `lanes` sums.
ir::Value add_neighbours(const ir::Value& x, const ir::Value& y, int lanes);

/// The bits of that many elements.
ir::Value load_raw(Type type, int lanes, const ir::Value& address, const Count& count);
/// The bits of elements of any type, as f32. FP8 comes out `word_deficit` times too small.
ir::Value to_float(const Isa& isa, Type type, const ir::Value& raw);
/// One vector of f32, bf16 or f16, as f32.
ir::Value load_floats(const Isa& isa, Type type, const ir::Value& address, const Count& count);
/// The same, from elements that lie `stride` bytes apart.
ir::Value gather_floats(const Isa& isa, Type type, const ir::Value& address,
                        const ir::Value& stride, const Count& count);
/// One such element, in every lane.
ir::Value load_splat(const Isa& isa, Type type, const ir::Value& address);
/// Rounds f32 to the nearest `type`, ties to even. 8-bit types saturate. int32 is stored as it is.
void store_elements(const Isa& isa, Type type, const ir::Value& x, const ir::Value& address,
                    const Count& count);

/// FP8 goes through f16, whose exponent has another bias. Its words are this many times too
/// small, which is put right once for each sum.
float word_deficit(Type type);

}  // namespace gemmsmith::cpu
