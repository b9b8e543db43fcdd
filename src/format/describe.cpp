// Problems in a line of text, for the library's messages and the command line's.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>

#include "gemmsmith/fields.h"
#include "util/text.h"

namespace gemmsmith {
namespace {

/// What to say of some fields, in place of their names and values.
using Wording = std::map<std::string_view, std::string>;

template <class Struct>
std::string details(const Struct& x, const Wording& wording, const std::string& prefix = "");

// Such as ", fast_accum", ", beta 1" or ", A transposed, A stride 384".
template <class T>
std::string detail_of(const std::string& field, const T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    return (value ? ", " : ", no ") + field;
  } else if constexpr (std::is_same_v<T, Range>) {
    return detail_of(field, to_string(value));
  } else if constexpr (IsEnum<T>) {
    return detail_of(field, name(value));
  } else if constexpr (IsOptional<T>) {
    return value ? detail_of(field, *value) : "";
  } else if constexpr (IsVector<T>) {
    std::string text;
    for (const auto& item : value) text += detail_of(field, item);
    return text;
  } else if constexpr (HasFields<T>) {
    std::string owner = field.substr(0, field.find("_layout"));
    if (owner.size() == 1 && owner <= "d") owner[0] = static_cast<char>(owner[0] - 'a' + 'A');
    return details(value, {}, owner + ' ');
  } else {
    return fmt::format(", {} {}", field, value);
  }
}

// Tells of each field that is neither required nor at its default.
template <class Struct>
std::string details(const Struct& x, const Wording& wording, const std::string& prefix) {
  std::string text;
  const Struct usual{};
  for_each_field<Struct>([&](const auto& field) {
    if (field.required || field.of(x) == field.of(usual)) return;
    const auto words = wording.find(field.name);
    text += words != wording.end() ? words->second
                                   : detail_of(prefix + std::string(field.name), field.of(x));
  });
  return text;
}

}  // namespace

std::string to_string(Range range) {
  return range.min == range.max ? fmt::to_string(range.max)
                                : fmt::format("{}..{}", range.min, range.max);
}

std::string to_string(const Packing& x) {
  return fmt::format("{},{},{}{}", name(x.code), x.group, name(x.scale),
                     x.zero_points ? ",zeros" : "");
}

std::string describe(const Problem& p) {
  const std::string b = p.packing ? to_string(*p.packing) : std::string(name(p.b.value_or(p.a)));
  return fmt::format("m {}, n {}, k {}: {} x {} -> {}", to_string(p.m), p.n, p.k, name(p.a), b,
                     name(p.d.value_or(p.a))) +
         details(p, {{"a", ""},
                     {"b", ""},
                     {"d", ""},
                     {"packing", ""},
                     {"scaling", fmt::format(", {} scaling", name(p.scaling))},
                     {"bias", fmt::format(", {} bias", name(p.bias.value_or(f32)))},
                     {"epilogue", fmt::format(", epilogue \"{}\"", printable(p.epilogue))},
                     {"operands", ""},
                     {"d_scaling", fmt::format(", D scaled by {}", name(p.d_scaling))},
                     {"form", fmt::format(", {} of {}", name(p.form), to_string(p.batch))},
                     {"batch", ""},
                     {"inner_batch", fmt::format(" x {}", p.inner_batch)}});
}

std::string describe(const ConvProblem& p) {
  return fmt::format("batch {}, {} channels of {} -> {} of {}, kernel {}: {}", to_string(p.batch),
                     p.in_channels, fmt::join(p.size, "x"), p.out_channels,
                     fmt::join(output_size(p), "x"), fmt::join(p.kernel, "x"), name(p.type)) +
         details(p, {{"batch", ""},
                     {"channels_last", ", channels last"},
                     {"weight_channels_last", ", the weight's channels last"},
                     {"type", ""},
                     {"stride", ""},
                     {"padding", ""},
                     {"dilation", ""}});
}

std::string describe(const QuantizerProblem& p) {
  return fmt::format("m {}, k {}: {} -> {}, {} scales", to_string(p.m), p.k, name(p.x), name(p.q),
                     name(p.granularity)) +
         details(p, {{"x", ""}, {"q", ""}, {"granularity", ""}});
}

std::string describe(const NormProblem& p) {
  const Type usual_y = p.granularity == Granularity::none ? p.x : e4m3;
  return fmt::format("m {}, k {}: {} of {} -> {}", to_string(p.m), p.k,
                     p.centered ? "LayerNorm" : "RMSNorm", name(p.x), name(p.y.value_or(usual_y))) +
         details(p, {{"x", ""},
                     {"y", ""},
                     {"centered", ""},
                     {"weight", fmt::format(", {} weight", name(p.weight.value_or(f32)))},
                     {"bias", fmt::format(", {} bias", name(p.bias.value_or(f32)))},
                     {"granularity", fmt::format(", {} scales", name(p.granularity))}});
}

std::string describe(const ChainProblem& p) {
  const auto step = [](const auto& first) { return first ? describe(*first) + "; then " : ""; };
  return step(p.norm) + step(p.quantizer) + describe(p.product);
}

std::string describe(const MoeProblem& p) {
  const std::string_view a = name(p.a.value_or(p.x));
  const std::string b = p.up_packing ? to_string(*p.up_packing) : std::string(p.b ? name(*p.b) : a);
  const bool packs_alike = p.down_packing == p.up_packing;
  return fmt::format("m {}, {} of {} experts, hidden {}, width {}: {} x {} -> {}", to_string(p.m),
                     p.picks, p.experts, p.hidden, p.width, a, b, name(p.x)) +
         details(
             p, {{"x", ""},
                 {"a", ""},
                 {"b", ""},
                 {"up_packing", ""},
                 {"down_packing",
                  packs_alike ? "" : ", down " + to_string(p.down_packing.value_or(Packing{}))},
                 {"scaling", fmt::format(", {} scaling", name(p.scaling))},
                 {"bias", fmt::format(", {} biases", name(p.bias.value_or(f32)))},
                 {"activation", fmt::format(", activation \"{}\"", printable(p.activation))},
                 {"routing", ", routed" + details(p.routing.value_or(Routing{}), {}, "routing ")}});
}

std::string describe(const Request& request) {
  return std::visit([](const auto& problem) { return describe(problem); }, request.problem);
}

}  // namespace gemmsmith
