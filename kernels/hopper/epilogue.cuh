// Feeds the emitted `formula` with a sum and the values of its inputs at that place.
//
// Inputs are fetched when a tile starts and first used when it ends, so memory's latency hides
// behind the main loop.
#pragma once

#include "hopper/fragment.cuh"

namespace gemmsmith::hopper {

/// Names one of a thread's sums.
struct Place {
  int slab, quad, half, next;

  /// Its row and column in the tile of D.
  DEVICE int m(const Consumer& self) const {
    return kSwap ? self.right(quad, next) : self.left(slab, half);
  }
  DEVICE int n(const Consumer& self) const {
    return kSwap ? self.left(slab, half) : self.right(quad, next);
  }
};

/// A vector along Right is spread through a table in shared memory, at `kTableAt`.
template <TensorId kId, class T, Extent kExtent, int kTableAt = 0>
class Input {
 public:
  static constexpr bool kAlongLeft = kExtent == (kSwap ? Extent::n : Extent::m);
  static constexpr bool kAlongRight = kExtent == (kSwap ? Extent::m : Extent::n);

  DEVICE void fetch(const Params& p, const Work& work, const Consumer& self) {
    const auto matrix = locate<kId, const T>(p, work);
    const auto entry = [&](int i) {
      const int row = row_of<kId>(p, work, i);
      return row >= 0 ? matrix.data[row * (kId == kBias ? 1 : matrix.row)] : T{};
    };
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      if constexpr (kAlongLeft) held_[i] = entry(self.left(i / 2, i % 2));
      if constexpr (kAlongRight) held_[i] = entry(i * 128 + self.thread());
      if constexpr (kExtent == Extent::scalar) held_[i] = *matrix.data;
    }
  }

  DEVICE void publish(const Consumer& self) const {
#pragma unroll
    for (int i = 0; kAlongRight && i < kHeld; ++i) {
      const int entry = i * 128 + self.thread();
      if (entry < Right::kRows) table(self)[entry] = widen(held_[i]);
    }
  }

  DEVICE float at(const Params& p, const Work& work, const Consumer& self, Place place) const {
    if constexpr (kAlongRight) {
      const float2 pair = *reinterpret_cast<const float2*>(table(self) + self.right(place.quad, 0));
      return place.next ? pair.y : pair.x;
    } else if constexpr (kExtent == Extent::matrix) {
      const auto matrix = locate<kId, const T>(p, work);
      const int row = row_of<kId>(p, work, afresh(place.m(self))), n = place.n(self);
      const T* origin = matrix.data + row * matrix.row + work.origin[kB];
      return row >= 0 && n < work.rows<B>() ? widen(origin[n]) : 0;
    } else {
      return widen(held_[kAlongLeft ? 2 * place.slab + place.half : 0]);
    }
  }

 private:
  static constexpr int kHeld = kAlongLeft    ? 2 * kSlabs
                               : kAlongRight ? ceil_div(Right::kRows, 128)
                                             : 1;

  static DEVICE float* table(const Consumer& self) {
    return shared_at<float>(kTableAt) + self.group() * Right::kRows;
  }

  T held_[kHeld];
};

template <class... Inputs>
class EpilogueOf : Inputs... {
 public:
  DEVICE void start_tile(const Params& p, const Work& work, const Consumer& self) {
    (Inputs::fetch(p, work, self), ...);
    // A block's only tile waits for its first stage anyway, but is in a hurry at its end.
    if constexpr (!kPersistent) publish(self);
  }

  DEVICE void end_tile(const Consumer& self) const {
    if constexpr (kPersistent) publish(self);
  }

  DEVICE auto result(const Params& p, const Work& work, const Consumer& self, const Sums& sums,
                     Place place) const {
    Sum sum = sums[place.slab][place.quad * 4 + place.half * 2 + place.next];
    pin(sum);  // Or else all results are computed at once, with no registers to hold them.
    return formula(p, sum, Inputs::at(p, work, self, place)...);
  }

 private:
  DEVICE void publish(const Consumer& self) const {
    if constexpr ((Inputs::kAlongRight || ...)) {
      if (kPersistent) self.sync_group();  // The last tile's table is no longer being read.
      (Inputs::publish(self), ...);
      self.sync_group();
    }
  }
};

}  // namespace gemmsmith::hopper
