// Running cases on the target under test.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "device/case.h"
#include "device/settings.h"
#include "harness/gpu.h"
#include "harness/product.h"

namespace gemmsmith::test {

using harness::Bytes;
using harness::Workload;

/// These skip the test if the target's device is missing, unless it is only to be precompiled.
const Context& context();
harness::Device& device();
/// For tests tagged [gpu].
harness::Gpu& gpu();

/// Builds the kernels of all cases in parallel. Returns each one's error, if it has one.
std::vector<std::optional<std::string>> try_precompile(const std::vector<AnyCase>& cases);
/// The same, but errors fail the test. In the mode that only precompiles, the test ends here.
void precompile_each(const std::vector<AnyCase>& cases);
template <class Kind = Problem>
void precompile(const std::vector<CaseOf<Kind>>& cases) {
  precompile_each({cases.begin(), cases.end()});
}
Gemm compile(const Case& c);

Workload make_workload(const AnyCase& c);
/// Launches every pass of `operation`.
harness::Work work_of(const Operation& operation, Workload& workload);
/// Runs `work` on a stream of its own and waits for it. A hang or a crash ends the process.
void run_watched(const std::string& what, const harness::Work& work);
/// The same on a GPU, with `memory` zeroed: the kernel before `work` lets it start, and only later
/// puts `memory` back.
void run_after_late_write(const std::string& what, std::span<const std::byte> memory,
                          const harness::Work& work);
/// Returns `work`, started just after a kernel on another stream that takes a small part of every
/// multiprocessor for half a millisecond and floods its pipe to shared memory. Loads then take long
/// enough to lose any race. For NVIDIA's GPUs.
harness::Work beside_neighbour(harness::Work work);
/// For `Workload::check`: as much as the target has time for.
double budget(const Workload& workload);

/// Launches more than once, and says what is wrong, if anything. `label` starts every line printed.
std::optional<std::string> find_failure(const std::string& label, const Operation& operation,
                                        const AnyCase& c);
/// `describe`, with what the planner adds to the schedule.
std::string describe_planned(const AnyCase& c);

/// These fail the test, which goes on.
void expect_right(const Workload& workload);
void expect_right(const Operation& operation, Workload& workload);
void expect_right(const Gemm& gemm, const Case& c);
/// A failure gives the case's number, counted from `first`.
void expect_each_right(const std::vector<AnyCase>& cases, std::int64_t first);
template <class Kind = Problem>
void expect_right(const std::vector<CaseOf<Kind>>& cases, std::int64_t first = 0) {
  expect_each_right({cases.begin(), cases.end()}, first);
}

/// A case that has been launched once and checked, for a test to go on with.
struct Checked {
  Gemm gemm;
  Workload workload;
};
Checked checked(const Case& c);

/// A CPU does not split K, so there this asks for nothing.
Options split_k(int parts);

}  // namespace gemmsmith::test
