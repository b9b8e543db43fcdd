#include "harness/shortcuts.h"

#include <algorithm>

namespace gemmsmith::harness {

Shortcuts shortcuts_of(const Context& context, const Request& request, const Setup& setup) {
  if (context.target() != "sm_90a") return {};
  Shortcuts shortcuts{.fp8_sums = true};
  for (const Request& product : context.products(request)) {
    const auto& p = std::get<Problem>(product.problem);
    if (!p.packing || product.options.batch_invariant) continue;
    const std::int64_t m = setup.m.value_or(p.m.max);
    const auto holds_m = [&](Range range) { return range.min <= m && m <= range.max; };
    for (const Kernel& kernel : context.plan(p, product.options)) {
      const bool may_run = kernel.serves.empty() ? !setup.misalign.empty()
                                                 : p.form != Form::dense ||
                                                       std::ranges::any_of(kernel.serves, holds_m);
      shortcuts.rounded_weights |= may_run && kernel.schedule.tile.value().m > p.packing->group / 2;
    }
  }
  return shortcuts;
}

}  // namespace gemmsmith::harness
