// Ways of Hopper's kernels that only large tiles or long sums take, which random cases seldom
// reach.
#include "device/problems.h"
#include "device/runner.h"
#include "support/catch.h"

namespace gemmsmith::test {
namespace {

// With few multiprocessors, a small problem gives each of them several tiles.
Options tiled(Tile tile, bool swap, int sms, int cluster = 1, Axis axis = Axis::n) {
  if (!on_hopper()) skip("needs sm_90a");
  return {.schedule = {.tile = tile,
                       .cluster = cluster,
                       .cluster_axis = axis,
                       .split_k = 1,
                       .tma = true,
                       .persistent = true,
                       .swap = swap},
          .max_sms = sms};
}

TEST_CASE("Tiles that are recut to fill the last wave cover D once", "[gpu][sanitize]") {
  const Problem p{.m = 512, .n = 1000, .k = 2048};
  Problem banded = p, bytes = fp8(Scaling::row, 600, 1000, 4096), whole = p;
  banded.m = 4000;
  whole.a = int8;
  whole.k = 4096;
  Problem with_residual = with_operands(p);
  // Adding to D itself shows a row that two tiles have both written.
  const harness::Setup in_place{.in_place = true};
  expect_right({{p, tiled({256, 128, 64}, true, 7)},
                {banded, tiled({256, 128, 64}, true, 9)},
                {whole, tiled({256, 128, 128}, true, 7)},
                {bytes, tiled({200, 64, 128}, true, 5)},
                {gated(p, Gating::halves), tiled({256, 128, 64}, true, 7)},
                {with_residual, tiled({256, 128, 64}, true, 7), in_place},
                {with_residual, tiled({256, 128, 64}, true, 6, 2), in_place}});
}

TEST_CASE("An expert's tiles may have any of their heights", "[gpu][sanitize]") {
  harness::Setup packed, masked;
  std::int32_t rows = 0;
  for (const std::int32_t count : {1, 64, 65, 0, 97, 160, 161, 224, 256, 257, 700, 1024, 1025}) {
    packed.tables.ends.push_back(rows += count);
    masked.tables.counts.push_back(count);
  }
  const std::int64_t experts = std::ssize(packed.tables.ends);
  const Problem p = in_form({.m = rows, .n = 264, .k = 192}, Form::experts, experts);
  Problem indexed = p;
  indexed.gather = indexed.scatter = true;
  expect_right({{p, tiled({256, 128, 64}, true, 0), packed},
                {p, tiled({128, 256, 64}, true, 4, 2, Axis::m), packed},
                {with_operands(p), tiled({192, 128, 64}, true, 4, 2), packed},
                {indexed, tiled({256, 128, 64}, true, 3), packed},
                {in_form(fp8(Scaling::row, rows, 264, 384), Form::experts, experts),
                 tiled({160, 128, 128}, true, 3), packed},
                {in_form({.m = 1030, .n = 264, .k = 192}, Form::masked, experts),
                 tiled({256, 128, 64}, true, 3), masked}});
}

TEST_CASE("Block scales are right whether or not TMA can bring them", "[gpu][sanitize]") {
  const Problem p = fp8(Scaling::block, 300, 576, 1536);
  Problem padded = p, odd = p, shared = in_form(p, Form::strided, 3);
  padded.scale_a_layout.stride = 16;
  odd.scale_a_layout.stride = 13;
  shared.a_layout.batch_stride = shared.scale_a_layout.batch_stride = 0;
  const Options options = tiled({128, 192, 128}, false, 3);
  expect_right({{p, options},
                {p, tiled({256, 128, 128}, false, 4, 2, Axis::m)},
                {p, tiled({40, 64, 512}, false, 3)},
                {p, options, {.misalign = {{Role::scale_a, 1}}}},
                {padded, options},
                {odd, options},
                {shared, options},
                {in_form(p, Form::experts, 3), options, {.tables = {.ends = {3, 134, 300}}}}});
}

TEST_CASE("A wide tile with block scales is promoted in two parts", "[gpu][sanitize]") {
  const Problem p = fp8(Scaling::block, 300, 648, 1536);
  Problem bytes = p;
  bytes.a = int8;
  const Options options = tiled({128, 256, 128}, false, 2);
  expect_right({{p, options},
                {p, tiled({128, 256, 128}, false, 4, 2, Axis::m)},
                {bytes, options},
                {gated(fp8(Scaling::block, 300, 1280, 512), Gating::halves), options},
                {in_form(p, Form::experts, 3), options, {.tables = {.ends = {3, 134, 300}}}}});
}

TEST_CASE("Held results leave whether the next tile has few steps or many", "[gpu][sanitize]") {
  for (const std::int64_t k : {64, 192, 320, 1024}) {
    const Problem p{.m = 520, .n = 776, .k = k};
    expect_right({{p, tiled({128, 256, 64}, false, 2)},
                  {p, tiled({256, 128, 64}, true, 2)},
                  {p, tiled({128, 192, 64}, false, 4, 2)},
                  {fp8(Scaling::row, 520, 776, 2 * k), tiled({128, 128, 128}, false, 2)}});
  }
}

TEST_CASE("Warpgroups may wait for different stages of a residual", "[gpu][sanitize]") {
  const Problem p = with_operands({.m = 600, .n = 648, .k = 320});
  Problem two = p, wide = p;
  two.epilogue += " - other[m,n]";
  two.operands.push_back({"other", bf16});
  wide.operands.back().type = f32;
  expect_right({{p, tiled({256, 128, 64}, true, 2), {.in_place = true}},
                {p, tiled({256, 128, 64}, true, 4, 2)},
                {p, tiled({128, 256, 64}, true, 2)},
                {p, tiled({256, 72, 64}, true, 2)},
                {two, tiled({192, 128, 64}, true, 2)},
                {wide, tiled({192, 128, 64}, true, 2)}});
}

}  // namespace
}  // namespace gemmsmith::test
