#include "bench/host.h"

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <system_error>

#include "bench/peers.h"
#include "harness/gpu.h"
#include "util/fail.h"

namespace gemmsmith::bench {
namespace {

namespace fs = std::filesystem;

// Few enough that the driver's queue never fills, which would make the host wait for the device.
constexpr std::size_t kCallsInTurn = 200;
constexpr std::size_t kSchedules = 10;

double seconds_of(const auto& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// A, B and D move on by 256 bytes at each call, in buffers of zeros with room for that.
harness::Work sliding_launch(const Gemm& gemm, harness::Workload& workload) {
  constexpr std::size_t kStep = 256, kRoom = kStep * kCallsInTurn * kRounds;
  const auto zeros = [&workload](Slot role) {
    const harness::Placement& placement = workload.placement(role);
    const std::size_t bytes = (placement.size * size_of(placement.type) + kRoom + 1) / 2 * 2;
    harness::Buffer buffer = workload.device().allocate(bytes);
    workload.device().fill(buffer.get(), 0, bytes);
    return buffer;
  };
  return [gemm, args = workload.args(gemm), a = zeros(Role::a), b = zeros(Role::b),
          d = zeros(Role::d), at = std::size_t{0}](Stream stream) mutable {
    at = (at + kStep) % kRoom;
    args.a = a.get() + at;
    args.b = b.get() + at;
    args.d = d.get() + at;
    gemm.launch(args, stream);
  };
}

// One `cuLaunchKernel` of an empty kernel with no arguments, on a grid that fills the GPU.
harness::Work empty_launch(harness::Device& gpu) {
  constexpr const char* kPtx =
      ".version 7.0\n.target sm_80\n.address_size 64\n.visible .entry empty()\n{\nret;\n}\n";
  return dynamic_cast<harness::Gpu&>(gpu).load_kernel(kPtx, "empty", 384, {});
}

harness::Work rotating_launch(const Variant& variant) {
  return [variant, set = std::size_t{0}](Stream stream) mutable {
    set = (set + 1) % variant.inputs->size();
    variant.launch(set, stream);
  };
}

class TemporaryDirectory {
 public:
  TemporaryDirectory() {
    if (mkdtemp(path_.data()) == nullptr) {
      throw std::system_error(errno, std::generic_category(), "cannot create " + path_);
    }
  }
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  [[nodiscard]] fs::path path() const { return path_; }

 private:
  std::string path_ = fs::temp_directory_path() / "gemmsmith-XXXXXX";
};

// The first call also pays for the compiler's library, and for kernels that all problems share.
double median_after_first(std::vector<double> samples) {
  if (samples.size() > 1) samples.erase(samples.begin());
  return median(std::move(samples));
}

}  // namespace

std::vector<Timing> launch_costs(const Gemm& gemm, const Inputs& inputs) {
  harness::Device& device = inputs->workload().device();
  const harness::OwnedStream stream = device.create_stream();
  std::vector<Timing> timings{{"gemmsmith"}, {"cuLaunchKernel", true}, {"cublasLtMatmul", true}};
  std::vector<harness::Work> calls{sliding_launch(gemm, inputs->workload()), empty_launch(device)};
  try {
    calls.push_back(rotating_launch(cublaslt(inputs).variants().front()));
  } catch (const Error& error) {
    timings.back().note = error.what();
  }

  std::vector<std::function<double()>> turns;
  turns.reserve(calls.size());
  for (const harness::Work& call : calls) {
    turns.emplace_back([&] {
      const double seconds = seconds_of([&] {
        for (std::size_t i = 0; i < kCallsInTurn; ++i) call(stream.get());
      });
      device.synchronize();
      return seconds * 1e6 / kCallsInTurn;
    });
  }
  for (std::size_t i = 0; const double us : medians(turns)) timings[i++].us = us;
  return timings;
}

BuildCosts build_costs(ContextOptions where, const Problem& problem, Options options) {
  const TemporaryDirectory cache;
  where.cache_dir = cache.path();
  // An empty path is no layer, but hides those of the environment, which may hold these kernels.
  where.cache_layers = {""};
  where.on_miss = OnMiss::compile;
  where.cache_max_bytes = INT64_MAX;
  const Context cold(where), warm(where);
  std::vector<Kernel> kernels = cold.candidates(problem, options);
  kernels.resize(std::min(kernels.size(), kSchedules));

  std::vector<double> compiles, loads;
  std::vector<Gemm> alive;  // Unloading is not part of the cost.
  for (const Kernel& kernel : kernels) {
    options.schedule = kernel.schedule;
    const auto build = [&](const Context& context) {
      return seconds_of([&] { alive.push_back(context.compile(problem, options)); });
    };
    const std::int64_t before = cold.counters().compiled;
    const double seconds = build(cold);
    if (cold.counters().compiled == before) continue;
    compiles.push_back(seconds);
    loads.push_back(build(warm));
  }
  if (compiles.empty() || warm.counters().compiled != 0) {
    fail(Status::runtime_failed, "no kernel went through the cache in {}.", cache.path().string());
  }
  return {std::max<std::int64_t>(std::ssize(compiles) - 1, 1), median_after_first(compiles),
          median_after_first(loads)};
}

}  // namespace gemmsmith::bench
