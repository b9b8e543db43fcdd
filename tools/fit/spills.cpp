// Compiles Hopper's schedules for a problem, and compares the registers that the planner expects
// them to need with what ptxas makes of them. The planner's estimates are set from this.
#include "compile/spills.h"

#include <fmt/format.h>

#include <cstdio>
#include <set>

#include "compile/nvrtc.h"
#include "emit/hopper/emit.h"
#include "format/request.h"
#include "gemmsmith/manifest.h"
#include "plan/hopper/candidates.h"
#include "plan/hopper/resources.h"
#include "util/parallel.h"

namespace gemmsmith::fit {
namespace {

// With more registers to spare, no kernel has been seen to spill.
constexpr int kMostSpare = 16;

void survey(const Request& request) {
  const Matmul problem = lower(std::get<Problem>(request.problem));
  std::vector<hopper::KernelSpec> tight;
  std::set<std::string> lines;
  const auto line = [&](const hopper::KernelSpec& s) {
    const auto [m, n, k] = s.choice.tile;
    return fmt::format("{}x{}x{}{}{}{}: {} of {} registers", m, n, k,
                       s.choice.persistent ? " persistent" : "",
                       s.choice.cluster > 1 ? " multicast" : "",
                       s.choice.split_k > 1 ? " split" : "", s.registers_needed, s.registers);
  };
  for (const hopper::KernelSpec& s : hopper::list_candidates(problem, request.options)) {
    if (s.registers - s.registers_needed <= kMostSpare && lines.insert(line(s)).second) {
      tight.push_back(s);
    }
  }
  fmt::print("{}: {} kernels have few to spare\n", describe(request), tight.size());
  run_in_parallel(tight.size(), [&](std::size_t i) {
    const Binary binary = compile_with_nvrtc(hopper::emit(problem, tight[i]));
    if (spills(binary)) fmt::print("  {} spills\n", line(tight[i]));
    if (binary.log.find("C75") != std::string::npos) {
      fmt::print("  {} is serialised\n", line(tight[i]));
    }
  });
}

}  // namespace
}  // namespace gemmsmith::fit

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("Usage: gemmsmith_spills MANIFEST, whose problems are products.\n", stderr);
    return 2;
  }
  try {
    for (const gemmsmith::Request& x : gemmsmith::read_manifest(argv[1]))
      gemmsmith::fit::survey(gemmsmith::validated(x));
  } catch (const std::exception& error) {
    fmt::print(stderr, "gemmsmith_spills: {}\n", error.what());
    return 1;
  }
}
