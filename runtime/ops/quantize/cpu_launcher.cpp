// Shares a quantiser's matrix among threads.
#include <algorithm>
#include <atomic>
#include <cmath>
#include <utility>

#include "core/matmul.h"
#include "cpu/block.h"
#include "cpu/launcher.h"
#include "cpu/thread_pool.h"
#include "ops/parts.h"
#include "ops/quantize/cpu_emit.h"
#include "ops/quantize/launcher.h"
#include "plan/cpu/cost.h"
#include "util/math.h"

namespace gemmsmith::cpu {
namespace {

// A thread draws this many elements at a time, which stay in L2 between the two steps.
constexpr std::int64_t kRunElements = 1 << 15;
constexpr double kElementsPerUs = 2000;

// The matrix, cut into what one scale covers. A whole tensor is cut into runs.
class Cells {
 public:
  Cells(const QuantizerProblem& p, std::int64_t m) : m_(m), k_(p.k), width_(p.k) {
    if (p.granularity == Granularity::tensor) {
      width_ = std::min(k_, kRunElements);
      height_ = kRunElements / width_;
    } else if (p.granularity != Granularity::row) {
      width_ = kScaleBlock;
      if (p.granularity == Granularity::block_128x128) height_ = kScaleBlock;
    }
  }

  // Calls `work(cell, i, j)` for each, where i and j count cells.
  template <class Work>
  void share_out(int max_threads, const Work& work) const {
    const std::int64_t across = ceil_div(k_, width_), count = ceil_div(m_, height_) * across;
    const std::int64_t run = ceil_div(kRunElements, height_ * width_);
    const int threads = useful_threads(static_cast<double>(m_ * k_) / kElementsPerUs, max_threads);
    std::atomic<std::int64_t> next = 0;
    run_with_helpers(threads - 1, [&] {
      for (std::int64_t first = 0; (first = next.fetch_add(run)) < count;) {
        for (std::int64_t n = first; n < std::min(first + run, count); ++n) {
          const std::int64_t i = n / across, j = n % across;
          work(Block{run_of(i, height_, m_), run_of(j, width_, k_)}, i, j);
        }
      }
    });
  }

 private:
  std::int64_t m_, k_, height_ = 1, width_;
};

class CpuQuantizer final : public Runner {
 public:
  CpuQuantizer(Parts& parts, const QuantizerProblem& problem, const Options& options)
      : p_(problem), max_threads_(thread_limit(options, *parts.cpu())) {
    parts.add_cpu_kernel({.reason = "Measures what each scale covers, then divides and rounds it.",
                          .name = "quantize"},
                         {.name = fmt::format("cpu_quantizer_{}_{}", name(p_.x), name(p_.q)),
                          .text = emit_quantizer(parts.cpu()->isa, p_.x, p_.q),
                          .architecture = architecture_for(*parts.cpu()),
                          .options = {}},
                         [this](std::shared_ptr<const LoadedObject> object) {
                           object_ = std::move(object);
                           code_ = quantizer_steps(*object_);
                         });
  }

  void launch(const LaunchArgs& args, Stream stream) const override {
    require_no_stream(stream);
    const QuantizerCall call = resolve(p_, args);
    const Cells cells(p_, call.m);
    const Matrix x = matrix_of(call.x.data, call.x.strides, size_of(p_.x));
    const Matrix q = matrix_of(call.q.data, call.q.strides, size_of(p_.q));
    const Matrix scales = matrix_of(call.scale.data, call.scale.strides, sizeof(float));
    const auto scale_at = [&](std::int64_t i, std::int64_t j) {
      return reinterpret_cast<float*>(scales.writable(i, j));
    };
    const bool whole = p_.granularity == Granularity::tensor;
    if (whole && !p_.given_scale) *scale_at(0, 0) = largest_scale(cells, x);

    cells.share_out(max_threads_, [&](const Block& cell, std::int64_t i, std::int64_t j) {
      const auto [rows, columns] = cell;
      float* scale = whole ? scale_at(0, 0) : scale_at(i, j);
      if (!whole) measure(scale, x, cell);
      code_.quantize(scale, x.at(rows.first, columns.first), x.row, rows.size, columns.size,
                     q.writable(rows.first, columns.first), q.row);
    });
  }

 private:
  void measure(float* scale, const Matrix& x, const Block& cell) const {
    const auto [rows, columns] = cell;
    code_.measure(scale, x.at(rows.first, columns.first), x.row, rows.size, columns.size);
  }

  // A scale never falls as magnitudes rise, so the whole's is the largest of its parts'.
  // A NaN counts as larger still.
  [[nodiscard]] float largest_scale(const Cells& cells, const Matrix& x) const {
    std::atomic<float> largest = 0;
    cells.share_out(max_threads_, [&](const Block& cell, std::int64_t, std::int64_t) {
      float scale = 0, seen = largest;
      measure(&scale, x, cell);
      while ((seen < scale || std::isnan(scale)) && !largest.compare_exchange_weak(seen, scale)) {
      }
    });
    return largest;
  }

  const QuantizerProblem& p_;
  int max_threads_;
  std::shared_ptr<const LoadedObject> object_;
  QuantizerSteps code_;
};

}  // namespace

std::unique_ptr<Runner> assemble_quantizer(Parts& parts, const QuantizerProblem& problem,
                                           const Options& options) {
  return std::make_unique<CpuQuantizer>(parts, problem, options);
}

}  // namespace gemmsmith::cpu
