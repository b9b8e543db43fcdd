// Keeping the files that a command writes apart from those that it reads.
#pragma once

#include "cli/flags.h"

namespace gemmsmith::cli {

/// Throws `Error` if --out or --write-manifest cannot be written, or is an input by any name, so
/// that this is found before the work is done. A record and a tuning file need no such care: they
/// are read first, and left alone if they hold anything else.
void require_safe_outputs(const Flags& flags);

}  // namespace gemmsmith::cli
