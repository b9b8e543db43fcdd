// Epilogues, FP8 outputs and quantisers, against the rest of their problem and their arguments.
#include "launches.h"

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
  const Problem p = written("acc + r[m,n] * s", {{"r", bf16}, {"s"}});
  void *const d = place(1), *const s = place(2);
  const Args args{.m = 2, .a = place(0), .b = place(0), .d = d, .operands = {d, s}};
  const auto given = [&](const decltype(Args::operands)& operands) {
    return call_of(p, with(args, &Args::operands, operands));
  };
  CHECK(call_of(p, args).operands[0].strides.row == 200);
  CHECK_REJECTED(given({d}), "s is null", "f32 [1]");
  CHECK_REJECTED(given({d, s, place(3)}), "operands[2] is given");
  CHECK_REJECTED(given({s, d}), "s is d itself");
  CHECK_REJECTED(given({d, place(2, 2)}), "not aligned");
  CHECK_REJECTED(call_of(p, with(args, &Args::scale_d, place(3))), "scale_d is given");
}

TEST_CASE("A wrong quantiser is refused") {
  const Q p{.m = up_to(64), .k = 300};
  const auto check = [](const Q& x, const Options& options = {}) { Signature({"", x, options}); };
  CHECK_NOTHROW(check(p));
  CHECK_REJECTED(check(with(p, &Q::k, -1)), "k is -1");
  CHECK_REJECTED(check(with(p, &Q::x, e4m3)), "x is e4m3");
  CHECK_REJECTED(check(with(p, &Q::q, f16)), "q is f16");
  CHECK_REJECTED(check(with(p, &Q::granularity, Granularity::none)), "granularity is none");
  CHECK_REJECTED(check(with(p, &Q::given_scale, true)), "granularity is row");
  CHECK_REJECTED(check(with(p, &Q::x_layout, {.transposed = true})), "x_layout is transposed");
  CHECK_REJECTED(check(with(p, &Q::q_layout, {.stride = 299})), "at least 300");
  CHECK_REJECTED(check(with(p, &Q::q_layout, {.stride = INT64_MAX})), "q spans");
  CHECK_REJECTED(check(with(p, &Q::scale_layout, {.batch_stride = 0})), "one matrix");
  CHECK_REJECTED(check(p, {.schedule = {.stages = 2}}), "takes none");

  const LaunchArgs args{{.m = 2}, {place(0), place(1), place(2)}};
  CHECK(writes(p, args));
  CHECK_FALSE(writes(p, {{.m = 0}}, 8));
  CHECK_REJECTED(writes(p, {{.m = 65}}), "m is 65");
  CHECK_REJECTED(writes(p, with_tensor(p, args, "scale", nullptr)), "f32 [2]");
  CHECK_REJECTED(writes(p, args, 8), "workspace", "8 bytes");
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
