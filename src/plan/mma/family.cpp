#include "plan/mma/family.h"

#include <utility>

#include "core/matmul.h"
#include "util/fail.h"
#include "util/math.h"

namespace gemmsmith::mma {
namespace {

void require_type(const Architecture& gpu, Type type) {
  if (!is_fp8(type) || (gpu.fp8 != Fp8::none && (type == e4m3fnuz) == (gpu.fp8 == Fp8::fnuz)))
    return;
  fail(Status::unsupported, "a is {}, which {} cannot multiply. {}", name(type), gpu.name,
       gpu.fp8 == Fp8::none   ? "Use int8 or bf16."
       : gpu.fp8 == Fp8::fnuz ? "Use e4m3fnuz, into which convert_to_fnuz turns e4m3."
                              : "Use e4m3.");
}

void refuse_hoppers_means(const Architecture& gpu, const Schedule& set) {
  const auto refuse = [&](bool asked, std::string_view what, std::string_view remedy) {
    if (asked)
      fail(Status::unsupported, "{}, but {} does not have that. {}", what, gpu.name, remedy);
  };
  refuse(set.tma.value_or(false), "tma is on", "Turn it off, or use sm_90a.");
  refuse(set.device_maps.value_or(false), "device_maps is on", "Turn it off, or use sm_90a.");
  refuse(set.cluster.value_or(1) > 1, "cluster is above 1", "Use cluster 1, or sm_90a.");
  refuse(!set.swap.value_or(true), "swap is off", "Leave it unset: B always takes the wide side.");
}

class Lister {
 public:
  Lister(const Family& family, const Matmul& problem)
      : family_(family), problem_(problem), set_(family.options.schedule) {}

  std::vector<KernelSpec> list() && {
    if (set_.tile) {
      add_splits(set_.tile->m, set_.tile->n);
    } else {
      add_tiles();
    }
    if (specs_.empty()) fail(Status::unsupported, "{}", closest_.reason);
    // One stage cannot be filled while it is read, so it is only for when nothing else fits.
    const auto single = [](const KernelSpec& spec) { return spec.choice.stages == 1; };
    if (!std::ranges::all_of(specs_, single)) std::erase_if(specs_, single);
    return std::move(specs_);
  }

 private:
  void add_tiles() {
    // A tile of twice the problem's size is of no use.
    const auto oversized = [](int side, std::int64_t size) {
      return side > 16 && side >= 2 * size;
    };
    const std::int64_t width =
        std::max<std::int64_t>(problem_.n, writes_scales(problem_) ? 256 : 0);
    for (const int m : {8, 16, 32, 48, 64, 96, 128, 160, 192, 256}) {
      for (const int n : {16, 32, 48, 64, 96, 128, 160, 192, 256}) {
        if (!oversized(m, problem_.m.max) && !oversized(n, width)) add_splits(m, n);
      }
    }
  }

  // Small tiles need deep stages, and teams to give the multiprocessor enough warps.
  void add_splits(int m, int n) {
    constexpr int kMostStageRows = 512;
    const int chunk = chunk_elements(problem_);
    for (const int split : values(set_.split_k, {1, 2, 4, 8})) {
      if (set_.tile) {
        add_occupancies({.tile = *set_.tile, .split_k = split});
        continue;
      }
      for (const int own : {1, 2, 4}) {
        // ptxas spills if it may widen one chunk while another is multiplied.
        if (own > 1 && is_widened_by_ptxas(family_.architecture, problem_)) break;
        // A chunk of packed weights is as deep as two of their type.
        if (own > 2 && problem_.packing) break;
        const int chunks = own * split;
        const bool least = own == 1 && (split == 1 || set_.split_k);
        if (least || (chunks * (m + n) <= kMostStageRows && chunks * chunk < 2 * problem_.k)) {
          add_occupancies({.tile = {m, n, chunks * chunk}, .split_k = split});
        }
      }
    }
  }

  void add_occupancies(Choice choice) {
    choice.stages = set_.stages.value_or(0);
    for (const bool persistent : values(set_.persistent, {false, true})) {
      choice.persistent = persistent;
      int previous_stages = 0;
      for (const int blocks : {1, 2, 3}) {
        choice.blocks_wanted = blocks;
        const auto spec =
            make_spec(family_.architecture, problem_, family_.options, choice, closest_);
        if (!spec || spec->blocks_per_sm < blocks) continue;
        if (std::exchange(previous_stages, spec->choice.stages) != spec->choice.stages) {
          specs_.push_back(*spec);
        }
      }
    }
  }

  const Family& family_;
  const Matmul& problem_;
  const Schedule& set_;
  std::vector<KernelSpec> specs_;
  Refusal closest_;
};

KernelSpec first_that_fits(const Architecture& gpu, const Matmul& problem, Choice choice,
                           std::initializer_list<std::pair<int, int>> tiles,
                           const Product* product) {
  Refusal closest;
  for (const auto& [m, n] : tiles) {
    choice.tile = {m, n, chunk_elements(problem)};
    if (auto spec = make_spec(gpu, problem, {}, choice, closest, product)) return *spec;
  }
  fail(Status::unsupported, "{}", closest.reason);
}

}  // namespace

std::vector<KernelSpec> Family::candidates(const Matmul& problem) const {
  if (is_mixed(problem)) {
    fail(Status::unsupported,
         "a is {} and b is {}, which only sm_90a and the cpu can mix. Pack B, or quantise A.",
         name(problem.a.type), name(problem.b.type));
  }
  if (!problem.packing) require_type(architecture, problem.a.type);
  refuse_hoppers_means(architecture, options.schedule);
  return Lister(*this, problem).list();
}

KernelSpec Family::generic(const Matmul& problem) const {
  const Choice choice{.blocks_wanted = 2, .persistent = true, .generic = true};
  return first_that_fits(architecture, problem, choice, {{64, 64}, {32, 128}, {16, 256}, {8, 256}},
                         nullptr);
}

std::string Family::explain(const Spec& s) {
  const auto way = [&](const Side& side) {
    return !side.by_granules() ? std::string("element by element")
           : s.runs_ahead && !side.transposed
               ? fmt::format("by cp.async of {} B", side.granule)
               : fmt::format("through registers, {} B at a time", side.granule);
  };
  return fmt::format("Its warps lie {} by {} by {} over M, N and K. A comes {} and B {}.",
                     s.warps_m, s.warps_n, s.choice.split_k, way(s.a), way(s.b));
}

PatchStyle Family::patch_style() const {
  return {.tile = [*this](const Product& product) { return patch_spec(product).choice.tile; },
          .blocks_per_sm = 2};
}

// These are bound by memory, and several blocks on a multiprocessor hide each other's waits.
KernelSpec Family::patch_spec(const Product& product) const {
  const std::int64_t n = std::max<std::int64_t>(product.problem.n, 1);
  const int wide = static_cast<int>(round_up(ceil_div(n, ceil_div(n, 128)), n > 64 ? 32 : kAtomN));
  const int narrow = std::min(wide, 64);
  const Choice choice{.stages = architecture.is_amd() ? 2 : 3, .persistent = true};
  return first_that_fits(architecture, product.problem, choice,
                         {{n > 128 ? 128 : 64, wide}, {64, wide}, {64, narrow}, {32, 32}},
                         &product);
}

}  // namespace gemmsmith::mma
