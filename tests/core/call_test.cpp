#include <array>
#include <random>
#include <set>

#include "launches.h"

namespace gemmsmith::test {
namespace {

using P = Problem;

void* const kData = place(3);
void* const kOdd = place(3, 1);
const std::int32_t* const kTable = place<std::int32_t>(4);
const Args kArgs{.m = 10, .a = place(0), .b = place(1), .d = place(2)};

Call call(const Problem& problem, const Args& args = kArgs) { return call_of(problem, args); }

auto as_array(const Strides& s) { return std::array{s.row, s.column, s.batch, s.inner}; }

TEST_CASE("M and the batch must lie in their ranges") {
  const Problem p = with(batch_of_four(Form::strided), &P::m, {2, 64});
  CHECK(call(p, with(kArgs, &Args::m, 64)).m == 64);
  CHECK(call(p).batch == 4);
  CHECK(call(with(p, &P::m, 7), with(kArgs, &Args::m, {})).m == 7);
  for (const std::int64_t m : {std::int64_t{-1}, std::int64_t{1}, std::int64_t{65}, INT64_MAX}) {
    CHECK_REJECTED(call(p, with(kArgs, &Args::m, m)), "m is " + std::to_string(m), "for 2 to 64");
  }
  CHECK_REJECTED(call(p, with(kArgs, &Args::m, {})), "m is not given");
  CHECK_REJECTED(call(p, with(kArgs, &Args::batch, 5)), "batch is 5");
  CHECK_REJECTED(call(with(p, &P::batch, up_to(4))), "batch is not given");
}

TEST_CASE("A call with nothing to write needs no pointers") {
  const Problem strided = batch_of_four(Form::strided);
  CHECK_FALSE(writes(dense(), {{.m = 0}}));
  CHECK_FALSE(writes(with(dense(), &P::n, 0), {{.m = 5}}));
  CHECK_FALSE(writes(with(strided, &P::batch, up_to(4)), {{.m = 5, .batch = 0}}));
  CHECK_FALSE(writes(with(strided, &P::inner_batch, 0), {{.m = 5}}));
}

TEST_CASE("With K of 0 a call still writes D") {
  const Problem p = with(dense(), &P::k, 0);
  CHECK(writes(p, by_slot({.m = 5, .d = kData})));
  CHECK_REJECTED(call(p, {.m = 5}), "d is null");
}

TEST_CASE("A null operand is refused with the shape expected") {
  CHECK_REJECTED(call(dense(), with(kArgs, &Args::a, nullptr)), "a is null", "bf16 [10, 300]");
  CHECK_REJECTED(call(dense(), with(kArgs, &Args::b, nullptr)), "b is null", "bf16 [200, 300]");
  CHECK_REJECTED(call(dense(), with(kArgs, &Args::d, nullptr)), "d is null", "bf16 [10, 200]");
  CHECK_REJECTED(call(with(dense(), &P::beta, 1)), "c is null", "bf16 [10, 200]");
  CHECK_REJECTED(call(with(dense(), &P::bias, f16)), "bias is null", "f16 [200]");
  CHECK_REJECTED(call(batch_of_four(Form::strided), {.m = 1}), "for each product");
  CHECK_REJECTED(call(batch_of_four(Form::pointers), {.m = 1}), "an array of pointers");
}

TEST_CASE("A missing scale is refused with the shape expected") {
  const auto [scaling, a, b] = GENERATE(table<Scaling, std::string, std::string>(
      {{Scaling::tensor, "f32 [1]", "f32 [1]"},
       {Scaling::row, "f32 [10]", "f32 [200]"},
       {Scaling::row_tensor, "f32 [10]", "f32 [1]"},
       {Scaling::tensor_row, "f32 [1]", "f32 [200]"},
       {Scaling::block, "f32 [10, 3]", "f32 [2, 3]"},
       {Scaling::block_1x128, "f32 [10, 3]", "f32 [200, 3]"}}));
  const Problem p = scaled(scaling);
  const std::string shape_a = a, shape_b = b;
  CHECK_REJECTED(call(p, with(kArgs, &Args::scale_b, kData)), "scale_a is null", shape_a);
  CHECK_REJECTED(call(p, with(kArgs, &Args::scale_a, kData)), "scale_b is null", shape_b);
}

TEST_CASE("A pointer that would have no effect is refused") {
  CHECK_REJECTED(call(dense(), with(kArgs, &Args::scale_a, kData)), "scale_a is given", "scaling");
  CHECK_REJECTED(call(dense(), with(kArgs, &Args::bias, kData)), "bias is given");
  CHECK_REJECTED(call(dense(), with(kArgs, &Args::ends, kTable)), "ends is given", "form experts");
  CHECK_REJECTED(call(dense(), with(kArgs, &Args::counts, kTable)), "counts is given");
  CHECK_REJECTED(call(dense(), with(kArgs, &Args::gather, {kTable, 5})), "gather.index is given");
  CHECK_REJECTED(call(batch_of_four(Form::groups, scaled(Scaling::row)), {.scale_a = kData}),
                 "scale_a is given", "another form than groups");
  CHECK(call(dense(), with(kArgs, &Args::c, kOdd)).c.data == nullptr);
  LaunchArgs past = by_slot(kArgs);
  past.tensors.back() = kData;
  CHECK_REJECTED(writes(dense(), past), "tensors[23] is given", "21 slots");
}

TEST_CASE("A pointer needs its element's alignment and no more") {
  CHECK(call(scaled(Scaling::none), with(kArgs, &Args::a, kOdd)).a.data == kOdd);
  CHECK_REJECTED(call(dense(), with(kArgs, &Args::a, kOdd)), "a is at 0x", "2-byte");
  CHECK_REJECTED(call(batch_of_four(Form::pointers), with(kArgs, &Args::b, place(1, 4))), "8-byte");
}

TEST_CASE("Each form needs its table") {
  CHECK_REJECTED(call(batch_of_four(Form::experts)), "ends is null");
  CHECK_REJECTED(call(batch_of_four(Form::masked)), "counts is null");
  CHECK_REJECTED(call(batch_of_four(Form::groups), {}), "groups is null");
}

TEST_CASE("Row maps give A and D their own row counts") {
  Problem p = batch_of_four(Form::experts);
  p.gather = p.scatter = true;
  Args args = with(kArgs, &Args::ends, kTable);
  args.gather = {kTable, 3};
  args.scatter = {kTable, 1000};
  CHECK(call(p, args).sizes.a_rows == 3);
  CHECK(call(p, args).sizes.d_rows == 1000);
  CHECK_REJECTED(call(p, with(args, &Args::gather, {nullptr, 3})), "gather.index is null");
  CHECK_REJECTED(call(p, with(args, &Args::scatter, {kTable, 0})), "scatter.rows is 0");
  CHECK_REJECTED(call(with(p, &P::d_layout, {.stride = std::int64_t{1} << 40}), args), "d spans");
}

TEST_CASE("The hint of rows only counts where the host cannot know them") {
  const Args hinted = with(kArgs, &Args::expected_m, 3);
  const Args counted = with(hinted, &Args::counts, kTable);
  const Problem masked = batch_of_four(Form::masked);
  CHECK(call(dense(), hinted).expected_m == 10);
  CHECK(call(masked, counted).expected_m == 3);
  CHECK(call(masked, with(counted, &Args::expected_m, 99)).expected_m == 10);
  CHECK_REJECTED(call(masked, with(counted, &Args::expected_m, -1)), "expected_m is -1");
}

TEST_CASE("C may be D itself only with D's strides") {
  Problem p = with(with(dense(), &P::beta, 1), &P::d_layout, {.stride = 256});
  const Args in_place = with(kArgs, &Args::c, kArgs.d);
  CHECK_REJECTED(call(p, in_place), "c is d itself", "same strides");
  CHECK_NOTHROW(call(p, with(kArgs, &Args::c, kData)));
  p.c_layout = p.d_layout;
  CHECK_NOTHROW(call(p, in_place));
  p.c_layout.batch_stride = 0;
  CHECK_REJECTED(call(batch_of_four(Form::strided, p), in_place), "c is d itself");
}

TEST_CASE("Strides that are left out leave no gap at the launch's M") {
  using Array = std::array<std::int64_t, 4>;
  const auto strides = [](const Layout& layout, std::int64_t m = 10) {
    const Problem p = with(batch_of_four(Form::strided), &P::inner_batch, 2);
    return as_array(call(with(p, &P::a_layout, layout), with(kArgs, &Args::m, m)).a.strides);
  };
  CHECK(strides({}) == Array{300, 1, 6000, 3000});
  CHECK(strides({.transposed = true}) == Array{1, 10, 6000, 3000});
  CHECK(strides({.stride = 304}) == Array{304, 1, 6080, 3040});
  CHECK(strides({.stride = 304}, 1) == Array{304, 1, 608, 304});
  CHECK(strides({.inner_stride = 0}) == Array{300, 1, 3000, 0});
  CHECK(strides({.batch_stride = 0}) == Array{300, 1, 0, 3000});
  // Two heads side by side in each row.
  CHECK(strides({.stride = 600, .inner_stride = 300}) == Array{600, 1, 6000, 300});
}

TEST_CASE("The stride of a single row does not make products overlap") {
  Problem p = with(batch_of_four(Form::strided), &P::m, 1);
  p.a_layout.stride = 1;
  CHECK(call(p, with(kArgs, &Args::m, 1)).a.strides.batch == 300);
}

bool writes_an_element_twice(const Problem& p, std::int64_t m) {
  const Strides s = call(p, with(kArgs, &Args::m, m)).d.strides;
  std::set<std::int64_t> written;
  for (std::int64_t product = 0; product < p.batch.max * p.inner_batch; ++product) {
    const std::int64_t first =
        product / p.inner_batch * s.batch + product % p.inner_batch * s.inner;
    for (std::int64_t i = 0; i < m * p.n; ++i) {
      if (!written.insert(first + i / p.n * s.row + i % p.n).second) return true;
    }
  }
  return false;
}

TEST_CASE("No accepted layout of D writes an element twice at any M") {
  std::mt19937 random(1);
  const auto pick = [&](int most) { return std::uniform_int_distribution(1, most)(random); };
  const auto maybe = [&] { return pick(2) == 1 ? std::optional(pick(30) - 1) : std::nullopt; };
  int accepted = 0;
  for (int trial = 0; trial < 5000; ++trial) {
    Problem p{.m = up_to(pick(4)),
              .n = pick(3),
              .k = 1,
              .form = Form::strided,
              .batch = pick(3),
              .inner_batch = pick(3),
              .d_layout = {false, maybe().value_or(0), maybe(), maybe()}};
    try {
      p = validate(p);
    } catch (const Error&) {
      continue;
    }
    ++accepted;
    for (std::int64_t m = 1; m <= p.m.max; ++m) {
      CAPTURE(trial, m);
      REQUIRE_FALSE(writes_an_element_twice(p, m));
    }
  }
  CHECK(accepted > 2000);
}

}  // namespace
}  // namespace gemmsmith::test
