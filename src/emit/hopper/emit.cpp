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
constexpr std::array kLoadNames{"host_map", "device_map", "device_map_if_aligned",
                                "aligned",  "unaligned",  "tiles"};

std::string side(std::string_view name, const Side& s) {
  return side_struct(name, s,
                     {{"kLoad", fmt::format("hopper::Load::{}", kLoadNames.at(int(s.load)))},
                      {"kMnMajor", s.mn_major},
                      {"kInStrips", s.in_strips}});
}

std::string schedule_constants(const KernelSpec& s) {
  const Choice& c = s.choice;
  return "// The schedule.\n" + side("A", s.a) + side("B", s.b) +
         (c.swap ? "using Left = B;\nusing Right = A;\n" : "using Left = A;\nusing Right = B;\n") +
         define({{"kSwap", c.swap},
                 {"kPersistent", c.persistent},
                 {"kStages", c.stages},
                 {"kChunks", s.chunks},
                 {"kSplit", c.split_k},
                 {"kSplitRun", s.split_run},
                 {"kSplitDeal", s.split_deal()},
                 {"kBand", s.band},
                 {"kLikelySteps", s.likely_steps},
                 {"kConsumers", s.consumers},
                 {"kSlabs", s.slabs},
                 {"kProducerWarps", s.producer_warps},
                 {"kPicked", c.picked},
                 {"kMakerWarps", c.makers.warps},
                 {"kMakesScale", c.makers.scale},
                 {"kStepsOverlap", s.steps_overlap},
                 {"kOpensAtOnce", s.opens_at_once},
                 {"kStaggeredSteps", s.staggered_steps},
                 {"kSkipsIdleSlabs", s.skips_idle_slabs},
                 {"kReportsProgress", s.reports_progress},
                 {"kFollowsProgress", s.follows_progress},
                 {"kScaleMaps", s.scale_maps},
                 {"kTmaStore", s.tma_store},
                 {"kCutsStores", s.cuts_stores},
                 {"kStoresInTurns", s.stores_in_turns}});
}

std::string resource_constants(const KernelSpec& s) {
  return "// Registers. With budgets of 0, all threads keep what they start with.\n" +
         define({{"kConsumerRegisters", s.producer_registers > 0 ? s.registers : 0},
                 {"kProducerRegisters", s.producer_registers},
                 {"kScratch", s.scratch},
                 {"kParts", s.parts},
                 {"kRunElements", s.run_elements},
                 {"kSumGroups", s.sum_groups},
                 {"kEarlyScalePairs", s.early_scale_pairs},
                 {"kHeldSubtiles", s.held_subtiles}}) +
         fmt::format("\n// Shared memory: {} bytes, with the stages first.\n", s.shared_bytes) +
         define({{"kStageBytes", s.stage_bytes()},
                 {"kChunkBytes", s.chunk_bytes()},
                 {"kLimbsAt", s.limbs_at},
                 {"kStagingAt", s.staging_at},
                 {"kStagingBuffers", s.staging_buffers},
                 {"kPartialsAt", s.partials_at},
                 {"kPartialsInRing", s.partials_in_ring},
                 {"kWarpSumsAt", s.warp_sums_at},
                 {"kMapDraftAt", s.map_draft_at},
                 {"kMapSlots", s.map_slots},
                 {"kMaximaAt", s.maxima_at},
                 {"kZerosAt", s.zeros_at},
                 {"kScalesAt", s.scales_at},
                 {"kScaleSlots", s.scale_slots},
                 {"kScaleSlotSize", s.scale_slot_size},
                 {"kMappedScalesAt", s.mapped_scales_at},
                 {"kRowAt", s.row_at},
                 {"kRowScaleAt", s.row_scale_at},
                 {"kMakersScratchAt", s.makers_scratch_at},
                 {"kTicketsAt", s.tickets_at},
                 {"kTicketSlots", s.ticket_slots},
                 {"kRingBarriersAt", s.ring_barriers_at},
                 {"kSplitBarriersAt", s.split_barriers_at}});
}

std::string staged_inputs(const KernelSpec& s) {
  std::vector<std::string> staged;
  for (const EpilogueInput& input : s.inputs) {
    if (!input.first_box) continue;
    staged.push_back(
        fmt::format("{{{}, {}}}", id_name(input.id), kLineBytes / size_of(input.type)));
  }
  return "// The epilogue.\n" +
         define({{"kStagedInputs", int(staged.size())},
                 {"kInputStages", s.input_stages},
                 {"kBoxesPerStage", s.boxes_per_stage}}) +
         fmt::format(R"(DEVICE StagedInput staged_input(int i) {{
  constexpr StagedInput kInputs[kMostStagedInputs]{{{}}};
  return kInputs[i];
}}
)",
                     fmt::join(staged, ", "));
}

void include_main_loop(SourceText& text, const KernelSpec& s) {
  if (s.warps_divide_k()) return text.include("hopper/main_loop_warps.cuh");
  if (s.multiply == Multiply::limbs) return text.include("hopper/main_loop_limbs.cuh");
  if (s.b.load == Load::tiles) {
    text.include(s.a.format.bits == 8 ? "hopper/packed_to_8.cuh" : "hopper/packed_to_16.cuh");
    if (s.multiply == Multiply::packed_by_warps) {
      return text.include("hopper/main_loop_packed_warps.cuh");
    }
    text.include("hopper/promote_groups.cuh");
    return text.include("hopper/main_loop_promoted.cuh");
  }
  if (s.multiply == Multiply::fma) {
    text.include("hopper/multiply_fma.cuh");
  } else {
    text.include(s.multiply == Multiply::decoded ? "hopper/left_decoded.cuh"
                                                 : "hopper/left_described.cuh");
    text.include("hopper/multiply_tensor.cuh");
  }
  if (s.scratch == 0) return text.include("hopper/main_loop_direct.cuh");
  text.include("hopper/promote_chunks.cuh");
  text.include("hopper/main_loop_promoted.cuh");
}

void include_makers(SourceText& text, const MakersText& makers) {
  if (makers.file.empty()) return text.include("hopper/makers_copy.cuh");
  text.append(makers.constants);
  text.include("hopper/team_makers.cuh");
  text.include(makers.file);
  text.append(fmt::format(
      "\nnamespace gemmsmith::pieces {{\nDEVICE void make(const NormParams& p) {{ {} }}\n}}\n",
      makers.statement));
  text.include("hopper/makers.cuh");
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
  gemm<EpilogueOf<Scales, Operands>, {}{}>(p);
}}
)",
                     s.threads, s.blocks_per_sm,
                     cluster > 1 ? fmt::format(" __cluster_dims__({}, 1, 1)", cluster) : "", name,
                     fmt::join(scales, ", "), fmt::join(operands, ", "), output,
                     s.makes_a() ? ", Makers" : "");
}

Source emit_kernel(const Matmul& problem, const KernelSpec& spec, std::string_view views,
                   const MakersText& makers) {
  const bool patches = !views.empty();
  const Architecture& architecture = architectures().front();
  const std::string entry =
      entry_name(problem, spec.choice.tile, patches) + (spec.choice.picked ? "_picked"
                                                        : spec.makes_a()   ? "_chain"
                                                                           : "");
  SourceText text = begin_source(architecture, entry);
  text.include("hopper/ptx.cuh");
  text.include("hopper/vocabulary.h");
  text.include("gpu/functions.cuh");
  text.append("\n// ---- This kernel ----\nnamespace gemmsmith::gpu {\n\n");
  text.append(problem_constants(problem, spec.fixed));
  text.append(define({{"kConvolves", patches}}));
  text.append(schedule_constants(spec));
  if (problem.packing) text.append(packed_struct(*problem.packing));
  // A convolution adds its bias as it stores.
  text.append(formula_function(patches ? lower_valid({}) : problem));
  text.append(views);
  text.append("\n}  // namespace gemmsmith::gpu\n\nnamespace gemmsmith::hopper {\n\n");
  text.append(resource_constants(spec));
  if (spec.multiply <= Multiply::packed) text.append(wgmma_wrapper(problem, spec));
  text.append(staged_inputs(spec));
  text.append("\n}  // namespace gemmsmith::hopper\n");
  text.include(spec.choice.picked ? "hopper/scheduler_picked.cuh" : scheduler_file(problem));
  text.include(patches ? "hopper/load_patches.cuh" : "hopper/load_threads.cuh");
  include_main_loop(text, spec);
  text.include(patches                    ? "hopper/store_patches.cuh"
               : spec.staging_buffers > 0 ? "hopper/store_staged.cuh"
               : spec.stores_sectors      ? "hopper/store_sectors.cuh"
                                          : "hopper/store_direct.cuh");
  if (spec.makes_a()) include_makers(text, makers);
  text.include("hopper/gemm.cuh");
  text.append(entry_point(entry, problem, spec));
  return source_of(architecture, entry, text.take());
}

}  // namespace

Source emit(const Matmul& problem, const KernelSpec& spec, std::string_view views) {
  return emit_kernel(problem, spec, views, {});
}

Source emit_with_makers(const Matmul& problem, const KernelSpec& spec, const MakersText& makers) {
  return emit_kernel(problem, spec, {}, makers);
}

}  // namespace gemmsmith::hopper
