// Reconciling what flags and files say of a problem.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "gemmsmith/problem.h"
#include "util/fail.h"

namespace gemmsmith::cli {

/// Something that several flags and files may each state. They must agree.
template <class T>
class Fact {
 public:
  explicit Fact(std::string_view what, std::string_view remedy = "Make them agree.")
      : what_(what), remedy_(remedy) {}

  void learn(std::optional<T> value, std::string_view source) {
    if (!value) return;
    if (value_ && *value_ != *value) {
      reject("{} is {} in {}, but {} in {}. {}", what_, *value_, source_, *value, source, remedy_);
    }
    value_ = value;
    source_ = source;
  }

  [[nodiscard]] const std::optional<T>& value() const { return value_; }

  [[nodiscard]] T required(std::string_view givers) const {
    if (!value_) reject("{} is not given. Pass {}.", what_, givers);
    return *value_;
  }

 private:
  std::string_view what_, remedy_;
  std::optional<T> value_;
  std::string source_;
};

/// What to compile for: the sizes launched, or all up to `--max-<what>`.
inline Range range_around(Range launched, std::optional<std::int64_t> max, std::string_view what) {
  if (max && *max < launched.max) {
    reject("{0} is {1}, but --max-{0} is {2}. Raise --max-{0}.", what, launched.max, *max);
  }
  return max ? up_to(*max) : launched;
}

}  // namespace gemmsmith::cli
