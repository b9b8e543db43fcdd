// A convolution's tensors as the sources, the bias and the destination of a product.
#pragma once

#include "mma/epilogue.cuh"

namespace gemmsmith::mma {

/// Each product takes its own stretch of one long K.
template <class Side>
class PatchSource {
 public:
  static constexpr bool kHasIndices = false;

  DEVICE PatchSource(const Params& p, const Work& work)
      : work_(work),
        data_(static_cast<const Element*>(p.tensors[Side::kId].data)),
        first_k_(work.product * work.k),
        k_end_(min(work.k, p.whole_k - int(first_k_))) {}

  DEVICE const Element* row(int i) const {
    const bool exists = i < work_.template rows<Side>();
    return exists ? data_ + V::Rows::at(u32(work_.origin[Side::kId] + i)) : nullptr;
  }
  DEVICE i64 column(u32 k) const { return V::Columns::at(first_k_ + k); }
  DEVICE u32 k_end() const { return k_end_; }
  DEVICE bool has_whole_granules() const { return true; }

 private:
  using V = View<Side::kId>;

  const Work& work_;
  const Element* data_;
  u32 first_k_, k_end_;
};

class PatchBias {
 public:
  DEVICE PatchBias(const Params& p, const Work& work, int first) {
    const auto* data = static_cast<const Out*>(p.tensors[kBias].data);
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const int column = column_of(work, first + j);
      held_[j] = column >= 0 ? widen(data[View<kBias>::Columns::at(u32(column))]) : 0;
    }
  }

  DEVICE float at(const Params&, const Work&, Place place) const { return held_[place.j]; }

 private:
  float held_[4];
};

template <bool kRowsLieTogether>
class PatchDestination {
 public:
  static constexpr bool kAlongRows = kRowsLieTogether;

  DEVICE PatchDestination(const Params& p, const Work& work, int first)
      : data_(locate<kD, Out>(p, work).data),
        first_(work.first_column() + first),
        room_(work.columns() - first) {}

  DEVICE void store(int row, const Four<Out>& four) const {
    constexpr int kRun = lesser(V::kGranule, 4);
#pragma unroll
    for (int j = 0; j < 4; j += kRun) {
      if (j < room_)
        store_run<kRun>(data_ + V::Rows::at(u32(row)) + V::Columns::at(first_ + j), four.of + j);
    }
  }

 private:
  using V = View<kD>;

  Out* data_;
  u32 first_;
  int room_;
};

}  // namespace gemmsmith::mma
