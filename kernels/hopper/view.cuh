// A convolution's tensors seen as matrices, whose rows and columns each find their own offset.
//
// The emitter writes a `View` for each operand. Its `Rows` and `Columns` have
//     at(i)        the offset of index i, in elements
//     kAdditive    a power of two below which the bits of i contribute independently
#pragma once

#include "hopper/work.cuh"

namespace gemmsmith::hopper {

struct Offset {
  i64 variable, constant;
};

/// The offset of index `base + constant`, where the two share no bit below `kAligned`.
template <class Map, int kAligned>
DEVICE Offset offset_of(u32 base, int constant) {
  constexpr int kBlock = Map::kAdditive < kAligned ? Map::kAdditive : kAligned;
  return {Map::at(base + constant / kBlock * kBlock), Map::at(u32(constant % kBlock))};
}

/// Keeps the two parts apart, so that most addresses of an unrolled loop are a register that they
/// share plus an immediate.
template <class T>
DEVICE T* element_at(T* data, Offset x, Offset y = {}) {
  data += x.variable + y.variable;
  asm("" : "+l"(data));
  return data + x.constant + y.constant;
}

template <class Side>
constexpr int kTileAlignment = Side::kRows & -Side::kRows;

}  // namespace gemmsmith::hopper
