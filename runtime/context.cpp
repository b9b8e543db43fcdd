#include "gemmsmith/context.h"

#include "compile/builder.h"
#include "conv_state.h"
#include "core/conv_problem.h"
#include "core/describe.h"
#include "core/validate.h"
#include "gemm_state.h"
#include "quantizer_state.h"
#include "targets.h"

namespace gemmsmith {

struct Context::State {
  explicit State(const ContextOptions& options)
      : builder(options), backend(make_backend(options, builder)) {}

  /// Calls one of the back end's functions, which see only valid requests.
  template <class Function>
  auto ask(Function function, const Problem& problem, const Options& options) {
    validate(options);
    const Problem valid = validate(problem);
    const Builder::Purpose purpose(describe(valid));
    return (*backend.*function)(valid, options);
  }

  void build(const std::vector<Source>& sources) { builder.build(sources, backend->compiler()); }

  Builder builder;
  std::unique_ptr<Backend> backend;
};

Context::Context() : Context(ContextOptions{}) {}

Context::Context(const ContextOptions& options) : state_(std::make_shared<State>(options)) {}

Gemm Context::compile(const Problem& problem, const Options& options) const {
  auto launcher = state_->ask(&Backend::compile, problem, options);
  return Gemm(std::make_shared<Gemm::State>(Gemm::State{validate(problem), std::move(launcher)}));
}

void Context::precompile(const Problem& problem, const Options& options) const {
  state_->build(state_->ask(&Backend::sources, problem, options));
}

Conv Context::compile_conv(const ConvProblem& problem, const Options& options) const {
  validate_conv_options(options);
  const Patches patches = normalise(problem);
  const Builder::Purpose purpose(describe(problem));
  auto launcher = state_->backend->compile_patches(patches, options);
  return Conv(std::make_shared<Conv::State>(Conv::State{problem, std::move(launcher)}));
}

void Context::precompile_conv(const ConvProblem& problem, const Options& options) const {
  validate_conv_options(options);
  const Patches patches = normalise(problem);
  const Builder::Purpose purpose(describe(problem));
  state_->build(state_->backend->patch_sources(normalise(problem), options));
}

Quantizer Context::compile_quantizer(const QuantizerProblem& problem,
                                     const Options& options) const {
  validate(problem, options);
  const Builder::Purpose purpose(describe(problem));
  auto launcher = state_->backend->compile_quantizer(problem, options);
  return Quantizer(
      std::make_shared<Quantizer::State>(Quantizer::State{problem, std::move(launcher)}));
}

void Context::precompile_quantizer(const QuantizerProblem& problem, const Options& options) const {
  validate(problem, options);
  const Builder::Purpose purpose(describe(problem));
  state_->build(state_->backend->quantizer_sources(problem, options));
}

std::vector<Kernel> Context::plan(const Problem& problem, const Options& options) const {
  return state_->ask(&Backend::plan, problem, options);
}

std::vector<Kernel> Context::candidates(const Problem& problem, const Options& options) const {
  return state_->ask(&Backend::candidates, problem, options);
}

std::string Context::emit(const Problem& problem, const Options& options) const {
  return state_->ask(&Backend::emit, problem, options);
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
