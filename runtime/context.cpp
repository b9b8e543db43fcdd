#include "gemmsmith/context.h"

#include "compile/builder.h"
#include "conv_state.h"
#include "core/conv_problem.h"
#include "core/validate.h"
#include "format/manifest.h"
#include "format/request.h"
#include "gemm_state.h"
#include "gemmsmith/error.h"
#include "gemmsmith/fields.h"
#include "precompile.h"
#include "quantizer_state.h"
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

  /// Calls a function of the tuning, which sees only valid requests.
  auto ask(auto function, const Problem& problem, const Options& options) {
    validate(options);
    const Problem valid = validate(problem);
    const Builder::Purpose purpose(describe(valid));
    return (tuning.*function)(valid, options);
  }

  /// `request` is validated.
  [[nodiscard]] std::vector<Source> sources(const Request& request) const {
    if (const auto* gemm = std::get_if<Problem>(&request.problem)) {
      return tuning.sources(*gemm, request.options);
    }
    if (const auto* conv = std::get_if<ConvProblem>(&request.problem)) {
      return backend->patch_sources(normalise(*conv), request.options);
    }
    return backend->quantizer_sources(std::get<QuantizerProblem>(request.problem), request.options);
  }

  void precompile(const Request& request) {
    const Request valid = validated(request);
    const Builder::Purpose purpose(describe(valid));
    gemmsmith::precompile(sources(valid), builder, backend->compiler());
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
};

Context::Context() : Context(ContextOptions{}) {}

Context::Context(const ContextOptions& options) : state_(std::make_shared<State>(options)) {}

Gemm Context::compile(const Problem& problem, const Options& options) const {
  auto launcher = state_->ask(&Tuning::compile, problem, options);
  state_->note({.problem = problem, .options = options});
  return Gemm(std::make_shared<Gemm::State>(Gemm::State{lower(problem), std::move(launcher)}));
}

void Context::precompile(const Problem& problem, const Options& options) const {
  state_->precompile({.problem = problem, .options = options});
}

Conv Context::compile_conv(const ConvProblem& problem, const Options& options) const {
  validate_conv_options(options);
  const Patches patches = normalise(problem);
  const Builder::Purpose purpose(describe(problem));
  auto launcher = state_->backend->compile_patches(patches, options);
  state_->note({.problem = problem, .options = options});
  return Conv(std::make_shared<Conv::State>(Conv::State{problem, std::move(launcher)}));
}

void Context::precompile_conv(const ConvProblem& problem, const Options& options) const {
  state_->precompile({.problem = problem, .options = options});
}

Quantizer Context::compile_quantizer(const QuantizerProblem& problem,
                                     const Options& options) const {
  validate(problem, options);
  const Builder::Purpose purpose(describe(problem));
  auto launcher = state_->backend->compile_quantizer(problem, options);
  state_->note({.problem = problem, .options = options});
  return Quantizer(
      std::make_shared<Quantizer::State>(Quantizer::State{problem, std::move(launcher)}));
}

void Context::precompile_quantizer(const QuantizerProblem& problem, const Options& options) const {
  state_->precompile({.problem = problem, .options = options});
}

Precompiled Context::precompile_all(std::span<const Request> requests,
                                    const PrecompileOptions& options) const {
  const auto sources = [this](const Request& x) { return state_->sources(validated(x)); };
  return gemmsmith::precompile_all(requests, options, sources, state_->builder,
                                   state_->backend->compiler());
}

std::filesystem::path Context::store_tuning(const Problem& problem, const Options& options,
                                            std::span<const Winner> winners) const {
  validate(options);
  return state_->tuning.store(validate(problem), options, winners);
}

std::vector<Kernel> Context::plan(const Problem& problem, const Options& options) const {
  return state_->ask(&Tuning::plan, problem, options);
}

std::vector<Kernel> Context::candidates(const Problem& problem, const Options& options) const {
  validate(options);
  return state_->backend->candidates(lower(problem), options);
}

std::string Context::emit(const Problem& problem, const Options& options) const {
  return state_->ask(&Tuning::emit, problem, options);
}

std::string Context::target() const { return state_->backend->target(); }

Counters Context::counters() const { return state_->builder.counters(); }

std::vector<Component> Context::components() const {
  std::vector<Component> components = target_components();
  for (Component& cache : state_->builder.cache_components())
    components.push_back(std::move(cache));
  return components;
}

std::string_view version() { return GEMMSMITH_VERSION; }

}  // namespace gemmsmith
