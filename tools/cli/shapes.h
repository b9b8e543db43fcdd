// The shapes that operands have in files. A file that products share gets a batch stride of 0.
#pragma once

#include <optional>

#include "cli/job.h"

namespace gemmsmith::cli {

/// Checks the files of all but A's and B's scales against the job's sizes.
void fit_matrices(Job& job);

/// Sets the scaling: `asked`, or else the one that the scales' shapes imply.
void fit_scales(Job& job, std::optional<Scaling> asked);

}  // namespace gemmsmith::cli
