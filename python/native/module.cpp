#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <array>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "gemmsmith/gemmsmith.hpp"
#include "launch.h"
#include "records.h"

namespace gemmsmith::python {
namespace {

using nb::literals::operator""_a;

/// Holds what the library's threads report until the GIL is back.
class Warnings {
 public:
  void add(std::string_view text) {
    const std::scoped_lock lock(mutex_);
    pending_.emplace_back(text);
  }

  void issue() {
    std::unique_lock lock(mutex_);
    const std::vector<std::string> texts = std::exchange(pending_, {});
    lock.unlock();
    for (const std::string& text : texts) {
      if (PyErr_WarnEx(PyExc_RuntimeWarning, text.c_str(), 1) != 0) throw nb::python_error();
    }
  }

 private:
  std::mutex mutex_;
  std::vector<std::string> pending_;
};

/// Runs `work` while other Python threads do.
auto without_gil(Warnings& warnings, auto work) {
  std::optional<decltype(work())> result;
  try {
    const nb::gil_scoped_release unlocked;
    result.emplace(work());
  } catch (const Error&) {
    warnings.issue();
    throw;
  }
  warnings.issue();
  return *std::move(result);
}

struct Session {
  std::shared_ptr<Warnings> warnings;
  Context context;
};

void open(Session* self, nb::handle target, const nb::kwargs& keywords) {
  ContextOptions options = context_options(target, keywords);
  const auto warnings = std::make_shared<Warnings>();
  options.warn = [warnings](std::string_view text) { warnings->add(text); };
  new (self) Session{warnings, without_gil(*warnings, [&] { return Context(options); })};
}

/// Binds a function of a context, a problem and options. `finish` makes its result Python's.
template <class Description>
void def(nb::class_<Session>& type, const char* name, auto function, auto finish) {
  const auto call = [=](const Session& self, nb::handle problem, nb::handle options) {
    const auto what = from_python<Description>("problem", problem);
    const auto how = from_python<Options>("options", options);
    return finish(without_gil(*self.warnings, [&] { return function(self.context, what, how); }));
  };
  type.def(name, call, "problem"_a, "options"_a = nb::none());
}

template <class Handle, class Description>
void def_compilers(nb::class_<Session>& type, const std::string& suffix,
                   Handle (Context::*compile)(const Description&, const Options&) const,
                   void (Context::*precompile)(const Description&, const Options&) const) {
  def<Description>(
      type, ("compile" + suffix).c_str(),
      [=](const Context& context, const Description& problem, const Options& options) {
        Compiled<Handle, Description> compiled{(context.*compile)(problem, options), problem,
                                               context.target()};
        if constexpr (std::is_same_v<Description, Problem>) compiled.problem = validate(problem);
        return compiled;
      },
      [](Compiled<Handle, Description> compiled) { return compiled; });
  def<Description>(
      type, ("precompile" + suffix).c_str(),
      [=](const Context& context, const Description& problem, const Options& options) {
        return (context.*precompile)(problem, options), true;
      },
      [](bool) {});
}

void bind_context(nb::module_& module) {
  nb::class_<Session> type(module, "Context");
  type.def("__init__", &open, "target"_a = nb::none(), "options"_a);
  def_compilers(type, "", &Context::compile, &Context::precompile);
  def_compilers(type, "_conv", &Context::compile_conv, &Context::precompile_conv);
  def_compilers(type, "_quantizer", &Context::compile_quantizer, &Context::precompile_quantizer);

  const auto kernels = [](const std::vector<Kernel>& found) { return to_python(found); };
  def<Problem>(type, "plan", std::mem_fn(&Context::plan), kernels);
  def<Problem>(type, "candidates", std::mem_fn(&Context::candidates), kernels);
  def<Problem>(type, "emit", std::mem_fn(&Context::emit), [](std::string text) { return text; });

  type.def_prop_ro("target", [](const Session& self) { return self.context.target(); });
  type.def("counters", [](const Session& self) { return to_python(self.context.counters()); });
  type.def("components", [](const Session& self) {
    return to_python(without_gil(*self.warnings, [&] { return self.context.components(); }));
  });
}

void translate(const std::exception_ptr& exception, void*) {
  constexpr std::array kStatuses{"ok",          "invalid_argument", "unsupported",
                                 "unavailable", "compile_failed",   "runtime_failed",
                                 "cache_miss"};
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    const nb::object type = nb::module_::import_("gemmsmith._records").attr("Error");
    // A path or a compiler's log need not be UTF-8.
    const nb::object message = nb::bytes(error.what()).attr("decode")("utf-8", "replace");
    PyErr_SetObject(type.ptr(),
                    type(message, kStatuses.at(static_cast<std::size_t>(error.status()))).ptr());
  }
}

}  // namespace

NB_MODULE(_native, module) {
  // Handles that graphs may use are kept until the process ends.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  bind_gemm(module);
  bind_conv(module);
  bind_quantizer(module);
  bind_context(module);
  module.attr("__version__") = version();
  module.def(
      "validate",
      [](nb::handle problem) {
        return to_python(validate(from_python<Problem>("problem", problem)));
      },
      "problem"_a);
}

}  // namespace gemmsmith::python
