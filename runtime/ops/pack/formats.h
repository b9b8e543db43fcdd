// Each checkpoint format, lowered to one description.
#pragma once

#include <cstdint>
#include <span>

#include "ops/pack/config.h"
#include "ops/pack/tensors.h"

namespace gemmsmith::packer {

struct Layer {
  Code code = Code::int4;
  ScaleType scale = ScaleType::bf16;
  std::int64_t experts = 0, n = 0, k = 0;
  Source source{};
  /// The group of each input, if that is stored. Only packing can see whether it is in order.
  const StoredTensor* groups = nullptr;
};

/// `k` is 0 unless it is known. Throws `Error` if the tensors are no layer of a known format.
Layer read_layer(std::span<const StoredTensor> tensors, const Config& config, std::int64_t k);

}  // namespace gemmsmith::packer
