#include "bench/race.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <thread>
#include <utility>

#include "gemmsmith/error.h"

namespace gemmsmith::bench {
namespace {

using namespace std::chrono_literals;

constexpr int kHeatRounds = 3;

// A lap is a run of calls that is timed as one. It ends at either limit.
struct LapLimits {
  double seconds;
  std::int64_t calls;
};
constexpr LapLimits kGpuLap{1.5e-3, 200}, kCpuLap{4e-3, 100'000};

// Longer than idle worker threads spin, so that one contender's do not slow the next.
constexpr auto kCpuRest = 6ms;
// A call this long on a CPU gains nothing from a lap of warming up.
constexpr double kCpuWarmSeconds = 20e-3;

// A variant, ready to be timed.
class Runner {
 public:
  // Sets `calls` to suit this variant if it is 0, so that all of a race's laps are equally long.
  Runner(harness::Device& device, Stream stream, Variant variant, std::int64_t& calls)
      : device_(device), stream_(stream), variant_(std::move(variant)) {
    variant_.launch(0, stream_);
    device_.synchronize();
    if (calls == 0) calls = fit_calls();
    const auto sets = static_cast<std::int64_t>(variant_.inputs->size());
    // A graph cannot go on from the set at which it stopped, so it takes whole rotations.
    calls_ = device_.is_gpu() ? sets * std::max<std::int64_t>(calls / sets, 1) : calls;
    lap_ = [this](Stream on) { call(calls_, on); };
    next_ = 0;
    if (!variant_.eager) lap_ = device_.capture(lap_);
  }
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;

  // The microseconds of one call.
  double turn() {
    if (!device_.is_gpu()) std::this_thread::sleep_for(kCpuRest);
    if (device_.is_gpu() || seconds_ < kCpuWarmSeconds) lap_(stream_);
    seconds_ = device_.time(lap_, stream_);
    return seconds_ * 1e6 / static_cast<double>(calls_);
  }

  // Checks what is timed: the graph itself.
  harness::Report check() {
    variant_.inputs->workload().reset();
    next_ = 0;
    lap_(stream_);
    return variant_.inputs->check();
  }

  [[nodiscard]] const Variant& variant() const { return variant_; }

 private:
  void call(std::int64_t count, Stream on) {
    for (std::int64_t i = 0; i < count; ++i) {
      variant_.launch(next_, on);
      if (++next_ == variant_.inputs->size()) next_ = 0;
    }
  }

  std::int64_t fit_calls() {
    const LapLimits limits = device_.is_gpu() ? kGpuLap : kCpuLap;
    for (std::int64_t count = 1;; count *= 2) {
      const double seconds = device_.time([&](Stream on) { call(count, on); }, stream_);
      if (seconds >= limits.seconds || count >= limits.calls) return std::min(count, limits.calls);
    }
  }

  harness::Device& device_;
  Stream stream_;
  Variant variant_;
  harness::Work lap_;
  std::int64_t calls_ = 0;
  std::size_t next_ = 0;
  double seconds_ = 0;
};

using Runners = std::vector<std::unique_ptr<Runner>>;

std::vector<double> time_all(const Runners& runners, auto... rounds) {
  std::vector<std::function<double()>> turns;
  for (const auto& runner : runners) turns.emplace_back([&runner] { return runner->turn(); });
  return medians(turns, rounds...);
}

// One contender's refusal must not end the race.
void attempt(Timing& timing, const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    timing.note = error.what();
  }
}

// Returns the fastest of `runners` whose result is right, or null.
std::unique_ptr<Runner> qualify(Runners runners, Timing& timing) {
  std::vector<double> heats(runners.size());
  if (runners.size() > 1) heats = time_all(runners, kHeatRounds);
  std::vector<std::size_t> order(runners.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&heats](std::size_t i) { return heats[i]; });
  for (const std::size_t i : order) {
    const Variant& variant = runners[i]->variant();
    const harness::Report report = runners[i]->check();
    if (variant.inputs->accepts(report, timing.peer)) {
      timing.relative_error = report.relative_error;
      timing.note = variant.note;
      return std::move(runners[i]);
    }
    timing.note = "wrong result: " + report.summary();
  }
  return nullptr;
}

}  // namespace

Deadline halfway_to(Deadline deadline) {
  const Deadline now = Deadline::clock::now();
  return now + (deadline - now) / 2;
}

std::vector<Timing> race(harness::Device& device, const std::vector<Contender>& contenders,
                         Deadline deadline) {
  const Deadline last_entry = halfway_to(deadline);
  const harness::OwnedStream stream = device.create_stream();
  std::vector<Timing> timings;
  Runners finalists;
  std::int64_t calls = 0;
  for (const Contender& contender : contenders) {
    if (timings.size() > 1 && Deadline::clock::now() > last_entry) break;
    Timing& timing = timings.emplace_back(Timing{contender.name, contender.peer});
    std::vector<Variant> variants;
    attempt(timing, [&] { variants = contender.variants(); });
    Runners runners;
    for (const Variant& variant : variants) {
      attempt(timing, [&] {
        runners.push_back(std::make_unique<Runner>(device, stream.get(), variant, calls));
      });
    }
    if (auto finalist = qualify(std::move(runners), timing)) {
      finalists.push_back(std::move(finalist));
      timing.us = 0;
    }
  }
  const std::vector<double> times = time_all(finalists, kRounds, deadline);
  for (auto time = times.begin(); Timing & timing : timings) {
    if (timing.us) timing.us = *time++;
  }
  return timings;
}

Contender ours(std::string name, const Operation& operation, const Inputs& inputs) {
  const auto variants = [=] {
    void* workspace = inputs->workload().workspace(operation.workspace_bytes());
    std::vector<LaunchArgs> sets(inputs->size());
    for (std::size_t i = 0; i < sets.size(); ++i) {
      sets[i] = inputs->args(i);
      sets[i].workspace = workspace;
    }
    const auto launch = [=](std::size_t set, Stream on) { operation.launch(sets[set], on); };
    return std::vector<Variant>{{inputs, launch}};
  };
  return {std::move(name), variants};
}

std::vector<double> medians(const std::vector<std::function<double()>>& turns, int rounds,
                            Deadline deadline) {
  std::vector<std::size_t> order(turns.size());
  std::iota(order.begin(), order.end(), 0);
  std::mt19937 random(std::random_device{}());
  std::vector<std::vector<double>> samples(turns.size());
  for (int round = 0; round < rounds; ++round) {
    if (round >= kHeatRounds && Deadline::clock::now() > deadline) break;
    std::ranges::shuffle(order, random);
    for (const std::size_t i : order) samples[i].push_back(turns[i]());
  }
  std::vector<double> result(turns.size());
  std::ranges::transform(samples, result.begin(), median);
  return result;
}

double median(std::vector<double> samples) {
  std::ranges::sort(samples);
  return samples.at(samples.size() / 2);
}

}  // namespace gemmsmith::bench
