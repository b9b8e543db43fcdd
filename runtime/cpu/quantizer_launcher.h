// Shares a quantiser's matrix among threads.
#pragma once

#include <memory>

#include "backend.h"
#include "compile/source.h"

namespace gemmsmith::cpu {

/// `binary` is what `emit_quantizer` compiles to.
std::unique_ptr<QuantizerLauncher> make_quantizer_launcher(const QuantizerProblem& problem,
                                                           const Binary& binary, int max_threads);

}  // namespace gemmsmith::cpu
