// Runs a norm on a CPU. A row with scales passes through scratch memory in FP32, and is quantised
// from there.
#include <atomic>
#include <optional>

#include "cpu/launcher.h"
#include "cpu/scratch.h"
#include "ops/norm/cpu_emit.h"
#include "ops/norm/launcher.h"
#include "ops/quantize/cpu_cells.h"
#include "util/fail.h"

namespace gemmsmith::cpu {
namespace {

std::byte* row_of(const View& x, Type type, std::int64_t i) {
  return matrix_of(x.data, x.strides, size_of(type)).writable(i, 0);
}

class CpuNorm final : public Runner {
 public:
  CpuNorm(Parts& parts, const NormProblem& problem, const Options& options)
      : p_(problem), max_threads_(thread_limit(options, *parts.cpu())) {
    parts.add_cpu_kernel(
        {.reason = "Takes a row at a time, which stays in the cache between its steps.",
         .name = "normalize"},
        source_for(*parts.cpu(), fmt::format("cpu_norm_{}", name(p_.x)),
                   emit_norm(parts.cpu()->isa, p_)),
        [this](std::shared_ptr<const LoadedObject> object) {
          object_ = std::move(object);
          object_->bind(normalize_, "normalize");
        });
    if (p_.granularity != Granularity::none) quantizer_.emplace(parts, f32, *p_.y, p_.power_of_two);
  }

  void launch(const LaunchArgs& args, Stream stream) const override {
    require_no_stream(stream);
    const NormCall call = resolve(p_, args);
    const Cells rows(Granularity::row, call.m, p_.k, max_threads_);
    if (quantizer_) return launch_quantized(call, rows);
    rows.share_out([&](const Block&, std::int64_t i, std::int64_t) {
      normalize(call, i, row_of(call.y, *p_.y, i), row_of(call.sum, p_.x, i));
    });
  }

 private:
  void normalize(const NormCall& call, std::int64_t i, void* y, void* sum) const {
    normalize_(row_of(call.x, p_.x, i), row_of(call.residual, p_.x, i),
               row_of(call.second_residual, p_.x, i), call.weight.data, call.bias.data, y, sum,
               p_.k, p_.eps, p_.weight_offset);
  }

  void launch_quantized(const NormCall& call, const Cells& rows) const {
    const std::size_t row_bytes = p_.k * sizeof(float);
    std::atomic<bool> starved = false;
    // Every row of the result is the scratch. Without `keeps_sum`, the inputs stay as they are.
    const auto staged = [&](std::int64_t i, bool keeps_sum) -> std::optional<Matrix> {
      std::byte* scratch = thread_scratch(2 * row_bytes);
      if (scratch == nullptr) {
        starved = true;
        return std::nullopt;
      }
      normalize(call, i, scratch, keeps_sum ? row_of(call.sum, p_.x, i) : scratch + row_bytes);
      return matrix_of(scratch, {.column = 1}, sizeof(float));
    };
    if (p_.granularity == Granularity::tensor && !p_.given_scale) {
      scale_at(call.scale, 0, 0) = rows.largest_scale([&](const Block& row) {
        const std::optional<Matrix> y = staged(row.rows.first, false);
        return y ? quantizer_->scale_of(*y, row) : 0;
      });
    }
    rows.share_out([&](const Block&, std::int64_t i, std::int64_t) {
      if (const std::optional<Matrix> y = staged(i, true)) quantize_row(call, i, *y);
    });
    if (starved) {
      fail(Status::runtime_failed, "There is no room for {} B of scratch memory. Free some.",
           2 * row_bytes);
    }
  }

  void quantize_row(const NormCall& call, std::int64_t i, const Matrix& y) const {
    const bool whole = p_.granularity == Granularity::tensor;
    const std::int64_t width = p_.granularity == Granularity::block_1x128 ? kScaleBlock : p_.k;
    for (std::int64_t j = 0; j * width < p_.k; ++j) {
      const Block cell{{i, 1}, run_of(j, width, p_.k)};
      float& scale = scale_at(call.scale, whole ? 0 : i, j);
      if (!whole) scale = quantizer_->scale_of(y, cell);
      quantizer_->quantize(y, cell, scale, matrix_of(call.y.data, call.y.strides, 1));
    }
  }

  const NormProblem& p_;
  int max_threads_;
  std::shared_ptr<const LoadedObject> object_;
  NormalizeRow* normalize_ = nullptr;
  std::optional<CellQuantizer> quantizer_;
};

}  // namespace

std::unique_ptr<Runner> assemble_norm(Parts& parts, const NormProblem& problem,
                                      const Options& options) {
  return std::make_unique<CpuNorm>(parts, problem, options);
}

}  // namespace gemmsmith::cpu
