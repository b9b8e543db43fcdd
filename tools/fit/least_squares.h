#pragma once

#include <functional>
#include <span>
#include <vector>

namespace gemmsmith::fit {

/// It is called from several threads at once.
using Terms = std::function<std::vector<double>(std::span<const double>)>;

/// The arguments near to zeros for which the terms' squares have the least sum, after at most that
/// many `steps` of Levenberg and Marquardt's method.
std::vector<double> least_squares(const Terms& terms, std::size_t arguments, int steps);

}  // namespace gemmsmith::fit
