#include "core/operand.h"

#include <fmt/format.h>

namespace gemmsmith {

bool Operand::admits(std::int64_t stride) const {
  return stride == 0 || stride >= stored_length() || (stride > 0 && stored_rows() <= 1);
}

std::string Operand::shape() const {
  const std::string_view element = gemmsmith::name(type);
  if (rows == 1 || columns == 1) return fmt::format("{} [{}]", element, rows * columns);
  return fmt::format("{} [{}, {}]", element, stored_rows(), stored_length());
}

}  // namespace gemmsmith
