#include "bench/conv.h"

#include <map>
#include <utility>

#include "harness/conv_check.h"
#include "util/cores.h"

namespace gemmsmith::bench {
namespace {

using harness::ConvRole;
using harness::ConvWorkload;
using enum ConvRole;

// The reference costs each core about this many multiply-adds: a fiftieth of a second.
constexpr double kCheckPerCore = 2e6;

// Copies of a workload's tensors, which its passes share.
class Copies {
 public:
  explicit Copies(std::shared_ptr<const ConvWorkload> workload) : workload_(std::move(workload)) {}

  [[nodiscard]] const ConvWorkload& workload() const { return *workload_; }

  // Copy 0 is the workload's own. The others are made when they are first asked for.
  std::byte* address(ConvRole role, std::size_t copy) {
    const harness::Guarded& original = workload_->memory(role);
    if (copy == 0) return original.data();
    harness::Buffer& buffer = buffers_[{role, copy}];
    if (!buffer) {
      buffer = workload_->device().allocate(original.bytes());
      workload_->device().copy(buffer.get(), original.data(), original.bytes());
    }
    return buffer.get();
  }

 private:
  std::shared_ptr<const ConvWorkload> workload_;
  std::map<std::pair<ConvRole, std::size_t>, harness::Buffer> buffers_;
};

std::vector<ConvRole> tensors_of(const ConvProblem& problem, ConvRole result) {
  if (result == dx) return {dx, dy, weight};
  if (result == dweight) return {dweight, dy, x};
  if (result == dbias) return {dbias, dy};
  if (problem.bias) return {y, x, weight, bias};
  return {y, x, weight};
}

double bytes_moved(const ConvWorkload& workload, ConvRole result) {
  std::int64_t bytes = 0;
  for (const ConvRole role : tensors_of(workload.problem(), result))
    bytes += workload.memory(role).bytes();
  return static_cast<double>(bytes);
}

double operations(const ConvWorkload& workload, ConvRole result) {
  const ConvProblem& p = workload.problem();
  const auto elements = [&](ConvRole role) {
    return static_cast<double>(workload.memory(role).bytes()) / size_of(p.type);
  };
  if (result == dbias) return elements(dy);
  const double patches = p.transposed ? elements(x) / static_cast<double>(p.in_channels)
                                      : elements(y) / static_cast<double>(p.out_channels);
  return 2 * patches * elements(weight);
}

// The sets of the tensors that one pass uses.
class PassRotation final : public Sets {
 public:
  PassRotation(std::shared_ptr<Copies> copies, ConvRole result)
      : copies_(std::move(copies)), result_(result) {
    const ConvWorkload& workload = copies_->workload();
    sets_.resize(count_for(bytes_moved(workload, result)));
    for (std::size_t i = 0; i < sets_.size(); ++i) {
      std::map<ConvRole, std::byte*> at;
      for (const ConvRole role : tensors_of(workload.problem(), result))
        at[role] = copies_->address(role, i);
      void* workspace = workload.workspace().data();
      sets_[i] = {
          {workload.batch(), at[x], at[weight], at[bias], at[y], workspace},
          {workload.batch(), at[x], at[weight], at[dy], at[dx], at[dweight], at[dbias], workspace}};
    }
  }

  [[nodiscard]] std::size_t size() const override { return sets_.size(); }
  void reset() override { copies_->workload().memory(result_).poison(); }

  [[nodiscard]] harness::Report check() const override {
    return harness::check(copies_->workload(), result_, kCheckPerCore * usable_cores());
  }

  // The bounds of long sums are too wide to catch much, so the overall error is limited too. Among
  // very few elements, it may be large by chance.
  [[nodiscard]] bool accepts(const harness::Report& report, bool /*from_peer*/) const override {
    return report.ok() && (report.checked < 8 || report.relative_error <= 5e-3);
  }

  void launch(const Conv& conv, std::size_t set, Stream stream) const {
    if (result_ == y) return conv.forward(sets_[set].first, stream);
    conv.backward(sets_[set].second, stream);
  }

 private:
  std::shared_ptr<Copies> copies_;
  ConvRole result_;
  std::vector<std::pair<ConvArgs, ConvGradientArgs>> sets_;
};

}  // namespace

std::vector<ConvPass> conv_passes(const Conv& conv,
                                  const std::shared_ptr<const ConvWorkload>& workload) {
  const auto copies = std::make_shared<Copies>(workload);
  std::vector<ConvPass> passes;
  for (const ConvRole result : harness::results_of(workload->problem())) {
    const auto variants = [=] {
      const auto sets = std::make_shared<PassRotation>(copies, result);
      const auto launch = [=](std::size_t set, Stream on) { sets->launch(conv, set, on); };
      return std::vector<Variant>{{sets, launch}};
    };
    passes.push_back({{std::string(name(result)), variants},
                      operations(*workload, result),
                      bytes_moved(*workload, result)});
  }
  return passes;
}

}  // namespace gemmsmith::bench
