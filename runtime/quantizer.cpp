#include "gemmsmith/quantizer.h"

#include <utility>

#include "core/overlap.h"
#include "core/quantizer.h"
#include "quantizer_state.h"

namespace gemmsmith {

Quantizer::Quantizer(std::shared_ptr<const State> state) : state_(std::move(state)) {}

void Quantizer::launch(const QuantizerArgs& args, Stream stream) const {
  const std::size_t workspace = workspace_bytes();
  if (const auto call = resolve(state_->problem, args, workspace)) {
    refuse_overlap(state_->problem, *call, workspace);
    state_->launcher->launch(*call, stream);
  }
}

std::size_t Quantizer::workspace_bytes() const { return state_->launcher->workspace_bytes(); }

}  // namespace gemmsmith
