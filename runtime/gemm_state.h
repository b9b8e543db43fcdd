#pragma once

#include <memory>

#include "backend.h"
#include "gemmsmith/gemm.h"

namespace gemmsmith {

struct Gemm::State {
  Matmul problem;
  std::unique_ptr<Launcher> launcher;
};

}  // namespace gemmsmith
