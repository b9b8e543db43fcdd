// What the environment asks of the device tests. Each field is a variable GEMMSMITH_TEST_<FIELD>.
#pragma once

#include <cstdint>
#include <string>

#include "gemmsmith/problem.h"

namespace gemmsmith::test {

struct Settings {
  std::string target = "cpu";
  /// The sweep runs `count` cases of the sequence `seed`, from index `first`.
  std::int64_t seed = 1, first = 0, count = 150;
  /// The percentage of them that have an epilogue, and so may be gated or have an FP8 D.
  std::int64_t epilogues = 35;
  /// One case in this many has packed weights.
  std::int64_t packed_every = 5;
  /// The same count, for the random convolutions, quantisers, norms and layers of experts.
  std::int64_t convolutions = 60, quantizers = 40, norms = 40, layers = 40;
  /// Seconds after which a launch counts as hung.
  std::int64_t patience = 60;
  /// Compiles each test's kernels, which needs no device, and then skips it.
  bool precompile = false;
  /// Gives every buffer its exact size, and repeats less, for a sanitizer.
  bool sanitize = false;
  /// Runs every launch beside the kernel of neighbour.cpp, and repeats it more.
  bool neighbour = false;
  /// Prints the cases that pass as well.
  bool verbose = false;
};

const Settings& settings();

inline bool on_gpu() { return settings().target != "cpu"; }
inline bool on_hopper() { return settings().target == "sm_90a"; }
inline bool takes_mixed_types() { return on_hopper() || settings().target == "cpu"; }
inline bool on_amd() { return settings().target.starts_with("gfx"); }

/// `type`, or what the target multiplies in its place.
Type multiplied(Type type);

}  // namespace gemmsmith::test
