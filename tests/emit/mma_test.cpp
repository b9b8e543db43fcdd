// The kernels of every target but sm_90a, as their real compilers build them.
#include <algorithm>
#include <functional>

#include "compile/amd.h"
#include "compile/nvrtc.h"
#include "compile/spills.h"
#include "emit/mma/emit.h"
#include "ops/conv/gpu_kernels.h"
#include "ops/conv/problem.h"
#include "ops/norm/gpu_kernels.h"
#include "ops/pack/pack.h"
#include "ops/quantize/gpu_kernels.h"
#include "plan/gpu/cards.h"
#include "plan/mma/family.h"
#include "plan/random_problem.h"
#include "support/catch.h"
#include "util/environment.h"
#include "util/parallel.h"
#include "util/process.h"

namespace gemmsmith::test {
namespace {

using gpu::Architecture;

const Architecture& with_compiler(const std::string& target) {
  const Architecture& x = *gpu::find_architecture(target);
  const Component compiler = x.is_amd() ? amd_compiler_component(target) : nvrtc_component();
  if (!compiler.found) skip(compiler.detail);
  return x;
}

bool mentions(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
}

bool is_clean(const Binary& binary) { return !mentions(binary.log, "warning") && !spills(binary); }

std::int64_t setting(const char* name, std::int64_t otherwise) {
  const std::string text = environment(name);
  return text.empty() ? otherwise : std::stoll(text);
}

Problem problem_for(const Architecture& x, ProblemSource& source) {
  Problem p = source.problem();
  while (is_fp8(p.a) && x.fp8 == gpu::Fp8::none) p = source.problem();
  if (is_fp8(p.a) && x.fp8 == gpu::Fp8::fnuz) p.b = p.a = e4m3fnuz;
  return p;
}

ConvProblem random_convolution(ProblemSource& source) {
  const std::int64_t kernel = source.any_of({2, 3, 4, 14});
  return {.batch = up_to(8),
          .in_channels = source.any_of({3, 15, 48}),
          .out_channels = source.any_of({15, 48, 192, 1280}),
          .size = {28, 28},
          .kernel = {kernel, kernel},
          .channels_last = source.one_in(2),
          .type = source.any_of({bf16, f16, tf32, f32}),
          .bias = source.one_in(2),
          .gradients = true};
}

// A `tight` one is from those with the fewest registers to spare.
void add_products(std::vector<Source>& all, const mma::Family& family, ProblemSource& source,
                  const Matmul& problem, bool tight) {
  auto specs = family.candidates(problem);
  std::ranges::sort(specs, std::greater(), &mma::KernelSpec::registers);
  all.push_back(
      mma::emit(problem, specs[source.below(tight ? specs.size() / 6 + 1 : specs.size())]));
}

void add_others(std::vector<Source>& all, const mma::Family& family, ProblemSource& source) {
  const Architecture& x = family.architecture;
  const auto emit_product = [&](const gpu::Product& product, std::string_view views) {
    return gpu::Program{mma::emit(product.problem, family.patch_spec(product), views), {}};
  };
  const auto plans =
      gpu::plan_patches(normalise(random_convolution(source)), {}, x.sms, family.patch_style());
  for (const auto& kernel : gpu::emit_pass(x, plans[source.below(plans.size())], emit_product)) {
    all.push_back(kernel.source);
  }
  const QuantizerProblem p{.k = source.any_of({100, 7168, 70001}),
                           .x = source.any_of({f32, bf16, f16}),
                           .q = source.any_of({e4m3, e5m2, e4m3fnuz, int8}),
                           .granularity = static_cast<Granularity>(1 + source.below(4))};
  all.push_back(gpu::emit_quantizer(x, p, gpu::plan_quantizer(p)).back().source);
  const NormProblem norm = random_norm(source);
  all.push_back(gpu::emit_norm(x, norm, gpu::plan_norm(norm), /*whole=*/true).back().source);
}

void expect_clean_sample(const std::string& target) {
  const Architecture& x = with_compiler(target);
  const mma::Family family{x, {}, gpu::card_of(x.name, x.sms)};
  ProblemSource source(setting("GEMMSMITH_TEST_SEED", 1) * 10000 + x.number, /*mixes=*/false);
  ProblemSource packed = source;
  std::vector<Source> sources{packer::program(x).source};
  for (int i = 0; i < setting("GEMMSMITH_TEST_KERNELS", 4); ++i) {
    add_products(sources, family, source, lower(problem_for(x, source)), i % 2 == 0);
    if (i % 2 == 0)
      add_products(sources, family, packed, lower(packed.packed_problem()), i % 4 == 0);
    if (i % 8 == 0) add_others(sources, family, source);
  }
  std::vector<Binary> binaries(sources.size());
  run_in_parallel(sources.size(), [&](std::size_t i) {
    binaries[i] = x.is_amd() ? compile_for_amd(sources[i]) : compile_with_nvrtc(sources[i]);
  });
  for (std::size_t i = 0; i < sources.size(); ++i) {
    const std::string& text = sources[i].text;
    const std::size_t constants =
        std::min({text.find("---- This kernel"), text.find("---- The pieces"), text.size()});
    INFO(target << " " << sources[i].name << "\n"
                << binaries[i].log << text.substr(constants, 1600));
    CHECK(is_clean(binaries[i]));
  }
}

TEST_CASE("The widest packed problem has a kernel for unaligned operands") {
  const Matmul problem = lower({.m = 35,
                                .n = 256,
                                .k = 128,
                                .a = e4m3,
                                .d = e4m3,
                                .packing = Packing{Code::e4m3, 32, ScaleType::f32},
                                .scaling = Scaling::block_1x128,
                                .epilogue = "silu(gate) * up",
                                .d_scaling = Granularity::block_1x128,
                                .form = Form::strided,
                                .batch = 2});
  const mma::Family family{gpu::architectures().front(), {}, cards().front()};
  CHECK(family.generic(problem).b.rows == 256);
}

TEST_CASE("A sample of kernels for the other NVIDIA chips compiles cleanly") {
  expect_clean_sample(
      GENERATE("sm_80", "sm_86", "sm_87", "sm_89", "sm_90", "sm_100", "sm_110", "sm_120"));
}

TEST_CASE("A sample of kernels for AMD's chips compiles cleanly") {
  expect_clean_sample(GENERATE("gfx90a", "gfx942", "gfx950"));
}

std::string disassemble(const Binary& binary) {
  for (const char* program : {"llvm-objdump-22", "llvm-objdump-21", "llvm-objdump-20"}) {
    const Outcome outcome = run_program({program, "-d", "-"}, binary.bytes);
    if (outcome.failure.empty()) return outcome.output;
  }
  skip("needs llvm-objdump 20 or later");
}

TEST_CASE("Each type compiles cleanly to its MFMA and to 128-bit loads") {
  struct Expected {
    const char* target;
    Type type;
    const char* mfma;
  };
  const auto [target, type, mfma] =
      GENERATE(values<Expected>({{"gfx90a", bf16, "f32_16x16x16bf16_1k"},
                                 {"gfx90a", f16, "f32_16x16x16f16"},
                                 {"gfx90a", int8, "i32_16x16x16i8"},
                                 {"gfx90a", f32, "f32_16x16x4f32"},
                                 {"gfx942", bf16, "f32_16x16x16_bf16"},
                                 {"gfx942", f16, "f32_16x16x16_f16"},
                                 {"gfx942", int8, "i32_16x16x32_i8"},
                                 {"gfx942", f32, "f32_16x16x4_f32"},
                                 {"gfx942", tf32, "f32_16x16x8_xf32"},
                                 {"gfx942", e4m3fnuz, "f32_16x16x32_fp8_fp8"},
                                 {"gfx950", bf16, "f32_16x16x32_bf16"},
                                 {"gfx950", f16, "f32_16x16x32_f16"},
                                 {"gfx950", int8, "i32_16x16x64_i8"},
                                 {"gfx950", tf32, "f32_16x16x4_f32"},
                                 {"gfx950", e4m3, "f32_16x16x32_fp8_fp8"},
                                 {"gfx950", e5m2, "f32_16x16x32_bf8_bf8"}}));
  const Architecture& x = with_compiler(target);
  const Matmul p = lower({.m = 4096, .n = 4096, .k = 4096, .a = type});
  const Binary binary = compile_for_amd(
      mma::emit(p, gpu::make_plan(mma::Family{x, {}, gpu::card_of(x.name, x.sms)}, p).kernels[0]));
  const std::string code = disassemble(binary);
  CAPTURE(target, mfma, binary.compiler);
  CHECK(is_clean(binary));
  CHECK(mentions(code, fmt::format("v_mfma_{} ", mfma)));
  for (const char* wide : {"global_load_dwordx4", "ds_write_b128", "ds_read_b128"})
    CHECK(mentions(code, wide));
  for (const char* other :
       {"global_load_u", "global_load_dword ", "global_load_dwordx2", "flat_load", "scratch_"}) {
    CHECK_FALSE(mentions(code, other));
  }
}

}  // namespace
}  // namespace gemmsmith::test
