// The checks of a launch's arguments, for every kind of operation.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "ops/definition.h"

namespace gemmsmith {

/// Throws `Error` for a tensor or a workspace that is missing, unused or misaligned, and for a
/// launch that would write where it also reads, or write one place twice. Tensors that only
/// interleave are accepted. Returns whether there is anything to write.
bool check_arguments(const Definition& definition, const LaunchArgs& args,
                     std::size_t workspace_bytes);

/// The size that a launch gives, or else the only one in `range`.
std::int64_t size_within(std::string_view field, Range range, std::optional<std::int64_t> given);

}  // namespace gemmsmith
