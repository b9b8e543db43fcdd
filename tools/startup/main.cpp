// Starts as a server does, from a cache that must be complete, and then serves every M.
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <limits>
#include <set>
#include <variant>
#include <vector>

#include "core/describe.h"
#include "core/fail.h"
#include "core/printable.h"
#include "gemmsmith/gemmsmith.hpp"
#include "harness/check.h"
#include "harness/quantizer_workload.h"

namespace gemmsmith {
namespace {

using Clock = std::chrono::steady_clock;
using Layer = std::variant<Gemm, Conv, Quantizer>;

constexpr double kMultiplyAddsOfACheck = 1e9;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

Layer compile(const Context& context, const Request& request) {
  if (const auto* gemm = std::get_if<Problem>(&request.problem)) {
    return context.compile(*gemm, request.options);
  }
  if (const auto* conv = std::get_if<ConvProblem>(&request.problem)) {
    return context.compile_conv(*conv, request.options);
  }
  return context.compile_quantizer(std::get<QuantizerProblem>(request.problem), request.options);
}

class Server {
 public:
  Server(harness::Device& device, std::int64_t most_run) : device_(device), most_run_(most_run) {}

  void serve(const Gemm& gemm, const Problem& problem, const std::vector<Kernel>& plan) {
    harness::Workload workload(device_, problem);
    std::set<std::int64_t> borders;
    for (const Kernel& kernel : plan) {
      for (const Range range : kernel.serves) borders.insert({range.min, range.max});
    }
    launch_each(gemm, workload.args(gemm), problem.m, borders);
    workload.reset();
    check(gemm, workload);
    // Experts get one more sample and not three: their weights take long to draw.
    for (const std::int64_t m : {77, 1, 1201}) {
      if (m < problem.m.min || m >= problem.m.max) continue;
      harness::Workload sample(device_, problem, {.m = m});
      check(gemm, sample);
      if (problem.form == Form::experts) break;
    }
  }

  void serve(const Quantizer& quantizer, const QuantizerProblem& problem) {
    // Its check reads every element, so it takes few rows.
    constexpr std::int64_t kRows = 1201;
    const std::int64_t most = std::clamp(kRows, problem.m.min, problem.m.max);
    harness::QuantizerWorkload workload(device_, problem, {.m = most});
    launch_each(quantizer, workload.args(quantizer), {problem.m.min, most}, {most});
    require(workload.check());
  }

  void print_totals() const {
    fmt::print("served: {} launches run, {} only captured in a graph, {} results checked\n", run_,
               captured_, checked_);
  }

 private:
  /// Past `most_run_`, only the borders between kernels run. A graph takes the others.
  void launch_each(const auto& layer, auto args, Range range,
                   const std::set<std::int64_t>& borders) {
    constexpr std::int64_t kGraphNodes = 1024;
    for (std::int64_t first = range.min; first <= range.max; first += kGraphNodes) {
      const auto launch_those = [&](bool running, Stream stream) {
        for (std::int64_t m = first; m < first + kGraphNodes && m <= range.max; ++m) {
          if (running != (m <= most_run_ || borders.contains(m))) continue;
          args.m = m;
          layer.launch(args, stream);
          ++(running ? run_ : captured_);
        }
      };
      device_.capture([&](Stream stream) { launch_those(false, stream); });
      launch_those(true, nullptr);
    }
    device_.synchronize();
  }

  void check(const Gemm& gemm, harness::Workload& workload) {
    gemm.launch(workload.args(gemm));
    require(harness::check(workload, kMultiplyAddsOfACheck));
  }

  void require(const harness::Report& report) {
    if (!report.ok()) fail(Status::runtime_failed, "a result is wrong: {}", report.summary());
    ++checked_;
  }

  harness::Device& device_;
  std::int64_t most_run_, run_ = 0, captured_ = 0, checked_ = 0;
};

void run(const char* manifest, std::int64_t most_run) {
  const std::vector<Request> requests = read_manifest(manifest);
  const auto device = harness::open_device(Context().target());

  const auto start = Clock::now();
  const Context context({.on_miss = OnMiss::fail});
  std::vector<Layer> layers;
  layers.reserve(requests.size());
  for (const Request& request : requests) layers.push_back(compile(context, request));
  const double seconds = seconds_since(start);
  const Counters counters = context.counters();
  fmt::print(
      "ready in {:.3f} s: {} requests on one thread, {} kernels read, {} from layers, {} "
      "compiled\n",
      seconds, requests.size(), counters.cached, counters.from_layers, counters.compiled);
  for (const Component& x : context.components()) {
    fmt::print("  {} {}: {}\n", x.name, x.found ? "found" : "not found",
               without_controls(x.detail));
  }
  if (most_run == 0) return;

  Server server(*device, most_run);
  for (std::size_t i = 0; i < requests.size(); ++i) {
    const auto& [name, problem, options] = requests[i];
    fmt::print("{:6.1f} s  {}: {}\n", seconds_since(start), without_controls(name, ""),
               describe(requests[i]));
    std::fflush(stdout);
    if (const auto* gemm = std::get_if<Problem>(&problem)) {
      server.serve(std::get<Gemm>(layers[i]), *gemm, context.plan(*gemm, options));
    } else if (const auto* quantizer = std::get_if<QuantizerProblem>(&problem)) {
      server.serve(std::get<Quantizer>(layers[i]), *quantizer);
    } else {
      fmt::print("  a convolution is loaded, and not launched\n");
    }
  }
  server.print_totals();
}

}  // namespace
}  // namespace gemmsmith

int main(int argc, char** argv) {
  std::int64_t most_run = std::numeric_limits<std::int64_t>::max();
  const char* end = argc == 3 ? argv[2] + std::strlen(argv[2]) : nullptr;
  if (argc != 2 && (argc != 3 || std::from_chars(argv[2], end, most_run).ptr != end)) {
    std::fputs(
        "usage: gemmsmith_startup MANIFEST [M]\n"
        "Past M rows, most launches are captured in a graph and not run. With 0, it only starts.\n",
        stderr);
    return 2;
  }
  try {
    gemmsmith::run(argv[1], most_run);
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "gemmsmith_startup: {}\n", error.what());
    return 1;
  }
}
