#include "harness/moe_reference.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numeric>

#include "harness/estimate.h"
#include "harness/image.h"
#include "harness/product_reference.h"
#include "harness/random_weights.h"

namespace gemmsmith::harness {
namespace {

using R = MoeRole;
using Estimates = std::vector<Estimate>;

constexpr double kUlp = 0x1p-23;

Estimate between(double low, double high) { return {(low + high) / 2, std::abs(high - low) / 2}; }

// Most values round one way wherever they lie within their bound, which then shrinks to nothing.
Estimate rounded_to(Type type, Estimate x) {
  return between(exactly(type, x.value - x.error).want, exactly(type, x.value + x.error).want);
}

// What a product reads of `x`, which shares one scale.
void quantize(const MoeProblem& p, std::span<Estimate> x, std::optional<double> given) {
  const Type type = p.a.value();
  const auto scale_at = [&](int side) {
    double top = 0;
    for (const auto& [value, error] : x) top = std::max(top, std::abs(value) + side * error);
    const float scale =
        std::max(static_cast<float>(top) / static_cast<float>(largest(type)), FLT_MIN);
    return static_cast<float>(given.value_or(p.power_of_two ? next_power_of_two(scale) : scale));
  };
  const float least = scale_at(-1), most = scale_at(1);
  for (Estimate& element : x) {
    const auto code = [&](int side) {
      const auto value = static_cast<float>(element.value + side * element.error);
      return exactly(type, value * (1 / (side * value > 0 ? least : most))).want;
    };
    element = apply(Op::multiply, between(code(-1), code(1)), between(least, most));
  }
}

// One expert's up or down.
class Weights {
 public:
  Weights(const Workload& workload, Slot slot, std::int64_t expert)
      : workload_(workload),
        p_(product_by(workload.problem<MoeProblem>(), slot)),
        slot_(slot),
        expert_(expert) {}

  // With its bias. `weight` multiplies x.
  [[nodiscard]] Estimates times(Estimates x, Estimate weight = {1}) const {
    if (size_of(p_.a) == 1) quantize_input(x);
    const Slot of_bias = slot_ == R::up ? R::bias_up : R::bias_down;
    const std::vector<double> bias =
        workload_.has(of_bias) ? input_row(workload_, of_bias, expert_) : std::vector<double>(p_.n);
    Estimates y(p_.n);
    for (std::int64_t i = 0; i < p_.n; ++i) {
      y[i] = apply(Op::add, apply(Op::multiply, dot(x, row(i)), weight), {bias[i]});
    }
    return y;
  }

 private:
  void quantize_input(Estimates& x) const {
    const Slot slot = slot_ == R::up ? R::scale_x : R::scale_h;
    std::optional<double> given;
    if (workload_.has(slot)) given = input_row(workload_, slot, 0).front();
    const std::int64_t run = std::min(columns_per_scale(granularity_a(p_.scaling)), p_.k);
    for (std::int64_t k = 0; k < p_.k; k += run) {
      quantize(workload_.problem<MoeProblem>(), std::span(x).subspan(k, std::min(run, p_.k - k)),
               given);
    }
  }

  [[nodiscard]] std::vector<double> row(std::int64_t i) const {
    if (p_.packing) {
      std::vector<double> values(p_.k);
      const std::int64_t matrix = workload_.placement(slot_).index(expert_);
      RandomWeights(*p_.packing, row_random(workload_.setup().seed, slot_, matrix, 0))
          .read(i, 0, values);
      return values;
    }
    std::vector<double> values = input_row(workload_, slot_, i, expert_);
    if (p_.scaling == Scaling::none) return values;
    const Granularity covers = granularity_b(p_.scaling);
    const std::vector<double> scales =
        input_row(workload_, slot_ == R::up ? R::scale_up : R::scale_down,
                  i / rows_per_scale(covers), expert_);
    for (std::int64_t k = 0; k < p_.k; ++k) values[k] *= scales[k / columns_per_scale(covers)];
    return values;
  }

  // The errors of x have nothing to do with the signs of the weights, so they add up as a random
  // walk does. The worst case would hide real faults.
  [[nodiscard]] Estimate dot(const Estimates& x, const std::vector<double>& weights) const {
    Sum sum;
    double errors = 0, squares = 0;
    for (std::int64_t first = 0; first < p_.k; first += kScaleBlock) {
      Block block{.terms = std::min(kScaleBlock, p_.k - first)};
      double top_x = 0, top_weight = 0;
      for (std::int64_t k = first; k < first + block.terms; ++k) {
        const double term = x[k].value * weights[k], error = x[k].error * std::abs(weights[k]);
        block.sum += term;
        block.magnitude += std::abs(term);
        top_x = std::max(top_x, std::abs(x[k].value));
        top_weight = std::max(top_weight, std::abs(weights[k]));
        errors += error;
        squares += error * error;
      }
      block.top = top_x * top_weight;
      sum.add(block);
    }
    return {sum.value(),
            sum.error(arithmetic_of(p_, workload_)) + std::min(errors, 6 * std::sqrt(squares))};
  }

  const Workload& workload_;
  Problem p_;
  Slot slot_;
  std::int64_t expert_;
};

Estimates activated(const MoeProblem& p, const Estimates& sums) {
  const Expression activation = parse_expression(p.activation);
  Estimates h(p.width), symbols, scratch;
  for (std::int64_t j = 0; j < p.width; ++j) {
    symbols.clear();
    for (const Symbol& x : activation.symbols) {
      const int up = x.name == "up" ? 1 : 0;
      symbols.push_back(sums[p.gating == Gating::interleaved ? 2 * j + up : up * p.width + j]);
    }
    h[j] = rounded_to(p.x, evaluate(activation, symbols, scratch));
  }
  return h;
}

std::optional<std::int64_t> local_expert(const Workload& workload, double id) {
  if (workload.has(R::expert_map)) {
    const std::vector<double> map = input_row(workload, R::expert_map, 0);
    id = id >= 0 && id < static_cast<double>(map.size()) ? map[static_cast<std::size_t>(id)] : -1;
  }
  if (id < 0 || id >= static_cast<double>(workload.problem<MoeProblem>().experts)) return {};
  return static_cast<std::int64_t>(id);
}

// The indices of the `count` highest keys, highest first. `margin` falls to the least gap that
// decided something.
std::vector<int> best_of(std::span<const double> keys, std::int64_t count, double& margin) {
  std::vector<int> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](int i) { return keys[i]; });
  for (std::int64_t i = 0; i < count && i + 1 < std::ssize(keys); ++i) {
    margin = std::min(margin, keys[order[i]] - keys[order[i + 1]]);
  }
  order.resize(count);
  return order;
}

void keep_best_groups(const Routing& r, std::vector<double>& keys, double& margin) {
  const std::size_t size = keys.size() / r.groups;
  std::vector<double> worth(r.groups), kept(keys.size(), -HUGE_VAL);
  for (std::size_t group = 0; group < worth.size(); ++group) {
    const auto own = std::span(keys).subspan(group * size, size);
    double ignored = 0;
    for (const int i : best_of(own, r.bias ? 2 : 1, ignored)) worth[group] += own[i];
  }
  for (const int group : best_of(worth, r.kept_groups, margin)) {
    std::copy_n(&keys[group * size], size, &kept[group * size]);
  }
  keys = kept;
}

}  // namespace

Problem product_by(const MoeProblem& p, Slot weights) {
  const bool is_up = weights == R::up;
  const std::int64_t up_rows = p.gating == Gating::none ? p.width : 2 * p.width;
  return {.n = is_up ? up_rows : p.hidden,
          .k = is_up ? p.hidden : p.width,
          .a = p.a.value(),
          .b = p.b,
          .packing = is_up ? p.up_packing : p.down_packing,
          .scaling = p.scaling,
          .fast_accum = p.fast_accum,
          .b_layout = is_up ? p.up_layout : p.down_layout};
}

Picks expected_picks(const Workload& workload, std::int64_t token) {
  const auto& p = workload.problem<MoeProblem>();
  const Routing& r = p.routing.value();
  std::vector<double> keys = input_row(workload, R::logits, token), scores = keys;
  const bool is_softmax = r.scoring == Scoring::softmax;
  const double top = std::ranges::max(keys);
  for (double& x : scores) x = is_softmax ? std::exp(x - top) : 1 / (1 + std::exp(-x));
  const double all = is_softmax ? std::reduce(scores.begin(), scores.end()) : 1;
  for (double& x : scores) x /= all;
  if (r.bias) {
    std::ranges::transform(scores, input_row(workload, R::routing_bias, 0), keys.begin(),
                           std::plus());
  }

  double margin = 1, sum = 0;
  if (r.kept_groups < r.groups) keep_best_groups(r, keys, margin);
  const std::vector<int> ids = best_of(keys, p.picks, margin);
  for (const int id : ids) sum += scores[id];
  // FP32 may order close scores either way.
  const double doubt = r.bias && margin < 32 * kUlp ? DBL_MAX : 0;
  Picks picks;
  for (const int id : ids) {
    const double weight = scores[id] * r.scale / (r.renormalize ? sum : 1);
    picks.ids.push_back({static_cast<double>(id), doubt});
    picks.weights.push_back({weight, std::max(128 * kUlp * std::abs(weight) + FLT_MIN, doubt)});
  }
  return picks;
}

std::vector<Expected> expected_y(const Workload& workload, std::int64_t token,
                                 std::span<const double> ids, std::span<const double> weights) {
  const auto& p = workload.problem<MoeProblem>();
  const auto row_of = [&](Slot slot) {
    Estimates row;
    for (const double value : input_row(workload, slot, token)) row.push_back({value});
    return row;
  };
  Estimates y(p.hidden);
  const auto add = [&](const Estimates& row, double weight) {
    std::ranges::transform(y, row, y.begin(), [&](Estimate sum, Estimate x) {
      return apply(Op::add, sum, apply(Op::multiply, rounded_to(p.x, x), {weight}));
    });
  };
  for (std::size_t pick = 0; pick < ids.size(); ++pick) {
    const std::optional<std::int64_t> expert = local_expert(workload, ids[pick]);
    if (!expert) continue;
    const double before = p.weighs_input ? weights[pick] : 1;
    const Estimates h =
        activated(p, Weights(workload, R::up, *expert).times(row_of(R::x), {before}));
    add(Weights(workload, R::down, *expert).times(h), p.weighs_input ? 1 : weights[pick]);
  }
  if (p.shared) add(row_of(R::shared), 1);

  std::vector<Expected> expected;
  for (const Estimate& sum : y) {
    const auto [value, error] = stored_as(p.x, sum, 1);
    expected.push_back({value, error});
  }
  return expected;
}

}  // namespace gemmsmith::harness
