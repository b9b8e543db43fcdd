// The parts that operands play in a product.
#pragma once

#include <cstddef>

namespace gemmsmith {

/// `named` is the first of `Problem::operands`, and the others follow it.
enum class Role { a, b, c, d, scale_a, scale_b, bias, scale_d, named };

constexpr Role named_role(std::size_t i) { return Role(static_cast<std::size_t>(Role::named) + i); }
constexpr std::size_t named_index(Role role) {
  return static_cast<std::size_t>(role) - static_cast<std::size_t>(Role::named);
}

/// C and an epilogue's operands may be D itself, if they lie exactly as it does.
constexpr bool may_be_d(Role role) { return role == Role::c || role >= Role::named; }

}  // namespace gemmsmith
