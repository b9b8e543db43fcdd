#include "plan/hopper/plan.h"

#include "plan/gpu/cards.h"
#include "util/math.h"

namespace gemmsmith::hopper {
namespace {

std::string loads(const Side& side) {
  switch (side.load) {
    case Load::host_map:
      return "TMA";
    case Load::tiles:
      return "TMA, in whole tiles";
    case Load::device_map:
    case Load::device_map_if_aligned:
      return "TMA with maps built on the device";
    default:
      return "threads";
  }
}

// Among other layers, a large one's weights stream fastest as one wide tile for each
// multiprocessor, or for each pair that then splits K.
void widen(const Matmul& p, int sms, Choice& c) {
  constexpr int kFewestRows = 24, kMostRows = 256;
  const std::int64_t share = ceil_div(p.n, sms);
  if (p.b.layout.transposed || !has_long_k(p) || share < kFewestRows || share > kMostRows) return;
  c.split_k = share <= 64 ? 2 : 1;
  c.tile.n = static_cast<int>(round_up(share * c.split_k, 16));
  c.tile.k = chunk_elements(p) * (c.tile.n > 128 ? 1 : 2);
  c.persistent = false;
}

}  // namespace

std::string Family::explain(const Spec& spec) {
  return fmt::format("A comes by {} and B by {}.", loads(spec.a), loads(spec.b));
}

Plan make_plan(const Matmul& problem, const Options& options, int sms) {
  return gpu::make_plan(Family{architectures().front(), options, gpu::resized(fitted_card(), sms)},
                        problem);
}

std::optional<KernelSpec> plan_with_makers(const Matmul& problem, const Options& options, int sms,
                                           Makers makers) {
  const Plan plan = make_plan(problem, options, sms);
  const KernelSpec& s = plan.kernels[plan.kernel_for(1)];
  Choice choice = s.choice;
  const bool streams_b = choice.swap && s.a.rows == 8 && choice.cluster == 1 &&
                         s.a.load == Load::host_map && s.b.load == Load::host_map &&
                         s.multiply == Multiply::described && !is_block_scaled(problem);
  // Each block makes the row again, so a second wave would wait for it again.
  const bool one_wave = choice.persistent || ceil_div(problem.n, s.b.rows) * choice.split_k <= sms;
  if (!streams_b || !one_wave) return std::nullopt;
  if (options.schedule == Schedule{} && options.max_sms == 0) widen(problem, sms, choice);
  choice.makers = makers;
  choice.stages = options.schedule.stages.value_or(0);
  choice.blocks_wanted = 1;
  Refusal unused;
  return make_spec(problem, options, choice, unused);
}

}  // namespace gemmsmith::hopper
