// Hopper kernels are compiled here, and run by the device tests.
#include <algorithm>

#include "compile/nvrtc.h"
#include "emit/hopper/emit.h"
#include "ops/conv/gpu_kernels.h"
#include "ops/conv/problem.h"
#include "ops/norm/gpu_kernels.h"
#include "ops/quantize/gpu_kernels.h"
#include "plan/hopper/candidates.h"
#include "plan/hopper/cost.h"
#include "plan/hopper/plan.h"
#include "plan/random_problem.h"
#include "support/catch.h"
#include "util/environment.h"
#include "util/parallel.h"

namespace gemmsmith::test {
namespace {

struct Sample {
  Sample(std::string label, Source source) : label(std::move(label)), source(std::move(source)) {}
  Sample(const Matmul& problem, const hopper::KernelSpec& spec)
      : Sample(test::label(problem, spec), hopper::emit(problem, spec)) {}

  std::string label;
  Source source;
};

// A spill or a serialised multiply (C75xx) still compiles, and shows only in the log.
void expect_clean_logs(const std::vector<Sample>& samples) {
  if (const Component nvrtc = nvrtc_component(); !nvrtc.found) skip(nvrtc.detail);
  std::vector<std::string> logs(samples.size());
  run_in_parallel(samples.size(),
                  [&](std::size_t i) { logs[i] = compile_with_nvrtc(samples[i].source).log; });
  for (std::size_t i = 0; i < samples.size(); ++i) {
    const auto says = [&](const char* part) { return logs[i].find(part) != std::string::npos; };
    INFO(samples[i].label << "\n" << logs[i]);
    CHECK(says(" 0 bytes stack frame, 0 bytes spill stores"));
    CHECK_FALSE(says("C75"));
    CHECK_FALSE(says("warning"));
  }
}

std::uint64_t seed() {
  const std::string text = environment("GEMMSMITH_TEST_SEED");
  return text.empty() ? 1 : std::stoull(text);
}

TEST_CASE("A sample of all legal Hopper schedules compiles cleanly") {
  ProblemSource source(seed());
  std::vector<Sample> samples;
  for (int i = 0; i < 120; ++i) {
    const Matmul problem = lower(source.problem());
    auto specs = hopper::list_candidates(problem, source.options());
    // Kernels that trade registers are few, but they are the ones with none to spare.
    const auto roomy = [](const hopper::KernelSpec& s) { return s.producer_registers == 0; };
    if (i % 2 == 0 && !std::ranges::all_of(specs, roomy)) std::erase_if(specs, roomy);
    samples.emplace_back(problem, specs[source.below(specs.size())]);
    if (i % 8 == 0) samples.emplace_back(problem, hopper::generic_kernel(problem));
  }
  expect_clean_logs(samples);
}

TEST_CASE("A sample of Hopper's schedules for packed weights compiles cleanly") {
  ProblemSource source(seed());
  std::vector<Sample> samples;
  while (samples.size() < 48) {
    const Matmul problem = lower(source.packed_problem());
    if (!hopper::takes(problem)) continue;
    const auto specs = hopper::list_candidates(problem, source.options());
    samples.emplace_back(problem, specs[source.below(specs.size())]);
    if (samples.size() % 8 == 0) samples.emplace_back(problem, hopper::generic_kernel(problem));
  }
  expect_clean_logs(samples);
}

TEST_CASE("The kernels that a server gets compile cleanly") {
  const Problem layer{.m = up_to(4096), .n = 4096, .k = 7168};
  std::vector<Problem> problems(6, layer);
  for (int i = 1; i < 4; ++i) problems[i].a = e4m3;
  problems[1].scaling = Scaling::row;
  problems[2].scaling = problems[3].scaling = Scaling::block;
  problems[3].form = Form::experts;
  problems[3].batch = 32;
  problems[3].m = up_to(16384);
  problems[4].m = up_to(256);
  problems[4].b = e4m3;
  problems[4].scaling = Scaling::weight_row;
  problems[5].packing = Packing{};

  std::vector<Sample> samples;
  for (const Problem& given : problems) {
    const Matmul problem = lower(given);
    const auto plan = hopper::make_plan(problem, {.static_weights = true}, hopper::kDefaultSms);
    for (const hopper::KernelSpec& spec : plan.kernels) samples.emplace_back(problem, spec);
  }
  expect_clean_logs(samples);
}

TEST_CASE("A sample of Hopper convolutions compiles cleanly") {
  const auto emit_product = [](const gpu::Product& product, std::string_view views) {
    return gpu::Program{hopper::emit(product.problem, hopper::Family::patch_spec(product), views),
                        {}};
  };
  const hopper::Family family{gpu::architectures().front(), {}, hopper::fitted_card()};
  ProblemSource source(seed());
  std::vector<Sample> samples;
  for (int i = 0; i < 12; ++i) {
    ConvProblem p{.batch = up_to(8),
                  .in_channels = source.any_of({3, 15, 48}),
                  .out_channels = source.any_of({15, 48, 192, 1280}),
                  .transposed = source.one_in(3),
                  .channels_last = source.one_in(2),
                  .type = source.any_of({bf16, f16, tf32, f32}),
                  .bias = source.one_in(2),
                  .gradients = true,
                  .weight_channels_last = i % 2 == 0};
    for (std::uint64_t axes = 1 + source.below(3); axes > 0; --axes) {
      p.kernel.push_back(source.any_of({1, 2, 3, 4, 14}));
      p.size.push_back(p.transposed ? source.any_of({4, 7}) : source.any_of({16, 28, 31}));
    }
    for (const auto& plan :
         gpu::plan_patches(normalise(p), {}, family.card.sms, family.patch_style())) {
      for (auto& x : gpu::emit_pass(gpu::architectures().front(), plan, emit_product)) {
        samples.emplace_back(fmt::format("case {}: {}", i, x.job), std::move(x.source));
      }
    }
  }
  expect_clean_logs(samples);
}

// Where ptxas takes a loop for divergent, it moves each descriptor into uniform registers again,
// which is slow and shows in no log.
TEST_CASE("Main loops keep their descriptors in uniform registers") {
  if (const Component nvrtc = nvrtc_component(); !nvrtc.found) skip(nvrtc.detail);
  const Form form = GENERATE(Form::dense, Form::experts);
  const bool persistent = GENERATE(false, true);
  const Matmul problem = lower({.m = 512,
                                .n = 1024,
                                .k = 768,
                                .a = e4m3,
                                .scaling = Scaling::block,
                                .form = form,
                                .batch = form == Form::dense ? 1 : 8});
  const Options options{.schedule = {.tile = Tile{128, 96, 128},
                                     .cluster = 1,
                                     .split_k = 1,
                                     .persistent = persistent,
                                     .swap = false}};
  const std::string code =
      compile_with_nvrtc(hopper::emit(problem, hopper::list_candidates(problem, options).front()))
          .bytes;

  // An instruction has 16 bytes, and starts with 12 bits of opcode.
  constexpr int kQgmma = 0x9f3, kR2ur = 0x2ca;
  std::string order;
  for (std::size_t i = 0; i + 16 <= code.size(); i += 16) {
    const int opcode = std::uint8_t(code[i]) | (std::uint8_t(code[i + 1]) & 0xf) << 8;
    if (opcode == kQgmma || opcode == kR2ur) order += opcode == kQgmma ? 'M' : 'r';
  }
  INFO(order);
  CHECK(order.find("MMMM") != std::string::npos);
}

TEST_CASE("The quantisers compile cleanly") {
  ProblemSource source(seed());
  std::vector<Sample> samples;
  for (int i = 0; i < 16; ++i) {
    const QuantizerProblem p{.k = source.any_of({1, 100, 7168, 30000, 70001}),
                             .x = source.any_of({f32, bf16, f16}),
                             .q = source.any_of({e4m3, e5m2, int8}),
                             .granularity = static_cast<Granularity>(1 + i % 4),
                             .given_scale = i % 8 == 0};
    for (auto& [kernel, shape] :
         gpu::emit_quantizer(gpu::architectures().front(), p, gpu::plan_quantizer(p))) {
      samples.emplace_back(fmt::format("k {}: {}", p.k, kernel.name), std::move(kernel));
    }
  }
  expect_clean_logs(samples);
}

TEST_CASE("The norms compile cleanly") {
  ProblemSource source(seed());
  std::vector<Sample> samples;
  for (int i = 0; i < 8; ++i) {
    const NormProblem p = random_norm(source);
    for (const bool whole : {true, false}) {
      for (auto& [kernel, shape] :
           gpu::emit_norm(gpu::architectures().front(), p, gpu::plan_norm(p), whole)) {
        samples.emplace_back(describe(p) + ": " + kernel.name, std::move(kernel));
      }
    }
  }
  expect_clean_logs(samples);
}

TEST_CASE("The chains of one row compile cleanly") {
  const Context context({.target = "sm_90a"});
  ProblemSource source(seed());
  std::vector<Sample> samples;
  while (samples.size() < 8) {
    NormProblem norm = random_norm(source);
    norm.m = 1;
    const Problem product{.m = 1,
                          .n = source.any_of({1024, 6144, 28672}),
                          .k = norm.k,
                          .a = norm.y.value(),
                          .scaling = size_of(*norm.y) == 1 ? Scaling::row : Scaling::none};
    if (norm.granularity != granularity_a(product.scaling)) continue;
    const Request request{.problem = ChainProblem{.norm = norm, .product = product}};
    const Emitted last = context.emit_operation(request).back();
    if (last.name != "one row") continue;
    samples.emplace_back(describe(request),
                         gpu::source_of(gpu::architectures().front(), "chain", last.text));
  }
  expect_clean_logs(samples);
}

TEST_CASE("The steps of a layer of experts compile cleanly") {
  MoeProblem p{.m = 1, .picks = 8, .experts = 64, .hidden = 7168, .width = 256, .all_experts = 512};
  p.routing = {Scoring::sigmoid, bf16, true, 8, 4, true, 2.5};
  std::vector<Sample> samples;
  for (const auto& [name, text] : Context({.target = "sm_90a"}).emit_operation({.problem = p})) {
    samples.emplace_back(name, gpu::source_of(gpu::architectures().front(), name, text));
  }
  expect_clean_logs(samples);
}

std::string source_for(const Problem& problem, Schedule schedule) {
  schedule.tile = {128, 128, 64};
  schedule.stages = 4;
  return Context({.target = "sm_90a"}).emit(problem, {.schedule = schedule});
}

TEST_CASE("Layers of different sizes share a kernel") {
  const Schedule schedule{.cluster = 1, .split_k = 1, .persistent = true, .swap = false};
  CHECK(source_for({.m = 4096, .n = 4096, .k = 4096}, schedule) ==
        source_for({.m = up_to(512), .n = 1280, .k = 8192}, schedule));
}

TEST_CASE("The generic Hopper kernel is the same for all sizes") {
  const auto generic = [](std::int64_t n, std::int64_t k) {
    const Matmul problem = lower({.m = up_to(n + k), .n = n, .k = k});
    return hopper::emit(problem, hopper::generic_kernel(problem)).text;
  };
  CHECK(generic(50257, 1176) == generic(1, 3));
}

TEST_CASE("An emitted kernel includes nothing") {
  const std::string text = source_for({.m = 512, .n = 512, .k = 512}, {});
  CHECK(text.find("wgmma.mma_async") != std::string::npos);
  CHECK(text.find("#include") == std::string::npos);
}

}  // namespace
}  // namespace gemmsmith::test
