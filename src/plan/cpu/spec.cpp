#include "plan/cpu/spec.h"

#include <algorithm>

namespace gemmsmith::cpu {
namespace {

// f32 holds a sum of this many int8 products exactly: 128 * 128 * 1024 is 2^24.
constexpr std::int64_t kExactInFloat = 1024;
// Up to this N and K, copies and prefetches are avoided.
constexpr std::int64_t kSmallSide = 256;
// The next span of a streamed B is prefetched under this one: long enough to hide memory's latency,
// and short enough that the lines are still near when they are wanted.
constexpr std::int64_t kStreamedSpanBytes = std::int64_t{64} << 10;

int at_most(int side, std::int64_t size) {
  return static_cast<int>(std::clamp<std::int64_t>(size, 1, side));
}

// Every range of a layer gets the same default tile, so that a cache filled for one serves all.
std::int64_t most_rows(const Matmul& p) {
  const bool layer = p.m.min != p.m.max && is_layer(p);
  return layer ? std::max<std::int64_t>(p.m.max, kTallestDefault) : p.m.max;
}

// An odd number of cache lines, so that neighbouring rows fall in different sets of a cache.
std::int64_t skewed(std::int64_t bytes) { return (ceil_div(bytes, kCacheLine) | 1) * kCacheLine; }

void choose_arithmetic(KernelSpec& spec) {
  const Matmul& p = spec.problem;
  spec.word = word_of(p, spec.isa);
  spec.integer_sums = p.a.type == int8 && !is_block_scaled(p);
  spec.stretch = spec.tile.k;
  if (p.a.type == int8 && spec.word == Word::f32)
    spec.stretch = std::min(spec.stretch, kExactInFloat);
  if (is_block_scaled(p)) spec.stretch = kScaleBlock;
}

void choose_widths(KernelSpec& spec, const Machine& machine) {
  // A strip's sums, one row of a panel and one element of A fill the registers.
  const int fitting = (spec.isa.registers - 1) / (kStripRows + 1);
  const bool halves = spec.problem.gating == Gating::halves;
  const int run = halves ? ceil_div(spec.tile.n, 2) : spec.tile.n;
  // Panels of equal width leave the least padding in the last.
  const int across = ceil_div(run, spec.isa.lanes);
  spec.vectors = spec.takes_dots() ? 1 : ceil_div(across, ceil_div(across, fitting));

  const std::int64_t row_bytes = spec.path == Path::packed
                                     ? ceil_div(spec.tile.k, spec.per_word()) * kWord
                                     : spec.problem.b.bytes(std::int64_t{spec.tile.k});
  // L2 holds the panels, and beside them the next span as it arrives.
  const std::int64_t resident =
      spec.path == Path::packed ? machine.l2_bytes / 4 : kStreamedSpanBytes;
  const std::int64_t spans = ceil_div(run * row_bytes, resident);
  spec.span = round_up(ceil_div<std::int64_t>(run, spans), spec.row_unit());
  if (halves) spec.up_offset = round_up(run, spec.panel_width());
}

bool d_is_the_sums(const KernelSpec& spec) {
  const Matmul& p = spec.problem;
  const bool same_type = p.d.bytes(1) == kWord && spec.integer_sums == (p.d.type == int32);
  return same_type && !is_scaled(p) && p.formula.nodes.size() == 1 && !is_gated(p) && !p.scatter;
}

void specialise(KernelSpec& spec) {
  const Matmul& p = spec.problem;
  if (p.n > kSmallSide) return;
  // So few panels do not repay a copy of A.
  spec.a_in_place =
      p.a.bytes(1) == kWord && !p.a.layout.transposed && !p.gather && !spec.takes_dots();
  spec.small = p.k <= std::min<std::int64_t>(spec.tile.k, kSmallSide);
  // Sums are stored a whole panel at a time.
  const int width = spec.panel_width();
  spec.d_in_place = spec.small && p.k > 0 && p.addressing != Addressing::records &&
                    d_is_the_sums(spec) && p.n % width == 0 && spec.tile.n % width == 0;
}

void lay_out(KernelSpec& spec) {
  const Matmul& p = spec.problem;
  const int lanes = spec.isa.lanes;
  const std::int64_t words = round_up(ceil_div(spec.padded(spec.tile.k), spec.per_word()), lanes);
  const std::int64_t rows = round_up(spec.tile.m, lanes);
  // The innermost loops reach a strip's rows by constant offsets, which must not vary with K.
  spec.a_room =
      spec.small ? kSmallSide : round_up(spec.tile.k, deepest_default(p, spec.isa, spec.path));
  const std::int64_t excesses = spec.lifts_b() ? spec.scale_stretches() : 0;
  spec.a_stride = skewed((spec.a_room / spec.per_word() + excesses) * kWord);
  // Interleaved pairs are read two vectors at a time.
  const std::int64_t sum_columns =
      spec.holds_block() ? round_up(spec.tile.n, 2 * spec.panel_width()) : spec.span;
  spec.sums_stride =
      spec.d_in_place ? std::max(p.d.layout.stride, p.n) * kWord : skewed(sum_columns * kWord);

  ScratchLayout& scratch = spec.scratch;
  const auto take = [&](bool needed, std::int64_t bytes) {
    const std::int64_t offset = scratch.bytes;
    if (needed) scratch.bytes += round_up(bytes, kCacheLine);
    return offset;
  };
  const bool scaled = is_scaled(p);
  const std::int64_t stretches = spec.scale_stretches();
  const std::int64_t sum_rows = p.k > spec.tile.k || spec.holds_block()
                                    ? spec.tile.m * ceil_div<std::int64_t>(spec.tile.n, sum_columns)
                                    : kStripRows;
  scratch.b = take(spec.path == Path::packed, spec.span * words * kWord);
  scratch.a = take(!spec.a_in_place, rows * spec.a_stride);
  scratch.scale_a = take(scaled, rows * stretches * kWord);
  scratch.scale_b =
      take(scaled, (is_block_scaled(p) ? spec.span * stretches : sum_columns) * kWord);
  scratch.sums = take(!spec.d_in_place, sum_rows * spec.sums_stride);
}

}  // namespace

int KernelSpec::dot_columns(int rows) const {
  constexpr int kWide = 4;
  // A row of packed weights keeps its codes, its scales and its zero points in registers.
  const int held = !problem.packing ? 0 : problem.packing->zero_points ? 4 : 2;
  return (rows + 1 + held) * kWide < isa.registers ? kWide : kWide / 2;
}

int KernelSpec::registers() const {
  const int rows = std::min(tile.m, kStripRows);
  return (rows + 1) * (takes_dots() ? dot_columns(rows) : vectors) + 1;
}

Word word_of(const Matmul& p, const Isa& isa) {
  if (p.a.type == int8) return isa.int8_word;
  return p.a.type == bf16 && p.b.type == bf16 && !p.packing ? isa.bf16_word : Word::f32;
}

int deepest_default(const Matmul& problem, const Isa& isa, Path path) {
  const int per_word = elements_in(word_of(problem, isa));
  if (path == Path::packed) return 512 * per_word;
  // Long runs of B read fastest, but a narrow register tile needs its strip of A to stay in L1.
  return problem.b.layout.transposed ? 256 : 128 * isa.lanes * std::min(per_word, 2);
}

KernelSpec make_spec(const Matmul& problem, const Machine& machine, Path path, Tile tile) {
  KernelSpec spec;
  spec.problem = problem;
  spec.isa = machine.isa;
  spec.path = path;
  spec.tile = {at_most(tile.m, most_rows(problem)), at_most(tile.n, problem.n),
               at_most(tile.k, problem.k)};
  choose_arithmetic(spec);
  choose_widths(spec, machine);
  specialise(spec);
  lay_out(spec);
  return spec;
}

}  // namespace gemmsmith::cpu
