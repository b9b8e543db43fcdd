#include "device/case.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>
#include <span>

#include "gemmsmith/fields.h"

namespace gemmsmith::test {
namespace {

class Words {
 public:
  template <class... Values>
  void add_if(bool condition, fmt::format_string<Values...> word, Values&&... values) {
    if (condition) list.push_back(fmt::format(word, std::forward<Values>(values)...));
  }
  template <class T>
  void add(std::string_view field, const std::optional<T>& value) {
    if (value) list.push_back(fmt::format("{}={}", field, +*value));
  }

  std::vector<std::string> list;
};

void add_fields(Words& words, const std::string& prefix, const nlohmann::ordered_json& object) {
  for (const auto& [key, value] : object.items()) {
    if (value.is_object()) {
      add_fields(words, prefix + key + '.', value);
    } else {
      words.list.push_back(prefix + key + '=' + value.dump());
    }
  }
}

template <class T>
void add_list(Words& words, std::string_view field, const std::vector<T>& list) {
  constexpr std::size_t kShown = 8;
  const auto shown = std::span(list).first(std::min(kShown, list.size()));
  words.add_if(!list.empty(), "{}={}{}", field, fmt::join(shown, ","),
               list.size() > kShown ? ",..." : "");
}

void add_setup(Words& words, const harness::Setup& setup) {
  words.add("launch.m", setup.m);
  words.add("launch.batch", setup.batch);
  words.add_if(setup.expected_m != 0, "expected_m={}", setup.expected_m);
  add_list(words, "ends", setup.tables.ends);
  add_list(words, "counts", setup.tables.counts);
  std::vector<std::string> groups;
  groups.reserve(setup.groups.size());
  for (const Group& g : setup.groups) groups.push_back(fmt::format("{}x{}x{}", g.m, g.n, g.k));
  add_list(words, "groups", groups);
  words.add_if(setup.in_place, "in_place");
  for (const auto& [result, input] : setup.overwrites) {
    words.add_if(!setup.in_place, "overwrites[{}]={}", result, input);
  }
  words.add_if(setup.period != 0, "period={}", setup.period);
  for (const auto& [slot, elements] : setup.misalign) {
    words.add_if(elements != 0, "misalign[{}]={}", slot, elements);
  }
}

}  // namespace

std::vector<std::string> features(Schedule schedule) {
  if (schedule.cluster == 1) schedule.cluster_axis.reset();
  Words words;
  add_fields(words, "", nlohmann::ordered_json::parse(to_json(schedule)));
  return words.list;
}

std::vector<std::string> features(const AnyCase& c) {
  Words words;
  add_fields(words, "", nlohmann::ordered_json::parse(to_json(c.request)));
  add_setup(words, c.setup);
  return words.list;
}

std::string describe(const AnyCase& c) { return fmt::format("{}", fmt::join(features(c), " ")); }

}  // namespace gemmsmith::test
