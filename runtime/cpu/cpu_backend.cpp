#include "cpu/cpu_backend.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include "cpu/jit.h"
#include "cpu/launcher.h"
#include "cpu/patch_launcher.h"
#include "cpu/quantizer_launcher.h"
#include "emit/cpu/emit.h"
#include "gemmsmith/error.h"
#include "plan/cpu/planner.h"

namespace gemmsmith::cpu {
namespace {

Source source_of(const KernelSpec& spec, const Machine& machine) {
  const Matmul& p = spec.problem;
  return {.name = fmt::format("cpu_{}_{}_{}", spec.path == Path::packed ? "packed" : "streamed",
                              name(p.a.type), name(p.d.type)),
          .text = emit(spec),
          .architecture = architecture_for(machine),
          .options = {}};
}

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(Builder& builder) : builder_(builder), machine_(host_machine()) {}

  [[nodiscard]] std::string target() const override { return "cpu"; }
  [[nodiscard]] Chip chip() const override {
    // The list of features comes last.
    const std::string architecture = architecture_for(machine_);
    return {architecture.substr(0, architecture.rfind(' '))};
  }
  [[nodiscard]] Compiler compiler() const override { return compile_with_llvm; }

  std::unique_ptr<Launcher> compile(const Matmul& problem, const Options& options) override {
    const auto kernels = cpu::plan(problem, options, machine_);
    return make_launcher(kernels, builder_.build(sources_of(kernels), compile_with_llvm),
                         thread_limit(options, machine_));
  }

  std::vector<Source> sources(const Matmul& problem, const Options& options) override {
    return sources_of(cpu::plan(problem, options, machine_));
  }

  std::vector<Kernel> plan(const Matmul& problem, const Options& options) override {
    return describe_all(cpu::plan(problem, options, machine_), options);
  }

  std::vector<Kernel> candidates(const Matmul& problem, const Options& options) override {
    return describe_all(cpu::candidates(problem, options, machine_), options);
  }

  std::string emit(const Matmul& problem, const Options& options) override {
    return cpu::emit(cpu::plan(problem, options, machine_).back().spec);
  }

  std::unique_ptr<PatchLauncher> compile_patches(const Patches& patches,
                                                 const Options& options) override {
    const auto compile_gemm = [this](const PlannedGemm& x) {
      return compile(x.problem, x.options);
    };
    return make_patch_launcher(patches, plan_passes(patches, options), compile_gemm,
                               thread_limit(options, machine_));
  }

  std::vector<Source> patch_sources(const Patches& patches, const Options& options) override {
    std::vector<Source> all;
    const auto add = [&](const PlannedGemm& x) {
      std::ranges::move(sources(x.problem, x.options), std::back_inserter(all));
    };
    for (const PassPlan& pass : plan_passes(patches, options)) {
      add(pass.block);
      if (pass.merge) add(*pass.merge);
    }
    return all;
  }

  std::unique_ptr<QuantizerLauncher> compile_quantizer(const QuantizerProblem& problem,
                                                       const Options& options) override {
    const auto binaries = builder_.build(quantizer_sources(problem, options), compile_with_llvm);
    return make_quantizer_launcher(problem, binaries.front(), thread_limit(options, machine_));
  }

  std::vector<Source> quantizer_sources(const QuantizerProblem& p,
                                        const Options& options) override {
    refuse_gpu_fields(options);
    return {{.name = fmt::format("cpu_quantizer_{}_{}", name(p.x), name(p.q)),
             .text = emit_quantizer(machine_.isa, p.x, p.q),
             .architecture = architecture_for(machine_),
             .options = {}}};
  }

 private:
  [[nodiscard]] std::vector<Source> sources_of(const std::vector<PlannedKernel>& kernels) const {
    std::vector<Source> sources;
    sources.reserve(kernels.size());
    for (const PlannedKernel& kernel : kernels) {
      sources.push_back(source_of(kernel.spec, machine_));
    }
    return sources;
  }

  [[nodiscard]] std::vector<Kernel> describe_all(const std::vector<PlannedKernel>& kernels,
                                                 const Options& options) const {
    std::vector<Kernel> described;
    described.reserve(kernels.size());
    for (const PlannedKernel& kernel : kernels) {
      described.push_back(describe(kernel, options, machine_));
    }
    return described;
  }

  Builder& builder_;
  Machine machine_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(Builder& builder) {
  return std::make_unique<CpuBackend>(builder);
}

Component cpu_component() {
  try {
    const Machine machine = host_machine();
    return {"cpu", true,
            fmt::format("{} vectors, {} core{}, {} KiB of L2", machine.isa.name, machine.cores,
                        machine.cores == 1 ? "" : "s", machine.l2_bytes >> 10)};
  } catch (const Error& error) {
    return {"cpu", false, error.what()};
  }
}

}  // namespace gemmsmith::cpu
