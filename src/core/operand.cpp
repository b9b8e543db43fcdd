#include "core/operand.h"

#include <fmt/format.h>

namespace gemmsmith {

std::vector<Role> roles_of(const Matmul& p) {
  std::vector<Role> roles;
  for (int i = 0; Role(i) != named_role(p.operands.size()); ++i) roles.push_back(Role(i));
  return roles;
}

std::vector<Role> epilogue_roles(const Matmul& p) {
  std::vector<Role> roles;
  if (p.c.present) roles.push_back(Role::c);
  if (p.bias.present) roles.push_back(Role::bias);
  for (std::size_t i = 0; i < p.operands.size(); ++i) roles.push_back(named_role(i));
  return roles;
}

bool Operand::admits(std::int64_t stride) const {
  return stride == 0 || stride >= stored_length() || (stride > 0 && stored_rows() <= 1);
}

std::string Operand::shape() const {
  const std::string_view element = gemmsmith::name(type);
  if (rows == 1 || columns == 1) return fmt::format("{} [{}]", element, rows * columns);
  return fmt::format("{} [{}, {}]", element, stored_rows(), stored_length());
}

}  // namespace gemmsmith
