// Runs a kernel that was compiled for the host, with a fiber for each thread.
#pragma once

#include <array>
#include <string>

#include "emulator/machine.h"

namespace gemmsmith::emulator {

/// $GEMMSMITH_TEST_TARGET, such as "gfx942".
const std::string& chip();

struct Launch {
  void (*entry)(const void* argument);
  const void* argument;
  unsigned blocks, threads, shared_bytes;
};

/// Each wave runs alone from one barrier to the next, in an order that changes with the block, so
/// a missing barrier lets it read what is not there yet, or overwrite what another still needs.
/// LDS starts as NaN. Throws `Error` if the lanes of a wave part ways.
void run(const Launch& launch);

/// Null for a lane that does not exist, or has ended.
using Wave = std::array<Request*, kLanes>;

/// Throws `Error` for what the hardware would not do as the source says.
void execute(const Wave& wave, Request::Kind kind, bool fnuz);

}  // namespace gemmsmith::emulator
