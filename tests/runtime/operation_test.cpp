// What is the same for every kind of operation, through the public API.
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "core/problems.h"
#include "cpu/fixture.h"
#include "support/scratch.h"

namespace gemmsmith::test {
namespace {

using Lines = std::vector<std::string>;
using Floats = std::vector<float>;

// Such as "d! bf16 batch=4/2000 | m=10/200 200/1": it is written, and has these sizes and strides
// before and after the bar that ends its products. A ? marks one that may be left out.
std::string text_of(const TensorInfo& x) {
  constexpr std::array kPassing{"", " addresses", " in_groups", " groups"};
  constexpr std::array kPicked{"", "m=", "batch=", "gather=", "scatter="};
  std::string text =
      fmt::format("{}{}{}{} {}", x.name, x.use == TensorInfo::Use::written ? "!" : "",
                  x.optional ? "?" : "", kPassing.at(int(x.passing)), name(x.type));
  for (int i = 0; const auto& [size, stride, picked] : x.shape()) {
    text += fmt::format(" {}{}/{}{}", kPicked.at(int(picked)), size, stride,
                        ++i == x.batch_rank ? " |" : "");
  }
  return text;
}

Lines listed(const Request& request, const LaunchSizes& sizes = {.m = 10}) {
  const Signature signature(request);
  Lines lines;
  for (const TensorInfo& x : signature.tensors(sizes)) lines.push_back(text_of(x));
  return lines;
}

TEST_CASE("A product lists its tensors in every form") {
  Problem p = with(dense(), &Problem::b_layout, {.transposed = true, .stride = 208});
  CHECK(listed({"", p}) ==
        Lines{"a bf16 m=10/300 300/1", "b bf16 200/1 300/208", "d! bf16 m=10/200 200/1"});
  p = with(batch_of_four(Form::strided), &Problem::inner_batch, 2);
  p.b_layout.batch_stride = 0;
  CHECK(listed({"", p}) == Lines{"a bf16 batch=4/6000 2/3000 | m=10/300 300/1",
                                 "b bf16 batch=4/0 2/60000 | 200/300 300/1",
                                 "d! bf16 batch=4/4000 2/2000 | m=10/200 200/1"});
  CHECK(listed({"", batch_of_four(Form::pointers)}) == Lines{"a addresses bf16 m=10/300 300/1",
                                                             "b addresses bf16 200/300 300/1",
                                                             "d! addresses bf16 m=10/200 200/1"});
  p = with(batch_of_four(Form::groups), &Problem::d_scaling, Granularity::tensor);
  CHECK(listed({"", p}) == Lines{"a in_groups bf16 64/300 300/1", "b in_groups bf16 200/300 300/1",
                                 "d! in_groups e4m3 64/200 200/1", "scale_d addresses f32 1/1",
                                 "groups groups int32 batch=4/1"});
  CHECK(listed({"", batch_of_four(Form::masked)}, {.batch = 3}) ==
        Lines{"a bf16 batch=3/19200 | m=64/300 300/1", "b bf16 batch=3/60000 | 200/300 300/1",
              "d! bf16 batch=3/12800 | m=64/200 200/1", "counts int32 batch=3/1"});
  p = with(batch_of_four(Form::experts, scaled(Scaling::block)), &Problem::bias, f16);
  p.gather = p.scatter = true;
  CHECK(listed({"", p}, {.m = 10, .gather_rows = 5, .scatter_rows = 70}) ==
        Lines{"a e4m3 gather=5/300 300/1", "b e4m3 batch=4/60000 | 200/300 300/1",
              "d! bf16 scatter=70/200 200/1", "scale_a f32 gather=5/3 3/1",
              "scale_b f32 batch=4/6 | 2/3 3/1", "bias f16 batch=4/200 | 200/1",
              "ends int32 batch=4/1", "gather.index int32 m=10/1", "scatter.index int32 m=10/1"});
}

TEST_CASE("A product lists what its epilogue reads and writes") {
  Problem p = scaled(Scaling::row_tensor);
  p.epilogue = "gate * up * s + w[m] + bias[n] + r[m,n]";
  p.operands = {{"s"}, {"w", f32, {.stride = 2}}, {"bias", f16}, {"r", bf16}};
  p.d_scaling = Granularity::block_1x128;
  CHECK(listed({"", p}) == Lines{"a e4m3 m=10/300 300/1", "b e4m3 200/300 300/1",
                                 "d! e4m3 m=10/100 100/1", "scale_a f32 m=10/1", "scale_b f32 1/1",
                                 "scale_d! f32 m=10/1 1/1", "s f32 1/1", "w f32 m=10/2",
                                 "bias f16 100/1", "r bf16 m=10/100 100/1"});
  const Signature signature({.problem = p});
  CHECK((signature.find("bias") == 10 && signature.tensor(10).named && !signature.find("x")));
  CHECK(signature.tensor(signature.find("c").value()).use == TensorInfo::Use::none);
  CHECK_REJECTED(signature.tensor(21), "slot is 21", "0 to 20");
  CHECK_REJECTED(signature.tensor(0, {.m = -1}), "m is -1");
}

const ConvProblem kLayer{.batch = up_to(8),
                         .in_channels = 64,
                         .out_channels = 5,
                         .size = {9, 14},
                         .kernel = {2, 4},
                         .type = f32,
                         .bias = true,
                         .gradients = true};

TEST_CASE("A convolution and a quantiser list their tensors") {
  CHECK(listed({"", kLayer}, {.batch = 2}) ==
        Lines{"x? f32 batch=2/8064 64/126 9/14 14/1", "weight? f32 5/512 64/8 2/4 4/1",
              "bias? f32 5/1", "y!? f32 batch=2/60 5/12 4/3 3/1", "dy? f32 batch=2/60 5/12 4/3 3/1",
              "dx!? f32 batch=2/8064 64/126 9/14 14/1", "dweight!? f32 5/512 64/8 2/4 4/1",
              "dbias!? f32 5/1"});
  CHECK(listed({"", ConvProblem{2, 3, 5, {7}, {4}, true, true}}) ==
        Lines{"x bf16 batch=2/21 3/1 7/3", "weight bf16 3/20 5/4 4/1",
              "y! bf16 batch=2/140 5/1 28/5"});

  QuantizerProblem p{.m = up_to(300), .k = 200, .q_layout = {.stride = 256}};
  CHECK(listed({"", p}) ==
        Lines{"x bf16 m=10/200 200/1", "q! e4m3 m=10/256 200/1", "scale! f32 m=10/1"});
  p.granularity = Granularity::block_128x128;
  CHECK(listed({"", p}, {}).back() == "scale! f32 3/2 2/1");
  p.granularity = Granularity::tensor;
  p.given_scale = true;
  CHECK(listed({"", p}).back() == "scale f32 1/1");
}

Lines names_of(const auto& all) {
  Lines names;
  for (const auto& x : all) {
    if (names.empty() || names.back() != x.name) names.push_back(x.name);
  }
  return names;
}

TEST_CASE("Any operation is planned and emitted from the parts that it would load") {
  const Context gpu({.target = "sm_90a", .ignore_tuning = true});
  const Request quantizer{"",
                          QuantizerProblem{.m = 4, .k = 64, .granularity = Granularity::tensor}};
  CHECK(names_of(gpu.plan_operation(quantizer)) == Lines{"measure", "quantize"});
  CHECK(gpu.emit_operation(quantizer).at(0).text.find("gemmsmith_measure") != std::string::npos);
  CHECK(gpu.products(quantizer).empty());

  // Each sample is one patch, so the forward pass is an ordinary product.
  const Request conv{"", with(kLayer, &ConvProblem::size, {2, 4}), {.static_weights = true}};
  const Lines names = names_of(gpu.plan_operation(conv));
  CHECK(names == Lines{"y", "dx: pack", "dx: product", "dx, unaligned: pack",
                       "dx, unaligned: product", "dweight: product", "dweight: merge",
                       "dweight, unaligned: product", "dweight, unaligned: merge", "dbias: total",
                       "dbias: merge"});
  CHECK(names_of(gpu.emit_operation(conv)) == names);
  const Problem forward = validate({.m = up_to(8), .n = 5, .k = 512, .a = f32, .bias = f32});
  CHECK(gpu.products(conv) == std::vector<Request>{{"y", forward, conv.options}});
  CHECK(gpu.products({"", forward}) == std::vector<Request>{{"", forward}});
  CHECK_ERROR(gpu.plan_operation({"", kLayer, {.max_threads = 2}}), Status::unsupported, "max_sms");
}

// Launches with seeded inputs, and returns the results that are asked for.
std::vector<Floats> results_of(const Operation& operation, const Lines& asked) {
  std::mt19937 random(1);
  std::array<Floats, kMaxTensors> memory;
  std::vector<std::byte> workspace(operation.workspace_bytes());
  LaunchArgs args{.sizes = {.batch = 3}, .workspace = workspace.data()};
  for (const TensorInfo& x : operation.tensors(args.sizes)) {
    Floats& values = memory.at(x.slot) = Floats(x.span());
    std::ranges::generate(values, [&] { return std::normal_distribution<float>()(random); });
    if (x.use == TensorInfo::Use::written) std::ranges::fill(values, NAN);
    if (x.use == TensorInfo::Use::read || std::ranges::count(asked, x.name) > 0) {
      args.tensors.at(x.slot) = values.data();
    }
  }
  operation.launch(args);
  std::vector<Floats> results;
  for (const std::string& name : asked) results.push_back(memory.at(operation.find(name).value()));
  return results;
}

TEST_CASE("A convolution computes the results that are given, with its products as tuned") {
  cpu::skip_without_llvm();
  const ScratchDirectory cache;
  const ContextOptions options{.target = "cpu", .cache_dir = cache.path()};
  const Context context(options);
  const Conv planned = context.compile_conv(kLayer);
  const Lines all{"y", "dx", "dweight", "dbias"};
  const std::vector<Floats> together = results_of(planned, all);
  for (std::size_t i = 0; i < all.size(); ++i) {
    CHECK(results_of(planned, {all[i]}).front() == together[i]);
  }
  CHECK_NOTHROW(planned.backward({.batch = 3}));
  CHECK_REJECTED(planned.forward({.batch = 3}), "x is null", "forward");
  CHECK_REJECTED(context.compile_conv(with(kLayer, &ConvProblem::gradients, false)).backward({}),
                 "gradients is false");

  const Request block = context.products({"", kLayer}).front();
  REQUIRE(block.name == "y: block");
  const auto& problem = std::get<Problem>(block.problem);
  const Schedule shallow{.tile = Tile{8, 16, 32}, .swap = false};
  context.store_tuning(problem, block.options, {{{problem.m, shallow}}});
  const Context after(options);
  CHECK(after.plan_operation({"", kLayer}).front().reason.starts_with("Tuned"));
  // The order of a sum tells which kernel made it.
  const std::vector<Floats> tuned = results_of(after.compile_operation({"", kLayer}), all);
  CHECK((tuned[0] != together[0] && tuned[1] == together[1]));
  for (std::size_t i = 0; i < tuned[0].size(); ++i) {
    REQUIRE(std::abs(tuned[0][i] - together[0][i]) < 1e-3);
  }
}

}  // namespace
}  // namespace gemmsmith::test
