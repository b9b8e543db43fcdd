// Hopper's barriers, bulk copies and warpgroup synchronisation.
#pragma once

#include "gpu/elements.cuh"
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

/// Counts towards a barrier of `sync_threads`, without waiting at it.
DEVICE void arrive_at(int barrier, int count) {
  asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "r"(count) : "memory");
}

/// Orders this thread's reads and writes of shared memory before those of TMA and the tensor cores.
DEVICE void fence_async_proxy() { PTX("fence.proxy.async.shared::cta;"); }

/// Returns when the previous kernel has ended and its writes are visible.
DEVICE void wait_for_previous_kernel() { PTX("griddepcontrol.wait;"); }

/// Makes the thread's later loads see what kernels that have already ended wrote, whatever L1 held.
DEVICE void see_ended_kernels() { PTX("fence.acq_rel.gpu;"); }

/// Where a box starts. A tensor has rank 2, or 4 with the batch outermost. A gated B has rank 5:
/// K, the rows of a run, gate and up, the runs, and the batch.
struct Corner {
  int x, y, inner, outer;
};

// `head` and `tail` enclose the tensor and the corner, which are operands 0 to 4.
#define TMA_OF_RANK(rank, corner, verb, head, tail, ...)                                          \
  if constexpr (kRank == rank)                                                                    \
  asm volatile("cp.async.bulk." verb "." #rank "d" head "[%0, {" corner "}]" tail ";" ::"l"(map), \
               "r"(at.x), "r"(at.y), "r"(at.inner), "r"(at.outer), __VA_ARGS__                    \
               : "memory")
#define TMA(...)                                 \
  TMA_OF_RANK(2, "%1, %2", __VA_ARGS__);         \
  TMA_OF_RANK(4, "%1, %2, %3, %4", __VA_ARGS__); \
  TMA_OF_RANK(5, "%1, 0, 0, %2, %4", __VA_ARGS__)

/// With `kMulticast`, the box lands and is announced in each block of the mask `blocks`.
template <int kRank, bool kMulticast>
DEVICE void tma_load(u32 to, const TensorMap* map, Corner at, Barrier full, u16 blocks,
                     u64 policy) {
#define TMA_LOAD(multicast, mask)                                                                \
  TMA("tensor",                                                                                  \
      ".shared::cluster.global.mbarrier::complete_tx::bytes" multicast ".L2::cache_hint [%5], ", \
      ", [%6]" mask ", %8", "r"(to), "r"(full.address), "h"(blocks), "l"(policy))
  if constexpr (kMulticast) {
    TMA_LOAD(".multicast::cluster", ", %7");
  } else {
    TMA_LOAD("", "");
  }
}

/// The same for `bytes` in a row, which need no map. All three are multiples of 16.
DEVICE void bulk_load(u32 to, const void* from, int bytes, Barrier full, u64 policy) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], "
      "[%1], %2, [%3], %4;" ::"r"(to),
      "l"(from), "r"(bytes), "r"(full.address), "l"(policy)
      : "memory");
}

DEVICE void bulk_prefetch(const void* from, int bytes, u64 policy) {
  asm volatile("cp.async.bulk.prefetch.L2.global.L2::cache_hint [%0], %1, %2;" ::"l"(from),
               "r"(bytes), "l"(policy)
               : "memory");
}

template <int kRank>
DEVICE void tma_prefetch(const TensorMap* map, Corner at, u64 policy) {
  TMA("prefetch.tensor", ".L2.global.L2::cache_hint ", ", %5", "l"(policy));
}

template <int kRank>
DEVICE void tma_store(u32 from, const TensorMap* map, Corner at) {
  TMA("tensor", ".global.shared::cta.bulk_group ", ", [%5]", "r"(from));
}

/// Stores only the first `lines` of a box, through a map from `encode_cutting`.
DEVICE void tma_store_cut(u32 from, const TensorMap* map, Corner at, int lines) {
  asm volatile(
      "cp.async.bulk.tensor.5d.global.shared::cta.bulk_group [%0, {%1, %2, %3, %4, %5}], [%6];" ::
          "l"(map),
      "r"(at.x), "r"(kCutLines - lines), "r"(at.y + lines), "r"(at.inner), "r"(at.outer), "r"(from)
      : "memory");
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

template <bool kTranspose>
DEVICE void load_matrices(u32 (&words)[4], u32 row) {
#define LDMATRIX(form)                                                                    \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])           \
               : "r"(row)                                                                 \
               : "memory")
  if constexpr (kTranspose) {
    LDMATRIX(".trans");
  } else {
    LDMATRIX("");
  }
}

/// Of an 8 by 8 matrix of 16-bit elements, in which four lanes hold each row.
DEVICE u32 transposed(u32 pair) {
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
  return pair;
}

/// Returns when all but this thread's latest `kPending` groups of stores have left shared memory.
template <int kPending>
DEVICE void wait_for_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(kPending) : "memory");
}

DEVICE void prefetch(const TensorMap* map) { asm volatile("prefetch.tensormap [%0];" ::"l"(map)); }

}  // namespace gemmsmith::hopper
