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

enum class Role { a, b, c, d, scale_a, scale_b, bias };
inline constexpr std::array kRoles{Role::a,       Role::b,       Role::c,   Role::d,
                                   Role::scale_a, Role::scale_b, Role::bias};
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
  /// C is D itself. Their layouts must be equal.
  bool in_place = false;
  /// Off, each buffer ends with its last element, for a sanitizer.
  bool guard_bands = true;
};

/// Fills in what `setup` leaves open. Throws `Error` if it does not fit `problem`.
Setup complete(const Problem& problem, Setup setup);

}  // namespace gemmsmith::harness
