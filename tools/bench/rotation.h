// Copies of the tensors of one pass, which timed launches take in turn so that caches do not help.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "harness/product.h"
#include "harness/workload.h"

namespace gemmsmith::bench {

using harness::Role;
using harness::Slot;

/// Set 0 is the workload's own, so it is the one that can be checked.
class Rotation {
 public:
  Rotation(std::shared_ptr<harness::Workload> workload, harness::Pass pass);

  [[nodiscard]] std::size_t size() const { return sets_.size(); }
  /// With no workspace.
  [[nodiscard]] const LaunchArgs& args(std::size_t set) const { return sets_[set]; }

  /// Takes a fraction of a second, so it may sample.
  [[nodiscard]] harness::Report check() const;
  /// Whether a result with this report is worth timing.
  [[nodiscard]] bool accepts(const harness::Report& report, bool from_peer) const;

  [[nodiscard]] harness::Workload& workload() const { return *workload_; }
  [[nodiscard]] const harness::Pass& pass() const { return pass_; }

  // These two are for a product.

  [[nodiscard]] const Problem& problem() const { return workload_->problem(); }
  [[nodiscard]] std::vector<Group> products(std::size_t set) const {
    return harness::products_of(*workload_, set);
  }

 private:
  std::shared_ptr<harness::Workload> workload_;
  harness::Pass pass_;
  std::vector<LaunchArgs> sets_;
};

using Inputs = std::shared_ptr<Rotation>;

/// One for each pass of the problem. They share a workload.
std::vector<Inputs> rotations(harness::Device& device, const harness::AnyProblem& problem,
                              harness::Setup setup);

/// Random operands of the same sizes as `like`, for a peer that needs another type or layout.
/// Returns `like` if it needs nothing else.
Inputs restated(const Inputs& like, const Problem& problem);

}  // namespace gemmsmith::bench
