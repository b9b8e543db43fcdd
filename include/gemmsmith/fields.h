// The one table of the public structs' fields, and the names of their enumerators. Manifests,
// descriptions, flags, the C ABI and Python's records are all loops over it.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "gemmsmith/context.h"
#include "gemmsmith/export.h"

namespace gemmsmith {

template <class Struct, class Value, class Access>
struct Field {
  /// The member's own spelling, which is also its key in files.
  std::string_view name;
  Value Struct::*member;
  /// Returns the member of this name in any struct, such as the C ABI's counterpart.
  Access of;
  /// It has no default worth the name.
  bool required;
  /// One line for the command line's help, or empty.
  std::string_view help;
};

template <class Struct, class Value, class Access>
Field(const char*, Value Struct::*, Access, bool, const char*) -> Field<Struct, Value, Access>;

/// `kName` is the struct's, and `apply(f)` calls f with all its fields, in their order.
template <class Struct>
struct Fields;

#define GS_ENTRY(name, required, help)                               \
  (Field{#name, &Struct::name, [](auto& x) -> auto& { return x.name; \
  }                                                                  \
  , required, help                                                   \
  })
#define GS_FIELD(name, ...) GS_ENTRY(name, false, "" __VA_ARGS__)
#define GS_REQUIRED(name, ...) GS_ENTRY(name, true, "" __VA_ARGS__)
#define GS_STRUCT(Name, ...)                                              \
  template <>                                                             \
  struct Fields<Name> {                                                   \
    using Struct = Name;                                                  \
    static constexpr const char* kName = #Name;                           \
    static constexpr auto apply(const auto& f) { return f(__VA_ARGS__); } \
  }

// clang-format off
GS_STRUCT(Range, GS_REQUIRED(min), GS_REQUIRED(max));

GS_STRUCT(Layout,
  GS_FIELD(transposed, "Stored by columns: a as [k,m], b as [k,n], scale-a, scale-b, scale-d"),
  GS_FIELD(stride, "Elements from one stored row to the next"),
  GS_FIELD(batch_stride, "From one product to the next; 0 shares the operand"),
  GS_FIELD(inner_stride, "The same, along --inner-batch"));

GS_STRUCT(NamedOperand, GS_REQUIRED(name), GS_FIELD(type), GS_FIELD(layout), GS_FIELD(extent));

GS_STRUCT(Packing, GS_REQUIRED(code), GS_FIELD(group), GS_FIELD(scale), GS_FIELD(zero_points));

GS_STRUCT(Problem,
  GS_REQUIRED(m, "Rows of A and D"),
  GS_REQUIRED(n, "Rows of B, and columns of D"),
  GS_REQUIRED(k, "Columns of A and B"),
  GS_FIELD(a, "A's type. Default: bf16"),
  GS_FIELD(b, "B's type, where it is not A's"),
  GS_FIELD(d, "D's type"),
  GS_FIELD(packing, "B is mxfp4, nvfp4 or CODE[,GROUP][,SCALE][,zeros]"),
  GS_FIELD(scaling, "What one scale of A, and one of B, covers"),
  GS_FIELD(fast_accum, "Leave FP8 sums in the tensor core"),
  GS_FIELD(alpha, "Multiplies A * B^T"),
  GS_FIELD(beta, "Multiplies C. Default: 1 with --c, else 0"),
  GS_FIELD(bias, "Add a bias of this type: f32, bf16 or f16"),
  GS_FIELD(epilogue, "An element of D, such as 'gelu(acc + bias[n]) + r[m,n]' or 'silu(gate) * up'"),
  GS_FIELD(operands),
  GS_FIELD(gating, "B holds gate and up in halves (default) or interleaved"),
  GS_FIELD(d_scaling, "For an FP8 D: tensor, which is given, or block, computed for each 1x128"),
  GS_FIELD(form, "How many products there are, and where their operands lie"),
  GS_FIELD(batch, "The number of products"),
  GS_FIELD(inner_batch, "A second batch dimension"),
  GS_FIELD(gather, "Experts read A through row indices"),
  GS_FIELD(scatter, "Experts write D through row indices"),
  GS_FIELD(a_layout), GS_FIELD(b_layout), GS_FIELD(c_layout), GS_FIELD(d_layout),
  GS_FIELD(scale_a_layout), GS_FIELD(scale_b_layout), GS_FIELD(bias_layout),
  GS_FIELD(scale_d_layout));

GS_STRUCT(ConvProblem,
  GS_FIELD(batch, "The number of images"),
  GS_REQUIRED(in_channels, "Of x"),
  GS_REQUIRED(out_channels, "Of y"),
  GS_REQUIRED(size, "Of x, without its batch and channels"),
  GS_REQUIRED(kernel, "One size for each of x's"),
  GS_FIELD(transposed, "Each position of x becomes a patch of y"),
  GS_FIELD(channels_last, "x and y have their channels innermost"),
  GS_FIELD(weight_channels_last, "The weight has its second dimension innermost"),
  GS_FIELD(type, "Of every tensor: bf16 (default), f16, f32 or tf32"),
  GS_FIELD(bias, "Add a bias"),
  GS_FIELD(gradients, "Also compute dx, dweight and, with a bias, dbias"),
  GS_FIELD(stride, "Must be the kernel"),
  GS_FIELD(padding, "Must be 0"),
  GS_FIELD(dilation, "Must be 1"),
  GS_FIELD(groups, "Must be 1"));

GS_STRUCT(QuantizerProblem,
  GS_REQUIRED(m, "Rows of x"),
  GS_REQUIRED(k, "Columns of x"),
  GS_FIELD(x, "x's type: f32, bf16 (default) or f16"),
  GS_FIELD(q, "q's type: e4m3 (default), e5m2, e4m3fnuz or int8"),
  GS_FIELD(granularity, "What one scale covers. Default: row"),
  GS_FIELD(given_scale, "The scale of the whole tensor is read, and not computed"),
  GS_FIELD(x_layout), GS_FIELD(q_layout), GS_FIELD(scale_layout),
  GS_FIELD(power_of_two, "Round computed scales up to a power of two"));

GS_STRUCT(NormProblem,
  GS_REQUIRED(m, "Rows of x"),
  GS_REQUIRED(k, "Columns of x"),
  GS_FIELD(x, "x's type: f32, bf16 (default) or f16"),
  GS_FIELD(y, "y's type. Default: x's, or e4m3 with scales"),
  GS_FIELD(centered, "Subtract the mean: LayerNorm, and not RMSNorm"),
  GS_FIELD(eps, "Added to the variance. Default: 1e-5"),
  GS_FIELD(weight, "Multiply by a weight of this type: f32, bf16 or f16"),
  GS_FIELD(bias, "Add a bias of this type: f32, bf16 or f16"),
  GS_FIELD(weight_offset, "Added to the weight: 1 for Gemma"),
  GS_FIELD(residual, "Add a residual to x first, and write the sum"),
  GS_FIELD(second_residual, "Add one more residual before the sum is rounded"),
  GS_FIELD(granularity, "What one scale covers. Default: none"),
  GS_FIELD(given_scale, "The scale of the whole tensor is read, and not computed"),
  GS_FIELD(power_of_two, "Round computed scales up to a power of two"),
  GS_FIELD(x_layout), GS_FIELD(residual_layout), GS_FIELD(y_layout), GS_FIELD(sum_layout),
  GS_FIELD(scale_layout));

GS_STRUCT(ChainProblem, GS_FIELD(norm), GS_FIELD(quantizer), GS_REQUIRED(product));

GS_STRUCT(Routing,
  GS_FIELD(scoring, "softmax (default) or sigmoid"),
  GS_FIELD(logits, "The router's type: f32 (default), bf16 or f16"),
  GS_FIELD(bias, "Add a bias to the scores to pick by"),
  GS_FIELD(groups, "Equal runs of experts"),
  GS_FIELD(kept_groups, "Those that a token picks from"),
  GS_FIELD(renormalize, "Divide a token's weights by their sum"),
  GS_FIELD(scale, "Multiplies the weights"));

GS_STRUCT(MoeProblem,
  GS_REQUIRED(m),
  GS_REQUIRED(picks, "The experts that a token visits"),
  GS_REQUIRED(experts, "Those that this rank holds"),
  GS_REQUIRED(hidden, "Columns of x and y"),
  GS_REQUIRED(width, "Columns of an expert's activation"),
  GS_FIELD(x),
  GS_FIELD(a, "What x and the activation are quantised to"),
  GS_FIELD(b),
  GS_FIELD(up_packing, "As --packing, for the first product alone"),
  GS_FIELD(down_packing, "The same for the second"),
  GS_FIELD(scaling), GS_FIELD(power_of_two), GS_FIELD(fast_accum), GS_FIELD(bias),
  GS_FIELD(activation, "Of gate and up, or of acc. Default: 'silu(gate) * up'"),
  GS_FIELD(gating),
  GS_FIELD(ids, "int32 (default) or int64"),
  GS_FIELD(all_experts, "Those that ids count, where a map gives the local ones"),
  GS_FIELD(routing),
  GS_FIELD(weighs_input, "Routing weights multiply x, and not the results"),
  GS_FIELD(shared, "Add a shared expert's result"),
  GS_FIELD(max_workspace, "The bytes within which tokens run in pieces"),
  GS_FIELD(x_layout), GS_FIELD(y_layout), GS_FIELD(up_layout), GS_FIELD(down_layout));

GS_STRUCT(Tile, GS_REQUIRED(m), GS_REQUIRED(n), GS_REQUIRED(k));

GS_STRUCT(Schedule,
  GS_FIELD(tile, "What one block takes at a time"),
  GS_FIELD(stages, "Tiles of A and B in shared memory"),
  GS_FIELD(cluster, "Blocks that share a load; Nx1 lies along M and 1xN along N"),
  GS_FIELD(cluster_axis),
  GS_FIELD(split_k, "Blocks that share one tile's K"),
  GS_FIELD(tma, "Load and store with the Tensor Memory Accelerator"),
  GS_FIELD(persistent, "Blocks loop over tiles"),
  GS_FIELD(swap, "B takes the tensor core's 64-row side"),
  GS_FIELD(device_maps, "The kernel builds its tensor maps"));

GS_STRUCT(Options,
  GS_FIELD(schedule),
  GS_FIELD(static_weights, "B may be read before the previous kernel ends"),
  GS_FIELD(dependent_launch, "Start while the previous kernel drains (default)"),
  GS_FIELD(batch_invariant, "A row's bits depend neither on M nor on other rows"),
  GS_FIELD(max_sms, "The most multiprocessors to occupy on a GPU"),
  GS_FIELD(max_threads, "The most threads to use on a CPU"));

GS_STRUCT(ContextOptions,
  GS_FIELD(target, "Such as sm_90a, sm_80, gfx942 or cpu. Default: the GPU present, else cpu"),
  GS_FIELD(cache_dir, "Default: $GEMMSMITH_CACHE_DIR, else ~/.cache/gemmsmith"),
  GS_FIELD(warn), GS_FIELD(log),
  GS_FIELD(cache_layers, "A cache that is only read. May be repeated"),
  GS_FIELD(on_miss, "compile (default), warn or fail"),
  GS_FIELD(cache_max_bytes, "Such as 500M, 4G (default) or unlimited"),
  GS_FIELD(trust_cache, "Use a cache that everyone can write to"),
  GS_FIELD(sms),
  GS_FIELD(tuning, "What tune stores. Default: tuning.json in the cache"),
  GS_FIELD(ignore_tuning, "Plan as if nothing had been tuned"),
  GS_FIELD(record), GS_FIELD(before_compiling));

GS_STRUCT(Winner, GS_REQUIRED(m), GS_REQUIRED(schedule), GS_FIELD(us), GS_FIELD(planned_us));

GS_STRUCT(Kernel,
  GS_REQUIRED(schedule), GS_REQUIRED(serves), GS_REQUIRED(threads), GS_REQUIRED(registers),
  GS_REQUIRED(shared_bytes), GS_REQUIRED(estimated_us), GS_REQUIRED(reason), GS_FIELD(name));

GS_STRUCT(Counters,
  GS_REQUIRED(compiled), GS_REQUIRED(cached), GS_REQUIRED(compile_seconds),
  GS_REQUIRED(load_seconds), GS_REQUIRED(from_layers), GS_REQUIRED(missed), GS_REQUIRED(unusable),
  GS_REQUIRED(evicted), GS_REQUIRED(unstored));

GS_STRUCT(Component, GS_REQUIRED(name), GS_REQUIRED(found), GS_REQUIRED(detail));

GS_STRUCT(RowMap, GS_FIELD(index), GS_FIELD(rows));

GS_STRUCT(Args,
  GS_FIELD(m), GS_FIELD(a), GS_FIELD(b), GS_FIELD(c), GS_FIELD(d), GS_FIELD(scale_a),
  GS_FIELD(scale_b), GS_FIELD(bias), GS_FIELD(operands), GS_FIELD(scale_d), GS_FIELD(batch),
  GS_FIELD(groups), GS_FIELD(ends), GS_FIELD(counts), GS_FIELD(expected_m), GS_FIELD(gather),
  GS_FIELD(scatter), GS_FIELD(workspace));

GS_STRUCT(ConvArgs,
  GS_FIELD(batch), GS_FIELD(x), GS_FIELD(weight), GS_FIELD(bias), GS_FIELD(y), GS_FIELD(workspace));

GS_STRUCT(ConvGradientArgs,
  GS_FIELD(batch), GS_FIELD(x), GS_FIELD(weight), GS_FIELD(dy), GS_FIELD(dx), GS_FIELD(dweight),
  GS_FIELD(dbias), GS_FIELD(workspace));

GS_STRUCT(QuantizerArgs,
  GS_FIELD(m), GS_FIELD(x), GS_FIELD(q), GS_FIELD(scale), GS_FIELD(workspace));

GS_STRUCT(NormArgs,
  GS_FIELD(m), GS_FIELD(x), GS_FIELD(residual), GS_FIELD(second_residual), GS_FIELD(weight),
  GS_FIELD(bias), GS_FIELD(y), GS_FIELD(sum), GS_FIELD(scale), GS_FIELD(workspace));

GS_STRUCT(ChainArgs,
  GS_FIELD(m), GS_FIELD(x), GS_FIELD(residual), GS_FIELD(second_residual), GS_FIELD(norm_weight),
  GS_FIELD(norm_bias), GS_FIELD(sum), GS_FIELD(a), GS_FIELD(scale_a), GS_FIELD(b), GS_FIELD(c),
  GS_FIELD(d), GS_FIELD(scale_b), GS_FIELD(bias), GS_FIELD(operands), GS_FIELD(scale_d),
  GS_FIELD(workspace));

GS_STRUCT(MoeArgs,
  GS_FIELD(m), GS_FIELD(x), GS_FIELD(up), GS_FIELD(down), GS_FIELD(ids), GS_FIELD(weights),
  GS_FIELD(y), GS_FIELD(scale_up), GS_FIELD(scale_down), GS_FIELD(scale_x), GS_FIELD(scale_h),
  GS_FIELD(bias_up), GS_FIELD(bias_down), GS_FIELD(shared), GS_FIELD(expert_map), GS_FIELD(logits),
  GS_FIELD(routing_bias), GS_FIELD(workspace));
// clang-format on

#undef GS_STRUCT
#undef GS_REQUIRED
#undef GS_FIELD
#undef GS_ENTRY

template <class Struct>
concept HasFields = requires {
  Fields<Struct>::kName;
};
template <class T>
concept IsEnum = std::is_enum_v<T>;
template <class T>
concept IsOptional = std::is_same_v<T, std::optional<typename T::value_type>>;
template <class T>
concept IsVector = std::is_same_v<T, std::vector<typename T::value_type>>;

namespace detail {

/// Whether `Struct` takes an initialiser after these.
template <class Struct, class... Values>
concept TakesMore = requires(Values... values) {
  Struct{values..., {}};
};

/// The compiler's spelling of a value: its enumerator, or a number if it has none.
template <auto Value>
constexpr auto spelling() {
  std::string_view text = __PRETTY_FUNCTION__;  // It ends as "Value = gemmsmith::Form::dense]".
  text.remove_suffix(1);
  return text.substr(text.find_last_of(" :)") + 1);
}

/// The enumerators from `sizeof...(Index)` on are still to be found.
template <class Enum, int... Index>
constexpr auto spellings() {
  constexpr int kNext = sizeof...(Index);
  constexpr char kFirst = spelling<Enum{kNext}>().front();
  if constexpr (kFirst >= '0' && kFirst <= '9') {
    return std::array{spelling<Enum{Index}>()...};
  } else {
    return spellings<Enum, Index..., kNext>();
  }
}

/// Hidden, since a program and the library may come from different releases.
template <class Enum>
[[gnu::visibility("hidden")]] inline constexpr auto kNames = spellings<Enum>();

/// PyTorch's names, and other usual ones.
inline constexpr auto kTypeAliases =
    std::to_array<std::pair<std::string_view, Type>>({{"fp32", f32},
                                                      {"float32", f32},
                                                      {"bfloat16", bf16},
                                                      {"fp16", f16},
                                                      {"float16", f16},
                                                      {"fp8", e4m3},
                                                      {"float8_e4m3fn", e4m3},
                                                      {"float8_e5m2", e5m2},
                                                      {"i8", int8},
                                                      {"i32", int32}});

}  // namespace detail

/// Calls `visit` with each `Field` of `Struct`, in order.
template <HasFields Struct>
constexpr void for_each_field(const auto& visit) {
  Fields<Struct>::apply([&]<class... Values, class... Access>(
                            Field<Struct, Values, Access>... all) {
    static_assert(!detail::TakesMore<Struct, Values...>, "The table lacks a field of the struct.");
    (visit(all), ...);
  });
}

/// In the order of the enumeration.
template <IsEnum Enum>
constexpr std::span<const std::string_view> names_of() {
  return detail::kNames<Enum>;
}

/// In any letter case. A type may also go by PyTorch's name.
template <IsEnum Enum>
constexpr std::optional<Enum> named(std::string_view text) {
  const auto matches = [text](std::string_view name) {
    const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
    return std::ranges::equal(text, name, {}, lower);
  };
  if constexpr (std::is_same_v<Enum, Type>) {
    for (const auto& [alias, type] : detail::kTypeAliases) {
      if (matches(alias)) return type;
    }
  }
  const auto names = names_of<Enum>();
  const auto found = std::ranges::find_if(names, matches);
  if (found == names.end()) return std::nullopt;
  return Enum{static_cast<int>(found - names.begin())};
}

constexpr std::string_view name(Axis axis) { return axis == Axis::m ? "m" : "n"; }
constexpr std::string_view name(Scoring x) { return x == Scoring::softmax ? "softmax" : "sigmoid"; }

/// Whether `to_json` writes a field that has its default. It always writes a required one.
enum class Defaults { omit, keep };

/// One JSON object on one line, with the keys and values that a manifest has. It is there for the
/// problems, `Schedule`, `Options`, `Winner`, `Kernel`, `Counters` and `Component`.
template <HasFields Struct>
GEMMSMITH_EXPORT std::string to_json(const Struct& value, Defaults defaults = Defaults::omit);
/// A line of a manifest: the name, the kind, and the fields of the problem and of the options.
GEMMSMITH_EXPORT std::string to_json(const Request& request, Defaults defaults = Defaults::omit);

/// Such as "16" or "1..8192".
GEMMSMITH_EXPORT std::string to_string(Range range);
/// Such as "int4,128,bf16,zeros".
GEMMSMITH_EXPORT std::string to_string(const Packing& packing);

/// One line for people, such as "m 16, n 64, k 64: bf16 x bf16 -> bf16, fast_accum".
GEMMSMITH_EXPORT std::string describe(const Problem& problem);
GEMMSMITH_EXPORT std::string describe(const ConvProblem& problem);
GEMMSMITH_EXPORT std::string describe(const QuantizerProblem& problem);
GEMMSMITH_EXPORT std::string describe(const NormProblem& problem);
GEMMSMITH_EXPORT std::string describe(const ChainProblem& problem);
GEMMSMITH_EXPORT std::string describe(const MoeProblem& problem);
GEMMSMITH_EXPORT std::string describe(const Request& request);

}  // namespace gemmsmith
