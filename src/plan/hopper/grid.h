// How many tiles a launch has. They are counted in clusters.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/math.h"
#include "plan/hopper/spec.h"

namespace gemmsmith::hopper {

/// Leaves room to step past the last tile in 32 bits.
constexpr std::int64_t kMaxBlocks = (std::int64_t{1} << 31) - (1 << 16);

/// Exact where the host knows the sizes, and an upper bound where only the device does.
inline std::int64_t most_tiles(const Problem& p, const KernelSpec& spec, std::int64_t m,
                               std::int64_t batch) {
  const std::int64_t down = ceil_div(m, spec.span_m()), across = ceil_div(p.n, spec.span_n());
  return across *
         (p.form == Form::experts ? std::min(down + batch - 1, m) : down * batch * p.inner_batch);
}

}  // namespace gemmsmith::hopper
