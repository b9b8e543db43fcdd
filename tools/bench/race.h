// Checking and timing contenders side by side.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "bench/rotation.h"

namespace gemmsmith::bench {

constexpr int kRounds = 21;

/// One way in which a contender can compute its problem.
struct Variant {
  Inputs inputs{};
  /// Computes on that set of `inputs`.
  std::function<void(std::size_t, Stream)> launch{};
  /// What a reader of its time should know.
  std::string note{};
  /// Launched by the host on every call, rather than replayed from a graph.
  bool eager = false;
};

struct Contender {
  std::string name{};
  /// Its fastest variant with a right result stands for it. May throw why it cannot take part.
  std::function<std::vector<Variant>()> variants{};
  /// A peer's rounding is not ours to bound, so only its overall error is limited.
  bool peer = false;
};

struct Timing {
  std::string name{};
  bool peer = false;
  /// The median time of a call. If there is none, `note` says why.
  std::optional<double> us{};
  double relative_error = 0;
  std::string note{};
};

using Deadline = std::chrono::steady_clock::time_point;
Deadline halfway_to(Deadline deadline);

/// Contenders take turns in random order, so that all meet the same clocks and heat.
/// The timings are in the order of `contenders`. To meet a deadline, it leaves out the last of
/// those after the second, and runs fewer rounds.
std::vector<Timing> race(harness::Device& device, const std::vector<Contender>& contenders,
                         Deadline deadline = Deadline::max());

/// The pass of `operation` that `inputs` are for.
Contender ours(std::string name, const Operation& operation, const Inputs& inputs);

/// Calls each of `turns` once a round, in random order, and returns the median of what it returned.
std::vector<double> medians(const std::vector<std::function<double()>>& turns, int rounds = kRounds,
                            Deadline deadline = Deadline::max());
double median(std::vector<double> samples);

}  // namespace gemmsmith::bench
