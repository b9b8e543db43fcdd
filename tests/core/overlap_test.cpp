#include <array>
#include <bitset>
#include <random>

#include "launches.h"
#include "util/region.h"

namespace gemmsmith::test {
namespace {

using P = Problem;

// Nothing reads through these pointers.
alignas(16) std::array<std::byte, 1 << 16> memory;

template <class T = void>
T* at(std::int64_t byte) {
  return reinterpret_cast<T*>(&memory.at(byte));
}

std::bitset<2048> bytes_of(const Region& x) {
  std::bitset<2048> bytes;
  const auto& [u, v, w] = x.axes;
  for (std::int64_t i = 0; i < u.count * v.count * w.count; ++i) {
    const std::int64_t first = static_cast<const std::byte*>(x.data) - memory.data() +
                               i % u.count * u.stride + i / u.count % v.count * v.stride +
                               i / u.count / v.count * w.stride;
    for (std::int64_t j = 0; j < x.length; ++j) bytes.set(first + j);
  }
  return bytes;
}

TEST_CASE("Regions overlap exactly when they share a byte") {
  std::mt19937 random(2);
  const auto pick = [&](int low, int high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  const auto region = [&] {
    Region x{"x", at(pick(0, 60)), pick(0, 6)};
    for (Region::Axis& axis : x.axes) axis = {pick(1, 4), pick(0, 1) * pick(0, 9) * pick(4, 12)};
    return x;
  };
  int shared = 0, interleaved = 0;
  for (int trial = 0; trial < 20000; ++trial) {
    const Region x = region(), y = region();
    const bool expected = (bytes_of(x) & bytes_of(y)).any();
    if (certainly_overlap(x, y) != expected) FAIL("trial " << trial << " should give " << expected);
    shared += expected ? 1 : 0;
    interleaved += !expected && spans_meet(x.data, x.span(), y.data, y.span()) ? 1 : 0;
  }
  CHECK(shared > 2000);
  CHECK(interleaved > 2000);
}

TEST_CASE("Large views of one tensor are told apart to the byte") {
  constexpr std::int64_t kRows = 1 << 20, kStride = 24576;
  const auto heads = [](std::int64_t first, std::int64_t step = 1) {
    return Region{
        "x", at(first), 256, {{{kRows, step * kStride}, {32, 256}, {9, 2 * kRows * kStride}}}};
  };
  for (const std::int64_t step : {1, 2}) {
    CHECK_FALSE(certainly_overlap(heads(0), heads(8192, step)));
    CHECK_FALSE(certainly_overlap(heads(0), heads(16384, step)));
    CHECK(certainly_overlap(heads(0), heads(8191, step)));
    CHECK(certainly_overlap(heads(0), heads(16385, step)));
  }
}

// A, B and D take 256, 256 and 128 bytes of a product.
const Problem kSmall{.m = up_to(64), .n = 8, .k = 16};
const Args kApart{.m = 8, .a = at(0), .b = at(4096), .d = at(8192)};

void launch(const Problem& problem, const Args& args, std::size_t workspace_bytes = 0) {
  writes(problem, by_slot(args), workspace_bytes);
}

Args with_d(std::int64_t byte, const Args& args = kApart) { return with(args, &Args::d, at(byte)); }

TEST_CASE("D may touch an input at the launch's M, but not overlap it") {
  CHECK_REJECTED(launch(kSmall, with_d(0)), "d overlaps a", "128 and 256 bytes", "of its own");
  CHECK_REJECTED(launch(kSmall, with_d(254)), "d overlaps a");
  CHECK_NOTHROW(launch(kSmall, with_d(256)));
  CHECK_REJECTED(launch(kSmall, with_d(4096 - 126)), "d overlaps b");
  CHECK_NOTHROW(launch(kSmall, with_d(4096 - 128)));
  CHECK_NOTHROW(launch(kSmall, with(kApart, &Args::b, kApart.a)));
  CHECK_NOTHROW(launch(with(kSmall, &P::k, 0), with_d(0)));
  CHECK_REJECTED(launch(batch_of_four(Form::strided, kSmall), with_d(1022)), "d overlaps a");
  CHECK_NOTHROW(launch(batch_of_four(Form::strided, kSmall), with_d(1024)));
}

TEST_CASE("What is worked out before a launch gives each tensor's span at every size") {
  const Problem layer{.m = up_to(300), .n = 8, .k = 200, .a = e4m3, .scaling = Scaling::block};
  const Layout by_columns{.transposed = true}, padded{.transposed = true, .stride = 320};
  const std::vector<Request> requests{
      {"", layer},
      {"", with(layer, &P::k, 0)},
      {"", with(layer, &P::a_layout, by_columns)},
      {"", with(layer, &P::scale_a_layout, padded)},
      {"", with(with(layer, &P::form, Form::strided), &P::batch, up_to(3))},
      {"", with(with(layer, &P::form, Form::experts), &P::gather, true)},
      {"", QuantizerProblem{.m = up_to(300), .k = 8, .granularity = Granularity::block_128x128}}};
  int linear = 0;
  for (const Request& request : requests) {
    const Signature signature(request);
    for (const std::int64_t m : {1, 2, 129, 300}) {
      for (const TensorInfo& x : signature.tensors({.m = m, .batch = 2, .gather_rows = 7})) {
        const Footprint& footprint = signature.definition().footprint(x.slot);
        if (!footprint.linear) continue;
        ++linear;
        CAPTURE(x.name, m);
        CHECK(footprint.fixed_bytes + m * footprint.row_bytes == x.span() * size_of(x.type));
      }
    }
  }
  CHECK(linear > 0);
}

TEST_CASE("A and D may be columns of one matrix") {
  Problem p = kSmall;
  p.a_layout.stride = p.d_layout.stride = 24;
  CHECK_NOTHROW(launch(p, with_d(32)));
  CHECK_REJECTED(launch(p, with_d(30)), "d overlaps a");
  CHECK_REJECTED(launch(p, with_d(34)), "d overlaps a");
  // A's stored rows are then 8 long.
  p.m = 8;
  p.a_layout.transposed = true;
  CHECK_NOTHROW(launch(p, with_d(16)));
  CHECK_REJECTED(launch(p, with_d(14)), "d overlaps a");
}

TEST_CASE("C and an epilogue's matrix may be D itself, but no other part of it") {
  Problem p = with(kSmall, &P::beta, 1);
  p.epilogue = "acc + beta * c[m,n] + r[m,n]";
  p.operands = {{"r", bf16}};
  Args args = with(kApart, &Args::c, kApart.d);
  args.operands[0] = kApart.d;
  CHECK_NOTHROW(launch(p, args));
  CHECK_REJECTED(launch(p, with(args, &Args::c, at(8192 + 16))), "d overlaps c");
  args.operands[0] = at(8192 - 16);
  CHECK_REJECTED(launch(p, args), "d overlaps r");
}

TEST_CASE("Nothing that a product writes may overlap any of its other arguments") {
  Problem p = batch_of_four(Form::experts, kSmall);
  p.a = e4m3;
  p.scaling = Scaling::row;
  p.bias = f32;
  p.d_scaling = Granularity::block_1x128;
  p.gather = p.scatter = true;
  Args args = kApart;
  args.scale_a = at(1024), args.scale_b = at(2048), args.bias = at(3072);
  args.scale_d = at(5120), args.workspace = at(6144), args.ends = at<std::int32_t>(7168);
  args.gather = {at<std::int32_t>(9216), 8}, args.scatter = {at<std::int32_t>(10240), 8};
  CHECK_NOTHROW(launch(p, args, 64));

  const auto [name, byte] = GENERATE(table<std::string, int>({{"a", 0},
                                                              {"b", 4096},
                                                              {"scale_a", 1024},
                                                              {"scale_b", 2048},
                                                              {"bias", 3072},
                                                              {"ends", 7168},
                                                              {"gather.index", 9216},
                                                              {"scatter.index", 10240}}));
  const std::string other = " overlaps " + name + ":";
  void* const inside = at(byte + 12);
  CHECK_REJECTED(launch(p, with(args, &Args::d, inside)), "d" + other);
  CHECK_REJECTED(launch(p, with(args, &Args::scale_d, inside)), "scale_d" + other);
  CHECK_REJECTED(launch(p, with(args, &Args::workspace, inside), 64), "workspace" + other);
  CHECK_NOTHROW(launch(p, with(args, &Args::workspace, inside), 0));
  CHECK_REJECTED(launch(p, with(args, &Args::scale_d, args.d)), "d overlaps scale_d");
  CHECK_REJECTED(launch(p, with(args, &Args::workspace, args.d), 64), "workspace overlaps d");
}

TEST_CASE("Arrays of pointers may follow each other, but D's may share no entry") {
  const Problem p = batch_of_four(Form::pointers, kSmall);
  CHECK_NOTHROW(launch(p, with_d(32)));
  CHECK_REJECTED(launch(p, with_d(24)), "d overlaps a");
  CHECK_NOTHROW(launch(with(p, &P::beta, 1), with(kApart, &Args::c, kApart.d)));
}

TEST_CASE("A quantiser's outputs may overlap nothing") {
  QuantizerProblem p{.m = 4, .k = 16};
  const LaunchArgs args{.tensors = {at(0), at(128), at(192)}, .workspace = at(208)};
  const auto moving = [&](std::string_view name, int byte) {
    writes(p, with_tensor(p, args, name, at(byte)));
  };
  CHECK(writes(p, args, 8));
  CHECK_REJECTED(moving("q", 127), "q overlaps x");
  CHECK_REJECTED(moving("q", 129), "q overlaps scale");
  CHECK_REJECTED(moving("scale", 64), "scale overlaps x");
  CHECK_REJECTED(writes(p, with(args, &LaunchArgs::workspace, at(204)), 8),
                 "workspace overlaps scale");
  // Each row of q ends with its scale, as in a message between devices.
  p.q_layout.stride = 20;
  p.scale_layout.stride = 5;
  CHECK_NOTHROW(moving("scale", 144));
  CHECK_REJECTED(moving("scale", 148), "q overlaps scale");
}

TEST_CASE("A convolution's results may overlap nothing that it uses") {
  // x, the weight, the bias and y take 216, 48, 4 and 32 bytes.
  ConvProblem p{
      .batch = up_to(9), .in_channels = 3, .out_channels = 2, .size = {18}, .kernel = {4}};
  p.bias = p.gradients = true;
  LaunchArgs args{{.batch = 2}, {at(0), at(216), at(264), at(268)}, 0, at(304)};
  const auto moving = [&](std::string_view name, int byte, std::size_t workspace_bytes = 0) {
    writes(p, with_tensor(p, args, name, at(byte)), workspace_bytes);
  };
  CHECK(writes(p, args, 16));
  CHECK_REJECTED(moving("y", 214), "y overlaps x");
  CHECK_REJECTED(moving("y", 266), "y overlaps bias");
  CHECK_REJECTED(moving("y", 274, 16), "workspace overlaps y");
  CHECK_REJECTED(writes(with(p, &ConvProblem::transposed, true), args, 16), "16 and 576");

  args.tensors = {at(0), at(216), nullptr, nullptr, at(268), at(1000), at(1216), at(1264)};
  CHECK(writes(p, args));
  CHECK_REJECTED(moving("dx", 1002), "dx overlaps dweight");
  CHECK_REJECTED(moving("dweight", 216), "dweight overlaps weight");
  CHECK_REJECTED(moving("dbias", 298), "dbias overlaps dy");
  CHECK_REJECTED(moving("dx", 0), "dx overlaps x");
  args = with_tensor(p, args, "dweight", nullptr);
  CHECK_NOTHROW(moving("dx", 0));
}

}  // namespace
}  // namespace gemmsmith::test
