// Ways of Hopper's kernels that only large tiles or long sums take, which random cases seldom
// reach.
#include <functional>

#include "device/problems.h"
#include "device/runner.h"
#include "plan/hopper/plan.h"
#include "support/catch.h"

namespace gemmsmith::test {
namespace {

using hopper::KernelSpec;
using Cases = std::vector<Case>;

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

// Each block has one tile, or a part of its K.
Options split(Tile tile, bool swap, int parts, int cluster = 1) {
  Options options = tiled(tile, swap, 0, cluster);
  options.schedule.split_k = parts;
  options.schedule.persistent = false;
  return options;
}

Options with_stages(int stages, Options options) {
  options.schedule.stages = stages;
  return options;
}

// A schedule that fixes so much leaves the chip's size nothing to decide.
KernelSpec kernel_of(const Case& c) {
  const hopper::Plan plan = hopper::make_plan(lower(c.problem), c.options, 132);
  return plan.kernels[plan.kernel_for(c.problem.m.max)];
}

// Returns `cases`, having checked that each takes the path that its test names. That needs no GPU.
Cases taking(Cases cases, const std::function<bool(const Case&, const KernelSpec&)>& path) {
  for (const Case& c : cases) {
    INFO(describe(c));
    CHECK(path(c, kernel_of(c)));
  }
  return cases;
}

Cases operator+(Cases first, const Cases& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

bool has_many_tiles(const Case& c, const KernelSpec& s) {
  const Matmul p = lower(c.problem);
  return s.tiling().most_tiles(p, p.m.max, p.batch.max) * s.cluster_blocks() > c.options.max_sms;
}

TEST_CASE("Tiles that are recut to fill the last wave cover D once", "[gpu][sanitize]") {
  const Problem p{.m = 1024, .n = 1000, .k = 2048};
  Problem banded = p, bytes = fp8(Scaling::row, 800, 1000, 4096), whole = p;
  banded.m = 4000;
  whole.a = int8;
  whole.k = 4096;
  Problem with_residual = with_operands(p);
  // Adding to D itself shows a row that two tiles have both written.
  const harness::Setup in_place{.in_place = true};
  const auto recuts = [](const Case& c, const KernelSpec& s) {
    return s.recut(c.problem.m.max, c.problem.n, c.options.max_sms / s.cluster_blocks()).columns >
           0;
  };
  expect_right(taking({{p, tiled({256, 128, 64}, true, 7)},
                       {banded, tiled({256, 128, 64}, true, 9)},
                       {whole, tiled({256, 128, 128}, true, 7)},
                       {bytes, tiled({200, 64, 128}, true, 5)},
                       {gated(p, Gating::halves), tiled({256, 128, 64}, true, 7)},
                       {with_residual, tiled({256, 128, 64}, true, 7), in_place},
                       {with_residual, tiled({256, 128, 64}, true, 6, 2), in_place}},
                      recuts));
}

TEST_CASE("Three warpgroups may share a tile", "[gpu][sanitize]") {
  const Problem p{.m = 600, .n = 776, .k = 704}, row = fp8(Scaling::row, 600, 776, 1024);
  const Problem block = fp8(Scaling::block, 600, 776, 1024);
  Problem whole = p;
  whole.a = int8;
  const harness::Setup few_rows{.tables = {.ends = {3, 200, 330, 600}}};
  expect_right(taking(
      {{p, tiled({192, 200, 64}, false, 2)},
       {p, tiled({184, 192, 64}, true, 4, 2)},
       {p, tiled({64, 160, 64}, true, 3)},
       {p, split({168, 192, 64}, true, 1)},
       {p, split({168, 192, 64}, true, 2)},
       {whole, tiled({192, 128, 128}, false, 2)},
       {with_operands(p), tiled({144, 192, 64}, true, 2), {.in_place = true}},
       {gated({.m = 600, .n = 768, .k = 704}, Gating::halves), tiled({128, 192, 64}, true, 2)},
       {row, tiled({128, 192, 128}, true, 2)},
       {block, tiled({192, 128, 128}, false, 4, 2, Axis::m)},
       {in_form(block, Form::experts, 4), tiled({192, 112, 128}, false, 2), few_rows},
       {in_form(p, Form::experts, 4), tiled({192, 192, 64}, true, 2), few_rows}},
      [](const Case&, const KernelSpec& s) { return s.consumers == 3; }));
}

TEST_CASE("Split sums leave in whole sectors, as far as D has them", "[gpu][sanitize]") {
  Cases cases;
  for (const std::int64_t n : {1000, 1001, 1002}) {
    const Problem p{.m = 300, .n = n, .k = 1024};
    cases = cases + Cases{{p, split({120, 128, 64}, true, 2)},
                          {p, split({256, 48, 64}, false, 4)},
                          {with_operands(p), split({40, 256, 64}, true, 3), {.in_place = true}},
                          {fp8(Scaling::block, 300, n, 1024), split({128, 80, 128}, false, 3)}};
  }
  Options persistent = tiled({128, 32, 64}, false, 12);
  persistent.schedule.split_k = 4;
  cases.push_back({{.m = 300, .n = 520, .k = 1024}, persistent, {.misalign = {{Role::d, 1}}}});
  expect_right(taking(cases, [](const Case&, const KernelSpec& s) { return s.stores_sectors; }));
}

TEST_CASE("A small batch's results leave in whole sectors", "[gpu][sanitize]") {
  Cases cases;
  for (const std::int64_t n : {96, 100, 101}) {
    const Problem p = in_form({.m = 150, .n = n, .k = 72}, Form::strided, 5);
    cases = cases + Cases{{p, tiled({64, 64, 64}, false, 3)},
                          {p, tiled({128, 48, 64}, false, 4, 2)},
                          {p, split({40, 128, 64}, false, 1), {.misalign = {{Role::d, 1}}}},
                          {with_operands(p), tiled({256, 32, 64}, false, 2), {.in_place = true}}};
  }
  cases.push_back(
      {in_form({.m = 150, .n = 96, .k = 72}, Form::pointers, 5), tiled({64, 64, 64}, false, 3)});
  expect_right(taking(cases, [](const Case&, const KernelSpec& s) { return s.stores_sectors; }));
}

TEST_CASE("TMA stores end with an expert's last row", "[gpu][sanitize]") {
  harness::Setup packed, masked;
  std::int32_t rows = 0;
  for (const std::int32_t count : {1, 63, 0, 64, 65, 39, 41, 127, 129}) {
    packed.tables.ends.push_back(rows += count);
    masked.tables.counts.push_back(count);
  }
  const std::int64_t experts = std::ssize(packed.tables.ends);
  const Problem p = in_form({.m = rows + 5, .n = 264, .k = 128}, Form::experts, experts);
  const Problem counted = in_form({.m = 130, .n = 264, .k = 128}, Form::masked, experts);
  const Problem lone = in_form({.m = 1, .n = 264, .k = 128}, Form::experts, 2);
  expect_right(taking({{p, tiled({128, 128, 64}, false, 3), packed},
                       {p, tiled({128, 104, 64}, false, 3), packed},
                       {p, tiled({40, 256, 64}, true, 3), packed},
                       {p, tiled({104, 128, 64}, true, 4, 2, Axis::m), packed},
                       {counted, tiled({128, 128, 64}, false, 3), masked},
                       {lone, tiled({64, 128, 64}, false, 3), {.tables = {.ends = {0, 1}}}}},
                      [](const Case&, const KernelSpec& s) { return s.cuts_stores; }));
}

TEST_CASE("A warpgroup's one slab of gates and ups leaves in half subtiles", "[gpu][sanitize]") {
  const Problem p = gated({.m = 600, .n = 2 * 392, .k = 256}, Gating::halves);
  Problem narrow = p, scattered = in_form(p, Form::experts, 4);
  narrow.d = e4m3;
  scattered.gather = scattered.scatter = true;
  const harness::Setup few_rows{.tables = {.ends = {3, 200, 330, 600}}};
  expect_right(taking(
      {{p, tiled({256, 128, 64}, true, 2)},
       {p, tiled({200, 112, 64}, true, 4, 2)},
       {p, tiled({72, 64, 64}, true, 3)},
       {p, split({136, 192, 64}, true, 1)},
       {p, tiled({128, 128, 64}, true, 2), {.misalign = {{Role::d, 1}}}},
       {gated({.m = 300, .n = 2 * 99, .k = 80}, Gating::interleaved),
        tiled({96, 128, 64}, true, 2)},
       {gated(fp8(Scaling::row, 600, 768, 512), Gating::halves), tiled({152, 128, 128}, true, 2)},
       {narrow, tiled({160, 128, 64}, true, 2)},
       {in_form(p, Form::experts, 4), tiled({192, 128, 64}, true, 2), few_rows},
       {scattered, tiled({128, 128, 64}, true, 2), few_rows}},
      [](const Case&, const KernelSpec& s) {
        return s.staging_buffers > 0 && s.subtile_columns() == 32;
      }));
}

TEST_CASE("Split sums may take the ring's place", "[gpu][sanitize]") {
  const Problem p{.m = 300, .n = 1000, .k = 3000};
  expect_right(taking({{p, split({168, 128, 64}, true, 2)},
                       {p, split({128, 256, 64}, false, 3)},
                       {p, split({184, 128, 64}, true, 4, 2)},
                       {gated(p, Gating::halves), split({160, 128, 64}, true, 3)},
                       {fp8(Scaling::block, 300, 1000, 6144), split({128, 144, 128}, false, 4)}},
                      [](const Case&, const KernelSpec& s) { return s.partials_in_ring; }));
}

TEST_CASE("FP32 is multiplied in limbs by tiles of any width", "[gpu][sanitize]") {
  const Problem p{.m = 300, .n = 520, .k = 300, .a = f32};
  expect_right(taking(
      {{p, tiled({128, 128, 32}, false, 3)},
       {p, with_stages(1, tiled({128, 64, 64}, false, 3))},
       {p, tiled({256, 72, 32}, false, 2)},
       {p, tiled({128, 144, 32}, false, 2)},
       {p, tiled({24, 40, 128}, true, 5)},
       {with_operands(p), tiled({56, 128, 64}, true, 4, 2)}},
      [](const Case&, const KernelSpec& s) { return s.multiply == hopper::Multiply::limbs; }));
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
  const auto is_elastic = [](const Case&, const KernelSpec& s) { return s.a.is_elastic(); };
  expect_right(taking({{p, tiled({256, 128, 64}, true, 0), packed},
                       {p, tiled({128, 256, 64}, true, 4, 2, Axis::m), packed},
                       {with_operands(p), tiled({192, 128, 64}, true, 4, 2), packed},
                       {indexed, tiled({256, 128, 64}, true, 3), packed},
                       {in_form(fp8(Scaling::row, rows, 264, 384), Form::experts, experts),
                        tiled({160, 128, 128}, true, 3), packed},
                       {in_form({.m = 1030, .n = 264, .k = 192}, Form::masked, experts),
                        tiled({256, 128, 64}, true, 3), masked}},
                      is_elastic));
}

TEST_CASE("Block scales are right whether or not TMA can bring them", "[gpu][sanitize]") {
  const Problem p = fp8(Scaling::block, 300, 576, 1536);
  Problem padded = p, odd = p, shared = in_form(p, Form::strided, 3);
  padded.scale_a_layout.stride = 16;
  odd.scale_a_layout.stride = 13;
  shared.a_layout.batch_stride = shared.scale_a_layout.batch_stride = 0;
  const Options options = tiled({128, 192, 128}, false, 3);
  const Cases mapped{{p, options},
                     {p, tiled({256, 128, 128}, false, 4, 2, Axis::m)},
                     {padded, options},
                     {shared, options},
                     {in_form(p, Form::experts, 3), options, {.tables = {.ends = {3, 134, 300}}}},
                     // Only its launch finds that it needs the generic kernel.
                     {p, options, {.misalign = {{Role::scale_a, 1}}}}};
  const Cases copied{{p, tiled({40, 64, 512}, false, 3)}, {odd, options}};
  expect_right(taking(mapped, [](const Case&, const KernelSpec& s) { return s.scale_maps == 1; }) +
               taking(copied, [](const Case&, const KernelSpec& s) { return s.scale_maps == 0; }));
}

TEST_CASE("Two maps bring block scales whose rows end in the middle of a run", "[gpu][sanitize]") {
  const Problem p = fp8(Scaling::block, 301, 576, 1280), brief = fp8(Scaling::block, 300, 776, 768);
  Problem padded = p, with_c = p;
  padded.scale_a_layout.stride = 14;
  with_c.beta = 1;
  const Options options = tiled({128, 192, 128}, false, 3);
  const harness::Setup odd_starts{.tables = {.ends = {3, 134, 135, 301}}};
  expect_right(taking({{p, options},
                       {p, split({128, 128, 128}, false, 1)},
                       {p, tiled({256, 128, 128}, false, 4, 2, Axis::m)},
                       {p, tiled({192, 112, 128}, false, 4, 2)},
                       {p, tiled({128, 96, 256}, false, 2)},
                       {brief, tiled({128, 256, 128}, false, 2)},
                       {brief, with_stages(7, tiled({128, 96, 128}, false, 1))},
                       {brief, with_stages(4, tiled({144, 128, 128}, false, 1))},
                       {fp8(Scaling::block, 1, 576, 768), options},
                       {padded, options},
                       {with_c, tiled({128, 128, 128}, false, 2)},
                       {in_form(p, Form::experts, 4), options, odd_starts},
                       {in_form(p, Form::experts, 4), tiled({256, 96, 128}, false, 2), odd_starts},
                       {p, options, {.misalign = {{Role::scale_a, 2}}}}},
                      [](const Case&, const KernelSpec& s) { return s.scale_maps == 2; }));
}

TEST_CASE("A residual between two tiles leaves their runs of scales aligned", "[gpu][sanitize]") {
  Problem p = fp8(Scaling::block, 300, 576, 1024);
  p.beta = 1;
  const Cases cases{{p, tiled({128, 128, 128}, false, 2)},
                    {p, tiled({128, 256, 128}, false, 2), {.in_place = true}},
                    {p, tiled({128, 192, 128}, false, 4, 2, Axis::m)},
                    {p, tiled({128, 96, 256}, false, 2)},
                    {in_form(p, Form::experts, 3),
                     tiled({128, 128, 128}, false, 2),
                     {.tables = {.ends = {3, 134, 300}}}}};
  expect_right(taking(cases, [](const Case& c, const KernelSpec& s) {
    return s.scale_maps > 0 && s.input_stages * s.chunks % hopper::kScaleRun != 0 &&
           has_many_tiles(c, s);
  }));
}

TEST_CASE("A wide tile with block scales is promoted in two parts", "[gpu][sanitize]") {
  const Problem p = fp8(Scaling::block, 300, 648, 1536);
  Problem bytes = p;
  bytes.a = int8;
  const Options options = tiled({128, 256, 128}, false, 2);
  const auto in_parts = [](const Case&, const KernelSpec& s) { return s.parts == 2; };
  expect_right(
      taking({{p, options},
              {p, tiled({128, 256, 128}, false, 4, 2, Axis::m)},
              {bytes, options},
              {gated(fp8(Scaling::block, 300, 1280, 512), Gating::halves), options},
              {in_form(p, Form::experts, 3), options, {.tables = {.ends = {3, 134, 300}}}}},
             in_parts));
}

TEST_CASE("Held results leave whether the next tile has few steps or many", "[gpu][sanitize]") {
  Cases cases;
  for (const std::int64_t k : {64, 192, 320, 1024}) {
    const Problem p{.m = 520, .n = 776, .k = k};
    cases = cases + Cases{{p, tiled({128, 256, 64}, false, 2)},
                          {p, tiled({256, 128, 64}, true, 2)},
                          {p, tiled({128, 192, 64}, false, 4, 2)},
                          {fp8(Scaling::row, 520, 776, 2 * k), tiled({128, 96, 128}, false, 2)}};
  }
  expect_right(taking(cases, [](const Case& c, const KernelSpec& s) {
    return s.held_subtiles > 0 && !s.opens_at_once && has_many_tiles(c, s);
  }));
}

TEST_CASE("A promoted tile's first step may be its last, and stores what is held",
          "[gpu][sanitize]") {
  Cases holding, buffered;
  for (const std::int64_t k : {128, 384}) {
    const Problem p = fp8(Scaling::row, 520, 776, k), block = fp8(Scaling::block, 520, 776, k);
    const harness::Setup few_rows{.tables = {.ends = {3, 200, 520}}};
    holding =
        holding + Cases{{p, tiled({256, 128, 128}, false, 2)},
                        {p, tiled({120, 256, 128}, true, 4, 2)},
                        {p, tiled({128, 160, 128}, false, 2)},
                        {in_form(p, Form::experts, 3), tiled({256, 128, 128}, false, 2), few_rows}};
    holding.push_back(
        {fp8(Scaling::block, 520, 776, 4096 + k - 128), tiled({128, 256, 128}, false, 2)});
    holding.push_back({block, with_stages(4, tiled({256, 128, 128}, false, 2))});
    buffered = buffered + Cases{{block, tiled({128, 256, 128}, false, 2)},
                                {with_operands(p), with_stages(3, tiled({128, 128, 128}, true, 2))},
                                {in_form(block, Form::experts, 3), tiled({128, 256, 128}, false, 2),
                                 few_rows}};
  }
  const auto opens = [](bool holds) {
    return [=](const Case& c, const KernelSpec& s) {
      return s.opens_at_once && (s.held_subtiles > 0) == holds && has_many_tiles(c, s);
    };
  };
  expect_right(taking(holding, opens(true)) + taking(buffered, opens(false)));
}

TEST_CASE("Warpgroups may wait for different stages of a residual", "[gpu][sanitize]") {
  const Problem p = with_operands({.m = 600, .n = 648, .k = 320});
  Problem two = p, wide = p;
  two.epilogue += " - other[m,n]";
  two.operands.push_back({"other", bf16});
  wide.operands.back().type = f32;
  const auto apart = [](const Case&, const KernelSpec& s) {
    return s.choice.swap && s.consumers == 2 && s.input_stages > 1;
  };
  expect_right(taking({{p, tiled({256, 128, 64}, true, 2), {.in_place = true}},
                       {p, tiled({256, 128, 64}, true, 4, 2)},
                       {p, tiled({128, 256, 64}, true, 2)},
                       {p, tiled({256, 72, 64}, true, 2)},
                       {two, tiled({192, 128, 64}, true, 2)},
                       {wide, tiled({192, 128, 64}, true, 2)}},
                      apart));
}

// One case for each way in which threads read shared memory that is then refilled. Kernels whose
// scales come by TMA leave no registers for a neighbour.
Cases reading_stages() {
  const Problem wide{
      .m = 2048, .n = 1024, .k = 64, .epilogue = "acc + r[m,n]", .operands = {{"r", f32}}};
  Problem narrow = wide;
  narrow.operands[0].type = bf16;
  const auto leaving_room = [](int stages, Tile tile, bool swap, int cluster = 1) {
    return with_stages(stages, tiled(tile, swap, 32, cluster));
  };
  Options halved = leaving_room(2, {64, 64, 64}, true);
  halved.schedule.split_k = 2;
  const auto stages_inputs = [](const Case&, const KernelSpec& s) { return s.input_stages > 0; };
  return taking({{wide, leaving_room(3, {128, 128, 64}, false)},
                 {wide, leaving_room(2, {64, 128, 64}, false)},
                 {wide, leaving_room(3, {128, 128, 64}, true)},
                 {narrow, leaving_room(2, {64, 128, 64}, false, 2)},
                 {narrow, leaving_room(2, {128, 128, 64}, true)}},
                stages_inputs) +
         Cases{{fp8(Scaling::block, 2048, 1024, 1024), leaving_room(2, {64, 64, 128}, true)},
               {{.m = 1024, .n = 1024, .k = 128, .a = f32}, leaving_room(2, {64, 64, 32}, false)},
               {{.m = 2048, .n = 1020, .k = 64}, leaving_room(2, {64, 128, 64}, false)},
               {{.m = 1024, .n = 1024, .k = 128}, halved}};
}

TEST_CASE("No stage is refilled while threads still read it", "[gpu]") {
  const Cases cases = taking(reading_stages(), [](const Case& c, const KernelSpec& s) {
    // A kernel that trades registers takes them all.
    const bool has_room =
        s.shared_bytes + (8 << 10) <= hopper::kSharedPerBlock && s.producer_registers == 0;
    return has_room && has_many_tiles(c, s);
  });
  precompile(cases);
  for (const Case& c : cases) {
    INFO(describe(c));
    auto [gemm, workload] = checked(c);
    const Bytes alone = workload.read(Role::d);
    const Args args = workload.args(gemm);
    const auto crowded = beside_neighbour([&](Stream stream) { gemm.launch(args, stream); });
    int wrong = 0;
    for (int round = 0; round < 20; ++round) {
      workload.reset();
      run_watched(describe(c), crowded);
      wrong += workload.read(Role::d) == alone ? 0 : 1;
    }
    CHECK(wrong == 0);
  }
}

}  // namespace
}  // namespace gemmsmith::test
