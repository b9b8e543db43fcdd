#include "bench/peers.h"

#include <functional>

namespace gemmsmith::bench {
namespace {

using Peer = std::function<Contender(const Inputs&)>;

Problem product_alone(const Problem& p) {
  Problem plain = p;
  plain.epilogue.clear();
  plain.operands.clear();
  plain.gating = Gating::none;
  plain.d_scaling = Granularity::none;
  plain.alpha = 1;
  plain.beta = 0;
  plain.bias.reset();
  plain.c_layout = plain.d_layout = plain.bias_layout = plain.scale_d_layout = {};
  if (size_of(p.d.value()) == 1) plain.d.reset();
  return validate(plain);
}

// No peer takes an expression, so each does less work than we do, and says so.
Contender enter(const Peer& peer, const Inputs& inputs) {
  const Problem& p = inputs->problem();
  Contender contender = peer(inputs);
  if (p.epilogue.empty() && !is_fp8(p.d.value())) return contender;
  contender.variants = [peer, inputs] {
    std::vector<Variant> variants =
        peer(restated(inputs, product_alone(inputs->problem()))).variants();
    for (Variant& variant : variants) variant.note += ", without the epilogue";
    return variants;
  };
  return contender;
}

}  // namespace

std::vector<Contender> peers(const Inputs& inputs, const Options& options) {
  if (!std::holds_alternative<Problem>(inputs->workload().any_problem())) return {};
  const Problem& p = inputs->problem();
  if (p.packing) return {};
  if (!inputs->workload().device().is_gpu()) {
    std::vector all{
        enter([=](const Inputs& x) { return openblas(x, options.max_threads); }, inputs)};
    if (p.form == Form::dense && p.a == p.b && !is_fp8(p.a)) {
      all.push_back(enter([=](const Inputs& x) { return onednn(x, options); }, inputs));
    }
    return all;
  }
  if (p.form == Form::dense) return {enter(cublaslt, inputs)};
  if (p.form == Form::strided && p.inner_batch == 1) {
    return {enter(cublaslt, inputs), enter(cublas, inputs)};
  }
  return {enter(cublas, inputs)};
}

}  // namespace gemmsmith::bench
