// The public structs as JSON objects. One table of each one's fields serves reading and writing.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "gemmsmith/context.h"

namespace gemmsmith {

template <class Struct, class Value>
struct Field {
  std::string_view key;
  Value Struct::*member;
  /// It has no default worth the name.
  bool required = false;
};

template <class Struct, class Value, class... Required>
Field(std::string_view, Value Struct::*, Required...) -> Field<Struct, Value>;

template <class Struct>
inline constexpr std::tuple<> kFields{};

// A key is its field's name, and is part of the manifest's and the tuning file's format.
#define OPTIONAL(field) (Field{#field, &S::field})
#define REQUIRED(field) (Field{#field, &S::field, true})
#define FIELDS(Struct, ...)                    \
  template <>                                  \
  inline constexpr auto kFields<Struct> = [] { \
    using S = Struct;                          \
    return std::tuple(__VA_ARGS__);            \
  }()

FIELDS(Layout, OPTIONAL(transposed), OPTIONAL(stride), OPTIONAL(batch_stride),
       OPTIONAL(inner_stride));

FIELDS(NamedOperand, REQUIRED(name), OPTIONAL(type), OPTIONAL(layout), OPTIONAL(extent));

FIELDS(Problem, REQUIRED(m), REQUIRED(n), REQUIRED(k), OPTIONAL(a), OPTIONAL(b), OPTIONAL(d),
       OPTIONAL(scaling), OPTIONAL(fast_accum), OPTIONAL(alpha), OPTIONAL(beta), OPTIONAL(bias),
       OPTIONAL(epilogue), OPTIONAL(operands), OPTIONAL(gating), OPTIONAL(d_scaling),
       OPTIONAL(form), OPTIONAL(batch), OPTIONAL(inner_batch), OPTIONAL(gather), OPTIONAL(scatter),
       OPTIONAL(a_layout), OPTIONAL(b_layout), OPTIONAL(c_layout), OPTIONAL(d_layout),
       OPTIONAL(scale_a_layout), OPTIONAL(scale_b_layout), OPTIONAL(bias_layout),
       OPTIONAL(scale_d_layout));

FIELDS(ConvProblem, OPTIONAL(batch), REQUIRED(in_channels), REQUIRED(out_channels), REQUIRED(size),
       REQUIRED(kernel), OPTIONAL(transposed), OPTIONAL(channels_last), OPTIONAL(type),
       OPTIONAL(bias), OPTIONAL(gradients), OPTIONAL(stride), OPTIONAL(padding), OPTIONAL(dilation),
       OPTIONAL(groups));

FIELDS(QuantizerProblem, REQUIRED(m), REQUIRED(k), OPTIONAL(x), OPTIONAL(q), OPTIONAL(granularity),
       OPTIONAL(given_scale), OPTIONAL(x_layout), OPTIONAL(q_layout), OPTIONAL(scale_layout));

FIELDS(Schedule, OPTIONAL(tile), OPTIONAL(stages), OPTIONAL(cluster), OPTIONAL(cluster_axis),
       OPTIONAL(split_k), OPTIONAL(tma), OPTIONAL(persistent), OPTIONAL(swap),
       OPTIONAL(device_maps));

FIELDS(Options, OPTIONAL(schedule), OPTIONAL(static_weights), OPTIONAL(dependent_launch),
       OPTIONAL(batch_invariant), OPTIONAL(max_sms), OPTIONAL(max_threads));

FIELDS(Winner, REQUIRED(m), REQUIRED(schedule), OPTIONAL(us), OPTIONAL(planned_us));

#undef FIELDS
#undef REQUIRED
#undef OPTIONAL

template <class Struct>
constexpr std::size_t kFieldCount = std::tuple_size_v<decltype(kFields<Struct>)>;

template <class Struct>
concept HasFields = (kFieldCount<Struct> > 0);

/// Whether `Struct` takes `sizeof...(Index)` initialisers and one more.
template <class Struct, std::size_t... Index>
constexpr bool has_more_fields(std::index_sequence<Index...>) {
  return requires(Struct x) { Struct{x.*std::get<Index>(kFields<Struct>).member..., {}}; };
}

template <HasFields Struct>
void for_each_field(const auto& visit) {
  static_assert(!has_more_fields<Struct>(std::make_index_sequence<kFieldCount<Struct>>()),
                "The table lacks a field of the struct.");
  std::apply([&](const auto&... field) { (visit(field), ...); }, kFields<Struct>);
}

}  // namespace gemmsmith
