#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <utility>

#include "bench/host.h"
#include "bench/peers.h"
#include "bench/tuner.h"
#include "cli/command.h"
#include "cli/job.h"
#include "cli/report.h"
#include "harness/conv.h"
#include "util/fail.h"
#include "util/parallel.h"

namespace gemmsmith::cli {
namespace {

using bench::Timing;

// Large tensors are rotated over two sets.
constexpr int kFewestSets = 2;

bool has_work(const Job& job) {
  const auto is_empty = [](const TensorInfo& x) { return x.span() == 0; };
  const Signature signature(job.request);
  return std::ranges::none_of(signature.tensors(job.sizes(std::ranges::min(job.m))), is_empty) &&
         std::ranges::count(job.batch, 0) == 0;
}

// The given form comes first.
std::vector<Job> forms_of(const Job& given, bool all) {
  if (!all) return {given};
  const auto* layer = std::get_if<ConvProblem>(&given.request.problem);
  if (layer == nullptr) reject("--all-forms applies to a convolution. Leave it out.");
  if (!given.inputs.empty()) {
    reject("--all-forms is set, but a file fixes the form. Leave one of them out.");
  }
  std::vector<Job> forms;
  for (const bool channels_last : {layer->channels_last, !layer->channels_last}) {
    for (ConvProblem p : {*layer, harness::mirrored(*layer)}) {
      p.channels_last = channels_last;
      forms.emplace_back(given).request.problem = p;
    }
  }
  return forms;
}

// The least time among the peers, or among our own.
std::optional<double> best(std::span<const Timing> timings, bool peer) {
  std::optional<double> least;
  for (const Timing& timing : timings) {
    if (timing.peer == peer && timing.us && (!least || timing.us < least)) least = timing.us;
  }
  return least;
}

struct Work {
  double operations = 0, bytes = 0;
};

// One of ours, with its kernel if it is a product, or a peer.
struct Entry {
  bench::Contender contender{};
  Work work{};
  std::optional<Kernel> kernel{};
};

// The entries that make one of the report's results: a problem at one M, or a form of a
// convolution.
struct Heat {
  std::string label{};
  Json json{};
  /// Its entries are not rivals, but the passes of one operation.
  bool adds_up = false;
  std::vector<Entry> entries{};

  void enter(bench::Contender contender, const bench::Inputs& inputs,
             const Kernel* kernel = nullptr) {
    entries.push_back({std::move(contender), {inputs->pass().operations, inputs->pass().bytes}});
    if (kernel != nullptr) entries.back().kernel = *kernel;
  }
};

Heat heat_of(const Job& job, std::int64_t m) {
  const auto* p = std::get_if<ConvProblem>(&job.request.problem);
  if (p == nullptr) return {fmt::to_string(m), {{"m", m}}};
  const char* label = p->transposed
                          ? (p->channels_last ? "transposed, channels last" : "transposed")
                          : (p->channels_last ? "channels last" : "plain");
  return {label, {{"transposed", p->transposed}, {"channels_last", p->channels_last}}, true};
}

class Bench {
 public:
  Bench(const Flags& flags, Report& report)
      : flags_(flags), report_(report), job_(make_job(flags)) {
    if (!has_work(job_)) reject("a size is 0, so there is nothing to time. Give sizes from 1 up.");
    if ((flags.sweep || flags.host) && !std::holds_alternative<Problem>(job_.request.problem)) {
      reject("--sweep and --host apply to a GEMM. Leave them out.");
    }
    if (!device_->is_gpu() && options_.max_threads == 0) options_.max_threads = usable_cores();
    forms_ = forms_of(job_, flags.all_forms);
    plan_ = context_.plan_operation(job_.request);
    report.add_problem(context_, job_.request);
    report.add_device(*device_, options_.max_threads);
  }

  void time_plan() {
    std::vector<Operation> operations;
    operations.reserve(forms_.size());
    for (const Job& form : forms_) operations.push_back(context_.compile_operation(form.request));
    for (const std::int64_t m : job_.m) {
      std::vector<Heat> heats;
      for (std::size_t i = 0; i < forms_.size(); ++i) {
        Heat& heat = heats.emplace_back(heat_of(forms_[i], m));
        for (const bench::Inputs& inputs : make_inputs(forms_[i], m)) {
          const harness::Workload& workload = inputs->workload();
          const std::string name(heat.adds_up ? workload.info(inputs->pass().result).name
                                              : "gemmsmith");
          heat.enter(bench::ours(name, operations[i], inputs), inputs,
                     kernel_for(plan_, workload.setup()));
          enter_peers(heat, inputs);
        }
      }
      race(heats);
    }
  }

  void sweep(int count) {
    if (count < 1) reject("--sweep is {}. It must be at least 1.", count);
    for (const std::int64_t m : job_.m) {
      Job exact = job_;
      exact.product().m = m;
      std::vector<Kernel> kernels = context_.candidates(exact.product(), options_);
      kernels.resize(std::min<std::size_t>(kernels.size(), count));
      const bench::Inputs inputs = make_inputs(exact, m).front();
      std::vector<bench::Contender> field(kernels.size());
      run_in_parallel(field.size(), [&](std::size_t i) {
        field[i] = bench::scheduled(fmt::format("schedule {}", i + 1), context_, options_,
                                    kernels[i].schedule, inputs);
      });
      Heat heat = heat_of(exact, m);
      for (std::size_t i = 0; i < field.size(); ++i) heat.enter(field[i], inputs, &kernels[i]);
      enter_peers(heat, inputs);
      race({heat});
    }
  }

  void time_host() {
    const Problem& problem = job_.product();
    if (problem.form != Form::dense || problem.m.min != problem.m.max) {
      reject("--host times one product at one M. Leave out batches, groups and ranges.");
    }
    const bench::BuildCosts costs = bench::build_costs(flags_.context, problem, options_);
    report_.line("compile", fmt::format("{:.1f} ms a kernel, the median of {}",
                                        costs.compile_seconds * 1e3, costs.kernels));
    report_.line("load",
                 fmt::format("{:.2f} ms a kernel, from the cache", costs.load_seconds * 1e3));
    report_.json["host"] = {{"kernels", costs.kernels},
                            {"compile_seconds", costs.compile_seconds},
                            {"load_seconds", costs.load_seconds}};
    if (!device_->is_gpu()) return;

    const std::vector<Timing> timings = bench::launch_costs(
        context_.compile(problem, options_), make_inputs(job_, job_.m.front()).front());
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
  std::vector<bench::Inputs> make_inputs(const Job& job, std::int64_t m) {
    const int copies = device_->is_gpu() ? 0 : kFewestSets * static_cast<int>(forms_.size());
    auto all = bench::rotations(*device_, job.request.problem, make_setup(flags_, job, m, copies));
    if (all.front()->pass().operations == 0) reject("every group is empty: nothing to time.");
    return all;
  }

  void enter_peers(Heat& heat, const bench::Inputs& inputs) const {
    for (bench::Contender& peer : bench::peers(inputs, options_))
      heat.enter(std::move(peer), inputs);
  }

  // All take turns in one race, so that they meet the same clocks and heat.
  void race(const std::vector<Heat>& heats) {
    std::vector<bench::Contender> field;
    for (const Heat& heat : heats) {
      for (const Entry& entry : heat.entries) field.push_back(entry.contender);
    }
    const std::vector<Timing> timings = bench::race(*device_, field);

    report_.text += '\n';
    if (!report_.json.contains("results")) {
      const bool adds_up = heats.front().adds_up;
      label_width_ = adds_up ? 25 : 7;
      row(adds_up ? "form" : "m", adds_up ? "result" : "contender", "us", "TFLOP/s", "GB/s",
          "vs peer", "error", "");
    }
    for (std::span<const Timing> rest = timings; const Heat& heat : heats) {
      report_.json["results"].push_back(add_heat(heat, rest.first(heat.entries.size())));
      rest = rest.subspan(heat.entries.size());
    }
    // A long run shows its rows as they come.
    if (flags_.json) return;
    std::fputs(std::exchange(report_.text, {}).c_str(), stdout);
    std::fflush(stdout);
  }

  // These three add rows to the text, and return them as JSON.
  Json add_heat(const Heat& heat, std::span<const Timing> timings) {
    Json json = heat.json;
    const std::optional<double> peer_us = best(timings, true);
    if (const auto us = best(timings, false); us && peer_us) json["speedup"] = *peer_us / *us;
    double us = 0;
    Work work;
    for (std::size_t i = 0; i < timings.size(); ++i) {
      const Entry& entry = heat.entries[i];
      json[heat.adds_up ? "passes" : "timings"].push_back(
          add_entry(heat.label, entry, timings[i], peer_us));
      us += timings[i].us.value_or(0);
      work = {work.operations + entry.work.operations, work.bytes + entry.work.bytes};
    }
    if (!heat.adds_up || !failure_.empty()) return json;
    const double speed = first_us_.value_or(us) / us;
    json["sum"] = add_rates(heat.label, {"sum", false, us}, work, "-", "",
                            first_us_ ? fmt::format("{:.3f}x the first form's speed", speed) : "");
    json["sum"]["relative_speed"] = speed;
    if (!first_us_) first_us_ = us;
    return json;
  }

  Json add_entry(const std::string& label, const Entry& entry, const Timing& t,
                 std::optional<double> peer_us) {
    Json json{{"name", t.name}, {"peer", t.peer}};
    std::string note = t.note;
    if (!t.note.empty()) json["note"] = t.note;
    if (const std::optional<Kernel>& kernel = entry.kernel) {
      json["schedule"] = json_of(kernel->schedule);
      note = to_flags(kernel->schedule) + (note.empty() ? "" : ": " + note);
      if (flags_.sweep) {
        json["estimated_us"] = kernel->estimated_us;
        note = fmt::format("estimate {:.2f} us, {}", kernel->estimated_us, note);
      }
    }
    if (!t.us) {
      if (!t.peer) failure_ = fmt::format("{} failed ({}): {}", t.name, label, t.note);
      row(label, t.name, "-", "-", "-", "-", "-", note);
      return json;
    }
    json.update(add_rates(label, t, entry.work,
                          peer_us ? fmt::format("{:.3f}x", *peer_us / *t.us) : "-",
                          fmt::format("{:.1e}", t.relative_error), note));
    json["relative_error"] = t.relative_error;
    return json;
  }

  Json add_rates(const std::string& label, const Timing& t, const Work& work,
                 const auto&... cells) {
    const double us = t.us.value(), tflops = work.operations / us * 1e-6,
                 rate = work.bytes / us * 1e-3;
    Json json{{"us", us}, {"tflops", tflops}};
    if (!t.peer || device_->is_gpu()) json["gb_per_s"] = rate;
    row(label, t.name, fmt::format("{:.2f}", us), fmt::format("{:.4g}", tflops),
        json.contains("gb_per_s") ? fmt::format("{:.1f}", rate) : "-", cells...);
    return json;
  }

  void row(std::string_view label, const auto&... cells) {
    std::string line = fmt::format("{:>{}}  {:<12} {:>10} {:>9} {:>7} {:>8} {:>8}  {}", label,
                                   label_width_, cells...);
    report_.text += line.erase(line.find_last_not_of(' ') + 1) + '\n';
  }

  const Flags& flags_;
  Report& report_;
  Job job_;
  Options& options_ = job_.request.options;
  Context context_{flags_.context};
  std::unique_ptr<harness::Device> device_ = harness::open_device(context_.target());
  std::vector<Job> forms_;
  std::vector<Kernel> plan_;
  int label_width_ = 0;
  std::optional<double> first_us_;
  std::string failure_;
};

}  // namespace

void bench_command(const Flags& flags, Report& report) {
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
