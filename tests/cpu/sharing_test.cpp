// However many shapes a program meets, it needs few kernels, and loads each once.
#include <cmath>
#include <fstream>
#include <future>
#include <iterator>
#include <random>
#include <set>

#include "cpu/fixture.h"
#include "cpu/jit.h"
#include "ops/conv/cpu_plan.h"
#include "ops/quantize/cpu_emit.h"
#include "support/scratch.h"

namespace gemmsmith::cpu {
namespace {

// Small and large sizes are equally likely, and so are round and odd ones.
class RandomSizes {
 public:
  std::int64_t operator()(double most) {
    const double size = std::pow(most, std::uniform_real_distribution()(random_));
    return round_up(static_cast<std::int64_t>(size), random_() % 2 == 0 ? 1 : 16);
  }

 private:
  std::mt19937 random_{4};
};

void add_kernels(std::set<std::string>& sources, const Matmul& p, const Options& options) {
  for (const PlannedKernel& kernel : plan(p, options, machine_with(kAvx512Bf16))) {
    sources.insert(emit(kernel.spec));
  }
}

std::int64_t count_mappings() {
  std::ifstream maps("/proc/self/maps");
  return std::count(std::istreambuf_iterator(maps), {}, '\n');
}

TEST_CASE("Few CPU kernels serve all sizes, strides, batches, factors and numbers of threads") {
  RandomSizes size;
  for (Problem p : each_kind(1, 1, 1)) {
    std::set<std::string> sources;
    for (int i = 0; i < 150; ++i) {
      p.m = i % 2 == 0 ? up_to(size(5000)) : Range(size(5000));
      p.n = size(5000) * (p.gating != Gating::none ? 2 : 1);
      p.k = size(20000);
      p.form = Form::strided;
      p.batch = size(100);
      p.a_layout.stride = p.b_layout.stride = p.d_layout.stride = 20000 + size(1000);
      if (!p.operands.empty()) p.operands.front().layout.stride = 20000 + size(1000);
      if (p.beta != 0) p.alpha = p.beta = 1 / static_cast<float>(p.k + 1);
      add_kernels(sources, lower(p), {.max_threads = i});
    }
    INFO(label(plan(lower(p), {}, machine_with(kAvx512Bf16)).front().spec));
    CHECK(sources.size() <= 16);
  }
}

TEST_CASE("Few CPU kernels serve all convolutions") {
  RandomSizes size;
  std::set<std::string> sources;
  for (int i = 0; i < 60; ++i) {
    const std::int64_t side = size(16);
    const Patches patches{.batch = size(64),
                          .fine_channels = size(200),
                          .coarse_channels = size(2000),
                          .size = {1, side * size(50), side * size(50)},
                          .kernel = {1, side, side},
                          .passes = {Pass::coarsen, Pass::refine, Pass::correlate}};
    for (const PassPlan& pass : plan_passes(patches, {})) {
      add_kernels(sources, lower(pass.block.problem), pass.block.options);
      if (pass.merge) add_kernels(sources, lower(pass.merge->problem), pass.merge->options);
    }
  }
  CHECK(sources.size() <= 40);
}

TEST_CASE("Equal object files are loaded once, and unloaded with their last owner") {
  skip_without_llvm();
  const auto quantizer = [](Type q) {
    return compile_with_llvm({"q", emit_quantizer(kGeneric, f32, q), host_architecture(), {}});
  };
  const Binary binary = quantizer(int8);
  auto first = load_shared(binary), second = load_shared(Binary(binary));
  CHECK(first == second);
  CHECK(first != load_shared(quantizer(e4m3)));
  const std::weak_ptr watch = first;
  first.reset();
  CHECK_FALSE(watch.expired());
  second.reset();
  CHECK(watch.expired());

  // Threads load and drop the same code at once.
  const auto largest_scale = [&] {
    float largest = 0;
    for (int i = 0; i < 50; ++i) {
      float scale = 0;
      const float x = 127 * static_cast<float>(i);
      quantizer_steps(*load_shared(binary)).measure(&scale, &x, 0, 1, 1);
      largest = std::max(largest, scale);
    }
    return largest;
  };
  auto other = std::async(std::launch::async, largest_scale);
  CHECK(largest_scale() == 49);
  CHECK(other.get() == 49);
}

TEST_CASE("Problems that share a CPU kernel map no more memory, and each has its own sizes") {
  skip_without_llvm();
  constexpr std::int64_t kDeepest = 200, kN = 3;
  const test::ScratchDirectory cache;
  const Context context({.target = "cpu", .cache_dir = cache.path()});
  const auto compile = [&](std::int64_t k) {
    return context.compile({.m = 1, .n = kN, .k = k, .a = f32, .alpha = -static_cast<float>(k)},
                           {.schedule = {.swap = true}});
  };
  std::vector<Gemm> gemms{compile(1)};
  const std::int64_t before = count_mappings();
  for (std::int64_t k = 2; k <= kDeepest; ++k) gemms.push_back(compile(k));
  CHECK(count_mappings() - before < kDeepest / 2);
  CHECK(context.counters().compiled == 1);

  const std::vector<float> ones(kN * kDeepest, 1);
  for (std::int64_t k = 1; k <= kDeepest; ++k) {
    std::vector<float> d(kN);
    gemms[k - 1].launch({.a = ones.data(), .b = ones.data(), .d = d.data()});
    REQUIRE(d == std::vector(kN, -static_cast<float>(k * k)));
  }
}

}  // namespace
}  // namespace gemmsmith::cpu
