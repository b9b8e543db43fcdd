#include "plan/mma/resources.h"

#include <algorithm>
#include <bit>

#include "core/matmul.h"
#include "util/math.h"

namespace gemmsmith::mma {
namespace {

// NVIDIA's driver keeps 1 KiB for each block.
int shared_limit(const Architecture& gpu, int blocks) {
  const int reserved = gpu.is_amd() ? 0 : 1024;
  return (gpu.shared_bytes + reserved) / blocks - reserved;
}

// Each of a multiprocessor's four partitions has 512 registers a lane.
int register_limit(int warps) { return 512 / ceil_div(warps, 4) / 8 * 8; }

// An index, or an address and a flag, for each pass over the rows, and the granules that wait in
// registers.
int loader_registers(const Matmul& p, const KernelSpec& s, const Side& side) {
  constexpr int kByElements = 8;
  if (!side.by_granules()) return kByElements;
  const int threads = s.threads / s.choice.split_k, size = side.format.bytes(1);
  const int row_bytes = side.format.bytes(chunk_elements(p));
  const int lines = side.transposed ? 32 : side.rows;
  const int along = (side.transposed ? side.rows * size : row_bytes) / side.granule;
  const auto power_of_two = [](int n) { return static_cast<int>(std::bit_ceil<unsigned>(n)); };
  const int across =
      std::min(threads / std::min(side.run, power_of_two(along)), power_of_two(lines));
  const int line_passes = ceil_div(lines, across), along_passes = ceil_div(along, threads / across);
  const int copies = line_passes * along_passes * s.chunks / s.choice.split_k;

  const bool indexes = s.runs_ahead && !s.reads_patches && !(p.packing && &side == &s.b);
  int registers = side.transposed ? 3 * along_passes : indexes ? 4 + line_passes : 3 * line_passes;
  if (side.transposed) {
    registers += copies * side.granule / size + 4 * line_passes;
  } else if (!s.runs_ahead) {
    registers += copies * side.granule / 4;
  } else if (side.granule < 16) {
    // For Blackwell, ptxas keeps each copy's whole address.
    registers += (s.architecture->number >= 100 ? 2 : 1) * copies;
  }
  return registers + 2 * (along_passes - 1) + (side.checked ? kByElements : 0);
}

int slice_registers(const Matmul& p, const KernelSpec& s, int atoms_m, int atoms_n) {
  const Architecture& gpu = *s.architecture;
  if (p.packing) {
    // Two slices of codes, zero points and scales, and an atom's worth that is decoded.
    const int lane_rows = gpu.is_amd() ? 1 : 2, per_row = p.b.bits / 4 + 2;
    return 2 * (4 * atoms_m + per_row * lane_rows * atoms_n + 4 * atoms_n) + 16;
  }
  if (gpu.is_amd()) return 2 * 4 * (atoms_m + atoms_n);
  if (p.a.type == f32) return 2 * 8 * (atoms_m + atoms_n);
  const bool widens = (is_fp8(p.a.type) && gpu.fp8 == Fp8::widened) || is_widened_by_ptxas(gpu, p);
  return (widens ? 5 : 2) * (2 * atoms_m + 4 * atoms_n);
}

// The constants are what the compilers were seen to need; the tests fail on any spill.
int registers_needed(const Matmul& p, const KernelSpec& s) {
  const int atoms_m = s.a.rows / s.warps_m / atom_m(*s.architecture);
  const int atoms_n = s.b.rows / s.warps_n / kAtomN;
  // The compilers start a team's next chunk while they promote the last.
  const int sets = !s.promotes ? 1 : s.chunks > s.choice.split_k || s.groups > 1 ? 3 : 2;
  int registers = 20 + 4 * sets * atoms_m * atoms_n + slice_registers(p, s, atoms_m, atoms_n) +
                  loader_registers(p, s, s.a) + loader_registers(p, s, s.b);
  if (is_block_scaled(p)) {
    registers += 12 + 2 * atoms_m + (s.b.scale_span == 1 ? 4 : 2) * atoms_n;
    if (!s.runs_ahead) registers += 2 * s.chunks / s.choice.split_k;
  }
  if (p.packing) {
    const PackedForm form(*p.packing);
    const int words =
        ceil_div(form.groups * form.scale_bytes, 4) + (p.packing->zero_points ? 1 : 0);
    const int passes = ceil_div(s.b.rows, s.threads / s.choice.split_k);
    registers += 40 + passes * (4 + words * s.chunks / s.choice.split_k);
  }
  if (s.architecture->is_amd()) registers += 12;
  if (is_ragged(p)) registers += 12;
  if (p.addressing == Addressing::records || p.gather) registers += 8;
  // The epilogue has them all to itself.
  const int epilogue = 48 + 16 * static_cast<int>(inputs_of(p).size());
  return std::max(registers, std::min(epilogue, 200));
}

// Halves a warp's share along its longer side, if it has two atoms or any other even number there.
bool double_warps(KernelSpec& s) {
  const int m = s.a.rows / s.warps_m, n = s.b.rows / s.warps_n;
  const bool m_halves = m % (2 * atom_m(*s.architecture)) == 0, n_halves = n % (2 * kAtomN) == 0;
  if (2 * s.warps() > kMaxWarps || !(m_halves || n_halves)) return false;
  (n_halves && (n >= m || !m_halves) ? s.warps_n : s.warps_m) *= 2;
  return true;
}

}  // namespace

void lay_out_shared(const Matmul& p, KernelSpec& s) {
  Choice& c = s.choice;
  s.a.at = s.b.rows * kLineBytes;
  s.scales_at = (s.a.lines() + s.b.lines()) * kLineBytes;
  s.b.first_scale = is_block_scaled(p) ? s.a.rows : 0;
  const int groups = p.packing ? PackedForm(*p.packing).groups : s.groups;
  const int entries = groups * s.b.rows / s.b.scale_span;
  s.zeros_at = s.scales_at + 4 * (s.b.first_scale + entries);
  const bool has_zeros = p.packing && p.packing->zero_points;
  s.chunk_bytes = round_up(s.zeros_at + (has_zeros ? 4 * entries : 0), kLineBytes);
  const int stage_bytes = s.chunks * s.chunk_bytes;
  if (c.stages == 0) {
    constexpr int kEnoughStages = 8;
    const std::int64_t useful =
        c.generic ? 3 : std::max<std::int64_t>(ceil_div(p.k, c.tile.k), 1) + 1;
    const int most = static_cast<int>(
        std::min<std::int64_t>({useful, kEnoughStages, max_stages(*s.architecture)}));
    c.stages = std::clamp(shared_limit(*s.architecture, c.blocks_wanted) / stage_bytes, 1, most);
  }
  s.runs_ahead = !s.architecture->is_amd() && c.stages > 1;
  s.shared_bytes = std::max(c.stages * stage_bytes, c.split_k * s.a.rows * s.b.rows * 4);
}

void assign_warps(const Matmul& p, KernelSpec& s) {
  const Architecture& gpu = *s.architecture;
  // A block that has a multiprocessor to itself needs two warps in each partition.
  const int wanted = s.shared_bytes > shared_limit(gpu, 2) ? kMaxWarps : kMaxWarps / 2;
  const auto settled = [&] {
    s.threads = s.warps() * gpu.lanes();
    s.registers = registers_needed(p, s);
    // The epilogue gives every four columns the same number of threads.
    if (s.threads % std::bit_ceil<unsigned>(s.b.rows / 4) != 0) s.registers += kMaxRegisters;
    return s.warps() >= wanted && s.registers <= kMaxRegisters;
  };
  while (!settled() && double_warps(s)) {
  }

  // The compilers need some slack to meet a cap without spilling.
  constexpr int kSlack = 32, kEnoughWarps = 16;
  const auto fit = [&](int blocks) {
    const int limit = register_limit(blocks * s.warps());
    return s.shared_bytes <= shared_limit(gpu, blocks) && blocks * s.warps() <= kEnoughWarps &&
           (limit > kMaxRegisters || s.registers + kSlack <= limit);
  };
  while (fit(s.blocks_per_sm + 1)) ++s.blocks_per_sm;
}

}  // namespace gemmsmith::mma
