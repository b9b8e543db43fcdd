// Measures the comparisons that the manuals quote: those named, or else all.
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdio>
#include <map>

#include "figures/comparison.h"

namespace gemmsmith::bench {
namespace {

int run(std::vector<std::string_view> chosen) {
  const std::map<std::string_view, void (*)(Comparison&)> sections{
      {"persistence", compare_persistence},
      {"layouts", compare_layouts},
      {"types", compare_types},
      {"invariance", compare_invariance},
      {"streams", compare_streams},
      {"pointers", compare_pointers},
      {"experts", compare_experts},
      {"groups", compare_groups}};
  std::vector<std::string_view> names;
  names.reserve(sections.size());
  for (const auto& section : sections) names.push_back(section.first);
  if (!std::ranges::all_of(chosen, [&](auto name) { return sections.contains(name); })) {
    fmt::print(stderr, "usage: gemmsmith_figures [{}]\n", fmt::join(names, "] ["));
    return 2;
  }
  if (chosen.empty()) chosen = names;

  int status = 0;
  for (const std::string_view name : chosen) {
    try {
      Comparison comparison;
      sections.at(name)(comparison);
      if (comparison.failed()) status = 1;
    } catch (const std::exception& error) {
      fmt::print(stderr, "gemmsmith_figures: {}: {}\n", name, error.what());
      status = 1;
    }
  }
  return status;
}

}  // namespace
}  // namespace gemmsmith::bench

int main(int argc, char** argv) { return gemmsmith::bench::run({argv + 1, argv + argc}); }
