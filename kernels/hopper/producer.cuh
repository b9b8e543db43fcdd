// The warps that fill the ring.
#pragma once

#include "hopper/block_scales.cuh"
#include "hopper/device_map.cuh"
#include "hopper/load_inputs.cuh"
#include "hopper/load_tma.cuh"
#include "hopper/progress.cuh"

namespace gemmsmith::hopper {

template <class Side>
constexpr bool kThreadsMayLoad = !kHostLocates<Side> && Side::kLoad != Load::device_map;

/// Brings one operand in, by TMA or by threads.
template <class Side>
class Loader {
  using Element = typename Side::Element;

 public:
  static DEVICE void prefetch_maps(const Params& p) {
    if constexpr (Side::kLoad == Load::host_map) {
      if (p.edge_rows[kId] < matrix_rows(p)) prefetch(&p.maps[kId]);
      if (p.edge_rows[kId] > 0) prefetch(&p.edge_maps[kId]);
    }
  }

  DEVICE void start_tile(const Params& p, const Work& work, bool leads) {
    if constexpr (Side::kInStrips) {
      mapped_rows_ = ceil_div(max(work.rows<Side>(), 0), Side::kRowStep) * Side::kRowStep;
      map_ = mapped_rows_ < Side::kRows ? &p.edge_maps[kId] : &p.maps[kId];
    } else if constexpr (Side::kLoad == Load::host_map) {
      // TMA takes longer to fill a row with zeros than to load one. A row left stale does no harm,
      // as nothing that comes of it is stored.
      const int rest = matrix_rows(p) - work.origin[kId];
      const bool at_edge = rest <= p.edge_rows[kId];
      map_ = at_edge ? &p.edge_maps[kId] : &p.maps[kId];
      mapped_rows_ = rest <= 0 ? 0 : at_edge ? p.edge_rows[kId] : Side::kRows;
    } else {
      threads_.start_tile(p, work);
      if (work.product != product_) start_product(p, work, leads);
    }
  }

  /// The bytes that TMA announces for one stage.
  DEVICE int announced_bytes() const { return kChunks * Side::kBoxes * mapped_rows_ * 128; }

  template <Into kInto = Into::stage>
  DEVICE void load(const Params& p, const Work& work, int step, const Ring& ring,
                   bool leads) const {
    if (Side::kLoad != Load::aligned && Side::kLoad != Load::unaligned && mapped_rows_ > 0) {
      if (leads && elect()) load_by_tma<Side, kInto>(p, map_, mapped_rows_, work, step, ring);
    } else if constexpr (kThreadsMayLoad<Side>) {
      threads_.load(p, matrix_, work, step, ring);
    }
  }

  DEVICE const ThreadLoader<Side>& threads() const { return threads_; }

 private:
  static constexpr TensorId kId = Side::kId;

  static DEVICE int matrix_rows(const Params& p) { return kId == kA ? p.m : p.n; }

  DEVICE void start_product(const Params& p, const Work& work, bool leads) {
    product_ = work.product;
    matrix_ = locate<kId, const Element>(p, work);
    if constexpr (Side::kLoad == Load::device_map || Side::kLoad == Load::device_map_if_aligned) {
      const i64 stride = (Side::kTransposed ? matrix_.column : matrix_.row) * i64{sizeof(Element)};
      const bool mapped =
          !kThreadsMayLoad<Side> || (work.k > 0 && is_aligned(matrix_.data, stride, 16));
      mapped_rows_ = mapped ? Side::kRows : 0;
      if (!mapped) return;
      // A map is overwritten only after the ring has gone round, so no load still uses it.
      if (++slot_ == kMapSlots) slot_ = 0;
      TensorMap* map = p.workspace + (blockIdx.x * kMapSlots + slot_) * 2 + kId;
      if (leads) build_map<Side>(map, matrix_, work);
      map_ = map;
    }
  }

  const TensorMap* map_ = nullptr;
  /// The rows of each tile that TMA brings in.
  int mapped_rows_ = 0;
  Matrix<const Element> matrix_{};
  ThreadLoader<Side> threads_;
  int product_ = -1, slot_ = 0;
};

/// An expert's tile may have fewer steps than are worth loading early.
constexpr bool kEarlyStepsSpanTiles = kMayLookAhead && kInputStages == 0;

/// Starts on static weights while the previous kernel drains, and returns the steps so loaded.
DEVICE int load_weights_early(const Params& p, bool leads) {
  if (!kHostLocates<B> || kPicked || (Scheduler::kReadsMemory && !looks_ahead(p))) return 0;
  if (follows_progress(p)) return 0;
  Scheduler scheduler;
  Ring ring;
  Loader<B> b;
  int loaded = 0;
  for (Work work; scheduler.next(p, work);) {
    const int steps = min(p.early_steps - loaded, work.steps());
    b.start_tile(p, work, leads);
#pragma unroll 1
    for (int i = 0; i < steps; ++i, ring.advance()) {
      b.load(p, work, work.first_step() + i, ring, leads);
      if (kMakesA && elect()) ring.full().arrive_and_expect(b.announced_bytes());
    }
    loaded += steps;
    if (!kEarlyStepsSpanTiles || loaded == p.early_steps) break;
  }
  return loaded;
}

/// Memory idles while tokens are routed and sorted. So each block guesses that every expert will
/// get one row of tiles, and prefetches the tile that it would then start on. Some block soon needs
/// it, unless its expert gets no token.
DEVICE void prefetch_likely_weights(const Params& p, bool leads) {
  if constexpr (kLikelySteps > 0) {
    const int index = blockIdx.x / kCluster, across = ceil_div(p.n, B::kRows * A::kSharers);
    if (!p.guesses || index / across >= p.products) return;
    Work work{.product = index / across, .end = {0, p.n}, .k = p.k};
    work.place({0, index % across}, 0);
    Loader<B> b;
    b.start_tile(p, work, leads);
#pragma unroll 1
    for (int i = 0; i < min(kLikelySteps, work.steps()); ++i)
      b.template load<Into::l2>(p, work, work.first_step() + i, Ring(), leads);
  }
}

/// The tables may yet change, but L2 would see that too. They are the first link of a chain of
/// loads.
DEVICE void prefetch_tables(const Params& p) {
  if constexpr (kAddressing == Addressing::pointers) {
    Work work;
    if (lane() > kBias || !p.tensors[lane()].data || !Scheduler().next(p, work)) return;
    prefetch_to_l2(static_cast<const void* const*>(p.tensors[lane()].data) + work.product);
  } else if constexpr (kAddressing == Addressing::records) {
    if (lane() < p.products) prefetch_to_l2(p.groups + lane());
  }
}

/// Where no tile needs memory to be found, the first is ready to load when the previous kernel
/// ends. Without A, though, the early steps are already whole.
constexpr bool kWaitsLate =
    !kMakesA && !Scheduler::kReadsMemory && kHostLocates<A> && kHostLocates<B>;

DEVICE void produce(const Params& p) {
  const bool leads = warp() == kConsumerWarps;
  if (looks_ahead(p)) see_ended_kernels();
  int early_steps = load_weights_early(p, leads);
  prefetch_likely_weights(p, leads);
  prefetch_tables(p);
  if (waiting(p) != Waiting::before_loading) {
    see_ended_kernels();
  } else if (!kWaitsLate && !looks_ahead(p)) {
    wait_for_previous_kernel();
  }

  bool waits = kWaitsLate || (looks_ahead(p) && !kMakesA && !follows_progress(p));
  Ring ring;
  Loader<A> a;
  Loader<B> b;
  Scheduler scheduler;
  Tickets tickets;
  for (Work work; scheduler.next(p, work);) {
    if (follows_progress(p)) wait_for_expert(p, work.product);
    a.start_tile(p, work, leads);
    b.start_tile(p, work, leads);
    ring.start_scales(work);
    const int steps = work.steps();
#pragma unroll 1
    for (int i = 0; i < steps; ++i, ring.advance()) {
      if (kMakesA && i < early_steps) continue;
      const int step = work.first_step() + i;
      if (i == steps - 1) tickets.draw(p, scheduler);
      ring.wait_until_empty();
      if (waits) wait_for_previous_kernel();
      waits = false;
      if (i >= early_steps) b.load(p, work, step, ring, leads);
      if (!kMakesA) a.load(p, work, step, ring, leads);
      const bool scales_due = kBlockScaled && i * kChunks % kScaleRun == 0;
      const auto load_run = [&](int lead) {
        const int first = step * kChunks, left = (steps - i) * kChunks;
        if constexpr (kScaleMaps == 0 && !kMakesA) load_scales(p, work, first, left, lead, ring, a);
        if constexpr (B::kLoad != Load::tiles) load_scales(p, work, first, left, lead, ring, b);
      };
      int bytes = (kMakesA ? 0 : a.announced_bytes()) + b.announced_bytes();
      if (leads) bytes += map_scales(p, work, step * kChunks, i == 0, ring);
      if (scales_due && (kScaleLead == 0 || i == 0)) load_run(0);
      if (scales_due || kThreadsMayLoad<A> || kThreadsMayLoad<B>) ring.full().track_copies();
      __syncwarp();
      if (elect()) ring.full().arrive_and_expect(leads ? bytes : 0);
      if (kScaleLead > 0 && (i + kScaleLead) % kScaleRun == 0) load_run(kScaleLead);
      if (leads) prefetch_inputs(p, work, i, steps);
    }
    load_inputs(p, work, ring, leads);
    early_steps = kEarlyStepsSpanTiles ? early_steps - steps : 0;
  }
  // The block must stay until its multicast group has stopped signalling it.
  if constexpr (kMulticast > 1) {
#pragma unroll 1
    for (int stage = 0; stage < kStages; ++stage, ring.advance()) ring.wait_until_empty();
  }
}

}  // namespace gemmsmith::hopper
