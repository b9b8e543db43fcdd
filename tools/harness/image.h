// The host's copy of a tensor's whole buffer, gaps and guard bands included.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>

#include "harness/device.h"
#include "harness/placement.h"
#include "harness/random.h"
#include "harness/report.h"

namespace gemmsmith::harness {

/// The two bytes that fill an input's gaps: NaN, or for int8 the largest magnitude.
std::uint16_t input_poison(Type type);

/// Repeats `pattern`. For 8-bit types its two bytes are equal.
void poison(std::span<std::byte> bytes, std::uint16_t pattern);
void poison_row(Bytes& image, const Placement& placement, const Matrix& matrix, std::int64_t row,
                std::uint16_t pattern);

/// Fills an output's buffer in the device's memory with `output_poison`.
void poison_output(Device& device, std::byte* buffer, const Placement& placement);
/// Counts the elements of `image` that do not hold it.
void count_strays(Report& report, const Bytes& image, const Placement& placement);

/// Counts the elements before and after a dense tensor that do not hold `pattern`.
void count_strays_in_bands(Report& report, Device& device, const std::byte* buffer,
                           const Placement& placement, std::uint16_t pattern);

/// Gives one stored row its values.
using Draw = std::function<void(std::span<std::byte>, Random)>;
/// What `randomise` gives to the `Draw` of one row of one of a tensor's matrices.
inline Random row_random(std::uint64_t seed, Slot slot, std::uint64_t matrix, std::uint64_t row) {
  return {seed, static_cast<std::uint64_t>(slot), matrix, row};
}
void randomise(Bytes& image, const Placement& placement, Slot slot, std::uint64_t seed,
               const Draw& draw);

/// These convert from and to the order of `Setup::values`. Too few or too many throw `Error`.
void unpack(Bytes& image, const Placement& placement, std::string_view tensor,
            std::span<const std::byte> values);
Bytes pack(const Bytes& image, const Placement& placement);

}  // namespace gemmsmith::harness
