#include "device/case.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <optional>
#include <span>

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

std::string text(Range range) {
  return range.min == range.max ? std::to_string(range.max)
                                : fmt::format("{}..{}", range.min, range.max);
}

void add_layout(Words& words, std::string_view operand, const Layout& layout) {
  words.add_if(layout.transposed, "{}.transposed", operand);
  words.add_if(layout.stride != 0, "{}.stride={}", operand, layout.stride);
  words.add(fmt::format("{}.batch", operand), layout.batch_stride);
  words.add(fmt::format("{}.inner", operand), layout.inner_stride);
}

void add_problem(Words& words, const Problem& p) {
  words.add_if(true, "{}", name(p.form));
  words.add_if(true, "{}x{}x{}", text(p.m), p.n, p.k);
  words.add_if(p.form != Form::dense, "batch={}", text(p.batch));
  words.add_if(p.inner_batch != 1, "inner_batch={}", p.inner_batch);
  words.add_if(true, "{}", name(p.a));
  words.add_if(p.b.value_or(p.a) != p.a, "b={}", name(p.b.value_or(p.a)));
  words.add_if(p.d.has_value(), "d={}", name(p.d.value_or(p.a)));
  words.add_if(p.scaling != Scaling::none, "scaling={}", name(p.scaling));
  words.add_if(p.fast_accum, "fast_accum");
  words.add_if(p.alpha != 1, "alpha={}", p.alpha);
  words.add_if(p.beta != 0, "beta={}", p.beta);
  words.add_if(p.bias.has_value(), "bias={}", name(p.bias.value_or(f32)));
  words.add_if(!p.epilogue.empty(), "epilogue='{}'", p.epilogue);
  words.add_if(p.gating != Gating::none, "gating={}", name(p.gating));
  words.add_if(p.d_scaling != Granularity::none, "d_scaling={}", name(p.d_scaling));
  words.add_if(p.gather, "gather");
  words.add_if(p.scatter, "scatter");
  add_layout(words, "a", p.a_layout);
  add_layout(words, "b", p.b_layout);
  add_layout(words, "c", p.c_layout);
  add_layout(words, "d", p.d_layout);
  add_layout(words, "scale_a", p.scale_a_layout);
  add_layout(words, "scale_b", p.scale_b_layout);
  add_layout(words, "bias", p.bias_layout);
  add_layout(words, "scale_d", p.scale_d_layout);
  for (const NamedOperand& x : p.operands) {
    words.add_if(true, "{}={}", x.name, name(x.type));
    add_layout(words, x.name, x.layout);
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
  for (const auto& [role, elements] : setup.misalign) {
    words.add_if(true, "{}.misalign={}", name(role), elements);
  }
}

}  // namespace

std::vector<std::string> features(const Schedule& s) {
  Words words;
  const Tile tile = s.tile.value_or(Tile{});
  words.add_if(s.tile.has_value(), "tile={}x{}x{}", tile.m, tile.n, tile.k);
  words.add("stages", s.stages);
  words.add("cluster", s.cluster);
  words.add_if(s.cluster_axis && s.cluster != 1, "axis={}", s.cluster_axis == Axis::m ? 'm' : 'n');
  words.add("split_k", s.split_k);
  words.add("tma", s.tma);
  words.add("persistent", s.persistent);
  words.add("swap", s.swap);
  words.add("device_maps", s.device_maps);
  return words.list;
}

std::vector<std::string> features(const Case& c) {
  Words words;
  add_problem(words, c.problem);
  add_setup(words, c.setup);
  for (const std::string& word : features(c.options.schedule)) words.list.push_back(word);
  words.add_if(c.options.static_weights, "static_weights");
  words.add_if(!c.options.dependent_launch, "dependent_launch=0");
  words.add_if(c.options.batch_invariant, "batch_invariant");
  words.add_if(c.options.max_sms != 0, "max_sms={}", c.options.max_sms);
  words.add_if(c.options.max_threads != 0, "max_threads={}", c.options.max_threads);
  return words.list;
}

std::string describe(const Case& c) { return fmt::format("{}", fmt::join(features(c), " ")); }

}  // namespace gemmsmith::test
