// The structs of the C ABI: their defaults, their versions, and their C++ counterparts.
#pragma once

#include "gemmsmith/gemmsmith.h"
#include "gemmsmith/gemmsmith.hpp"

namespace gemmsmith {

template <class Struct>
inline constexpr Struct kDefault{};

inline constexpr gs_layout kDefaultLayout{
    .stride = 0, .batch_stride = GS_UNSET, .inner_stride = GS_UNSET, .transposed = 0};

template <>
inline constexpr gs_context_options kDefault<gs_context_options> = [] {
  gs_context_options options{};
  options.cache_max_bytes = GS_UNSET;
  return options;
}();

template <>
inline constexpr gs_problem kDefault<gs_problem> = [] {
  gs_problem p{};
  p.a = GS_TYPE_BF16;
  p.alpha = 1;
  p.batch = {1, 1};
  p.inner_batch = 1;
  p.a_layout = p.b_layout = p.c_layout = p.d_layout = kDefaultLayout;
  p.scale_a_layout = p.scale_b_layout = p.bias_layout = p.scale_d_layout = kDefaultLayout;
  for (gs_named_operand& x : p.operands)
    x = {nullptr, GS_TYPE_F32, GS_EXTENT_UNSET, kDefaultLayout};
  return p;
}();

template <>
inline constexpr gs_options kDefault<gs_options> = [] {
  gs_options options{};
  options.dependent_launch = 1;
  options.tma = options.persistent = options.swap = options.device_maps = GS_SWITCH_UNSET;
  return options;
}();

template <>
inline constexpr gs_args kDefault<gs_args> = [] {
  gs_args args{};
  args.m = args.batch = GS_UNSET;
  return args;
}();

template <>
inline constexpr gs_quantizer_problem kDefault<gs_quantizer_problem> = [] {
  gs_quantizer_problem p{};
  p.x = GS_TYPE_BF16;
  p.q = GS_TYPE_E4M3;
  p.granularity = GS_GRANULARITY_ROW;
  p.x_layout = p.q_layout = p.scale_layout = kDefaultLayout;
  return p;
}();

template <>
inline constexpr gs_quantizer_args kDefault<gs_quantizer_args> = [] {
  gs_quantizer_args args{};
  args.m = GS_UNSET;
  return args;
}();

template <>
inline constexpr gs_conv_problem kDefault<gs_conv_problem> = [] {
  gs_conv_problem p{};
  p.batch = {1, 1};
  p.type = GS_TYPE_BF16;
  p.dilation[0] = p.dilation[1] = p.dilation[2] = p.groups = 1;
  return p;
}();

template <>
inline constexpr gs_conv_args kDefault<gs_conv_args> = [] {
  gs_conv_args args{};
  args.batch = GS_UNSET;
  return args;
}();

template <>
inline constexpr gs_conv_gradient_args kDefault<gs_conv_gradient_args> = [] {
  gs_conv_gradient_args args{};
  args.batch = GS_UNSET;
  return args;
}();

/// Each throws `Error` for a struct whose `size` or contents no version of the ABI allows.
/// Null options are the defaults.
ContextOptions from_c(const gs_context_options* given);
Problem from_c(const gs_problem* given);
Options from_c(const gs_options* given);
Args from_c(const gs_args* given);
QuantizerProblem from_c(const gs_quantizer_problem* given);
QuantizerArgs from_c(const gs_quantizer_args* given);
ConvProblem from_c(const gs_conv_problem* given);
ConvArgs from_c(const gs_conv_args* given);
ConvGradientArgs from_c(const gs_conv_gradient_args* given);

}  // namespace gemmsmith
