// How quantisers and norms share a matrix among a CPU's threads, and quantise each part.
#pragma once

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdint>
#include <memory>

#include "cpu/block.h"
#include "cpu/thread_pool.h"
#include "ops/parts.h"
#include "ops/quantize/cpu_emit.h"
#include "plan/cpu/cost.h"
#include "util/math.h"

namespace gemmsmith::cpu {

/// The matrix, cut into what one scale covers. A whole tensor is cut into runs.
class Cells {
 public:
  Cells(Granularity granularity, std::int64_t m, std::int64_t k, int max_threads)
      : m_(m),
        k_(k),
        width_(k),
        threads_(useful_threads(static_cast<double>(m * k) / kElementsPerUs, max_threads)) {
    if (granularity == Granularity::tensor) {
      width_ = std::min(k_, kRunElements);
      height_ = kRunElements / width_;
    } else if (granularity != Granularity::row) {
      width_ = kScaleBlock;
      if (granularity == Granularity::block_128x128) height_ = kScaleBlock;
    }
  }

  /// Calls `work(cell, i, j)` for each, where i and j count cells.
  template <class Work>
  void share_out(const Work& work) const {
    const std::int64_t across = ceil_div(k_, width_), count = ceil_div(m_, height_) * across;
    const std::int64_t run = ceil_div(kRunElements, height_ * width_);
    std::atomic<std::int64_t> next = 0;
    run_with_helpers(threads_ - 1, [&] {
      for (std::int64_t first = 0; (first = next.fetch_add(run)) < count;) {
        for (std::int64_t n = first; n < std::min(first + run, count); ++n) {
          const std::int64_t i = n / across, j = n % across;
          work(Block{run_of(i, height_, m_), run_of(j, width_, k_)}, i, j);
        }
      }
    });
  }

  /// A scale never falls as magnitudes rise, so the whole's is the largest `scale_of(cell)`.
  /// A NaN counts as larger still.
  template <class Measure>
  [[nodiscard]] float largest_scale(const Measure& scale_of) const {
    std::atomic<float> largest = 0;
    share_out([&](const Block& cell, std::int64_t, std::int64_t) {
      const float scale = scale_of(cell);
      float seen = largest;
      while ((seen < scale || std::isnan(scale)) && !largest.compare_exchange_weak(seen, scale)) {
      }
    });
    return largest;
  }

 private:
  // A thread draws this many elements at a time, which stay in L2 between the two steps.
  static constexpr std::int64_t kRunElements = 1 << 15;
  static constexpr double kElementsPerUs = 2000;

  std::int64_t m_, k_, height_ = 1, width_;
  int threads_;
};

/// A quantiser's steps as one of an operation's parts. It never moves.
class CellQuantizer {
 public:
  CellQuantizer(Parts& parts, Type x, Type q, bool power_of_two) {
    parts.add_cpu_kernel(
        {.reason = "Measures what each scale covers, then divides and rounds it.",
         .name = "quantize"},
        source_for(*parts.cpu(), fmt::format("cpu_quantizer_{}_{}", name(x), name(q)),
                   emit_quantizer(parts.cpu()->isa, x, q, power_of_two)),
        [this](std::shared_ptr<const LoadedObject> object) {
          object_ = std::move(object);
          code_ = quantizer_steps(*object_);
        });
  }

  [[nodiscard]] float scale_of(const Matrix& x, const Block& cell) const {
    const auto [rows, columns] = cell;
    float scale = 0;
    code_.measure(&scale, x.at(rows.first, columns.first), x.row, rows.size, columns.size);
    return scale;
  }

  void quantize(const Matrix& x, const Block& cell, float scale, const Matrix& q) const {
    const auto [rows, columns] = cell;
    code_.quantize(&scale, x.at(rows.first, columns.first), x.row, rows.size, columns.size,
                   q.writable(rows.first, columns.first), q.row);
  }

 private:
  std::shared_ptr<const LoadedObject> object_;
  QuantizerSteps code_;
};

/// The scale of cell (i, j).
inline float& scale_at(const View& scales, std::int64_t i, std::int64_t j) {
  auto* first = static_cast<float*>(const_cast<void*>(scales.data));
  return first[i * scales.strides.row + j * scales.strides.column];
}

}  // namespace gemmsmith::cpu
