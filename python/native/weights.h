// Packing, for `gemmsmith.torch`, which passes its tensors' addresses.
#pragma once

#include <nanobind/nanobind.h>

#include "gemmsmith/weights.h"

namespace gemmsmith::python {

/// From (config, [([(name, dtype, shape, address)], (rank, ranks))], (rank, ranks), k).
StoredWeights weights_of(nanobind::handle stored);

void bind_weights(nanobind::module_& module);

}  // namespace gemmsmith::python
