// The kernel: producers fill a ring of stages, and consumer warpgroups multiply and store.
// The emitter chooses its Scheduler, multiply, main_loop and Store, and any Makers.
#pragma once

#include "hopper/epilogue.cuh"
#include "hopper/main_loop.cuh"
#include "hopper/output_scales.cuh"
#include "hopper/split_k.cuh"

namespace gemmsmith::hopper {

template <class Epilogue, class OutputScales>
DEVICE void consume(const Params& p) {
  // The next kernel is released only now, so that what it reads early is at least two kernels old.
  // One that looks ahead has a next kernel that asks less.
  bool followed = waiting(p) != Waiting::after_a_tile;
  if (looks_ahead(p)) {
    if (p.release_dependents) release_next_kernel();
    see_ended_kernels();
  } else if (followed) {
    follow_previous_kernel(p.release_dependents);
  }

  const Consumer self;
  Ring ring;
  Scheduler scheduler;
  SplitK split;
  Store store;
  Tickets tickets;
  bool has_row = !kMakesA;
  for (Work work; scheduler.next(p, work);) {
    if (looks_ahead(p) && !follows_progress(p)) wait_for_previous_kernel();
    if (!has_row) wait_for_row();
    has_row = true;
    ring.start_scales(work);
    // A warpgroup whose rows lie past the end leaves the tensor cores to the other one.
    if (kSkipsIdleSlabs && self.slab_row(0) >= work.rows<Left>()) {
      skip_tile(ring, work.steps());
      continue;
    }
    Sums sums;
    Epilogue epilogue;
    OutputScales scales;
    if constexpr (kMakesA) ring.seek_row(work.first_step());
    prefetch_destination(p, work);
    store.start_tile(p, work, self);
    split.start_tile(self);
    const auto fetch_inputs = [&]() INLINED {
      epilogue.start_tile(p, work, self);
      scales.start_tile(p, work);
    };
    if constexpr (kOpensAtOnce) {
      main_loop(sums, self, ring, work, [&]() INLINED {
        store.flush(p, self);
        fetch_inputs();
      });
    } else {
      fetch_inputs();
      main_loop(sums, self, ring, work, [&]() INLINED { store.advance(p, self); });
      store.flush(p, self);
    }
    split.reduce(sums, self);
    epilogue.end_tile(self, ring);
    const auto result = [&](Place at)
                            INLINED { return epilogue.result(p, work, self, ring, sums, at); };
    const auto owns = [&](int quad) { return split.owns(self, quad); };
    store.take(p, work, self, scales.apply(p, work, self, result, owns), owns);
    epilogue.release_inputs(self, ring);
    report_progress(p, work, self);
    tickets.take(p, scheduler);
    if (!followed) follow_previous_kernel(p.release_dependents);
    followed = true;
    // Or else ptxas sees a loop that may diverge, and keeps no descriptor in a uniform register.
    if constexpr (!kPersistent && !kPicked) break;
  }
  store.finish(p, self);
  // Whoever waits for this kernel also waits for the one before.
  if (looks_ahead(p) && blockIdx.x == gridDim.x - 1) wait_for_previous_kernel();
}

template <class Epilogue, class OutputScales, class Makers = void>
DEVICE void gemm(const Params& p) {
  if (warp() == kConsumerWarps && elect()) {
    Loader<B>::prefetch_maps(p);
    if (!kMakesA) Loader<A>::prefetch_maps(p);
    unrolled<kScaleMaps>([&](int map) { prefetch(&p.scale_maps[map]); });
    Ring::init();
    SplitK::init();
    if (kZerosAt > 0) *shared_at<uint4>(kZerosAt) = {};
    if constexpr (kCluster > 1) PTX("fence.mbarrier_init.release.cluster;");
    fence_async_proxy();
    Store::prefetch_maps(p);
  }
  __syncthreads();
  // No block may touch a peer before that peer has set up its barriers.
  if constexpr (kCluster > 1) PTX("barrier.cluster.arrive.relaxed.aligned;");

  if (warp() < kConsumerWarps) {
    if constexpr (kConsumerRegisters > 0) {
      asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kConsumerRegisters));
    }
    if constexpr (kCluster > 1) PTX("barrier.cluster.wait.aligned;");
    consume<Epilogue, OutputScales>(p);
  } else {
    if constexpr (kConsumerRegisters > 0) {
      asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kProducerRegisters));
    }
    if constexpr (kMulticast > 1) PTX("barrier.cluster.wait.aligned;");
    if (warp() < kConsumerWarps + kProducerWarps) {
      produce(p);
    } else if constexpr (kMakesA) {
      Makers::run(p);
    }
    if constexpr (kMulticast == 1 && kSplit > 1) PTX("barrier.cluster.wait.aligned;");
  }
}

}  // namespace gemmsmith::hopper
