#include "emit/hopper/wgmma.h"

#include <fmt/format.h>

namespace gemmsmith::hopper {
namespace {

std::string_view ptx_type(Type type) { return type == int8 ? "s8" : name(type); }

// Joins `item(0)` to `item(count - 1)` with commas, `per_line` to a line.
template <class Item>
std::string list(int count, int per_line, std::string_view line_break, Item item) {
  std::string text = item(0);
  for (int i = 1; i < count; ++i) {
    text += fmt::format(",{}{}", i % per_line == 0 ? line_break : " ", item(i));
  }
  return text;
}

std::string wrapper_of_width(const Matmul& problem, const KernelSpec& spec, int width) {
  const int sums = width / 2;
  const bool integers = problem.a.type == int8, swap = spec.choice.swap;
  const Type a = problem.a.type, b = problem.b.type;
  // Floats take a sign for each operand, and 16-bit ones also whether it is MN-major.
  std::string flags = integers ? "" : ", 1, 1";
  if (size_of(a) == 2) {
    flags += fmt::format(", {:d}, {:d}", spec.left().mn_major, spec.right().mn_major);
  }
  const auto placeholder = [](int i) { return fmt::format("%{}", i); };
  const auto binding = [&](int i) {
    return fmt::format("\"+{}\"(d[{}])", integers ? 'r' : 'f', i);
  };
  return fmt::format(R"(template <>
DEVICE void wgmma<{}>(Partial (&d)[{}], u64 left, u64 right, int add) {{
  asm volatile(
      "{{.reg .pred add; setp.ne.b32 add, %{}, 0;"
      " wgmma.mma_async.sync.aligned.m64n{}k{}.{}.{}.{} {{"
      "{}"
      "}}, %{}, %{}, add{};}}"
      : {}
      : "l"(left), "l"(right), "r"(add));
}}

)",
                     width, spec.right().rows / 2, sums + 2, width, 32 / size_of(a),
                     integers ? "s32" : "f32", ptx_type(swap ? b : a), ptx_type(swap ? a : b),
                     list(sums, 16, "\"\n      \"", placeholder), sums, sums + 1, flags,
                     list(sums, 6, "\n        ", binding));
}

}  // namespace

std::string wgmma_wrapper(const Matmul& problem, const KernelSpec& spec) {
  const Side& right = spec.right();
  std::string text = fmt::format(
      "template <int kWidth>\nDEVICE void wgmma(Partial (&d)[{}], u64 left, u64 right, int "
      "add);\n\n",
      right.rows / 2);
  for (int width = right.fewest_rows; width <= right.rows; width += right.row_step) {
    text += wrapper_of_width(problem, spec, width / spec.parts);
  }
  return text;
}

}  // namespace gemmsmith::hopper
