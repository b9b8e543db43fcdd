// The instructions in which a wave's lanes meet.
#pragma once

#include <array>

#include "emulator/machine.h"

namespace gemmsmith::emulator {

/// Null for a lane that does not exist, or has ended.
using Wave = std::array<Request*, kLanes>;

/// Throws `Error` for what the hardware would not do as the source says.
void execute(const Wave& wave, Request::Kind kind, bool fnuz);

}  // namespace gemmsmith::emulator
