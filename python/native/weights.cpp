#include "weights.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "records.h"

namespace gemmsmith::python {

StoredWeights weights_of(nb::handle stored) {
  using Ranks = std::pair<int, int>;
  using Tensor = std::tuple<std::string, std::string, std::vector<std::int64_t>, std::uintptr_t>;
  using Layer = std::pair<std::vector<Tensor>, Ranks>;
  const auto [config, layers, inputs, k] =
      nb::cast<std::tuple<std::string, std::vector<Layer>, Ranks, std::int64_t>>(stored);
  StoredWeights weights{config, {}, {inputs.first, inputs.second}, k};
  for (const auto& [tensors, outputs] : layers) {
    weights.layers.push_back({{}, {outputs.first, outputs.second}});
    for (const auto& [name, dtype, shape, address] : tensors) {
      weights.layers.back().tensors.push_back(
          {name, dtype, shape, reinterpret_cast<const void*>(address)});
    }
  }
  return weights;
}

void bind_weights(nb::module_& module) {
  module.def("inspect", [](nb::handle stored) {
    const PackedInfo info = inspect(weights_of(stored));
    return nb::make_tuple(to_python(info.packing), info.n, info.k, info.experts, info.bytes);
  });
  module.def("packed_bytes", [](nb::handle packing, std::int64_t n, std::int64_t k) {
    return packed_bytes(from_python<Packing>("packing", packing), n, k);
  });
  module.def("unpack", [](nb::handle packing, std::int64_t n, std::int64_t k, std::uintptr_t packed,
                          std::uintptr_t values) {
    const auto format = from_python<Packing>("packing", packing);
    const nb::gil_scoped_release unlocked;
    unpack(format, n, k, reinterpret_cast<const void*>(packed),
           {reinterpret_cast<float*>(values), static_cast<std::size_t>(n * k)});
  });
}

}  // namespace gemmsmith::python
