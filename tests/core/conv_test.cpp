#include <array>

#include "core/conv_call.h"
#include "core/conv_problem.h"
#include "problems.h"

namespace gemmsmith::test {
namespace {

using P = ConvProblem;
using G = ConvGradientArgs;
using Sizes = std::vector<std::int64_t>;
using Axes = std::array<std::int64_t, 3>;

constexpr Status kInvalid = Status::invalid_argument, kUnsupported = Status::unsupported;

const P kLayer{.batch = up_to(8),
               .in_channels = 3,
               .out_channels = 5,
               .size = {9, 14},
               .kernel = {2, 4},
               .bias = true,
               .gradients = true};

// Nothing reads through these pointers.
alignas(16) std::array<char, 128> memory;
void* at(int slot, int bytes = 0) { return &memory.at(16 * slot + bytes); }

const ConvArgs kForward{.batch = 2, .x = at(0), .weight = at(1), .bias = at(2), .y = at(3)};
const G kBackward{.batch = 2,
                  .x = at(0),
                  .weight = at(1),
                  .dy = at(3),
                  .dx = at(4),
                  .dweight = at(5),
                  .dbias = at(6)};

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
  CHECK(output_size(kLayer) == Sizes{4, 3});
  CHECK(output_size(with(kLayer, &P::transposed, true)) == Sizes{18, 56});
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
  const Sizes vast(3, kGiga);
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
  using A = ConvArgs;
  const auto forward = [](const A& args) { return resolve(kLayer, args, 0); };
  const auto backward = [](const G& args) { return resolve(kLayer, args, 0); };
  CHECK_ERROR(forward(with(kForward, &A::batch, 9)), kInvalid, "batch is 9", "0 to 8");
  CHECK_ERROR(forward(with(kForward, &A::batch, {})), kInvalid, "batch is not given");
  CHECK_ERROR(forward(with(kForward, &A::bias, nullptr)), kInvalid, "bias is null");
  CHECK_ERROR(forward(with(kForward, &A::y, at(3, 1))), kInvalid, "y is at", "2-byte");
  CHECK_ERROR(backward(with(kBackward, &G::x, nullptr)), kInvalid, "x is null", "dweight");
  CHECK_ERROR(backward(with(kBackward, &G::weight, nullptr)), kInvalid, "weight is null", "dx");
  CHECK_ERROR(backward(with(kBackward, &G::dbias, at(6, 1))), kInvalid, "dbias is at");

  const P bare = with(kLayer, &P::bias, false);
  CHECK_ERROR(resolve(bare, kForward, 0), kInvalid, "bias is given");
  CHECK_ERROR(resolve(bare, kBackward, 0), kInvalid, "dbias is given");
  CHECK_ERROR(resolve(with(kLayer, &P::gradients, false), kBackward, 0), kInvalid,
              "gradients is false");
  CHECK_ERROR(resolve(kLayer, kForward, 640), kInvalid, "workspace is null", "640 bytes");
  CHECK_ERROR(resolve(kLayer, with(kBackward, &G::workspace, at(7, 8)), 640), kInvalid, "16 bytes");
}

TEST_CASE("With a batch of 0 only a convolution's sums are launched") {
  CHECK_FALSE(resolve(kLayer, ConvArgs{.batch = 0}, 640).has_value());
  const auto calls =
      resolve(kLayer, G{.batch = 0, .dx = at(4), .dweight = at(5), .dbias = at(6)}, 0);
  CHECK_FALSE(calls[0].has_value());
  CHECK((calls[1].value().result == at(5) && calls[2].value().result == at(6)));
}

}  // namespace
}  // namespace gemmsmith::test
