#include "gemmsmith/conv.h"

#include <utility>

#include "conv_state.h"
#include "core/conv_call.h"

namespace gemmsmith {

Conv::Conv(std::shared_ptr<const State> state) : state_(std::move(state)) {}

void Conv::forward(const ConvArgs& args, Stream stream) const {
  if (const auto call = resolve(state_->problem, args, workspace_bytes())) {
    state_->launcher->launch(*call, stream);
  }
}

void Conv::backward(const ConvGradientArgs& args, Stream stream) const {
  for (const auto& call : resolve(state_->problem, args, workspace_bytes())) {
    if (call) state_->launcher->launch(*call, stream);
  }
}

std::size_t Conv::workspace_bytes() const { return state_->launcher->workspace_bytes(); }

}  // namespace gemmsmith
