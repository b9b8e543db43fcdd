// Decodes packed weights to words, with their scales applied.
//
// Codes come out in whatever order is cheapest. A's words are put in the same order, once.
#pragma once

#include <vector>

#include "emit/cpu/ir.h"
#include "plan/cpu/spec.h"

namespace gemmsmith::cpu {

/// A run is what one vector of 4-bit codes decodes to. A chunk is a whole number of runs.
constexpr int kRunVectors = 8;
inline int run_depth(const KernelSpec& spec) { return kRunVectors * spec.isa.lanes; }

/// The element of a chunk that is its word `i`.
int element_of_word(const KernelSpec& spec, int i);

/// Words are this many times too small, as those of FP8 are.
float word_deficit(const Packing& packing);

class PackedRow {
 public:
  /// `row` counts from the first of `tile`, and may lie in a later slab. `spec` outlives this.
  PackedRow(const KernelSpec& spec, const ir::Value& tile, const ir::Value& slab_stride,
            const ir::Value& row);

  /// The vectors of the run at `k`.
  [[nodiscard]] ir::Values decode(const ir::Value& k) const;

 private:
  [[nodiscard]] ir::Value load_scales(const ir::Value& address) const;
  [[nodiscard]] ir::Value load_groups(ir::Type element, const ir::Value& address) const;
  [[nodiscard]] ir::Value spread(const ir::Value& by_group, int vector) const;
  [[nodiscard]] ir::Value decode_int4(const ir::Value& codes, const ir::Value& zeros,
                                      int vector) const;
  [[nodiscard]] ir::Value decode_e2m1(const ir::Value& codes, int vector) const;

  const KernelSpec& spec_;
  Packing packing_;
  PackedForm form_;
  /// In the first tile.
  ir::Value codes_, scales_, zeros_;
};

/// For each vector of the run at `k`, that of every row.
std::vector<ir::Values> decode_runs(const std::vector<PackedRow>& rows, const ir::Value& k);

}  // namespace gemmsmith::cpu
