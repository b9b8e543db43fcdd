// Shares the blocks of a convolution's passes among threads.
#include <algorithm>
#include <atomic>
#include <cstring>
#include <exception>
#include <map>
#include <optional>

#include "cpu/launcher.h"
#include "cpu/thread_pool.h"
#include "ops/conv/cpu_plan.h"
#include "ops/conv/launcher.h"
#include "ops/conv/patch_matrix.h"
#include "ops/gemm/product.h"
#include "ops/parts.h"

namespace gemmsmith::cpu {
namespace {

// A shorter block spends more time packing the weight than multiplying by it.
constexpr std::int64_t kFewestRows = 48;

// The workspace holds a part that a pass's threads share, and then two buffers for each of them.
class Workspace {
 public:
  struct Buffers {
    std::byte *first, *second;
  };

  Workspace(std::int64_t shared, std::int64_t first, std::int64_t second, int threads)
      : shared_(round_up(shared, kCacheLine)),
        first_(round_up(first, kCacheLine)),
        second_(round_up(second, kCacheLine)),
        threads_(threads) {}

  [[nodiscard]] std::size_t bytes() const { return shared_ + threads_ * (first_ + second_); }
  [[nodiscard]] int threads() const { return threads_; }

  // Calls `work(task, buffers)` for each task, and rethrows the first failure.
  template <class Work>
  void share_out(void* memory, std::int64_t tasks, const Work& work) const {
    std::atomic<std::int64_t> next_task = 0, next_thread = 0;
    std::atomic_flag failed;
    std::exception_ptr failure;
    run_with_helpers(static_cast<int>(std::clamp<std::int64_t>(tasks, 1, threads_)) - 1, [&] {
      std::byte* own =
          static_cast<std::byte*>(memory) + shared_ + next_thread++ * (first_ + second_);
      try {
        for (std::int64_t task = 0; (task = next_task++) < tasks;) work(task, {own, own + first_});
      } catch (...) {
        if (!failed.test_and_set()) failure = std::current_exception();
      }
    });
    if (failure) std::rethrow_exception(failure);
  }

 private:
  std::int64_t shared_, first_, second_;
  int threads_;
};

LoadedProduct product_of(Parts& parts, std::string name, const PlannedGemm& x) {
  return {parts, std::move(name), x.problem, x.options};
}

// `coarsen` and `refine`: each row of one tensor gives that row of the other.
class MapPass final : public PatchLauncher {
 public:
  MapPass(Parts& parts, const Patches& p, const PassPlan& plan, int threads)
      : refines_(plan.pass == Pass::refine),
        from_(refines_ ? PatchMatrix::coarse(p) : PatchMatrix::fine(p)),
        to_(refines_ ? PatchMatrix::fine(p) : PatchMatrix::coarse(p)),
        rows_(plan.rows),
        size_(size_of(p.type)),
        gemm_(product_of(parts, fmt::format("{}: block", p.result_of(plan.pass)), plan.block)),
        workspace_(to_.columns() * size_, rows_ * from_.columns() * size_,
                   rows_ * to_.columns() * size_, threads) {}

  void launch(const PatchCall& call, Stream /*stream*/) const override {
    const void* source = refines_ ? call.coarse : call.fine;
    const void* bias = call.bias != nullptr ? bias_by_column(call) : nullptr;
    const std::int64_t total = to_.rows(call.batch);
    const std::int64_t rows =
        std::min(rows_, std::max(ceil_div(total, workspace_.threads()), kFewestRows));
    const auto map_block = [&](std::int64_t index, Workspace::Buffers own) {
      const Interval block = run_of(index, rows, total);
      from_.read(source, {block, {0, from_.columns()}}, own.first);
      gemm_.launch(
          {.m = block.size, .a = own.first, .b = call.weight, .d = own.second, .bias = bias});
      to_.write(call.result, {block, {0, to_.columns()}}, own.second);
    };
    workspace_.share_out(call.workspace, ceil_div(total, rows), map_block);
    if (!to_.has_remainder()) return;
    workspace_.share_out(call.workspace, call.batch, [&](std::int64_t sample, Workspace::Buffers) {
      to_.clear_remainder(call.result, sample);
    });
  }

  [[nodiscard]] std::size_t workspace_bytes() const override { return workspace_.bytes(); }

 private:
  [[nodiscard]] const void* bias_by_column(const PatchCall& call) const {
    const auto* by_channel = static_cast<const std::byte*>(call.bias);
    auto* by_column = static_cast<std::byte*>(call.workspace);
    for (std::int64_t j = 0; j < to_.columns(); ++j) {
      std::memcpy(by_column + j * size_, by_channel + to_.channel_of(j) * size_, size_);
    }
    return by_column;
  }

  bool refines_;
  PatchMatrix from_, to_;
  std::int64_t rows_, size_;
  LoadedProduct gemm_;
  Workspace workspace_;
};

std::vector<std::byte> ones(Type type, std::int64_t count) {
  const std::uint32_t one = type == bf16 ? 0x3f80 : type == f16 ? 0x3c00 : 0x3f800000;
  const std::int64_t size = size_of(type);
  std::vector<std::byte> elements(count * size);
  for (std::int64_t i = 0; i < count; ++i) std::memcpy(&elements[i * size], &one, size);
  return elements;
}

// The passes that sum over the batch: result = left^T * right. A total's right is a column of ones.
class SumPass final : public PatchLauncher {
 public:
  SumPass(Parts& parts, const Patches& p, const PassPlan& plan, int threads)
      : left_(plan.pass == Pass::total_fine ? PatchMatrix::fine_positions(p)
                                            : PatchMatrix::coarse(p)),
        right_(plan.pass == Pass::correlate ? std::optional(PatchMatrix::fine(p)) : std::nullopt),
        rows_(plan.rows),
        size_(size_of(p.type)),
        gemm_(product_of(parts, fmt::format("{}: block", p.result_of(plan.pass)), plan.block)),
        merge_(product_of(parts, fmt::format("{}: merge", p.result_of(plan.pass)), *plan.merge)),
        row_ones_(ones(p.type, rows_)),
        lane_ones_(ones(f32, lanes())),
        workspace_(lanes() * left_.columns() * width() * kWord, rows_ * section_rows() * size_,
                   rows_ * width() * size_, threads) {}

  void launch(const PatchCall& call, Stream /*stream*/) const override {
    const std::int64_t sections = ceil_div(left_.columns(), section_rows());
    workspace_.share_out(call.workspace, lanes() * sections,
                         [&](std::int64_t task, Workspace::Buffers own) {
                           sum_lane(call, task / sections,
                                    run_of(task % sections, section_rows(), left_.columns()), own);
                         });
    merge_.launch({.a = lane_ones_.data(), .b = call.workspace, .d = call.result});
  }

  [[nodiscard]] std::size_t workspace_bytes() const override { return workspace_.bytes(); }

 private:
  [[nodiscard]] std::int64_t lanes() const { return merge_.problem().k; }
  [[nodiscard]] std::int64_t section_rows() const { return gemm_.problem().m.max; }
  [[nodiscard]] std::int64_t width() const { return gemm_.problem().n; }

  void sum_lane(const PatchCall& call, std::int64_t lane, Interval section,
                Workspace::Buffers own) const {
    float* sums =
        static_cast<float*>(call.workspace) + (lane * left_.columns() + section.first) * width();
    std::fill_n(sums, section.size * width(), 0.0F);
    const void* left = call.pass == Pass::total_fine ? call.fine : call.coarse;
    const std::int64_t total = left_.rows(call.batch);
    for (std::int64_t index = lane; index * rows_ < total; index += lanes()) {
      const Interval block = run_of(index, rows_, total);
      read_padded(left_, left, {block, section}, own.first);
      if (right_) read_padded(*right_, call.fine, {block, {0, width()}}, own.second);
      const std::byte* right = right_ ? own.second : row_ones_.data();
      gemm_.launch({.m = section.size, .a = own.first, .b = right, .c = sums, .d = sums});
    }
  }

  // The GEMM's K is fixed, so the last block is filled up with zeros.
  void read_padded(const PatchMatrix& matrix, const void* tensor, const Block& block,
                   std::byte* packed) const {
    const std::int64_t row_bytes = block.columns.size * size_;
    matrix.read(tensor, block, packed);
    std::fill(packed + block.rows.size * row_bytes, packed + rows_ * row_bytes, std::byte{0});
  }

  PatchMatrix left_;
  std::optional<PatchMatrix> right_;
  std::int64_t rows_, size_;
  LoadedProduct gemm_, merge_;
  std::vector<std::byte> row_ones_, lane_ones_;
  Workspace workspace_;
};

class AllPasses final : public PatchLauncher {
 public:
  AllPasses(Parts& parts, const Patches& patches, const Options& options) {
    const int threads = thread_limit(options, *parts.cpu());
    for (const PassPlan& plan : plan_passes(patches, options)) {
      std::unique_ptr<PatchLauncher>& pass = passes_[plan.pass];
      if (plan.merge) {
        pass = std::make_unique<SumPass>(parts, patches, plan, threads);
      } else {
        pass = std::make_unique<MapPass>(parts, patches, plan, threads);
      }
      workspace_bytes_ = std::max(workspace_bytes_, pass->workspace_bytes());
    }
  }

  void launch(const PatchCall& call, Stream stream) const override {
    require_no_stream(stream);
    passes_.at(call.pass)->launch(call, stream);
  }

  [[nodiscard]] std::size_t workspace_bytes() const override { return workspace_bytes_; }

 private:
  std::map<Pass, std::unique_ptr<PatchLauncher>> passes_;
  std::size_t workspace_bytes_ = 0;
};

}  // namespace

std::unique_ptr<PatchLauncher> assemble(Parts& parts, const Patches& patches,
                                        const Options& options) {
  return std::make_unique<AllPasses>(parts, patches, options);
}

}  // namespace gemmsmith::cpu
