// The C ABI. It mirrors the C++ API, whose headers say what each field means.
//
//   gs_problem problem;
//   gs_problem_init(&problem, sizeof problem);
//   problem.m.max = 8192, problem.n = 4096, problem.k = 7168;
//   gs_gemm* gemm;
//   if (gs_compile(context, &problem, NULL, &gemm) != GS_OK) puts(gs_last_error());
//
// A struct that starts with `size` may grow at its end, so always begin with its `_init` function.
// An older program then gets the defaults of the fields that it lacks, and an older library
// refuses the fields that it lacks unless they are 0.
#ifndef GEMMSMITH_GEMMSMITH_H
#define GEMMSMITH_GEMMSMITH_H

#include <stddef.h>
#include <stdint.h>

#include "gemmsmith/export.h"

#ifdef __cplusplus
extern "C" {
#endif

/// Leaves out a 64-bit field for which 0 is a value.
#define GS_UNSET INT64_MIN
#define GS_MAX_OPERANDS 8

typedef int32_t gs_status;
enum {
  GS_OK,
  GS_INVALID_ARGUMENT,
  GS_UNSUPPORTED,
  GS_UNAVAILABLE,
  GS_COMPILE_FAILED,
  GS_RUNTIME_FAILED,
  GS_CACHE_MISS
};

typedef int32_t gs_type;
enum {
  GS_TYPE_UNSET,
  GS_TYPE_F32,
  GS_TYPE_TF32,
  GS_TYPE_BF16,
  GS_TYPE_F16,
  GS_TYPE_E4M3,
  GS_TYPE_E5M2,
  GS_TYPE_E4M3FNUZ,
  GS_TYPE_INT8,
  GS_TYPE_INT32,
  GS_TYPE_INT64
};

typedef int32_t gs_scoring;
enum { GS_SCORING_UNSET, GS_SCORING_SOFTMAX, GS_SCORING_SIGMOID };

typedef int32_t gs_scaling;
enum {
  GS_SCALING_NONE,
  GS_SCALING_TENSOR,
  GS_SCALING_ROW,
  GS_SCALING_BLOCK,
  GS_SCALING_ROW_TENSOR,
  GS_SCALING_TENSOR_ROW,
  GS_SCALING_BLOCK_1X128,
  GS_SCALING_WEIGHT_ROW
};

typedef int32_t gs_granularity;
enum {
  GS_GRANULARITY_NONE,
  GS_GRANULARITY_TENSOR,
  GS_GRANULARITY_ROW,
  GS_GRANULARITY_BLOCK_1X128,
  GS_GRANULARITY_BLOCK_128X128
};

typedef int32_t gs_extent;
enum { GS_EXTENT_UNSET, GS_EXTENT_SCALAR, GS_EXTENT_M, GS_EXTENT_N, GS_EXTENT_MATRIX };

typedef int32_t gs_gating;
enum { GS_GATING_NONE, GS_GATING_HALVES, GS_GATING_INTERLEAVED };

typedef int32_t gs_code;
enum { GS_CODE_UNSET, GS_CODE_INT4, GS_CODE_E2M1, GS_CODE_INT8, GS_CODE_E4M3, GS_CODE_E5M2 };

typedef int32_t gs_scale_type;
enum {
  GS_SCALE_TYPE_UNSET,
  GS_SCALE_TYPE_F32,
  GS_SCALE_TYPE_BF16,
  GS_SCALE_TYPE_F16,
  GS_SCALE_TYPE_E4M3,
  GS_SCALE_TYPE_E8M0
};

typedef int32_t gs_form;
enum {
  GS_FORM_DENSE,
  GS_FORM_STRIDED,
  GS_FORM_POINTERS,
  GS_FORM_GROUPS,
  GS_FORM_EXPERTS,
  GS_FORM_MASKED
};

typedef int32_t gs_axis;
enum { GS_AXIS_UNSET, GS_AXIS_M, GS_AXIS_N };

typedef int32_t gs_on_miss;
enum { GS_ON_MISS_UNSET, GS_ON_MISS_COMPILE, GS_ON_MISS_WARN, GS_ON_MISS_FAIL };

/// A yes or no that may be left to the planner. False and true convert to off and on.
typedef int32_t gs_switch;
enum { GS_SWITCH_UNSET = -1, GS_SWITCH_OFF, GS_SWITCH_ON };

/// 0 is false, and all else true.
typedef int32_t gs_bool;

typedef struct gs_context gs_context;
typedef struct gs_gemm gs_gemm;
typedef struct gs_conv gs_conv;
typedef struct gs_quantizer gs_quantizer;
typedef struct gs_norm gs_norm;
typedef struct gs_chain gs_chain;
typedef struct gs_moe gs_moe;

typedef struct gs_context_options {
  size_t size;
  /// Null or empty for the defaults. Both are copied.
  const char *target, *cache_dir;
  /// May be null. `warn_data` must stay valid for as long as the context.
  void (*warn)(const char* message, void* warn_data);
  void* warn_data;
  /// Likewise.
  void (*log)(const char* message, void* log_data);
  void* log_data;
  /// `cache_layer_count` paths, which are copied.
  const char* const* cache_layers;
  size_t cache_layer_count;
  /// May stay `GS_UNSET`.
  int64_t cache_max_bytes;
  gs_on_miss on_miss;
  gs_bool trust_cache;
  /// Null or empty for the defaults. Both are copied.
  const char *tuning, *record;
  int32_t sms;
  gs_bool ignore_tuning;
} gs_context_options;

typedef struct gs_counters {
  int64_t compiled, cached;
  double compile_seconds, load_seconds;
  int64_t from_layers, missed, unusable, evicted, unstored;
} gs_counters;

typedef struct gs_range {
  int64_t min, max;
} gs_range;

typedef struct gs_layout {
  /// 0 for no gap.
  int64_t stride;
  /// `GS_UNSET` for no gap, 0 to share.
  int64_t batch_stride, inner_stride;
  gs_bool transposed;
} gs_layout;

typedef struct gs_named_operand {
  /// Null for an entry that is not in use. It is copied.
  const char* name;
  gs_type type;
  gs_extent extent;
  gs_layout layout;
} gs_named_operand;

typedef struct gs_packing {
  /// `GS_CODE_UNSET` for a B that is not packed.
  gs_code code;
  int32_t group;
  gs_scale_type scale;
  gs_bool zero_points;
} gs_packing;

typedef struct gs_problem {
  size_t size;
  gs_range m;
  int64_t n, k;
  gs_type a, b, d;
  gs_scaling scaling;
  gs_bool fast_accum;
  float alpha, beta;
  gs_type bias;
  gs_range batch;
  int64_t inner_batch;
  gs_form form;
  gs_bool gather, scatter;
  gs_layout a_layout, b_layout, c_layout, d_layout;
  gs_layout scale_a_layout, scale_b_layout, bias_layout, scale_d_layout;
  /// May be null. It is copied.
  const char* epilogue;
  /// Those in use come first.
  gs_named_operand operands[GS_MAX_OPERANDS];
  gs_gating gating;
  gs_granularity d_scaling;
  gs_packing packing;
} gs_problem;

typedef struct gs_tile {
  int32_t m, n, k;
} gs_tile;

/// The schedule's fields lie among the others, so that both kinds can grow.
typedef struct gs_options {
  size_t size;
  gs_bool static_weights, dependent_launch, batch_invariant;
  int32_t max_sms, max_threads;
  /// 0 leaves these to the planner.
  gs_tile tile;
  int32_t stages, cluster, split_k;
  gs_axis cluster_axis;
  gs_switch tma, persistent, swap, device_maps;
} gs_options;

/// Lies in device memory, and never grows.
typedef struct gs_group {
  int64_t m, n, k;
  const void *a, *b, *c;
  void* d;
  const float *scale_a, *scale_b;
  const void* bias;
  int64_t a_stride, b_stride, c_stride, d_stride;
} gs_group;

typedef struct gs_row_map {
  const int32_t* index;
  int64_t rows;
} gs_row_map;

typedef struct gs_args {
  size_t size;
  /// May stay `GS_UNSET` where the problem gives an exact value.
  int64_t m, batch;
  const void *a, *b, *c;
  void* d;
  const void *scale_a, *scale_b, *bias;
  const gs_group* groups;
  const int32_t *ends, *counts;
  int64_t expected_m;
  gs_row_map gather, scatter;
  void* workspace;
  const void* operands[GS_MAX_OPERANDS];
  void* scale_d;
} gs_args;

typedef struct gs_quantizer_problem {
  size_t size;
  gs_range m;
  int64_t k;
  gs_type x, q;
  gs_granularity granularity;
  gs_bool given_scale;
  gs_layout x_layout, q_layout, scale_layout;
  gs_bool power_of_two;
} gs_quantizer_problem;

typedef struct gs_quantizer_args {
  size_t size;
  /// May stay `GS_UNSET` where the problem gives an exact value.
  int64_t m;
  const void* x;
  void *q, *scale, *workspace;
} gs_quantizer_args;

typedef struct gs_norm_problem {
  size_t size;
  gs_range m;
  int64_t k;
  gs_type x, y, weight, bias;
  gs_bool centered, residual, second_residual;
  float eps, weight_offset;
  gs_granularity granularity;
  gs_bool given_scale, power_of_two;
  gs_layout x_layout, residual_layout, y_layout, sum_layout, scale_layout;
} gs_norm_problem;

typedef struct gs_norm_args {
  size_t size;
  /// May stay `GS_UNSET` where the problem gives an exact value.
  int64_t m;
  const void *x, *residual, *second_residual, *weight, *bias;
  void *y, *sum, *scale, *workspace;
} gs_norm_args;

typedef struct gs_chain_args {
  size_t size;
  /// May stay `GS_UNSET` where the problem gives an exact value.
  int64_t m;
  const void *x, *residual, *second_residual, *norm_weight, *norm_bias;
  void *sum, *a, *scale_a;
  const void *b, *c;
  void* d;
  const void *scale_b, *bias;
  const void* operands[GS_MAX_OPERANDS];
  void *scale_d, *workspace;
} gs_chain_args;

typedef struct gs_routing {
  /// `GS_SCORING_UNSET` where a launch gives the ids.
  gs_scoring scoring;
  gs_type logits;
  int64_t groups, kept_groups;
  gs_bool bias, renormalize;
  float scale;
} gs_routing;

typedef struct gs_moe_problem {
  size_t size;
  gs_range m;
  int64_t picks, experts, hidden, width, all_experts, max_workspace;
  gs_type x, a, b, bias, ids;
  gs_scaling scaling;
  gs_packing up_packing, down_packing;
  gs_bool power_of_two, fast_accum, weighs_input, shared;
  /// Null for SwiGLU. It is copied.
  const char* activation;
  gs_routing routing;
  gs_layout x_layout, y_layout, up_layout, down_layout;
  gs_gating gating;
} gs_moe_problem;

typedef struct gs_moe_args {
  size_t size;
  /// May stay `GS_UNSET` where the problem gives an exact value.
  int64_t m;
  const void *x, *up, *down, *ids, *weights;
  void* y;
  const void *scale_up, *scale_down, *scale_x, *scale_h, *bias_up, *bias_down;
  const void *shared, *expert_map, *logits, *routing_bias;
  void* workspace;
} gs_moe_args;

typedef struct gs_conv_problem {
  size_t size;
  gs_range batch;
  int64_t in_channels, out_channels;
  /// 1, 2 or 3: the leading entries of each array that are in use. Leave the others as they are.
  int32_t dims;
  gs_type type;
  /// `x_size` is C++'s `size`. A stride of 0 is the kernel's.
  int64_t x_size[3], kernel[3], stride[3], padding[3], dilation[3];
  int64_t groups;
  gs_bool transposed, channels_last, bias, gradients;
  gs_bool weight_channels_last;
} gs_conv_problem;

typedef struct gs_conv_args {
  size_t size;
  /// May stay `GS_UNSET` where the problem gives an exact value.
  int64_t batch;
  const void *x, *weight, *bias;
  void *y, *workspace;
} gs_conv_args;

typedef struct gs_conv_gradient_args {
  size_t size;
  int64_t batch;
  const void *x, *weight, *dy;
  void *dx, *dweight, *dbias, *workspace;
} gs_conv_gradient_args;

typedef struct gs_stored_tensor {
  const char *name, *dtype;
  /// `dims` sizes.
  const int64_t* shape;
  size_t dims;
  const void* data;
} gs_stored_tensor;

typedef struct gs_shard {
  /// Zeros stand for the whole.
  int32_t rank, ranks;
} gs_shard;

typedef struct gs_stored_layer {
  const gs_stored_tensor* tensors;
  size_t tensor_count;
  gs_shard outputs;
} gs_stored_layer;

/// These four never grow, and need no `_init`.
typedef struct gs_stored_weights {
  /// May be null.
  const char* config;
  const gs_stored_layer* layers;
  size_t layer_count;
  gs_shard inputs;
  int64_t k;
} gs_stored_weights;

typedef struct gs_packed_info {
  gs_packing packing;
  int64_t n, k, experts, bytes;
} gs_packed_info;

/// Such as "0.1.0".
GEMMSMITH_EXPORT const char* gs_version(void);
/// The message of this thread's last failure, valid until its next. Empty before the first.
GEMMSMITH_EXPORT const char* gs_last_error(void);

/// Each gives a struct the defaults of its C++ counterpart. `size` is its `sizeof`.
GEMMSMITH_EXPORT void gs_context_options_init(gs_context_options* options, size_t size);
GEMMSMITH_EXPORT void gs_problem_init(gs_problem* problem, size_t size);
GEMMSMITH_EXPORT void gs_options_init(gs_options* options, size_t size);
GEMMSMITH_EXPORT void gs_args_init(gs_args* args, size_t size);
GEMMSMITH_EXPORT void gs_quantizer_problem_init(gs_quantizer_problem* problem, size_t size);
GEMMSMITH_EXPORT void gs_quantizer_args_init(gs_quantizer_args* args, size_t size);
GEMMSMITH_EXPORT void gs_norm_problem_init(gs_norm_problem* problem, size_t size);
GEMMSMITH_EXPORT void gs_norm_args_init(gs_norm_args* args, size_t size);
GEMMSMITH_EXPORT void gs_chain_args_init(gs_chain_args* args, size_t size);
GEMMSMITH_EXPORT void gs_moe_problem_init(gs_moe_problem* problem, size_t size);
GEMMSMITH_EXPORT void gs_moe_args_init(gs_moe_args* args, size_t size);
GEMMSMITH_EXPORT void gs_conv_problem_init(gs_conv_problem* problem, size_t size);
GEMMSMITH_EXPORT void gs_conv_args_init(gs_conv_args* args, size_t size);
GEMMSMITH_EXPORT void gs_conv_gradient_args_init(gs_conv_gradient_args* args, size_t size);

/// Wherever options are taken, null means the defaults. A failure sets the new handle to null.
GEMMSMITH_EXPORT gs_status gs_context_create(const gs_context_options* options,
                                             gs_context** context);
/// Takes null too. All that the context compiled stays valid.
GEMMSMITH_EXPORT void gs_context_destroy(gs_context* context);
/// Such as "sm_90a", valid for as long as the context. Empty for null.
GEMMSMITH_EXPORT const char* gs_context_target(const gs_context* context);
/// `size` is `sizeof *counters`, which may grow too.
GEMMSMITH_EXPORT gs_status gs_context_counters(const gs_context* context, gs_counters* counters,
                                               size_t size);

GEMMSMITH_EXPORT gs_status gs_compile(const gs_context* context, const gs_problem* problem,
                                      const gs_options* options, gs_gemm** gemm);
GEMMSMITH_EXPORT gs_status gs_precompile(const gs_context* context, const gs_problem* problem,
                                         const gs_options* options);

/// Takes null too. No launch of it, nor a graph that captured one, may run afterwards.
GEMMSMITH_EXPORT void gs_gemm_destroy(gs_gemm* gemm);
/// 0 for null.
GEMMSMITH_EXPORT size_t gs_gemm_workspace_bytes(const gs_gemm* gemm);

/// `stream` is a `cudaStream_t` or `CUstream`, or null.
GEMMSMITH_EXPORT gs_status gs_launch(const gs_gemm* gemm, const gs_args* args, void* stream);
GEMMSMITH_EXPORT gs_status gs_check(const gs_gemm* gemm, const gs_args* args, void* stream);

/// The same for quantisers.
GEMMSMITH_EXPORT gs_status gs_compile_quantizer(const gs_context* context,
                                                const gs_quantizer_problem* problem,
                                                const gs_options* options,
                                                gs_quantizer** quantizer);
GEMMSMITH_EXPORT gs_status gs_precompile_quantizer(const gs_context* context,
                                                   const gs_quantizer_problem* problem,
                                                   const gs_options* options);
GEMMSMITH_EXPORT void gs_quantizer_destroy(gs_quantizer* quantizer);
GEMMSMITH_EXPORT size_t gs_quantizer_workspace_bytes(const gs_quantizer* quantizer);
GEMMSMITH_EXPORT gs_status gs_quantizer_launch(const gs_quantizer* quantizer,
                                               const gs_quantizer_args* args, void* stream);

/// The same for norms.
GEMMSMITH_EXPORT gs_status gs_compile_norm(const gs_context* context,
                                           const gs_norm_problem* problem,
                                           const gs_options* options, gs_norm** norm);
GEMMSMITH_EXPORT gs_status gs_precompile_norm(const gs_context* context,
                                              const gs_norm_problem* problem,
                                              const gs_options* options);
GEMMSMITH_EXPORT void gs_norm_destroy(gs_norm* norm);
GEMMSMITH_EXPORT size_t gs_norm_workspace_bytes(const gs_norm* norm);
GEMMSMITH_EXPORT gs_status gs_norm_launch(const gs_norm* norm, const gs_norm_args* args,
                                          void* stream);

/// The same for chains. One of `norm` and `quantizer` is null.
GEMMSMITH_EXPORT gs_status gs_compile_chain(const gs_context* context, const gs_norm_problem* norm,
                                            const gs_quantizer_problem* quantizer,
                                            const gs_problem* product, const gs_options* options,
                                            gs_chain** chain);
GEMMSMITH_EXPORT gs_status gs_precompile_chain(const gs_context* context,
                                               const gs_norm_problem* norm,
                                               const gs_quantizer_problem* quantizer,
                                               const gs_problem* product,
                                               const gs_options* options);
GEMMSMITH_EXPORT void gs_chain_destroy(gs_chain* chain);
GEMMSMITH_EXPORT size_t gs_chain_workspace_bytes(const gs_chain* chain);
GEMMSMITH_EXPORT gs_status gs_chain_launch(const gs_chain* chain, const gs_chain_args* args,
                                           void* stream);

/// The same for layers of experts.
GEMMSMITH_EXPORT gs_status gs_compile_moe(const gs_context* context, const gs_moe_problem* problem,
                                          const gs_options* options, gs_moe** moe);
GEMMSMITH_EXPORT gs_status gs_precompile_moe(const gs_context* context,
                                             const gs_moe_problem* problem,
                                             const gs_options* options);
GEMMSMITH_EXPORT void gs_moe_destroy(gs_moe* moe);
/// For launches of up to `m` tokens.
GEMMSMITH_EXPORT size_t gs_moe_workspace_bytes(const gs_moe* moe, int64_t m);
GEMMSMITH_EXPORT gs_status gs_moe_launch(const gs_moe* moe, const gs_moe_args* args, void* stream);

/// `size` is `sizeof *info`, which may grow.
GEMMSMITH_EXPORT gs_status gs_inspect(const gs_stored_weights* weights, gs_packed_info* info,
                                      size_t size);
/// With a null context, it packs in the host's memory.
GEMMSMITH_EXPORT gs_status gs_pack(const gs_context* context, const gs_stored_weights* weights,
                                   void* packed, void* stream);
/// `values` has n * k elements.
GEMMSMITH_EXPORT gs_status gs_unpack(const gs_packing* packing, int64_t n, int64_t k,
                                     const void* packed, float* values);

/// Turns e4m3 into e4m3fnuz and doubles its scales, in place in the host's memory.
GEMMSMITH_EXPORT gs_status gs_convert_to_fnuz(uint8_t* elements, size_t element_count,
                                              float* scales, size_t scale_count);

/// Convolutions have the functions that products have.
GEMMSMITH_EXPORT gs_status gs_compile_conv(const gs_context* context,
                                           const gs_conv_problem* problem,
                                           const gs_options* options, gs_conv** conv);
GEMMSMITH_EXPORT gs_status gs_precompile_conv(const gs_context* context,
                                              const gs_conv_problem* problem,
                                              const gs_options* options);
GEMMSMITH_EXPORT void gs_conv_destroy(gs_conv* conv);
GEMMSMITH_EXPORT size_t gs_conv_workspace_bytes(const gs_conv* conv);
GEMMSMITH_EXPORT gs_status gs_conv_forward(const gs_conv* conv, const gs_conv_args* args,
                                           void* stream);
GEMMSMITH_EXPORT gs_status gs_conv_backward(const gs_conv* conv, const gs_conv_gradient_args* args,
                                            void* stream);

#ifdef __cplusplus
}
#endif

#endif
