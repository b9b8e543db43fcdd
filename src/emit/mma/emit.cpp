#include "emit/mma/emit.h"

#include <fmt/ranges.h>

#include <vector>

#include "core/matmul.h"
#include "emit/gpu/formula.h"
#include "emit/gpu/source.h"
#include "emit/mma/instruction.h"

namespace gemmsmith::mma {
namespace {

std::string side(std::string_view name, const Side& s, Type type) {
  return side_struct(name, s,
                     fmt::format(R"(  static constexpr int kGranule = {}, kRun = {};
  static constexpr bool kChecked = {};
)",
                                 s.granule / size_of(type), s.run, s.checked));
}

std::string schedule_constants(const Matmul& p, const KernelSpec& s) {
  const Choice& c = s.choice;
  // HIP's grids are too small to promise each tile a block.
  const bool loops = c.persistent || s.architecture->is_amd();
  return fmt::format(R"(// The schedule. No blocks share a tile.
{}{}constexpr bool kPersistent = {}, kPromotes = {}, kLoadsEarly = {}, kSpreadsCopies = {};
constexpr int kStages = {}, kChunks = {}, kSplit = 1, kBand = {};
constexpr int kTeams = {}, kWarpsM = {}, kWarpsN = {};

// Shared memory: {} bytes.
constexpr int kChunkBytes = {}, kScalesAt = {};

)",
                     side("A", s.a, p.a.type), side("B", s.b, p.a.type), loops, s.promotes,
                     s.early_steps > 0, c.stages > 2 && s.a.rows * s.b.rows >= 64 * 128, c.stages,
                     s.chunks, s.band, c.split_k, s.warps_m, s.warps_n, s.shared_bytes,
                     s.chunk_bytes, s.scales_at);
}

std::string matrix_parts(const Matmul& p) {
  std::vector<std::string> scales, operands;
  for (const auto& [id, type, extent] : inputs_of(p)) {
    (id == kScaleA || id == kScaleB ? scales : operands)
        .push_back(
            fmt::format("Input<{}, {}, Extent::{}>", id_name(id), device_type(type), name(extent)));
  }
  return fmt::format(
      R"(  using Loaders = Pipeline<Loader<B, MatrixSource<B>>, Loader<A, MatrixSource<A>>{}>;
  using Scales = List<{}>;
  using Operands = List<{}>;
  gemm<Loaders, Epilogue<Scales, Operands, MatrixDestination>>(p);)",
      is_block_scaled(p) ? ", ScaleLoader<A>, ScaleLoader<B>" : "", fmt::join(scales, ", "),
      fmt::join(operands, ", "));
}

std::string patch_parts(const Matmul& p, const KernelSpec& s) {
  return fmt::format(R"(  using Loaders = Pipeline<Loader<B, {}<B>>, Loader<A, PatchSource<A>>>;
  gemm<Loaders, Epilogue<List<>, List<{}>, PatchDestination<{}>>>(p);)",
                     is_single(p) ? "MatrixSource" : "PatchSource",
                     p.bias.present ? "PatchBias" : "", s.stores_along_rows);
}

}  // namespace

Source emit(const Matmul& problem, const KernelSpec& spec, std::string_view views) {
  const Architecture& architecture = *spec.architecture;
  const bool patches = !views.empty();
  const std::string entry = entry_name(problem, spec.choice.tile, patches);
  SourceText text = begin_source(architecture, entry);
  text.include("gpu/params.h");
  text.include("gpu/functions.cuh");
  text.append("\n// ---- This kernel ----\nnamespace gemmsmith::gpu {\n\n");
  text.append(problem_constants(problem, spec.fixed));
  text.append(schedule_constants(problem, spec));
  text.append(matrix_instruction(architecture, problem));
  text.append(formula_function(problem));
  text.append(views);
  text.append("\n}  // namespace gemmsmith::gpu\n");
  text.include(scheduler_file(problem));
  text.include(architecture.is_amd()   ? "mma/slice_amd.cuh"
               : problem.a.type == f32 ? "mma/slice_fma.cuh"
                                       : "mma/slice_nvidia.cuh");
  text.include("mma/gemm.cuh");
  if (patches) text.include("mma/patches.cuh");
  text.append(fmt::format(R"(
// ---- The entry point ----
extern "C" __global__ void __launch_bounds__({}, {})
{}(const __grid_constant__ gemmsmith::gpu::Params p) {{
  using namespace gemmsmith;
  using namespace gemmsmith::mma;
{}
}}
)",
                          spec.threads, spec.blocks_per_sm, entry,
                          patches ? patch_parts(problem, spec) : matrix_parts(problem)));
  return source_of(architecture, entry, text.take());
}

}  // namespace gemmsmith::mma
