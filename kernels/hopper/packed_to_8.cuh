// Decodes int4 to e4m3, and MXFP4 to e5m2.
#pragma once

#include "hopper/packed_row.cuh"

namespace gemmsmith::hopper {

constexpr bool kHasRareScales = false;
DEVICE u32 is_rare(const PackedRow&) { return 0; }

constexpr u32 kEachByte = 0x01010101;

/// Unlike `__byte_perm`, this spends no instruction on clearing the top bits of its selectors.
DEVICE u32 permute(u32 low, u32 high, u32 selector) {
  asm("prmt.b32 %0, %1, %2, %0;" : "+r"(selector) : "r"(low), "r"(high));
  return selector;
}

/// Each byte of `magnitudes`, under the top bit of the same byte of `signs`.
DEVICE u32 with_signs(u32 magnitudes, u32 signs) {
  return mask_and_set(signs, 0x80 * kEachByte, magnitudes);
}

/// Up to 15, the bits of an e4m3 count in steps of 2^-9. The result is negated, so that the top bit
/// of a code can be its sign.
DEVICE uint2 decode_words(Int4, const PackedRow& row, int slice, u32 word) {
  const u32 zeros = row.zero_point(slice * Packed::kGroups / 4) * kEachByte;
  const auto decode = [&](u32 codes, u32 tops) {
    const u32 signs = Packed::kHasZeros ? codes + (0x80 * kEachByte - zeros) : tops;
    return with_signs(__vabsdiffu4(codes, zeros), signs);
  };
  return {decode(word & 15 * kEachByte, word << 4), decode(word >> 4 & 15 * kEachByte, word)};
}
DEVICE float scale_of_sums(Int4, const PackedRow& row, int group) {
  return widen(row.scales[group]) * -0x1p9f;
}

/// The largest of a chunk's four exponents.
DEVICE u32 top_exponent(const PackedRow& row) {
  const u32 bytes = row.scales.units[0], pairs = __vmaxu2(bytes, bytes << 8);
  return max(pairs, pairs << 16) >> 24;
}

/// A group's scale goes into the table of its magnitudes, as far as it differs from the chunk's
/// largest. So sums leave the tensor core once in a chunk, and not four times.
DEVICE uint2 decode_words(E2m1, const PackedRow& row, int slice, u32 word) {
  u32 below;
  asm("dp4a.u32.s32 %0, %1, %2, %3;"
      : "=r"(below)
      : "r"(u32{row.scales.units[0]}), "r"(0xffu << 8 * slice), "r"(top_exponent(row)));
  below = min(below, 26u);  // An e5m2 has the range for that.
  // 0, 0.5, 1, 1.5, 2, 3, 4 and 6, times 2^13.
  const u32 low = 0x72706c00 - below * 0x04040400, high = 0x7a787674 - below * 0x04040404;

  const u32 indices = word & 0x77777777;
  const u32 first = permute(low, high, indices), second = permute(low, high, indices >> 16);
  return {with_signs(permute(first, second, 0x6420), word << 4),
          with_signs(permute(first, second, 0x7531), word)};
}
DEVICE float scale_of_sums(E2m1, const PackedRow& row, int) {
  return widen(E8m0{u8(top_exponent(row))}) * 0x1p-13f;
}

/// A slice has one word in each of a lane's two quarters. Of its own bytes of those, the low
/// nibbles make the first word of Left, and the high ones the second.
template <bool kRare = false>
DEVICE uint2 decode_slice(const PackedRow& row, int slice) {
  const u32 word = permute(row.quarters[0].of[slice], row.quarters[1].of[slice], row.own_bytes);
  return decode_words(Packed::Code{}, row, slice, word);
}
DEVICE float scale_of_sums(const PackedRow& row, int group) {
  return scale_of_sums(Packed::Code{}, row, group);
}

}  // namespace gemmsmith::hopper
