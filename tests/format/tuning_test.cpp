#include "format/tuning.h"

#include <algorithm>
#include <random>
#include <set>

#include "cpu/fixture.h"
#include "support/scratch.h"

namespace gemmsmith::test {
namespace {

// Every later release must read it.
const std::string kSample = R"({"version": 1, "tuned": [
  {"device": "NVIDIA H100 PCIe", "target": "sm_90a", "sms": 114,
   "problem": {"m": [33, 64], "n": 4096, "k": 1024, "b": "bf16", "d": "bf16", "static_weights": true},
   "winners": [
    {"m": [33, 64], "schedule": {"tile": [72, 40, 128], "stages": 2}, "us": 5.5, "planned_us": 6.25}]}
]}
)";

const Problem kLayer{.m = up_to(128), .n = 4096, .k = 1024};
const Options kStatic{.static_weights = true};

struct Folder {
  [[nodiscard]] ContextOptions options(const std::string& target, int sms = 0) {
    return {.target = target,
            .cache_dir = scratch.path(),
            .warn = [this](std::string_view text) { warnings.emplace_back(text); },
            .sms = sms};
  }

  ScratchDirectory scratch;
  std::filesystem::path file = scratch.path() / "tuning.json";
  std::vector<std::string> warnings;
};

std::vector<Range> tuned_ranges(const std::vector<Kernel>& plan) {
  std::vector<Range> ranges;
  for (const Kernel& kernel : plan) {
    if (kernel.reason.starts_with("Tuned")) ranges.push_back(kernel.serves.at(0));
  }
  return ranges;
}

void skip_with_gpu() {
  if (Context().target() != "cpu") skip("The sample is for a GPU that is not there.");
}

TEST_CASE("A tuning file of version 1 is read, and written as it was") {
  const Folder folder;
  write_text(folder.file, kSample);
  const Tuned tuned = read_tuning(folder.file).at(0);
  CHECK((tuned.is_for(validate(kLayer)) && tuned.options == kStatic));
  CHECK(tuned.winners.at(0).schedule == Schedule{.tile = Tile{72, 40, 128}, .stages = 2});
  add_tuning(folder.scratch.path() / "copy", tuned);
  CHECK(read_text(folder.scratch.path() / "copy") == kSample);
}

TEST_CASE("A winner takes over its M, for its own chip, problem and options alone") {
  skip_with_gpu();
  Folder folder;
  write_text(folder.file, kSample);
  const Context pcie(folder.options("sm_90a", 114));
  const std::vector<Kernel> plan = pcie.plan(kLayer, kStatic);
  CHECK(tuned_ranges(plan) == std::vector<Range>{{33, 64}});
  std::vector<int> servers(kLayer.m.max + 1);
  for (const Kernel& kernel : plan) {
    for (const Range range : kernel.serves) {
      for (std::int64_t m = range.min; m <= range.max; ++m) ++servers.at(m);
    }
  }
  CHECK(std::ranges::count(servers, 1) == std::ssize(servers));

  Problem other = kLayer;
  other.m = up_to(40);
  CHECK(tuned_ranges(pcie.plan(other, kStatic)) == std::vector<Range>{{33, 40}});
  CHECK(pcie.emit(other, kStatic).find("72x40x128") != std::string::npos);
  other.bias = bf16;
  CHECK(tuned_ranges(pcie.plan(other, kStatic)).empty());
  CHECK(tuned_ranges(pcie.plan(kLayer, {.static_weights = true, .max_sms = 100})).empty());
  CHECK(tuned_ranges(pcie.plan(kLayer, {.static_weights = true, .batch_invariant = true})).empty());
  CHECK(tuned_ranges(Context(folder.options("sm_90a")).plan(kLayer, kStatic)).empty());

  // The planner's own kernels are precompiled too.
  ContextOptions untuned = folder.options("sm_90a", 114);
  untuned.ignore_tuning = true;
  const Request planned{"", kLayer, kStatic};
  Options winner = kStatic;
  winner.schedule = {.tile = Tile{72, 40, 128}, .stages = 2};
  const auto count = [](const Context& context, const std::vector<Request>& requests) {
    return context.precompile_all(requests, {.dry_run = true}).kernels;
  };
  CHECK(count(pcie, {planned}) > count(Context(untuned), {planned}));
  CHECK(count(pcie, {planned}) == count(Context(untuned), {planned, {"", kLayer, winner}}));

  const Context layered({.target = "sm_90a",
                         .cache_dir = folder.scratch.path() / "top",
                         .cache_layers = {folder.scratch.path()},
                         .sms = 114});
  CHECK(tuned_ranges(layered.plan(kLayer, kStatic)).size() == 1);
  CHECK(folder.warnings.empty());
  CHECK_ERROR(pcie.store_tuning(kLayer, kStatic, {}), Status::unavailable, "no sm_90a device");
}

TEST_CASE("A winner serves however its kernel is started, unless one fits better") {
  skip_with_gpu();
  Folder folder;
  write_text(folder.file, std::string(kSample).replace(kSample.find("sm_90a"), 6, "SM_90A"));
  const Options plain{}, serial{.dependent_launch = false};
  for (const Options& options : {plain, serial}) {
    CHECK(tuned_ranges(Context(folder.options("sm_90a", 114)).plan(kLayer, options)) ==
          std::vector<Range>{{33, 64}});
  }

  Tuned second = read_tuning(folder.file).at(0);
  second.options = plain;
  second.winners = {{{40, 48}, {.tile = Tile{64, 64, 64}}}};
  add_tuning(folder.file, second);
  CHECK(read_tuning(folder.file).size() == 2);
  const Context both(folder.options("sm_90a", 114));
  CHECK(tuned_ranges(both.plan(kLayer, kStatic)) == std::vector<Range>{{33, 64}});
  for (const Options& options : {plain, serial}) {
    CHECK(tuned_ranges(both.plan(kLayer, options)) ==
          std::vector<Range>{{33, 39}, {40, 48}, {49, 64}});
  }

  const auto count = [&](const std::vector<Request>& requests) {
    return both.precompile_all(requests, {.dry_run = true}).kernels;
  };
  const Request one{"", kLayer, GENERATE_COPY(kStatic, plain, serial)};
  CHECK(count({one}) == count({{"", kLayer, kStatic}, {"", kLayer, plain}, {"", kLayer, serial}}));
}

TEST_CASE("A CPU's winner is precompiled for any number of threads, and used for its own") {
  cpu::skip_without_llvm();
  Folder folder;
  const Problem problem{.m = up_to(8), .n = 1, .k = 256, .a = f32};
  const Options single{.max_threads = 1};
  Context(folder.options("cpu"))
      .store_tuning(problem, {.static_weights = true, .max_threads = 1},
                    {{{{3, 7}, {.tile = Tile{8, 16, 32}, .swap = false}}}});
  ContextOptions options = folder.options("cpu");
  Context(options).precompile(problem, {.static_weights = true});
  options.on_miss = OnMiss::fail;
  const Context server(options);
  CHECK_NOTHROW(server.compile(problem, single));
  CHECK(tuned_ranges(server.plan(problem, single)) == std::vector<Range>{{3, 7}});
  CHECK(tuned_ranges(server.plan(problem)).empty());

  // The promise that was made when tuning is not the server's.
  const auto mentions_promise = [](const Kernel& x) {
    return x.reason.find("static_weights") != std::string::npos;
  };
  CHECK(std::ranges::none_of(server.plan(problem, single), mentions_promise));
  CHECK(std::ranges::all_of(server.plan(problem, {.static_weights = true, .max_threads = 1}),
                            mentions_promise));
}

TEST_CASE("A winner that is no longer legal is passed over with a warning") {
  skip_with_gpu();
  Folder folder;
  write_text(folder.file, std::string(kSample).replace(kSample.find("72, 40"), 2, "73"));
  CHECK(tuned_ranges(Context(folder.options("sm_90a", 114)).plan(kLayer, kStatic)).empty());
  REQUIRE(folder.warnings.size() == 1);
  CHECK(folder.warnings[0].find("73x40x128") != std::string::npos);
}

TEST_CASE("A named file that holds nothing for this chip gets a warning") {
  skip_with_gpu();
  Folder folder;
  write_text(folder.file, kSample);
  const ScopedVariable variable("GEMMSMITH_TUNING", folder.file);
  const Context pcie(folder.options("sm_90a", 114)), sxm(folder.options("sm_90a", 132));
  REQUIRE(folder.warnings.size() == 1);
  CHECK(folder.warnings[0].find("none for this chip (sm_90a, 132") != std::string::npos);
}

TEST_CASE("A bad tuning file is an error if it is named, and else a warning") {
  Folder folder;
  write_text(folder.file, GENERATE(kSample.substr(0, 99), std::string(R"({"version": 2})")));
  const Context carries_on(folder.options("sm_90a"));
  CHECK(folder.warnings.size() == 1);
  const ScopedVariable variable("GEMMSMITH_TUNING", folder.file);
  CHECK_ERROR(Context(folder.options("sm_90a")), Status::invalid_argument, "tuning.json");
}

TEST_CASE("A launch uses a stored winner, on the model that measured it") {
  cpu::skip_without_llvm();
  Folder folder;
  constexpr int kK = 256;
  const Problem problem{.m = up_to(8), .n = 1, .k = kK, .a = f32};
  const Schedule shallow{.tile = Tile{8, 16, 32}, .swap = false};
  std::vector<float> a(std::size_t{8} * kK), b(kK);
  std::mt19937 random(1);
  for (auto* values : {&a, &b})
    std::ranges::generate(*values, [&] { return std::normal_distribution<float>()(random); });
  // The order of a sum tells which kernel made it.
  const auto result = [&](const Gemm& gemm, int m) {
    std::vector<float> d(m);
    gemm.launch({.m = m, .a = a.data(), .b = b.data(), .d = d.data()});
    return d;
  };
  const Context before(folder.options("cpu"));
  const Gemm planned = before.compile(problem), forced = before.compile(problem, {shallow});
  CHECK(before.store_tuning(problem, {}, {{{{3, 7}, shallow}}}) == folder.file);
  // Measuring some M again replaces what was known of those, and no more.
  before.store_tuning({.m = {6, 7}, .n = 1, .k = kK, .a = f32}, {}, {});

  const Gemm tuned = Context(folder.options("cpu")).compile(problem);
  for (int m = 2; m <= 8; ++m) {
    REQUIRE(result(planned, m) != result(forced, m));
    CHECK(result(tuned, m) == result(m >= 3 && m <= 5 ? forced : planned, m));
  }

  CHECK_ERROR(before.store_tuning(problem, {}, {{{{1, 4}, shallow}, {4, shallow}}}),
              Status::invalid_argument, "overlap");
  CHECK_ERROR(before.store_tuning(problem, {}, {{{4, {.split_k = 2}}}}), Status::unsupported,
              "split_k");
  std::string text = read_text(folder.file);
  write_text(folder.file, text.insert(text.find("\", \"target\""), " of another kind"));
  CHECK(tuned_ranges(Context(folder.options("cpu")).plan(problem)).empty());
}

TEST_CASE("The number of multiprocessors changes the plan, and is checked") {
  const auto tiles = [](int sms) {
    std::set<std::pair<int, int>> all;
    for (const Kernel& x :
         Context({.target = "sm_90a", .sms = sms, .ignore_tuning = true}).plan(kLayer)) {
      all.emplace(x.schedule.tile.value().m, x.schedule.tile.value().n);
    }
    return all;
  };
  CHECK(tiles(78) != tiles(132));
  CHECK_ERROR(tiles(-1), Status::invalid_argument, "sms is -1");
  CHECK_ERROR(Context({.target = "cpu", .sms = 78}), Status::invalid_argument, "the cpu");
  const ScopedVariable variable("GEMMSMITH_SMS", "78");
  CHECK(tiles(0) == tiles(78));
  const ScopedVariable wrong("GEMMSMITH_SMS", "78x");
  CHECK_ERROR(tiles(0), Status::invalid_argument, "GEMMSMITH_SMS is 78x");
}

}  // namespace
}  // namespace gemmsmith::test
