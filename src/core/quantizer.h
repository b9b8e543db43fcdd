// A quantiser's request and arguments, checked for every target.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "core/call.h"
#include "gemmsmith/quantizer.h"
#include "gemmsmith/schedule.h"

namespace gemmsmith {

struct QuantizerCall {
  std::int64_t m = 0;
  View x{}, q{}, scale{};
  void* workspace = nullptr;
};

/// x, q and the scales, at `m` rows. `problem` outlives them.
std::array<Operand, 3> operands_of(const QuantizerProblem& problem, std::int64_t m);

void validate(const QuantizerProblem& problem, const Options& options);

/// Nothing if there are no elements. Throws `Error` if the arguments do not suit the problem.
std::optional<QuantizerCall> resolve(const QuantizerProblem& problem, const QuantizerArgs& args,
                                     std::size_t workspace_bytes);

}  // namespace gemmsmith
