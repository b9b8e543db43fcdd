// Loads one operand's share of a stage with a warpgroup of threads, into the layout that TMA would
// give it. This serves gathers and whatever else TMA cannot address.
#pragma once

#include "hopper/ring.cuh"

namespace gemmsmith::hopper {

/// Fills the 16 bytes at `to` with up to `count` elements that lie `step` apart, and then zeros.
template <class Element, int kElementBytes = sizeof(Element)>
DEVICE void copy_elements(int to, const Element* from, i64 step, int count) {
  constexpr int kPerUnit = 16 / kElementBytes;
  if constexpr (kElementBytes == 4) {
#pragma unroll
    for (int i = 0; i < 4; ++i) copy_async<4>(to + 4 * i, from + i * step, i < count);
  } else {
    constexpr int kPerWord = 4 / kElementBytes;
    u32 words[4] = {};
#pragma unroll
    for (int i = 0; i < kPerUnit; ++i, from += step) {
      if (i < count) words[i / kPerWord] |= u32{*from} << i % kPerWord * 8 * kElementBytes;
    }
    *shared_at<uint4>(to) = {words[0], words[1], words[2], words[3]};
  }
}

/// The same for neighbouring elements that start on 4 bytes.
template <class Element, int kElementBytes = sizeof(Element)>
DEVICE void copy_words(int to, const Element* from, int count) {
  const int bytes = clamp(count, 0, 16 / kElementBytes) * kElementBytes;
  if (bytes % 4 != 0) return copy_elements(to, from, 1, count);
#pragma unroll
  for (int at = 0; at < 16; at += 4) copy_async<4>(to + at, from + at / kElementBytes, at < bytes);
}

/// The producers cover a tile in passes of 16 lines, each thread taking one unit of 16 bytes.
template <class Side>
class ThreadLoader {
  using Element = typename Side::Element;
  static constexpr int kElementBytes = sizeof(Element), kPerUnit = 16 / kElementBytes;
  static_assert(Side::kBits == 8 * kElementBytes && (!Side::kMnMajor || Side::kBoxes == 1));

 public:
  DEVICE void start_tile(const Params& p, const Work& work) {
#pragma unroll
    for (int pass = 0; kGathers && pass < kPasses; ++pass) gathered_[pass] = row(p, work, pass);
  }

  /// Uses the widest copy that the operand's alignment allows.
  DEVICE void load(const Params& p, const Matrix<const Element>& matrix, const Work& work, int step,
                   const Ring& ring) const {
    const i64 stride_bytes = (Side::kTransposed ? matrix.column : matrix.row) * kElementBytes;
    const bool whole_units = (Side::kMnMajor ? work.end[Side::kId] : work.k) % kPerUnit == 0;
    const auto aligned = [&](int bytes) {
      return !kTransposes &&
             (Side::kLoad == Load::aligned || is_aligned(matrix.data, stride_bytes, bytes));
    };
    if (whole_units && aligned(16)) {
      for_each_unit<kPasses>(
          p, matrix, work, step, ring,
          [](int to, const Element* from, int room) { copy_async<16>(to, from, room > 0); });
    } else if (aligned(4)) {
      for_each_unit<1>(p, matrix, work, step, ring, copy_words<Element>);
    } else {
      for_each_unit<1>(p, matrix, work, step, ring, [&](int to, const Element* from, int room) {
        copy_elements(to, from, kTransposes ? matrix.column : 1, room);
      });
    }
  }

  /// The row that this thread gathers in a pass, or -1.
  DEVICE int gathered(int pass) const { return pass < kPasses ? afresh(gathered_[pass]) : -1; }

 private:
  static constexpr int kPasses = ceil_div(Side::kRows, 16), kBoxes = kChunks * Side::kBoxes;
  static constexpr bool kGathers = kGather && Side::kId == kA;
  static constexpr bool kMapsRows = kGathers || Side::kGated;
  static constexpr bool kTransposes = Side::kTransposed && !Side::kMnMajor;

  // Neighbouring threads read neighbouring addresses, also when the copy transposes.
  static DEVICE int unit() { return kTransposes ? producer_thread() / 16 : producer_thread() % 8; }
  static DEVICE int line() { return kTransposes ? producer_thread() % 16 : producer_thread() / 8; }

  static DEVICE int row(const Params& p, const Work& work, int pass) {
    return row_of<Side::kId>(p, work, pass * 16 + (Side::kGated ? afresh(line()) : line()));
  }

  /// Calls `copy(to, from, room)` for each of this thread's units of a stage. `room` counts the
  /// elements from there to the matrix's edge, and is 0 or less outside it.
  template <int kUnroll, class Copy>
  DEVICE void for_each_unit(const Params& p, const Matrix<const Element>& matrix, const Work& work,
                            int step, const Ring& ring, Copy copy) const {
    const int origin = afresh(work.origin[Side::kId]), end = work.end[Side::kId];
#pragma unroll 1
    for (int box = 0; box < kBoxes; ++box) {
      const int k0 = (step * kBoxes + box) * kBoxElements<Side>, k = k0 + unit() * kPerUnit;
      // Counted in bytes from here, each row's address is one multiply-add away.
      const u64 row_bytes = (kTransposes ? 1 : matrix.row) * kElementBytes;
      const int first = kMapsRows ? 0 : origin + line();
      auto at_k = reinterpret_cast<u64>(matrix.data + k * (kTransposes ? matrix.column : 1));
      at_k += u32(first) * row_bytes;
      asm("" : "+l"(at_k));
#pragma unroll kUnroll
      for (int pass = 0; pass < kPasses; ++pass) {
        const int to = ring.box_at<Side>(box) + swizzled(line(), unit()) + pass * 16 * 128;
        if constexpr (Side::kMnMajor) {
          const int depth = k0 + pass % 4 * 16 + line(),
                    i = origin + pass / 4 * 64 + unit() * kPerUnit;
          copy(to, matrix.data + depth * matrix.column + i, depth < work.k ? end - i : 0);
        } else if (Side::kRows % 16 == 0 || pass * 16 + line() < Side::kRows) {
          const int i = kGathers && kUnroll == kPasses ? gathered(pass)
                        : kMapsRows                    ? row(p, work, pass)
                                                       : pass * 16;
          copy(to, reinterpret_cast<const Element*>(at_k + u32(i) * row_bytes),
               (kMapsRows ? i >= 0 : i < end - first) ? work.k - k : 0);
        }
      }
    }
  }

  /// Only an unrolled loop can index registers.
  int gathered_[kGathers ? kPasses : 1] = {};
};

}  // namespace gemmsmith::hopper
