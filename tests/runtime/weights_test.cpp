// What packing refuses, and its C ABI. tests/python checks each format against its makers' code.
#include <array>

#include "gemmsmith/fields.h"
#include "gemmsmith/gemmsmith.h"
#include "gemmsmith/gemmsmith.hpp"
#include "ops/checks.h"
#include "support/catch.h"

namespace gemmsmith {
namespace {

constexpr Status kBad = Status::invalid_argument;
constexpr const char* kGptq = R"({"bits": 4, "group_size": 32, "sym": true})";

Problem packed(Problem problem, Packing packing = {}) {
  problem.packing = packing;
  return validate(problem);
}

StoredWeights gptq(std::int64_t n, std::int64_t k, const void* data = nullptr) {
  return {kGptq, {{{{"qweight", "I32", {k / 8, n}, data}, {"scales", "F16", {k / 32, n}, data}}}}};
}

TEST_CASE("A wrong packing is refused with its field and a remedy") {
  CHECK_ERROR(packed({}, {.group = 16}), kBad, "packing.group is 16", "32, 64 or 128");
  CHECK_ERROR(packed({}, {.group = 0}), kBad, "packing.group is 0");
  CHECK_ERROR(packed({}, {Code::e2m1, 32, ScaleType::e4m3}), kBad, "e2m1", "MXFP4", "NVFP4");
  CHECK_ERROR(packed({}, {.code = Code::int8, .zero_points = true}), kBad, "zero_points", "int8");
  CHECK_ERROR(packed({}, {.scale = ScaleType{9}}), kBad, "9 is no scale type");
  CHECK_ERROR(packed({.a = f32}), kBad, "a is f32", "bf16");
  CHECK_ERROR(packed({.b = e4m3}), kBad, "b is e4m3", "unset");
  CHECK_ERROR(packed({.scaling = Scaling::row}), kBad, "scaling is row", "Use none");
  CHECK_ERROR(packed({.a = e4m3, .scaling = Scaling::block}), kBad, "block_1x128");
  CHECK_ERROR(packed({.a = e4m3, .fast_accum = true}), kBad, "fast_accum");
  CHECK_ERROR(packed({.form = Form::groups}), kBad, "form is groups", "experts");
  CHECK_ERROR(packed({.a_layout = {.transposed = true}}), kBad, "a_layout is transposed");
  CHECK_ERROR(packed({.b_layout = {.stride = 64}}), kBad, "b_layout is set");
  CHECK_ERROR(packed({.form = Form::strided, .b_layout = {.batch_stride = 8}}), kBad, "of 16");
  CHECK_ERROR(packed({.n = kMaxSize, .k = kMaxSize}), kBad, "b spans");
}

TEST_CASE("A packed B is aligned bytes, and has no scale_b") {
  const Signature signature({.problem = packed({.m = 1, .n = 65, .k = 129})});
  const TensorInfo b = signature.tensor(signature.find("b").value());
  CHECK((b.type == int8 && b.rank == 1 && b.span() == packed_bytes({}, 65, 129)));
  alignas(16) static std::array<char, 1 << 16> memory;
  const auto check = [&](int offset, const void* scale_b) {
    const LaunchArgs args{
        .tensors = {&memory[0], &memory[2048 + offset], nullptr, &memory[1024], nullptr, scale_b}};
    return check_arguments(signature.definition(), args, 0);
  };
  CHECK(check(0, nullptr));
  CHECK_ERROR(check(8, nullptr), kBad, "it is packed", "16 bytes");
  CHECK_ERROR(check(0, memory.data()), kBad, "scale_b is given", "holds its own");
}

TEST_CASE("A packing is written out in descriptions and in JSON") {
  const Problem p = packed({.m = 1, .n = 2, .k = 3}, {Code::int4, 32, ScaleType::f16, true});
  CHECK(describe(p) == "m 1, n 2, k 3: bf16 x int4,32,f16,zeros -> bf16");
  CHECK(to_json(p).ends_with(
      R"("packing": {"code": "int4", "group": 32, "scale": "f16", "zero_points": true}})"));
}

TEST_CASE("Packing checks its memory and its sizes before it touches any") {
  alignas(16) static std::array<char, 1 << 14> memory;
  CHECK(inspect(gptq(8, 64)).packing == Packing{Code::int4, 32, ScaleType::f16});
  CHECK_ERROR(inspect({}), kBad, "layers is empty");
  CHECK_ERROR(inspect(gptq(1 << 28, 64)), kBad, "Each size must be from 1 to");
  CHECK_ERROR(inspect(gptq(1 << 27, 1 << 29)), kBad, "their product at most");
  CHECK_ERROR(pack(gptq(8, 64), memory.data()), kBad,
              "qweight is I32 [8, 8], but its data is null");
  CHECK_ERROR(pack(gptq(8, 64, memory.data()), &memory[4]), kBad, "at a multiple of 16");
  StoredWeights weights = gptq(8, 64);
  weights.inputs = {0, 0};
  CHECK_ERROR(inspect(weights), kBad, "inputs is rank 0 of 0");
  weights.config = "[]";
  CHECK_ERROR(inspect(weights), kBad, "config");
  std::array<float, 3> values{};
  CHECK_ERROR(unpack({}, 2, 2, memory.data(), values), kBad, "values has 3 elements");
}

TEST_CASE("Weights are packed and multiplied from C") {
  // Two rows, whose first two weights are 1, 2 and -3, 0 times 0.5 and 2. All others are 0.
  std::array<std::uint32_t, 8> words{0x888888a9, 0x88888885};
  std::fill(words.begin() + 2, words.end(), 0x88888888);
  const std::array<float, 2> scales{0.5, 2};
  const std::array<std::int64_t, 4> shapes{4, 2, 1, 2};
  const std::array<gs_stored_tensor, 2> tensors{{{"qweight", "I32", &shapes[0], 2, words.data()},
                                                 {"scales", "F32", &shapes[2], 2, scales.data()}}};
  const gs_stored_layer layer{tensors.data(), tensors.size(), {}};
  gs_stored_weights weights{kGptq, &layer, 1, {}, 0};
  gs_packed_info info;
  REQUIRE(gs_inspect(&weights, &info, sizeof info) == GS_OK);
  CHECK((info.n == 2 && info.k == 32 && info.packing.scale == GS_SCALE_TYPE_F32));
  std::vector<std::byte> b(info.bytes);
  std::array<float, 64> values{};
  REQUIRE(gs_pack(nullptr, &weights, b.data(), nullptr) == GS_OK);
  REQUIRE(gs_unpack(&info.packing, 2, 32, b.data(), values.data()) == GS_OK);
  CHECK((values[0] == 0.5 && values[1] == 1 && values[32] == -6 && values[63] == 0));
  weights.layers = nullptr;
  CHECK(gs_inspect(&weights, &info, sizeof info) == GS_INVALID_ARGUMENT);
  CHECK(gs_pack(nullptr, nullptr, b.data(), nullptr) == GS_INVALID_ARGUMENT);

  gs_context_options options;
  gs_context_options_init(&options, sizeof options);
  options.target = "cpu";
  gs_context* context = nullptr;
  if (gs_context_create(&options, &context) != GS_OK) test::skip(gs_last_error());
  gs_problem problem;
  gs_problem_init(&problem, sizeof problem);
  problem.m = {1, 1}, problem.n = info.n, problem.k = info.k;
  problem.packing = info.packing, problem.d = GS_TYPE_F32;
  gs_gemm* gemm = nullptr;
  const gs_status compiled = gs_compile(context, &problem, nullptr, &gemm);
  gs_context_destroy(context);
  if (compiled == GS_UNAVAILABLE) test::skip(gs_last_error());
  REQUIRE(compiled == GS_OK);
  const std::array<std::uint16_t, 32> one_and_two{0x3f80, 0x4000};
  std::array<float, 2> d{};
  gs_args args;
  gs_args_init(&args, sizeof args);
  args.a = one_and_two.data(), args.b = b.data(), args.d = d.data();
  CHECK(gs_launch(gemm, &args, nullptr) == GS_OK);
  CHECK(d == std::array<float, 2>{2.5, -6});
  gs_gemm_destroy(gemm);
}

}  // namespace
}  // namespace gemmsmith
