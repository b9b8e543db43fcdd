// Which groups of `Form::groups` get computed. Device schedulers apply the same rule.
#include <fmt/format.h>

#include <array>
#include <tuple>

#include "core/call.h"
#include "util/math.h"

namespace gemmsmith {

std::optional<std::string> find_fault(const Matmul& p, const Group& g) {
  if (g.m < 0 || g.n < 0 || g.k < 0 || g.m > p.m.max || g.n > p.n || g.k > p.k) {
    return fmt::format(
        "m, n and k are {}, {} and {}. Keep them from 0 to the problem's {}, {} and {}.", g.m, g.n,
        g.k, p.m.max, p.n, p.k);
  }
  if (is_gated(p) && g.n % 2 != 0) return fmt::format("n is {}. A gated B has pairs of rows.", g.n);
  if (g.m == 0 || g.n == 0) return std::nullopt;

  const auto operands =
      std::to_array<std::tuple<Role, const void*, std::int64_t>>({{Role::a, g.a, g.a_stride},
                                                                  {Role::b, g.b, g.b_stride},
                                                                  {Role::c, g.c, g.c_stride},
                                                                  {Role::d, g.d, g.d_stride},
                                                                  {Role::scale_a, g.scale_a, 0},
                                                                  {Role::scale_b, g.scale_b, 0},
                                                                  {Role::bias, g.bias, 0}});
  for (const auto& [role, data, stride] : operands) {
    const Operand x = operand(p, role, {g.m, g.m, g.n, g.k});
    if (!x.present || x.empty()) continue;
    if (data == nullptr || !is_aligned(data, size_of(x.type))) {
      return fmt::format("{} is at {}. Pass an aligned {}.", x.name, data, x.shape());
    }
    if (!x.admits(stride) || stride > kMaxSize) {
      return fmt::format("{}_stride is {}. Use {} to {}, or 0 for no gap.", x.name, stride,
                         x.stored_length(), kMaxSize);
    }
  }
  return std::nullopt;
}

}  // namespace gemmsmith
