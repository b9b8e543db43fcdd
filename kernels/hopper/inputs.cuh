// What an epilogue reads besides its sums. Each kind has
//     fetch(p, work, self)        when a tile starts, so that the main loop hides memory's latency
//     publish(self)               before the first use
//     at(..., place)              its value for a result, or for a sum if it is A's or B's scale
#pragma once

#include "hopper/fragment.cuh"
#include "hopper/load_inputs.cuh"

namespace gemmsmith::hopper {

/// A scalar or a vector. One along Right is spread through a table in shared memory, at `kTableAt`.
template <TensorId kId, class T, Extent kExtent, int kTableAt>
class Vector {
 public:
  static constexpr bool kScalar = kExtent == Extent::scalar;
  static constexpr bool kAlongRight = kExtent == (kSwap ? Extent::m : Extent::n);

  DEVICE void fetch(const Params& p, const Work& work, const Consumer& self) {
    const auto vector = locate<kId, const T>(p, work);
    const i64 stride = kId == kBias || kAddressing == Addressing::records ? 1 : vector.row;
    const auto entry = [&](int i) {
      const int row =
          kExtent == Extent::n && !kOfSums ? column_of(work, i) : row_of<kId>(p, work, i);
      return row >= 0 ? vector.data[row * stride] : T{};
    };
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      if constexpr (kId == kScaleA && kMakesScale) {
        held_[i] = *shared_at<T>(kRowScaleAt);
      } else if constexpr (kScalar) {
        held_[i] = *vector.data;
      } else if constexpr (kAlongRight) {
        held_[i] = entry(i * 128 + self.thread());
      } else {
        held_[i] = entry(kOfSums ? self.left(i / 2, i % 2) : self.result_left(i / 2, i % 2));
      }
    }
  }

  DEVICE void publish(const Consumer& self) const {
#pragma unroll
    for (int i = 0; kAlongRight && i < kHeld; ++i) {
      const int entry = i * 128 + self.thread();
      if (entry < kEntries) table(self)[entry] = widen(held_[i]);
    }
  }

  DEVICE float at(const Params&, const Work&, const Consumer& self, const Ring&,
                  Place place) const {
    if constexpr (kAlongRight) {
      const float2 pair = *reinterpret_cast<const float2*>(table(self) + self.right(place.quad, 0));
      return place.next ? pair.y : pair.x;
    } else {
      return widen(held_[kScalar ? 0 : 2 * place.slab + place.half]);
    }
  }

 private:
  static constexpr bool kOfSums = kId == kScaleA || kId == kScaleB;
  static constexpr int kEntries = 8 * (kOfSums ? kQuads : kResultQuads);
  static constexpr int kHeld = kScalar       ? 1
                               : kAlongRight ? ceil_div(kEntries, 128)
                               : kOfSums     ? 2 * kSlabs
                                             : kResultSlabs * kResultHalves;

  static DEVICE float* table(const Consumer& self) {
    return shared_at<float>(kTableAt) + self.group() * Right::kRows;
  }

  T held_[kHeld];
};

/// A matrix that threads read when they need it, wherever and however it lies.
template <TensorId kId, class T>
struct DirectMatrix {
  static constexpr bool kAlongRight = false;

  DEVICE void fetch(const Params&, const Work&, const Consumer&) {}
  DEVICE void publish(const Consumer&) const {}

  DEVICE float at(const Params& p, const Work& work, const Consumer& self, const Ring&,
                  Place place) const {
    const auto matrix = locate<kId, const T>(p, work);
    const int row = row_of<kId>(p, work, afresh(self.m(place))), n = self.n(place);
    const T* origin = matrix.data + row * matrix.row + work.first_column();
    return row >= 0 && n < work.columns() ? widen(origin[n]) : 0;
  }
};

/// A matrix that follows the tile's last step through the ring, from box `kFirstBox` on.
template <class T, int kFirstBox>
struct StagedMatrix {
  static constexpr bool kAlongRight = false;

  DEVICE void fetch(const Params&, const Work&, const Consumer&) {}
  DEVICE void publish(const Consumer&) const {}

  DEVICE float at(const Params&, const Work&, const Consumer& self, const Ring& ring,
                  Place place) const {
    if constexpr (kSwap) {
      const u32 byte = min(self.n(place), kTileColumns - 1) * sizeof(T);
      const int at = input_box_at(ring, kFirstBox + byte / 128) + byte % 16 +
                     swizzled(self.right(0, place.next), byte / 16 % 8);
      return widen(*shared_at<T>(at + place.quad * 1024));
    } else {
      const int start = place.quad * 8 * sizeof(T),
                byte = start % 128 + self.right(0, 0) * sizeof(T);
      const int at = input_box_at(ring, kFirstBox + start / 128) + byte % 16 +
                     swizzled(self.left(0, 0), byte / 16);
      return element_of<T>(shared_at<u32>(at + (place.slab * 8 + place.half) * 1024), place.next);
    }
  }
};

/// The same, if it is bf16 and the kernel is swapped. A transposing load joins each element to a
/// zero from the row before it, which makes it an FP32, and so gives a quad with no more work.
template <int kFirstBox>
class WideningMatrix {
 public:
  static constexpr bool kAlongRight = false;

  DEVICE void fetch(const Params&, const Work&, const Consumer&) {}
  DEVICE void publish(const Consumer&) const {}

  DEVICE float at(const Params&, const Work&, const Consumer& self, const Ring& ring,
                  Place place) const {
    if (const int quad = place.slab * kQuads + place.quad; quad != held_quad_) {
      held_quad_ = quad;
      const bool zeros = lane() % 2 == 0;
      const u32 column = min(self.slab_row(place.slab) + int(self.warp % 4) * 16 + lane() / 16 * 8,
                             kTileColumns - 8);
      const int first = input_box_at(ring, kFirstBox + column / 64) +
                        swizzled(lane() % 8 / 2 * 2 + lane() / 8 % 2, column / 8 % 8);
      load_matrices<true>(
          held_, shared_address(zeros ? kZerosAt : first) + place.quad * (zeros ? 0 : 1024));
    }
    return __uint_as_float(held_[2 * place.half + place.next]);
  }

 private:
  /// Places are constants, so the compiler knows which quad it is.
  mutable int held_quad_ = -1;
  mutable u32 held_[4] = {};
};

}  // namespace gemmsmith::hopper
