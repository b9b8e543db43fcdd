#include "emit/hopper/wgmma.h"

#include <fmt/format.h>

namespace gemmsmith::hopper {
namespace {

using fmt::literals::operator""_a;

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

bool decodes(const KernelSpec& spec) { return spec.multiply != Multiply::described; }

std::string signature(const KernelSpec& spec) {
  return fmt::format("(Partial (&d)[{}], {} left, u64 right, int add)", spec.right().rows / 2,
                     decodes(spec) ? "const Words<4>&" : "u64");
}

Type type_of_left(const Matmul& p, const KernelSpec& spec) {
  if (!decodes(spec)) return spec.left().format.type;
  if (spec.multiply == Multiply::limbs) return bf16;
  return p.a.type == e4m3 && p.packing && p.packing->code == Code::e2m1 ? e5m2 : p.a.type;
}

std::string wrapper_of_width(const KernelSpec& spec, Type left, int width) {
  const int sums = width / 2;
  const Type right = spec.multiply == Multiply::limbs ? bf16 : spec.right().format.type;
  const bool integers = right == int8;
  // Floats take a sign for each operand, and 16-bit ones in shared memory also whether they are
  // MN-major.
  std::string flags = integers ? "" : ", 1, 1";
  if (spec.left().format.bits == 16) flags += fmt::format(", {:d}", spec.left().mn_major);
  if (size_of(right) == 2) flags += fmt::format(", {:d}", spec.right().mn_major);
  const auto placeholder = [](int i) { return fmt::format("%{}", i); };
  const auto binding = [&](int i) {
    return fmt::format("\"+{}\"(d[{}])", integers ? 'r' : 'f', i);
  };
  const auto of_left = [&](int i) { return placeholder(sums + 2 + i); };
  const auto word = [](int i) { return fmt::format("\"r\"(left.of[{}])", i); };
  return fmt::format(R"(template <>
DEVICE void wgmma<{width}>{signature} {{
  asm volatile(
      "{{.reg .pred add; setp.ne.b32 add, {add}, 0;"
      " wgmma.mma_async.sync.aligned.m64n{width}k{k}.{sum_type}.{left_type}.{right_type} {{"
      "{sums}"
      "}}, {left}, {right}, add{flags};}}"
      : {sum_bindings}
      : "r"(add), "l"(right), {left_bindings});
}}

)",
                     "width"_a = width, "signature"_a = signature(spec),
                     "k"_a = 32 / size_of(right), "sum_type"_a = integers ? "s32" : "f32",
                     "left_type"_a = ptx_type(left), "right_type"_a = ptx_type(right),
                     "flags"_a = flags, "sums"_a = list(sums, 16, "\"\n      \"", placeholder),
                     "add"_a = placeholder(sums), "right"_a = placeholder(sums + 1),
                     "left"_a = decodes(spec) ? '{' + list(4, 4, "", of_left) + '}' : of_left(0),
                     "sum_bindings"_a = list(sums, 6, "\n        ", binding),
                     "left_bindings"_a = decodes(spec) ? list(4, 4, "", word) : "\"l\"(left)");
}

}  // namespace

std::string wgmma_wrapper(const Matmul& problem, const KernelSpec& spec) {
  const Side& right = spec.right();
  std::string text =
      fmt::format("template <int kWidth>\nDEVICE void wgmma{};\n\n", signature(spec));
  for (int width = right.fewest_rows; width <= right.rows; width += right.row_step) {
    text += wrapper_of_width(spec, type_of_left(problem, spec), width / spec.parts);
  }
  return text;
}

}  // namespace gemmsmith::hopper
