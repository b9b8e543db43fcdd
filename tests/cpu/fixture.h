// What the tests of the CPU target share.
#pragma once

#include <fmt/format.h>

#include <string>
#include <vector>

#include "cpu/jit.h"
#include "plan/cpu/planner.h"
#include "support/catch.h"

namespace gemmsmith::cpu {

inline Machine machine_with(const Isa& isa) {
  return {.isa = isa, .cores = 8, .l2_bytes = 1 << 20};
}

inline void skip_without_llvm() {
  const Component llvm = llvm_component();
  if (!llvm.found) test::skip(llvm.detail);
}

/// Between them, every type, every way of scaling, both layouts of A and of B, and both gatings.
inline std::vector<Problem> each_kind(Range m, std::int64_t n, std::int64_t k) {
  const Layout transposed{.transposed = true};
  std::vector<Problem> problems{
      {.a = f32},
      {.a = bf16, .beta = 1, .bias = f16, .a_layout = transposed, .b_layout = transposed},
      {.a = f16, .bias = f32},
      {.a = e4m3, .b = e5m2, .scaling = Scaling::block},
      {.a = e4m3fnuz, .d = f16, .scaling = Scaling::block_1x128, .b_layout = transposed},
      {.a = int8, .scaling = Scaling::row, .a_layout = transposed},
      {.a = int8, .b_layout = transposed},
      {.a = int8,
       .d = e5m2,
       .scaling = Scaling::row,
       .epilogue = "gelu(gate) * tanh(up) + x[n] * y[m] / (1 + z)",
       .operands = {{"x", f16}, {"y", f16}, {"z", bf16}},
       .gating = Gating::interleaved},
      {.epilogue = "silu(gate) * up - x[m,n]",
       .operands = {{"x", bf16}},
       .d_scaling = Granularity::block_1x128}};
  for (Problem& p : problems) {
    p.m = m;
    p.n = p.epilogue.empty() ? n : 2 * n;
    p.k = k;
    p = validate(p);
  }
  return problems;
}

inline std::string label(const KernelSpec& spec) {
  const Matmul& p = spec.problem;
  return fmt::format("{} {} {}x{}x{} {} scale_rows={} transposed={:d}{:d} | {} tile={}x{}x{}",
                     spec.isa.name, name(p.form), p.m.max, p.n, p.k, name(p.a.type),
                     p.b.scales.rows, p.a.layout.transposed, p.b.layout.transposed,
                     spec.path == Path::packed ? "packed" : "streamed", spec.tile.m, spec.tile.n,
                     spec.tile.k);
}

}  // namespace gemmsmith::cpu
