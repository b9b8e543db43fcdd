// Finding the schedules that beat the planner's.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "bench/race.h"
#include "gemmsmith/context.h"

namespace gemmsmith::bench {

/// The outcome at one M.
struct Trial {
  /// Those that were checked and timed, the planner's among them.
  int schedules = 0;
  double planned_us = 0;
  std::optional<Winner> winner{};
  /// Schedules that failed to compile, or gave a wrong result.
  std::vector<std::string> faults{};
};

class Tuner {
 public:
  /// `context` ignores tuning. It and `device` must outlive this.
  Tuner(const Context& context, harness::Device& device, const Problem& problem,
        const Options& options);

  /// Races the planner's kernel against its best `candidates` at the largest of `m`. A winner takes
  /// over no more of `m` than that kernel served, and only if it is no slower at the other end.
  [[nodiscard]] Trial run(Range m, int candidates, Deadline deadline) const;

 private:
  [[nodiscard]] std::vector<Timing> time(std::int64_t m, const std::vector<Schedule>& schedules,
                                         Deadline deadline) const;

  const Context& context_;
  harness::Device& device_;
  Problem problem_;
  Options options_;
  std::vector<Kernel> plan_;
};

/// `ours` for a schedule, from any thread. One that does not compile stays in the
/// race, with the reason.
Contender scheduled(std::string name, const Context& context, Options options,
                    const Schedule& schedule, const Inputs& inputs);

}  // namespace gemmsmith::bench
