// A chain is right if each of its steps is, the product on the A that the first step wrote.
#include <algorithm>
#include <functional>
#include <numeric>

#include "harness/kinds.h"
#include "harness/product.h"
#include "harness/random_weights.h"
#include "harness/rows.h"

namespace gemmsmith::harness {
namespace {

using R = ChainRole;

// A step, and the chain's slot for each of its own.
struct Step {
  AnyProblem problem;
  std::vector<Slot> slots;

  // Its tensors lie in their buffers as the chain's do.
  [[nodiscard]] Setup setup_within(const Setup& chain) const {
    Setup setup{.m = chain.m, .shortcuts = chain.shortcuts, .guard_bands = chain.guard_bands};
    for (Slot own = 0; const Slot slot : slots) {
      if (chain.misalign.contains(slot)) setup.misalign[own] = chain.misalign.at(slot);
      ++own;
    }
    return setup;
  }
};

Step first_step(const ChainProblem& p) {
  if (!p.norm) return {p.quantizer.value(), {R::x, Role::a, Role::scale_a}};
  return {*p.norm,
          {R::x, R::residual, R::norm_weight, R::norm_bias, Role::a, R::sum, Role::scale_a,
           R::second_residual}};
}

Step product_step(const ChainProblem& p) {
  Step step{p.product, std::vector<Slot>(R::x)};
  std::iota(step.slots.begin(), step.slots.end(), 0);
  return step;
}

// Gives the step a workload of its own, with the chain's inputs and results.
Report check_step(const Step& step, const Workload& chain, double budget) {
  Setup setup = step.setup_within(chain.setup());
  std::vector<Slot> results;
  for (const TensorInfo& x : Signature({.problem = step.problem}).tensors()) {
    const Slot slot = step.slots[x.slot];
    if (x.use == TensorInfo::Use::written) {
      results.push_back(x.slot);
    } else if (chain.info(slot).use == TensorInfo::Use::written) {
      setup.values[x.slot] = chain.read(slot);
    } else {
      setup.values[x.slot] = pack(chain.image(slot), chain.placement(slot));
    }
  }
  const Workload alone(chain.device(), step.problem, std::move(setup));
  for (const Slot own : results) {
    const std::span<std::byte> written = chain.memory(step.slots[own]);
    chain.device().copy(alone.memory(own).data(), written.data(), written.size());
  }
  return alone.check(budget);
}

}  // namespace

Setup complete(const ChainProblem& p, Setup setup) { return complete(p.product, std::move(setup)); }

Placement place(const ChainProblem& p, const Setup& setup, Slot slot) {
  const Step first = first_step(p);
  const auto found = std::ranges::find(first.slots, slot);
  if (found == first.slots.end()) return place(p.product, setup, slot);
  const auto own = static_cast<Slot>(found - first.slots.begin());
  const Setup within = first.setup_within(setup);
  return p.norm ? place(*p.norm, within, own) : place(p.quantizer.value(), within, own);
}

// An input that is overwritten has the results' poison in its gaps.
Drawing drawing(const ChainProblem& p, const Workload& workload, Slot slot) {
  if (slot == R::x) return {kHuge};
  const bool in_place = workload.setup().in_place && slot == overwritable(p.product);
  Drawing how{in_place ? kOutputPoison : input_poison(workload.placement(slot).type)};
  if (slot == Role::b && p.product.packing) how.draw = std::bind_front(fill_packed, p.product);
  if (slot == Role::scale_a) how.draw = std::bind_front(fill_scales, int8);
  if (slot == Role::scale_b) how.draw = std::bind_front(fill_scales, p.product.b.value());
  if (slot == Role::scale_d) how.draw = std::bind_front(fill_scales, f32);
  return how;
}

Junk junk(const ChainProblem& /*problem*/, const Setup& /*setup*/) { return {kHuge, 4}; }

std::vector<Pass> passes(const ChainProblem& p, const Workload& workload) {
  double bytes = 0;
  for (const Slot slot : workload.slots()) {
    bytes += static_cast<double>(workload.info(slot).span() * size_of(workload.info(slot).type));
  }
  const auto elements = static_cast<double>(workload.setup().m.value() * p.product.n);
  return {{Role::d, workload.slots(), 2 * elements * static_cast<double>(p.product.k), bytes}};
}

Report check(const ChainProblem& p, const Workload& workload, Slot /*result*/, double budget) {
  Report first = check_step(first_step(p), workload, budget);
  if (first.ok()) return check_step(product_step(p), workload, budget);
  if (first.subject.empty()) first.subject = workload.info(Role::a).name;
  return first;
}

}  // namespace gemmsmith::harness
