// Where the elements of a tile's A or B lie. Every source has
//     row(i)                the address of the tile's row i, or null if there is none
//     column(k)             the offset of element k in a row
//     k_end()
//     kHasIndices           whether it also has `index` and `element`
//     has_whole_granules()  whether each granule is aligned, and lies wholly inside or outside
#pragma once

#include "mma/team.cuh"

namespace gemmsmith::mma {

template <class Side>
class MatrixSource {
 public:
  static constexpr bool kHasIndices = true;

  DEVICE MatrixSource(const Params& p, const Work& work)
      : p_(p), work_(work), matrix_(locate<Side::kId, const Element>(p, work)) {}

  DEVICE const Element* row(int i) const {
    const int row = row_of<Side::kId>(p_, work_, i);
    return row >= 0 ? matrix_.data + row * (Side::kTransposed ? 1 : matrix_.row) : nullptr;
  }
  DEVICE i64 column(u32 k) const { return k * (Side::kTransposed ? matrix_.column : 1); }
  DEVICE u32 k_end() const { return work_.k; }

  /// The index of the tile's row i, or -1 if there is none.
  DEVICE int index(int i) const { return row_of<Side::kId>(p_, work_, i); }
  DEVICE const Element* element(u32 row, u32 k) const {
    return advanced(advanced(matrix_.data, k, kElementBytes), row, matrix_.row * kElementBytes);
  }

  DEVICE bool has_whole_granules() const {
    const i64 stride = Side::kTransposed ? matrix_.column : matrix_.row;
    const int length = Side::kTransposed ? work_.template rows<Side>() : work_.k;
    return stride * kElementBytes <= kMostStrideBytes &&
           is_aligned(matrix_.data, (stride | length) * kElementBytes,
                      Side::kGranule * kElementBytes);
  }

 private:
  const Params& p_;
  const Work& work_;
  Matrix<const Element> matrix_;
};

}  // namespace gemmsmith::mma
