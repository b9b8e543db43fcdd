// The forms of many products against each other, on equal work.
#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "bench/driver.h"
#include "core/math.h"
#include "figures/comparison.h"
#include "harness/random.h"

namespace gemmsmith::bench {
namespace {

// Launches `gemm`, which is for one product, on each of the batch's.
Contender one_by_one(std::string name, const Gemm& gemm, const Inputs& inputs,
                     const std::function<void(const Part&, Stream)>& spread) {
  std::vector<std::vector<Group>> sets(inputs->size());
  for (std::size_t i = 0; i < sets.size(); ++i) sets[i] = inputs->products(i);
  const auto launch = [=](std::size_t set, Stream stream) {
    const auto part = [&](int i, Stream on) {
      const Group& product = sets[set][i];
      gemm.launch({.a = product.a, .b = product.b, .d = product.d}, on);
    };
    spread(part, stream);
  };
  return {std::move(name), [=] { return std::vector<Variant>{{inputs, launch}}; }};
}

// Expert i gets a share that falls as 1 / (i + 8), so the busiest has 5 times the idlest's rows.
std::vector<std::int32_t> route(std::int64_t rows, int experts) {
  std::vector<double> shares(experts);
  double total = 0;
  for (int i = 0; i < experts; ++i) shares[i] = total += 1.0 / (i + 8);
  harness::Random random{1};
  std::vector<std::int32_t> counts(experts);
  for (std::int64_t row = 0; row < rows; ++row) {
    ++counts[std::ranges::lower_bound(shares, random.real() * total) - shares.begin()];
  }
  return counts;
}

void show_experts(Comparison& c, Type type, std::int64_t rows) {
  constexpr int kExperts = 32;
  const std::vector<std::int32_t> counts = route(rows, kExperts);
  std::vector<std::int32_t> ends(kExperts);
  std::partial_sum(counts.begin(), counts.end(), ends.begin());

  const Problem packed{.m = rows,
                       .n = c.sized(2048),
                       .k = c.sized(2048),
                       .a = type,
                       .scaling = type == e4m3 ? Scaling::block : Scaling::none,
                       .form = Form::experts,
                       .batch = kExperts};
  Problem masked = packed, gathered = packed, scattered = packed;
  masked.form = Form::masked;
  masked.m = round_up(std::ranges::max(counts), 128);
  gathered.gather = scattered.scatter = true;
  const Options options{.static_weights = true};
  const harness::Setup by_ends{.tables = {.ends = ends}};
  const harness::Setup by_counts{.expected_m = rows / kExperts, .tables = {.counts = counts}};
  c.show(fmt::format("{} {} experts, n {}, k {}, {} rows ({} to {} each)", kExperts, name(type),
                     packed.n, packed.k, rows, std::ranges::min(counts), std::ranges::max(counts)),
         c.enter({{"packed", packed, options, by_ends},
                  {"masked", masked, options, by_counts},
                  {"gathered", gathered, options, by_ends},
                  {"scattered", scattered, options, by_ends}}));
}

void show_groups(Comparison& c, int count, Range sides, std::int64_t step) {
  harness::Random random{1};
  const auto side = [&] { return step * random.between(sides.min / step, sides.max / step); };
  harness::Setup setup{.expected_m = (sides.min + sides.max) / 2};
  for (int i = 0; i < count; ++i) setup.groups.push_back({.m = side(), .n = side(), .k = side()});
  const Problem problem{
      .m = sides.max, .n = sides.max, .k = sides.max, .form = Form::groups, .batch = count};
  std::vector<Contender> field = c.enter({{"groups", problem, {}, setup}});
  // For a like comparison, if cuBLAS's call cannot be captured.
  field.push_back(ours("groups", c.first().gemm, c.first().inputs, true));
  c.show_beside_peers(
      fmt::format("{} bf16 groups, each of m, n and k from {} to {}", count, sides.min, sides.max),
      field);
}

}  // namespace

void compare_streams(Comparison& c) {
  constexpr int kCount = 16;
  const std::int64_t side = c.sized(256);
  const auto of = [side](Form form, std::int64_t m) {
    return Problem{.m = m, .n = side, .k = side, .a = int8, .form = form, .batch = kCount};
  };
  std::vector<Contender> field = c.enter({{"strided", of(Form::strided, side)},
                                          {"pointers", of(Form::pointers, side)},
                                          {"groups", of(Form::groups, side)},
                                          {"experts", of(Form::experts, kCount * side)},
                                          {"masked", of(Form::masked, side)}});
  const Gemm single = c.context().compile({.m = side, .n = side, .k = side, .a = int8});
  const Inputs inputs = c.first().inputs;
  field.push_back(one_by_one("separate launches", single, inputs, [](const Part& part, Stream on) {
    for (int i = 0; i < kCount; ++i) part(i, on);
  }));
  if (c.device().is_gpu()) {
    field.push_back(one_by_one("16 streams", single, inputs, fan_out(c.device(), kCount)));
  }
  c.show_beside_peers(fmt::format("{} int8 products of {} cubed", kCount, side), field);
}

void compare_pointers(Comparison& c) {
  for (const auto& [count, full_side] : {std::pair{512, 64}, {256, 256}, {16, 1024}}) {
    const std::int64_t side = c.sized(full_side);
    const Problem strided{.m = side, .n = side, .k = side, .form = Form::strided, .batch = count};
    Problem pointers = strided;
    pointers.form = Form::pointers;
    c.show(fmt::format("{} bf16 products of {} cubed", count, side),
           c.enter({{"strided", strided}, {"pointers", pointers}}));
  }
}

void compare_experts(Comparison& c) {
  for (const Type type : {bf16, e4m3}) {
    for (const std::int64_t rows : {256, 8192}) show_experts(c, type, c.sized(rows));
  }
}

void compare_groups(Comparison& c) {
  show_groups(c, 64, {c.sized(32), c.sized(256)}, c.sized(16));
  show_groups(c, 16, {c.sized(512), c.sized(2048)}, c.sized(128));
}

}  // namespace gemmsmith::bench
