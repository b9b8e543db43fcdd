// Decodes packed weights to bf16 or f16. If no sum takes their scales, it applies those too.
#pragma once

#include "hopper/decode.cuh"
#include "hopper/packed_row.cuh"

namespace gemmsmith::hopper {

/// One `half` of a word, in both. A multiply can pick it for nothing.
DEVICE u32 both_halves(u32 word, int half) {
  asm("mov.b32 %0, {%1, %1};" : "=r"(word) : "h"(BytePair{word, half}.bits()));
  return word;
}

/// The scales of groups `2 * pair` and `2 * pair + 1`.
DEVICE u32 decode_scales(const Record<E4m3, 8>& scales, int pair) {
  return decode(BytePair{scales.units[pair / 2], pair % 2}, E4m3{}, A::Type{});
}
DEVICE u32 decode_scales(const Record<E8m0, 4>& scales, int pair) {
  // A byte whose bits are all alike gets the top bit of a bf16's mantissa. That makes 2^-127 of 0,
  // and a NaN of 255.
  const u32 bytes = scales.units[0];
  const u32 ends = ~(((bytes ^ bytes >> 1) & 0x7f7f7f7f) + 0x7f7f7f7f) & 0x80808080;
  return __byte_perm(ends, bytes, pair ? 0x7362 : 0x5140) >> 1;
}
DEVICE u32 decode_scales(const auto& scales, int pair) { return scales.units[pair]; }

/// MXFP4 takes one multiply, by 2^126 times its scale. That would overflow for scales past 2, which
/// few weights have.
constexpr bool kHasRareScales = kSumGroups == 0 && kSame<Packed::Scale, E8m0>;

DEVICE u32 is_rare(const PackedRow& row) { return row.scales.units[0] & 0x80808080; }

DEVICE u32 raised_scales(const PackedRow& row, int pair) {
  return __byte_perm(row.scales.units[0], 0, pair ? 0x4342 : 0x4140) * 128 + twice(126 * 128);
}

template <bool kRare, class Code>
DEVICE u32 decode_pair(Code code, const PackedRow& row, int pair) {
  const u32* words = row.quarters[0].of;
  const int group = pair * Packed::kGroups / 16;
  if constexpr (requires { code.bits; }) {
    return decode(BytePair{words[pair / 2], pair % 2}, code, A::Type{});
  } else if constexpr (kHasRareScales && !kRare) {
    return times(Bf16{}, as_tiny_bf16(words[pair / 4], nibble_of(pair % 4)),
                 both_halves(raised_scales(row, group / 2), group % 2));
  } else {
    const u32 offset = offset_for(A::Type{}, row.zero_point(group));
    // What the rare form has in common with the usual one would be kept in registers.
    const u32 word = kRare ? afresh(words[pair / 4]) : words[pair / 4];
    const u32 values = decode_nibbles(code, A::Type{}, word, nibble_of(pair % 4), offset);
    if constexpr (kSumGroups > 0) return values;
    return times(A::Type{}, values, both_halves(decode_scales(row.scales, group / 2), group % 2));
  }
}

template <bool kRare = false>
DEVICE uint2 decode_slice(const PackedRow& row, int slice) {
  return {decode_pair<kRare>(Packed::Code{}, row, 2 * slice),
          decode_pair<kRare>(Packed::Code{}, row, 2 * slice + 1)};
}

DEVICE float scale_of_sums(const PackedRow& row, int group) { return widen(row.scales[group]); }

}  // namespace gemmsmith::hopper
