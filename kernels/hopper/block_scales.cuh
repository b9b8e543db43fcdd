// Block scales travel with the stages, in whatever layout the caller holds them.
//
// A slot has the scales of one chunk: one for each `kScaleSpan` rows of A, and then of B. Slots are
// filled a run at a time, so that row-major scales are read in runs too. There are two runs more of
// them than the stages have chunks, so a slot can still be read just after its stage's release.
//
// Nor does a slot need a proxy fence. It is refilled only when a later step has been released. That
// step's multiplies overwrite the partial sums that these scales multiply, so they have been read.
#pragma once

#include "hopper/ring.cuh"

namespace gemmsmith::hopper {

static_assert(!kBlockScaled || kChunkElements == 128, "A scale covers one chunk.");

template <class Side>
class Loader;

/// The steps by which a run is asked for before it is due, unless it is a tile's first.
constexpr int kScaleLead = kBlockScaled && kChunks == 1 ? 2 : 0;

template <class Side>
DEVICE int scale_at(int slot, int entry) {
  return kScalesAt + (slot * kScaleSlotSize + Side::kFirstScale + entry) * 4;
}

/// For a chunk of the ring's step. Of the makers' row, all entries are one.
DEVICE int right_scale_at(const Ring& ring, int chunk, int entry) {
  return kMakesA ? ring.row_scale_at(chunk) : scale_at<Right>(ring.scale_slot() + chunk, entry);
}

/// With `kScaleMaps`, TMA brings those of A, which keep a row's run together as it is in memory.
/// The maps take the rows by turns, and each has its own part of a run's slots.
constexpr int kMappedRunBytes = kScaleMaps > 0 ? (A::kRows / kScaleMaps) * kScaleRun * 4 : 0;

DEVICE int mapped_scales_at(u32 slot, int map) {
  if constexpr (kScaleMaps == 2) {
    slot += map * kOddRowsLag;
    slot = min(slot, slot - kScaleSlots);
  }
  return kMappedScalesAt + (slot / kScaleRun * kScaleMaps + map) * kMappedRunBytes +
         slot % kScaleRun * 4;
}

/// Called by one warp, for the runs that start at `chunk`, which is the ring's position, or that a
/// tile `opens` in the middle of. Returns their bytes.
DEVICE int map_scales(const Params& p, const Work& work, int chunk, bool opens, const Ring& ring) {
  int bytes = 0;
  unrolled<kScaleMaps>([&](int map) INLINED {
    const u32 column = chunk + map * kOddRowsLag, into_run = column % kScaleRun;
    if (into_run != 0 && !(map > 0 && opens)) return;
    const u32 row = u32(work.origin[kA] + kScaleMaps - 1 - map) / max(kScaleMaps, 1);
    const Corner at = host_map_corner(p, kScaleA, work, column - into_run, row);
    const u32 to = shared_address(mapped_scales_at(ring.scale_slot(), map) - into_run * 4);
    if (elect())
      tma_load<kHostMapRank, false>(to, &p.scale_maps[map], at, ring.full(), 0, kEvictNormal);
    bytes += kMappedRunBytes;
  });
  return bytes;
}

/// Called by all producers, for the run that starts `lead` chunks after the ring's position, which
/// is `first_chunk`. `chunks_left` counts from there to the end of the tile.
template <class Side>
DEVICE void load_scales(const Params& p, const Work& work, int first_chunk, int chunks_left,
                        int lead, const Ring& ring, const Loader<Side>& loader) {
  constexpr TensorId kId = Side::kId == kA ? kScaleA : kScaleB;
  constexpr int kEntries = Side::kRows / Side::kScaleSpan,
                kPerPass = 32 * kProducerWarps / kScaleRun;
  const u32 thread = afresh(producer_thread());
  const int ahead = lead + thread % kScaleRun, chunk = first_chunk + ahead;
  if (ahead >= chunks_left) return;
  const auto scales = locate<kId, const float>(p, work);
  const float* column = scales.data + chunk * scales.column;
  asm("" : "+l"(column));
  const int unwrapped = ring.scale_slot() + ahead;
  const int slot = unwrapped < kScaleSlots ? unwrapped : unwrapped - kScaleSlots;
  constexpr bool kGathers = kGather && Side::kId == kA;
#pragma unroll(kGathers ? 8 : 4)
  for (int pass = 0; pass < ceil_div(kEntries, kPerPass); ++pass) {
    // In a gather, a thread takes every other row of those whose indices it already holds.
    const bool odd = thread / kScaleRun % 2;
    const int entry = pass * kPerPass + (kGathers ? odd * 16 + thread / 8 : thread / kScaleRun);
    if (entry >= kEntries) break;
    int row;
    if constexpr (kGathers) {
      row = odd ? loader.threads().gathered(2 * pass + 1) : loader.threads().gathered(2 * pass);
    } else {
      row = row_of<kId>(p, work, first_row_of_entry<Side>(entry));
    }
    copy_async<4>(scale_at<Side>(slot, entry),
                  column + u32(row) / Side::kScaleRows * u64(scales.row),
                  row >= 0 && chunk * 128 < work.k);
  }
}

}  // namespace gemmsmith::hopper
