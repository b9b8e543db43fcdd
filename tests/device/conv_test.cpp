// Convolutions against a direct one.
#include <utility>

#include "device/conv_case.h"
#include "device/runner.h"
#include "harness/report.h"
#include "support/catch.h"

namespace gemmsmith::test {
namespace {

using harness::mirrored;
using Sizes = std::vector<std::int64_t>;

// With a bias and all gradients.
ConvProblem layer(std::int64_t batch, std::int64_t in, std::int64_t out, Sizes size, Sizes kernel,
                  Type type = bf16) {
  return {.batch = batch,
          .in_channels = in,
          .out_channels = out,
          .size = std::move(size),
          .kernel = std::move(kernel),
          .type = type,
          .bias = true,
          .gradients = true};
}

ConvProblem channels_last(ConvProblem p) {
  p.channels_last = true;
  return p;
}

std::vector<Bytes> read_results(const ConvWorkload& workload) {
  std::vector<Bytes> results;
  for (const ConvRole role : harness::results_of(workload.problem()))
    results.push_back(workload.read(role));
  return results;
}

TEST_CASE("Random convolutions are right") {
  std::vector<ConvCase> cases;
  for (std::int64_t i = 0; i < settings().convolutions; ++i) {
    harness::Random random{static_cast<std::uint64_t>(settings().seed),
                           static_cast<std::uint64_t>(settings().first + i)};
    cases.push_back(random_conv(random));
  }
  expect_right(cases, settings().first);
}

TEST_CASE("The convolutions of physics models are right") {
  std::vector<ConvCase> cases;
  const std::vector<Sizes> kernels{{1, 1, 1}, {1, 2, 2}, {1, 4, 4}, {2, 2, 2}};
  for (const Sizes& kernel : kernels) {
    for (const std::int64_t out : {48, 192, 15}) {
      // Types, layouts and kinds take turns, at periods that give each kernel a different mix.
      const std::size_t turn = cases.size();
      const Sizes size = kernel[0] == 2 ? Sizes{16, 32, 32} : Sizes{1, 64, 128};
      ConvProblem p = layer(3, 48, out, size, kernel, turn % 2 == 0 ? tf32 : bf16);
      p.channels_last = turn % 5 >= 3;
      cases.push_back({turn % 4 == 2 ? mirrored(p) : p});
    }
  }
  expect_right(cases);
}

TEST_CASE("The convolutions of vision models are right") {
  const ConvProblem vit = layer(3, 3, 768, {224, 224}, {16, 16});
  const ConvProblem qwen = layer(2, 3, 1280, {2, 112, 154}, {2, 14, 14});
  expect_right({{vit},
                {channels_last(vit)},
                {qwen},
                {layer(300, 3, 1280, {2, 14, 14}, {2, 14, 14})},
                {layer(2, 4, 192, {32, 32, 64}, {8, 8, 8})}});
}

TEST_CASE("A convolution ignores a remainder and gives it a zero gradient", "[sanitize]") {
  const ConvProblem p = layer(2, 5, 19, {7, 9, 23}, {2, 4, 3});
  expect_right({{p}, {channels_last(p)}, {layer(3, 16, 48, {17, 72}, {2, 16}, tf32)}});
}

TEST_CASE("A bias of few channels gets its gradient", "[sanitize]") {
  std::vector<ConvCase> cases;
  for (const std::int64_t out : {1, 3, 4, 9}) {
    cases.push_back({channels_last(layer(3, 8, out, {74, 94}, {2, 2}, tf32))});
  }
  expect_right(cases);
}

TEST_CASE("A convolution takes pointers aligned to one element", "[sanitize]") {
  const ConvProblem p = layer(3, 16, 48, {8, 32}, {2, 2});
  std::vector<ConvCase> cases{{p}, {channels_last(mirrored(p))}};
  for (ConvCase& c : cases) {
    for (const ConvRole role : harness::inputs_of(p)) c.setup.misalign[role] = 1;
    for (const ConvRole role : harness::results_of(p)) c.setup.misalign[role] = 1;
  }
  expect_right(cases);
}

TEST_CASE("A convolution serves every batch of its range", "[sanitize]") {
  ConvProblem p = layer(0, 16, 48, {8, 32}, {2, 2});
  p.batch = up_to(1 << 20);
  precompile({ConvCase{p}});
  expect_right({{p, {.batch = 0}}, {p, {.batch = 1}}, {p, {.batch = 301, .period = 7}}});
}

TEST_CASE("A convolution computes only the gradients asked for") {
  const ConvCase c{layer(3, 16, 48, {8, 32}, {2, 2})};
  precompile({c});
  const Conv conv = context().compile_conv(c.problem);
  const ConvWorkload workload = make_workload(conv, c);
  const ConvGradientArgs all = workload.gradient_args();
  const std::map<ConvRole, ConvGradientArgs> requests{
      {ConvRole::dx, {.weight = all.weight, .dy = all.dy, .dx = all.dx}},
      {ConvRole::dweight, {.x = all.x, .dy = all.dy, .dweight = all.dweight}},
      {ConvRole::dbias, {.dy = all.dy, .dbias = all.dbias}}};
  for (const auto& request : requests) {
    ConvGradientArgs args = request.second;
    args.workspace = all.workspace;
    workload.reset();
    run_watched(describe(c), [&](Stream stream) { conv.backward(args, stream); });
    CHECK_THAT(find_fault(workload, request.first), Catch::Matchers::Equals(""));
    for (const ConvRole result : harness::results_of(c.problem)) {
      const Bytes bytes = workload.read(result);
      CHECK(harness::is_poison(bytes.data(), std::ssize(bytes)) == (result != request.first));
    }
  }
}

TEST_CASE("A convolution gives the same bits on every launch and replay") {
  // Rounding to bf16 would hide most changes in the order of a sum, and whole numbers all.
  const ConvCase c{layer(5, 48, 48, {16, 32, 32}, {2, 2, 2}, tf32), {.whole_numbers = false}};
  precompile({c});
  const Conv conv = context().compile_conv(c.problem);
  const ConvWorkload workload = make_workload(conv, c);
  launch(describe(c), conv, workload);
  CHECK_THAT(find_fault(workload, ConvRole::dweight), Catch::Matchers::Equals(""));
  const std::vector<Bytes> first = read_results(workload);

  const harness::Work replay = device().capture([&](Stream stream) {
    conv.forward(workload.args(), stream);
    conv.backward(workload.gradient_args(), stream);
  });
  workload.reset();
  // From the second round on, the workspace holds what the one before left.
  for (int round = 0; round < 4; ++round) {
    run_watched(describe(c), replay);
    CHECK((read_results(workload) == first));
  }
}

TEST_CASE("Both gradients wait for what the kernel before them writes", "[gpu]") {
  const ConvCase c{layer(5, 48, 48, {16, 32, 32}, {2, 2, 2})};
  precompile({c});
  const Conv conv = context().compile_conv(c.problem);
  const ConvWorkload workload = make_workload(conv, c);
  const ConvGradientArgs args = workload.gradient_args();
  for (const ConvRole role : {ConvRole::x, ConvRole::weight, ConvRole::dy}) {
    workload.reset();
    const harness::Guarded& input = workload.memory(role);
    run_after_late_write(describe(c), {input.data(), static_cast<std::size_t>(input.bytes())},
                         [&](Stream stream) { conv.backward(args, stream); });
    CHECK_THAT(find_fault(workload, ConvRole::dx), Catch::Matchers::Equals(""));
    CHECK_THAT(find_fault(workload, ConvRole::dweight), Catch::Matchers::Equals(""));
  }
}

// The periods are odd, so an offset that wraps at a power of two meets other values.
TEST_CASE("A convolution takes a huge batch of patches", "[gpu]") {
  if (!on_gpu()) skip("needs a GPU target");
  ConvProblem p = layer(0, 3, 1280, {2, 14, 14}, {2, 14, 14});
  p.batch = up_to(2'000'000);
  precompile({ConvCase{p}});
  expect_right({{p, {.batch = 522'240, .period = 61}}, {p, {.period = 61}}});
}

TEST_CASE("A convolution's tensors may pass 2^31 elements", "[gpu]") {
  if (!on_gpu()) skip("needs a GPU target");
  const ConvProblem volumes = layer(1400, 48, 48, {32, 32, 32}, {2, 2, 2});
  expect_right({{volumes, {.period = 3}},
                {channels_last(mirrored(volumes)), {.period = 3}},
                {layer(11'000, 3, 1280, {2, 182, 182}, {2, 14, 14}), {.period = 3}}});
}

}  // namespace
}  // namespace gemmsmith::test
