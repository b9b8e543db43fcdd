// The tensor cores read Left from shared memory themselves.
#pragma once

#include "hopper/wgmma.cuh"

namespace gemmsmith::hopper {

static_assert(Left::kBits == Right::kBits);

/// The part of a slab that meets one box of Right. It lives while its multiplies are issued.
class LeftOperand {
 public:
  DEVICE LeftOperand(const Ring& ring, u32 slab, int /*box*/) : units_(ring.stage_units() + slab) {}

  DEVICE u64 slice(int i) const { return describe<Left>(units_, i); }

 private:
  u32 units_;
};

}  // namespace gemmsmith::hopper
