// The problem that the flags and the files describe between them.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "cli/flags.h"
#include "cli/input.h"
#include "harness/setup.h"

namespace gemmsmith::cli {

using harness::Role;

struct Job {
  Problem problem{};
  /// The values of M to launch with. Only `bench` and `tune` have more than one.
  std::vector<std::int64_t> m{};
  /// The dimensions that come before a matrix's: [], [batch] or [batch, inner_batch].
  Shape batch{};
  std::map<Role, Input> inputs{};
};

/// The problem is validated. Throws `Error` if flags and files disagree, or leave a size open.
Job make_job(const Flags& flags);

/// What the harness needs for a launch with `m` rows. It reads the inputs' data.
harness::Setup make_setup(const Flags& flags, const Job& job, std::int64_t m);

/// Throws `Error` if the host lacks that many bytes. The system would kill the program instead,
/// slowly and without a word.
void require_room(double needed);

}  // namespace gemmsmith::cli
