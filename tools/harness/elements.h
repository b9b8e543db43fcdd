// Converting elements of every type to and from `double`, which holds each of them exactly.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "gemmsmith/problem.h"

namespace gemmsmith::harness {

using Bytes = std::vector<std::byte>;

double decode(Type type, const std::byte* element);
/// Fills `values` from elements that lie `step` elements apart.
void decode(Type type, const std::byte* first, std::int64_t step, std::span<double> values);
std::vector<double> decode_all(Type type, std::span<const std::byte> elements);

/// Rounds to nearest, ties to even. 8-bit types and int32 saturate; the others overflow to
/// infinity.
void encode(Type type, double value, std::byte* element);
Bytes encode_all(Type type, std::span<const double> values);

/// The largest finite value.
double largest(Type type);
/// The distance between neighbouring values of `type` at `magnitude`.
double spacing(Type type, double magnitude);

}  // namespace gemmsmith::harness
