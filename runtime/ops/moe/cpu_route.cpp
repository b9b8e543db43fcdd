#include "ops/moe/cpu_route.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "ops/moe/problem.h"

namespace gemmsmith::moe {
namespace {

/// What is out of the running has a key below `kLowest`, which even a NaN gets.
constexpr float kLowest = std::numeric_limits<float>::lowest() / 2;
constexpr float kOut = -std::numeric_limits<float>::infinity();

void score(Scoring scoring, std::span<const float> logits, std::span<float> scores) {
  if (scoring == Scoring::sigmoid) {
    std::ranges::transform(logits, scores.begin(), [](float x) { return 1 / (1 + std::exp(-x)); });
    return;
  }
  const float top = std::ranges::max(logits);
  std::ranges::transform(logits, scores.begin(), [&](float x) { return std::exp(x - top); });
  const float sum = std::reduce(scores.begin(), scores.end());
  for (float& x : scores) x /= sum;
}

// Finds the highest key, and takes it out of the running.
int take_best(std::span<float> keys) {
  const auto best = std::ranges::max_element(keys);
  *best = kOut;
  return static_cast<int>(best - keys.begin());
}

void keep_best_groups(const Routing& r, std::span<float> keys) {
  const std::size_t size = keys.size() / r.groups;
  const auto keys_of = [&](int group) { return keys.subspan(group * size, size); };
  std::array<float, kMaxGroups> worth{};
  for (int group = 0; group < r.groups; ++group) {
    float best = kOut, second = kOut;
    for (const float key : keys_of(group)) {
      second = std::max(second, std::min(best, key));
      best = std::max(best, key);
    }
    worth[group] = r.bias ? best + second : best;
  }
  for (int i = 0; i < r.kept_groups; ++i) take_best(std::span(worth).first(r.groups));
  for (int group = 0; group < r.groups; ++group) {
    if (worth[group] != kOut) std::ranges::fill(keys_of(group), kOut);
  }
}

}  // namespace

void route_token(const Routing& routing, std::span<const float> logits, const float* bias,
                 std::span<int> ids, float* weights) {
  std::array<float, kMaxRoutedExperts> scores, all_keys;
  const std::span keys = std::span(all_keys).first(logits.size());
  score(routing.scoring, logits, std::span(scores).first(logits.size()));
  // With no bias, the logits order the experts as their scores would, and never underflow.
  for (std::size_t i = 0; i < keys.size(); ++i) {
    keys[i] = std::fmax(routing.bias ? scores[i] + bias[i] : logits[i], kLowest);
  }
  if (routing.kept_groups < routing.groups) keep_best_groups(routing, keys);

  float sum = 0;
  for (int& id : ids) sum += scores[id = take_best(keys)];
  const float factor = routing.renormalize ? routing.scale / (sum + 1e-20F) : routing.scale;
  std::ranges::transform(ids, weights, [&](int id) { return scores[id] * factor; });
}

}  // namespace gemmsmith::moe
