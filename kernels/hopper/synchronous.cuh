// What surrounds a multiply that has ended when it returns, and whose threads read the stage.
#pragma once

#include "hopper/fragment.cuh"

namespace gemmsmith::hopper {

DEVICE void begin_multiplies() {}
DEVICE void commit_multiplies() {}

/// One lane then releases the stage for its whole warp.
template <int kPending>
DEVICE void wait_for_multiplies() {
  fence_async_proxy();
  __syncwarp();
}

}  // namespace gemmsmith::hopper
