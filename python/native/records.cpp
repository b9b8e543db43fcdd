#include "records.h"

#include <fmt/ranges.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>

#include <algorithm>
#include <optional>
#include <string>
#include <type_traits>

#include "gemmsmith/fields.h"
#include "util/fail.h"
#include "util/text.h"

namespace gemmsmith::python {
namespace {

template <class T>
concept Plain = std::is_arithmetic_v<T> || std::is_same_v<T, std::string> ||
    std::is_same_v<T, std::filesystem::path>;

nb::object class_of(const char* name) {
  return nb::module_::import_("gemmsmith._records").attr(name);
}

nb::str key_of(const auto& field) { return nb::str(field.name.data(), field.name.size()); }

[[noreturn]] void refuse(const std::string& path, nb::handle object, std::string_view wanted) {
  reject("{} is {}. Use {}.", path, nb::repr(object).c_str(), wanted);
}

template <class T>
void read(const std::string& path, nb::handle object, T& value) {
  if constexpr (Plain<T>) {
    if (nb::try_cast(object, value)) return;
    refuse(path, object,
           std::is_same_v<T, bool>       ? "True or False"
           : std::is_integral_v<T>       ? fmt::format("an integer of {} bits", 8 * sizeof(T))
           : std::is_floating_point_v<T> ? "a number"
                                         : "a string");
  } else if constexpr (IsEnum<T>) {
    const auto all = names_of<T>();
    std::string text;
    const auto found =
        nb::try_cast(object, text) ? std::ranges::find(all, lower_case(text)) : all.end();
    if (found == all.end()) refuse(path, object, fmt::format("one of {}", fmt::join(all, ", ")));
    value = T(found - all.begin());
  } else if constexpr (IsOptional<T>) {
    if (!object.is_none()) read(path, object, value.emplace());
  } else if constexpr (IsVector<T>) {
    if (!nb::isinstance<nb::tuple>(object) && !nb::isinstance<nb::list>(object)) {
      refuse(path, object, "a tuple");
    }
    for (nb::handle item : object) {
      const std::string item_path = fmt::format("{}[{}]", path, value.size());
      read(item_path, item, value.emplace_back());
    }
  } else if (nb::isinstance(object, class_of(Fields<T>::kName))) {
    for_each_field<T>([&](const auto& field) {
      read(fmt::format("{}.{}", path, field.name), object.attr(key_of(field)), field.of(value));
    });
  } else if constexpr (std::is_same_v<T, Range>) {
    if (!nb::try_cast(object, value.min)) refuse(path, object, "an integer, a Range or up_to(max)");
    value.max = value.min;
  } else {
    refuse(path, object, fmt::format("a gemmsmith.{}", Fields<T>::kName));
  }
}

template <class T>
nb::object write(const T& value) {
  if constexpr (Plain<T>) {
    return nb::cast(value);
  } else if constexpr (IsEnum<T>) {
    return nb::cast(std::string(name(value)));
  } else if constexpr (IsOptional<T>) {
    return value ? write(*value) : nb::none();
  } else if constexpr (IsVector<T>) {
    nb::list items;
    for (const auto& item : value) items.append(write(item));
    return nb::tuple(items);
  } else {
    nb::dict members;
    for_each_field<T>([&](const auto& field) { members[key_of(field)] = write(field.of(value)); });
    return class_of(Fields<T>::kName)(**members);
  }
}

}  // namespace

template <class Record>
Record from_python(const char* name, nb::handle object) {
  Record record{};
  if (!object.is_none()) read(name, object, record);
  return record;
}

template Problem from_python(const char*, nb::handle);
template ConvProblem from_python(const char*, nb::handle);
template QuantizerProblem from_python(const char*, nb::handle);
template NormProblem from_python(const char*, nb::handle);
template ChainProblem from_python(const char*, nb::handle);
template MoeProblem from_python(const char*, nb::handle);
template Packing from_python(const char*, nb::handle);
template Options from_python(const char*, nb::handle);

ContextOptions context_options(nb::handle target, const nb::dict& keywords) {
  ContextOptions options;
  if (!target.is_none()) read("target", target, options.target);
  std::vector<std::string> known;
  for_each_field<ContextOptions>([&](const auto& field) {
    // The callbacks are the extension's own.
    if constexpr (!requires { field.of(options).target_type(); }) {
      if (field.name == "target") return;
      const nb::object given = keywords.get(known.emplace_back(field.name).c_str(), nb::none());
      if (!given.is_none()) read(known.back(), given, field.of(options));
    }
  });
  for (nb::handle key : keywords.keys()) {
    if (std::ranges::count(known, nb::str(key).c_str()) == 0) {
      refuse("An option", key, fmt::format("one of {}", fmt::join(known, ", ")));
    }
  }
  return options;
}

Request request_of(nb::handle problem) {
  if (nb::isinstance(problem, class_of("ConvProblem"))) {
    return {.problem = from_python<ConvProblem>("problem", problem)};
  }
  if (nb::isinstance(problem, class_of("QuantizerProblem"))) {
    return {.problem = from_python<QuantizerProblem>("problem", problem)};
  }
  if (nb::isinstance(problem, class_of("NormProblem"))) {
    return {.problem = from_python<NormProblem>("problem", problem)};
  }
  if (nb::isinstance(problem, class_of("ChainProblem"))) {
    return {.problem = from_python<ChainProblem>("problem", problem)};
  }
  if (nb::isinstance(problem, class_of("MoeProblem"))) {
    return {.problem = from_python<MoeProblem>("problem", problem)};
  }
  return {.problem = from_python<Problem>("problem", problem)};
}

nb::object to_python(const TensorInfo& info) {
  std::vector<std::int64_t> shape, strides;
  for (const TensorInfo::Dimension& x : info.shape()) {
    shape.push_back(x.size);
    strides.push_back(x.stride);
  }
  return class_of("TensorInfo")(write(info.type), write(shape), write(strides),
                                info.use == TensorInfo::Use::written);
}

nb::object to_python(const Problem& problem) { return write(problem); }
nb::object to_python(const Packing& packing) { return write(packing); }
nb::object to_python(const Counters& counters) { return write(counters); }
nb::object to_python(const std::vector<Kernel>& kernels) { return write(kernels); }
nb::object to_python(const std::vector<Component>& components) { return write(components); }

}  // namespace gemmsmith::python
