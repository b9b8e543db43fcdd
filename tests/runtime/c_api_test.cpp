#include <array>
#include <cstring>
#include <thread>

#include "c_structs.h"
#include "support/catch.h"

namespace gemmsmith {
namespace {

template <class Struct>
Struct initialised(void (*init)(Struct*, std::size_t)) {
  Struct value;
  std::memset(&value, 0xab, sizeof(value));
  init(&value, sizeof(value));
  return value;
}

// The result sets a field in each struct, and says whether the two then agree.
auto arrival(const auto& c, const auto& expected) {
  return [&](auto& c_field, const auto& c_value, auto& field, const auto& value) {
    c_field = c_value;
    field = value;
    return from_c(&c) == expected;
  };
}

TEST_CASE("The C structs start with the defaults of C++") {
  const gs_problem problem = initialised(gs_problem_init);
  const gs_options options = initialised(gs_options_init);
  const gs_args args = initialised(gs_args_init);
  const gs_context_options context = initialised(gs_context_options_init);
  CHECK(from_c(&problem) == Problem{});
  CHECK(from_c(&options) == Options{});
  CHECK(from_c(static_cast<const gs_options*>(nullptr)) == Options{});
  CHECK((!from_c(&args).m && !from_c(&args).batch && from_c(&args).workspace == nullptr));
  CHECK((from_c(&context).target.empty() && !from_c(&context).warn));
  CHECK(gs_version() == std::string(version()));
}

TEST_CASE("Every field of gs_problem arrives") {
  gs_problem c = initialised(gs_problem_init);
  Problem p;
  const auto arrives = arrival(c, p);
  CHECK(arrives(c.m, gs_range{1, 2}, p.m, Range{1, 2}));
  CHECK(arrives(c.n, 3, p.n, 3));
  CHECK(arrives(c.k, 4, p.k, 4));
  CHECK(arrives(c.a, GS_TYPE_E4M3, p.a, e4m3));
  CHECK(arrives(c.b, GS_TYPE_E5M2, p.b, e5m2));
  CHECK(arrives(c.d, GS_TYPE_F16, p.d, f16));
  CHECK(arrives(c.bias, GS_TYPE_F32, p.bias, f32));
  CHECK(arrives(c.scaling, GS_SCALING_ROW_TENSOR, p.scaling, Scaling::row_tensor));
  CHECK(arrives(c.fast_accum, 2, p.fast_accum, true));
  CHECK(arrives(c.alpha, 0.F, p.alpha, 0.F));
  CHECK(arrives(c.beta, 5.F, p.beta, 5.F));
  CHECK(arrives(c.form, GS_FORM_EXPERTS, p.form, Form::experts));
  CHECK(arrives(c.batch, gs_range{0, 6}, p.batch, up_to(6)));
  CHECK(arrives(c.inner_batch, 7, p.inner_batch, 7));
  CHECK(arrives(c.gather, 1, p.gather, true));
  CHECK(arrives(c.scatter, 1, p.scatter, true));
  CHECK(arrives(c.a_layout, gs_layout{8, 0, GS_UNSET, 1}, p.a_layout, Layout{true, 8, 0, {}}));
  CHECK(arrives(c.b_layout, gs_layout{0, GS_UNSET, 9, 0}, p.b_layout, Layout{false, 0, {}, 9}));
  CHECK(arrives(c.c_layout.stride, 10, p.c_layout.stride, 10));
  CHECK(arrives(c.d_layout.stride, 11, p.d_layout.stride, 11));
  CHECK(arrives(c.scale_a_layout.stride, 12, p.scale_a_layout.stride, 12));
  CHECK(arrives(c.scale_b_layout.stride, 13, p.scale_b_layout.stride, 13));
  CHECK(arrives(c.bias_layout.batch_stride, -1, p.bias_layout.batch_stride, -1));
  CHECK(arrives(c.scale_d_layout.stride, 14, p.scale_d_layout.stride, 14));
  CHECK(arrives(c.epilogue, "acc", p.epilogue, "acc"));
  CHECK(arrives(c.gating, GS_GATING_INTERLEAVED, p.gating, Gating::interleaved));
  CHECK(arrives(c.d_scaling, GS_GRANULARITY_BLOCK_1X128, p.d_scaling, Granularity::block_1x128));
  CHECK(arrives(c.operands[0].name, "x", p.operands, std::vector<NamedOperand>{{"x"}}));
  CHECK(arrives(c.operands[0].type, GS_TYPE_F16, p.operands[0].type, f16));
  CHECK(arrives(c.operands[0].extent, GS_EXTENT_N, p.operands[0].extent, Extent::n));
  CHECK(arrives(c.operands[0].layout.stride, 15, p.operands[0].layout.stride, 15));
  c.operands[2].name = "z";
  CHECK_ERROR(from_c(&c), Status::invalid_argument, "operands[1] has none");
}

TEST_CASE("Every field of a quantiser's C structs arrives") {
  gs_quantizer_problem c = initialised(gs_quantizer_problem_init);
  QuantizerProblem p;
  const auto arrives = arrival(c, p);
  CHECK(arrives(c.m, gs_range{1, 2}, p.m, Range{1, 2}));
  CHECK(arrives(c.k, 3, p.k, 3));
  CHECK(arrives(c.x, GS_TYPE_F16, p.x, f16));
  CHECK(arrives(c.q, GS_TYPE_INT8, p.q, int8));
  CHECK(arrives(c.granularity, GS_GRANULARITY_TENSOR, p.granularity, Granularity::tensor));
  CHECK(arrives(c.given_scale, 2, p.given_scale, true));
  CHECK(arrives(c.x_layout.stride, 4, p.x_layout.stride, 4));
  CHECK(arrives(c.q_layout.stride, 5, p.q_layout.stride, 5));
  CHECK(arrives(c.scale_layout.transposed, 1, p.scale_layout.transposed, true));
  CHECK(arrives(c.power_of_two, 1, p.power_of_two, true));
  c.granularity = 5;
  CHECK_ERROR(from_c(&c), Status::invalid_argument, "granularity is 5");

  std::array<char, 4> x{};
  gs_quantizer_args given = initialised(gs_quantizer_args_init);
  CHECK_FALSE(from_c(&given).m.has_value());
  given = {sizeof given, 6, &x[0], &x[1], &x[2], &x[3]};
  const QuantizerArgs a = from_c(&given);
  CHECK((a.m == 6 && a.x == &x[0] && a.q == &x[1] && a.scale == &x[2] && a.workspace == &x[3]));
}

TEST_CASE("A norm is compiled and launched from C") {
  gs_norm_problem c = initialised(gs_norm_problem_init);
  CHECK(from_c(&c) == NormProblem{});
  c.m = {0, 4}, c.k = 4, c.eps = 0, c.weight_offset = 1;
  c.x = c.weight = c.bias = GS_TYPE_F32, c.y = GS_TYPE_INT8;
  c.centered = c.residual = c.power_of_two = 1, c.granularity = GS_GRANULARITY_TENSOR;
  gs_context_options options = initialised(gs_context_options_init);
  options.target = "cpu";
  gs_context* context = nullptr;
  if (gs_context_create(&options, &context) != GS_OK) test::skip(gs_last_error());
  const gs_status precompiled = gs_precompile_norm(context, &c, nullptr);
  gs_norm* norm = nullptr;
  const gs_status compiled = gs_compile_norm(context, &c, nullptr, &norm);
  gs_context_destroy(context);
  if (compiled == GS_UNAVAILABLE) test::skip(gs_last_error());
  REQUIRE((precompiled == GS_OK && compiled == GS_OK));
  CHECK(gs_norm_workspace_bytes(norm) == 0);

  // The sum is 1, 5, 1, 5, and so y is -1, 2, -3, 10.
  std::array<float, 4> x{1, 2, 3, 4}, residual{0, 3, -2, 1}, weight{0, 1, 2, 3}, bias{0, 0, 0, 6};
  std::array<std::int8_t, 4> y{};
  float scale = 0;
  gs_norm_args args = initialised(gs_norm_args_init);
  args.m = 1, args.x = x.data(), args.weight = weight.data(), args.bias = bias.data();
  args.residual = args.sum = residual.data(), args.y = y.data(), args.scale = &scale;
  CHECK(gs_norm_launch(norm, &args, nullptr) == GS_OK);
  CHECK(residual == std::array<float, 4>{1, 5, 1, 5});
  CHECK((scale == 0.125 && y == std::array<std::int8_t, 4>{-8, 16, -24, 80}));
  args.weight = nullptr;
  CHECK(gs_norm_launch(norm, &args, nullptr) == GS_INVALID_ARGUMENT);
  gs_norm_destroy(norm);
}

TEST_CASE("A chain is compiled and launched from C") {
  gs_norm_problem norm = initialised(gs_norm_problem_init);
  norm.m = {1, 1}, norm.k = 2, norm.eps = 0, norm.residual = 1;
  norm.x = norm.weight = norm.bias = GS_TYPE_F32;
  gs_problem product = initialised(gs_problem_init);
  product.m = norm.m, product.n = 1, product.k = 2, product.a = GS_TYPE_F32;
  gs_context_options options = initialised(gs_context_options_init);
  options.target = "cpu";
  gs_context* context = nullptr;
  if (gs_context_create(&options, &context) != GS_OK) test::skip(gs_last_error());
  CHECK(gs_precompile_chain(context, nullptr, nullptr, &product, nullptr) == GS_INVALID_ARGUMENT);
  gs_chain* chain = nullptr;
  const gs_status compiled = gs_compile_chain(context, &norm, nullptr, &product, nullptr, &chain);
  gs_context_destroy(context);
  if (compiled == GS_UNAVAILABLE) test::skip(gs_last_error());
  REQUIRE(compiled == GS_OK);
  CHECK(gs_chain_workspace_bytes(chain) == 0);

  using Row = std::array<float, 2>;
  Row x{1, 2}, residual{3, -6}, weight{2, 3}, bias{0, 8}, b{10, 1}, sum{}, a{};
  float d = 0;
  gs_chain_args args = initialised(gs_chain_args_init);
  args.x = &x, args.residual = &residual, args.norm_weight = &weight, args.norm_bias = &bias;
  args.sum = &sum, args.a = &a, args.b = &b, args.d = &d;
  CHECK(gs_chain_launch(chain, &args, nullptr) == GS_OK);
  CHECK((sum == Row{4, -4} && a == Row{2, 5} && d == 25));
  gs_chain_destroy(chain);
}

TEST_CASE("A layer of experts is compiled and launched from C") {
  gs_moe_problem problem = initialised(gs_moe_problem_init);
  problem.m = {0, 4}, problem.experts = 2, problem.picks = problem.hidden = problem.width = 1;
  problem.x = GS_TYPE_F32, problem.activation = "gate * up";
  problem.routing.scoring = GS_SCORING_SOFTMAX, problem.routing.renormalize = 1;
  gs_context_options options = initialised(gs_context_options_init);
  options.target = "cpu";
  gs_context* context = nullptr;
  if (gs_context_create(&options, &context) != GS_OK) test::skip(gs_last_error());
  CHECK(gs_precompile_moe(context, nullptr, nullptr) == GS_INVALID_ARGUMENT);
  gs_moe* moe = nullptr;
  const gs_status compiled = gs_compile_moe(context, &problem, nullptr, &moe);
  gs_context_destroy(context);
  if (compiled == GS_UNAVAILABLE) test::skip(gs_last_error());
  REQUIRE(compiled == GS_OK);

  const std::array<float, 4> up{1, 1, 3, 5};
  const std::array<float, 2> down{1, 7}, logits{0, 1};
  float x = 2, weight = 0, y = 0;
  std::int32_t id = 0;
  std::vector<std::byte> workspace(gs_moe_workspace_bytes(moe, 1));
  gs_moe_args args = initialised(gs_moe_args_init);
  args.m = 1, args.x = &x, args.up = &up, args.down = &down, args.logits = &logits;
  args.ids = &id, args.weights = &weight, args.y = &y, args.workspace = workspace.data();
  CHECK(gs_moe_launch(moe, &args, nullptr) == GS_OK);
  CHECK(id == 1);
  CHECK(y == Approx(6 * 10 * 7));
  gs_moe_destroy(moe);
}

TEST_CASE("Every field of gs_options arrives") {
  gs_options c = initialised(gs_options_init);
  Options o;
  const auto arrives = arrival(c, o);
  CHECK(arrives(c.static_weights, 1, o.static_weights, true));
  CHECK(arrives(c.dependent_launch, 0, o.dependent_launch, false));
  CHECK(arrives(c.batch_invariant, 1, o.batch_invariant, true));
  CHECK(arrives(c.max_sms, 2, o.max_sms, 2));
  CHECK(arrives(c.max_threads, 3, o.max_threads, 3));
  CHECK(arrives(c.tile, gs_tile{4, 5, 0}, o.schedule.tile, Tile{4, 5, 0}));
  CHECK(arrives(c.stages, 6, o.schedule.stages, 6));
  CHECK(arrives(c.cluster, 7, o.schedule.cluster, 7));
  CHECK(arrives(c.split_k, 8, o.schedule.split_k, 8));
  CHECK(arrives(c.cluster_axis, GS_AXIS_M, o.schedule.cluster_axis, Axis::m));
  CHECK(arrives(c.tma, GS_SWITCH_OFF, o.schedule.tma, false));
  CHECK(arrives(c.persistent, GS_SWITCH_ON, o.schedule.persistent, true));
  CHECK(arrives(c.swap, GS_SWITCH_OFF, o.schedule.swap, false));
  CHECK(arrives(c.device_maps, GS_SWITCH_ON, o.schedule.device_maps, true));
}

TEST_CASE("Every field of gs_args arrives") {
  std::array<std::int32_t, 12> x{};
  const gs_group group{};
  const gs_args c{.size = sizeof(c),
                  .m = 0,
                  .batch = 2,
                  .a = &x[0],
                  .b = &x[1],
                  .c = &x[2],
                  .d = &x[3],
                  .scale_a = &x[4],
                  .scale_b = &x[5],
                  .bias = &x[6],
                  .groups = &group,
                  .ends = &x[7],
                  .counts = &x[8],
                  .expected_m = 3,
                  .gather = {&x[9], 4},
                  .scatter = {&x[10], 5},
                  .workspace = &x[11],
                  .operands = {&x[1], nullptr, &x[2]},
                  .scale_d = &x[3]};
  const Args a = from_c(&c);
  const std::array<const void*, 12> pointers{a.a,
                                             a.b,
                                             a.c,
                                             a.d,
                                             a.scale_a,
                                             a.scale_b,
                                             a.bias,
                                             a.ends,
                                             a.counts,
                                             a.gather.index,
                                             a.scatter.index,
                                             a.workspace};
  for (std::size_t i = 0; i < x.size(); ++i) CHECK(pointers[i] == &x[i]);
  CHECK((a.operands == decltype(a.operands){&x[1], nullptr, &x[2]} && a.scale_d == &x[3]));
  CHECK(static_cast<const void*>(a.groups) == &group);
  CHECK((a.m == 0 && a.batch == 2 && a.expected_m == 3));
  CHECK((a.gather.rows == 4 && a.scatter.rows == 5));
}

TEST_CASE("Every field of gs_context_options arrives") {
  std::string heard, logged;
  const auto keep = [](const char* message, void* data) {
    *static_cast<std::string*>(data) = message;
  };
  std::array layers{"/a", "/b"};
  gs_context_options c{};
  gs_context_options_init(&c, sizeof(c));
  CHECK((!from_c(&c).on_miss && !from_c(&c).cache_max_bytes && !from_c(&c).log));
  c.target = "cpu";
  c.cache_dir = "/cache";
  c.warn = c.log = keep;
  c.warn_data = &heard;
  c.log_data = &logged;
  c.cache_layers = layers.data();
  c.cache_layer_count = layers.size();
  c.cache_max_bytes = 0;
  c.on_miss = GS_ON_MISS_WARN;
  c.trust_cache = c.ignore_tuning = 2;
  c.tuning = "/tuning";
  c.record = "/record";
  c.sms = 114;
  const ContextOptions options = from_c(&c);
  options.warn(std::string_view("a warning, and more").substr(0, 9));
  options.log("a hit");
  CHECK(options.target == "cpu");
  CHECK(options.cache_dir == "/cache");
  CHECK((heard == "a warning" && logged == "a hit"));
  CHECK(options.cache_layers == std::vector<std::filesystem::path>{"/a", "/b"});
  CHECK((options.cache_max_bytes == 0 && options.on_miss == OnMiss::warn && options.trust_cache));
  CHECK((options.tuning == "/tuning" && options.record == "/record"));
  CHECK((options.sms == 114 && options.ignore_tuning));
  layers[1] = nullptr;
  CHECK_ERROR(from_c(&c), Status::invalid_argument, "cache_layers[1] is null");
}

TEST_CASE("An integer that is no constant of the C ABI is refused") {
  const int value = GENERATE(-2, 99, INT32_MIN);
  for (const auto field :
       {&gs_problem::a, &gs_problem::b, &gs_problem::d, &gs_problem::bias, &gs_problem::scaling,
        &gs_problem::form, &gs_problem::gating, &gs_problem::d_scaling}) {
    gs_problem problem = initialised(gs_problem_init);
    problem.*field = value;
    CHECK_ERROR(from_c(&problem), Status::invalid_argument, std::to_string(value), "GS_");
  }
  for (const auto field : {&gs_options::cluster_axis, &gs_options::tma}) {
    gs_options options = initialised(gs_options_init);
    options.*field = value;
    CHECK_ERROR(from_c(&options), Status::invalid_argument, std::to_string(value), "GS_");
  }
}

TEST_CASE("A C struct that was not initialised is refused") {
  gs_problem problem = initialised(gs_problem_init);
  problem.size =
      GENERATE(as<std::size_t>{}, 0, 8, offsetof(gs_problem, m.max), offsetof(gs_problem, k) + 1,
               offsetof(gs_problem, operands[1]), 4097, SIZE_MAX);
  CHECK_ERROR(from_c(&problem), Status::invalid_argument, "gs_problem.size", "gs_problem_init");
}

TEST_CASE("An older program's struct gets the defaults of the fields that it lacks") {
  // Whatever follows the caller's struct is none of it.
  const auto ending_at = [](auto c, std::size_t size) {
    std::memset(reinterpret_cast<char*>(&c) + size, 0xab, sizeof(c) - size);
    c.size = size;
    return from_c(&c);
  };
  gs_problem problem = initialised(gs_problem_init);
  problem.k = 3, problem.alpha = 2, problem.gating = GS_GATING_HALVES;
  CHECK(ending_at(problem, offsetof(gs_problem, a)) == Problem{.k = 3});
  CHECK(ending_at(problem, offsetof(gs_problem, epilogue)) == Problem{.k = 3, .alpha = 2});
  CHECK(ending_at(problem, offsetof(gs_problem, d_scaling)).gating == Gating::halves);

  gs_options options = initialised(gs_options_init);
  options.stages = 4;
  CHECK(ending_at(options, offsetof(gs_options, tma)) == Options{.schedule = {.stages = 4}});
  CHECK(ending_at(options, offsetof(gs_options, dependent_launch)) == Options{});

  gs_args args = initialised(gs_args_init);
  args.m = 5;
  const Args a = ending_at(args, offsetof(gs_args, batch));
  CHECK((a.m == 5 && !a.batch && a.scale_d == nullptr && a.operands == Args{}.operands));

  gs_conv_problem conv = initialised(gs_conv_problem_init);
  conv.dims = 1, conv.kernel[0] = 2;
  CHECK(ending_at(conv, offsetof(gs_conv_problem, stride)) == from_c(&conv));
  const ContextOptions context =
      ending_at(initialised(gs_context_options_init), offsetof(gs_context_options, log));
  CHECK((!context.log && !context.cache_max_bytes && context.record.empty()));
}

TEST_CASE("A newer program's struct is taken unless it sets a field that we lack") {
  struct {
    gs_problem known;
    std::int64_t newer = -1;
  } problem;
  gs_problem_init(&problem.known, sizeof(problem));
  CHECK(from_c(&problem.known) == Problem{});
  problem.newer = 1;
  CHECK_ERROR(from_c(&problem.known), Status::unsupported, "newer library");
}

TEST_CASE("The C ABI writes no more of a struct than the caller has") {
  gs_args args{};
  args.batch = 7;
  gs_args_init(&args, offsetof(gs_args, batch));
  CHECK((args.m == GS_UNSET && args.batch == 7));
}

TEST_CASE("The C ABI reports null pointers") {
  const auto refused = [](gs_status status, std::string_view start) {
    return status == GS_INVALID_ARGUMENT && std::string_view(gs_last_error()).starts_with(start);
  };
  const gs_problem problem = initialised(gs_problem_init);
  gs_counters counters;
  auto* gemm = reinterpret_cast<gs_gemm*>(&counters);
  CHECK(refused(gs_context_create(nullptr, nullptr), "context is null"));
  CHECK(refused(gs_compile(nullptr, &problem, nullptr, nullptr), "gemm is null"));
  CHECK(refused(gs_compile(nullptr, &problem, nullptr, &gemm), "context is null"));
  CHECK(gemm == nullptr);
  CHECK(refused(gs_precompile(nullptr, &problem, nullptr), "context is null"));
  CHECK(refused(gs_launch(nullptr, nullptr, nullptr), "gemm is null"));
  CHECK(refused(gs_context_counters(nullptr, &counters, sizeof(counters)), "context is null"));
  CHECK(refused(gs_check(nullptr, nullptr, nullptr), "gemm is null"));
  CHECK_ERROR(from_c(static_cast<gs_args*>(nullptr)), Status::invalid_argument, "args is null");
  gs_args_init(nullptr, sizeof(gs_args));
  auto* conv = reinterpret_cast<gs_conv*>(&counters);
  CHECK(refused(gs_compile_conv(nullptr, nullptr, nullptr, &conv), "context is null"));
  CHECK(conv == nullptr);
  CHECK(refused(gs_conv_forward(nullptr, nullptr, nullptr), "conv is null"));
  CHECK(refused(gs_conv_backward(nullptr, nullptr, nullptr), "conv is null"));
  CHECK(gs_conv_workspace_bytes(nullptr) == 0);
  auto* quantizer = reinterpret_cast<gs_quantizer*>(&counters);
  CHECK(refused(gs_compile_quantizer(nullptr, nullptr, nullptr, &quantizer), "context is null"));
  CHECK(quantizer == nullptr);
  CHECK(refused(gs_precompile_quantizer(nullptr, nullptr, nullptr), "context is null"));
  CHECK(refused(gs_quantizer_launch(nullptr, nullptr, nullptr), "quantizer is null"));
  CHECK(gs_quantizer_workspace_bytes(nullptr) == 0);
  gs_quantizer_destroy(nullptr);
  gs_conv_destroy(nullptr);
  gs_gemm_destroy(nullptr);
  gs_context_destroy(nullptr);
  CHECK(gs_gemm_workspace_bytes(nullptr) == 0);
  CHECK(*gs_context_target(nullptr) == '\0');
}

TEST_CASE("Every field of a convolution's C structs arrives") {
  gs_conv_problem c = initialised(gs_conv_problem_init);
  CHECK_ERROR(from_c(&c), Status::invalid_argument, "dims is 0");
  c.dims = 2;
  ConvProblem p{
      .size = {0, 0}, .kernel = {0, 0}, .stride = {0, 0}, .padding = {0, 0}, .dilation = {1, 1}};
  const auto arrives = [&](auto& c_field, auto& field, auto value) {
    c_field = field = value;
    return from_c(&c) == p;
  };
  CHECK(from_c(&c) == p);
  CHECK(arrives(c.batch.max, p.batch.max, 2));
  CHECK(arrives(c.in_channels, p.in_channels, 3));
  CHECK(arrives(c.out_channels, p.out_channels, 4));
  CHECK(arrives(c.x_size[1], p.size[1], 5));
  CHECK(arrives(c.stride[1], p.stride[1], 6));
  p.stride[0] = 7;
  CHECK(arrives(c.kernel[0], p.kernel[0], 7));
  CHECK(arrives(c.padding[0], p.padding[0], 8));
  CHECK(arrives(c.dilation[1], p.dilation[1], 9));
  CHECK(arrives(c.groups, p.groups, 10));
  CHECK(arrives(c.transposed, p.transposed, true));
  CHECK(arrives(c.channels_last, p.channels_last, true));
  CHECK(arrives(c.bias, p.bias, true));
  CHECK(arrives(c.weight_channels_last, p.weight_channels_last, true));
  CHECK(arrives(c.gradients, p.gradients, true));
  c.type = GS_TYPE_TF32;
  CHECK(from_c(&c).type == tf32);
  c.kernel[2] = 2;
  CHECK_ERROR(from_c(&c), Status::invalid_argument, "kernel[2] is 2, but dims is 2");

  const gs_conv_args args = initialised(gs_conv_args_init);
  gs_conv_gradient_args gradients = initialised(gs_conv_gradient_args_init);
  CHECK((!from_c(&args).batch && !from_c(&gradients).batch && from_c(&gradients).dx == nullptr));
  gradients.size = 0;
  CHECK_ERROR(from_c(&gradients), Status::invalid_argument, "gs_conv_gradient_args_init");
}

TEST_CASE("Each thread has its own last error") {
  gs_context_options options = initialised(gs_context_options_init);
  options.target = "abacus";
  gs_context* context = nullptr;
  CHECK(gs_context_create(&options, &context) != GS_OK);

  std::string at_start = "unread";
  std::thread([&] {
    at_start = gs_last_error();
    gs_launch(nullptr, nullptr, nullptr);
  }).join();
  CHECK(at_start.empty());
  CHECK(std::strstr(gs_last_error(), "abacus") != nullptr);
}

}  // namespace
}  // namespace gemmsmith
