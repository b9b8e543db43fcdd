#pragma once

#include <memory>

#include "backend.h"
#include "compile/builder.h"

namespace gemmsmith::cuda {

/// The sm_90a target. With no such GPU, all but `compile` still works.
std::unique_ptr<Backend> make_hopper_backend(Builder& builder, int sms);

}  // namespace gemmsmith::cuda
