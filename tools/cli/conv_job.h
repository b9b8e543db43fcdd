// The convolution that the flags and the files describe between them.
#pragma once

#include <cstdint>
#include <map>

#include "cli/flags.h"
#include "cli/input.h"
#include "harness/conv_workload.h"

namespace gemmsmith::cli {

using harness::ConvRole;

struct ConvJob {
  ConvProblem problem{};
  /// To launch with.
  std::int64_t batch = 1;
  std::map<ConvRole, Input> inputs{};
};

/// The problem is valid. Throws `Error` if flags and files disagree, or leave a size open.
ConvJob make_conv_job(const Flags& flags);

/// Reads the inputs' data. Throws `Error` unless the host has room for what it holds itself, and
/// for `copies` of all the tensors.
harness::ConvSetup make_setup(const Flags& flags, const ConvJob& job, int copies);

}  // namespace gemmsmith::cli
