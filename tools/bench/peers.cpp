#include "bench/peers.h"

namespace gemmsmith::bench {

std::vector<Contender> peers(const Inputs& inputs, int cpu_threads) {
  const Problem& p = inputs->problem();
  if (!inputs->workload().device().is_gpu()) return {openblas(inputs, cpu_threads)};
  if (p.form == Form::dense) return {cublaslt(inputs)};
  if (p.form == Form::strided && p.inner_batch == 1) return {cublaslt(inputs), cublas(inputs)};
  return {cublas(inputs)};
}

}  // namespace gemmsmith::bench
