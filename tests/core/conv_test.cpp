#include <array>

#include "launches.h"
#include "ops/conv/problem.h"

namespace gemmsmith::test {
namespace {

using P = ConvProblem;
using Size = std::vector<std::int64_t>;
using Axes = std::array<std::int64_t, 3>;

constexpr Status kInvalid = Status::invalid_argument, kUnsupported = Status::unsupported;

const P kLayer{.batch = up_to(8),
               .in_channels = 3,
               .out_channels = 5,
               .size = {9, 14},
               .kernel = {2, 4},
               .bias = true,
               .gradients = true};

const LaunchArgs kForward{{.batch = 2}, {place(0), place(1), place(2), place(3)}};
const LaunchArgs kBackward{
    {.batch = 2}, {place(0), place(1), nullptr, nullptr, place(4), place(5), place(6), place(7)}};

TEST_CASE("A transposed convolution is the same passes in another order") {
  using enum Pass;
  const Patches plain = normalise(kLayer),
                transposed = normalise(with(kLayer, &P::transposed, true));
  CHECK((plain.size == Axes{1, 9, 14} && plain.kernel == Axes{1, 2, 4}));
  CHECK((plain.fine_channels == 3 && plain.coarse_channels == 5 && plain.patches() == 12));
  CHECK(plain.passes == std::vector{coarsen, refine, correlate, total_coarse});
  CHECK((transposed.size == Axes{1, 18, 56} && transposed.fine_channels == 5));
  CHECK(transposed.passes == std::vector{refine, coarsen, correlate, total_fine});
  CHECK(normalise(with(kLayer, &P::bias, false)).passes.size() == 3);
  CHECK(normalise(with(kLayer, &P::gradients, false)).passes == std::vector{coarsen});
  CHECK(output_size(kLayer) == Size{4, 3});
  CHECK(output_size(with(kLayer, &P::transposed, true)) == Size{18, 56});
}

TEST_CASE("A convolution that is no GEMM over patches is refused") {
  CHECK_NOTHROW(normalise(with(kLayer, &P::stride, {2, 4})));
  CHECK_NOTHROW(normalise(with(with(kLayer, &P::padding, {0}), &P::dilation, {1, 1})));
  CHECK_ERROR(normalise(with(kLayer, &P::stride, {2})), kUnsupported, "stride is [2]",
              "Use stride [2, 4]");
  CHECK_ERROR(normalise(with(kLayer, &P::padding, {0, 1})), kUnsupported, "padding is [0, 1]");
  CHECK_ERROR(normalise(with(kLayer, &P::dilation, {2})), kUnsupported, "dilation is [2]");
  CHECK_ERROR(normalise(with(kLayer, &P::groups, 3)), kUnsupported, "groups is 3");
  CHECK_ERROR(normalise(with(kLayer, &P::stride, {2, 4, 1})), kInvalid, "is 2-D");
}

TEST_CASE("A malformed convolution is refused") {
  CHECK_ERROR(normalise(with(kLayer, &P::size, {})), kInvalid, "size is []");
  CHECK_ERROR(normalise(with(kLayer, &P::size, {4, 4, 4, 4})), kInvalid, "one, two or three");
  CHECK_ERROR(normalise(with(kLayer, &P::kernel, {2})), kInvalid, "kernel is [2]");
  CHECK_ERROR(normalise(with(kLayer, &P::kernel, {2, 0})), kInvalid, "kernel[1] is 0");
  CHECK_ERROR(normalise(with(kLayer, &P::size, {9, 3})), kInvalid, "no whole kernel");
  CHECK_NOTHROW(normalise(with(with(kLayer, &P::size, {9, 3}), &P::transposed, true)));
  CHECK_ERROR(normalise(with(kLayer, &P::in_channels, 0)), kInvalid, "in_channels is 0");
  CHECK_ERROR(normalise(with(kLayer, &P::out_channels, -1)), kInvalid, "out_channels is -1");
  CHECK_ERROR(normalise(with(kLayer, &P::batch, {3, 2})), kInvalid, "batch ranges");
  CHECK_ERROR(normalise(with(kLayer, &P::type, e4m3)), kInvalid, "type is e4m3");
}

TEST_CASE("A convolution's limits bind a sample and hardly the batch") {
  constexpr std::int64_t kGiga = 1 << 30;
  const P line{.in_channels = 1, .out_channels = 1, .size = {2 * kGiga - 1}, .kernel = {2}};
  CHECK_NOTHROW(normalise(with(line, &P::batch, 1000)));
  CHECK_NOTHROW(normalise(with(kLayer, &P::batch, kGiga)));
  CHECK_ERROR(normalise(with(kLayer, &P::batch, kGiga + 1)), kInvalid, "batch is");
  CHECK_ERROR(normalise(with(line, &P::batch, kGiga)), kInvalid, "x has", "smaller batch");
  CHECK_ERROR(normalise(with(line, &P::kernel, {1})), kInvalid, "2147483647 patches");
  CHECK_ERROR(normalise(with(line, &P::in_channels, 2)), kInvalid, "a sample of x");
  CHECK_ERROR(normalise(with(line, &P::out_channels, 3)), kInvalid, "a sample of y");
  // These products overflow 64 bits.
  const Size vast(3, kGiga);
  const P cube{.in_channels = kGiga, .out_channels = 1, .size = vast, .kernel = vast};
  CHECK_ERROR(normalise(cube), kInvalid, "a patch has");
  CHECK_ERROR(normalise(with(cube, &P::transposed, true)), kInvalid, "a patch has");
}

TEST_CASE("Options that a convolution would ignore are refused") {
  CHECK_NOTHROW(validate_conv_options({.static_weights = true, .max_sms = 4}));
  CHECK_ERROR(validate_conv_options({.schedule = {.tma = true}}), kUnsupported, "schedule");
  CHECK_ERROR(validate_conv_options({.batch_invariant = true}), kUnsupported, "batch_invariant");
  CHECK_ERROR(validate_conv_options({.max_sms = -1}), kInvalid, "max_sms is -1");
}

TEST_CASE("Wrong arguments of a convolution are refused") {
  const auto given = [](const LaunchArgs& args, std::string_view name, const void* data) {
    writes(kLayer, with_tensor(kLayer, args, name, data));
  };
  CHECK_REJECTED(writes(kLayer, {{.batch = 9}}), "batch is 9", "0 to 8");
  CHECK_REJECTED(writes(kLayer, {}), "batch is not given");
  CHECK_REJECTED(given(kForward, "bias", nullptr), "bias is null", "forward");
  CHECK_REJECTED(given(kForward, "y", nullptr), "y is null", "forward");
  CHECK_REJECTED(given(kForward, "y", place(3, 1)), "y is at", "2-byte");
  CHECK_REJECTED(given(kBackward, "x", nullptr), "x is null", "dweight");
  CHECK_REJECTED(given(kBackward, "weight", nullptr), "weight is null", "dx");
  CHECK_REJECTED(given(kBackward, "dbias", place(7, 1)), "dbias is at");

  const P bare = with(kLayer, &P::bias, false);
  CHECK_REJECTED(writes(bare, kForward), "bias is given");
  CHECK_REJECTED(writes(bare, kBackward), "dbias is given");
  CHECK_REJECTED(writes(with(kLayer, &P::gradients, false), kBackward), "set gradients");
  CHECK_REJECTED(writes(kLayer, kForward, 640), "workspace is null", "640 bytes");
  CHECK_REJECTED(writes(kLayer, with(kBackward, &LaunchArgs::workspace, place(8, 8)), 640),
                 "16 bytes");
}

TEST_CASE("With a batch of 0 only a convolution's sums are launched") {
  const LaunchArgs none{{.batch = 0}};
  CHECK_FALSE(writes(kLayer, none, 640));
  CHECK_FALSE(writes(kLayer, with_tensor(kLayer, none, "dx", place(0))));
  CHECK(writes(kLayer, with_tensor(kLayer, none, "dweight", place(0))));
  CHECK(writes(kLayer, with_tensor(kLayer, none, "dbias", place(0))));
}

}  // namespace
}  // namespace gemmsmith::test
