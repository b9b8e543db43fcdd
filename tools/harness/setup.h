// What one launch of a problem needs that the problem leaves open.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "gemmsmith/gemm.h"
#include "gemmsmith/problem.h"
#include "harness/elements.h"

namespace gemmsmith::harness {

/// `named` is the first of `Problem::operands`, and the others follow it.
enum class Role { a, b, c, d, scale_a, scale_b, bias, scale_d, named };

constexpr Role named_role(std::size_t i) { return Role(static_cast<std::size_t>(Role::named) + i); }
constexpr std::size_t named_index(Role role) {
  return static_cast<std::size_t>(role) - static_cast<std::size_t>(Role::named);
}

/// Every role that a problem may use.
inline constexpr auto kRoles = [] {
  std::array<Role, static_cast<std::size_t>(named_role(kMaxOperands))> roles{};
  for (std::size_t i = 0; i < roles.size(); ++i) roles[i] = Role(i);
  return roles;
}();

/// As a field of `Args`.
std::string_view name(Role role);

/// The arrays of `Args`. They may be malformed: the reference clamps as `Args` says.
struct Tables {
  /// If empty: the m rows are shared evenly, and every row of a masked product is in use.
  std::vector<std::int32_t> ends{}, counts{};
  /// If empty: random rows, of which `scatter` names none twice.
  std::vector<std::int32_t> gather{}, scatter{};
};

struct Setup {
  /// With one seed, an element's value depends on its row and column, and not on M or a stride.
  std::uint64_t seed = 1;
  /// The problem's largest if unset.
  std::optional<std::int64_t> m{}, batch{};
  std::int64_t expected_m = 0;

  Tables tables{};
  /// The rows of the matrices that `gather` and `scatter` index; 0 for m.
  std::int64_t gather_rows = 0, scatter_rows = 0;
  /// The sizes and strides for `Form::groups`. If empty: each is as large as the problem allows.
  std::vector<Group> groups{};

  /// Inputs that are not to be random: their stored rows, product after product, with no gaps.
  /// A matrix that products share comes once.
  std::map<Role, Bytes> values{};
  /// Elements by which an operand starts past a multiple of 256 bytes.
  std::map<Role, int> misalign{};
  /// D is also the first of C and the epilogue's matrices that has its type and layout.
  bool in_place = false;
  /// Off, each buffer ends with its last element, for a sanitizer.
  bool guard_bands = true;
};

/// The input that `Setup::in_place` would lay over D, if any.
std::optional<Role> overwritable(const Problem& problem);

/// Fills in what `setup` leaves open. Throws `Error` if it does not fit `problem`.
Setup complete(const Problem& problem, Setup setup);

}  // namespace gemmsmith::harness
