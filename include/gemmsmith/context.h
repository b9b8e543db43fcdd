// A target with its compiler and cache.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "gemmsmith/conv.h"
#include "gemmsmith/export.h"
#include "gemmsmith/gemm.h"
#include "gemmsmith/problem.h"
#include "gemmsmith/quantizer.h"
#include "gemmsmith/schedule.h"

namespace gemmsmith {

struct ContextOptions {
  /// "sm_90a" or "cpu". If empty: the current GPU, else the CPU.
  /// All but the `compile` functions works for a GPU that is not there.
  std::string target{};
  /// If empty: $GEMMSMITH_CACHE_DIR, else gemmsmith in $XDG_CACHE_HOME or ~/.cache.
  std::filesystem::path cache_dir{};
  /// Receives warnings, from any thread but one at a time. gemmsmith itself never prints.
  std::function<void(std::string_view)> warn{};
};

/// One kernel of a plan.
struct Kernel {
  /// Every field that has a meaning on the target is set.
  Schedule schedule{};
  /// The values of M that it serves. None for the kernel that only takes unaligned pointers.
  std::vector<Range> serves{};
  int threads = 0, registers = 0, shared_bytes = 0;
  /// The cost model's time at the largest M that it serves.
  double estimated_us = 0;
  /// A sentence on how it divides the work, and what bounds it.
  std::string reason{};
};

/// Kernels that a `Context` has compiled or found in the cache, and the time that took, summed.
struct Counters {
  std::int64_t compiled = 0, cached = 0;
  double compile_seconds = 0, load_seconds = 0;
};

/// Something that gemmsmith looked for on this machine: a device, a compiler or the cache.
struct Component {
  std::string name{};
  bool found = false;
  /// What was found, or why nothing was and how to get it.
  std::string detail{};
};

/// Cheap to copy, and safe to use from many threads at once. On a GPU it adopts the calling
/// thread's CUDA context, or else the first device's primary one.
class GEMMSMITH_EXPORT Context {
 public:
  Context();
  explicit Context(const ContextOptions& options);

  /// Builds and loads, in parallel, every kernel that the problem's range of M needs.
  [[nodiscard]] Gemm compile(const Problem& problem, const Options& options = {}) const;
  /// Puts those kernels in the cache without loading them, so it needs no GPU.
  void precompile(const Problem& problem, const Options& options = {}) const;

  /// The same for a convolution. It takes no `Schedule` and no `batch_invariant`, and
  /// `static_weights` is a promise about `Conv::forward` alone.
  [[nodiscard]] Conv compile_conv(const ConvProblem& problem, const Options& options = {}) const;
  void precompile_conv(const ConvProblem& problem, const Options& options = {}) const;

  /// The same for a quantiser. It takes no `Schedule`.
  [[nodiscard]] Quantizer compile_quantizer(const QuantizerProblem& problem,
                                            const Options& options = {}) const;
  void precompile_quantizer(const QuantizerProblem& problem, const Options& options = {}) const;

  /// The kernels that `compile` would build.
  [[nodiscard]] std::vector<Kernel> plan(const Problem& problem, const Options& options = {}) const;
  /// The legal schedules at the largest M, best first.
  [[nodiscard]] std::vector<Kernel> candidates(const Problem& problem,
                                               const Options& options = {}) const;
  /// The self-contained source of the kernel for the largest M: CUDA C++, or LLVM IR.
  [[nodiscard]] std::string emit(const Problem& problem, const Options& options = {}) const;

  [[nodiscard]] std::string target() const;
  [[nodiscard]] Counters counters() const;
  [[nodiscard]] std::vector<Component> components() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// The library's version, such as "0.1.0".
GEMMSMITH_EXPORT std::string_view version();

}  // namespace gemmsmith
