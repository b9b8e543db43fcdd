// Keeping a manifest of what a process compiles. The format's other functions are public.
#pragma once

#include <cstddef>
#include <filesystem>

#include "gemmsmith/manifest.h"

namespace gemmsmith {

constexpr std::size_t kMaxRequests = 16384;

/// Adds a request to the manifest, unless it has one that differs only in name. Throws `Error`, and
/// leaves the file alone, if that is not a manifest or is full.
void record(const std::filesystem::path& manifest, const Request& request);

}  // namespace gemmsmith
