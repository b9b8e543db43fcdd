#pragma once

#include <memory>

#include "backend.h"
#include "gemmsmith/conv.h"

namespace gemmsmith {

struct Conv::State {
  ConvProblem problem;
  std::unique_ptr<PatchLauncher> launcher;
};

}  // namespace gemmsmith
