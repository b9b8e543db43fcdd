#include "emit/gpu/source.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "core/matmul.h"

namespace gemmsmith::gpu {
namespace {

// Each is in the order of its enumeration.
constexpr std::array kIdNames{"kA", "kB", "kC", "kD", "kScaleA", "kScaleB", "kBias", "kScaleD"};
constexpr std::array kAddressings{"single", "strided", "pointers", "records"};
constexpr std::array kRaggednesses{"none", "m_runs", "m_counts", "all"};
constexpr std::array kTypeNames{"float", "float",    "Bf16", "F16", "E4m3",
                                "E5m2",  "E4m3fnuz", "Int8", "int"};

std::vector<std::string> options_for(const Architecture& architecture) {
  if (!architecture.is_amd()) return {"-std=c++20"};
  // Without a fixed unit ID, the bytes differ from one compilation to the next.
  return {"-std=c++20", "-O3", "-nogpulib", "-ffp-contract=off", "-fuse-cuid=none"};
}

}  // namespace

Constant::Constant(std::string_view name, bool value)
    : definition(fmt::format("constexpr bool {} = {};", name, value)) {}

Constant::Constant(std::string_view name, int value)
    : definition(fmt::format("constexpr int {} = {};", name, value)) {}

Constant::Constant(std::string_view name, const std::string& enumerator)
    : definition(fmt::format("constexpr auto {} = {};", name, enumerator)) {}

std::string define(std::initializer_list<Constant> constants, std::string_view prefix) {
  std::string text;
  for (const Constant& x : constants) text += fmt::format("{}{}\n", prefix, x.definition);
  return text;
}

SourceText begin_source(const Architecture& architecture, std::string_view entry) {
  const auto options = options_for(architecture);
  SourceText text;
  if (architecture.is_amd()) {
    text.append(fmt::format(R"(// {}
// clang -xhip --offload-arch={} --offload-device-only -nogpuinc {}
#define CHIP {:#x}
)",
                            entry, architecture.name, fmt::join(options, " "),
                            architecture.number));
  } else {
    text.append(fmt::format(R"(// {0}
// nvcc {1} -cubin -gencode=arch=compute_{2},code=sm_{2}
#define CHIP {3}
)",
                            entry, fmt::join(options, " "), architecture.name.substr(3),
                            architecture.number));
  }
  text.include(architecture.is_amd() ? "hip/numbers.cuh" : "cuda/numbers.cuh");
  text.include("gpu/elements.cuh");
  return text;
}

Source source_of(const Architecture& architecture, const std::string& entry, std::string text) {
  return {entry, std::move(text), std::string(architecture.name), options_for(architecture)};
}

std::string entry_name(const Matmul& problem, const Tile& tile, bool patches) {
  const std::string codes = problem.packing ? fmt::format("_{}", name(problem.packing->code)) : "";
  return fmt::format("gemmsmith_{}_{}{}_{}x{}x{}", patches ? "patches" : name(problem.form),
                     name(problem.a.type), codes, tile.m, tile.n, tile.k);
}

std::string_view device_type(Type type) { return kTypeNames.at(static_cast<std::size_t>(type)); }

std::string id_name(TensorId id) {
  return id < kNamed ? kIdNames.at(id) : fmt::format("TensorId(kNamed + {})", id - kNamed);
}

std::string problem_constants(const Matmul& p, const Tile& fixed) {
  const bool integers = p.a.type == int8;
  const auto number = [](bool is_integer) { return is_integer ? "int" : "float"; };
  return "// The problem. A size of 0 is given at launch.\n" +
         define({{"kAddressing", fmt::format("Addressing::{}", kAddressings.at(int(p.addressing)))},
                 {"kRagged", fmt::format("Ragged::{}", kRaggednesses.at(int(p.ragged)))},
                 {"kGating", fmt::format("Gating::{}", name(p.gating))},
                 {"kFixedM", fixed.m},
                 {"kFixedN", fixed.n},
                 {"kFixedK", fixed.k},
                 {"kChunkElements", chunk_elements(p)},
                 {"kBlockScaled", is_block_scaled(p)},
                 {"kGather", p.gather},
                 {"kScatter", p.scatter},
                 {"kInnerBatched", p.inner_batch > 1},
                 {"kReadsScale", reads_scale_d(p)},
                 {"kWritesScales", writes_scales(p)},
                 {"kScaleDTransposed",
                  p.addressing == Addressing::records && p.d.scale_layout.transposed},
                 {"kBiasBytes", p.bias.present ? size_of(p.bias.type) : 0}}) +
         fmt::format("using Partial = {};\n", number(integers)) +
         fmt::format("using Sum = {};\n", number(integers && !is_block_scaled(p))) +
         fmt::format("using Result = {};\n", number(p.d.type == int32)) +
         fmt::format("using Out = {};\n\n", device_type(p.d.type));
}

std::string side_struct(std::string_view name, const Side& s,
                        std::initializer_list<Constant> more) {
  constexpr std::string_view kMember = "  static ";
  const std::string members = define({{"kId", fmt::format("TensorId::k{}", name)},
                                      {"kBits", s.format.bits},
                                      {"kBoxes", s.boxes},
                                      {"kRows", s.rows},
                                      {"kFewestRows", s.fewest_rows},
                                      {"kRowStep", s.row_step},
                                      {"kAt", s.at},
                                      {"kSharers", s.sharers},
                                      {"kTransposed", s.transposed},
                                      {"kGated", s.gated},
                                      {"kScaled", s.format.scales.present},
                                      {"kScaleRows", s.scale_rows},
                                      {"kScaleSpan", s.scale_span},
                                      {"kFirstScale", s.first_scale},
                                      {"kScaleTransposed", s.scale_transposed}},
                                     kMember);
  return fmt::format("struct {} {{\n  using Type = {};\n  using Element = u{};\n{}{}}};\n", name,
                     device_type(s.format.type), std::max(s.format.bits, 8), members,
                     define(more, kMember));
}

std::string packed_struct(const Packing& x) {
  // Each is in the order of its enumeration.
  constexpr std::array kCodes{"Int4", "E2m1", "Int8", "E4m3", "E5m2"};
  constexpr std::array kScales{"float", "Bf16", "F16", "E4m3", "E8m0"};
  const PackedForm form(x);
  return fmt::format(
      "\n// A tile of packed weights.\n"
      "struct Packed {{\n  using Code = {};\n  using Scale = {};\n{}}};\n",
      kCodes.at(static_cast<std::size_t>(x.code)), kScales.at(static_cast<std::size_t>(x.scale)),
      define({{"kRows", PackedForm::kRows},
              {"kGroups", form.groups},
              {"kHasZeros", x.zero_points},
              {"kRowBytes", form.row_bytes},
              {"kScalesAt", form.scales_at},
              {"kZerosAt", form.zeros_at},
              {"kBytes", form.tile_bytes}},
             "  static "));
}

std::string_view scheduler_file(const Matmul& problem) {
  return is_ragged(problem) ? "gpu/scheduler_ragged.cuh" : "gpu/scheduler_uniform.cuh";
}

}  // namespace gemmsmith::gpu
