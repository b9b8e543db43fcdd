// The dotted paths of modules, such as model.layers.3.mlp.down_proj.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <string_view>

namespace gemmsmith::model {

inline bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, word) > 0;
}

inline bool is_number(std::string_view part) {
  return !part.empty() && part.find_first_not_of("0123456789") == part.npos;
}

inline std::string_view leaf_of(std::string_view path) { return path.substr(path.rfind('.') + 1); }

inline std::string_view parent_of(std::string_view path) {
  const std::size_t dot = path.rfind('.');
  return path.substr(0, dot == path.npos ? 0 : dot);
}

/// The outermost numbered module around `path`, such as model.layers.3. Empty if there is none.
inline std::string_view block_of(std::string_view path) {
  std::string_view block;
  for (path = parent_of(path); !path.empty(); path = parent_of(path)) {
    if (is_number(leaf_of(path))) block = path;
  }
  return block;
}

}  // namespace gemmsmith::model
