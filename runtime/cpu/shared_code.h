// One loaded copy of each object file, for all the problems and contexts of a process.
#pragma once

#include <memory>

#include "compile/source.h"
#include "cpu/jit.h"

namespace gemmsmith::cpu {

/// Loads `binary` unless its code is in use already. The code goes with its last owner.
std::shared_ptr<const LoadedObject> load_shared(const Binary& binary);

}  // namespace gemmsmith::cpu
