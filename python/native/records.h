// Between the API's structs and the Python classes of the same names, by the table of fields.
#pragma once

#include <nanobind/nanobind.h>

#include <vector>

#include "gemmsmith/context.h"

namespace gemmsmith::python {

namespace nb = nanobind;

/// `None` gives the defaults. A field of the wrong kind throws `Error`.
template <class Record>
Record from_python(const char* name, nb::handle object);

/// Each keyword names a field, which `None` leaves unset.
ContextOptions context_options(nb::handle target, const nb::dict& keywords);

/// Of a problem of any kind.
Request request_of(nb::handle problem);

nb::object to_python(const TensorInfo& info);
nb::object to_python(const Problem& problem);
nb::object to_python(const Packing& packing);
nb::object to_python(const Counters& counters);
nb::object to_python(const std::vector<Kernel>& kernels);
nb::object to_python(const std::vector<Component>& components);

}  // namespace gemmsmith::python
