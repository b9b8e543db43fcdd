#include "device/random_case.h"

#include <algorithm>
#include <optional>

#include "device/problems.h"
#include "device/random_epilogue.h"
#include "device/settings.h"
#include "harness/kinds.h"
#include "harness/product.h"
#include "util/math.h"

namespace gemmsmith::test {
namespace {

using harness::Random;

// Sizes and strides that are multiples of this suit the fast loaders, for every type.
constexpr std::int64_t kAligned = 16;
constexpr std::int64_t kMostMultiplyAdds = 300'000'000;

class Generator {
 public:
  Generator(Random& random, bool for_gpu, bool packed)
      : random_(random),
        for_gpu_(for_gpu),
        packed_(packed),
        layer_(on_hopper() && random.chance(0.25)),
        aligned_(layer_ || random.chance(0.7)) {}

  Case generate() && {
    packed_ ? choose_packing() : choose_types();
    choose_epilogue();
    choose_form();
    choose_sizes();
    choose_launch();
    choose_layouts();
    choose_options();
    return c_;
  }

 private:
  void choose_types() {
    p_.a = random_.pick({bf16, bf16, bf16, f16, f16, e4m3, e4m3, e4m3, e4m3, e5m2, int8, int8, f32,
                         tf32, e4m3fnuz});
    p_.a = multiplied(p_.a);
    if ((p_.a == e4m3 || p_.a == e5m2) && random_.chance(0.2)) p_.b = p_.a == e4m3 ? e5m2 : e4m3;
    using enum Scaling;
    if (size_of(p_.a) == 2 && takes_mixed_types() && random_.chance(0.25)) {
      p_.b = random_.pick({e4m3, e4m3, e5m2, int8});
      p_.scaling = p_.b == int8 || random_.chance(0.8) ? weight_row : none;
    }
    if (size_of(p_.a) != 1) return;
    p_.scaling = random_.pick({none, none, tensor, row, row, block, block, block, row_tensor,
                               tensor_row, block_1x128, weight_row});
    p_.fast_accum = p_.a != int8 && !harness::has_block_scales(p_.scaling) && random_.chance(0.35);
  }

  void choose_packing() {
    p_.packing = random_packing(random_);
    p_.a = random_.pick({bf16, bf16, f16, e4m3});
    using enum Scaling;
    if (p_.a == e4m3) p_.scaling = random_.pick({none, tensor, row, block_1x128, block_1x128});
  }

  void choose_epilogue() {
    const bool unscaled_int8 = p_.a == int8 && p_.scaling == Scaling::none;
    const bool written = random_.between(1, 100) <= settings().epilogues;
    if (unscaled_int8 && !written && random_.chance(0.7)) return;
    p_.d = random_.pick({bf16, bf16, f16, f32, f32});
    if (written && random_.chance(0.35)) choose_fp8_output();
    if (random_.chance(0.3)) p_.alpha = random_.pick({-1.0F, 0.37F, 2.5F});
    if (unscaled_int8 && !written) p_.alpha /= 2048;
    if (size_of(p_.d.value()) > 1 && random_.chance(layer_ ? 0.6 : 0.25))
      p_.beta = random_.pick({1.0F, -0.75F, 3.0F});
    if (random_.chance(0.25)) p_.bias = random_.pick({f32, bf16, f16});
    if (written) add_random_epilogue(random_, p_, unscaled_int8 ? 0x1p-15F : 0x1p-4F);
    if (random_.chance(0.4)) overwritten_ = harness::overwritable(p_);
  }

  void choose_fp8_output() {
    using enum Granularity;
    p_.d = random_.pick({e4m3, e4m3, e5m2, on_hopper() ? e4m3 : e4m3fnuz});
    p_.d_scaling = random_.pick({none, tensor, block_1x128, block_1x128, block_1x128});
  }

  [[nodiscard]] std::int64_t rows_per_column() const { return p_.gating == Gating::none ? 1 : 2; }

  // Each gated half has whole blocks of scales.
  [[nodiscard]] std::int64_t rows_for(std::int64_t columns) const {
    const bool whole = p_.gating == Gating::halves && p_.scaling == Scaling::block;
    return round_up(columns, whole ? harness::kScaleBlock : 1) * rows_per_column();
  }

  void choose_form() {
    using enum Form;
    p_.form = random_.pick({dense, dense, dense, dense, dense, strided, strided, pointers, groups,
                            experts, experts, masked});
    if (packed_ && (p_.form == pointers || p_.form == groups)) p_.form = experts;
    if (p_.form == dense) return;
    const std::int64_t batch = random_.between(1, random_.chance(0.85) ? 6 : 150);
    p_.batch = random_.chance(0.25) ? up_to(batch) : Range(batch);
    if (p_.batch.min == 0) setup_.batch = random_.between(1, batch);
    if (p_.form == strided && random_.chance(0.35)) p_.inner_batch = random_.between(2, 4);
    p_.gather = p_.form == experts && random_.chance(0.35);
    p_.scatter = p_.form == experts && random_.chance(0.35);
  }

  std::int64_t size() {
    switch (random_.between(0, 9)) {
      case 0:
        return random_.between(1, 9);
      case 1:
      case 2:
        return random_.between(1, 100);
      case 3:
      case 4:
        return random_.between(100, 700);
      case 5:
        return random_.between(700, 2200);
      default:
        const std::int64_t tile = random_.pick({16, 64, 128, 128, 256});
        const std::int64_t border = tile * random_.between(1, 4);
        return border + random_.pick({-1, 0, 0, 1});
    }
  }

  // Some aligned cases keep an odd size, and pad the stride.
  std::int64_t maybe_round(std::int64_t value) {
    return aligned_ && random_.chance(0.7) ? round_up(value, kAligned) : value;
  }

  void choose_sizes() {
    std::int64_t m = random_.chance(0.2) ? random_.between(1, 64) : size();
    p_.n = size();
    p_.k = random_.chance(0.02) ? 0 : size();
    if (layer_) {
      m = random_.between(200, 520);
      p_.n = random_.pick({256, 384, 512});
      p_.k = random_.pick({64, 128, 512, 1024, 1024});
    }
    const std::int64_t products = p_.form == Form::experts ? 1 : p_.batch.max * p_.inner_batch;
    // The constants stand for the elements that must be generated and compared.
    while (products * (m + 32) * (p_.n + 32) * (p_.k + 64) > kMostMultiplyAdds ||
           p_.batch.max * p_.n * p_.k > kMostMultiplyAdds / 32) {
      std::int64_t& side = *random_.pick({&m, &p_.n, &p_.k});
      side = ceil_div(side, 2);
    }
    p_.n = rows_for(maybe_round(ceil_div(p_.n, rows_per_column())));
    p_.k = maybe_round(p_.k);
    p_.m = m;
    if (p_.form == Form::groups || random_.chance(0.7)) return;
    p_.m = random_.chance(0.3) ? up_to(m) : Range(std::max<std::int64_t>(m - 20, 1), m);
    setup_.m = random_.between(std::max<std::int64_t>(p_.m.min, 1), m);
  }

  // Often nothing, and often all.
  std::int32_t part_of(std::int64_t whole) {
    const std::int64_t some = random_.between(0, whole), few = std::min<std::int64_t>(whole, 3);
    return static_cast<std::int32_t>(random_.pick<std::int64_t>({0, few, some, some, some, whole}));
  }

  void choose_launch() {
    const std::int64_t m = setup_.m.value_or(p_.m.max), batch = setup_.batch.value_or(p_.batch.max);
    auto& [ends, counts, gather, scatter] = setup_.tables;
    for (std::int64_t i = 0; i < batch; ++i) {
      if (p_.form == Form::masked) counts.push_back(part_of(m));
      if (p_.form == Form::experts) ends.push_back(part_of(m));
      if (p_.form == Form::groups) setup_.groups.push_back(group());
    }
    std::ranges::sort(ends);
    if (!ends.empty() && random_.chance(0.7)) ends.back() = static_cast<std::int32_t>(m);
    if (p_.gather) setup_.gather_rows = random_.between(1, 2 * m);
    if (p_.scatter) setup_.scatter_rows = random_.between(m, 2 * m);
    if (p_.form == Form::masked || p_.form == Form::groups) setup_.expected_m = part_of(m);
    setup_.seed = random_.next();
  }

  Group group() {
    const auto side = [&](std::int64_t most) {
      return std::min(most, maybe_round(random_.chance(0.4) ? most : part_of(most)));
    };
    return {.m = side(p_.m.max), .n = rows_for(side(p_.n / rows_per_column())), .k = side(p_.k)};
  }

  std::int64_t padded(std::int64_t length) {
    if (!aligned_) return length + random_.between(1, 9);
    return round_up(length, kAligned) + kAligned * random_.between(0, 2);
  }

  std::int64_t stride(std::int64_t length) {
    const bool must_pad = aligned_ && length % kAligned != 0;
    return must_pad || random_.chance(0.25) ? padded(length) : 0;
  }

  // The operand with no gaps, as large as any launch may make it.
  harness::Matrix packed(Slot role) const {
    const harness::Setup largest{.gather_rows = std::max(setup_.gather_rows, p_.m.max),
                                 .scatter_rows = std::max(setup_.scatter_rows, p_.m.max)};
    const Problem problem = validate(p_);
    return harness::place(problem, harness::complete(problem, largest), role).of(0);
  }

  void choose_batch_strides(Slot role, Layout& layout, const harness::Matrix& matrix) {
    const bool writes = harness::is_output(p_, role), two_levels = p_.inner_batch > 1;
    const std::int64_t whole = matrix.stored_rows() * std::max(layout.stride, matrix.stride);
    if (random_.chance(0.6)) return;
    if (!writes && random_.chance(0.4)) {
      (two_levels && random_.chance(0.5) ? layout.inner_stride : layout.batch_stride) = 0;
      return;
    }
    // Products lie apart, or side by side within each row as attention heads do.
    const bool side_by_side = random_.chance(0.3);
    const std::int64_t step = padded(side_by_side ? matrix.stored_length() : whole);
    if (two_levels) layout.inner_stride = step;
    const bool implied = two_levels && random_.chance(0.5);
    if (!implied) layout.batch_stride = step * p_.inner_batch;
    if (side_by_side) layout.stride = step * p_.inner_batch * (implied ? 1 : p_.batch.max);
  }

  void choose_layout(Slot role, Layout& layout) {
    if (!harness::uses(p_, role)) return;
    const bool is_scale = role == Role::scale_a || role == Role::scale_b || role == Role::scale_d;
    const bool of_expert = role == Role::b || role == Role::scale_b || role == Role::bias ||
                           (role >= Role::named && !harness::follows_d(p_, role));
    if (role == Role::b && packed_) {
      if (p_.form != Form::dense && random_.chance(0.2)) layout.batch_stride = 0;
      return;
    }
    if (role == Role::b || (role == Role::a && p_.form != Form::experts && !packed_)) {
      layout.transposed = random_.chance(size_of(p_.a) == 2 ? 0.3 : 0.12);
    } else if (is_scale && (role == Role::scale_d || harness::has_block_scales(p_.scaling))) {
      layout.transposed = random_.chance(0.4);
    }
    if (random_.chance(aligned_ ? 0.025 : 0.2))
      setup_.misalign[role] = random_.pick({1, 2, 3, 4, 8});
    if (p_.form == Form::groups) return;

    const harness::Matrix matrix = packed(role);
    const bool is_vector = role >= Role::named && matrix.columns == 1;
    if (role != Role::bias && ((!is_scale && !is_vector) || random_.chance(0.15))) {
      layout.stride = stride(matrix.stored_length());
    }
    if (p_.form == Form::strided || p_.form == Form::masked ||
        (p_.form == Form::experts && of_expert)) {
      choose_batch_strides(role, layout, matrix);
    }
  }

  void choose_or_share_layout(Slot role, Layout& layout) {
    if (role != overwritten_) return choose_layout(role, layout);
    layout = p_.d_layout;
    setup_.in_place = true;
  }

  void choose_layouts() {
    choose_layout(Role::a, p_.a_layout);
    choose_layout(Role::b, p_.b_layout);
    choose_layout(Role::d, p_.d_layout);
    choose_layout(Role::scale_a, p_.scale_a_layout);
    choose_layout(Role::scale_b, p_.scale_b_layout);
    choose_layout(Role::bias, p_.bias_layout);
    choose_layout(Role::scale_d, p_.scale_d_layout);
    choose_or_share_layout(Role::c, p_.c_layout);
    for (std::size_t i = 0; i < p_.operands.size(); ++i) {
      choose_or_share_layout(harness::named_role(i), p_.operands[i].layout);
    }
    for (Group& g : setup_.groups) {
      g.a_stride = stride(p_.a_layout.transposed ? g.m : g.k);
      g.b_stride = stride(p_.b_layout.transposed ? g.n : g.k);
      g.c_stride = stride(g.n / rows_per_column());
      // A group's named operands have no gaps.
      if (overwritten_ < Role::named) g.d_stride = stride(g.n / rows_per_column());
    }
  }

  void choose_options() {
    Options& options = c_.options;
    options.static_weights = random_.chance(0.4);
    options.dependent_launch = random_.chance(0.8);
    options.batch_invariant = random_.chance(0.08);
    // With few multiprocessors, a persistent block loops over many tiles of a small problem.
    const std::int64_t few = random_.between(1, layer_ ? 3 : 8);
    const int workers = layer_ || random_.chance(0.45) ? static_cast<int>(few) : 0;
    (for_gpu_ ? options.max_sms : options.max_threads) = workers;
  }

  Random& random_;
  bool for_gpu_, packed_;
  /// Like a model's layer, of round sizes and often with a residual, with many tiles to a block.
  /// Only such a case takes several of Hopper's fast paths at once.
  bool layer_;
  bool aligned_;
  std::optional<Slot> overwritten_;
  Case c_;
  Problem& p_ = c_.problem;
  harness::Setup& setup_ = c_.setup;
};

}  // namespace

Case random_case(Random& random, bool for_gpu, bool packed) {
  return Generator(random, for_gpu, packed).generate();
}

Packing random_packing(Random& random) {
  if (random.chance(0.3)) return random.pick({kMxfp4, kNvfp4});
  const Code code =
      random.pick({Code::int4, Code::int4, Code::int4, Code::int8, Code::e4m3, Code::e5m2});
  return {code, random.pick({32, 64, 128}), static_cast<ScaleType>(random.between(0, 4)),
          code == Code::int4 && random.chance(0.5)};
}

Schedule random_constraints(Random& random, const Problem& problem, bool for_gpu) {
  Schedule s;
  if (!for_gpu) {
    if (random.chance(0.6)) {
      s.tile = {random.pick({24, 48, 96, 168}), random.pick({64, 192, 384}),
                random.pick({128, 256})};
    }
    return s;
  }
  // Hopper leaves some packed weights to the `mma` family.
  if (!on_hopper() || (problem.packing && random.chance(0.3))) {
    if (random.chance(0.4)) s.persistent = random.chance(0.6);
    if (random.chance(0.3)) s.split_k = random.pick({1, 2, 3, 4, 8});
    if (random.chance(0.3)) s.stages = random.pick({1, 2, 2, 3, 5});
    if (random.chance(0.25)) {
      s.tile = {random.pick({16, 24, 48, 64, 80, 128, 256}),
                random.pick({16, 48, 80, 128, 160, 256}),
                random.pick({1, 1, 3}) * s.split_k.value_or(1) * 128 /
                    (problem.packing ? 1 : size_of(problem.a))};
    }
    return s;
  }
  if (random.chance(0.3)) s.tma = random.chance(0.6);
  if (random.chance(0.3)) s.persistent = random.chance(0.6);
  if (random.chance(0.3)) s.swap = random.chance(0.5);
  if (random.chance(0.12)) s.device_maps = random.chance(0.8);
  if (random.chance(0.25)) s.cluster = random.pick({1, 2, 2, 2, 4});
  if (s.cluster > 1 && random.chance(0.5)) s.cluster_axis = random.pick({Axis::m, Axis::n});
  if (random.chance(0.3)) s.split_k = random.pick({1, 1, 2, 3, 4, 8});
  if (random.chance(0.3)) s.stages = random.pick({1, 2, 2, 3, 4, 5});
  if (random.chance(0.2)) {
    s.tile = {random.pick({8, 24, 64, 64, 128, 128, 128, 192, 256}),
              random.pick({16, 40, 64, 128, 128, 192, 256}),
              problem.packing ? 128 : 128 / size_of(problem.a)};
  }
  return s;
}

}  // namespace gemmsmith::test
