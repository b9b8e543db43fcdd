#include "gemmsmith/gemm.h"

#include <utility>

#include "core/call.h"
#include "core/overlap.h"
#include "gemm_state.h"
#include "table_check.h"

namespace gemmsmith {

Gemm::Gemm(std::shared_ptr<const State> state) : state_(std::move(state)) {}

void Gemm::launch(const Args& args, Stream stream) const {
  const Call call = resolve(state_->problem, args);
  if (call.empty) return;
  refuse_overlap(state_->problem, call, call.workspace != nullptr ? workspace_bytes() : 0);
  state_->launcher->launch(call, stream);
}

void Gemm::check(const Args& args, Stream stream) const {
  const Call call = resolve(state_->problem, args);
  if (call.empty) return;
  refuse_overlap(state_->problem, call, call.workspace != nullptr ? workspace_bytes() : 0);
  check_tables(state_->problem, call, *state_->launcher, stream);
}

std::size_t Gemm::workspace_bytes() const { return state_->launcher->workspace_bytes(); }

}  // namespace gemmsmith
