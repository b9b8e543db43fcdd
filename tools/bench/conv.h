// The passes of a convolution, as contenders in a race.
#pragma once

#include <memory>
#include <vector>

#include "bench/race.h"
#include "harness/conv_workload.h"

namespace gemmsmith::bench {

struct ConvPass {
  /// Named after its result.
  Contender contender{};
  /// `bytes` counts each tensor that it reads or writes once.
  double operations = 0, bytes = 0;
};

/// One for each result of the workload, which must have a batch.
std::vector<ConvPass> conv_passes(const Conv& conv,
                                  const std::shared_ptr<const harness::ConvWorkload>& workload);

}  // namespace gemmsmith::bench
