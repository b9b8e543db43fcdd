#include "cpu/cpu_backend.h"

#include <fmt/format.h>

#include "cpu/jit.h"
#include "cpu/launcher.h"
#include "emit/cpu/emit.h"
#include "gemmsmith/error.h"
#include "plan/cpu/planner.h"

namespace gemmsmith::cpu {
namespace {

Source source_of(const KernelSpec& spec, const Machine& machine) {
  const Matmul& p = spec.problem;
  const char* path = spec.path == Path::packed ? "packed" : "streamed";
  return source_for(machine, fmt::format("cpu_{}_{}_{}", path, name(p.a.type), name(p.d.type)),
                    emit(spec));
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
  void check(const Options& options) const override { refuse_gpu_fields(options); }
  [[nodiscard]] const Machine* cpu() const override { return &machine_; }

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
