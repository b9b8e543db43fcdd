#include "plan/hopper/packed_resources.h"

#include <algorithm>

#include "util/math.h"

namespace gemmsmith::hopper {
namespace {

int words_of(const KernelSpec& s, int elements) { return elements * s.a.format.bits / 64; }

}  // namespace

// The numbers are what `gemmsmith_spills` shows ptxas to need.
int held_of_tiles(const Matmul& p, const KernelSpec& s) {
  const Packing& x = p.packing.value();
  const PackedForm form(x);
  const int row = form.bits * 16 / p.a.bits + ceil_div(form.groups * form.scale_bytes, 4) +
                  (x.zero_points ? 2 : 0);
  int decoding = (s.slabs > 1 ? 12 : 4) + (is_nvfp4(x) ? 8 : 0);
  if (s.sum_groups > 0 && form.bits == 4) {
    // With no room for the next tile's codes, ptxas reads them late, and decodes them in place.
    const bool reads_late = p.a.bits == 8 && s.a.rows > 128 && s.chunks > 1;
    decoding -= reads_late ? 26 : s.a.rows < 32 ? 8 : 2;
  }
  return 2 * row * (s.chunks * s.slabs > 1 ? 2 : 1) + decoding + (is_block_scaled(p) ? 12 : 0);
}

// Two tiles are in flight.
int held_by_warps(const Matmul& p, const KernelSpec& s) {
  const Packing& x = p.packing.value();
  const PackedForm form(x);
  const int row = form.bits + ceil_div(form.groups * form.scale_bytes, 4) + (x.zero_points ? 2 : 0);
  return 2 * (2 * row + (s.sum_groups > 0 ? 4 : 0)) + 14;
}

// A second run lets a warpgroup decode while it multiplies. Each has 16 words where there is room.
// FP8 does better with a lower tile than with shorter runs.
void choose_runs(int room, KernelSpec& s) {
  constexpr int kDepth = PackedForm::kDepth;
  const int longest = std::min(kDepth / std::max(s.sum_groups, 1), 1024 / s.a.format.bits);
  const int shortest = s.a.format.bits == 8 ? longest : kShortestRun;
  for (const int most : {2, 1}) {
    for (s.run_elements = longest;; s.run_elements /= 2) {
      s.scratch = std::min(most, s.chunks * s.slabs * kDepth / s.run_elements);
      if (held_by_runs(s) <= room) return;
      if (s.run_elements == shortest) break;
    }
  }
}

int held_by_runs(const KernelSpec& s) {
  const int groups = std::min(s.scratch, s.chunks * s.slabs * s.sum_groups);
  return s.scratch * words_of(s, s.run_elements) + groups * (s.a.rows / 2 + 2);
}

int saved_by_shortest_runs(const KernelSpec& s) {
  return s.scratch * words_of(s, s.run_elements - kShortestRun);
}

// A queues behind them. docs/architecture.md says how these were chosen.
int early_packed_bytes(const KernelSpec& s) { return s.a.rows > 8 ? 20 << 10 : 52 << 10; }

}  // namespace gemmsmith::hopper
