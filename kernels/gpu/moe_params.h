// The argument of the steps around the two products of a layer of experts, for one piece of its
// tokens. A pair is a token and one of its picks, and a row is a pair's place among the sorted
// ones.
#pragma once

namespace gemmsmith::moe {

constexpr int kRouteThreads = 128, kSortThreads = 1024, kSumThreads = 128;

struct Params {
  int tokens;
  const void* logits;
  const float* routing_bias;
  float scale;
  /// For each pair.
  void* ids;
  float* weights;
  const int* expert_map;

  /// The sort writes these: each expert's end, each pair's row or -1, and each row's token. Where
  /// weights multiply the input, it also writes each row's. With no sort, `row_of_pair`
  /// is null, and each pair is its own row.
  int *ends, *row_of_pair, *token_of_row;
  float* weight_of_row;
  /// The sort clears one for each expert and one more, unless this is null.
  unsigned long long* progress;

  /// The experts' results, with no gaps.
  const void* rows;
  const void* shared;
  void* y;
  long long y_stride;
  /// All their rows are whole units of 16 bytes.
  bool whole;

  bool release_next;
};

}  // namespace gemmsmith::moe
