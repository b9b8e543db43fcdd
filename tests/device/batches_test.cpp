// Many products in one launch, and tables that are empty, changing or wrong.
#include <climits>

#include "device/problems.h"
#include "device/runner.h"
#include "support/catch.h"

namespace gemmsmith::test {
namespace {

using harness::Setup;
using harness::Tables;

// Each kind of problem in one form, with few rows a product and with many.
std::vector<Case> each_kind_in(Form form, std::int64_t batch,
                               std::initializer_list<std::int64_t> rows, const Setup& setup = {}) {
  std::vector<Case> cases;
  for (const std::int64_t m : rows) {
    for (const Problem& problem : each_kind(m, 256, 256)) {
      cases.push_back({.problem = in_form(problem, form, batch), .setup = setup});
    }
  }
  return cases;
}

template <class Test>
void with_each(const std::vector<Case>& cases, Test test) {
  precompile(cases);
  for (const Case& c : cases) {
    INFO(describe_planned(c));
    const Gemm gemm = compile(c);
    Workload workload = make_workload(c);
    CHECK_NOTHROW(gemm.check(workload.args(gemm)));
    test(gemm, workload, static_cast<std::int32_t>(c.problem.m.max));
  }
}

void set_tables(Workload& workload, Tables tables) {
  Setup setup = workload.setup();
  setup.tables = std::move(tables);
  workload.reload(setup);
}

void expect_contained(const Gemm& gemm, Workload& workload, std::string_view complaint) {
  expect_right(gemm, workload);
  CHECK_ERROR(gemm.check(workload.args(gemm)), Status::invalid_argument, complaint);
}

TEST_CASE("With nothing to do nothing is written", "[sanitize]") {
  const Problem p{.m = 64, .n = 128, .k = 128};
  const Options one_kernel{.batch_invariant = true};
  std::vector<Case> cases{
      {{.m = up_to(8), .n = 128, .k = 128}, one_kernel, {.m = 0}},
      {{.m = 0, .n = 128, .k = 128}},
      {{.m = 64, .n = 0, .k = 128}},
      {in_form(p, Form::experts, 3), {}, {.tables = {.ends = {0, 0, 0}}}},
      {in_form(p, Form::masked, 3), {}, {.tables = {.counts = {0, 0, 0}}}},
      {in_form(p, Form::groups, 2), {}, {.groups = {{.n = 128, .k = 128}, {.m = 64, .k = 128}}}}};
  for (const Form form :
       {Form::strided, Form::pointers, Form::groups, Form::experts, Form::masked}) {
    cases.push_back({in_form(p, form, up_to(3)), {}, {.batch = 0}});
  }
  expect_right(cases);
}

TEST_CASE("Experts may be empty", "[sanitize]") {
  const Tables sizes_162_0_2577_446_0_83{.ends = {162, 162, 2739, 3185, 3185, 3268}};
  expect_right(each_kind_in(Form::experts, 6, {3268}, {.tables = sizes_162_0_2577_446_0_83}));
}

TEST_CASE("A masked layout of small capacity leaves its unused rows alone", "[sanitize]") {
  std::vector<Case> cases = each_kind_in(Form::masked, 5, {8, 16, 32});
  for (Case& c : cases) {
    const auto capacity = static_cast<std::int32_t>(c.problem.m.max);
    c.setup.tables.counts = {3, 0, capacity, 1, capacity - 1};
  }
  expect_right(cases);
}

TEST_CASE("A cluster does not span two groups", "[sanitize]") {
  // 1, 3, 0, 5 and 1 tiles of rows, by 3 of columns.
  const Problem p{.m = 640, .n = 384, .k = 256};
  std::vector<Group> groups;
  for (const std::int64_t m : {100, 384, 0, 640, 1}) groups.push_back({.m = m, .n = 384, .k = 256});
  const std::vector<Case> forms{
      {in_form({.m = 1125, .n = 384, .k = 256}, Form::experts, 5),
       {},
       {.tables = {.ends = {100, 484, 484, 1124, 1125}}}},
      {in_form(p, Form::masked, 5), {}, {.tables = {.counts = {100, 384, 0, 640, 1}}}},
      {in_form(p, Form::groups, 5), {}, {.groups = groups}},
      {in_form(p, Form::strided, 5)}};

  std::vector<Case> cases = forms;
  for (Case c : forms) {
    for (const Axis axis : {Axis::m, Axis::n}) {
      c.options = {.schedule = {.tile = Tile{128, 128, 64}, .cluster = 2, .cluster_axis = axis},
                   .max_sms = 6};
      // A planner that refuses the cluster rules the fault out as well.
      try {
        if (!context().plan(c.problem, c.options).empty()) cases.push_back(c);
      } catch (const Error& refusal) {
        CHECK(refusal.status() == Status::unsupported);
      }
    }
  }
  CHECK((cases.size() > forms.size()) == on_hopper());
  expect_right(cases);
}

TEST_CASE("Four As by four Bs copy nothing") {
  std::vector<Case> cases = each_kind_in(Form::strided, 4, {40});
  for (Case& c : cases) {
    Problem& p = c.problem;
    p.inner_batch = 4;
    p.a_layout.inner_stride = p.b_layout.batch_stride = 0;
    if (granularity_a(p.scaling) != Granularity::none) p.scale_a_layout.inner_stride = 0;
    if (granularity_b(p.scaling) != Granularity::none) p.scale_b_layout.batch_stride = 0;
  }
  expect_right(cases);
}

TEST_CASE("A batch may hold a million small matrices") {
  const std::int64_t side = on_gpu() ? 16 : 2;
  expect_right({{in_form({.m = side, .n = side, .k = side}, Form::strided, 1'000'000)}});
}

TEST_CASE("A batch of any form may pass the limits of a grid") {
  std::vector<Case> cases;
  for (const Form form : {Form::pointers, Form::groups, Form::experts, Form::masked}) {
    const std::int64_t batch = 70'000, m = form == Form::experts ? 2 * batch : 2;
    cases.push_back({in_form({.m = m, .n = 8, .k = 16}, form, batch)});
  }
  expect_right(cases);
}

TEST_CASE("Counts may change between replays of a graph") {
  std::vector<Case> cases = each_kind_in(Form::masked, 4, {16, 300});
  for (Case c : each_kind_in(Form::experts, 4, {16, 900})) {
    c.problem.gather = c.problem.scatter = c.problem.scaling == Scaling::row;
    cases.push_back(c);
  }
  with_each(cases, [](const Gemm& gemm, Workload& workload, std::int32_t m) {
    const Args args = workload.args(gemm);
    const auto replay = device().capture([&](Stream stream) { gemm.launch(args, stream); });
    for (const std::vector<std::int32_t>& rows :
         {std::vector{1, 2, m / 2, m}, {0, 0, 0, 0}, {m, m, m, m}, {0, m / 3, m / 3, m - 1}}) {
      set_tables(workload, args.ends != nullptr ? Tables{.ends = rows} : Tables{.counts = rows});
      run_watched("a replay with new counts", replay);
      expect_right(workload);
    }
  });
}

TEST_CASE("Wrong ends are clamped and reported", "[sanitize]") {
  with_each(each_kind_in(Form::experts, 4, {20, 700}),
            [](const Gemm& gemm, Workload& workload, std::int32_t m) {
              for (const std::vector<std::int32_t>& ends : {std::vector{m / 2, 3, m / 2 - 1, m - 1},
                                                            {5, m + 1, m + 500, m},
                                                            {0, -1, 7, INT_MIN},
                                                            {2, INT_MAX, INT_MIN, INT_MAX}}) {
                set_tables(workload, {.ends = ends});
                expect_contained(gemm, workload, "ends[1]");
              }
            });
}

TEST_CASE("Wrong counts are clamped and reported", "[sanitize]") {
  with_each(each_kind_in(Form::masked, 4, {20, 300}),
            [](const Gemm& gemm, Workload& workload, std::int32_t m) {
              for (const std::int32_t count : {-1, m + 1, INT_MIN, INT_MAX}) {
                set_tables(workload, {.counts = {2, count, 0, count}});
                expect_contained(gemm, workload, "counts[1]");
              }
            });
}

TEST_CASE("Wrong row indices read zeros or write nothing and are reported", "[sanitize]") {
  std::vector<Case> cases = each_kind_in(Form::experts, 3, {20, 700});
  for (Case& c : cases) {
    c.problem.gather = c.problem.scatter = true;
    c.problem.beta = 1;
  }
  with_each(cases, [](const Gemm& gemm, Workload& workload, std::int32_t m) {
    const Tables right = workload.setup().tables;
    for (const auto table : {&Tables::gather, &Tables::scatter}) {
      Tables wrong = right;
      for (int i = 1; const std::int32_t index : {-1, m, INT_MAX, INT_MIN, m + 7}) {
        (wrong.*table)[i] = index;
        i += m / 5;
      }
      set_tables(workload, wrong);
      expect_contained(gemm, workload,
                       table == &Tables::gather ? "gather.index[1]" : "scatter.index[1]");
    }
  });
}

TEST_CASE("A wrong group is skipped and reported", "[sanitize]") {
  const std::vector<std::function<void(Group&)>> faults{
      [](Group& g) { ++g.m; },
      [](Group& g) { ++g.n; },
      [](Group& g) { ++g.k; },
      [](Group& g) { g.m = -1; },
      [](Group& g) { g.k = -1; },
      [](Group& g) { g.n += std::int64_t{1} << 32; },
      [](Group& g) { g.a = nullptr; },
      [](Group& g) { g.b = nullptr; },
      [](Group& g) { g.d = nullptr; },
      [](Group& g) { g.bias = nullptr; },
      [](Group& g) { g.d = static_cast<char*>(g.d) + 1; },
      [](Group& g) { g.a_stride = g.k - 16; },
      [](Group& g) { g.b_stride = -g.k; },
      [](Group& g) { g.d_stride = g.n - 16; }};
  std::vector<Case> cases = each_kind_in(Form::groups, 2 * std::ssize(faults) + 1, {20, 150});
  for (Case& c : cases) c.problem.bias = f32;
  with_each(cases, [&](const Gemm& gemm, Workload& workload, std::int32_t) {
    // From last to first, so that the first wrong group is always the newest.
    for (std::int64_t i = std::ssize(faults) - 1; i >= 0; --i) {
      Setup setup = workload.setup();
      setup.spoiled[2 * i + 1] = faults[i];
      workload.reload(setup);
      const std::string complaint = "groups[" + std::to_string(2 * i + 1) + "]";
      CHECK_ERROR(gemm.check(workload.args(gemm)), Status::invalid_argument, complaint);
    }
    expect_right(gemm, workload);
  });
}

}  // namespace
}  // namespace gemmsmith::test
