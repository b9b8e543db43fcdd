// Emits the GPU kernels of a convolution's passes.
#include <fmt/format.h>

#include "gpu/chore_params.h"
#include "ops/conv/gpu_kernels.h"

namespace gemmsmith::gpu {
namespace {

// An offset within a sample fits in 32 bits, so only the slowest digit is widened.
std::string map_struct(std::string_view name, const IndexMap& map, std::int64_t offset = 0) {
  std::string inner = fmt::format("{}", offset), outer = "0";
  std::int64_t below = 1;
  for (const Digit& digit : map.digits()) {
    if (&digit == &map.digits().back()) {
      outer = fmt::format("i64(i / {}) * {}", below, digit.stride);
    } else {
      inner += fmt::format(" + i / {} % {} * {}", below, digit.extent, digit.stride);
    }
    below *= digit.extent;
  }
  return fmt::format(R"(struct {} {{
  static constexpr int kAdditive = {};
  static DEVICE i64 at(auto i) {{ return {} + ({}); }}
}};
)",
                     name, map.additive(256), outer, inner);
}

std::string view_struct(std::string_view id, const PatchView& view) {
  return fmt::format(R"(template <>
struct View<{}> {{
static constexpr int kGranule = {}, kRunThreads = {}, kLineThreads = {};
{}{}}};

)",
                     id, view.granule, view.run_threads, view.line_threads,
                     map_struct("Rows", view.rows), map_struct("Columns", view.columns));
}

std::string views(const Product& product) {
  return "\ntemplate <TensorId>\nstruct View;\n\n" + view_struct("kA", product.a) +
         view_struct("kB", product.b) + view_struct("kD", product.d) +
         view_struct("kBias", {.columns = product.bias});
}

Program chore(const Architecture& architecture, const std::string& entry, const std::string& maps,
              const std::string& call) {
  SourceText text = begin_source(architecture, entry);
  text.include("gpu/chores.cuh");
  text.append(fmt::format(R"(
// ---- This kernel ----
using namespace gemmsmith;

{}
extern "C" __global__ void __launch_bounds__(kChoreThreads) {}(const ChoreParams p) {{
  if (p.release_first) release_next_kernel();
  follow_previous_kernel(p.release_next);
  {}(p);
}}
)",
                          maps, entry, call));
  return {source_of(architecture, entry, text.take()), {kChoreThreads}};
}

Program emit_kernel(const Architecture& architecture, const Copy& c) {
  return chore(architecture, "gemmsmith_copy",
               map_struct("From", c.from) + map_struct("To", c.to, c.offset),
               fmt::format("copy<{}, From, {}, To>", device_type(c.in), device_type(c.out)));
}

Program emit_kernel(const Architecture& architecture, const Total& t) {
  return chore(architecture, "gemmsmith_total", map_struct("Terms", t.terms),
               fmt::format("total<{}, Terms, {}, {}, {}>", device_type(t.in), t.channels.extent,
                           t.channels.stride, t.abreast));
}

}  // namespace

std::vector<PassKernel> emit_pass(const Architecture& architecture, const PassPlan& plan,
                                  const ProductEmitter& emit_product) {
  std::vector<PassKernel> all;
  const auto add = [&](const auto& small, const std::string& job, const std::string& reason) {
    all.push_back({emit_kernel(architecture, small), job, reason});
  };
  if (plan.pack) add(*plan.pack, "pack", "Copies the weight into the workspace, as aligned rows.");
  if (const auto* product = std::get_if<Product>(&plan.main)) {
    const auto [m, n, k] = product->tile;
    all.push_back({emit_product(*product, views(*product)), "product",
                   fmt::format("Multiplies patches where they lie, in {}x{}x{} tiles.", m, n, k)});
  } else {
    add(std::get<Total>(plan.main), "total", "Adds up each channel, in parts.");
  }
  for (int i = 1; const Copy& copy : plan.finish) {
    if (plan.parts > 0) {
      add(copy, "merge", "Adds up the partial sums, in a fixed order.");
    } else {
      add(copy, fmt::format("clear {}", i++), "Writes zeros where no patch lies, along one axis.");
    }
  }
  return all;
}

}  // namespace gemmsmith::gpu
