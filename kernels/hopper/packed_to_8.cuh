// Decodes int4 to e4m3, and MXFP4 to e5m2.
//
// A slice has one word in each of a lane's two quarters. Bytes 0 and 2 of those make its first word
// of Left, and bytes 1 and 3 its second. Lanes 0 and 1 of a row take the low nibbles, and lanes 2
// and 3 the high ones.
#pragma once

#include "hopper/packed_row.cuh"

namespace gemmsmith::hopper {

constexpr u32 kEachByte = 0x01010101;

DEVICE int nibble_shift() { return lane() % 4 / 2 * 4; }

/// Up to 15, the bits of an e4m3 count in steps of 2^-9.
DEVICE uint2 decode_words(Int4, const PackedRow& row, int slice, u32 first, u32 second) {
  const u32 zeros = row.zero_point(slice * Packed::kGroups / 4) * kEachByte;
  const auto decode = [&](int bytes) {
    const u32 codes = __byte_perm(first, second, bytes) >> nibble_shift() & 15 * kEachByte;
    const u32 signs = zeros + 0x7f * kEachByte - codes;
    return mask_and_set(signs, 0x80 * kEachByte, __vabsdiffu4(codes, zeros));
  };
  return {decode(0x6420), decode(0x7531)};
}
DEVICE float scale_of_sums(Int4, const PackedRow& row, int group) {
  return widen(row.scales[group]) * 0x1p9f;
}

/// The four exponents of a row's chunk: those of its even groups, of its odd ones, and the largest
/// in both halves of a word.
struct Exponents {
  u32 even, odd, top;

  DEVICE explicit Exponents(u32 bytes) : even(bytes & twice(0xff)), odd(bytes >> 8 & twice(0xff)) {
    const u32 larger = __vmaxu2(even, odd);
    top = __vmaxu2(larger, __byte_perm(larger, 0, 0x1032));
  }

  /// An e5m2 has the range for this many.
  DEVICE u32 below_top(int group) const {
    return __vminu2(top - (group % 2 ? odd : even), twice(26)) >> group / 2 * 16 & 0xffff;
  }
};

/// A group's scale goes into the table of its magnitudes, as far as it differs from the chunk's
/// largest. So sums leave the tensor core once in a chunk, and not four times.
DEVICE uint2 decode_words(E2m1, const PackedRow& row, int slice, u32 first, u32 second) {
  // 0, 0.5, 1, 1.5, 2, 3, 4 and 6, times 2^13.
  const u32 below = Exponents(row.scales.units[0]).below_top(slice);
  const u32 low = 0x72706c00 - below * 0x04040400, high = 0x7a787674 - below * 0x04040404;

  const u32 evens = __byte_perm(first, second, 0x5140) >> nibble_shift();
  const u32 odds = __byte_perm(first, second, 0x7362) * (16 >> nibble_shift());
  u32 codes;
  asm("lop3.b32 %0, %1, %2, 0x0f0f0f0f, 0xe4;" : "=r"(codes) : "r"(evens), "r"(odds));
  const auto decode = [&](u32 magnitudes, int bytes) {
    asm("prmt.b32 %0, %1, %2, %0;" : "+r"(magnitudes) : "r"(low), "r"(high));
    return mask_and_set(__byte_perm(codes * 16, codes, bytes), 0x80 * kEachByte, magnitudes);
  };
  return {decode(codes & 0x77777777, 0x5140), decode((codes & 0x77777777) >> 16, 0x7362)};
}
DEVICE float scale_of_sums(E2m1, const PackedRow& row, int) {
  return widen(E8m0{u8(Exponents(row.scales.units[0]).top)}) * 0x1p-13f;
}

DEVICE uint2 decode_slice(const PackedRow& row, int slice) {
  const auto& [first, second] = row.quarters;
  return decode_words(Packed::Code{}, row, slice, first.of[slice], second.of[slice]);
}
DEVICE float scale_of_sums(const PackedRow& row, int group) {
  return scale_of_sums(Packed::Code{}, row, group);
}

}  // namespace gemmsmith::hopper
