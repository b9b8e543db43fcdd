#include "c_structs.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include "util/fail.h"

namespace gemmsmith {
namespace {

// Enumerators convert by their value.
static_assert(GS_TYPE_F32 - 1 == int(f32) && GS_TYPE_INT32 - 1 == int(int32));
static_assert(GS_SCALING_BLOCK_1X128 == int(Scaling::block_1x128));
static_assert(GS_GRANULARITY_BLOCK_128X128 == int(Granularity::block_128x128));
static_assert(GS_EXTENT_MATRIX - 1 == int(Extent::matrix));
static_assert(GS_GATING_INTERLEAVED == int(Gating::interleaved));
static_assert(GS_FORM_MASKED == int(Form::masked));
static_assert(GS_AXIS_N - 1 == int(Axis::n));
static_assert(GS_ON_MISS_FAIL - 1 == int(OnMiss::fail));

// A table of groups is passed on as it lies.
#define SAME_PLACE(field) (offsetof(gs_group, field) == offsetof(Group, field))
static_assert(sizeof(gs_group) == sizeof(Group) && SAME_PLACE(m) && SAME_PLACE(n) &&
              SAME_PLACE(k) && SAME_PLACE(a) && SAME_PLACE(b) && SAME_PLACE(c) && SAME_PLACE(d) &&
              SAME_PLACE(scale_a) && SAME_PLACE(scale_b) && SAME_PLACE(bias) &&
              SAME_PLACE(a_stride) && SAME_PLACE(b_stride) && SAME_PLACE(c_stride) &&
              SAME_PLACE(d_stride));
#undef SAME_PLACE

// These are the first release's sizes, so no program has shorter structs. Whoever adds a field
// makes `checked` complete a shorter struct from `kDefault`.
static_assert(sizeof(gs_context_options) == 112 && sizeof(gs_problem) == 768 &&
              sizeof(gs_options) == 72 && sizeof(gs_args) == 224);
static_assert(sizeof(gs_quantizer_problem) == 144 && sizeof(gs_quantizer_args) == 48);
static_assert(sizeof(gs_conv_problem) == 192 && sizeof(gs_conv_args) == 56 &&
              sizeof(gs_conv_gradient_args) == 72);

// A larger size is taken for the garbage of a struct that was never initialised.
constexpr std::size_t kMaxStructBytes = 4096;

void check_other_size(std::string_view name, const void* data, std::size_t size,
                      std::size_t known) {
  if (size < known || size > kMaxStructBytes) {
    reject("gs_{0}.size is {1}, not {2}. Call gs_{0}_init first.", name, size, known);
  }
  const auto newer = std::span(static_cast<const char*>(data), size).subspan(known);
  if (std::ranges::any_of(newer, [](char byte) { return byte != 0; })) {
    fail(Status::unsupported,
         "gs_{} sets a field past its first {} bytes, which gemmsmith {} does not know. Use a "
         "newer library.",
         name, known, version());
  }
}

template <class Struct>
const Struct& checked(std::string_view name, const Struct* given) {
  if (given == nullptr) reject("{0} is null. Pass a gs_{0}.", name);
  if (given->size != sizeof(Struct)) check_other_size(name, given, given->size, sizeof(Struct));
  return *given;
}

template <class T>
std::optional<T> unless(std::type_identity_t<T> unset, T value) {
  return value == unset ? std::nullopt : std::optional(value);
}

std::int32_t enumerator(std::string_view field, std::int32_t value, std::int32_t first,
                        std::int32_t last, std::string_view prefix) {
  if (value < first || value > last) {
    reject("{} is {}. Use one of the {}_ constants.", field, value, prefix);
  }
  return value;
}

std::optional<Type> type(std::string_view field, gs_type value) {
  if (value == GS_TYPE_UNSET) return std::nullopt;
  return Type{enumerator(field, value, GS_TYPE_F32, GS_TYPE_INT32, "GS_TYPE") - GS_TYPE_F32};
}

Granularity granularity(std::string_view field, gs_granularity value) {
  return Granularity{enumerator(field, value, 0, GS_GRANULARITY_BLOCK_128X128, "GS_GRANULARITY")};
}

std::optional<Extent> extent(std::string_view field, gs_extent value) {
  if (value == GS_EXTENT_UNSET) return std::nullopt;
  return Extent{enumerator(field, value, GS_EXTENT_SCALAR, GS_EXTENT_MATRIX, "GS_EXTENT") - 1};
}

std::optional<Axis> axis(std::string_view field, gs_axis value) {
  if (value == GS_AXIS_UNSET) return std::nullopt;
  return Axis{enumerator(field, value, GS_AXIS_M, GS_AXIS_N, "GS_AXIS") - GS_AXIS_M};
}

std::optional<OnMiss> on_miss(std::string_view field, gs_on_miss value) {
  if (value == GS_ON_MISS_UNSET) return std::nullopt;
  return OnMiss{enumerator(field, value, GS_ON_MISS_COMPILE, GS_ON_MISS_FAIL, "GS_ON_MISS") - 1};
}

std::function<void(std::string_view)> callback(void (*function)(const char*, void*), void* data) {
  if (function == nullptr) return nullptr;
  return [=](std::string_view message) { function(std::string(message).c_str(), data); };
}

std::optional<bool> choice(std::string_view field, gs_switch value) {
  if (value == GS_SWITCH_UNSET) return std::nullopt;
  return enumerator(field, value, GS_SWITCH_OFF, GS_SWITCH_ON, "GS_SWITCH") == GS_SWITCH_ON;
}

Layout layout(const gs_layout& x) {
  return {.transposed = x.transposed != 0,
          .stride = x.stride,
          .batch_stride = unless(GS_UNSET, x.batch_stride),
          .inner_stride = unless(GS_UNSET, x.inner_stride)};
}

std::vector<NamedOperand> named_operands(std::span<const gs_named_operand, kMaxOperands> given) {
  std::vector<NamedOperand> operands;
  for (std::size_t i = 0; i < given.size(); ++i) {
    const gs_named_operand& x = given[i];
    if (x.name == nullptr) continue;
    if (i > operands.size()) {
      reject("operands[{}] has a name, but operands[{}] has none. Leave no gap.", i,
             operands.size());
    }
    operands.push_back({x.name, type(fmt::format("operands[{}].type", i), x.type).value_or(f32),
                        layout(x.layout), extent(fmt::format("operands[{}].extent", i), x.extent)});
  }
  return operands;
}

std::vector<std::int64_t> axes(std::string_view field, std::span<const std::int64_t, 3> values,
                               std::int32_t dims, std::int64_t unused = 0) {
  for (int axis = dims; axis < 3; ++axis) {
    if (values[axis] != unused) {
      reject("{}[{}] is {}, but dims is {}. Leave it {}, or raise dims.", field, axis, values[axis],
             dims, unused);
    }
  }
  return {values.begin(), values.begin() + dims};
}

}  // namespace

ContextOptions from_c(const gs_context_options* given) {
  ContextOptions options;
  if (given == nullptr) return options;
  const gs_context_options& x = checked("context_options", given);
  if (x.target != nullptr) options.target = x.target;
  if (x.cache_dir != nullptr) options.cache_dir = x.cache_dir;
  options.warn = callback(x.warn, x.warn_data);
  options.log = callback(x.log, x.log_data);
  for (std::size_t i = 0; i < x.cache_layer_count; ++i) {
    if (x.cache_layers == nullptr || x.cache_layers[i] == nullptr) {
      reject("cache_layers[{}] is null, but cache_layer_count is {}. Pass that many paths.", i,
             x.cache_layer_count);
    }
    options.cache_layers.emplace_back(x.cache_layers[i]);
  }
  options.on_miss = on_miss("on_miss", x.on_miss);
  options.cache_max_bytes = unless(GS_UNSET, x.cache_max_bytes);
  options.trust_cache = x.trust_cache != 0;
  if (x.tuning != nullptr) options.tuning = x.tuning;
  if (x.record != nullptr) options.record = x.record;
  options.sms = x.sms;
  options.ignore_tuning = x.ignore_tuning != 0;
  return options;
}

Problem from_c(const gs_problem* given) {
  const gs_problem& x = checked("problem", given);
  return {
      .m = {x.m.min, x.m.max},
      .n = x.n,
      .k = x.k,
      .a = type("a", x.a).value_or(Problem{}.a),
      .b = type("b", x.b),
      .d = type("d", x.d),
      .scaling = Scaling{enumerator("scaling", x.scaling, 0, GS_SCALING_BLOCK_1X128, "GS_SCALING")},
      .fast_accum = x.fast_accum != 0,
      .alpha = x.alpha,
      .beta = x.beta,
      .bias = type("bias", x.bias),
      .epilogue = x.epilogue != nullptr ? x.epilogue : "",
      .operands = named_operands(x.operands),
      .gating = Gating{enumerator("gating", x.gating, 0, GS_GATING_INTERLEAVED, "GS_GATING")},
      .d_scaling = granularity("d_scaling", x.d_scaling),
      .form = Form{enumerator("form", x.form, 0, GS_FORM_MASKED, "GS_FORM")},
      .batch = {x.batch.min, x.batch.max},
      .inner_batch = x.inner_batch,
      .gather = x.gather != 0,
      .scatter = x.scatter != 0,
      .a_layout = layout(x.a_layout),
      .b_layout = layout(x.b_layout),
      .c_layout = layout(x.c_layout),
      .d_layout = layout(x.d_layout),
      .scale_a_layout = layout(x.scale_a_layout),
      .scale_b_layout = layout(x.scale_b_layout),
      .bias_layout = layout(x.bias_layout),
      .scale_d_layout = layout(x.scale_d_layout)};
}

Options from_c(const gs_options* given) {
  if (given == nullptr) return {};
  const gs_options& x = checked("options", given);
  return {.schedule = {.tile = unless({}, Tile{x.tile.m, x.tile.n, x.tile.k}),
                       .stages = unless(0, x.stages),
                       .cluster = unless(0, x.cluster),
                       .cluster_axis = axis("cluster_axis", x.cluster_axis),
                       .split_k = unless(0, x.split_k),
                       .tma = choice("tma", x.tma),
                       .persistent = choice("persistent", x.persistent),
                       .swap = choice("swap", x.swap),
                       .device_maps = choice("device_maps", x.device_maps)},
          .static_weights = x.static_weights != 0,
          .dependent_launch = x.dependent_launch != 0,
          .batch_invariant = x.batch_invariant != 0,
          .max_sms = x.max_sms,
          .max_threads = x.max_threads};
}

Args from_c(const gs_args* given) {
  const gs_args& x = checked("args", given);
  return {.m = unless(GS_UNSET, x.m),
          .a = x.a,
          .b = x.b,
          .c = x.c,
          .d = x.d,
          .scale_a = x.scale_a,
          .scale_b = x.scale_b,
          .bias = x.bias,
          .operands = std::to_array(x.operands),
          .scale_d = x.scale_d,
          .batch = unless(GS_UNSET, x.batch),
          .groups = reinterpret_cast<const Group*>(x.groups),
          .ends = x.ends,
          .counts = x.counts,
          .expected_m = x.expected_m,
          .gather = {x.gather.index, x.gather.rows},
          .scatter = {x.scatter.index, x.scatter.rows},
          .workspace = x.workspace};
}

QuantizerProblem from_c(const gs_quantizer_problem* given) {
  const gs_quantizer_problem& x = checked("quantizer_problem", given);
  return {.m = {x.m.min, x.m.max},
          .k = x.k,
          .x = type("x", x.x).value_or(QuantizerProblem{}.x),
          .q = type("q", x.q).value_or(QuantizerProblem{}.q),
          .granularity = granularity("granularity", x.granularity),
          .given_scale = x.given_scale != 0,
          .x_layout = layout(x.x_layout),
          .q_layout = layout(x.q_layout),
          .scale_layout = layout(x.scale_layout)};
}

QuantizerArgs from_c(const gs_quantizer_args* given) {
  const gs_quantizer_args& x = checked("quantizer_args", given);
  return {
      .m = unless(GS_UNSET, x.m), .x = x.x, .q = x.q, .scale = x.scale, .workspace = x.workspace};
}

ConvProblem from_c(const gs_conv_problem* given) {
  const gs_conv_problem& x = checked("conv_problem", given);
  if (x.dims < 1 || x.dims > 3) reject("dims is {}. It must be 1, 2 or 3.", x.dims);
  ConvProblem problem{.batch = {x.batch.min, x.batch.max},
                      .in_channels = x.in_channels,
                      .out_channels = x.out_channels,
                      .size = axes("x_size", x.x_size, x.dims),
                      .kernel = axes("kernel", x.kernel, x.dims),
                      .transposed = x.transposed != 0,
                      .channels_last = x.channels_last != 0,
                      .type = type("type", x.type).value_or(ConvProblem{}.type),
                      .bias = x.bias != 0,
                      .gradients = x.gradients != 0,
                      .stride = axes("stride", x.stride, x.dims),
                      .padding = axes("padding", x.padding, x.dims),
                      .dilation = axes("dilation", x.dilation, x.dims, 1),
                      .groups = x.groups};
  for (int axis = 0; axis < x.dims; ++axis) {
    if (problem.stride[axis] == 0) problem.stride[axis] = problem.kernel[axis];
  }
  return problem;
}

ConvArgs from_c(const gs_conv_args* given) {
  const gs_conv_args& x = checked("conv_args", given);
  return {.batch = unless(GS_UNSET, x.batch),
          .x = x.x,
          .weight = x.weight,
          .bias = x.bias,
          .y = x.y,
          .workspace = x.workspace};
}

ConvGradientArgs from_c(const gs_conv_gradient_args* given) {
  const gs_conv_gradient_args& x = checked("conv_gradient_args", given);
  return {.batch = unless(GS_UNSET, x.batch),
          .x = x.x,
          .weight = x.weight,
          .dy = x.dy,
          .dx = x.dx,
          .dweight = x.dweight,
          .dbias = x.dbias,
          .workspace = x.workspace};
}

}  // namespace gemmsmith
