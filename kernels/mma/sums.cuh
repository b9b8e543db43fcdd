// A tile's sums on their way through shared memory, which frees the epilogue from the matrix
// instruction's layout. Each team has a table of them, in place of the stages.
#pragma once

#include "mma/team.cuh"

namespace gemmsmith::mma {

/// Four neighbours in a row.
template <class T>
struct alignas(4 * sizeof(T)) Four {
  T of[4];
};

/// Runs of four are swizzled, so that neighbouring rows start in different banks.
DEVICE int sum_at(u32 team, u32 m, u32 n) {
  constexpr int kFours = B::kRows / 4, kSpread = lesser(kFours & -kFours, 8);
  return ((team * A::kRows + m) * kFours + (n / 4 ^ m % kSpread)) * 16 + n % 4 * 4;
}

DEVICE void publish(const Atoms<Sum>& sums) {
  // Whole runs of 8 rows leave the swizzle as it is.
  const u32 first_m = afresh(warp_m()), first_n = warp_n();
  for_each_sum([&](int n, int m, int i) INLINED {
    const int at = sum_at(team(), m_in_atom(i), first_n + n * kAtomN + n_in_atom(i));
    *shared_at<Sum>(at + (first_m + m * kAtomM) * B::kRows * 4) = sums[n][m][i];
  });
  __syncthreads();
}

/// Adds up the teams' sums, always in the same order.
DEVICE Four<Sum> total(u32 m, u32 n) {
  auto sums = *shared_at<Four<Sum>>(sum_at(0, m, n));
#pragma unroll
  for (int team = 1; team < kTeams; ++team) {
    const auto more = *shared_at<Four<Sum>>(sum_at(team, m, n));
#pragma unroll
    for (int j = 0; j < 4; ++j) sums.of[j] += more.of[j];
  }
  return sums;
}

}  // namespace gemmsmith::mma
