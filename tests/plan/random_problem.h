// Valid problems of every kind, for property tests of the planner and the emitter.
#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <initializer_list>
#include <random>
#include <string>

#include "core/matmul.h"
#include "gemmsmith/fields.h"
#include "plan/hopper/spec.h"

namespace gemmsmith::test {

class ProblemSource {
 public:
  /// `mixes` is for the targets that take a B narrower than A.
  explicit ProblemSource(std::uint64_t seed, bool mixes = true) : engine_(seed), mixes_(mixes) {}

  std::uint64_t below(std::uint64_t bound) { return engine_() % bound; }
  bool one_in(std::uint64_t odds) { return below(odds) == 0; }
  template <class T>
  T any_of(std::initializer_list<T> values) {
    return values.begin()[below(values.size())];
  }
  template <class Enum>
  Enum any() {
    return static_cast<Enum>(below(names_of<Enum>().size()));
  }

  Problem problem() {
    Problem p{.m = one_in(2) ? Range(size()) : up_to(size()), .n = size(), .k = size()};
    p.a = any_of({bf16, bf16, f16, e4m3, e4m3, e4m3, e5m2, int8, tf32, f32});
    if (is_fp8(p.a) && one_in(4)) p.b = any_of({e4m3, e5m2});
    if (size_of(p.a) == 1) p.scaling = any<Scaling>();
    if (mixes_ && size_of(p.a) == 2 && one_in(4)) {
      p.b = any_of({e4m3, e5m2, int8});
      p.scaling = Scaling::weight_row;
    }
    p.fast_accum = is_fp8(p.a) && !scales_of(granularity_b(p.scaling)).are_blocks() && one_in(3);
    if (one_in(3)) {
      p.d = any_of({f32, bf16, f16});
      p.alpha = any_of({1.0F, 0.5F});
      p.beta = any_of({0.0F, 0.0F, 2.0F});
      if (one_in(2)) p.bias = any_of({f32, bf16, f16});
    }
    if (one_in(2)) p.form = any<Form>();
    if (p.form != Form::dense) p.batch = any_of<std::int64_t>({1, 3, 64});
    p.gather = p.form == Form::experts && one_in(3);
    p.scatter = p.form == Form::experts && one_in(3);
    p.a_layout.transposed = p.form != Form::experts && one_in(6);
    p.b_layout.transposed = one_in(6);
    if (one_in(3)) add_epilogue(p);
    return validate(p);
  }

  Problem packed_problem() {
    Problem p = problem();
    while (p.form == Form::pointers || p.form == Form::groups || p.d == int32) p = problem();
    const Code code = one_in(2) ? any_of({Code::int4, Code::e2m1}) : any<Code>();
    p.packing = {code, any_of({32, 64, 128}), any<ScaleType>(), code == Code::int4 && one_in(2)};
    if (code == Code::e2m1) {
      p.packing = any_of<Packing>({{code, 32, ScaleType::e8m0}, {code, 16, ScaleType::e4m3}});
    }
    p.a = any_of({bf16, bf16, f16, e4m3});
    p.b.reset();
    p.scaling = p.a == e4m3 ? any_of({Scaling::row, Scaling::block_1x128}) : Scaling::none;
    p.fast_accum = p.a_layout.transposed = p.b_layout.transposed = false;
    return validate(p);
  }

  Options options() {
    Options options{.batch_invariant = one_in(6), .max_sms = one_in(6) ? any_of({1, 7, 100}) : 0};
    if (one_in(5)) options.schedule.tma = false;
    if (!options.schedule.tma && one_in(5)) options.schedule.device_maps = true;
    return options;
  }

 private:
  void add_epilogue(Problem& p) {
    p.alpha = 1;
    p.beta = 0;
    p.bias.reset();
    p.gating = any_of({Gating::none, Gating::none, Gating::halves, Gating::interleaved});
    if (p.gating != Gating::none) p.n += p.n % 2;
    if (p.gating == Gating::halves && p.scaling == Scaling::block) p.n = (p.n / 256 + 1) * 256;
    p.epilogue = p.gating != Gating::none ? "silu(gate) * up" : "acc";
    for (int i = 0, count = static_cast<int>(below(4)); i < count; ++i) {
      p.operands.push_back({fmt::format("x{}", i), any_of({f32, bf16, f16})});
      p.epilogue =
          fmt::format("{}({} {} x{}{})", any_of({"", "", "gelu", "tanh", "relu"}), p.epilogue,
                      any_of({'+', '+', '*', '/'}), i, any_of({"", "[m]", "[n]", "[m,n]"}));
    }
    if (one_in(2)) return;
    p.d = any_of({e4m3, e5m2});
    p.d_scaling = any_of({Granularity::none, Granularity::tensor, Granularity::block_1x128});
  }

  std::int64_t size() {
    const auto drawn = static_cast<std::int64_t>(below(any_of({40, 300, 5000, 20000})));
    return one_in(5) ? drawn : (drawn / 64 + 1) * 64;
  }

  std::mt19937_64 engine_;
  bool mixes_;
};

inline std::string label(const Matmul& p, const hopper::KernelSpec& s) {
  const hopper::Choice& c = s.choice;
  return fmt::format(
      "{} {}x{}x{} {}>{} scale_rows={} fast={:d} beta={} bias={:d} gather={:d} scatter={:d} "
      "transposed={:d}{:d} | "
      "{}x{}x{} stages={} cluster={} split={} swap={:d} persistent={:d} loads={},{} scratch={} "
      "held={} "
      "registers={}/{} blocks={} nodes={} {} d_block={}",
      name(p.form), p.m.max, p.n, p.k, name(p.a.type), name(p.d.type), p.b.scales.rows,
      p.fast_accum, p.beta, p.bias.present, p.gather, p.scatter, s.a.transposed, s.b.transposed,
      c.tile.m, c.tile.n, c.tile.k, c.stages, c.cluster, c.split_k, c.swap, c.persistent,
      static_cast<int>(s.a.load), static_cast<int>(s.b.load), s.scratch, s.held_subtiles,
      s.registers, s.producer_registers, s.blocks_per_sm, p.formula.nodes.size(), name(p.gating),
      p.d.scales.columns);
}

/// With its types filled in, and a k that is a multiple of 8.
inline NormProblem random_norm(ProblemSource& source) {
  NormProblem p{.k = source.any_of({128, 1000, 2560, 4096, 7168, 16384, 40000}),
                .x = source.any_of({bf16, bf16, f16, f32}),
                .centered = source.below(3) == 0,
                .weight = source.any_of({bf16, f32}),
                .residual = source.below(2) == 0,
                .granularity = static_cast<Granularity>(source.below(4))};
  p.second_residual = p.residual && source.below(2) == 0;
  if (source.below(3) == 0) p.bias = p.weight;
  p.y = p.granularity == Granularity::none ? p.x : source.any_of({e4m3, e5m2, int8});
  return p;
}

}  // namespace gemmsmith::test
