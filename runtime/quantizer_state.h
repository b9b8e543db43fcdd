#pragma once

#include <memory>

#include "backend.h"
#include "gemmsmith/quantizer.h"

namespace gemmsmith {

struct Quantizer::State {
  QuantizerProblem problem;
  std::unique_ptr<QuantizerLauncher> launcher;
};

}  // namespace gemmsmith
