// Every name of the released C++ API, with each struct's fields in their order. It is only compiled
// and linked: the functions below are never called.
#include "gemmsmith/gemmsmith.hpp"

namespace gemmsmith::released {

// Initialises an `S` with these members of another, which fails if one has gone or moved.
#define SAME(name) .name = x.name
#define STRUCT(S, ...) \
  S copy(const S& x) { return {__VA_ARGS__}; }

// clang-format off
STRUCT(Layout, SAME(transposed), SAME(stride), SAME(batch_stride), SAME(inner_stride))
STRUCT(NamedOperand, SAME(name), SAME(type), SAME(layout), SAME(extent))
STRUCT(Problem, SAME(m), SAME(n), SAME(k), SAME(a), SAME(b), SAME(d), SAME(scaling),
  SAME(fast_accum), SAME(alpha), SAME(beta), SAME(bias), SAME(epilogue), SAME(operands),
  SAME(gating), SAME(d_scaling), SAME(form), SAME(batch), SAME(inner_batch), SAME(gather),
  SAME(scatter), SAME(a_layout), SAME(b_layout), SAME(c_layout), SAME(d_layout),
  SAME(scale_a_layout), SAME(scale_b_layout), SAME(bias_layout), SAME(scale_d_layout))
STRUCT(Group, SAME(m), SAME(n), SAME(k), SAME(a), SAME(b), SAME(c), SAME(d), SAME(scale_a),
  SAME(scale_b), SAME(bias), SAME(a_stride), SAME(b_stride), SAME(c_stride), SAME(d_stride))
STRUCT(RowMap, SAME(index), SAME(rows))
STRUCT(Args, SAME(m), SAME(a), SAME(b), SAME(c), SAME(d), SAME(scale_a), SAME(scale_b), SAME(bias),
  SAME(operands), SAME(scale_d), SAME(batch), SAME(groups), SAME(ends), SAME(counts),
  SAME(expected_m), SAME(gather), SAME(scatter), SAME(workspace))
STRUCT(ConvProblem, SAME(batch), SAME(in_channels), SAME(out_channels), SAME(size), SAME(kernel),
  SAME(transposed), SAME(channels_last), SAME(type), SAME(bias), SAME(gradients), SAME(stride),
  SAME(padding), SAME(dilation), SAME(groups))
STRUCT(ConvArgs, SAME(batch), SAME(x), SAME(weight), SAME(bias), SAME(y), SAME(workspace))
STRUCT(ConvGradientArgs, SAME(batch), SAME(x), SAME(weight), SAME(dy), SAME(dx), SAME(dweight),
  SAME(dbias), SAME(workspace))
STRUCT(QuantizerProblem, SAME(m), SAME(k), SAME(x), SAME(q), SAME(granularity), SAME(given_scale),
  SAME(x_layout), SAME(q_layout), SAME(scale_layout))
STRUCT(QuantizerArgs, SAME(m), SAME(x), SAME(q), SAME(scale), SAME(workspace))
STRUCT(Tile, SAME(m), SAME(n), SAME(k))
STRUCT(Schedule, SAME(tile), SAME(stages), SAME(cluster), SAME(cluster_axis), SAME(split_k),
  SAME(tma), SAME(persistent), SAME(swap), SAME(device_maps))
STRUCT(Options, SAME(schedule), SAME(static_weights), SAME(dependent_launch), SAME(batch_invariant),
  SAME(max_sms), SAME(max_threads))
STRUCT(ContextOptions, SAME(target), SAME(cache_dir), SAME(warn), SAME(log), SAME(cache_layers),
  SAME(on_miss), SAME(cache_max_bytes), SAME(trust_cache), SAME(sms), SAME(tuning),
  SAME(ignore_tuning), SAME(record))
STRUCT(Winner, SAME(m), SAME(schedule), SAME(us), SAME(planned_us))
STRUCT(Kernel, SAME(schedule), SAME(serves), SAME(threads), SAME(registers), SAME(shared_bytes),
  SAME(estimated_us), SAME(reason))
STRUCT(Counters, SAME(compiled), SAME(cached), SAME(compile_seconds), SAME(load_seconds),
  SAME(from_layers), SAME(missed), SAME(unusable), SAME(evicted), SAME(unstored))
STRUCT(Component, SAME(name), SAME(found), SAME(detail))
STRUCT(Request, SAME(name), SAME(problem), SAME(options))
STRUCT(PrecompileOptions, SAME(shard), SAME(shards), SAME(dry_run), SAME(progress))
STRUCT(Precompiled, SAME(requests), SAME(kernels))
STRUCT(Precompiled::Outcome, SAME(kernels), SAME(refusal))
STRUCT(CacheEntry, SAME(path), SAME(bytes), SAME(last_used), SAME(name), SAME(architecture),
  SAME(compiler), SAME(flaw))
STRUCT(CacheListing, SAME(directory), SAME(is_layer), SAME(entries))
STRUCT(Pruned, SAME(damaged), SAME(evicted), SAME(leftovers), SAME(freed_bytes), SAME(kept),
  SAME(kept_bytes))
// clang-format on

void use(const auto&...) {}

// abi_test.py holds the enumerators to the C header's, and so to the released ones.
void functions(const Error& error, Stream stream) {
  use(name(bf16), name(Scaling::row), name(Form::dense), name(Granularity::row), name(Extent::m),
      name(Gating::halves), name(OnMiss::fail), Axis::m, error.status() == Status::ok);
  use(granularity_a(Scaling::row), granularity_b(Scaling::row), size_of(e4m3), validate({}).m.min,
      up_to(kMaxOperands).max, Range(1, 2), output_size({}), version());
  use(to_manifest(read_manifest("")), list_cache(), prune_cache());
  convert_to_fnuz({}, {});

  // Braces that hold no type must still pick a function.
  const Context context;
  context.precompile({.m = 1}, {.static_weights = true});
  context.precompile_conv({.batch = 1});
  context.precompile_quantizer({.m = 1});
  use(context.precompile_all({}, {.shards = 2}), context.store_tuning({.m = 1}, {}, {}),
      context.plan({.m = 1}), context.candidates({.m = 1}), context.emit({.m = 1}),
      context.target(), context.counters(), context.components());

  const Gemm gemm = context.compile({.m = 1});
  gemm.launch({.m = 1}, stream);
  gemm.check({});
  const Conv conv = context.compile_conv({.batch = 1});
  conv.forward({.batch = 1}, stream);
  conv.backward({});
  const Quantizer quantizer = context.compile_quantizer({.m = 1});
  quantizer.launch({.m = 1}, stream);
  use(gemm.workspace_bytes(), conv.workspace_bytes(), quantizer.workspace_bytes());
}

}  // namespace gemmsmith::released
