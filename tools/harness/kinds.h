// All that `Workload` asks of each kind of operation. The answers come from the words of the public
// headers, and never from the library, so that they check it.
#pragma once

#include <cstdint>
#include <vector>

#include "harness/image.h"
#include "harness/workload.h"

namespace gemmsmith::harness {

/// How an input is filled.
struct Drawing {
  /// The two bytes in its gaps, guard bands and unused rows, which spoil a result that reads them.
  std::uint16_t gap = 0;
  /// Normally distributed, if unset.
  Draw draw{};
  /// For each of its matrices, the rows that a launch reads. If empty: all.
  std::vector<std::vector<bool>> used_rows{};
};

/// Fills in what `setup` leaves open. Throws `Error` if it does not fit the validated `problem`.
Setup complete(const Problem& problem, Setup setup);
Setup complete(const ConvProblem& problem, Setup setup);
Setup complete(const QuantizerProblem& problem, Setup setup);
Setup complete(const NormProblem& problem, Setup setup);
Setup complete(const ChainProblem& problem, Setup setup);
Setup complete(const MoeProblem& problem, Setup setup);

/// `setup` is complete.
Placement place(const Problem& problem, const Setup& setup, Slot slot);
Placement place(const ConvProblem& problem, const Setup& setup, Slot slot);
Placement place(const QuantizerProblem& problem, const Setup& setup, Slot slot);
Placement place(const NormProblem& problem, const Setup& setup, Slot slot);
Placement place(const ChainProblem& problem, const Setup& setup, Slot slot);
Placement place(const MoeProblem& problem, const Setup& setup, Slot slot);

Drawing drawing(const Problem& problem, const Workload& workload, Slot slot);
Drawing drawing(const ConvProblem& problem, const Workload& workload, Slot slot);
Drawing drawing(const QuantizerProblem& problem, const Workload& workload, Slot slot);
Drawing drawing(const NormProblem& problem, const Workload& workload, Slot slot);
Drawing drawing(const ChainProblem& problem, const Workload& workload, Slot slot);
Drawing drawing(const MoeProblem& problem, const Workload& workload, Slot slot);

Junk junk(const Problem& problem, const Setup& setup);
Junk junk(const ConvProblem& problem, const Setup& setup);
Junk junk(const QuantizerProblem& problem, const Setup& setup);
Junk junk(const NormProblem& problem, const Setup& setup);
Junk junk(const ChainProblem& problem, const Setup& setup);
Junk junk(const MoeProblem& problem, const Setup& setup);

std::vector<Pass> passes(const Problem& problem, const Workload& workload);
std::vector<Pass> passes(const ConvProblem& problem, const Workload& workload);
std::vector<Pass> passes(const QuantizerProblem& problem, const Workload& workload);
std::vector<Pass> passes(const NormProblem& problem, const Workload& workload);
std::vector<Pass> passes(const ChainProblem& problem, const Workload& workload);
std::vector<Pass> passes(const MoeProblem& problem, const Workload& workload);

/// As `Workload::check` says.
Report check(const Problem& problem, const Workload& workload, Slot result, double budget);
Report check(const ConvProblem& problem, const Workload& workload, Slot result, double budget);
Report check(const QuantizerProblem& problem, const Workload& workload, Slot result, double budget);
Report check(const NormProblem& problem, const Workload& workload, Slot result, double budget);
Report check(const ChainProblem& problem, const Workload& workload, Slot result, double budget);
Report check(const MoeProblem& problem, const Workload& workload, Slot result, double budget);

}  // namespace gemmsmith::harness
