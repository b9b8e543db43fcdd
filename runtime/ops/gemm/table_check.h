// The checking mode: the tables of a call that only the device normally reads.
#pragma once

#include "backend.h"

namespace gemmsmith {

/// Throws `Error` for the first end, count, index, address or group that a launch would not take
/// as it stands.
void check_tables(const Matmul& problem, const Call& call, const Launcher& launcher, Stream stream);

}  // namespace gemmsmith
