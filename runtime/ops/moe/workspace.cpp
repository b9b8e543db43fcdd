#include "ops/moe/workspace.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "core/matmul.h"
#include "ops/moe/problem.h"
#include "util/math.h"

namespace gemmsmith::moe {

Workspace::Workspace(const MoeProblem& p, std::int64_t tokens) {
  constexpr std::int64_t kLine = 128;
  const auto take = [&](std::int64_t bytes) {
    return std::exchange(end, end + round_up(bytes, kLine));
  };
  const std::int64_t pairs = tokens * p.picks, wide = size_of(p.x), narrow = quantizes(p) ? 1 : 0;
  const Scales scales = scales_of(granularity_a(p.scaling));
  ends = take(4 * p.experts);
  row_of_pair = take(4 * pairs);
  token_of_row = take(4 * pairs);
  weight_of_row = take(p.weighs_input ? 4 * pairs : 0);
  progress = take(p.up_packing ? 8 * (p.experts + 1) : 0);
  x_q = take(narrow * tokens * p.hidden);
  x_scales = take(narrow * 4 * tokens * scales.across(p.hidden));
  h = take(wide * pairs * p.width);
  h_q = take(narrow * pairs * p.width);
  h_scales = take(narrow * 4 * pairs * scales.across(p.width));
  rows = take(wide * pairs * p.hidden);
}

std::int64_t tokens_in_piece(const MoeProblem& p) {
  // The first bound keeps sizes from overflowing.
  const std::int64_t most =
      std::min({p.max_workspace / (p.picks * (p.hidden + p.width)), kMaxSize / p.picks, p.m.max});
  const auto more = std::views::iota(2, static_cast<int>(std::max<std::int64_t>(most, 1)) + 1);
  const auto fits = [&](int tokens) { return Workspace(p, tokens).end <= p.max_workspace; };
  return 1 + (std::ranges::partition_point(more, fits) - more.begin());
}

}  // namespace gemmsmith::moe
