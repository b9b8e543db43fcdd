// The passes of a convolution as GEMMs over blocks of patches, which a thread copies into rows.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "gemmsmith/schedule.h"
#include "ops/conv/patches.h"

namespace gemmsmith::cpu {

struct PlannedGemm {
  Problem problem;
  Options options;
};

/// The number of threads has no say in a result's bits.
struct PassPlan {
  Pass pass = Pass::coarsen;
  /// The most patches in a block.
  std::int64_t rows = 0;
  /// What one thread computes for one block. `coarsen` and `refine` have a row of A and D for each
  /// patch. The passes that sum have the patches along K, and add to a section of M rows of FP32
  /// sums.
  PlannedGemm block{};
  /// The passes that sum deal their blocks to this GEMM's K lanes, which it then adds up. Each of
  /// its products is a row of the result.
  std::optional<PlannedGemm> merge{};
};

/// One for each of `patches.passes`.
std::vector<PassPlan> plan_passes(const Patches& patches, const Options& options);

}  // namespace gemmsmith::cpu
