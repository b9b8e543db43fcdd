#include "gemmsmith/context.h"

#include <atomic>

#include "compile/builder.h"
#include "core/validate.h"
#include "cpu/launcher.h"
#include "format/manifest.h"
#include "gemmsmith/error.h"
#include "gemmsmith/fields.h"
#include "ops/pack/pack.h"
#include "ops/parts.h"
#include "precompile.h"
#include "targets.h"
#include "tuning.h"
#include "util/environment.h"

namespace gemmsmith {

struct Context::State {
  explicit State(const ContextOptions& options)
      : builder(options),
        backend(make_backend(options, builder)),
        tuning(options, *backend, builder),
        manifest(path_or_variable(options.record, "GEMMSMITH_RECORD")) {}

  /// Calls `use` with the parts of an operation.
  auto with_parts(const Signature& signature, const auto& use) {
    const Builder::Purpose purpose(describe(signature.request()));
    return std::invoke(use, Parts(signature.definition(), *backend, tuning, builder));
  }

  /// To find it by its source again would take longer than packing a layer does.
  const gpu::Module& packer_of(gpu::GpuBackend& gpu) {
    if (packer == nullptr) {
      const Builder::Purpose purpose("packing weights");
      packer = gpu.load({packer::program(gpu.architecture())}).front();
    }
    return *packer;
  }

  /// A server must not stop for the sake of its record.
  void note(const Request& request) {
    try {
      if (!manifest.empty()) record(manifest, request);
    } catch (const Error& error) {
      builder.warn_once("record", fmt::format("Problems go unrecorded: {}", error.what()));
    }
  }

  Builder builder;
  std::unique_ptr<Backend> backend;
  const Tuning tuning;
  const std::filesystem::path manifest;
  std::atomic<const gpu::Module*> packer = nullptr;
};

Context::Context() : Context(ContextOptions{}) {}

Context::Context(const ContextOptions& options) : state_(std::make_shared<State>(options)) {}

Operation Context::compile_operation(const Request& request) const {
  const Signature signature(request);
  Operation operation(signature, state_->with_parts(signature, &Parts::load));
  state_->note(request);
  return operation;
}

void Context::precompile_operation(const Request& request) const {
  state_->with_parts(Signature(request), [this](const Parts& parts) {
    gemmsmith::precompile(parts.sources(), state_->builder, state_->backend->compiler());
  });
}

Gemm Context::compile(const Problem& problem, const Options& options) const {
  return Gemm(compile_operation({"", problem, options}));
}

void Context::precompile(const Problem& problem, const Options& options) const {
  precompile_operation({"", problem, options});
}

Conv Context::compile_conv(const ConvProblem& problem, const Options& options) const {
  return Conv(compile_operation({"", problem, options}));
}

void Context::precompile_conv(const ConvProblem& problem, const Options& options) const {
  precompile_operation({"", problem, options});
}

Quantizer Context::compile_quantizer(const QuantizerProblem& problem,
                                     const Options& options) const {
  return Quantizer(compile_operation({"", problem, options}));
}

void Context::precompile_quantizer(const QuantizerProblem& problem, const Options& options) const {
  precompile_operation({"", problem, options});
}

Norm Context::compile_norm(const NormProblem& problem, const Options& options) const {
  return Norm(compile_operation({"", problem, options}));
}

void Context::precompile_norm(const NormProblem& problem, const Options& options) const {
  precompile_operation({"", problem, options});
}

Chain Context::compile_chain(const ChainProblem& problem, const Options& options) const {
  return Chain(compile_operation({"", problem, options}));
}

void Context::precompile_chain(const ChainProblem& problem, const Options& options) const {
  precompile_operation({"", problem, options});
}

Moe Context::compile_moe(const MoeProblem& problem, const Options& options) const {
  return Moe(compile_operation({"", problem, options}));
}

void Context::precompile_moe(const MoeProblem& problem, const Options& options) const {
  precompile_operation({"", problem, options});
}

void Context::pack(const StoredWeights& weights, void* packed, Stream stream) const {
  if (gpu::GpuBackend* gpu = state_->backend->gpu()) {
    return packer::pack_with(state_->packer_of(*gpu), weights, packed, stream);
  }
  cpu::require_no_stream(stream);
  gemmsmith::pack(weights, packed);
}

Precompiled Context::precompile_all(std::span<const Request> requests,
                                    const PrecompileOptions& options) const {
  const auto sources = [this](const Request& x) {
    return state_->with_parts(Signature(x), &Parts::sources);
  };
  return gemmsmith::precompile_all(requests, options, sources, state_->builder,
                                   state_->backend->compiler());
}

std::filesystem::path Context::store_tuning(const Problem& problem, const Options& options,
                                            std::span<const Winner> winners) const {
  validate(options);
  return state_->tuning.store(validate(problem), options, winners);
}

std::vector<Kernel> Context::plan(const Problem& problem, const Options& options) const {
  return plan_operation({"", problem, options});
}

std::vector<Kernel> Context::candidates(const Problem& problem, const Options& options) const {
  validate(options);
  return state_->backend->candidates(lower(problem), options);
}

std::string Context::emit(const Problem& problem, const Options& options) const {
  return emit_operation({"", problem, options}).front().text;
}

std::vector<Kernel> Context::plan_operation(const Request& request) const {
  return state_->with_parts(Signature(request), &Parts::plan);
}

std::vector<Emitted> Context::emit_operation(const Request& request) const {
  return state_->with_parts(Signature(request), &Parts::emit);
}

std::vector<Request> Context::products(const Request& request) const {
  return state_->with_parts(Signature(request), &Parts::products);
}

std::string Context::target() const { return state_->backend->target(); }

Counters Context::counters() const { return state_->builder.counters(); }

std::vector<Component> Context::components() const {
  std::vector<Component> components = target_components();
  for (Component& cache : state_->builder.cache_components())
    components.push_back(std::move(cache));
  return components;
}

std::vector<CachePaths> cache_paths(const ContextOptions& options) {
  std::vector<CachePaths> paths;
  for (const Location& x : CacheSettings(options).locations) {
    if (!x.root.empty()) paths.push_back({x.root, x.folder(), x.tuning_file()});
  }
  return paths;
}

std::string_view version() { return GEMMSMITH_VERSION; }

}  // namespace gemmsmith
