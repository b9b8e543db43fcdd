// Choosing, naming and running convolutions on the target under test.
#pragma once

#include <string>
#include <vector>

#include "gemmsmith/schedule.h"
#include "harness/conv_workload.h"
#include "harness/random.h"

namespace gemmsmith::test {

using harness::ConvRole;
using harness::ConvWorkload;

struct ConvCase {
  ConvProblem problem{};
  harness::ConvSetup setup{};
  Options options{};
};

/// The command line's flags for it, and then what they cannot say.
std::string describe(const ConvCase& c);

ConvCase random_conv(harness::Random& random);

/// Builds the kernels of all cases in parallel. In the mode that only precompiles, the test ends.
void precompile(const std::vector<ConvCase>& cases);
ConvWorkload make_workload(const Conv& conv, const ConvCase& c);
/// Forward, and then every gradient if the problem has them.
void launch(const std::string& label, const Conv& conv, const ConvWorkload& workload);
/// Empty if `result` is right.
std::string find_fault(const ConvWorkload& workload, ConvRole result);

/// Prints a line for each result that is wrong, and goes on. They are numbered from `first`.
void expect_right(const std::vector<ConvCase>& cases, std::int64_t first = 0);

}  // namespace gemmsmith::test
