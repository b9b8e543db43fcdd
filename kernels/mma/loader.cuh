// Brings a team's chunks of one operand to shared memory, in rows of 128 swizzled bytes.
//
// A loader that can copy asynchronously runs as far ahead as there are stages. Any other holds one
// step in registers. Each has
//     fetch(step, stage, part, parts)   starts one part of the loads of a step
//     land(step, stage)                 ends them, as far as the pipeline's wait does not
#pragma once

#include "mma/team.cuh"

namespace gemmsmith::mma {

constexpr bool kRunsAhead = kCopiesAsync && kStages > 1;

/// It moves granules: runs of elements that are aligned, and contiguous in memory. `Side::kRun`
/// threads lie along that direction, the next ones across it, and the rest further along.
template <class Side, class Source>
class Loader {
  /// Codes of 4 bits move as bytes.
  using Element = typename Side::Element;
  static constexpr int kElementBytes = sizeof(Element), kPerWord = 4 / kElementBytes;
  static constexpr int kChunkElements = gpu::kChunkElements * Side::kBits / (8 * kElementBytes);

 public:
  static constexpr bool kAsync = kRunsAhead && !Side::kTransposed;

  DEVICE Loader(const Params& p, const Work& work)
      : source_(p, work),
        by_granules_(kBytes >= 4 && (!Side::kChecked || source_.has_whole_granules())) {
#pragma unroll
    for (int pass = 0; pass < kRowPasses; ++pass) {
      if constexpr (kIndexes) {
        indices_[pass] = afresh(row_is_in_tile(pass) ? source_.index(row(pass)) : -1);
      } else {
        rows_[pass] = row_is_in_tile(pass) ? source_.row(row(pass)) : nullptr;
      }
    }
  }

  DEVICE void fetch(int step, int stage, int part = 0, int parts = 1) {
    if (!by_granules_) return;
    // Or else AMD's compiler keeps a mask of lanes for each row, and runs out of scalar registers.
    if (kWarpLanes > 32 && part == 0)
      unrolled<kRowPasses>([&](int i) INLINED { fetch_now(rows_[i]); });
    for_each_copy([&](int i, int chunk, int k_pass, int row_pass) INLINED {
      if (i * parts / kCopies != part) return;
#pragma unroll
      for (int k_row = 0; k_row < kKRows; ++k_row) {
        const u32 k = chunk_index(step, chunk) * kChunkElements + depth(k_pass) + k_row;
        const auto [from, exists] = granule_at(row_pass, k);
        if constexpr (!kAsync) {
          held_[i][k_row] = load_or_zeros<kWords>(from, exists);
        } else if (is_in_tile(k_pass, row_pass)) {
          copy_async<4 * kWords>(place_in_pass(stage, chunk, row_pass, k_pass), from, exists);
        }
      }
    });
  }

  DEVICE void land(int step, int stage) const {
    if (!by_granules_) return copy_elements(step, stage);
    for_each_copy([&](int i, int chunk, int k_pass, int row_pass) INLINED {
      if (kAsync || !is_in_tile(k_pass, row_pass)) return;
      const auto to = [&](int j)
                          INLINED { return place(stage, chunk, row(row_pass) + j, depth(k_pass)); };
      if constexpr (Side::kTransposed) {
#pragma unroll
        for (int j = 0; j < Side::kGranule; ++j) *shared_at<u32>(to(j)) = transposed(held_[i], j);
      } else {
        *shared_at<Words<kWords>>(to(0)) = held_[i][0];
      }
    });
  }

 private:
  static constexpr int kBytes = Side::kGranule * kElementBytes, kWords = ceil_div(kBytes, 4);
  /// Transposed, a thread takes as many rows of K as make a word.
  static constexpr int kKRows = Side::kTransposed ? kPerWord : 1;
  /// What a copy covers, and how many of them cover a chunk.
  static constexpr int kCopyRows = Side::kTransposed ? Side::kGranule : 1;
  static constexpr int kCopyDepth = Side::kTransposed ? kKRows : Side::kGranule;
  static constexpr int kDown = Side::kRows / kCopyRows, kDeep = kChunkElements / kCopyDepth;

  static constexpr int kRun =
      lesser(Side::kRun, power_of_two_from(Side::kTransposed ? kDown : kDeep));
  static constexpr int kAcross =
      lesser(kTeamThreads / kRun, power_of_two_from(Side::kTransposed ? kDeep : kDown));
  static constexpr int kRowThreads = Side::kTransposed ? kTeamThreads / kAcross : kAcross;
  static constexpr int kDepthThreads = kTeamThreads / kRowThreads;
  static constexpr int kRowPasses = kBytes >= 4 ? ceil_div(kDown, kRowThreads) : 1;
  static constexpr int kDepthPasses = kBytes >= 4 ? ceil_div(kDeep, kDepthThreads) : 1;
  static constexpr int kCopies = kOwnChunks * kDepthPasses * kRowPasses;

  /// With an index, a row takes one register, and the address of a copy one instruction.
  static constexpr bool kIndexes = kAsync && Source::kHasIndices;

  struct Granule {
    const Element* from;
    bool exists;
  };

  DEVICE Granule granule_at(int row_pass, u32 k) const {
    if constexpr (kIndexes) {
      const int index = indices_[row_pass];
      return {source_.element(index, k), index >= 0 && k < source_.k_end()};
    } else {
      return {rows_[row_pass] + source_.column(k),
              rows_[row_pass] != nullptr && k < source_.k_end()};
    }
  }

  static DEVICE u32 along() { return member() % kRun + member() / (kRun * kAcross) * kRun; }
  static DEVICE u32 across() { return member() / kRun % kAcross; }
  static DEVICE u32 row(int pass) {
    return (pass * kRowThreads + (Side::kTransposed ? along() : across())) * kCopyRows;
  }
  static DEVICE u32 depth(int pass) {
    return (pass * kDepthThreads + (Side::kTransposed ? across() : along())) * kCopyDepth;
  }
  static DEVICE bool row_is_in_tile(int pass) {
    return (pass + 1) * kRowThreads <= kDown || row(pass) < Side::kRows;
  }
  static DEVICE bool is_in_tile(int k_pass, int row_pass) {
    return row_is_in_tile(row_pass) && (kDepthThreads <= kDeep || depth(k_pass) < kChunkElements);
  }

  static DEVICE int place(int stage, int chunk, u32 row, u32 k) {
    return address_in_chunk<Side>(chunk_at(stage, chunk), row, k);
  }

  /// Whole runs of 8 rows leave the swizzle as it is.
  static DEVICE int place_in_pass(int stage, int chunk, int row_pass, int k_pass) {
    const int down = row_pass * kRowThreads;
    return place(stage, chunk, row(0) + down % 8, depth(k_pass)) + down / 8 * 8 * 128;
  }

  static DEVICE void for_each_copy(auto visit) {
    unrolled<kBytes >= 4 ? kCopies : 0>([&](int i) INLINED {
      visit(i, i / kRowPasses / kDepthPasses, i / kRowPasses % kDepthPasses, i % kRowPasses);
    });
  }

  /// Element `j` of each row of K, in one word.
  static DEVICE u32 transposed(const Words<kWords> (&k_rows)[kKRows], int j) {
    constexpr int kBits = 8 * kElementBytes;
    u32 word = 0;
#pragma unroll
    for (int k_row = 0; k_row < kKRows; ++k_row) {
      word |= u32{Element(k_rows[k_row].of[j / kPerWord] >> j % kPerWord * kBits)} << k_row * kBits;
    }
    return word;
  }

  /// The way for any alignment. It waits for each word that it gathers.
  DEVICE void copy_elements(int step, int stage) const {
    constexpr u32 kChunkWords = kChunkElements / kPerWord, kRowWords = kOwnChunks * kChunkWords;
#pragma unroll 2
    for (u32 i = afresh(member()); i < Side::kRows * kRowWords; i += kTeamThreads) {
      const u32 row = Side::kTransposed ? i % Side::kRows : i / kRowWords;
      const u32 index = Side::kTransposed ? i / Side::kRows : i % kRowWords;
      const Element* from = source_.row(row);
      u32 word = 0;
#pragma unroll
      for (int j = 0; j < kPerWord; ++j) {
        const u32 k = chunk_index(step, 0) * kChunkElements + index * kPerWord + j;
        if (from != nullptr && k < source_.k_end()) {
          word |= u32{from[source_.column(k)]} << j * 8 * kElementBytes;
        }
      }
      *shared_at<u32>(place(stage, index / kChunkWords, row, index % kChunkWords * kPerWord)) =
          word;
    }
  }

  Source source_;
  bool by_granules_;
  const Element* rows_[kRowPasses];
  int indices_[kRowPasses];
  Words<kWords> held_[kAsync ? 1 : kCopies][kKRows] = {};
};

}  // namespace gemmsmith::mma
