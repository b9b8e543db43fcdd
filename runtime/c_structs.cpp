// Each field of a C++ struct is converted from, or to, the C struct's member of the same name.
#include "c_structs.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <span>

#include "gemmsmith/fields.h"
#include "util/fail.h"

namespace gemmsmith {
namespace {

// A table of groups is passed on as it lies.
#define SAME_PLACE(field) (offsetof(gs_group, field) == offsetof(Group, field))
static_assert(sizeof(gs_group) == sizeof(Group) && SAME_PLACE(m) && SAME_PLACE(n) &&
              SAME_PLACE(k) && SAME_PLACE(a) && SAME_PLACE(b) && SAME_PLACE(c) && SAME_PLACE(d) &&
              SAME_PLACE(scale_a) && SAME_PLACE(scale_b) && SAME_PLACE(bias) &&
              SAME_PLACE(a_stride) && SAME_PLACE(b_stride) && SAME_PLACE(c_stride) &&
              SAME_PLACE(d_stride));
#undef SAME_PLACE

// C numbers an enumeration in the same order, from `first`. Where that is 1, 0 leaves it unset.
struct Constants {
  std::string_view prefix;
  std::int32_t first;
};

constexpr Constants constants_of(Type) { return {"GS_TYPE", GS_TYPE_F32}; }
constexpr Constants constants_of(Scaling) { return {"GS_SCALING", GS_SCALING_NONE}; }
constexpr Constants constants_of(Granularity) { return {"GS_GRANULARITY", GS_GRANULARITY_NONE}; }
constexpr Constants constants_of(Extent) { return {"GS_EXTENT", GS_EXTENT_SCALAR}; }
constexpr Constants constants_of(Gating) { return {"GS_GATING", GS_GATING_NONE}; }
constexpr Constants constants_of(Code) { return {"GS_CODE", GS_CODE_INT4}; }
constexpr Constants constants_of(ScaleType) { return {"GS_SCALE_TYPE", GS_SCALE_TYPE_F32}; }
constexpr Constants constants_of(Form) { return {"GS_FORM", GS_FORM_DENSE}; }
constexpr Constants constants_of(Scoring) { return {"GS_SCORING", GS_SCORING_SOFTMAX}; }
constexpr Constants constants_of(Axis) { return {"GS_AXIS", GS_AXIS_M}; }
constexpr Constants constants_of(OnMiss) { return {"GS_ON_MISS", GS_ON_MISS_COMPILE}; }

// What C has in place of an empty `std::optional<T>`.
template <class T>
constexpr std::int64_t kUnset = std::is_same_v<T, std::int64_t> ? GS_UNSET
                                : std::is_same_v<T, bool>       ? GS_SWITCH_UNSET
                                                                : 0;

// A convolution's `size` is `x_size` in C, where `size` is that of the struct.
auto& axes_of(const auto& field, auto& c) {
  if constexpr (std::is_array_v<std::remove_reference_t<decltype(field.of(c))>>) {
    return field.of(c);
  } else {
    return c.x_size;
  }
}

// Calls `visit` with each field's name in C, its member in `c`, and its member in `value`.
template <class C, class Struct>
void for_each_pair(C& c, Struct& value, const auto& visit) {
  for_each_field<std::remove_const_t<Struct>>([&](const auto& field) {
    using T = std::remove_cvref_t<decltype(field.of(value))>;
    if constexpr (std::is_same_v<T, Schedule>) {
      for_each_pair(c, field.of(value), visit);
    } else if constexpr (std::is_same_v<T, std::vector<std::int64_t>>) {
      visit(field.name == "size" ? "x_size" : field.name, axes_of(field, c), field.of(value));
    } else if constexpr (!std::is_same_v<T, decltype(ContextOptions::before_compiling)>) {
      visit(field.name, field.of(c), field.of(value));
    }
  });
}

// Writes into zeros, which already say that a text, a list or a callback is empty.
template <class T, class C>
void write(const T& value, C& c) {
  if constexpr (HasFields<T>) {
    for_each_pair(c, value, [](std::string_view, auto& to, const auto& from) { write(from, to); });
  } else if constexpr (IsEnum<T>) {
    c = constants_of(value).first + static_cast<std::int32_t>(value);
  } else if constexpr (IsOptional<T>) {
    if constexpr (std::is_integral_v<C>) c = kUnset<typename T::value_type>;
    if (value) write(*value, c);
  } else if constexpr (std::is_arithmetic_v<T>) {
    c = value;
  } else if constexpr (std::is_same_v<T, std::vector<NamedOperand>>) {
    for (gs_named_operand& unused : c) write(NamedOperand{}, unused);
  }
}

template <class Struct, class C>
C defaults() {
  C c{};
  write(Struct{}, c);
  if constexpr (std::is_same_v<Struct, ConvProblem>) std::ranges::fill(c.dilation, 1);
  if constexpr (std::is_same_v<Struct, MoeProblem>) {
    write(Routing{}, c.routing);
    c.routing.scoring = GS_SCORING_UNSET;
  }
  return c;
}

template <class C>
void copy_out(const C& c, C* out, std::size_t size) {
  std::memset(out, 0, size);
  std::memcpy(out, &c, std::min(size, sizeof(c)));
}

template <class Struct, class C>
void initialise(C* out, std::size_t size) {
  static const C kDefaults = defaults<Struct, C>();
  C c = kDefaults;
  c.size = size;
  if (out != nullptr) copy_out(c, out, size);
}

std::int32_t index_of(std::string_view field, std::int32_t c, Constants all, std::size_t count) {
  if (c < all.first || std::cmp_greater_equal(c - all.first, count)) {
    reject("{} is {}. Use one of the {}_ constants.", field, c, all.prefix);
  }
  return c - all.first;
}

// Some fields are read with the help of others of the `whole` struct.
template <class Whole>
struct Reader {
  const Whole& whole;

  template <class C, class T>
  void operator()(std::string_view field, const C& c, T& value) const {
    if constexpr (HasFields<T>) {
      for_each_pair(c, value, *this);
    } else if constexpr (IsEnum<T>) {
      constexpr Constants kAll = constants_of(T{});
      if (c != 0 || kAll.first == 0) value = T{index_of(field, c, kAll, names_of<T>().size())};
    } else if constexpr (std::is_same_v<T, std::optional<Tile>>) {
      if (const Tile tile{c.m, c.n, c.k}; tile != Tile{}) value = tile;
    } else if constexpr (std::is_same_v<T, std::optional<Packing>>) {
      if (c.code != GS_CODE_UNSET) (*this)(field, c, value.emplace());
    } else if constexpr (std::is_same_v<T, std::optional<Routing>>) {
      if (c.scoring != GS_SCORING_UNSET) (*this)(field, c, value.emplace());
    } else if constexpr (std::is_same_v<T, std::optional<bool>>) {
      if (c != GS_SWITCH_UNSET) value = index_of(field, c, {"GS_SWITCH", GS_SWITCH_OFF}, 2) != 0;
    } else if constexpr (IsOptional<T>) {
      if (c != kUnset<typename T::value_type>) (*this)(field, c, value.emplace());
    } else if constexpr (std::is_same_v<C, const char*>) {
      if (c != nullptr) value = c;
    } else if constexpr (std::is_same_v<T, const Group*>) {
      value = reinterpret_cast<const Group*>(c);
    } else if constexpr (std::is_array_v<C>) {
      read_array(field, c, value);
    } else if constexpr (std::is_same_v<T, std::vector<std::filesystem::path>>) {
      read_layers(value);
    } else if constexpr (std::is_same_v<T, decltype(ContextOptions::warn)>) {
      void* data = &c == &whole.warn ? whole.warn_data : whole.log_data;
      if (c != nullptr) value = [c, data](std::string_view x) { c(std::string(x).c_str(), data); };
    } else {
      value = c;
    }
  }

  void read_array(std::string_view, const auto& c, decltype(Args::operands)& addresses) const {
    addresses = std::to_array(c);
  }

  void read_array(std::string_view, const auto& c, std::vector<NamedOperand>& operands) const {
    for (std::size_t i = 0; i < std::size(c); ++i) {
      if (c[i].name == nullptr) continue;
      if (i > operands.size()) {
        reject("operands[{}] has a name, but operands[{}] has none. Leave no gap.", i,
               operands.size());
      }
      for_each_pair(c[i], operands.emplace_back(), [&](auto field, const auto& from, auto& to) {
        (*this)(fmt::format("operands[{}].{}", i, field), from, to);
      });
    }
  }

  void read_array(std::string_view field, const auto& c, std::vector<std::int64_t>& axes) const {
    const int dims = whole.dims, unused = field == "dilation" ? 1 : 0;
    if (dims < 1 || dims > 3) reject("dims is {}. It must be 1, 2 or 3.", dims);
    for (int axis = dims; axis < 3; ++axis) {
      if (c[axis] != unused) {
        reject("{}[{}] is {}, but dims is {}. Leave it {}, or raise dims.", field, axis, c[axis],
               dims, unused);
      }
    }
    axes.assign(c, c + dims);
  }

  void read_layers(std::vector<std::filesystem::path>& layers) const {
    for (std::size_t i = 0; i < whole.cache_layer_count; ++i) {
      if (whole.cache_layers == nullptr || whole.cache_layers[i] == nullptr) {
        reject("cache_layers[{}] is null, but cache_layer_count is {}. Pass that many paths.", i,
               whole.cache_layer_count);
      }
      layers.emplace_back(whole.cache_layers[i]);
    }
  }
};

// A larger size is taken for the garbage of a struct that was never initialised.
constexpr std::size_t kMaxStructBytes = 4096;

// Our version of an older or a newer struct. An older one ends between two of our fields.
template <class Struct, class C>
[[gnu::noinline]] C completed(std::string_view name, const C* given) {
  const std::size_t size = given->size;
  C ours = defaults<Struct, C>();
  bool is_version = size > sizeof(C) && size <= kMaxStructBytes;
  const Struct any{};
  for_each_pair(ours, any, [&]<class Member>(std::string_view, const Member& member, const auto&) {
    const std::size_t start =
        reinterpret_cast<const char*>(&member) - reinterpret_cast<const char*>(&ours);
    is_version |= size > sizeof(size) && (size == start || size == start + sizeof(Member));
  });
  if (!is_version) {
    reject("gs_{0}.size is {1}, not {2}. Call gs_{0}_init first.", name, size, sizeof(C));
  }
  const std::size_t known = std::min(size, sizeof(C));
  const auto newer = std::span(reinterpret_cast<const char*>(given), size).subspan(known);
  if (std::ranges::any_of(newer, [](char byte) { return byte != 0; })) {
    fail(Status::unsupported,
         "gs_{} sets a field past its first {} bytes, which gemmsmith {} does not know. Use a "
         "newer library.",
         name, known, version());
  }
  std::memcpy(&ours, given, known);
  return ours;
}

template <class Struct, class C>
const C& checked(std::string_view name, const C* given, C& spare) {
  if (given == nullptr) reject("{0} is null. Pass a gs_{0}.", name);
  return given->size == sizeof(C) ? *given : spare = completed<Struct>(name, given);
}

template <class Struct, class C>
Struct read(std::string_view name, const C* given) {
  C spare;
  const C& c = checked<Struct>(name, given, spare);
  Struct value;
  for_each_pair(c, value, Reader<C>{c});
  return value;
}

// A launch has no time to fill its arguments with defaults first.
template <class Struct, class C>
Struct read_args(std::string_view name, const C* given) {
  C spare;
  const C& c = checked<Struct>(name, given, spare);
  const auto member = [&]<class T, class Access>(Field<Struct, T, Access> field) {
    T value{};
    Reader<C>{c}(field.name, field.of(c), value);
    return value;
  };
  return Fields<Struct>::apply([&](auto... fields) { return Struct{member(fields)...}; });
}

template <class T>
std::span<const T> list_of(std::string_view field, const T* items, std::size_t count) {
  if (items == nullptr && count > 0)
    reject("{} is null, but has {} items. Pass them.", field, count);
  return {items, count};
}

Shard shard_of(gs_shard c) {
  return c.rank == 0 && c.ranks == 0 ? Shard{} : Shard{c.rank, c.ranks};
}

std::string text_of(const char* text) { return text != nullptr ? text : ""; }

}  // namespace

ContextOptions from_c(const gs_context_options* given) {
  return given != nullptr ? read<ContextOptions>("context_options", given) : ContextOptions{};
}
Options from_c(const gs_options* given) {
  return given != nullptr ? read<Options>("options", given) : Options{};
}
Problem from_c(const gs_problem* given) { return read<Problem>("problem", given); }
Args from_c(const gs_args* given) { return read_args<Args>("args", given); }
QuantizerProblem from_c(const gs_quantizer_problem* given) {
  return read<QuantizerProblem>("quantizer_problem", given);
}
QuantizerArgs from_c(const gs_quantizer_args* given) {
  return read_args<QuantizerArgs>("quantizer_args", given);
}
NormProblem from_c(const gs_norm_problem* given) {
  return read<NormProblem>("norm_problem", given);
}
NormArgs from_c(const gs_norm_args* given) { return read_args<NormArgs>("norm_args", given); }
ChainProblem from_c(const gs_norm_problem* norm, const gs_quantizer_problem* quantizer,
                    const gs_problem* product) {
  ChainProblem chain{.product = from_c(product)};
  if (norm != nullptr) chain.norm = from_c(norm);
  if (quantizer != nullptr) chain.quantizer = from_c(quantizer);
  return chain;
}
ChainArgs from_c(const gs_chain_args* given) { return read_args<ChainArgs>("chain_args", given); }
MoeProblem from_c(const gs_moe_problem* given) { return read<MoeProblem>("moe_problem", given); }
MoeArgs from_c(const gs_moe_args* given) { return read_args<MoeArgs>("moe_args", given); }
ConvArgs from_c(const gs_conv_args* given) { return read_args<ConvArgs>("conv_args", given); }
ConvGradientArgs from_c(const gs_conv_gradient_args* given) {
  return read_args<ConvGradientArgs>("conv_gradient_args", given);
}

ConvProblem from_c(const gs_conv_problem* given) {
  auto problem = read<ConvProblem>("conv_problem", given);
  for (std::size_t axis = 0; axis < problem.stride.size(); ++axis) {
    if (problem.stride[axis] == 0) problem.stride[axis] = problem.kernel[axis];
  }
  return problem;
}

Packing from_c(const gs_packing& given) {
  Packing packing;
  Reader<gs_packing>{given}("packing", given, packing);
  return packing;
}

StoredWeights from_c(const gs_stored_weights& given) {
  StoredWeights weights{text_of(given.config), {}, shard_of(given.inputs), given.k};
  for (const gs_stored_layer& layer : list_of("layers", given.layers, given.layer_count)) {
    weights.layers.push_back({{}, shard_of(layer.outputs)});
    for (const gs_stored_tensor& x : list_of("tensors", layer.tensors, layer.tensor_count)) {
      const std::span shape = list_of("shape", x.shape, x.dims);
      weights.layers.back().tensors.push_back(
          {text_of(x.name), text_of(x.dtype), {shape.begin(), shape.end()}, x.data});
    }
  }
  return weights;
}

void to_c(const PackedInfo& info, gs_packed_info* out, std::size_t size) {
  gs_packed_info c{{}, info.n, info.k, info.experts, info.bytes};
  write(info.packing, c.packing);
  copy_out(c, out, size);
}

void to_c(const Counters& counters, gs_counters* out, std::size_t size) {
  gs_counters c{};
  write(counters, c);
  copy_out(c, out, size);
}

}  // namespace gemmsmith

namespace gs = gemmsmith;

void gs_context_options_init(gs_context_options* options, size_t size) {
  gs::initialise<gs::ContextOptions>(options, size);
}
void gs_problem_init(gs_problem* problem, size_t size) {
  gs::initialise<gs::Problem>(problem, size);
}
void gs_options_init(gs_options* options, size_t size) {
  gs::initialise<gs::Options>(options, size);
}
void gs_args_init(gs_args* args, size_t size) { gs::initialise<gs::Args>(args, size); }
void gs_quantizer_problem_init(gs_quantizer_problem* problem, size_t size) {
  gs::initialise<gs::QuantizerProblem>(problem, size);
}
void gs_quantizer_args_init(gs_quantizer_args* args, size_t size) {
  gs::initialise<gs::QuantizerArgs>(args, size);
}
void gs_norm_problem_init(gs_norm_problem* problem, size_t size) {
  gs::initialise<gs::NormProblem>(problem, size);
}
void gs_norm_args_init(gs_norm_args* args, size_t size) {
  gs::initialise<gs::NormArgs>(args, size);
}
void gs_chain_args_init(gs_chain_args* args, size_t size) {
  gs::initialise<gs::ChainArgs>(args, size);
}
void gs_moe_problem_init(gs_moe_problem* problem, size_t size) {
  gs::initialise<gs::MoeProblem>(problem, size);
}
void gs_moe_args_init(gs_moe_args* args, size_t size) { gs::initialise<gs::MoeArgs>(args, size); }
void gs_conv_problem_init(gs_conv_problem* problem, size_t size) {
  gs::initialise<gs::ConvProblem>(problem, size);
}
void gs_conv_args_init(gs_conv_args* args, size_t size) {
  gs::initialise<gs::ConvArgs>(args, size);
}
void gs_conv_gradient_args_init(gs_conv_gradient_args* args, size_t size) {
  gs::initialise<gs::ConvGradientArgs>(args, size);
}
