#include "cpu/launcher.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <vector>

#include "cpu/grid.h"
#include "cpu/jit.h"
#include "cpu/scratch.h"
#include "cpu/thread_pool.h"
#include "plan/cpu/cost.h"
#include "util/fail.h"

namespace gemmsmith::cpu {
namespace {

// Threads take blocks in runs of about this long, so that they seldom meet at the counter.
constexpr double kRunUs = 10;

struct LoadedKernel {
  LoadedKernel(const PlannedKernel& planned, const Binary& binary)
      : spec(planned.spec),
        most_rows(planned.rows.max),
        pace(spec),
        object(load_shared(binary)),
        code(object->entry_points(spec)) {}

  KernelSpec spec;
  std::int64_t most_rows;
  Pace pace;
  std::shared_ptr<const LoadedObject> object;
  EntryPoints code;
};

// The blocks of all products are numbered in order, and threads draw the numbers from a counter.
struct Work {
  const Call& call;
  double total_us = 0;
  int threads = 1;
  std::int64_t run = 1;
  alignas(kCacheLine) std::atomic<std::int64_t> next = 0;
};

class CpuLauncher final : public Launcher {
 public:
  CpuLauncher(std::span<const PlannedKernel> kernels, std::span<const Binary> binaries,
              int max_threads)
      : problem_(kernels.front().spec.problem), max_threads_(max_threads) {
    kernels_.reserve(kernels.size());
    for (std::size_t i = 0; i < kernels.size(); ++i) {
      kernels_.emplace_back(kernels[i], binaries[i]);
      scratch_bytes_ = std::max(scratch_bytes_, kernels[i].spec.scratch.bytes);
    }
  }

  void launch(const Call& call, Stream stream) const override {
    require_no_stream(stream);
    std::byte* scratch = thread_scratch(scratch_bytes_);
    if (scratch == nullptr) {
      fail(Status::runtime_failed,
           "There is no room for {} B of scratch memory. Free some, or use a smaller tile.",
           scratch_bytes_);
    }
    if (is_single(problem_) && run_if_tiny(call, scratch)) return;

    Work work{call};
    size_up(work);
    run_with_helpers(work.threads - 1, [&] {
      // A helper with no memory leaves the work to the others.
      if (std::byte* own = thread_scratch(scratch_bytes_)) take_blocks(work, own);
    });
  }

  void read(void* host, const void* device, std::size_t bytes, Stream /*stream*/) const override {
    std::memcpy(host, device, bytes);
  }

 private:
  [[nodiscard]] const LoadedKernel& kernel_for(const Shape& shape) const {
    return shape.m <= kernels_.front().most_rows ? kernels_.front() : kernels_.back();
  }

  [[nodiscard]] double time_us(const Shape& shape) const {
    return kernel_for(shape).pace.us(shape.m, shape.n, shape.k);
  }

  // One block on one thread needs no sharing out.
  bool run_if_tiny(const Call& call, std::byte* scratch) const {
    ProductCursor cursor(problem_, call);
    const Shape& shape = cursor.shape();
    const LoadedKernel& kernel = kernel_for(shape);
    if (shape.m > kernel.spec.tile.m || shape.n > kernel.spec.tile.n ||
        useful_threads(time_us(shape), max_threads_) > 1) {
      return false;
    }
    compute_block(kernel.spec, kernel.code, *cursor.product(), {{0, shape.m}, {0, shape.n}},
                  scratch);
    return true;
  }

  void size_up(Work& work) const {
    double products = 0;
    for (ProductCursor cursor(problem_, work.call); !cursor.done();
         cursor.advance(cursor.alike())) {
      if (cursor.shape().m == 0) continue;
      products += static_cast<double>(cursor.alike());
      work.total_us += static_cast<double>(cursor.alike()) * time_us(cursor.shape());
    }
    if (products == 0) return;
    work.threads = useful_threads(work.total_us, max_threads_);
    // A long run could hand one thread all the blocks of a group that dwarfs the rest.
    if (work.call.rows == nullptr && work.call.groups == nullptr) {
      work.run = 1 + static_cast<std::int64_t>(kRunUs * products / work.total_us);
    }
  }

  // A product is cut for more threads than its share of the work, so that the ends even out.
  [[nodiscard]] Grid grid_for(const Work& work, const Shape& shape) const {
    if (shape.m == 0) return {};
    constexpr double kSurplus = 4;
    const double share = std::ceil(kSurplus * work.threads * time_us(shape) / work.total_us);
    return {kernel_for(shape).spec, shape, static_cast<int>(std::min<double>(share, work.threads))};
  }

  // A thread's numbers only rise, so it finds their products by walking forwards.
  void take_blocks(Work& work, std::byte* scratch) const {
    ProductCursor cursor(problem_, work.call);
    Grid grid = grid_for(work, cursor.shape());
    std::int64_t first = 0;  // The number of the first block of the cursor's product.
    while (true) {
      const std::int64_t drawn = work.next.fetch_add(work.run, std::memory_order_relaxed);
      for (std::int64_t number = drawn; number < drawn + work.run; ++number) {
        while (number >= first + grid.size()) {
          const std::int64_t alike = cursor.alike();
          const std::int64_t passed =
              grid.size() == 0 ? alike : std::min(alike, (number - first) / grid.size());
          first += passed * grid.size();
          cursor.advance(passed);
          if (cursor.done()) return;
          if (passed == alike) grid = grid_for(work, cursor.shape());
        }
        if (const Product* product = cursor.product()) {
          const LoadedKernel& kernel = kernel_for(product->shape);
          compute_block(kernel.spec, kernel.code, *product, grid[number - first], scratch);
        }
      }
    }
  }

  Matmul problem_;
  int max_threads_;
  std::vector<LoadedKernel> kernels_;
  std::int64_t scratch_bytes_ = 0;
};

}  // namespace

void require_no_stream(Stream stream) {
  if (stream != nullptr) reject("stream is {}, but a CPU has no streams. Pass null.", stream);
}

std::unique_ptr<Launcher> make_launcher(std::span<const PlannedKernel> kernels,
                                        std::span<const Binary> binaries, int max_threads) {
  return std::make_unique<CpuLauncher>(kernels, binaries, max_threads);
}

}  // namespace gemmsmith::cpu
