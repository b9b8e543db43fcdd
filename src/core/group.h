// Which groups of `Form::groups` get computed. Device schedulers apply the same rule.
#pragma once

#include <optional>
#include <string>

#include "core/matmul.h"
#include "gemmsmith/gemm.h"

namespace gemmsmith {

/// Why `group` is skipped, if it is. An empty group has no fault, whatever its pointers.
std::optional<std::string> find_fault(const Matmul& problem, const Group& group);

}  // namespace gemmsmith
