// The kernel that packs weights. Neighbouring threads write neighbouring parts of a tile.
#pragma once

#include "gpu/pack.h"

extern "C" __global__ void __launch_bounds__(gemmsmith::packer::kThreads)
    gemmsmith_pack(const __grid_constant__ gemmsmith::packer::Params p) {
  using namespace gemmsmith;
  const i64 count = i64{p.products} * p.chunks * p.pieces;
  const i64 threads = i64{gridDim.x} * packer::kThreads;
  for (i64 i = i64{blockIdx.x} * packer::kThreads + threadIdx.x; i < count; i += threads) {
    const i64 column = i / p.pieces;
    packer::pack_piece(p, column / p.chunks, column % p.chunks, i % p.pieces);
  }
}
