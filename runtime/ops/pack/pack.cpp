// Joins the shards of some layers, and packs them on the host or on a GPU.
#include "ops/pack/pack.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "core/packing.h"
#include "core/validate.h"
#include "ops/pack/formats.h"
#include "util/parallel.h"

namespace gemmsmith::packer {
namespace {

static_assert(kTileRows == PackedForm::kRows && kTileDepth == PackedForm::kDepth);

struct Interval {
  int first, size;
};

Interval part_of(std::string_view field, Shard shard, std::int64_t size) {
  if (shard.rank < 0 || shard.rank >= shard.ranks) {
    reject("{} is rank {} of {}. Count the ranks from 0.", field, shard.rank, shard.ranks);
  }
  if (size % shard.ranks != 0) {
    reject("{} has {} ranks, but the layer has {} {}. Use a number of ranks that divides them.",
           field, shard.ranks, size, field);
  }
  const int part = static_cast<int>(size / shard.ranks);
  return {shard.rank * part, part};
}

// The longest group that lies under one of the checkpoint's scales, on every rank.
int group_of(const Layer& x, Shard inputs) {
  const bool is_fp4 = x.code == Code::e2m1;
  const int usual = !is_fp4 ? kTileDepth : x.scale == ScaleType::e4m3 ? 16 : 32;
  const int least = is_fp4 ? usual : 32, covers = x.source.scale_columns;
  const bool whole_rows = covers == kMaxSize;
  if (!whole_rows && covers % least != 0) {
    fail(Status::unsupported, "a scale covers {} inputs. Use groups of a multiple of {}.", covers,
         least);
  }
  const int part = inputs.ranks > 1 ? part_of("inputs", inputs, x.k).size : 0;
  if (const int multiple = whole_rows ? 8 : least; part % multiple != 0) {
    fail(Status::unsupported,
         "inputs has {} ranks, which leaves each {} of the {}. Use ranks that leave a multiple of "
         "{}.",
         inputs.ranks, part, x.k, multiple);
  }
  return whole_rows ? usual : std::gcd(std::gcd(usual, covers), part);
}

bool lies_along_k(const Source& x) { return x.codes.row > x.codes.column; }

std::string describe(const Layer& x) {
  return fmt::format("{} with {} scales, k {} and {} experts", name(x.code), name(x.scale), x.k,
                     x.experts);
}

class Job {
 public:
  explicit Job(const StoredWeights& weights) : weights_(weights) {
    if (weights.layers.empty()) reject("layers is empty. Pass the tensors of at least one.");
    validate_size("k", weights.k);
    const Config config(weights.config);
    for (const StoredLayer& layer : weights.layers) {
      add(read_layer(layer.tensors, config, weights.k), layer.outputs);
    }
    const std::int64_t bytes = packed_bytes(info_.packing, info_.n, info_.k);
    if (bytes > kMaxSpan / products()) {
      reject("the layers take more than {} bytes. Pack fewer at a time.", kMaxSpan);
    }
    info_.bytes = bytes * products();
  }

  [[nodiscard]] const PackedInfo& info() const { return info_; }

  /// One launch for each layer, with its `band` left to the target. `read` copies from the tensors'
  /// memory to the host's.
  std::vector<Params> launches(void* packed, const auto& read) const {
    if (packed == nullptr || !is_aligned(packed, kPackedAlignment)) {
      reject("packed is at {}. Pass {} bytes at a multiple of {}.", packed, info_.bytes,
             kPackedAlignment);
    }
    std::vector<Params> all;
    for (std::size_t i = 0; i < layers_.size(); ++i) {
      for (const StoredTensor& x : weights_.layers[i].tensors) {
        if (x.data == nullptr) reject("{}, but its data is null. Pass it.", packer::describe(x));
      }
      if (layers_[i].groups != nullptr) require_order(layers_[i], read);
      all.push_back(params(i, all.empty() ? 0 : all.back().to_row + all.back().rows, packed));
    }
    return all;
  }

 private:
  void add(const Layer& x, Shard outputs) {
    if (layers_.empty()) {
      info_ = {.packing = {x.code, kTileDepth, x.scale},
               .k = part_of("inputs", weights_.inputs, x.k).size,
               .experts = x.experts};
    } else if (describe(x) != describe(layers_.front())) {
      reject("layers[{}] is {}, but layers[0] is {}. Pack them apart.", layers_.size(), describe(x),
             describe(layers_.front()));
    }
    info_.packing.group = std::min(info_.packing.group, group_of(x, weights_.inputs));
    info_.packing.zero_points |= x.source.zeros_are != Zeros::none;
    info_.n += part_of("outputs", outputs, x.n).size;
    layers_.push_back(x);
  }

  [[nodiscard]] std::int64_t products() const { return std::max<std::int64_t>(info_.experts, 1); }

  // compressed-tensors fills it with -1 where it is not in use.
  void require_order(const Layer& x, const auto& read) const {
    std::vector<std::int32_t> groups(products() * x.k);
    read(groups.data(), x.groups->data, groups.size() * sizeof(groups[0]));
    if (std::ranges::count(groups, -1) == std::ssize(groups)) return;
    for (std::int64_t i = 0; i < std::ssize(groups); ++i) {
      if (groups[i] == i % x.k / x.source.scale_columns) continue;
      fail(Status::unsupported,
           "{:.200} puts input {} in group {}, so the inputs are reordered, as desc_act or "
           "actorder does. Use a checkpoint without it, or with static groups.",
           x.groups->name, i % x.k, groups[i]);
    }
  }

  [[nodiscard]] Params params(std::size_t i, int to_row, void* packed) const {
    const Layer& x = layers_[i];
    const PackedForm form(info_.packing);
    const Interval rows = part_of("outputs", weights_.layers[i].outputs, x.n);
    const Interval columns = part_of("inputs", weights_.inputs, x.k);
    const int padded = round_up(to_row + rows.size, kTileRows) - to_row;
    const int to_rows = i + 1 == layers_.size() ? padded : rows.size;
    return {.from = x.source,
            .first_row = rows.first,
            .first_k = columns.first,
            .rows = rows.size,
            .k = columns.size,
            .to = static_cast<Byte*>(packed),
            .to_row = to_row,
            .to_rows = to_rows,
            .products = static_cast<int>(products()),
            .chunks = ceil_div(columns.size, kTileDepth),
            .pieces = x.source.is_awq ? 4 * ceil_div(rows.first % 8 + to_rows, 8) : to_rows,
            .band = 0,
            .bits = form.bits,
            .group = info_.packing.group,
            .groups = form.groups,
            .scale_bytes = form.scale_bytes,
            .scales_at = form.scales_at,
            .zeros_at = form.zeros_at,
            .tile_bytes = form.tile_bytes,
            .has_zeros = info_.packing.zero_points,
            .has_overall = form.has_overall,
            .overall_at = form.overall_at(info_.n, info_.k),
            .product_bytes = form.bytes(info_.n, info_.k),
            .first_block = 0};
  }

  const StoredWeights& weights_;
  std::vector<Layer> layers_;
  PackedInfo info_;
};

// A copy of the argument tells the compiler that no store can change it.
void pack_band(Params p, int product, int first) {
  const int end = std::min(first + p.band, p.pieces);
  for (int chunk = 0; chunk < p.chunks; ++chunk) {
    for (int piece = first; piece < end; ++piece) pack_piece(p, product, chunk, piece);
  }
}

}  // namespace

gpu::Program program(const gpu::Architecture& architecture) {
  const std::string entry = "gemmsmith_pack";
  SourceText text = gpu::begin_source(architecture, entry);
  text.include("gpu/pack.cuh");
  return {gpu::source_of(architecture, entry, text.take()), {kThreads}};
}

void pack_with(const gpu::Module& kernel, const StoredWeights& weights, void* packed,
               Stream stream) {
  const Job job(weights);
  const auto read = [&](void* host, const void* device, std::size_t bytes) {
    kernel.read(host, device, bytes, stream);
  };
  for (Params& p : job.launches(packed, read)) {
    p.band = p.from.is_awq ? kThreads : lies_along_k(p.from) ? 16 : 32;
    const std::int64_t blocks = std::int64_t{p.products} * ceil_div(p.pieces, p.band) *
                                ceil_div(p.chunks, kThreads / p.band);
    for (; p.first_block < blocks; p.first_block += gpu::kMaxHipBlocks) {
      kernel.launch(std::min<std::int64_t>(blocks - p.first_block, gpu::kMaxHipBlocks), &p, stream,
                    /*dependent=*/false);
    }
  }
}

}  // namespace gemmsmith::packer

namespace gemmsmith {

PackedInfo inspect(const StoredWeights& weights) { return packer::Job(weights).info(); }

void pack(const StoredWeights& weights, void* packed) {
  const auto read = [](void* to, const void* from, std::size_t bytes) {
    std::memcpy(to, from, bytes);
  };
  for (packer::Params& p : packer::Job(weights).launches(packed, read)) {
    // Longer runs suit a CPU's prefetcher.
    p.band = packer::lies_along_k(p.from) ? 64 : 512;
    const std::size_t tasks = ceil_div(p.pieces, p.band);
    const auto task = [&](std::size_t i) {
      packer::pack_band(p, static_cast<int>(i / tasks), static_cast<int>(i % tasks) * p.band);
    };
    run_in_parallel(p.products * tasks, task);
  }
}

}  // namespace gemmsmith
