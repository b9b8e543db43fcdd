// Times are in nanoseconds. The coefficients were fitted on an H100. Other chips share them, and
// differ only in the rates of their data sheets.
#include "plan/mma/cost.h"

#include <algorithm>

#include "core/matmul.h"

namespace gemmsmith::mma {
namespace {

// The time that a chunk of this type takes, in those of a 16-bit type.
double slowness(const Architecture& gpu, Type type) {
  if (type == f32 || (type == tf32 && gpu.is_amd() && gpu.number != 0x942)) return 6;
  const bool full_rate = gpu.number == 89 || gpu.number == 120 || gpu.number == 0x942;
  return (is_fp8(type) && !full_rate) || (type == int8 && gpu.number == 0x90a) ? 2 : 1;
}

// What a row of a chunk costs to bring in.
double row_time(const Side& side) {
  constexpr double kRow = 0.8, kByElements = 30;
  if (!side.by_granules()) return kByElements * kRow;
  return kRow * (side.transposed ? 4 : 1) * (1 + 0.3 * (16.0 / side.granule - 1));
}

}  // namespace

CostModel::CostModel(const Matmul& problem, const KernelSpec& s, int sms)
    : problem_(problem),
      spec_(s),
      sms_(sms),
      steps_(std::max(tiles_over(problem.k, s.choice.tile.k), 1.0)) {
  constexpr double kSharedRow = 0.48, kPromote = 0.15;
  const double m = s.a.rows, n = s.b.rows;
  const double weight = (problem.packing ? 2 : slowness(*s.architecture, problem.a.type)) +
                        (s.promotes ? kPromote * std::max(s.groups, 1) : 0);
  // Codes are read a word at a time, in as many turns as their decoded elements would take.
  const int b_reads = problem.packing ? 2 : 1;
  multiplies_ = s.chunks * m * n * 64 * weight / s.architecture->multiply_rate;
  reads_ =
      s.chunks * kSharedRow * (m * s.a.boxes * (1 + s.warps_n) + n * (1 + b_reads * s.warps_m));
}

Estimate CostModel::at(std::int64_t size) const {
  constexpr double kLaunch = 1070, kLatency = 1080, kBarrier = 25, kFill = 890, kResult = 0.15;
  constexpr double kL2Gain = 4.5, kIdle = 1650;
  const Matmul& p = problem_;
  const KernelSpec& s = spec_;
  const double m = std::max<double>(size, 1), tile_rows = std::min<double>(s.a.rows, m);
  const auto [rows, products, down] = expected_rows(p, m, s.a.rows);
  const double across = std::max(tiles_over(p.n, s.b.rows), 1.0), tiles = down * across;
  const double waves = expected_waves(p, tiles, sms_);
  const double sharing = std::min<double>(s.blocks_per_sm, waves);

  const double partitions = std::min(s.warps() * sharing / 4, 1.0);
  const double loads =
      s.chunks * (row_time(s.a) * s.a.boxes * tile_rows + row_time(s.b) * s.b.rows);
  const double ahead = s.runs_ahead ? s.choice.stages - 1 : 1;
  const double barriers = s.choice.stages == 1 ? 3 * kBarrier : kBarrier;
  const double step =
      soft_max(multiplies_ / partitions, reads_, loads, kLatency / ahead / sharing) +
      barriers / sharing;
  const double ends = kFill + kResult * s.choice.split_k * s.a.rows * s.b.rows;
  const double chain = kLaunch + waves * (steps_ * step + ends / sharing);

  // B's bytes, in lines as long as A's.
  const double line = p.a.bytes(p.k), b_lines = 1.0 * p.n * p.b.bits / p.a.bits;
  const double once =
      line * (rows + products * b_lines) / p.inner_batch + rows * p.n * p.d.bytes(1);
  const double through_l2 = line * (rows * across + down * b_lines);
  const double memory = kIdle + soft_max(once, through_l2 / kL2Gain) / s.architecture->memory_rate;

  // A loop over tiles costs a little, but spares ragged forms the blocks that find no work.
  const double tie = s.choice.persistent == is_ragged(p) ? 1 : 1.03;
  return {.microseconds = tie * soft_max(chain, memory) / 1000,
          .tiles = tiles,
          .sms = std::min(tiles, sms_),
          .bound = memory > chain ? "memory" : "the time that a multiprocessor takes"};
}

}  // namespace gemmsmith::mma
