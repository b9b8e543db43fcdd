#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <unistd.h>

#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "gemmsmith/fields.h"
#include "gemmsmith/gemmsmith.hpp"
#include "launch.h"
#include "records.h"
#include "weights.h"

namespace gemmsmith::python {
namespace {

using nb::literals::operator""_a;

/// What the library has told this thread, until it has the GIL back.
thread_local std::vector<std::string> pending_warnings;

void issue_warnings() {
  for (const std::string& text : std::exchange(pending_warnings, {})) {
    if (PyErr_WarnEx(PyExc_RuntimeWarning, text.c_str(), 1) != 0) throw nb::python_error();
  }
}

/// Runs `work` while other Python threads do.
auto without_gil(auto work) {
  std::optional<decltype(work())> result;
  try {
    const nb::gil_scoped_release unlocked;
    result.emplace(work());
  } catch (const Error&) {
    issue_warnings();
    throw;
  }
  issue_warnings();
  return *std::move(result);
}

/// Raises what a signal's handler raises, such as KeyboardInterrupt. Python runs handlers in the
/// process's first thread alone.
void check_signals() {
  if (gettid() != getpid()) return;
  const nb::gil_scoped_acquire locked;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

void open(Context* self, nb::handle target, const nb::kwargs& keywords) {
  ContextOptions options = context_options(target, keywords);
  options.warn = [](std::string_view text) { pending_warnings.emplace_back(text); };
  options.before_compiling = check_signals;
  new (self) Context(without_gil([&] { return Context(options); }));
}

/// Binds a function of a context, a problem and options. `finish` makes its result Python's.
template <class Description>
void def(nb::class_<Context>& type, const char* name, auto function, auto finish) {
  const auto call = [=](const Context& self, nb::handle problem, nb::handle options) {
    const auto what = from_python<Description>("problem", problem);
    const auto how = from_python<Options>("options", options);
    return finish(without_gil([&] { return function(self, what, how); }));
  };
  type.def(name, call, "problem"_a, "options"_a = nb::none());
}

template <class Description>
void def_compilers(nb::class_<Context>& type, const std::string& suffix) {
  def<Description>(
      type, ("compile" + suffix).c_str(),
      [](const Context& context, const Description& problem, const Options& options) {
        return Compiled<Description>{
            {context.compile_operation({"", problem, options}), context.target()}};
      },
      [](auto compiled) { return compiled; });
  def<Description>(
      type, ("precompile" + suffix).c_str(),
      [](const Context& context, const Description& problem, const Options& options) {
        return context.precompile_operation({"", problem, options}), true;
      },
      [](bool) {});
}

void bind_context(nb::module_& module) {
  nb::class_<Context> type(module, "Context");
  type.def("__init__", &open, "target"_a = nb::none(), "options"_a);
  def_compilers<Problem>(type, "");
  def_compilers<ConvProblem>(type, "_conv");
  def_compilers<QuantizerProblem>(type, "_quantizer");
  def_compilers<NormProblem>(type, "_norm");
  def_compilers<ChainProblem>(type, "_chain");
  def_compilers<MoeProblem>(type, "_moe");

  const auto kernels = [](const std::vector<Kernel>& found) { return to_python(found); };
  def<Problem>(type, "plan", std::mem_fn(&Context::plan), kernels);
  def<Problem>(type, "candidates", std::mem_fn(&Context::candidates), kernels);
  def<Problem>(type, "emit", std::mem_fn(&Context::emit), [](std::string text) { return text; });

  type.def("_pack", [](const Context& self, nb::handle stored, std::uintptr_t packed,
                       std::uintptr_t stream) {
    const StoredWeights weights = weights_of(stored);
    without_gil([&] {
      self.pack(weights, reinterpret_cast<void*>(packed), reinterpret_cast<Stream>(stream));
      return true;
    });
  });

  type.def_prop_ro("target", &Context::target);
  type.def("counters", [](const Context& self) { return to_python(self.counters()); });
  type.def("components", [](const Context& self) {
    return to_python(without_gil([&] { return self.components(); }));
  });
}

nb::dict tensors(nb::handle problem) {
  const Signature signature(request_of(problem));
  nb::dict by_name;
  for (const TensorInfo& x : signature.tensors()) {
    const std::string key = (x.named ? "operands." : "") + std::string(keyword_of(x));
    by_name[key.c_str()] = to_python(x);
  }
  return by_name;
}

void translate(const std::exception_ptr& exception, void*) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    const nb::object type = nb::module_::import_("gemmsmith._records").attr("Error");
    // A path or a compiler's log need not be UTF-8.
    const nb::object message = nb::bytes(error.what()).attr("decode")("utf-8", "replace");
    const std::string_view status = names_of<Status>()[static_cast<std::size_t>(error.status())];
    PyErr_SetObject(type.ptr(), type(message, status).ptr());
  }
}

}  // namespace

NB_MODULE(_native, module) {
  // Tables of handles last until the process ends.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  bind_launches(module);
  bind_context(module);
  bind_weights(module);
  module.attr("__version__") = version();
  module.def("tensors", &tensors, "problem"_a);
  module.def(
      "validate",
      [](nb::handle problem) {
        return to_python(validate(from_python<Problem>("problem", problem)));
      },
      "problem"_a);
}

}  // namespace gemmsmith::python
