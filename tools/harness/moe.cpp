// The tensors of a layer of experts, and their check.
#include <algorithm>
#include <cmath>
#include <functional>

#include "harness/kinds.h"
#include "harness/moe_reference.h"
#include "harness/random_weights.h"
#include "util/fail.h"

namespace gemmsmith::harness {
namespace {

using R = MoeRole;

std::int64_t routed_experts(const MoeProblem& p) {
  return p.all_experts > 0 ? p.all_experts : p.experts;
}

// The weights that a slot is, or belongs to.
Slot weights_of(Slot slot) {
  return slot == R::up || slot == R::scale_up || slot == R::bias_up ? R::up : R::down;
}

// What `draw` gives, times `factor`.
Draw times(double factor, Type type, const Draw& draw) {
  return [=](std::span<std::byte> row, Random random) {
    draw(row, random);
    std::vector<double> values = decode_all(type, row);
    for (double& x : values) x *= factor;
    std::ranges::copy(encode_all(type, values), row.begin());
  };
}

// They differ, as far as there are enough experts.
void draw_ids(const MoeProblem& p, std::span<std::byte> row, Random random) {
  std::vector<double> ids;
  while (std::ssize(ids) < p.picks) {
    const auto id = static_cast<double>(random.between(0, routed_experts(p) - 1));
    if (std::ranges::count(ids, id) == 0 || std::ssize(ids) >= routed_experts(p)) ids.push_back(id);
  }
  std::ranges::copy(encode_all(p.ids, ids), row.begin());
}

void draw_map(const MoeProblem& p, std::span<std::byte> row, Random random) {
  const std::int64_t shift = random.between(0, p.all_experts);
  for (std::int64_t id = 0; id < p.all_experts; ++id) {
    const std::int64_t local = (id + shift) % p.all_experts;
    encode(int32, local < p.experts ? static_cast<double>(local) : -1, &row[4 * id]);
  }
}

}  // namespace

Setup complete(const MoeProblem& p, Setup setup) {
  if (p.up_packing && (setup.values.contains(R::up) || setup.values.contains(R::down))) {
    reject("up or down is given, but packed experts can only be random here. Leave them out.");
  }
  setup.m = setup.m.value_or(p.m.max);
  for (const auto& [result, input] : setup.overwrites)
    setup.misalign[result] = setup.misalign[input];
  return setup;
}

Placement place(const MoeProblem& p, const Setup& setup, Slot slot) {
  const auto matrix = [&](Type type, std::int64_t rows, std::int64_t columns,
                          const Layout& layout = {}, std::int64_t count = 1) {
    return place_strided(setup, slot, type, rows, columns, layout, count);
  };
  const std::int64_t m = setup.m.value();
  const Problem b = product_by(p, weights_of(slot));
  const Granularity covers = granularity_b(p.scaling);
  switch (slot) {
    case R::x:
      return matrix(p.x, m, p.hidden, p.x_layout);
    case R::y:
    case R::shared:
      return matrix(p.x, m, p.hidden, p.y_layout);
    case R::up:
    case R::down:
      if (b.packing)
        return matrix(int8, 1, packed_bytes(*b.packing, b.n, b.k), b.b_layout, p.experts);
      return matrix(b.b.value(), b.n, b.k, b.b_layout, p.experts);
    case R::scale_up:
    case R::scale_down:
      return matrix(f32, count_scales(b.n, rows_per_scale(covers)),
                    count_scales(b.k, columns_per_scale(covers)), {}, p.experts);
    case R::bias_up:
    case R::bias_down:
      return matrix(p.bias.value(), p.experts, b.n);
    case R::ids:
    case R::weights:
      return matrix(slot == R::ids ? p.ids : f32, m, p.picks);
    case R::expert_map:
      return matrix(int32, 1, p.all_experts);
    case R::logits:
      return matrix(p.routing.value().logits, m, routed_experts(p));
    default:
      return matrix(f32, 1, slot == R::routing_bias ? routed_experts(p) : 1);
  }
}

// x is small, so that its sums lie where an activation bends.
Drawing drawing(const MoeProblem& p, const Workload& workload, Slot slot) {
  const Type type = workload.placement(slot).type;
  const double small = 1 / std::sqrt(static_cast<double>(p.hidden));
  const Draw normal = std::bind_front(fill_normal, type),
             scales = std::bind_front(fill_scales, int8);
  // Any of these may become y.
  if (slot == R::x) return {kOutputPoison, times(small, type, normal)};
  if (slot == R::shared) return {kOutputPoison};

  Drawing how{input_poison(type)};
  if ((slot == R::up || slot == R::down) && p.up_packing) {
    how.draw = std::bind_front(fill_packed, product_by(p, slot));
  }
  if (slot == R::scale_up || slot == R::scale_down)
    how.draw = std::bind_front(fill_scales, p.b.value());
  if (slot == R::scale_x) how.draw = times(small, f32, scales);
  if (slot == R::scale_h) how.draw = scales;
  if (slot == R::ids) how.draw = std::bind_front(draw_ids, p);
  if (slot == R::expert_map) how.draw = std::bind_front(draw_map, p);
  if (slot == R::routing_bias) how.draw = times(0.1, f32, normal);
  return how;
}

Junk junk(const MoeProblem& /*problem*/, const Setup& /*setup*/) { return {kOutputPoison, 16}; }

std::vector<Pass> passes(const MoeProblem& p, const Workload& workload) {
  const auto real = [](std::int64_t x) { return static_cast<double>(x); };
  const auto bytes_of = [&](Slot slot) {
    return real(workload.info(slot).span() * size_of(workload.info(slot).type));
  };
  const double all = real(routed_experts(p)), pairs = real(workload.setup().m.value() * p.picks);
  const double visited = 1 - std::pow(1 - 1 / all, pairs);
  const double weights = real((product_by(p, R::up).n + p.width) * p.hidden);
  return {{R::y, workload.slots(), 2 * pairs * real(p.experts) / all * weights,
           visited * (bytes_of(R::up) + bytes_of(R::down)) + bytes_of(R::x) + bytes_of(R::y)}};
}

// y must follow from the ids and weights that the routing wrote.
Report check(const MoeProblem& p, const Workload& workload, Slot /*result*/, double budget) {
  for (const Slot slot : {R::ids, R::weights}) {
    if (!p.routing) break;
    Report report = compare_rows(workload, slot, budget / 64, [&](std::int64_t token) {
      const Picks picks = expected_picks(workload, token);
      return slot == R::ids ? picks.ids : picks.weights;
    });
    report.subject = workload.info(slot).name;
    if (!report.ok()) return report;
  }
  const std::vector<double> ids = decode_all(p.ids, workload.read(R::ids));
  const std::vector<double> weights = decode_all(f32, workload.read(R::weights));
  const double dearer = std::max(static_cast<double>(p.picks * p.width) / 8, 1.0);
  return compare_rows(workload, R::y, budget / dearer, [&](std::int64_t token) {
    const auto own = [&](std::span<const double> all) {
      return all.subspan(token * p.picks, p.picks);
    };
    return expected_y(workload, token, own(ids), own(weights));
  });
}

}  // namespace gemmsmith::harness
