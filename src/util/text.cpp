#include "util/text.h"

#include <algorithm>
#include <array>
#include <cwchar>
#include <locale>
#include <utility>

namespace gemmsmith {
namespace {

// C0; DEL and C1; the marks, embeddings and isolates of bidirectional text, with the separators of
// lines and paragraphs; and the surrogates, which some decoders let through.
constexpr auto kControls = std::to_array<std::pair<char32_t, char32_t>>({{0x00, 0x1f},
                                                                         {0x7f, 0x9f},
                                                                         {0x061c, 0x061c},
                                                                         {0x200e, 0x200f},
                                                                         {0x2028, 0x202e},
                                                                         {0x2066, 0x2069},
                                                                         {0xd800, 0xdfff}});

bool is_control(char32_t code) {
  return std::ranges::any_of(kControls,
                             [code](auto x) { return x.first <= code && code <= x.second; });
}

// The first character of `text` and its bytes. A byte that starts none reads as the control NUL.
std::pair<char32_t, std::string_view> first_character(std::string_view text) {
  using Utf8 = std::codecvt<char32_t, char, std::mbstate_t>;
  const auto& utf8 = std::use_facet<Utf8>(std::locale::classic());
  std::mbstate_t state{};
  char32_t code = 0;
  char32_t* decoded = nullptr;
  const char* end = nullptr;
  utf8.in(state, text.data(), text.data() + text.size(), end, &code, &code + 1, decoded);
  if (decoded == &code) return {0, text.substr(0, 1)};
  return {code, {text.data(), end}};
}

}  // namespace

std::string without_controls(std::string_view text, std::string_view kept) {
  std::string shown;
  while (!text.empty()) {
    const auto [code, bytes] = first_character(text);
    shown += is_control(code) && kept.find(bytes) == std::string_view::npos ? "?" : bytes;
    text.remove_prefix(bytes.size());
  }
  return shown;
}

}  // namespace gemmsmith
