// Chooses the few kernels that serve a range of M, knowing nothing of them but their times.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "plan/gpu/spec.h"

namespace gemmsmith::gpu {

/// Leaves room to step past the last tile in 32 bits.
constexpr std::int64_t kMaxBlocks = (std::int64_t{1} << 31) - (1 << 16);

/// Serves every M up to `last_m` that the stretches before it do not.
struct Stretch {
  std::int64_t last_m;
  int kernel;
};

struct Division {
  /// The candidates that `Stretch::kernel` numbers.
  std::vector<std::size_t> picks;
  std::vector<Stretch> stretches;
};

using Timer = std::function<double(std::size_t candidate, std::int64_t m)>;

/// The problem whose candidates are to be listed: the same, or one with a wider range.
Matmul planned_problem(Matmul problem);

/// Picks up to `most` of the candidates.
Division divide_range(const Matmul& problem, std::size_t candidates, const Timer& time, int most);

std::vector<Range> ranges_served(const Matmul& problem, const std::vector<Stretch>& stretches,
                                 int kernel);

/// Throws `Status::unsupported` if a launch could have too many.
void check_tile_count(const Matmul& problem, const Tiling& tiling, int cluster);

}  // namespace gemmsmith::gpu
