// Convolutions against a direct one.
#include "harness/conv.h"

#include <utility>

#include "device/random_case.h"
#include "device/runner.h"
#include "support/catch.h"

namespace gemmsmith::test {
namespace {

using harness::ConvRole;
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
  p.channels_last = p.weight_channels_last = true;
  return p;
}

std::vector<Bytes> read_results(const Workload& workload) {
  std::vector<Bytes> results;
  for (const harness::Pass& pass : workload.passes()) results.push_back(workload.read(pass.result));
  return results;
}

void expect_pass_right(const Workload& workload, const harness::Pass& pass) {
  const harness::Report report = workload.check(pass, budget(workload));
  INFO(workload.info(pass.result).name << ": " << report.summary());
  CHECK(report.ok());
}

ConvGradientArgs gradient_args(const LaunchArgs& args, void* workspace) {
  const auto at = [&args](Slot slot) { return const_cast<void*>(args.tensors[slot]); };
  return {args.sizes.batch, at(ConvRole::x),       at(ConvRole::weight), at(ConvRole::dy),
          at(ConvRole::dx), at(ConvRole::dweight), at(ConvRole::dbias),  workspace};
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
      p.weight_channels_last = turn % 5 == 2 || turn % 5 == 3;
      cases.push_back({turn % 4 == 2 ? mirrored(p) : p});
    }
  }
  expect_right(cases);
}

TEST_CASE("The convolutions of vision models are right") {
  const ConvProblem vit = layer(3, 3, 768, {224, 224}, {16, 16});
  const ConvProblem qwen = layer(2, 3, 1280, {2, 112, 154}, {2, 14, 14});
  expect_right<ConvProblem>({{vit},
                             {channels_last(vit)},
                             {qwen},
                             {layer(300, 3, 1280, {2, 14, 14}, {2, 14, 14})},
                             {channels_last(layer(40, 3, 96, {2, 6, 4}, {2, 6, 4}))},
                             {layer(2, 4, 192, {32, 32, 64}, {8, 8, 8})}});
}

TEST_CASE("A convolution ignores a remainder and gives it a zero gradient", "[sanitize]") {
  const ConvProblem p = layer(2, 5, 19, {7, 9, 23}, {2, 4, 3});
  expect_right<ConvProblem>({{p}, {channels_last(p)}, {layer(3, 16, 48, {17, 72}, {2, 16}, tf32)}});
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
    for (const TensorInfo& x : Signature({.problem = p}).tensors()) c.setup.misalign[x.slot] = 1;
  }
  expect_right(cases);
}

TEST_CASE("A convolution serves every batch of its range", "[sanitize]") {
  ConvProblem p = layer(0, 16, 48, {8, 32}, {2, 2});
  p.batch = up_to(1 << 20);
  precompile_each({ConvCase{p}});
  expect_right<ConvProblem>(
      {{p, {}, {.batch = 0}}, {p, {}, {.batch = 1}}, {p, {}, {.batch = 301, .period = 7}}});
}

TEST_CASE("A convolution computes only the gradients asked for") {
  const ConvCase c{layer(3, 16, 48, {8, 32}, {2, 2})};
  precompile_each({c});
  const Conv conv = context().compile_conv(c.problem);
  Workload workload = make_workload(c);
  void* workspace = workload.workspace(conv.workspace_bytes());
  const std::vector<harness::Pass> passes = workload.passes();
  for (const harness::Pass& pass : std::span(passes).subspan(1)) {
    const ConvGradientArgs args = gradient_args(workload.args(pass), workspace);
    workload.reset();
    workload.reset_workspaces();
    run_watched(describe(c), [&](Stream stream) { conv.backward(args, stream); });
    expect_pass_right(workload, pass);
    for (const harness::Pass& other : passes) {
      const Bytes bytes = workload.read(other.result);
      CHECK(harness::is_poison(bytes.data(), std::ssize(bytes)) == (other.result != pass.result));
    }
  }
}

TEST_CASE("A convolution gives the same bits on every launch and replay") {
  // Rounding to bf16 would hide most changes in the order of a sum, and whole numbers all.
  const ConvCase c{layer(5, 48, 48, {16, 32, 32}, {2, 2, 2}, tf32), {}, {.whole_numbers = false}};
  precompile_each({c});
  const Conv conv = context().compile_conv(c.problem);
  Workload workload = make_workload(c);
  void* workspace = workload.workspace(conv.workspace_bytes());
  expect_right(conv, workload);
  const std::vector<Bytes> first = read_results(workload);

  const harness::Work replay = device().capture([&](Stream stream) {
    conv.forward({.x = workload.address(ConvRole::x),
                  .weight = workload.address(ConvRole::weight),
                  .bias = workload.address(ConvRole::bias),
                  .y = workload.address(ConvRole::y),
                  .workspace = workspace},
                 stream);
    conv.backward(gradient_args(workload.args(), workspace), stream);
  });
  workload.reset();
  workload.reset_workspaces();
  // From the second round on, the workspace holds what the one before left.
  for (int round = 0; round < 4; ++round) {
    run_watched(describe(c), replay);
    CHECK((read_results(workload) == first));
  }
}

TEST_CASE("Both gradients wait for what the kernel before them writes", "[gpu]") {
  const ConvCase c{layer(5, 48, 48, {16, 32, 32}, {2, 2, 2})};
  precompile_each({c});
  const Conv conv = context().compile_conv(c.problem);
  Workload workload = make_workload(c);
  void* workspace = workload.workspace(conv.workspace_bytes());
  const ConvGradientArgs args = gradient_args(workload.args(), workspace);
  for (const Slot slot : {ConvRole::x, ConvRole::weight, ConvRole::dy}) {
    workload.reset();
    workload.reset_workspaces();
    run_after_late_write(describe(c), workload.memory(slot),
                         [&](Stream stream) { conv.backward(args, stream); });
    for (const harness::Pass& pass : workload.passes()) {
      if (pass.result != ConvRole::y) expect_pass_right(workload, pass);
    }
  }
}

// The periods are odd, so an offset that wraps at a power of two meets other values.
TEST_CASE("A convolution takes a huge batch of patches", "[gpu]") {
  if (!on_gpu()) skip("needs a GPU target");
  ConvProblem p = layer(0, 3, 1280, {2, 14, 14}, {2, 14, 14});
  p.batch = up_to(2'000'000);
  precompile_each({ConvCase{p}});
  expect_right<ConvProblem>({{p, {}, {.batch = 522'240, .period = 61}}, {p, {}, {.period = 61}}});
}

TEST_CASE("A convolution's tensors may pass 2^31 elements", "[gpu]") {
  if (!on_gpu()) skip("needs a GPU target");
  const ConvProblem volumes = layer(1400, 48, 48, {32, 32, 32}, {2, 2, 2});
  expect_right<ConvProblem>(
      {{volumes, {}, {.period = 3}},
       {channels_last(mirrored(volumes)), {}, {.period = 3}},
       {layer(11'000, 3, 1280, {2, 182, 182}, {2, 14, 14}), {}, {.period = 3}}});
}

}  // namespace
}  // namespace gemmsmith::test
