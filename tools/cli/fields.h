// The flags and the JSON keys of a problem's fields, which come from the library's table of them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "cli/values.h"

namespace gemmsmith::cli {

/// Such as "--fast-accum", for the field or the tensor "fast_accum".
std::string flag_of(std::string_view name);

/// The flag of a field of the struct `owner`, and its key in a report. But for a few, both are the
/// field's own name.
std::string flag_of(std::string_view owner, std::string_view field);
std::string key_of(std::string_view owner, std::string_view field);

/// A problem of any kind, with all that the flags say of its fields. A `Problem`'s operands are the
/// names to which they give a layout.
template <class Struct>
Struct fields_of(const Flags& flags);

/// Nothing, if `flag` is not given.
template <class T>
std::optional<T> value_of(const Flags& flags, const std::string& flag) {
  std::optional<T> value;
  if (flags.texts.contains(flag)) parse(flag, flags.texts.at(flag), value);
  return value;
}

inline std::optional<std::int64_t> size_flag(const Flags& flags, const std::string& flag) {
  return value_of<std::int64_t>(flags, flag);
}

/// The values of --m, of which `bench` and `tune` may have several.
std::vector<std::int64_t> listed_m(const Flags& flags);

}  // namespace gemmsmith::cli
