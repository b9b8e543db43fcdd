#include "emit/gpu/source.h"

#include <fmt/ranges.h>

#include <array>
#include <utility>
#include <vector>

#include "core/matmul.h"

namespace gemmsmith::gpu {
namespace {

// Each is in the order of its enumeration.
constexpr std::array kIdNames{"kA", "kB", "kC", "kD", "kScaleA", "kScaleB", "kBias", "kScaleD"};
constexpr std::array kTypeNames{"float", "float",    "Bf16", "F16", "E4m3",
                                "E5m2",  "E4m3fnuz", "Int8", "int"};

std::vector<std::string> options_for(const Architecture& architecture) {
  if (!architecture.is_amd()) return {"-std=c++20"};
  // Without a fixed unit ID, the bytes differ from one compilation to the next.
  return {"-std=c++20", "-O3", "-nogpulib", "-ffp-contract=off", "-fuse-cuid=none"};
}

}  // namespace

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
  return fmt::format("gemmsmith_{}_{}_{}x{}x{}", patches ? "patches" : name(problem.form),
                     name(problem.a.type), tile.m, tile.n, tile.k);
}

std::string_view device_type(Type type) { return kTypeNames.at(static_cast<std::size_t>(type)); }

std::string id_name(TensorId id) {
  return id < kNamed ? kIdNames.at(id) : fmt::format("TensorId(kNamed + {})", id - kNamed);
}

std::string problem_constants(const Matmul& p, const Tile& fixed) {
  const bool integers = p.a.type == int8;
  return fmt::format(R"(// The problem. A size of 0 is given at launch.
constexpr auto kAddressing = Addressing({});
constexpr auto kRagged = Ragged({});
constexpr Gating kGating = Gating::{};
constexpr int kFixedM = {}, kFixedN = {}, kFixedK = {};
constexpr bool kScaled = {}, kBlockScaled = {}, kGather = {}, kScatter = {}, kInnerBatched = {};
constexpr bool kReadsScale = {}, kWritesScales = {}, kScaleDTransposed = {};
constexpr int kElementBytes = {}, kBiasBytes = {};
using Element = u{};
using Partial = {};
using Sum = {};
using Result = {};
using Out = {};

)",
                     int(p.addressing), int(p.ragged), name(p.gating), fixed.m, fixed.n, fixed.k,
                     is_scaled(p), is_block_scaled(p), p.gather, p.scatter, p.inner_batch > 1,
                     reads_scale_d(p), writes_scales(p),
                     p.addressing == Addressing::records && p.d.scale_layout.transposed,
                     p.a.bytes(1), p.bias.present ? size_of(p.bias.type) : 0, 8 * p.a.bytes(1),
                     integers ? "int" : "float", integers && !is_block_scaled(p) ? "int" : "float",
                     p.d.type == int32 ? "int" : "float", device_type(p.d.type));
}

std::string side_struct(std::string_view name, const Side& s, std::string_view more) {
  return fmt::format(R"(struct {0} {{
  static constexpr TensorId kId = k{0};
  static constexpr int kRows = {1}, kFewestRows = {11}, kRowStep = {12};
  static constexpr int kAt = {2}, kSharers = {3};
  static constexpr int kScaleRows = {4}, kScaleSpan = {5}, kFirstScale = {6};
  static constexpr bool kTransposed = {7}, kScaleTransposed = {8}, kGated = {9};
{10}}};
)",
                     name, s.rows, s.at, s.sharers, s.scale_rows, s.scale_span, s.first_scale,
                     s.transposed, s.scale_transposed, s.gated, more, s.fewest_rows, s.row_step);
}

std::string_view scheduler_file(const Matmul& problem) {
  return is_ragged(problem) ? "gpu/scheduler_ragged.cuh" : "gpu/scheduler_uniform.cuh";
}

}  // namespace gemmsmith::gpu
