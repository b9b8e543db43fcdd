#include "gemmsmith/conv.h"

#include <utility>

#include "conv_state.h"
#include "core/conv_call.h"
#include "core/overlap.h"

namespace gemmsmith {

Conv::Conv(std::shared_ptr<const State> state) : state_(std::move(state)) {}

void Conv::forward(const ConvArgs& args, Stream stream) const {
  const std::size_t workspace = workspace_bytes();
  if (const auto call = resolve(state_->problem, args, workspace)) {
    refuse_overlap(state_->problem, args, workspace);
    state_->launcher->launch(*call, stream);
  }
}

void Conv::backward(const ConvGradientArgs& args, Stream stream) const {
  const PatchLauncher& launcher = *state_->launcher;
  const std::size_t workspace = workspace_bytes();
  const auto [dx, dweight, dbias] = resolve(state_->problem, args, workspace);
  if (dx || dweight || dbias) refuse_overlap(state_->problem, args, workspace);
  if (dx && dweight) {
    launcher.launch_gradients(*dx, *dweight, stream);
  } else if (dx || dweight) {
    launcher.launch(dx ? *dx : *dweight, stream);
  }
  if (dbias) launcher.launch(*dbias, stream);
}

std::size_t Conv::workspace_bytes() const { return state_->launcher->workspace_bytes(); }

}  // namespace gemmsmith
