#include <fmt/format.h>

#include "emit/mma/emit.h"

namespace gemmsmith::mma {
namespace {

// The instruction's first operand is our B.
std::string mma_sync(const gpu::Architecture& gpu, Type a, Type b) {
  const bool widens = is_fp8(a) && gpu.fp8 == gpu::Fp8::widened;
  const auto operand = [&](Type type) { return widens ? "f16" : type == int8 ? "s8" : name(type); };
  return fmt::format(R"(constexpr bool kWidens = {0};
DEVICE void multiply_atom(Partial (&d)[4], const u32* b, const u32* a) {{
  asm("mma.sync.aligned.m16n8k{1}.row.col.{2}.{3}.{4}.{2} "
      "{{%0, %1, %2, %3}}, {{%4, %5, %6, %7}}, {{%8, %9}}, {{%0, %1, %2, %3}};"
      : "+{5}"(d[0]), "+{5}"(d[1]), "+{5}"(d[2]), "+{5}"(d[3])
      : "r"(b[0]), "r"(b[1]), "r"(b[2]), "r"(b[3]), "r"(a[0]), "r"(a[1]));
}}
)",
                     widens, widens ? 16 : 32 / size_of(a), a == int8 ? "s32" : "f32", operand(b),
                     operand(a), a == int8 ? 'r' : 'f');
}

struct Mfma {
  std::string name;
  /// What a lane gives it of each operand.
  std::string_view factor;
};

// Each is one that the chip has: hiprtc aborts the process on any other.
Mfma choose_mfma(const gpu::Architecture& gpu, Type a, Type b) {
  const bool cdna2 = gpu.number == 0x90a, cdna4 = gpu.number == 0x950;
  const auto fp8 = [](Type type) { return type == e5m2 ? "bf8" : "fp8"; };
  switch (a) {
    case bf16:
      return cdna4 ? Mfma{"f32_16x16x32_bf16", "Lanes<__bf16, 8>"}
                   : Mfma{"f32_16x16x16bf16_1k", "Lanes<short, 4>"};
    case f16:
      return cdna4 ? Mfma{"f32_16x16x32_f16", "Lanes<_Float16, 8>"}
                   : Mfma{"f32_16x16x16f16", "Lanes<_Float16, 4>"};
    case int8:
      return cdna4   ? Mfma{"i32_16x16x64_i8", "Lanes<int, 4>"}
             : cdna2 ? Mfma{"i32_16x16x16i8", "int"}
                     : Mfma{"i32_16x16x32_i8", "long"};
    case tf32:
      if (!cdna2 && !cdna4) return {"f32_16x16x8_xf32", "Lanes<float, 2>"};
      [[fallthrough]];
    case f32:
      return {"f32_16x16x4f32", "float"};
    default:
      return {fmt::format("f32_16x16x32_{}_{}", fp8(b), fp8(a)), "long"};
  }
}

}  // namespace

std::string matrix_instruction(const gpu::Architecture& architecture, const Matmul& problem) {
  const Type b = problem.b.type, a = problem.packing ? b : problem.a.type;
  if (!architecture.is_amd()) return a == f32 ? "" : mma_sync(architecture, a, b);
  const auto [name, factor] = choose_mfma(architecture, a, b);
  return fmt::format(R"(using Factor = {};
DEVICE Lanes<Partial, 4> multiply_atom(Factor b, Factor a, Lanes<Partial, 4> sums) {{
  return __builtin_amdgcn_mfma_{}(b, a, sums, 0, 0, 0);
}}
)",
                     factor, name);
}

}  // namespace gemmsmith::mma
