// The kernel for every GPU but Hopper: all warps load, multiply and store.
// The emitter chooses its Scheduler, Slice, loaders and Epilogue.
#pragma once

#include "mma/epilogue.cuh"
#include "mma/main_loop.cuh"
#include "mma/source_matrix.cuh"

namespace gemmsmith::mma {

template <class Pipeline, class Epilogue>
DEVICE void gemm(const Params& p) {
  int early_steps = kLoadsEarly ? p.early_steps : 0;
  if (early_steps == 0) follow_previous_kernel(p.release_dependents);

  Scheduler scheduler;
  for (Work work; scheduler.next(reread(p), work); early_steps = 0) {
    Pipeline pipeline(reread(p), work, early_steps);
    Atoms<Sum> sums = {};
    main_loop(sums, pipeline, work.steps());
    publish(sums);
    const Params& late = reread(p);
    Epilogue(late, work).store(late, work);
    if constexpr (!kPersistent) return;
    __syncthreads();
  }
}

}  // namespace gemmsmith::mma
