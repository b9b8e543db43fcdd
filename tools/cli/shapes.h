// The shapes that operands have in files. A file that products share gets a batch stride of 0.
#pragma once

#include <optional>
#include <string>

#include "cli/job.h"

namespace gemmsmith::cli {

/// Such as "--scale-a".
std::string flag_of(Role role);

/// Checks the files of all but A's and B's scales against the job's sizes.
void fit_matrices(Job& job);

/// Sets the scaling: `asked`, or else the one that the scales' shapes imply.
void fit_scales(Job& job, std::optional<Scaling> asked);

/// The operand's batch dimensions, with 1 for those along which it is shared.
Shape batch_of(const Job& job, Role role);

/// Of D or its scales.
Shape result_shape(const Job& job, Role role);

}  // namespace gemmsmith::cli
