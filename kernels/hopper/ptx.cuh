// Hopper's barriers, bulk copies and warpgroup synchronisation.
#pragma once

#include "cuda/basics.cuh"
#include "hopper/params.h"

namespace gemmsmith::hopper {

/// True in one lane of a converged warp.
DEVICE bool elect() {
  u32 elected;
  asm volatile("{.reg .pred p; elect.sync _|p, -1; selp.u32 %0, 1, 0, p;}" : "=r"(elected));
  return elected;
}

/// The same place in the shared memory of another block of the cluster.
DEVICE u32 in_block(u32 address, int rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

/// A phase ends when all arrivals, and all bytes that they announced, have come.
struct Barrier {
  u32 address;

  DEVICE void init(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals)
                 : "memory");
  }
  DEVICE void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
  }
  DEVICE void arrive_in(int rank) const {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(in_block(address, rank))
                 : "memory");
  }
  DEVICE void arrive_and_expect(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }
  /// Holds the phase open until this thread's `copy_async` calls have landed.
  DEVICE void track_copies() const {
    asm volatile("cp.async.mbarrier.arrive.shared::cta.b64 [%0];" ::"r"(address) : "memory");
  }
  DEVICE bool test(int parity) const {
    u32 ended;
    asm volatile(
        "{.reg .pred p; mbarrier.test_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, "
        "p;}"
        : "=r"(ended)
        : "r"(address), "r"(parity)
        : "memory");
    return ended;
  }
  DEVICE void wait(int parity) const {
    asm volatile(
        "{.reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1;"
        " @!p bra again;}" ::"r"(address),
        "r"(parity)
        : "memory");
  }
};

/// Orders ordinary writes to shared memory before reads by TMA or the tensor cores.
DEVICE void fence_async_proxy() { PTX("fence.proxy.async.shared::cta;"); }

/// Returns when the previous kernel has ended and its writes are visible.
DEVICE void wait_for_previous_kernel() { PTX("griddepcontrol.wait;"); }

/// Where a box starts in a tensor of rank 2, or of rank 4 with the batch outermost.
struct Corner {
  int x, y, inner, outer;
};

#define TMA_LOAD(rank, multicast)                                                               \
  "cp.async.bulk.tensor." rank ".shared::cluster.global.mbarrier::complete_tx::bytes" multicast \
  ".L2::cache_hint [%0], "
#define TMA_LOAD_OPERANDS                                                                     \
  ::"r"(to), "l"(map), "r"(at.x), "r"(at.y), "r"(at.inner), "r"(at.outer), "r"(full.address), \
      "h"(blocks), "l"(policy) : "memory"

/// With `kMulticast`, the box lands and is announced in each block of the mask `blocks`.
template <int kRank, bool kMulticast>
DEVICE void tma_load(u32 to, const TensorMap* map, Corner at, Barrier full, u16 blocks,
                     u64 policy) {
  if constexpr (kRank == 2 && !kMulticast) {
    asm volatile(TMA_LOAD("2d", "") "[%1, {%2, %3}], [%6], %8;" TMA_LOAD_OPERANDS);
  } else if constexpr (kRank == 2) {
    asm volatile(
        TMA_LOAD("2d", ".multicast::cluster") "[%1, {%2, %3}], [%6], %7, %8;" TMA_LOAD_OPERANDS);
  } else if constexpr (!kMulticast) {
    asm volatile(TMA_LOAD("4d", "") "[%1, {%2, %3, %4, %5}], [%6], %8;" TMA_LOAD_OPERANDS);
  } else {
    asm volatile(TMA_LOAD(
        "4d", ".multicast::cluster") "[%1, {%2, %3, %4, %5}], [%6], %7, %8;" TMA_LOAD_OPERANDS);
  }
}

#define TMA_STORE(rank, corner)                                                            \
  asm volatile("cp.async.bulk.tensor." rank ".global.shared::cta.bulk_group [%1, {" corner \
               "}], [%0];" ::"r"(from),                                                    \
               "l"(map), "r"(at.x), "r"(at.y), "r"(at.inner), "r"(at.outer)                \
               : "memory")

template <int kRank>
DEVICE void tma_store(u32 from, const TensorMap* map, Corner at) {
  if constexpr (kRank == 2) {
    TMA_STORE("2d", "%2, %3");
  } else {
    TMA_STORE("4d", "%2, %3, %4, %5");
  }
}

/// Stores four 8 by 8 matrices of 16-bit elements. Each lane names one row of them.
template <bool kTranspose>
DEVICE void store_matrices(u32 row, const u32* words) {
#define STMATRIX(form)                                                    \
  asm volatile("stmatrix.sync.aligned.m8n8.x4" form                       \
               ".shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row),          \
               "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]) \
               : "memory")
  if constexpr (kTranspose) {
    STMATRIX(".trans");
  } else {
    STMATRIX("");
  }
}

/// Returns when all but this thread's latest `kPending` groups of stores have left shared memory.
template <int kPending>
DEVICE void wait_for_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(kPending) : "memory");
}

DEVICE void prefetch(const TensorMap* map) { asm volatile("prefetch.tensormap [%0];" ::"l"(map)); }

}  // namespace gemmsmith::hopper
