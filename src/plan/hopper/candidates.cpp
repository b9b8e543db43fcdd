#include "plan/hopper/candidates.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/matmul.h"
#include "util/fail.h"
#include "util/math.h"

namespace gemmsmith::hopper {
namespace {

struct TileShape {
  int m, n;
  bool swap;
};

// Wide tiles come in every width, to fit M and the number of multiprocessors. Narrow ones may leave
// part of a slab unused: they stream weights, and the tensor cores have time to spare.
std::vector<TileShape> default_shapes() {
  std::vector<TileShape> shapes;
  for (int right = 8; right <= 256; right += 8) {
    for (const int left : {64, 128, 192, 256}) {
      if (left == 192 && !suits_three_consumers(right)) continue;
      shapes.push_back({right, left, true});
      if (right >= 16) shapes.push_back({left, right, false});
    }
  }
  for (const int m : {8, 16, 32, 48, 64, 96, 128}) {
    for (const int n : {16, 24, 32, 40, 48, 56, 80, 96, 112, 160, 192, 224})
      if (n != 192 || !suits_three_consumers(m)) shapes.push_back({m, n, true});
  }
  // A large layer streams fastest in the widest tiles that share it evenly.
  for (const int m : {8, 16, 32}) {
    for (const int n : {144, 176, 208, 232, 240, 248}) shapes.push_back({m, n, true});
  }
  for (const int side : {16, 32}) shapes.push_back({side, side, false});
  return shapes;
}

// It cuts a size that is compiled in into no fewer pieces than the power of two below it does.
bool is_wasteful(int side, int size) {
  const auto rounder = static_cast<int>(std::bit_floor(static_cast<unsigned>(side)));
  return size > 0 && rounder < side && ceil_div(size, rounder) == ceil_div(size, side);
}

std::vector<TileShape> shapes_for(const Matmul& p, const Schedule& schedule) {
  if (const auto& tile = schedule.tile) {
    std::vector<TileShape> shapes;
    for (const bool swap : values(schedule.swap, {false, true}))
      shapes.push_back({tile->m, tile->n, swap});
    return shapes;
  }
  // A tile of twice the problem's size is of no use, but a transposed operand needs one of 64, as
  // do most that are not swapped.
  const bool free =
      is_batch(p) && !p.a.layout.transposed && !p.b.layout.transposed && !schedule.swap;
  const auto oversized = [&](int side, std::int64_t size) {
    return side > (free ? 32 : 64) && side >= 2 * size;
  };
  const Tile fixed = fixed_sizes(p);
  const int least_n = writes_scales(p) ? 2 * kScaleBlock : p.packing ? 2 * PackedForm::kRows : 0;
  const std::int64_t n = std::max<std::int64_t>(p.n, least_n);
  std::vector<TileShape> shapes = default_shapes();
  std::erase_if(shapes, [&](const TileShape& shape) {
    return shape.swap != schedule.swap.value_or(shape.swap) || oversized(shape.m, p.m.max) ||
           oversized(shape.n, n) || is_wasteful(shape.m, fixed.m) || is_wasteful(shape.n, fixed.n);
  });
  return shapes;
}

class Lister {
 public:
  Lister(const Matmul& problem, const Options& options)
      : problem_(problem), options_(options), set_(options.schedule) {}

  std::vector<KernelSpec> list() && {
    for (const TileShape& shape : shapes_for(problem_, set_)) add_modes(shape);
    if (specs_.empty()) fail(Status::unsupported, "{}", closest_.reason);
    return std::move(specs_);
  }

 private:
  void add_modes(const TileShape& shape) {
    const bool on_device = has_own_addresses(problem_);
    // Maps built on the device cost time for each product, which small ones may not repay.
    const bool either = on_device && !set_.device_maps.value_or(false);
    for (const bool tma : either ? values(set_.tma, {true, false}) : values(set_.tma, {true})) {
      for (const int k : depths(shape)) {
        add_clusters({.tile = {shape.m, shape.n, k},
                      .stages = set_.stages.value_or(0),
                      .tma = tma,
                      .swap = shape.swap,
                      .device_maps = set_.device_maps.value_or(tma && on_device)});
      }
    }
  }

  // Deeper stages make fewer trips through the barriers, which only small tiles notice.
  [[nodiscard]] std::vector<int> depths(const TileShape& shape) const {
    if (set_.tile) return {set_.tile->k};
    const int chunk = chunk_elements(problem_);
    // A chunk of packed weights has half a line for each row, and one of A may have two.
    const int rows =
        problem_.packing ? shape.m * problem_.a.bits / 8 + shape.n / 2 : shape.m + shape.n;
    std::vector<int> depths;
    if (rows > 128 || problem_.k <= chunk || set_.stages || set_.split_k) depths.push_back(chunk);
    if (rows <= 256 && problem_.k > chunk) depths.push_back(2 * chunk);
    if (rows <= 128 && problem_.k > 2 * chunk) depths.push_back(4 * chunk);
    return depths;
  }

  [[nodiscard]] std::vector<int> clusters(const Choice& c, Axis axis) const {
    if (set_.cluster) return {*set_.cluster};
    const auto [m, n, k] = c.tile;
    const bool alone = axis == Axis::m ? m >= problem_.m.max || m < 64 : n >= problem_.n || m < 32;
    if (alone || std::max(m, n) < 64) return {1};
    // Four blocks leave some multiprocessors unused, so they must share most of their loads.
    const bool is_plain = is_single(problem_) && !is_mixed(problem_) && !problem_.packing;
    if (is_plain && c.swap && axis == Axis::n && n == 64 && m >= 128) return {1, 2, 4};
    return {1, 2};
  }

  void add_clusters(Choice choice) {
    const std::vector<Axis> axes = values(set_.cluster_axis, {Axis::m, Axis::n});
    for (const Axis axis : axes) {
      choice.cluster_axis = axis;
      for (const int cluster : clusters(choice, axis)) {
        choice.cluster = cluster;
        if (cluster > 1 || axis == axes.front()) add_splits(choice);
      }
    }
  }

  void add_splits(Choice choice) {
    // Blocks that decode do best two to a multiprocessor.
    const std::int64_t enough_blocks = is_mixed(problem_) || problem_.packing ? 264 : 160;
    // One token visits only a few experts, and needs no high tile.
    constexpr std::int64_t kFewPicks = 4;
    const bool may_be_sparse = problem_.ragged == Ragged::m_runs && choice.tile.m == 8;
    const std::int64_t products =
        may_be_sparse ? std::min(problem_.batch.max, kFewPicks) : problem_.batch.max;
    const std::int64_t least_tiles = ceil_div(problem_.n, choice.tile.n) * products *
                                     std::max<std::int64_t>(problem_.m.min / choice.tile.m, 1);
    for (const int split : values(set_.split_k, {1, 2, 3, 4, 6, 8})) {
      if (split > 1 && !set_.split_k && least_tiles * split > enough_blocks) break;
      choice.split_k = split;
      // K is split only when all blocks run at once, so they have no second tile.
      const bool once = split > 1 && options_.max_sms == 0;
      for (const bool persistent :
           once ? values(set_.persistent, {false}) : values(set_.persistent, {true, false})) {
        choice.persistent = persistent;
        add_occupancies(choice);
      }
    }
  }

  void add_occupancies(Choice choice) {
    int previous_stages = 0;
    for (const int blocks : {1, 2, 4}) {
      choice.blocks_wanted = blocks;
      auto spec = make_spec(problem_, options_, choice, closest_);
      if (!spec || spec->blocks_per_sm < blocks || (blocks > 1 && spec->choice.stages < 2)) return;
      const bool by_warps = spec->warps_divide_k();
      // Where warps divide K, a kernel's persistent twin is as good, if it may have fewer stages.
      const bool has_twin = !choice.persistent && choice.split_k == 1 && !set_.persistent;
      if (by_warps && has_twin && !set_.stages) return;
      if (std::exchange(previous_stages, spec->choice.stages) != spec->choice.stages)
        specs_.push_back(std::move(*spec));
      // Several blocks on a multiprocessor hide the ends of tiles, which only short ones notice.
      // Warps that decode pause often, which a second block also hides.
      const bool is_short = problem_.k <= 8 * std::int64_t{chunk_elements(problem_)};
      if (set_.stages || !(is_short || (by_warps && blocks == 1) || problem_.packing)) return;
    }
  }

  const Matmul& problem_;
  const Options& options_;
  const Schedule& set_;
  std::vector<KernelSpec> specs_;
  Refusal closest_;
};

}  // namespace

bool takes(const Matmul& p) {
  const bool in_slabs =
      p.gating != Gating::halves || p.n % (2 * std::int64_t{PackedForm::kRows}) == 0;
  const auto decodes_to_fp8 = [](const Packing& x) {
    return PackedForm(x).bits == 4 && !is_nvfp4(x);
  };
  return !p.packing || (in_slabs && (p.a.bits == 16 || decodes_to_fp8(*p.packing)));
}

std::vector<KernelSpec> list_candidates(const Matmul& problem, const Options& options) {
  if (problem.b.type == e4m3fnuz) {
    fail(Status::unsupported, "b is e4m3fnuz, which sm_90a cannot multiply. Use e4m3.");
  }
  if (problem.d.type == e4m3fnuz) {
    fail(Status::unsupported, "d is e4m3fnuz, which sm_90a does not have. Use e4m3.");
  }
  return Lister(problem, options).list();
}

KernelSpec generic_kernel(const Matmul& problem) {
  Refusal closest;
  const int k = chunk_elements(problem);
  for (const Tile tile :
       {Tile{128, 128, k}, {128, 64, k}, {64, 128, k}, {64, 256, k}, {8, 128, k}, {8, 256, k}}) {
    const Choice choice{.tile = tile, .tma = false, .swap = tile.m < 128, .generic = true};
    if (auto spec = make_spec(problem, {}, choice, closest)) return std::move(*spec);
  }
  fail(Status::unsupported, "{}", closest.reason);
}

}  // namespace gemmsmith::hopper
