// The arguments of one product, checked and with every default resolved.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "core/operand.h"
#include "gemmsmith/gemm.h"

namespace gemmsmith {

/// For `Form::pointers`, `data` is the array of addresses. It is null for an absent operand.
struct View {
  const void* data = nullptr;
  Strides strides{};
};

struct Call {
  /// For `Form::groups`, m is the problem's bound and a to bias are empty. The later views are
  /// arrays of addresses, whose strides follow from the group's sizes.
  std::int64_t m = 0, batch = 0;
  /// The rows that pick the kernel: m, or the caller's hint.
  std::int64_t expected_m = 0;
  Sizes sizes{};
  View a{}, b{}, c{}, d{}, scale_a{}, scale_b{}, bias{}, scale_d{};
  std::array<View, kMaxOperands> operands{};
  const Group* groups = nullptr;
  /// The experts' ends, or the masked products' counts.
  const std::int32_t* rows = nullptr;
  const std::int32_t *gather = nullptr, *scatter = nullptr;
  void* workspace = nullptr;
  /// The previous kernel makes A, and takes less time than loading the weights does.
  bool follows_a_short_step = false;
  /// The kernels before this one sort its rows, and leave memory idle meanwhile.
  bool follows_the_sort = false;
  /// All but A and its scales is older than the previous kernel, and the next kernel reads nothing
  /// early that is any newer.
  bool only_a_is_new = false;
  /// For two products of experts, of which the second takes the first one's D as its A: a zero for
  /// each expert and one more, in which they count so that they can overlap.
  unsigned long long* progress = nullptr;

  [[nodiscard]] const View& view(Role role) const {
    if (role >= Role::named) return operands[named_index(role)];
    return *std::array{&a, &b, &c, &d, &scale_a, &scale_b, &bias, &scale_d}[static_cast<int>(role)];
  }
};

/// Each `Group` has its address, and a launch has none.
constexpr bool is_in_group(const Matmul& p, Role role) {
  return p.addressing == Addressing::records && role <= Role::bias;
}

/// Why `group` is skipped, if it is. An empty group has no fault, whatever its pointers.
std::optional<std::string> find_fault(const Matmul& problem, const Group& group);

/// Calls `visit(role, view)` for each operand. Unrolled, so that most of the work folds away.
template <class Visit>
[[gnu::always_inline]] inline void each_view(const Matmul& p, const Call& call, Visit visit) {
  const auto present = [&](Role role, const View& view) {
    if (view.data != nullptr) visit(role, view);
  };
  present(Role::a, call.a);
  present(Role::b, call.b);
  present(Role::c, call.c);
  present(Role::d, call.d);
  present(Role::scale_a, call.scale_a);
  present(Role::scale_b, call.scale_b);
  present(Role::bias, call.bias);
  present(Role::scale_d, call.scale_d);
  for (std::size_t i = 0; i < p.operands.size(); ++i) present(named_role(i), call.operands[i]);
}

}  // namespace gemmsmith
