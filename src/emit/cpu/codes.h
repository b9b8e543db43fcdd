// Decodes packed weights to words, with their scales applied.
//
// Codes come out in whatever order is cheapest. A's words are put in the same order, once.
#pragma once

#include <functional>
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
float word_deficit(const Packing& x);

/// Rows that are decoded side by side.
class PackedRows {
 public:
  /// Each of `rows` counts from the first of `tile`, and may lie in a later slab. `spec` outlives
  /// this.
  PackedRows(const KernelSpec& spec, const ir::Value& tile, const ir::Value& slab_stride,
             const ir::Values& rows);

  /// Calls `use` for each vector of the run at `k`, with its first word's offset from `k`, and with
  /// that vector of every row. So few are alive at once.
  void decode(const ir::Value& k, const std::function<void(int, const ir::Values&)>& use) const;

 private:
  struct Row {
    ir::Value codes, scales, zeros;
  };

  [[nodiscard]] Row load_run(const Row& at, const ir::Value& tile, const ir::Value& codes) const;
  [[nodiscard]] ir::Value load_scales(const ir::Value& address) const;
  [[nodiscard]] ir::Value load_groups(ir::Type element, const ir::Value& address) const;
  [[nodiscard]] ir::Value spread(const ir::Value& by_group, int vector) const;
  [[nodiscard]] ir::Value values_of(const Row& run, int vector) const;

  const KernelSpec& spec_;
  Packing packing_;
  PackedForm form_;
  /// Their addresses in the first tile.
  std::vector<Row> rows_;
};

}  // namespace gemmsmith::cpu
