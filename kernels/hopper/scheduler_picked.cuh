// Deals out the tiles of experts whose rows are not sorted. Each row is a product of its own, whose
// id picks its expert, and whose tiles some clusters share among them.
#pragma once

#include "hopper/work.cuh"

namespace gemmsmith::hopper {

class Scheduler {
 public:
  static constexpr bool kReadsMemory = true;

  DEVICE bool next(const Params& p, Work& work) {
    const Picks& picks = p.picks;
    const int row = picked_row(p);
    if (column_ < 0) {
      const u64 id = picks.are_wide ? static_cast<const i64*>(picks.ids)[row]
                                    : static_cast<const int*>(picks.ids)[row];
      if (id >= p.products) return false;
      expert_ = from_lane(id, 0);
      column_ = blockIdx.x / kCluster - row * picks.clusters.value;
    } else {
      column_ += picks.clusters.value;
    }
    work.product = expert_;
    work.end[kA] = row + 1;
    work.end[kB] = p.n;
    work.k = p.k;
    work.place({0, column_}, row);
    return column_ < p.tiles_n;
  }

 private:
  int expert_ = 0, column_ = -1;
};

}  // namespace gemmsmith::hopper
