#pragma once

#include "cli/job.h"

namespace gemmsmith::cli {

/// Opens C, the bias and the epilogue's other operands, and sets their types, beta and the gating.
/// A's type is settled.
void settle_operands(const Flags& flags, Job& job);

}  // namespace gemmsmith::cli
