#include "ops/definition.h"

#include "gemmsmith/gemm.h"

namespace gemmsmith {
namespace {

Footprint footprint_of(const Definition& definition, const TensorInfo& x) {
  if (x.use == Use::none) return {};
  if (x.passing == Passing::groups) return {sizeof(Group), alignof(Group)};
  if (x.passing != Passing::direct) return {sizeof(void*), alignof(void*)};

  const int size = size_of(x.type);
  const TensorInfo most = definition.tensor(x.slot, {});
  if (most.span() == 0) return {size, size};

  const TensorInfo least = definition.tensor(x.slot, {.m = 1, .batch = 1});
  Footprint footprint{.element_bytes = size, .alignment = size, .linear = true};
  // No size or stride falls as a launch grows. So what is the same at both ends never changes.
  for (int i = 0; i < most.rank; ++i) {
    const TensorInfo::Dimension &small = least.dimensions[i], &large = most.dimensions[i];
    footprint.linear &= small.stride == large.stride;
    if (large.picked == Picked::m) {
      footprint.row_bytes += large.stride * size;
      footprint.most_rows = large.size;
    } else {
      footprint.linear &= large.picked == Picked::none && small.size == large.size;
    }
  }
  footprint.fixed_bytes = least.span() * size - footprint.row_bytes;
  return footprint;
}

}  // namespace

void Definition::add(Slot slot) {
  const TensorInfo& x = slot.tensor;
  const Slots bit = only(slot.tensor.slot = static_cast<int>(slots_.size()));
  if (x.use != Use::none && x.passing != Passing::in_groups) passed_ |= bit;
  if (x.use == Use::none && slot.switch_on.empty()) ignored_ |= bit;
  if (x.use == Use::written) written_ |= bit;
  slots_.push_back(slot);
  footprints_.push_back(footprint_of(*this, x));
}

}  // namespace gemmsmith
