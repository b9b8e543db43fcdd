// A target with its compiler and cache.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gemmsmith/chain.h"
#include "gemmsmith/conv.h"
#include "gemmsmith/export.h"
#include "gemmsmith/gemm.h"
#include "gemmsmith/manifest.h"
#include "gemmsmith/norm.h"
#include "gemmsmith/operation.h"
#include "gemmsmith/problem.h"
#include "gemmsmith/quantizer.h"
#include "gemmsmith/schedule.h"
#include "gemmsmith/weights.h"

namespace gemmsmith {

/// What happens when a kernel is in no cache. It binds the `precompile` functions too, which with
/// `fail` check that a cache is complete.
enum class OnMiss {
  compile,
  warn,  ///< Warn, on standard error if there is no callback, and then compile.
  fail,  ///< Throw `Status::cache_miss`.
};

GEMMSMITH_EXPORT std::string_view name(OnMiss policy);

/// An environment variable applies only where its field is left unset.
struct ContextOptions {
  /// Such as "sm_90a", "sm_80", "gfx942" or "cpu", or one of `cards()` to plan for, such as "h200".
  /// If empty: the current GPU, else the CPU. A GPU that cannot be used gives the CPU only if
  /// `warn` can be told, and else `Status::unavailable`. All but the `compile` functions works for
  /// a GPU that is not there.
  std::string target{};
  /// If empty: $GEMMSMITH_CACHE_DIR, else gemmsmith in $XDG_CACHE_HOME or ~/.cache.
  std::filesystem::path cache_dir{};
  /// Receives warnings, from any thread but one at a time. gemmsmith never prints unasked.
  std::function<void(std::string_view)> warn{};
  /// Likewise receives a line for each hit, miss, compilation and eviction. $GEMMSMITH_LOG=1 prints
  /// on standard error what has no callback.
  std::function<void(std::string_view)> log{};

  /// Caches that are only read, in this order, after `cache_dir`. If empty:
  /// $GEMMSMITH_CACHE_LAYERS, separated by colons.
  std::vector<std::filesystem::path> cache_layers{};
  /// If unset: $GEMMSMITH_ON_MISS, else `compile`.
  std::optional<OnMiss> on_miss{};
  /// Past this, `cache_dir` loses its least recently used entries. `INT64_MAX` is no cap.
  /// If unset: $GEMMSMITH_CACHE_MAX_SIZE, such as "500M", else 4 GiB.
  std::optional<std::int64_t> cache_max_bytes{};
  /// Run code even from a cache that everyone can write to. So does $GEMMSMITH_TRUST_CACHE=1.
  bool trust_cache = false;

  /// The multiprocessors of the GPU to plan for. If 0: $GEMMSMITH_SMS, else those of the GPU
  /// named or present, else those of the target's usual card, which for sm_90a is an H100 SXM.
  /// Given here or there, they stand for the usual card with that many.
  int sms = 0;
  /// What `gemmsmith tune` measured. If empty: $GEMMSMITH_TUNING, else any tuning.json in
  /// `cache_dir` and the layers.
  std::filesystem::path tuning{};
  /// Plan as if nothing had been tuned.
  bool ignore_tuning = false;
  /// A manifest to which the `compile` functions add each new request. Processes may share it.
  /// If empty: $GEMMSMITH_RECORD.
  std::filesystem::path record{};

  /// Called before each kernel is compiled, from many threads at once, the caller's among them.
  /// It may throw to interrupt the call, which ends when the kernels under way have been stored.
  std::function<void()> before_compiling{};
};

/// Where one cache keeps its kernels, and what `gemmsmith tune` measured.
struct CachePaths {
  std::filesystem::path root{}, entries{}, tuning{};
};

/// Those of a context with these options: the writable cache, if it has one, and then the layers.
GEMMSMITH_EXPORT std::vector<CachePaths> cache_paths(const ContextOptions& options);

/// A schedule that was measured to beat the planner's, and the values of M that it takes over.
struct Winner {
  Range m{};
  Schedule schedule{};
  /// Its time and the planner's at the largest of them. They are only for people to read.
  double us = 0, planned_us = 0;
};

/// One kernel of a plan. Unless it is an ordinary product's, it has only a name, a reason and, on a
/// GPU, its threads and shared memory.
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
  /// Its job in the operation, such as "dx: pack". Empty if the operation is one product.
  std::string name{};
};

/// The self-contained source of a kernel: CUDA C++, HIP or LLVM IR. The name is as in `Kernel`.
struct Emitted {
  std::string name{}, text{};
};

/// Kernels that a `Context` has compiled or found in the cache, and the time that took, summed.
struct Counters {
  std::int64_t compiled = 0, cached = 0;
  double compile_seconds = 0, load_seconds = 0;
  /// Those of `cached` that lay in a layer.
  std::int64_t from_layers = 0;
  /// Kernels that were in no cache when asked for, whether they were then compiled, waited for or
  /// refused.
  std::int64_t missed = 0;
  /// Entries passed over as damaged or unsafe, entries evicted, and kernels that could not be
  /// stored.
  std::int64_t unusable = 0, evicted = 0, unstored = 0;
};

/// Something that gemmsmith looked for on this machine: a device, a compiler or the cache.
struct Component {
  std::string name{};
  bool found = false;
  /// What was found, or why nothing was and how to get it.
  std::string detail{};
};

/// Cheap to copy, and safe to use from many threads at once. On a GPU it adopts the calling
/// thread's device, or else the first. Only the `compile` functions start CUDA, so a process may
/// plan and precompile before it forks.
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

  /// The same for a norm. It takes no `Schedule`, and `static_weights` is a promise about its
  /// weight and its bias.
  [[nodiscard]] Norm compile_norm(const NormProblem& problem, const Options& options = {}) const;
  void precompile_norm(const NormProblem& problem, const Options& options = {}) const;

  /// The same for a chain. A `Schedule` is its product's, and the other options apply to both.
  [[nodiscard]] Chain compile_chain(const ChainProblem& problem, const Options& options = {}) const;
  void precompile_chain(const ChainProblem& problem, const Options& options = {}) const;

  /// The same for a layer of experts. It takes no `Schedule`, and `static_weights` is a promise
  /// about `up` and `down`.
  [[nodiscard]] Moe compile_moe(const MoeProblem& problem, const Options& options = {}) const;
  void precompile_moe(const MoeProblem& problem, const Options& options = {}) const;

  /// The same for any kind of operation.
  [[nodiscard]] Operation compile_operation(const Request& request) const;
  void precompile_operation(const Request& request) const;

  /// Packs weights whose tensors lie in the target's memory, as `packed` does. It takes
  /// `inspect(weights).bytes`, at a multiple of 16. On a GPU this runs in `stream`, and waits for
  /// it only to check a `g_idx`. Its one kernel is precompiled with any problem that has a
  /// `packing`.
  void pack(const StoredWeights& weights, void* packed, Stream stream = nullptr) const;

  /// Precompiles many requests on all cores, each kernel once. One that the target cannot do does
  /// not stop the others.
  [[nodiscard]] Precompiled precompile_all(std::span<const Request> requests,
                                           const PrecompileOptions& options = {}) const;

  /// Makes `winners` all that the tuning file holds for this device and problem, within the
  /// problem's range of M. Contexts made afterwards use them. Returns the file.
  std::filesystem::path store_tuning(const Problem& problem, const Options& options,
                                     std::span<const Winner> winners) const;

  /// The kernels that `compile` would build.
  [[nodiscard]] std::vector<Kernel> plan(const Problem& problem, const Options& options = {}) const;
  /// The legal schedules at the largest M, best first.
  [[nodiscard]] std::vector<Kernel> candidates(const Problem& problem,
                                               const Options& options = {}) const;
  /// The self-contained source of the kernel for the largest M: CUDA C++, HIP or LLVM IR.
  [[nodiscard]] std::string emit(const Problem& problem, const Options& options = {}) const;

  /// The same for any kind of operation. Each ordinary product inside it emits one source.
  [[nodiscard]] std::vector<Kernel> plan_operation(const Request& request) const;
  [[nodiscard]] std::vector<Emitted> emit_operation(const Request& request) const;
  /// Those products, as `Problem`s with their options. The operation uses what is tuned for them.
  [[nodiscard]] std::vector<Request> products(const Request& request) const;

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
