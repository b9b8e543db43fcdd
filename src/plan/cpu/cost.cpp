#include "plan/cpu/cost.h"

#include <algorithm>

#include "core/matmul.h"
#include "util/math.h"

namespace gemmsmith::cpu {
namespace {

// Fitted to Zen 3 and Ice Lake cores. They decide only where one path gives way to the other.
constexpr double kCyclesPerUs = 3000;
constexpr double kCyclesPerMultiply = 0.5;
constexpr double kCyclesPerReduction = 3;
constexpr double kCyclesPerCopy = 1.5;
constexpr double kCyclesPerTransposition = 3;
constexpr double kCyclesPerActivation = 16;
constexpr double kCyclesPerCall = 100;
constexpr double kMemoryBytesPerCycle = 6;
// The share of B's time from memory that packing still waits for, on Zen 5. A span of a
// transposed B lies in shorter runs.
constexpr double kUnhiddenFetch = 0.2;
constexpr double kUnhiddenTransposedFetch = 0.5;
// A B up to these sizes stays in L1, or is likely to be found in some cache.
constexpr double kL1Bytes = 16 << 10;
constexpr double kCachedBytes = 1 << 19;
constexpr double kUsPerThread = 12;

double count(std::int64_t size, std::int64_t step) {
  return static_cast<double>(ceil_div(size, step));
}

// Cycles to read and turn one vector of B into words.
double conversion_cycles(const KernelSpec& spec) {
  const Matmul& p = spec.problem;
  const Type type = p.b.type;
  if (p.packing) return 1;
  if (size_of(type) == kWord) return 0.9;
  // Its bytes are drawn together from four rows.
  if (p.b.layout.transposed && spec.word == Word::four_int8) return 4;
  return type == e4m3 || type == e4m3fnuz ? 1.25 : 0.6;
}

// Cycles for one vector of D. Plain arithmetic hides behind the copy.
double epilogue_cycles(const KernelSpec& spec) {
  const auto activations = std::ranges::count_if(spec.problem.formula.nodes, [](const Node& node) {
    return node.op >= Op::gelu && node.op <= Op::tanh;
  });
  return kCyclesPerCopy + kCyclesPerActivation * static_cast<double>(activations);
}

}  // namespace

double estimate_us(const KernelSpec& spec, std::int64_t m) {
  const Matmul& p = spec.problem;
  const int lanes = spec.isa.lanes;
  const double rows = count(m, 1);
  const double columns = count(p.n, 1);
  const double words = count(p.k, spec.per_word());
  const double b_vectors = spec.takes_dots()
                               ? columns * count(p.k, std::int64_t{lanes} * spec.per_word())
                               : count(p.n, spec.panel_width()) * spec.vectors * words;
  const double b_bytes = columns * count(p.b.bytes(p.k), 1);
  const double fetch = b_bytes > kCachedBytes ? b_bytes / kMemoryBytesPerCycle : 0;
  const double blocks = count(m, spec.tile.m);
  const double updates =
      rows * count(p.k, spec.stretch) * count(p.n, spec.takes_dots() ? 1 : lanes);

  double cycles = rows * b_vectors * kCyclesPerMultiply +
                  updates * (spec.takes_dots() ? kCyclesPerReduction : 1);
  // On both paths, reading B overlaps the arithmetic.
  if (spec.path == Path::streamed) {
    // Each strip converts B again.
    const bool free_to_read = p.b.bytes(1) == kWord && b_bytes <= kL1Bytes;
    if (!free_to_read) cycles += count(m, kStripRows) * b_vectors * conversion_cycles(spec);
    cycles = std::max(cycles, blocks * fetch);
  } else {
    const double move = p.b.layout.transposed ? kCyclesPerCopy : kCyclesPerTransposition;
    const double unhidden = p.b.layout.transposed ? kUnhiddenTransposedFetch : kUnhiddenFetch;
    const double packing = b_vectors * (move + conversion_cycles(spec)) + fetch * unhidden;
    cycles = std::max(cycles, blocks * fetch) + blocks * packing;
  }
  if (!spec.a_in_place) cycles += count(p.n, spec.tile.n) * rows * words / lanes * kCyclesPerCopy;
  if (!spec.d_in_place) cycles += rows * count(d_columns(p, p.n), lanes) * epilogue_cycles(spec);
  return (cycles + kCyclesPerCall) / kCyclesPerUs;
}

Pace::Pace(const KernelSpec& spec) {
  const double elements = count(spec.problem.n + 1, 1) * count(spec.problem.k + 1, 1);
  fixed_ = estimate_us(spec, 1) / elements;
  per_row_ = (estimate_us(spec, spec.tile.m) / elements - fixed_) / spec.tile.m;
}

int useful_threads(double microseconds, int limit) {
  return static_cast<int>(std::clamp<double>(microseconds / kUsPerThread, 1, limit));
}

}  // namespace gemmsmith::cpu
