#include "emit/hopper/emit.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <vector>

#include "core/matmul.h"
#include "emit/gpu/formula.h"
#include "emit/gpu/source.h"
#include "emit/hopper/wgmma.h"

namespace gemmsmith::hopper {
namespace {

// In the order of the enumeration.
constexpr std::array kLoadNames{"host_map", "device_map", "device_map_if_aligned", "aligned",
                                "unaligned"};

std::string side(std::string_view name, const Side& s) {
  return side_struct(
      name, s,
      fmt::format(R"(  static constexpr hopper::Load kLoad = hopper::Load::{};
  static constexpr bool kMnMajor = {}, kInStrips = {};
)",
                  kLoadNames.at(static_cast<std::size_t>(s.load)), s.mn_major, s.in_strips));
}

std::string schedule_constants(const KernelSpec& s) {
  const Choice& c = s.choice;
  return fmt::format(R"(// The schedule.
{}{}using Left = {};
using Right = {};
constexpr bool kSwap = {}, kPersistent = {}, kTmaStore = {};
constexpr int kStages = {}, kChunks = {}, kSplit = {}, kSplitRun = {}, kBand = {};
constexpr int kConsumers = {}, kSlabs = {}, kProducerWarps = {};
constexpr bool kStepsOverlap = {}, kStaggers = {}, kSkipsIdleSlabs = {}, kMapsScales = {};
constexpr bool kStoresInTurns = {};

)",
                     side("A", s.a), side("B", s.b), c.swap ? "B" : "A", c.swap ? "A" : "B", c.swap,
                     c.persistent, s.tma_store, c.stages, s.chunks, c.split_k, s.split_run, s.band,
                     s.consumers, s.slabs, s.producer_warps, s.steps_overlap, s.staggers,
                     s.skips_idle_slabs, s.maps_scales, s.stores_in_turns);
}

std::string resource_constants(const KernelSpec& s) {
  return fmt::format(R"(// Registers. With budgets of 0, all threads keep what they start with.
constexpr int kConsumerRegisters = {}, kProducerRegisters = {};
constexpr int kScratch = {}, kParts = {}, kEarlyScalePairs = {}, kHeldPatches = {};

// Shared memory: {} bytes, with the stages first.
constexpr int kChunkBytes = {};
constexpr int kStagingAt = {}, kStagingBuffers = {}, kPartialsAt = {};
constexpr int kMapDraftAt = {}, kMapSlots = {}, kMaximaAt = {}, kZerosAt = {};
constexpr int kScalesAt = {}, kScaleSlots = {}, kScaleSlotSize = {}, kMappedScalesAt = {};
constexpr int kRingBarriersAt = {}, kSplitBarriersAt = {};

)",
                     s.producer_registers > 0 ? s.registers : 0, s.producer_registers, s.scratch,
                     s.parts, s.early_scale_pairs, s.held_patches, s.shared_bytes, s.chunk_bytes,
                     s.staging_at, s.staging_buffers, s.partials_at, s.map_draft_at, s.map_slots,
                     s.maxima_at, s.zeros_at, s.scales_at, s.scale_slots, s.scale_slot_size,
                     s.mapped_scales_at, s.ring_barriers_at, s.split_barriers_at);
}

std::string staged_inputs(const KernelSpec& s) {
  std::vector<std::string> staged;
  for (const EpilogueInput& input : s.inputs) {
    if (!input.first_box) continue;
    staged.push_back(
        fmt::format("{{{}, {}}}", id_name(input.id), kChunkBytes / size_of(input.type)));
  }
  return fmt::format(R"(// The epilogue.
constexpr int kStagedInputs = {}, kInputStages = {}, kBoxesPerStage = {};
DEVICE StagedInput staged_input(int i) {{
  constexpr StagedInput kInputs[kMostStagedInputs]{{{}}};
  return kInputs[i];
}}
)",
                     staged.size(), s.input_stages, s.boxes_per_stage, fmt::join(staged, ", "));
}

std::string input_type(const EpilogueInput& input) {
  const std::string_view type = device_type(input.type);
  if (input.widens) return fmt::format("WideningMatrix<{}>", input.first_box.value());
  if (input.first_box) return fmt::format("StagedMatrix<{}, {}>", type, *input.first_box);
  if (input.extent == Extent::matrix)
    return fmt::format("DirectMatrix<{}, {}>", id_name(input.id), type);
  return fmt::format("Vector<{}, {}, Extent::{}, {}>", id_name(input.id), type, name(input.extent),
                     input.table_at);
}

std::string entry_point(const std::string& name, const Matmul& p, const KernelSpec& s) {
  std::vector<std::string> scales, operands;
  for (const EpilogueInput& input : s.inputs) {
    (input.id == kScaleA || input.id == kScaleB ? scales : operands).push_back(input_type(input));
  }
  const std::string_view output = writes_scales(p)   ? "BlockScales<Out>"
                                  : reads_scale_d(p) ? "GivenScale"
                                                     : "Unscaled";
  const int cluster = s.cluster_blocks();
  return fmt::format(R"(
// ---- The entry point ----
extern "C" __global__ void __launch_bounds__({}, {}){}
{}(const __grid_constant__ gemmsmith::hopper::Params p) {{
  using namespace gemmsmith;
  using namespace gemmsmith::hopper;
  using Scales = List<{}>;
  using Operands = List<{}>;
  gemm<EpilogueOf<Scales, Operands>, {}>(p);
}}
)",
                     s.threads, s.blocks_per_sm,
                     cluster > 1 ? fmt::format(" __cluster_dims__({}, 1, 1)", cluster) : "", name,
                     fmt::join(scales, ", "), fmt::join(operands, ", "), output);
}

}  // namespace

Source emit(const Matmul& problem, const KernelSpec& spec, std::string_view views) {
  const bool patches = !views.empty();
  const Architecture& architecture = architectures().front();
  const std::string entry = entry_name(problem, spec.choice.tile, patches);
  SourceText text = begin_source(architecture, entry);
  text.include("hopper/ptx.cuh");
  text.include("hopper/vocabulary.h");
  text.include("gpu/functions.cuh");
  text.append("\n// ---- This kernel ----\nnamespace gemmsmith::gpu {\n\n");
  text.append(problem_constants(problem, spec.fixed));
  text.append(fmt::format("constexpr bool kConvolves = {};\n\n", patches));
  text.append(schedule_constants(spec));
  // A convolution adds its bias as it stores.
  text.append(formula_function(patches ? lower_valid({}) : problem));
  text.append(views);
  text.append("\n}  // namespace gemmsmith::gpu\n\nnamespace gemmsmith::hopper {\n\n");
  text.append(resource_constants(spec));
  if (problem.a.type != f32) text.append(wgmma_wrapper(problem, spec));
  text.append(staged_inputs(spec));
  text.append("\n}  // namespace gemmsmith::hopper\n");
  text.include(scheduler_file(problem));
  text.include(patches ? "hopper/load_patches.cuh" : "hopper/load_threads.cuh");
  text.include(problem.a.type == f32 ? "hopper/multiply_fma.cuh" : "hopper/multiply_tensor.cuh");
  text.include(spec.scratch > 0 ? "hopper/main_loop_promoted.cuh" : "hopper/main_loop_direct.cuh");
  text.include(patches                    ? "hopper/store_patches.cuh"
               : spec.staging_buffers > 0 ? "hopper/store_staged.cuh"
                                          : "hopper/store_direct.cuh");
  text.include("hopper/gemm.cuh");
  text.append(entry_point(entry, problem, spec));
  return source_of(architecture, entry, text.take());
}

}  // namespace gemmsmith::hopper
