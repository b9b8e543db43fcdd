// Picks each token's experts from its logits. A token has 32 lanes, among which its experts are
// dealt in turn.
#pragma once

#include "gpu/elements.cuh"
#include "gpu/functions.cuh"
#include "gpu/moe_params.h"

namespace gemmsmith::moe {

constexpr int kOwn = ceil_div(kAllExperts, 32), kGroupSize = kAllExperts / kGroups;

/// What is out of the running has a key below `kLowest`, which even a NaN gets.
constexpr float kLowest = -0x1.fffffep126f;
DEVICE float minus_infinity() { return __uint_as_float(0xff800000); }

DEVICE int expert_at(int i) { return i * 32 + lane(); }

/// None is a NaN. With the magnitudes of negative ones inverted, they are ordered as integers are.
DEVICE float largest(float value) {
  const auto flipped = [](int bits) { return bits ^ (bits >> 31 & 0x7fffffff); };
  return __uint_as_float(flipped(largest_of_lanes(flipped(to_bits(value)))));
}
DEVICE float total(float value) {
#pragma unroll
  for (int bit = 1; bit < 32; bit *= 2) value += from_other_lane(value, bit);
  return value;
}

/// One value for each of a token's experts.
struct Values {
  float of[kOwn];

  DEVICE void each(auto visit) {
#pragma unroll
    for (int i = 0; i < kOwn; ++i) visit(of[i], i);
  }
};

struct Best {
  float key;
  int expert;
};

/// Finds the highest key, and takes it out of the running.
DEVICE Best take_best(Values& keys) {
  float key = minus_infinity();
  int negated = -kOwn * 32;
  keys.each([&](float x, int) { key = fmaxf(key, x); });
  key = largest(key);
  keys.each([&](float x, int i) { negated = x == key ? max(negated, -expert_at(i)) : negated; });
  const int expert = -largest_of_lanes(negated);
  keys.each([&](float& x, int i) { x = expert_at(i) == expert ? minus_infinity() : x; });
  return {key, expert};
}

DEVICE Values scores_of(Values x) {
  if constexpr (!kSoftmax) {
    x.each([](float& logit, int) { logit = op::sigmoid(logit); });
    return x;
  }
  float top = minus_infinity(), sum = 0;
  x.each([&](float logit, int) { top = fmaxf(top, logit); });
  top = largest(top);
  x.each([&](float& logit, int) { sum += logit = op::power_of_two((logit - top) * op::kLog2E); });
  sum = total(sum);
  x.each([&](float& power, int) { power = __fdiv_rn(power, sum); });
  return x;
}

DEVICE void keep_best_groups(Values& keys) {
  float worth[kGroups];
#pragma unroll
  for (int group = 0; group < kGroups; ++group) {
    Values own = keys;
    own.each(
        [&](float& x, int i) { x = expert_at(i) / kGroupSize == group ? x : minus_infinity(); });
    worth[group] = take_best(own).key;
    if (kBiased) worth[group] += take_best(own).key;
  }
#pragma unroll
  for (int group = 0; group < kGroups; ++group) {
    int ahead = 0;
#pragma unroll
    for (int i = 0; i < kGroups; ++i) {
      ahead += i < group ? worth[i] >= worth[group] : worth[i] > worth[group];
    }
    keys.each([&](float& x, int i) {
      if (ahead >= kKeptGroups && expert_at(i) / kGroupSize == group) x = minus_infinity();
    });
  }
}

/// Lanes whose token does not `exist` keep their wave company, and write nothing.
DEVICE void route_token(const Params& p, i64 token, bool exists) {
  const Logit* logits = static_cast<const Logit*>(p.logits) + token * kAllExperts;
  Values keys;
  keys.each([&](float& x, int i) {
    x = expert_at(i) < kAllExperts ? widen(logits[expert_at(i)]) : minus_infinity();
  });
  // With no bias, the logits order the experts as their scores would, and never underflow.
  Values scores = scores_of(keys);
  keys.each([&](float& x, int i) {
    if (expert_at(i) >= kAllExperts) return;
    if (kBiased) x = scores.of[i] + p.routing_bias[expert_at(i)];
    x = fmaxf(x, kLowest);
  });
  if constexpr (kKeptGroups < kGroups) keep_best_groups(keys);

  int picks[kOwn] = {};
  float sum = 0;
#pragma unroll 1
  for (int pick = 1; pick <= kPicks; ++pick) {
    const int expert = take_best(keys).expert;
    scores.each([&](float x, int i) {
      if (expert_at(i) == expert) picks[i] = pick, sum += x;
    });
  }
  const float factor = kRenormalizes ? __fdiv_rn(p.scale, total(sum) + 1e-20f) : p.scale;
  scores.each([&](float x, int i) {
    if (!exists || picks[i] == 0) return;
    static_cast<Id*>(p.ids)[token * kPicks + picks[i] - 1] = expert_at(i);
    p.weights[token * kPicks + picks[i] - 1] = x * factor;
  });
}

DEVICE void route(const Params& p) {
  constexpr int kTokens = kRouteThreads / 32;
  join_kernels(p.release_next);
  for (int first = blockIdx.x * kTokens; first < p.tokens; first += gridDim.x * kTokens) {
    const int token = first + threadIdx.x / 32;
    route_token(p, min(token, p.tokens - 1), token < p.tokens);
  }
}

}  // namespace gemmsmith::moe
