#pragma once

#include <memory>

#include "backend.h"
#include "gemmsmith/gemm.h"

namespace gemmsmith {

struct Gemm::State {
  Problem problem;
  std::unique_ptr<Launcher> launcher;
};

}  // namespace gemmsmith
