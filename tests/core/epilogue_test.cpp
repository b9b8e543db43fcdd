// Epilogues, FP8 outputs and quantisers, against the rest of their problem and their arguments.
#include <array>

#include "core/call.h"
#include "core/formula.h"
#include "core/quantizer.h"
#include "problems.h"

namespace gemmsmith::test {
namespace {

using P = Problem;
using Q = QuantizerProblem;

Problem written(const std::string& epilogue, const std::vector<NamedOperand>& operands = {}) {
  return with(with(dense(), &P::epilogue, epilogue), &P::operands, operands);
}

TEST_CASE("Validation fills in extents, gating and the type of D") {
  const Problem p = validate(written("silu(gate) * up * w[m] + r[m,n]", {{"r"}, {"w"}}));
  CHECK(p.gating == Gating::halves);
  CHECK((p.operands[0].extent == Extent::matrix && p.operands[1].extent == Extent::m));
  CHECK(validate(p) == p);
  CHECK(validate(written("acc * gate[m]", {{"gate"}})).gating == Gating::none);
  CHECK(validate(with(written("acc"), &P::a, int8)).d == bf16);
  CHECK(validate(with(dense(), &P::d_scaling, Granularity::tensor)).d == e4m3);
}

TEST_CASE("An epilogue and its operands must match") {
  CHECK_REJECTED(validate(written("acc + x[n]")), "column 7", "x is unknown");
  CHECK_REJECTED(validate(written("acc + bias[n]")), "bias is unknown", "Set the bias's type");
  CHECK_REJECTED(validate(written("acc + beta * c[m,n]")), "c is unknown", "Set beta");
  CHECK_REJECTED(validate(written("acc[m,n]")), "Write acc.");
  CHECK_REJECTED(validate(written("acc + x", {{.name = "x", .extent = Extent::n}})), "Write x[n]");
  CHECK_REJECTED(validate(written("acc + x", {{"x"}, {"x"}})), "operands[1]");
  CHECK_REJECTED(validate(written("acc", {{"acc"}})), "operands[0]");
  CHECK_REJECTED(validate(written("", {{"a\x1b[2J\n"}})), "\"a?[2J \"");
  CHECK_REJECTED(validate(written("acc + x", {{"x", int8}})), "x is int8");
  CHECK_REJECTED(validate(written("acc", std::vector<NamedOperand>(9))), "at most 8");
  CHECK_REJECTED(validate(written("acc + x[m,n]", {{"x", f32, {.stride = 199}}})), "at least 200");
  CHECK_REJECTED(validate(written("acc + x[m,n]", {{"x", f32, {.transposed = true}}})),
                 "transposed");
  CHECK_REJECTED(validate(with(written("acc"), &P::alpha, 2)), "alpha is set");
  CHECK_REJECTED(validate(with(written("acc"), &P::beta, 2)), "beta * c[m,n]");
  CHECK_REJECTED(validate(with(written("acc"), &P::bias, f32)), "bias is set");
}

TEST_CASE("An epilogue has one product or a gated pair") {
  CHECK_REJECTED(validate(written("2")), "no product");
  CHECK_REJECTED(validate(written("acc * up")), "both acc and");
  CHECK_REJECTED(validate(with(dense(), &P::gating, Gating::interleaved)), "no gate or up");
  CHECK_REJECTED(validate(with(written("gate * up"), &P::n, 201)), "n is 201", "even");
  CHECK_REJECTED(validate(with(written("gate * up"), &P::gating, Gating(3))), "3");
  CHECK_NOTHROW(validate(with(written("gate * up"), &P::d_layout, {.stride = 100})));
}

TEST_CASE("Only an FP8 D is scaled, by tensor or by 1x128") {
  const Problem narrow = with(dense(), &P::d, e4m3);
  CHECK_REJECTED(validate(with(narrow, &P::d_scaling, Granularity::row)), "d_scaling is row");
  CHECK_REJECTED(validate(with(narrow, &P::beta, 1)), "named operand");
  CHECK_REJECTED(validate(with(narrow, &P::scale_d_layout, {.stride = 4})), "no scale_d");
  const Problem blocks = with(narrow, &P::d_scaling, Granularity::block_1x128);
  CHECK_REJECTED(validate(with(blocks, &P::d, bf16)), "d is bf16");
  CHECK_REJECTED(
      validate(batch_of_four(Form::strided, with(blocks, &P::scale_d_layout, {.batch_stride = 0}))),
      "scale_d_layout", "overwrite");
}

TEST_CASE("A launch has exactly the operands of its epilogue") {
  const Matmul p = lower(written("acc + r[m,n] * s", {{"r", bf16}, {"s"}}));
  std::array<float, 4> x{};
  const Args args{.m = 2, .a = &x[0], .b = &x[0], .d = &x[1], .operands = {&x[1], &x[2]}};
  const auto given = [&](const decltype(Args::operands)& operands) {
    return resolve(p, with(args, &Args::operands, operands));
  };
  CHECK(resolve(p, args).operands[0].strides.row == 200);
  CHECK_REJECTED(given({&x[1]}), "s is null", "f32 [1]");
  CHECK_REJECTED(given({&x[1], &x[2], &x[3]}), "operands[2] is given");
  CHECK_REJECTED(given({&x[2], &x[1]}), "s is d itself");
  CHECK_REJECTED(given({&x[1], reinterpret_cast<char*>(&x[2]) + 2}), "not aligned");
  CHECK_REJECTED(resolve(p, with(args, &Args::scale_d, &x[3])), "scale_d is given");
}

TEST_CASE("A wrong quantiser is refused") {
  const Q p{.m = up_to(64), .k = 300};
  CHECK_NOTHROW(validate(p, {}));
  CHECK_REJECTED(validate(with(p, &Q::k, -1), {}), "k is -1");
  CHECK_REJECTED(validate(with(p, &Q::x, e4m3), {}), "x is e4m3");
  CHECK_REJECTED(validate(with(p, &Q::q, f16), {}), "q is f16");
  CHECK_REJECTED(validate(with(p, &Q::granularity, Granularity::none), {}), "granularity is none");
  CHECK_REJECTED(validate(with(p, &Q::given_scale, true), {}), "granularity is row");
  CHECK_REJECTED(validate(with(p, &Q::x_layout, {.transposed = true}), {}),
                 "x_layout is transposed");
  CHECK_REJECTED(validate(with(p, &Q::q_layout, {.stride = 299}), {}), "at least 300");
  CHECK_REJECTED(validate(with(p, &Q::q_layout, {.stride = INT64_MAX}), {}), "q spans");
  CHECK_REJECTED(validate(with(p, &Q::scale_layout, {.batch_stride = 0}), {}), "one matrix");
  CHECK_REJECTED(validate(p, {.schedule = {.stages = 2}}), "takes none");

  std::array<float, 3> x{};
  const QuantizerArgs args{.m = 2, .x = &x[0], .q = &x[1], .scale = &x[2]};
  CHECK(resolve(p, args, 0).has_value());
  CHECK_FALSE(resolve(p, {.m = 0}, 8).has_value());
  CHECK_REJECTED(resolve(p, with(args, &QuantizerArgs::m, 65), 0), "m is 65");
  CHECK_REJECTED(resolve(p, with(args, &QuantizerArgs::scale, nullptr), 0), "f32 [2]");
  CHECK_REJECTED(resolve(p, args, 8), "workspace", "8 bytes");
}

TEST_CASE("Gated halves must hold whole blocks of B's scales") {
  Problem p = with(scaled(Scaling::block), &P::epilogue, "silu(gate) * up");
  for (const Form form : {Form::strided, Form::experts, Form::groups}) {
    CHECK_ERROR(lower(batch_of_four(form, with(p, &P::n, 2 * 192))), Status::unsupported,
                "n is 384", "192 rows each", "block_1x128", "to 256 rows");
  }
  CHECK_ERROR(lower(with(p, &P::n, 2 * 96)), Status::unsupported, "n is 192");
  CHECK_NOTHROW(validate(with(p, &P::n, 2 * 96)));
  CHECK_NOTHROW(lower(with(p, &P::n, 2 * 384)));
  CHECK_NOTHROW(lower(with(p, &P::gating, Gating::interleaved)));
  CHECK_NOTHROW(lower(with(p, &P::scaling, Scaling::block_1x128)));
}

}  // namespace
}  // namespace gemmsmith::test
