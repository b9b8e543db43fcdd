#include "ops/checks.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <span>

#include "util/fail.h"
#include "util/math.h"
#include "util/region.h"

namespace gemmsmith {
namespace {

using Dimension = TensorInfo::Dimension;

template <class Visit>
void each_slot(Slots slots, const Visit& visit) {
  for (; slots != 0; slots &= slots - 1) visit(std::countr_zero(slots));
}

// Leaves out the dimensions of size 1, whose strides mean nothing.
TensorInfo squeezed(TensorInfo x) {
  const auto rest =
      std::ranges::remove(std::span(x.dimensions.data(), x.rank), 1, &Dimension::size);
  x.rank -= static_cast<int>(rest.size());
  return x;
}

// With the dimensions in the order in which they lie in memory, the innermost first.
TensorInfo as_stored(const TensorInfo& tensor) {
  TensorInfo x = squeezed(tensor);
  for (auto rest = std::span(x.dimensions.data(), x.rank); !rest.empty(); rest = rest.subspan(1)) {
    std::swap(rest.front(), *std::ranges::min_element(rest, {}, &Dimension::stride));
  }
  return x;
}

// Of one product as it lies in memory, such as "f32 [16, 56]".
std::string shape_of(TensorInfo x) {
  for (int i = 0; i < x.batch_rank; ++i) x.dimensions[i].size = 1;
  const TensorInfo stored = as_stored(x);
  std::vector<std::int64_t> sizes;
  for (const Dimension& dimension : stored.shape()) sizes.insert(sizes.begin(), dimension.size);
  if (sizes.empty()) sizes = {1};
  return fmt::format("{} {}", name(x.type), sizes);
}

class Checker {
 public:
  Checker(const Definition& definition, const LaunchArgs& args)
      : definition_(definition), args_(args), needs_(definition.needs(args)) {}

  bool check(std::size_t workspace_bytes) {
    refuse_unused();
    if (needs_.tensors == 0) return false;
    each_slot(needs_.tensors, [&](int slot) { take(slot); });
    if (workspace_bytes > 0) take_workspace(workspace_bytes);
    each_slot(needs_.tensors & definition_.written(), [&](int slot) { keep_apart(slot); });
    if (workspace_bytes > 0) keep_apart(kWorkspace);
    return true;
  }

 private:
  static constexpr int kWorkspace = kMaxTensors;

  [[nodiscard]] TensorInfo tensor(int slot) const { return definition_.tensor(slot, args_.sizes); }
  [[nodiscard]] const void* data(int slot) const {
    return slot == kWorkspace ? args_.workspace : args_.tensors[slot];
  }

  // The owner of a pointer that the problem does not use expects it to take effect.
  void refuse_unused() const {
    Slots given = 0;
#pragma GCC unroll kMaxTensors
    for (int slot = 0; slot < kMaxTensors; ++slot) given |= data(slot) != nullptr ? only(slot) : 0;
    const Slots unused = given & ~(definition_.passed() | definition_.ignored());
    if (unused != 0) reject_unused(std::countr_zero(unused));
  }

  [[noreturn, gnu::noinline]] void reject_unused(int slot) const {
    const std::vector<Slot>& slots = definition_.slots();
    if (slot >= std::ssize(slots)) {
      reject("tensors[{}] is given, but the operation has {} slots. Leave it null.", slot,
             slots.size());
    }
    reject("{} is given, but the problem does not use it. Leave it null, or set {}.",
           slots[slot].tensor.name, slots[slot].switch_on);
  }

  void take(int slot) {
    const Footprint& x = definition_.footprint(slot);
    bytes_[slot] = x.linear ? x.fixed_bytes + args_.sizes.m.value_or(x.most_rows) * x.row_bytes
                            : elements(slot) * x.element_bytes;
    if (data(slot) == nullptr && (bytes_[slot] > 0 || is_indirect(slot))) reject_null(slot);
    if (!is_aligned(data(slot), x.alignment)) reject_misaligned(slot);
    each_slot(definition_.slots()[slot].may_be, [&](int result) {
      if (data(slot) == data(result)) check_in_place(slot, result);
    });
  }

  [[nodiscard]] bool is_indirect(int slot) const {
    return definition_.slots()[slot].tensor.passing == Passing::addresses;
  }

  [[nodiscard]] std::int64_t elements(int slot) const {
    const std::int64_t span = definition_.span(slot, args_.sizes);
    return is_indirect(slot) && span > 0 ? needs_.addresses : span;
  }

  [[noreturn, gnu::noinline]] void reject_misaligned(int slot) const {
    reject("{} is at {}, which is not aligned to its {}-byte elements.", tensor(slot).name,
           data(slot), definition_.footprint(slot).alignment);
  }

  [[noreturn, gnu::noinline]] void reject_null(int slot) const {
    const TensorInfo x = tensor(slot);
    if (const std::string why = definition_.why_needed(x.slot, args_); !why.empty()) {
      reject("{} is null, but {}", x.name, why);
    }
    reject("{} is null. Pass {}{}{}.", x.name, is_indirect(slot) ? "an array of pointers to " : "",
           shape_of(x), x.batch_rank > 0 ? " for each product" : "");
  }

  // Otherwise one thread would overwrite what another has yet to read.
  [[gnu::noinline]] void check_in_place(int slot, int result_slot) const {
    const TensorInfo x = tensor(slot), result = tensor(result_slot);
    const auto same = [](const Dimension& i, const Dimension& j) {
      return i.size == j.size && i.stride == j.stride;
    };
    if (x.type == result.type &&
        std::ranges::equal(squeezed(x).shape(), squeezed(result).shape(), same)) {
      return;
    }
    reject(
        "{0} is {1} itself, but {0}_layout and {1}_layout, or their types or shapes, differ. Give "
        "both the same strides, or give {0} its own memory.",
        x.name, result.name);
  }

  void take_workspace(std::size_t bytes) {
    if (args_.workspace == nullptr) {
      reject("workspace is null, but this operation needs one. Pass {} bytes of device memory.",
             bytes);
    }
    if (const int alignment = definition_.workspace_alignment();
        !is_aligned(args_.workspace, alignment)) {
      reject("workspace is at {}. Align it to {} bytes.", args_.workspace, alignment);
    }
    bytes_[kWorkspace] = static_cast<std::int64_t>(bytes);
  }

  // Regions are made only for the spans that meet.
  void keep_apart(int written) const {
    each_slot(needs_.tensors & ~only(written), [&](int other) {
      if (!spans_meet(data(written), bytes_[written], data(other), bytes_[other])) return;
      const bool may_be = (definition_.slots()[other].may_be & only(written)) != 0;
      if (may_be && data(other) == data(written)) return;
      require_apart(written, other);
    });
  }

  [[gnu::noinline]] void require_apart(int written, int other) const {
    const Region x = region(written), y = region(other);
    if (!certainly_overlap(x, y)) return;
    reject(
        "{0} overlaps {1}: they are at {2} and {3}, and span {4} and {5} bytes. A launch writes "
        "{0}, so give it memory of its own.",
        x.name, y.name, x.data, y.data, x.span(), y.span());
  }

  // Two arrays of addresses that share an entry put two operands in one place.
  [[nodiscard]] Region region(int slot) const {
    if (slot == kWorkspace) return {"workspace", data(slot), bytes_[slot]};
    const TensorInfo x = as_stored(tensor(slot));
    if (x.passing != Passing::direct) return {x.name, data(slot), bytes_[slot]};
    const std::int64_t size = size_of(x.type);
    Region region{x.name, data(slot), size};
    for (std::size_t axes = 0; const Dimension& dimension : x.shape()) {
      if (dimension.stride * size == region.length || dimension.size == 0) {
        region.length *= dimension.size;
      } else {
        region.axes.at(axes++) = {dimension.size, dimension.stride * size};
      }
    }
    return region;
  }

  const Definition& definition_;
  const LaunchArgs& args_;
  Definition::Needs needs_;
  // From each pointer to the end of what it points at. Only what has been taken is set.
  std::array<std::int64_t, kMaxTensors + 1> bytes_;
};

}  // namespace

bool check_arguments(const Definition& definition, const LaunchArgs& args,
                     std::size_t workspace_bytes) {
  return Checker(definition, args).check(workspace_bytes);
}

std::int64_t size_within(std::string_view field, Range range, std::optional<std::int64_t> given) {
  if (!given && range.min != range.max) {
    reject(
        "{} is not given, and the problem leaves it open from {} to {}. Set it in the arguments.",
        field, range.min, range.max);
  }
  const std::int64_t value = given.value_or(range.max);
  if (value < range.min || value > range.max) {
    reject("{} is {}, but the problem was compiled for {} to {}. Compile it with a wider range.",
           field, value, range.min, range.max);
  }
  return value;
}

}  // namespace gemmsmith
