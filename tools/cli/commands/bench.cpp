#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "bench/host.h"
#include "bench/peers.h"
#include "bench/tuner.h"
#include "cli/command.h"
#include "cli/job.h"
#include "cli/report.h"
#include "util/cores.h"
#include "util/fail.h"
#include "util/parallel.h"

namespace gemmsmith::cli {
namespace {

using bench::Timing;

bool has_work(const Job& job) {
  const auto is_zero = [](std::int64_t size) { return size == 0; };
  return job.problem.n > 0 && job.problem.k > 0 && std::ranges::none_of(job.m, is_zero) &&
         std::ranges::none_of(job.batch, is_zero);
}

// The least time among the peers, or among our own.
std::optional<double> best(const std::vector<Timing>& timings, bool peer) {
  std::optional<double> least;
  for (const Timing& timing : timings) {
    if (timing.peer == peer && timing.us && (!least || timing.us < least)) least = timing.us;
  }
  return least;
}

class Bench {
 public:
  Bench(const Flags& flags, Report& report)
      : flags_(flags), report_(report), job_(make_job(flags)), options_(flags.options) {
    if (!has_work(job_)) reject("a size is 0, so there is nothing to time. Give sizes from 1 up.");
    if (!device_->is_gpu() && options_.max_threads == 0) options_.max_threads = usable_cores();
    plan_ = context_.plan(job_.problem, options_);
    report.add_problem(context_, job_.problem);
    report.add_device(*device_, options_.max_threads);
  }

  void time_plan() {
    const Gemm gemm = context_.compile(job_.problem, options_);
    for (const std::int64_t m : job_.m) {
      const bench::Inputs inputs = make_inputs(job_.problem, m);
      const Kernel* kernel = kernel_for(plan_, inputs->workload().setup());
      race({bench::ours("gemmsmith", gemm, inputs)}, {kernel != nullptr ? *kernel : Kernel{}},
           inputs);
    }
  }

  void sweep(int count) {
    if (count < 1) reject("--sweep is {}. It must be at least 1.", count);
    for (const std::int64_t m : job_.m) {
      Problem problem = job_.problem;
      problem.m = m;
      std::vector<Kernel> kernels = context_.candidates(problem, options_);
      kernels.resize(std::min<std::size_t>(kernels.size(), count));
      const bench::Inputs inputs = make_inputs(problem, m);
      std::vector<bench::Contender> field(kernels.size());
      run_in_parallel(std::ssize(field), [&](std::int64_t i) {
        field[i] = bench::scheduled(fmt::format("schedule {}", i + 1), context_, options_,
                                    kernels[i].schedule, inputs);
      });
      race(field, kernels, inputs);
    }
  }

  void time_host() {
    if (job_.problem.form != Form::dense || job_.problem.m.min != job_.problem.m.max) {
      reject("--host times one product at one M. Leave out batches, groups and ranges.");
    }
    const bench::BuildCosts costs = bench::build_costs(flags_.context, job_.problem, options_);
    report_.line("compile", fmt::format("{:.1f} ms a kernel, the median of {}",
                                        costs.compile_seconds * 1e3, costs.kernels));
    report_.line("load",
                 fmt::format("{:.2f} ms a kernel, from the cache", costs.load_seconds * 1e3));
    report_.json["host"] = {{"kernels", costs.kernels},
                            {"compile_seconds", costs.compile_seconds},
                            {"load_seconds", costs.load_seconds}};
    if (!device_->is_gpu()) return;

    const std::vector<Timing> timings = bench::launch_costs(
        context_.compile(job_.problem, options_), make_inputs(job_.problem, job_.m.front()));
    const double bare = timings[1].us.value_or(0);
    for (const Timing& t : timings) {
      report_.line("launch",
                   t.us ? fmt::format("{:<15} {:.2f} us, {:.2f}x", t.name, *t.us, *t.us / bare)
                        : fmt::format("{:<15} left out: {}", t.name, t.note));
      if (t.us) report_.json["host"]["launch_us"][t.name] = *t.us;
    }
  }

  void require_success() const {
    if (!failure_.empty()) fail(Status::runtime_failed, "{}", failure_);
  }

 private:
  bench::Inputs make_inputs(const Problem& problem, std::int64_t m) {
    auto inputs = std::make_shared<bench::Rotation>(*device_, problem, make_setup(flags_, job_, m));
    if (inputs->workload().multiply_adds() == 0) reject("every group is empty: nothing to time.");
    return inputs;
  }

  // `kernels` are those of our contenders, in order.
  void race(std::vector<bench::Contender> field, const std::vector<Kernel>& kernels,
            const bench::Inputs& inputs) {
    std::ranges::copy(bench::peers(inputs, options_.max_threads), std::back_inserter(field));
    const std::vector<Timing> timings = bench::race(*device_, field);
    const std::int64_t m = inputs->workload().setup().m.value_or(0);
    const Work work{m, 2 * inputs->workload().multiply_adds(), bench::bytes_moved(*inputs),
                    best(timings, true)};

    report_.text += '\n';
    if (!report_.json.contains("results")) {
      row("m", "contender", "us", "TFLOP/s", "GB/s", "vs peer", "error", "");
    }
    Json result{{"m", m}};
    if (const auto us = best(timings, false); us && work.peer_us)
      result["speedup"] = *work.peer_us / *us;
    for (std::size_t i = 0; i < timings.size(); ++i) {
      result["timings"].push_back(
          add(timings[i], i < kernels.size() ? &kernels[i] : nullptr, work));
    }
    report_.json["results"].push_back(std::move(result));
    // A long run shows its rows as they come.
    if (flags_.json) return;
    std::fputs(std::exchange(report_.text, {}).c_str(), stdout);
    std::fflush(stdout);
  }

  struct Work {
    std::int64_t m;
    double operations, bytes;
    std::optional<double> peer_us;
  };

  // Adds a row to the text, and returns it as JSON.
  Json add(const Timing& t, const Kernel* kernel, const Work& work) {
    Json json{{"name", t.name}, {"peer", t.peer}};
    std::string note = t.note;
    if (!t.note.empty()) json["note"] = t.note;
    if (kernel != nullptr) {
      json["schedule"] = to_json(kernel->schedule);
      note = to_flags(kernel->schedule) + (note.empty() ? "" : ": " + note);
      if (flags_.sweep) {
        json["estimated_us"] = kernel->estimated_us;
        note = fmt::format("estimate {:.2f} us, {}", kernel->estimated_us, note);
      }
    }
    if (!t.us) {
      if (!t.peer) failure_ = fmt::format("{} failed at m = {}: {}", t.name, work.m, t.note);
      row(fmt::to_string(work.m), t.name, "-", "-", "-", "-", "-", note);
      return json;
    }
    const double us = *t.us, tflops = work.operations / us * 1e-6, rate = work.bytes / us * 1e-3;
    json.update({{"us", us}, {"tflops", tflops}, {"relative_error", t.relative_error}});
    if (!t.peer || device_->is_gpu()) json["gb_per_s"] = rate;
    row(fmt::to_string(work.m), t.name, fmt::format("{:.2f}", us), fmt::format("{:.4g}", tflops),
        json.contains("gb_per_s") ? fmt::format("{:.1f}", rate) : "-",
        work.peer_us ? fmt::format("{:.3f}x", *work.peer_us / us) : "-",
        fmt::format("{:.1e}", t.relative_error), note);
    return json;
  }

  void row(const auto&... cells) {
    report_.text += fmt::format("{:>7}  {:<12} {:>10} {:>9} {:>7} {:>8} {:>8}  {}\n", cells...);
  }

  const Flags& flags_;
  Report& report_;
  Job job_;
  Options options_;
  Context context_{flags_.context};
  std::unique_ptr<harness::Device> device_ = harness::open_device(context_.target());
  std::vector<Kernel> plan_;
  std::string failure_;
};

}  // namespace

void bench_command(const Flags& flags, Report& report) {
  if (flags.conv.chosen) return bench_conv_command(flags, report);
  // NVRTC has a cache of its own, which would hide the time that it takes.
  if (flags.host) setenv("CUDA_CACHE_DISABLE", "1", 1);
  Bench bench(flags, report);
  if (flags.host) {
    bench.time_host();
  } else if (flags.sweep) {
    bench.sweep(*flags.sweep);
  } else {
    bench.time_plan();
  }
  bench.require_success();
}

}  // namespace gemmsmith::cli
