// gfx942 multiplies FP8 in a format of its own.
#pragma once

#include <cstdint>
#include <span>

#include "gemmsmith/export.h"

namespace gemmsmith {

/// Turns a checkpoint's `e4m3` into `e4m3fnuz`, in place in the host's memory. No product changes:
/// each element is exactly halved, and each scale doubled. Either span may be empty.
/// Throws `Error`, and changes nothing, if doubling a scale would overflow.
GEMMSMITH_EXPORT void convert_to_fnuz(std::span<std::uint8_t> elements, std::span<float> scales);

}  // namespace gemmsmith
