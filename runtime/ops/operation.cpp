#include "gemmsmith/operation.h"

#include <utility>
#include <variant>

#include "core/validate.h"
#include "ops/checks.h"
#include "util/fail.h"

namespace gemmsmith {

Signature::Signature(const Request& request)
    : definition_(std::visit([&](const auto& problem) { return define(problem, request); },
                             request.problem)) {}

const Request& Signature::request() const { return definition_->request(); }

int Signature::slots() const { return static_cast<int>(definition_->slots().size()); }

std::optional<int> Signature::find(std::string_view name) const {
  std::optional<int> unused;
  for (const Slot& x : definition_->slots()) {
    if (x.tensor.name != name) continue;
    if (x.tensor.use != Use::none) return x.tensor.slot;
    unused = x.tensor.slot;
  }
  return unused;
}

TensorInfo Signature::tensor(int slot, const LaunchSizes& sizes) const {
  if (slot < 0 || slot >= slots()) reject("slot is {}. Use 0 to {}.", slot, slots() - 1);
  validate_size("m", sizes.m.value_or(0));
  validate_size("batch", sizes.batch.value_or(0));
  validate_size("gather.rows", sizes.gather_rows);
  validate_size("scatter.rows", sizes.scatter_rows);
  const TensorInfo& x = definition_->slots()[slot].tensor;
  return x.use == Use::none ? x : definition_->tensor(slot, sizes);
}

std::vector<TensorInfo> Signature::tensors(const LaunchSizes& sizes) const {
  std::vector<TensorInfo> used;
  for (const Slot& x : definition_->slots()) {
    if (x.tensor.use != Use::none) used.push_back(tensor(x.tensor.slot, sizes));
  }
  return used;
}

Operation::Operation(Signature signature, std::shared_ptr<const Runner> runner)
    : Signature(std::move(signature)),
      runner_(std::move(runner)),
      workspace_bytes_(runner_->workspace_bytes()) {}

std::size_t Operation::workspace_bytes(const LaunchSizes& sizes) const {
  return workspace_bytes_ == 0 ? 0 : runner_->workspace_for(sizes).value_or(workspace_bytes_);
}

void Operation::launch(const LaunchArgs& args, Stream stream) const {
  if (check_arguments(definition(), args, workspace_bytes(args.sizes)))
    runner_->launch(args, stream);
}

void Operation::check(const LaunchArgs& args, Stream stream) const {
  const std::size_t workspace = args.workspace != nullptr ? workspace_bytes(args.sizes) : 0;
  if (check_arguments(definition(), args, workspace)) runner_->check(args, stream);
}

}  // namespace gemmsmith
