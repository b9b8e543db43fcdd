#include "emit/mma/emit.h"

#include <fmt/ranges.h>

#include <array>
#include <vector>

#include "emit/gpu/formula.h"
#include "emit/gpu/source.h"

namespace gemmsmith::mma {
namespace {

std::string side(std::string_view name, const Side& s) {
  return side_struct(
      name, s,
      {{"kGranule", s.granule / s.format.bytes(1)}, {"kRun", s.run}, {"kChecked", s.checked}});
}

std::string schedule_constants(const KernelSpec& s) {
  const Choice& c = s.choice;
  return "// The schedule. No blocks share a tile.\n" + side("A", s.a) + side("B", s.b) +
         // HIP's grids are too small to promise each tile a block.
         define({{"kPersistent", c.persistent || s.architecture->is_amd()},
                 {"kPromotes", s.promotes},
                 {"kGroups", s.groups},
                 {"kLoadsEarly", s.early_steps > 0},
                 {"kSpreadsCopies", c.stages > 2 && s.a.rows * s.b.rows >= 64 * 128},
                 {"kStages", c.stages},
                 {"kChunks", s.chunks},
                 {"kSplit", 1},
                 {"kBand", s.band},
                 {"kTeams", c.split_k},
                 {"kWarpsM", s.warps_m},
                 {"kWarpsN", s.warps_n}}) +
         fmt::format("\n// Shared memory: {} bytes.\n", s.shared_bytes) +
         define({{"kChunkBytes", s.chunk_bytes}, {"kScalesAt", s.scales_at}});
}

std::string_view slice_file(const Architecture& architecture, const Matmul& p) {
  if (p.packing) return "mma/slice_packed.cuh";
  if (architecture.is_amd()) return "mma/slice_amd.cuh";
  return p.a.type == f32 ? "mma/slice_fma.cuh" : "mma/slice_nvidia.cuh";
}

std::string matrix_parts(const Matmul& p) {
  std::vector<std::string> scales, operands;
  for (const auto& [id, type, extent] : inputs_of(p)) {
    (id == kScaleA || id == kScaleB ? scales : operands)
        .push_back(
            fmt::format("Input<{}, {}, Extent::{}>", id_name(id), device_type(type), name(extent)));
  }
  const char* of_b = p.packing ? ", GroupLoader" : is_block_scaled(p) ? ", ScaleLoader<B>" : "";
  return fmt::format(
      R"(  using Loaders = Pipeline<Loader<B, {}>, Loader<A, MatrixSource<A>>{}{}>;
  using Scales = List<{}>;
  using Operands = List<{}>;
  gemm<Loaders, Epilogue<Scales, Operands, MatrixDestination>>(p);)",
      p.packing ? "PackedSource" : "MatrixSource<B>", is_block_scaled(p) ? ", ScaleLoader<A>" : "",
      of_b, fmt::join(scales, ", "), fmt::join(operands, ", "));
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
  text.append(schedule_constants(spec));
  if (problem.packing)
    text.append(packed_struct(*problem.packing) + define({{"kZerosAt", spec.zeros_at}}));
  text.append(matrix_instruction(architecture, problem));
  text.append(formula_function(problem));
  text.append(views);
  text.append("\n}  // namespace gemmsmith::gpu\n");
  text.include(scheduler_file(problem));
  text.include(architecture.is_amd() ? "mma/layout_amd.cuh" : "mma/layout_nvidia.cuh");
  text.include(slice_file(architecture, problem));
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
