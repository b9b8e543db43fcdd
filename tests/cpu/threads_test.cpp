#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cfenv>
#include <filesystem>
#include <future>
#include <random>

#include "cpu/fixture.h"
#include "cpu/grid.h"
#include "support/scratch.h"

namespace gemmsmith::cpu {
namespace {

// An f32 product with work enough for many threads.
class Layer {
 public:
  explicit Layer(std::int64_t m) : problem_{.m = m, .n = 700, .k = 1100, .a = f32} {
    skip_without_llvm();
    std::mt19937 random(7);
    std::uniform_real_distribution<float> uniform(-1, 1);
    for (auto* x : {&a_, &b_}) std::ranges::generate(*x, [&] { return uniform(random); });
  }

  [[nodiscard]] Gemm compile(int max_threads) const {
    return context_.compile(problem_, {.max_threads = max_threads});
  }

  [[nodiscard]] std::vector<float> run(const Gemm& gemm) const {
    std::vector<float> d(problem_.m.max * problem_.n);
    gemm.launch({.a = a_.data(), .b = b_.data(), .d = d.data()});
    return d;
  }

 private:
  Problem problem_;
  test::ScratchDirectory cache_;
  Context context_{{.target = "cpu", .cache_dir = cache_.path()}};
  std::vector<float> a_ = std::vector<float>(problem_.m.max * problem_.k);
  std::vector<float> b_ = std::vector<float>(problem_.n * problem_.k);
};

// Returns what `body` returns in a process of its own, which starts with one thread.
int in_child(const std::function<int()>& body) {
  const pid_t child = fork();
  if (child == 0) _exit(body());
  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  REQUIRE(WIFEXITED(status));
  return WEXITSTATUS(status);
}

int living_threads() {
  return static_cast<int>(
      std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}));
}

TEST_CASE("The number of threads changes no bit, in any rounding mode") {
  for (const std::int64_t m : {3, 200}) {
    const Layer layer(m);
    const Gemm alone = layer.compile(1), shared = layer.compile(5);
    const std::vector<float> nearest = layer.run(alone);
    CHECK((layer.run(shared) == nearest));

    std::fesetround(FE_DOWNWARD);
    const std::vector<float> down = layer.run(alone), down_shared = layer.run(shared);
    std::fesetround(FE_TONEAREST);
    CHECK((down != nearest));
    CHECK((down_shared == down));
  }
}

TEST_CASE("Threads may compile in one context and launch one Gemm, all at once") {
  const Layer layer(40);
  std::vector<std::future<Gemm>> compiled(4);
  for (auto& x : compiled) x = std::async(std::launch::async, [&] { return layer.compile(3); });
  const Gemm gemm = compiled.front().get();
  std::vector<std::future<std::vector<float>>> results(4);
  for (auto& x : results) x = std::async(std::launch::async, [&] { return layer.run(gemm); });
  const std::vector<float> expected = layer.run(compiled.back().get());
  for (auto& x : results) CHECK((x.get() == expected));
}

TEST_CASE("A launch starts as many threads as max_threads allows, after a fork too",
          "[counts-threads]") {
  const Layer layer(200);
  for (const int limit : {3, 1}) {
    const Gemm gemm = layer.compile(limit);
    const std::vector<float> expected = layer.run(gemm);
    CHECK(in_child([&] { return layer.run(gemm) == expected ? living_threads() : 0; }) == limit);
  }
}

TEST_CASE("A grid's blocks cover D once and fit the tile") {
  std::mt19937 random(11);
  const auto up_to = [&](int most) { return 1 + static_cast<int>(random() % most); };
  for (int i = 0; i < 200; ++i) {
    const Shape shape{up_to(90), up_to(300), 64};
    const Matmul problem = lower({.m = shape.m, .n = shape.n, .k = shape.k});
    const KernelSpec spec =
        make_spec(problem, machine_with(kIsas[i % kIsas.size()]),
                  i % 3 == 0 ? Path::streamed : Path::packed, {up_to(100), up_to(400), 64});
    INFO(label(spec));
    const Grid grid(spec, shape, up_to(16));
    std::vector<int> visits(shape.m * shape.n);
    bool fits = true;
    for (std::int64_t number = 0; number < grid.size(); ++number) {
      const auto [rows, columns] = grid[number];
      fits &= rows.size > 0 && rows.size <= spec.tile.m && rows.end() <= shape.m;
      fits &= columns.size > 0 && columns.size <= spec.tile.n && columns.end() <= shape.n;
      for (std::int64_t row = rows.first; row < rows.end(); ++row) {
        for (std::int64_t j = columns.first; j < columns.end(); ++j) ++visits.at(row * shape.n + j);
      }
    }
    CHECK(fits);
    CHECK(std::ranges::count(visits, 1) == std::ssize(visits));
  }
}

TEST_CASE("A launch on the CPU refuses a stream") {
  skip_without_llvm();
  const test::ScratchDirectory cache;
  const Context context({.target = "cpu", .cache_dir = cache.path()});
  const Gemm gemm = context.compile({.m = 1, .n = 1, .k = 1, .a = f32});
  float x = 2, d = 0;
  CHECK_ERROR(gemm.launch({.a = &x, .b = &x, .d = &d}, &x), Status::invalid_argument, "stream is",
              "Pass null");
  CHECK(d == 0);
}

}  // namespace
}  // namespace gemmsmith::cpu
