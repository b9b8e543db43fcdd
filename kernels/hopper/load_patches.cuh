// Loads one operand's share of a stage from a convolution's tensor, untangling it on the way.
//
// It moves in granules, the longest runs that are contiguous in both memories. The 128 producers
// lie over a tile as `kRunThreads` along a line, by `kLineThreads` lines, and only then further
// along and down, so that a warp reads contiguous memory.
#pragma once

#include "hopper/ring.cuh"
#include "hopper/view.cuh"

namespace gemmsmith::hopper {

template <class Side>
class ThreadLoader {
  using Element = typename Side::Element;
  static_assert(kChunks == 1 && Side::kBoxes == 1);

 public:
  DEVICE void start_tile(const Params&, const Work&) {}

  DEVICE void load(const Params& p, const Matrix<const Element>& matrix, const Work& work, int step,
                   const Ring& ring) const {
    // Each product takes its own stretch of one long K.
    const u32 k = work.product * work.k + step * kChunkElements, k_end = p.whole_k;
    const u32 row = afresh(work.origin[Side::kId]), row_end = work.end[Side::kId];
    if constexpr (Side::kMnMajor) {
#pragma unroll
      for (int square = 0; square < Side::kRows / 64; ++square) {
        load_lines<typename V::Columns, typename V::Rows, 64>(
            ring.box_at<Side>(0) + square * kSquareBytes, matrix.data, k, k_end, row + square * 64,
            row_end);
      }
    } else {
      load_lines<typename V::Rows, typename V::Columns, Side::kRows>(
          ring.box_at<Side>(0), matrix.data, row, row_end, k, k_end);
    }
  }

 private:
  using V = View<Side::kId>;
  static constexpr int kBytes = V::kGranule * sizeof(Element), kGranules = 128 / kBytes;
  static constexpr int kAlongThreads =
      kGranules < 128 / V::kLineThreads ? kGranules : 128 / V::kLineThreads;
  static constexpr int kLinesAPass = 128 / kAlongThreads;

  /// Fills `kLines` lines of 128 bytes, from index `line` down and index `along` across.
  template <class Lines, class Along, int kLines>
  static DEVICE void load_lines(int to, const Element* data, u32 line, u32 line_end, u32 along,
                                u32 along_end) {
    constexpr u32 kRun = V::kRunThreads, kDown = V::kLineThreads;
    const u32 t = producer_thread();
    const u32 my_line = t / kRun % kDown + t / (kDown * kAlongThreads) * kDown;
    const u32 my_granule = t % kRun + t / (kRun * kDown) % (kAlongThreads / kRun) * kRun;
    line += my_line;
    along += my_granule * V::kGranule;
    // Single 16-bit elements pass through registers, of which there are too few for a whole tile.
    constexpr int kPasses = ceil_div(kLines, kLinesAPass),
                  kUnroll = kBytes == 2 ? ceil_div(kAlongThreads, 4) : kPasses;
#pragma unroll kUnroll
    for (int pass = 0; pass < kPasses; ++pass) {
      const int down = pass * kLinesAPass;
      if (kLines % kLinesAPass != 0 && my_line + down >= kLines) break;
      const Offset start = kBytes > 2 ? offset_of<Lines, (kLines & -kLines)>(line, down)
                                      : Offset{Lines::at(line + down), 0};
#pragma unroll
      for (int granule = 0; granule < kGranules; granule += kAlongThreads) {
        const int across = granule * V::kGranule;
        const u32 byte = (my_granule + granule) * kBytes;
        copy(to + swizzled(my_line + down, byte / 16) + byte % 16,
             element_at(data, start, offset_of<Along, kChunkElements>(along, across)),
             line + down < line_end && along + across < along_end);
      }
    }
  }

  static DEVICE void copy(int to, const Element* from, bool exists) {
    if constexpr (kBytes == 2) {
      *shared_at<Element>(to) = exists ? __ldca(from) : 0;
    } else {
      copy_async<kBytes, (kBytes < 16 || V::kRunThreads < 8)>(to, from, exists);
    }
  }
};

}  // namespace gemmsmith::hopper
