#include "model/pattern.h"

#include <fmt/format.h>
#include <fnmatch.h>
#include <re2/re2.h>

#include <algorithm>
#include <memory>
#include <string_view>
#include <vector>

namespace gemmsmith::model {
namespace {

constexpr std::size_t kLongestPattern = 1024;
constexpr std::int64_t kMaxRegexBytes = 1 << 20;

// The length of the group, class, escape or character with which `regex` starts.
std::size_t atom_length(std::string_view regex) {
  std::size_t at = 0;
  int depth = 0;
  do {
    const char c = regex[at++];
    if (c == '\\') ++at;
    if (c == '(') ++depth;
    if (c == ')') --depth;
    if (c != '[') continue;
    // A class's first member may be "]".
    if (regex.substr(at).starts_with('^')) ++at;
    do {
      at += regex.substr(at).starts_with('\\') ? 2 : 1;
    } while (at < regex.size() && regex[at] != ']');
    ++at;
  } while (depth > 0 && at < regex.size());
  return std::min(at, regex.size());
}

bool is_look_ahead(std::string_view atom) {
  return (atom.starts_with("(?!") || atom.starts_with("(?=")) && atom.ends_with(')');
}

// Alternatives and flags such as (?i) reach past the atoms that follow them.
bool binds_the_rest(std::string_view atom) {
  return atom == "|" || (atom.starts_with("(?") && atom.find_first_of(":!=<") == atom.npos);
}

struct Parts {
  std::string head{};
  std::vector<std::string_view> look_aheads{};
  std::string tail{};
};

// RE2 has no look-ahead, but checkpoints say "all except" with one, as in ^(?!.*experts).*. Those
// at one place outside any group are taken out, to be matched apart. RE2 refuses any others.
Parts split_at_look_aheads(std::string_view regex) {
  Parts parts;
  for (std::string_view rest = regex; !rest.empty();) {
    const std::string_view atom = rest.substr(0, atom_length(rest));
    rest.remove_prefix(atom.size());
    if (binds_the_rest(atom)) return {.head = std::string(regex)};
    if (is_look_ahead(atom) && parts.tail.empty()) {
      parts.look_aheads.push_back(atom);
    } else {
      (parts.look_aheads.empty() ? parts.head : parts.tail) += atom;
    }
  }
  return parts;
}

class Regex {
 public:
  Regex(const JsonValue& entry, std::string_view text) {
    RE2::Options options(RE2::Quiet);
    options.set_max_mem(kMaxRegexBytes);
    re2_ = std::make_shared<const RE2>(std::string(text), options);
    if (re2_->ok()) return;
    entry.reject(fmt::format(
        "It is not a regular expression that RE2 takes ({:.100}). Write it without "
        "back-references or look-behinds, and with look-aheads at one place outside any group or "
        "alternative, or list the modules by name.",
        re2_->error()));
  }

  [[nodiscard]] bool matches_from(const std::string& path, std::size_t start) const {
    return re2_->Match(path, start, path.size(), RE2::ANCHOR_START, nullptr, 0);
  }

  [[nodiscard]] bool matches_up_to(const std::string& path, std::size_t end) const {
    return re2_->Match(path, 0, end, RE2::ANCHOR_BOTH, nullptr, 0);
  }

 private:
  std::shared_ptr<const RE2> re2_;
};

Pattern regex_pattern(const JsonValue& entry, std::string_view text) {
  const Parts parts = split_at_look_aheads(text);
  const Regex head(entry, parts.head);
  if (parts.look_aheads.empty()) {
    return [head](const std::string& path) { return head.matches_from(path, 0); };
  }
  struct Condition {
    Regex regex;
    bool wanted;
  };
  std::vector<Condition> conditions{{{entry, parts.tail}, true}};
  for (const std::string_view x : parts.look_aheads) {
    conditions.push_back({{entry, x.substr(3, x.size() - 4)}, x.starts_with("(?=")});
  }
  return [head, conditions](const std::string& path) {
    for (std::size_t at = 0; at <= path.size(); ++at) {
      const auto holds = [&](const Condition& x) {
        return x.regex.matches_from(path, at) == x.wanted;
      };
      if (head.matches_up_to(path, at) && std::ranges::all_of(conditions, holds)) return true;
    }
    return false;
  };
}

}  // namespace

Pattern pattern_of(const JsonValue& entry) {
  const std::string text = entry.text();
  if (text.size() > kLongestPattern) {
    entry.reject(fmt::format("Keep to {} characters.", kLongestPattern));
  }
  if (text.starts_with("re:")) return regex_pattern(entry, std::string_view(text).substr(3));
  return [glob = "*." + text + ".*"](const std::string& path) {
    return fnmatch(glob.c_str(), ('.' + path + '.').c_str(), 0) == 0;
  };
}

}  // namespace gemmsmith::model
