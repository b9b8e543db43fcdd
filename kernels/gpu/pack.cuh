// The kernel that packs weights. A block takes one band of pieces, in as many chunks as it has
// threads for. It takes eight blocks on a multiprocessor to keep memory busy.
#pragma once

#include "gpu/pack.h"

extern "C" __global__ void __launch_bounds__(gemmsmith::packer::kThreads, 8)
    gemmsmith_pack(const __grid_constant__ gemmsmith::packer::Params p) {
  using namespace gemmsmith;
  const u32 chunks = packer::kThreads / p.band;
  const u32 across = ceil_div(p.chunks, chunks), down = ceil_div(p.pieces, p.band);
  const u32 block = p.first_block + blockIdx.x, band = block / across;
  const int chunk = block % across * chunks + threadIdx.x / p.band;
  const int piece = band % down * p.band + threadIdx.x % p.band;
  if (chunk < p.chunks && piece < p.pieces) packer::pack_piece(p, band / down, chunk, piece);
}
