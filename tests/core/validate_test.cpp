#include "core/validate.h"

#include <cmath>

#include "problems.h"

namespace gemmsmith::test {
namespace {

using P = Problem;

TEST_CASE("Validation fills in the types of B and D") {
  const auto [a, scaling, d] =
      GENERATE(table<Type, Scaling, Type>({{f32, Scaling::none, f32},
                                           {tf32, Scaling::none, f32},
                                           {bf16, Scaling::none, bf16},
                                           {f16, Scaling::none, f16},
                                           {e4m3, Scaling::block, bf16},
                                           {e5m2, Scaling::none, bf16},
                                           {e4m3fnuz, Scaling::tensor, bf16},
                                           {int8, Scaling::none, int32},
                                           {int8, Scaling::row, bf16}}));
  const Problem filled = validate(with(scaled(scaling), &P::a, a));
  CHECK(filled.b == a);
  CHECK(filled.d == d);
  CHECK(validate(filled) == filled);
}

TEST_CASE("A negative or overflowing size is refused") {
  const std::int64_t size = GENERATE(as<std::int64_t>(), -1, INT64_MIN, kMaxSize + 1, INT64_MAX);
  const std::string is = " is " + std::to_string(size);
  const Problem p = batch_of_four(Form::strided);
  CHECK_REJECTED(validate(with(p, &P::m, size)), "m" + is, "from 0 to 1073741824");
  CHECK_REJECTED(validate(with(p, &P::m, {size, 5})), "m" + is);
  CHECK_REJECTED(validate(with(p, &P::n, size)), "n" + is);
  CHECK_REJECTED(validate(with(p, &P::k, size)), "k" + is);
  CHECK_REJECTED(validate(with(p, &P::batch, size)), "batch" + is);
  CHECK_REJECTED(validate(with(p, &P::inner_batch, size)), "inner_batch" + is);
}

TEST_CASE("Sizes are accepted up to their limits") {
  CHECK_NOTHROW(validate(Problem{}));
  CHECK_NOTHROW(validate(Problem{.m = kMaxSize, .n = 1 << 16, .k = 1}));
  CHECK_REJECTED(validate(Problem{.m = kMaxSize, .n = (1 << 16) + 1, .k = 1}), "d spans");
  CHECK_REJECTED(validate(with(dense(), &P::m, {9, 3})), "m ranges from 9 down to 3");
  CHECK_REJECTED(validate(with(batch_of_four(Form::strided), &P::inner_batch, kMaxSize)),
                 "batch * inner_batch is 4294967296");
}

TEST_CASE("An int8 sum that can overflow is refused") {
  CHECK_NOTHROW(validate(Problem{.k = 131071, .a = int8}));
  CHECK_NOTHROW(validate(Problem{.k = 131072, .a = int8, .scaling = Scaling::block}));
  CHECK_REJECTED(validate(Problem{.k = 131072, .a = int8}), "k is 131072", "at most 131071");
}

TEST_CASE("Types that do not go together are refused") {
  const Problem fp8 = scaled(Scaling::tensor);
  CHECK_NOTHROW(validate(with(fp8, &P::b, e5m2)));
  CHECK_REJECTED(validate(with(fp8, &P::b, e4m3fnuz)), "a is e4m3 but b is e4m3fnuz");
  CHECK_REJECTED(validate(with(dense(), &P::b, f16)), "a is bf16 but b is f16");
  CHECK_REJECTED(validate(with(dense(), &P::a, int32)), "only an output type");
  CHECK_REJECTED(validate(with(fp8, &P::d, int8)), "d is int8");
  CHECK_REJECTED(validate(with(fp8, &P::bias, int8)), "bias is int8");
  CHECK_REJECTED(validate(with(fp8, &P::a, f16)), "scaling is tensor", "f16 takes no scales");
  CHECK_REJECTED(validate(with(dense(), &P::fast_accum, true)), "fast_accum", "only to FP8");
  CHECK_REJECTED(validate(with(scaled(Scaling::block), &P::fast_accum, true)), "scaling block");
}

TEST_CASE("A 16-bit A takes an 8-bit B, which alone has scales") {
  const Problem mixed{.a = f16, .b = int8, .scaling = Scaling::weight_row};
  CHECK(validate(mixed).d == f16);
  CHECK_REJECTED(validate(with(mixed, &P::scaling, Scaling::row)), "Use scaling weight_row");
  CHECK_REJECTED(validate(with(mixed, &P::b, f16)), "f16 takes no scales");
  CHECK_REJECTED(validate(with(mixed, &P::a, f32)), "a is f32 but b is int8");
  CHECK_REJECTED(validate(Problem{.a = e4m3, .b = bf16}), "a is e4m3 but b is bf16");
}

TEST_CASE("An int32 result takes no epilogue") {
  const Problem exact{.a = int8, .d = int32};
  for (const Problem& p :
       {with(exact, &P::alpha, 2), with(exact, &P::beta, 1), with(exact, &P::bias, f32),
        with(exact, &P::scaling, Scaling::row), with(exact, &P::a, bf16)}) {
    CHECK_REJECTED(validate(p), "d is int32", "Set d to f32");
    CHECK_NOTHROW(validate(with(p, &P::d, f32)));
  }
}

TEST_CASE("Alpha and beta must be finite") {
  CHECK_REJECTED(validate(with(dense(), &P::alpha, NAN)), "alpha is nan");
  CHECK_REJECTED(validate(with(dense(), &P::beta, -INFINITY)), "beta is -inf");
}

TEST_CASE("An integer that is no enumerator is refused") {
  const int value = GENERATE(-1, 10, 1000);
  for (const Problem& p :
       {with(dense(), &P::a, Type{value}), with(dense(), &P::b, Type{value}),
        with(dense(), &P::d, Type{value}), with(dense(), &P::bias, Type{value}),
        with(dense(), &P::scaling, Scaling{value}), with(dense(), &P::form, Form{value})}) {
    CHECK_REJECTED(validate(p), std::to_string(value) + " is no ");
  }
}

TEST_CASE("A field of another form is refused") {
  CHECK_REJECTED(validate(with(dense(), &P::batch, 3)), "batch is 3, but form is dense");
  CHECK_REJECTED(validate(with(dense(), &P::batch, up_to(1))), "batch is 0, but form is dense");
  const Problem masked = batch_of_four(Form::masked);
  CHECK_REJECTED(validate(with(masked, &P::inner_batch, 2)), "inner_batch is 2", "form is masked");
  CHECK_REJECTED(validate(with(masked, &P::gather, true)), "gather is set", "form experts");
  CHECK_REJECTED(validate(with(masked, &P::scatter, true)), "scatter is set");
}

TEST_CASE("A layout that would be ignored is refused") {
  const Problem experts = batch_of_four(Form::experts);
  CHECK_REJECTED(validate(with(dense(), &P::bias_layout, {.stride = 256})), "has no bias");
  CHECK_REJECTED(validate(with(dense(), &P::d_layout, {.transposed = true})), "exchange A and B");
  CHECK_REJECTED(validate(with(experts, &P::a_layout, {.transposed = true})), "Store A as [m, k]");
  CHECK_REJECTED(validate(with(batch_of_four(Form::groups), &P::b_layout, {.stride = 512})),
                 "b_layout.stride is 512", "each Group");
  for (const Problem& p : {dense(), experts, batch_of_four(Form::pointers)}) {
    CHECK_REJECTED(validate(with(p, &P::a_layout, {.batch_stride = 0})), "a has none");
  }
  CHECK_NOTHROW(validate(with(experts, &P::b_layout, {.batch_stride = 0})));
}

TEST_CASE("A stride must keep rows apart") {
  const auto stride = [](Layout P::*field, bool transposed, std::int64_t elements) {
    return validate(with(scaled(Scaling::block), field, {transposed, elements}));
  };
  CHECK_NOTHROW(stride(&P::a_layout, false, 300));
  CHECK_NOTHROW(stride(&P::a_layout, true, 64));
  CHECK_REJECTED(stride(&P::a_layout, false, 299), "a_layout.stride is 299", "at least 300");
  CHECK_REJECTED(stride(&P::a_layout, true, 63), "e4m3 [300, 64]", "at least 64");
  CHECK_REJECTED(stride(&P::b_layout, false, -300), "b_layout.stride is -300");
  CHECK_REJECTED(stride(&P::d_layout, false, 199), "d_layout.stride is 199");
  CHECK_REJECTED(stride(&P::scale_a_layout, false, 2), "scale_a is stored as f32 [64, 3]");
  CHECK_REJECTED(stride(&P::b_layout, false, INT64_MAX), "b spans");
  CHECK_NOTHROW(validate(Problem{.m = 1, .n = 8, .k = 512, .a_layout = {.stride = 1}}));
}

TEST_CASE("A negative or overflowing batch stride is refused") {
  const Problem p = with(batch_of_four(Form::strided), &P::inner_batch, 2);
  CHECK_REJECTED(validate(with(p, &P::a_layout, {.batch_stride = -1})), "batch stride of -1");
  CHECK_REJECTED(validate(with(p, &P::a_layout, {.inner_stride = -2})), "batch stride of -2");
  CHECK_REJECTED(validate(with(p, &P::b_layout, {.batch_stride = INT64_MAX})), "b spans");
  CHECK_REJECTED(validate(with(p, &P::b_layout, {.inner_stride = INT64_MAX})), "b spans");
}

TEST_CASE("Products may interleave in D but not overlap") {
  const auto output = [](const Layout& layout) {
    return validate(with(batch_of_four(Form::strided), &P::d_layout, layout));
  };
  CHECK_NOTHROW(output({.stride = 800, .batch_stride = 200}));
  CHECK_REJECTED(output({.stride = 799, .batch_stride = 200}), "overwrite", "at least 800");
  CHECK_REJECTED(output({.batch_stride = 0}), "overwrite");
  CHECK_REJECTED(output({.batch_stride = 64 * 200 - 1}), "at least 12800");
}

TEST_CASE("Options out of range are refused") {
  const auto schedule = [](const Schedule& given) { validate(Options{.schedule = given}); };
  CHECK_NOTHROW(schedule({.tile = Tile{1, 1, 1}, .stages = 1, .cluster = 1, .split_k = 1}));
  CHECK_REJECTED(schedule({.tile = Tile{128, 0, 64}}), "tile is 128x0x64");
  CHECK_REJECTED(schedule({.tile = Tile{INT32_MAX, 8, 8}}), "from 1 to 65536");
  CHECK_REJECTED(schedule({.stages = 0}), "stages is 0");
  CHECK_REJECTED(schedule({.cluster = -2}), "cluster is -2");
  CHECK_REJECTED(schedule({.cluster_axis = Axis{2}}), "cluster_axis is 2");
  CHECK_REJECTED(schedule({.split_k = 0}), "split_k is 0");
  CHECK_REJECTED(validate(Options{.max_sms = -1}), "max_sms is -1");
  CHECK_REJECTED(validate(Options{.max_threads = -1}), "max_threads is -1");
}

}  // namespace
}  // namespace gemmsmith::test
