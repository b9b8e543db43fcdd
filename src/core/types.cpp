#include "core/types.h"

#include <array>
#include <cstddef>

#include "util/fail.h"

namespace gemmsmith {
namespace {

struct TypeFacts {
  std::string_view name;
  int size;
};

struct ScalingFacts {
  std::string_view name;
  Granularity a, b;
};

// Each table is in the order of its enumeration.
constexpr auto kTypes = std::to_array<TypeFacts>({{"f32", 4},
                                                  {"tf32", 4},
                                                  {"bf16", 2},
                                                  {"f16", 2},
                                                  {"e4m3", 1},
                                                  {"e5m2", 1},
                                                  {"e4m3fnuz", 1},
                                                  {"int8", 1},
                                                  {"int32", 4}});

constexpr auto kScalings = std::to_array<ScalingFacts>(
    {{"none", Granularity::none, Granularity::none},
     {"tensor", Granularity::tensor, Granularity::tensor},
     {"row", Granularity::row, Granularity::row},
     {"block", Granularity::block_1x128, Granularity::block_128x128},
     {"row_tensor", Granularity::row, Granularity::tensor},
     {"tensor_row", Granularity::tensor, Granularity::row},
     {"block_1x128", Granularity::block_1x128, Granularity::block_1x128},
     {"weight_row", Granularity::none, Granularity::row}});

constexpr auto kForms = std::to_array<std::string_view>(
    {"dense", "strided", "pointers", "groups", "experts", "masked"});

constexpr auto kGranularities =
    std::to_array<std::string_view>({"none", "tensor", "row", "block_1x128", "block_128x128"});
constexpr auto kExtents = std::to_array<std::string_view>({"scalar", "m", "n", "matrix"});
constexpr auto kGatings = std::to_array<std::string_view>({"none", "halves", "interleaved"});

// Through the C ABI, any integer can arrive as an enumerator.
template <class Table, class Enum>
const auto& look_up(const Table& table, Enum value, std::string_view kind) {
  const auto index = static_cast<std::size_t>(value);
  if (index >= table.size()) {
    reject("{} is no {}. Use one of the named values.", static_cast<int>(value), kind);
  }
  return table[index];
}

}  // namespace

std::string_view name(Type type) { return look_up(kTypes, type, "type").name; }
std::string_view name(Scaling scaling) { return look_up(kScalings, scaling, "scaling").name; }
std::string_view name(Form form) { return look_up(kForms, form, "form"); }
std::string_view name(Granularity granularity) {
  return look_up(kGranularities, granularity, "granularity");
}
std::string_view name(Extent extent) { return look_up(kExtents, extent, "extent"); }
std::string_view name(Gating gating) { return look_up(kGatings, gating, "gating"); }

int size_of(Type type) { return look_up(kTypes, type, "type").size; }

Granularity granularity_a(Scaling scaling) { return look_up(kScalings, scaling, "scaling").a; }
Granularity granularity_b(Scaling scaling) { return look_up(kScalings, scaling, "scaling").b; }

}  // namespace gemmsmith
