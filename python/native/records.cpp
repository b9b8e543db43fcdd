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

// Each `fields` shows a struct's members to `f` by name, and returns the name of its class.
#define FIELD(member) f(#member, x.member)

const char* fields(Range& x, auto f) { return FIELD(min), FIELD(max), "Range"; }

const char* fields(Tile& x, auto f) { return FIELD(m), FIELD(n), FIELD(k), "Tile"; }

const char* fields(Layout& x, auto f) {
  FIELD(transposed), FIELD(stride), FIELD(batch_stride), FIELD(inner_stride);
  return "Layout";
}

const char* fields(NamedOperand& x, auto f) {
  FIELD(name), FIELD(type), FIELD(layout), FIELD(extent);
  return "NamedOperand";
}

const char* fields(Problem& x, auto f) {
  FIELD(m), FIELD(n), FIELD(k), FIELD(a), FIELD(b), FIELD(d), FIELD(scaling), FIELD(fast_accum);
  FIELD(alpha), FIELD(beta), FIELD(bias);
  FIELD(epilogue), FIELD(operands), FIELD(gating), FIELD(d_scaling);
  FIELD(form), FIELD(batch), FIELD(inner_batch), FIELD(gather), FIELD(scatter);
  FIELD(a_layout), FIELD(b_layout), FIELD(c_layout), FIELD(d_layout);
  FIELD(scale_a_layout), FIELD(scale_b_layout), FIELD(bias_layout), FIELD(scale_d_layout);
  return "Problem";
}

const char* fields(ConvProblem& x, auto f) {
  FIELD(batch), FIELD(in_channels), FIELD(out_channels), FIELD(size), FIELD(kernel);
  FIELD(transposed), FIELD(channels_last), FIELD(type), FIELD(bias), FIELD(gradients);
  return "ConvProblem";
}

const char* fields(QuantizerProblem& x, auto f) {
  FIELD(m), FIELD(k), FIELD(x), FIELD(q), FIELD(granularity), FIELD(given_scale);
  FIELD(x_layout), FIELD(q_layout), FIELD(scale_layout);
  return "QuantizerProblem";
}

const char* fields(Schedule& x, auto f) {
  FIELD(tile), FIELD(stages), FIELD(cluster), FIELD(cluster_axis), FIELD(split_k);
  FIELD(tma), FIELD(persistent), FIELD(swap), FIELD(device_maps);
  return "Schedule";
}

const char* fields(Options& x, auto f) {
  FIELD(schedule), FIELD(static_weights), FIELD(dependent_launch), FIELD(batch_invariant);
  FIELD(max_sms), FIELD(max_threads);
  return "Options";
}

const char* fields(ContextOptions& x, auto f) {
  FIELD(cache_dir), FIELD(cache_layers), FIELD(on_miss), FIELD(cache_max_bytes), FIELD(trust_cache);
  FIELD(sms), FIELD(tuning), FIELD(ignore_tuning), FIELD(record);
  return "Context";
}

const char* fields(Kernel& x, auto f) {
  FIELD(schedule), FIELD(serves), FIELD(threads), FIELD(registers), FIELD(shared_bytes);
  FIELD(estimated_us), FIELD(reason);
  return "Kernel";
}

const char* fields(Counters& x, auto f) {
  FIELD(compiled), FIELD(cached), FIELD(compile_seconds), FIELD(load_seconds);
  FIELD(from_layers), FIELD(missed), FIELD(unusable), FIELD(evicted), FIELD(unstored);
  return "Counters";
}

const char* fields(Component& x, auto f) {
  return FIELD(name), FIELD(found), FIELD(detail), "Component";
}

#undef FIELD

template <class T>
concept Plain = std::is_arithmetic_v<T> || std::is_same_v<T, std::string> ||
    std::is_same_v<T, std::filesystem::path>;
template <class T>
concept Optional = std::is_same_v<T, std::optional<typename T::value_type>>;
template <class T>
concept Sequence = std::is_same_v<T, std::vector<typename T::value_type>>;

template <class T>
nb::object class_of() {
  T any{};
  return nb::module_::import_("gemmsmith._records").attr(fields(any, [](const char*, auto&) {}));
}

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
  } else if constexpr (std::is_enum_v<T>) {
    const auto all = names_of<T>();
    std::string text;
    const auto found =
        nb::try_cast(object, text) ? std::ranges::find(all, lower_case(text)) : all.end();
    if (found == all.end()) refuse(path, object, fmt::format("one of {}", fmt::join(all, ", ")));
    value = T(found - all.begin());
  } else if constexpr (Optional<T>) {
    if (!object.is_none()) read(path, object, value.emplace());
  } else if constexpr (Sequence<T>) {
    if (!nb::isinstance<nb::tuple>(object) && !nb::isinstance<nb::list>(object)) {
      refuse(path, object, "a tuple");
    }
    for (nb::handle item : object) {
      const std::string item_path = fmt::format("{}[{}]", path, value.size());
      read(item_path, item, value.emplace_back());
    }
  } else if (const nb::object type = class_of<T>(); nb::isinstance(object, type)) {
    fields(value, [&](const char* field, auto& member) {
      read(fmt::format("{}.{}", path, field), object.attr(field), member);
    });
  } else if constexpr (std::is_same_v<T, Range>) {
    if (!nb::try_cast(object, value.min)) refuse(path, object, "an integer, a Range or up_to(max)");
    value.max = value.min;
  } else {
    refuse(path, object, fmt::format("a gemmsmith.{}", nb::str(type.attr("__name__")).c_str()));
  }
}

template <class T>
nb::object write(const T& value) {
  if constexpr (Plain<T>) {
    return nb::cast(value);
  } else if constexpr (std::is_enum_v<T>) {
    const auto all = names_of<T>();
    return nb::cast(std::string(all[static_cast<std::size_t>(value)]));
  } else if constexpr (Optional<T>) {
    return value ? write(*value) : nb::none();
  } else if constexpr (Sequence<T>) {
    nb::list items;
    for (const auto& item : value) items.append(write(item));
    return nb::tuple(items);
  } else {
    nb::dict members;
    T copy = value;  // `fields` also serves to fill a struct.
    fields(copy, [&](const char* field, const auto& member) { members[field] = write(member); });
    return class_of<T>()(**members);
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
template Options from_python(const char*, nb::handle);

ContextOptions context_options(nb::handle target, const nb::dict& keywords) {
  ContextOptions options;
  if (!target.is_none()) read("target", target, options.target);
  std::vector<std::string> known;
  fields(options, [&](const char* field, auto& member) {
    known.emplace_back(field);
    if (const nb::object given = keywords.get(field, nb::none()); !given.is_none()) {
      read(field, given, member);
    }
  });
  for (nb::handle key : keywords.keys()) {
    if (std::ranges::count(known, nb::str(key).c_str()) == 0) {
      refuse("An option", key, fmt::format("one of {}", fmt::join(known, ", ")));
    }
  }
  return options;
}

nb::object to_python(const Problem& problem) { return write(problem); }
nb::object to_python(const Counters& counters) { return write(counters); }
nb::object to_python(const std::vector<Kernel>& kernels) { return write(kernels); }
nb::object to_python(const std::vector<Component>& components) { return write(components); }

}  // namespace gemmsmith::python
