#include "cli/fields.h"

#include <algorithm>
#include <array>
#include <type_traits>

#include "cli/command.h"
#include "cli/fact.h"
#include "util/expression.h"

namespace gemmsmith::cli {
namespace {

struct Spelling {
  std::string_view owner, field, flag, key;
};

constexpr auto kSpellings = std::to_array<Spelling>({
    {"Problem", "a", "--dtype", "dtype"},
    {"Problem", "b", "--b-dtype", "b_dtype"},
    {"Problem", "d", "--out-dtype", "out_dtype"},
    {"Problem", "bias", "--bias-dtype", "bias_dtype"},
    {"Problem", "d_scaling", "--out-scaling", "out_scaling"},
    {"ConvProblem", "type", "--dtype", "dtype"},
    {"ConvProblem", "bias", "--with-bias", "bias"},
    {"ConvProblem", "stride", "--conv-stride", "stride"},
    {"QuantizerProblem", "x", "--dtype", "dtype"},
    {"QuantizerProblem", "q", "--out-dtype", "out_dtype"},
    {"NormProblem", "x", "--dtype", "dtype"},
    {"NormProblem", "y", "--out-dtype", "out_dtype"},
    {"NormProblem", "weight", "--weight-dtype", "weight_dtype"},
    {"NormProblem", "bias", "--bias-dtype", "bias_dtype"},
    {"NormProblem", "residual", "--with-residual", "residual"},
    {"NormProblem", "second_residual", "--with-second-residual", "second_residual"},
    {"MoeProblem", "x", "--dtype", "x"},
    {"MoeProblem", "a", "--a-dtype", "a"},
    {"MoeProblem", "b", "--b-dtype", "b"},
    {"MoeProblem", "bias", "--bias-dtype", "bias"},
    {"MoeProblem", "ids", "--ids-dtype", "ids"},
    {"MoeProblem", "shared", "--with-shared", "shared"},
    {"Routing", "logits", "--logits-dtype", "logits"},
    {"Routing", "bias", "--with-routing-bias", "bias"},
    {"Routing", "groups", "--routing-groups", "groups"},
    {"Routing", "scale", "--routing-scale", "scale"},
    {"Layout", "transposed", "--transpose", "transposed"},
    {"Options", "max_threads", "--threads", "max_threads"},
});

const Spelling* find_spelling(std::string_view owner, std::string_view field) {
  const auto matches = [&](const Spelling& x) { return x.owner == owner && x.field == field; };
  const auto* found = std::ranges::find_if(kSpellings, matches);
  return found == kSpellings.end() ? nullptr : found;
}

// "scale-a" is the field `scale_a_layout`. Null if there is none.
template <class Struct>
Layout* find_layout(Struct& problem, std::string_view name) {
  Layout* found = nullptr;
  for_each_field<Struct>([&](const auto& field) {
    if constexpr (std::is_same_v<decltype(field.of(problem)), Layout&>) {
      if (flag_of(field.name) == fmt::format("--{}-layout", name)) found = &field.of(problem);
    }
  });
  return found;
}

template <class Struct>
Layout& layout_named(Struct& problem, std::string_view name) {
  if (Layout* layout = find_layout(problem, lower_case(name))) return *layout;
  std::vector<std::string_view> names;
  for_each_field<Struct>([&](const auto& field) {
    const std::string_view own = field.name;
    if (own.ends_with("_layout")) names.push_back(own.substr(0, own.rfind('_')));
  });
  reject("a layout is given for \"{}\", and no tensor has that name. Use one of {}.", name,
         fmt::join(names, ", "));
}

// A name that is not built in joins the problem's operands.
Layout& layout_named(Problem& problem, std::string_view name) {
  // An epilogue tells its operand B from the matrix b.
  std::vector<Symbol> symbols;
  if (!problem.epilogue.empty()) symbols = parse_expression(problem.epilogue).symbols;
  const bool is_own = std::ranges::count(symbols, name, &Symbol::name) > 0;
  if (Layout* layout = find_layout(problem, is_own ? std::string(name) : lower_case(name)))
    return *layout;
  const auto known = std::ranges::find(problem.operands, name, &NamedOperand::name);
  if (known != problem.operands.end()) return known->layout;
  return problem.operands.emplace_back(NamedOperand{std::string(name)}).layout;
}

// Each field of `Layout` has one flag for all the tensors, such as --stride a=384,d=512.
template <class Struct>
void read_layouts(const Flags& flags, Struct& problem) {
  for_each_field<Layout>([&](const auto& field) {
    const std::string flag = flag_of("Layout", field.name);
    if (!flags.texts.contains(flag)) return;
    for (const std::string_view item : split(flags.texts.at(flag), ',')) {
      if constexpr (std::is_same_v<decltype(field.member), bool Layout::*>) {
        field.of(layout_named(problem, item)) = true;
      } else {
        const auto parts = split(item, '=');
        if (parts.size() != 2) reject("{} has \"{}\". Give OPERAND=N, such as a=384.", flag, item);
        parse(flag, parts[1], field.of(layout_named(problem, parts[0])));
      }
    }
  });
}

}  // namespace

std::string flag_of(std::string_view name) {
  std::string flag = fmt::format("--{}", name);
  std::ranges::replace(flag, '_', '-');
  return flag;
}

std::string flag_of(std::string_view owner, std::string_view field) {
  const Spelling* spelling = find_spelling(owner, field);
  return spelling != nullptr ? std::string(spelling->flag) : flag_of(field);
}

std::string key_of(std::string_view owner, std::string_view field) {
  const Spelling* spelling = find_spelling(owner, field);
  return std::string(spelling != nullptr ? spelling->key : field);
}

template <class Struct>
Struct fields_of(const Flags& flags) {
  Struct problem;
  for_each_field<Struct>([&]<class T, class Access>(const Field<Struct, T, Access>& field) {
    const std::string flag = flag_of(Fields<Struct>::kName, field.name);
    T& value = field.of(problem);
    if constexpr (std::is_same_v<T, Range>) {
      // The sizes to launch with, and how far to compile.
      const auto sizes = value_of<std::vector<std::int64_t>>(flags, flag);
      const auto most = size_flag(flags, flag_of(fmt::format("max_{}", field.name)));
      if (most) value = up_to(*most);
      if (sizes)
        value =
            range_around({std::ranges::min(*sizes), std::ranges::max(*sizes)}, most, field.name);
    } else if constexpr (std::is_same_v<T, std::vector<std::int64_t>>) {
      if (!flags.texts.contains(flag)) return;
      for (const auto size : split_sides(flags.texts.at(flag)))
        parse(flag, size, value.emplace_back());
    } else if constexpr (!HasFields<T> && !IsVector<T> &&
                         !std::is_same_v<T, std::optional<Routing>>) {
      if (flags.texts.contains(flag)) parse(flag, flags.texts.at(flag), value);
    }
  });
  if constexpr (!std::is_same_v<Struct, Routing>) read_layouts(flags, problem);
  return problem;
}

template Problem fields_of(const Flags&);
template ConvProblem fields_of(const Flags&);
template QuantizerProblem fields_of(const Flags&);
template NormProblem fields_of(const Flags&);
template MoeProblem fields_of(const Flags&);
template Routing fields_of(const Flags&);

std::vector<std::int64_t> listed_m(const Flags& flags) {
  std::vector<std::int64_t> sizes;
  if (flags.texts.contains("--m")) parse("--m", flags.texts.at("--m"), sizes);
  const Takes takes = flags.command->takes;
  if (sizes.size() > 1 && takes != Takes::bench_flags && takes != Takes::tune_flags) {
    reject(
        "--m is a list, which only bench and tune take. Give one value, or --max-m for a range.");
  }
  return sizes;
}

}  // namespace gemmsmith::cli
