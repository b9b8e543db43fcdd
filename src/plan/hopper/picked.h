// Plans a product of experts for so few rows that sorting them would cost more than it saves.
#pragma once

#include <optional>

#include "plan/hopper/spec.h"

namespace gemmsmith::hopper {

/// A kernel in which each of the `rows` is a product of its own, and `makers` bring in its A. None
/// if the problem does not suit one.
std::optional<KernelSpec> plan_picked(const Matmul& problem, int rows, int sms, Makers makers);

/// The clusters that share the tiles of each of the `rows`.
int clusters_of_a_row(const Matmul& problem, const KernelSpec& spec, int rows, int sms);

}  // namespace gemmsmith::hopper
