// The accuracy that a kernel for packed weights may give up, as docs/weights.md lists it.
#pragma once

#include "gemmsmith/context.h"
#include "harness/setup.h"

namespace gemmsmith::harness {

/// Those of the kernels that `context` may launch for this setup.
Shortcuts shortcuts_of(const Context& context, const Request& request, const Setup& setup);

}  // namespace gemmsmith::harness
