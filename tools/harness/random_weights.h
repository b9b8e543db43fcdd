// Random quantised weights. They reach a product as a checkpoint's tensors, through the library's
// packing, and the reference never sees the packed form.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "gemmsmith/weights.h"
#include "harness/elements.h"
#include "harness/random.h"

namespace gemmsmith::harness {

/// One matrix in the tensors of compressed-tensors.
struct StoredMatrix {
  /// It points into this.
  [[nodiscard]] StoredWeights weights() const;

  Packing packing;
  std::int64_t n = 0, k = 0;
  Bytes codes, scales, zeros, overall;
};

/// It holds nothing: each group is drawn again when it is asked for.
class RandomWeights {
 public:
  RandomWeights(const Packing& packing, Random random) : packing_(packing), key_(random.next()) {}

  [[nodiscard]] StoredMatrix stored(std::int64_t n, std::int64_t k) const;
  /// `first_k` starts a group.
  void read(std::int64_t row, std::int64_t first_k, std::span<double> values) const;

 private:
  struct Group;
  [[nodiscard]] Group group(std::int64_t row, std::int64_t index) const;
  [[nodiscard]] float overall() const;

  Packing packing_;
  std::uint64_t key_;
};

/// A `Draw` for a packed B.
void fill_packed(const Problem& problem, std::span<std::byte> packed, Random random);

}  // namespace gemmsmith::harness
