// What a user would run instead. Each gets its operands in the layout that it needs, untimed.
#pragma once

#include <vector>

#include "bench/race.h"

namespace gemmsmith::bench {

/// Each of the 8 algorithms that its heuristic offers, for one product or a strided batch.
Contender cublaslt(const Inputs& inputs);

/// Its call for arrays of pointers, or its grouped call where the products' sizes differ.
Contender cublas(const Inputs& inputs);

/// `cblas_sgemm` on each product in turn: f32, whatever the problem's type.
Contender openblas(const Inputs& inputs, int threads);

/// Its matmul primitive on one product, with no scales. It may reorder static weights, untimed.
Contender onednn(const Inputs& inputs, const Options& options);

/// Those that suit the device and the problem's form. For a problem with an epilogue or an FP8
/// result, they compute the product alone. Only products have peers.
std::vector<Contender> peers(const Inputs& inputs, const Options& options);

}  // namespace gemmsmith::bench
