// All that it takes to repeat one launch.
#pragma once

#include <string>
#include <vector>

#include "gemmsmith/gemmsmith.hpp"
#include "harness/setup.h"

namespace gemmsmith::test {

using harness::Role;
using harness::Slot;

/// Of any kind of operation.
struct AnyCase {
  Request request{};
  harness::Setup setup{};
};

template <class Kind>
struct CaseOf {
  Kind problem{};
  Options options{};
  harness::Setup setup{};

  operator AnyCase() const { return {{.problem = problem, .options = options}, setup}; }
};

using Case = CaseOf<Problem>;
using ConvCase = CaseOf<ConvProblem>;
using QuantizerCase = CaseOf<QuantizerProblem>;
using NormCase = CaseOf<NormProblem>;
using ChainCase = CaseOf<ChainProblem>;
using MoeCase = CaseOf<MoeProblem>;

/// A word for each thing that is not the default, such as "schedule.split_k=4".
std::vector<std::string> features(const AnyCase& c);
std::vector<std::string> features(Schedule schedule);

/// One line.
std::string describe(const AnyCase& c);

}  // namespace gemmsmith::test
