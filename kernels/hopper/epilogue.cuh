// Turns sums into results: applies their scales, and feeds the emitted `formula` with them and with
// the values of its operands at that place.
#pragma once

#include "gpu/formula.cuh"
#include "hopper/inputs.cuh"

namespace gemmsmith::hopper {

template <class Scales, class Operands>
class EpilogueOf;

template <class... Scales, class... Operands>
class EpilogueOf<List<Scales...>, List<Operands...>> : Scales..., Operands... {
 public:
  DEVICE void start_tile(const Params& p, const Work& work, const Consumer& self) {
    (Scales::fetch(p, work, self), ...);
    (Operands::fetch(p, work, self), ...);
    // A block's only tile waits for its first stage anyway, but is in a hurry at its end.
    if constexpr (!kPersistent) publish(self);
  }

  /// `ring` stands behind the tile's last step, where the staged matrices begin.
  DEVICE void end_tile(const Consumer& self, Ring ring) const {
    if constexpr (kPersistent) publish(self);
    const auto [first, last] = input_stages_of(self.group());
#pragma unroll
    for (int i = 0; i < kInputStages; ++i, ring.advance_stage()) {
      if (i <= last) ring.wait_until_full();
      if (i < first) ring.release_together();
    }
  }

  static DEVICE void release_inputs(const Consumer& self, Ring& ring) {
    if constexpr (kInputStages > 0) fence_async_proxy();
    const auto [first, last] = input_stages_of(self.group());
#pragma unroll
    for (int i = 0; i < kInputStages; ++i, ring.advance_stage()) {
      if (i > last) ring.wait_until_full();
      if (i >= first) ring.release_together();
    }
  }

  DEVICE auto result(const Params& p, const Work& work, const Consumer& self, const Ring& ring,
                     const Sums& sums, Place place) const {
    const auto product = [&](int which) {
      const Place term = term_of(place, which);
      Sum sum = sums[term.slab][term.index()];
      pin(sum);  // Or else all results are computed at once, with no registers to hold them.
      return scaled<(Scales::kScalar && ...)>(sum, Scales::at(p, work, self, ring, term)...);
    };
    return apply_formula(p, product, Operands::at(p, work, self, ring, place)...);
  }

 private:
  DEVICE void publish(const Consumer& self) const {
    if constexpr ((Scales::kAlongRight || ...) || (Operands::kAlongRight || ...)) {
      if (kPersistent) self.sync_group();  // The last tile's table is no longer being read.
      (Scales::publish(self), ...);
      (Operands::publish(self), ...);
      self.sync_group();
    }
  }
};

}  // namespace gemmsmith::hopper
