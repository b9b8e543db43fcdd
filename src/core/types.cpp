#include "core/types.h"

#include <array>
#include <cstddef>

#include "gemmsmith/fields.h"
#include "util/fail.h"

namespace gemmsmith {
namespace {

// Each table is in the order of its enumeration.
constexpr std::array kSizes{4, 4, 2, 2, 1, 1, 1, 1, 4, 8};
static_assert(kSizes.size() == names_of<Type>().size());

struct ScalingFacts {
  Granularity a, b;
};

constexpr auto kScalings = std::to_array<ScalingFacts>({
    {Granularity::none, Granularity::none},                  // none
    {Granularity::tensor, Granularity::tensor},              // tensor
    {Granularity::row, Granularity::row},                    // row
    {Granularity::block_1x128, Granularity::block_128x128},  // block
    {Granularity::row, Granularity::tensor},                 // row_tensor
    {Granularity::tensor, Granularity::row},                 // tensor_row
    {Granularity::block_1x128, Granularity::block_1x128},    // block_1x128
    {Granularity::none, Granularity::row},                   // weight_row
});
static_assert(kScalings.size() == names_of<Scaling>().size());

// Through the C ABI, any integer can arrive as an enumerator.
template <class Table, class Enum>
auto look_up(const Table& table, Enum value, std::string_view kind) {
  const auto index = static_cast<std::size_t>(value);
  if (index >= table.size()) {
    reject("{} is no {}. Use one of the named values.", static_cast<int>(value), kind);
  }
  return table[index];
}

}  // namespace

std::string_view name(Type type) { return look_up(names_of<Type>(), type, "type"); }
std::string_view name(Scaling scaling) { return look_up(names_of<Scaling>(), scaling, "scaling"); }
std::string_view name(Form form) { return look_up(names_of<Form>(), form, "form"); }
std::string_view name(Granularity granularity) {
  return look_up(names_of<Granularity>(), granularity, "granularity");
}
std::string_view name(Extent extent) { return look_up(names_of<Extent>(), extent, "extent"); }
std::string_view name(Gating gating) { return look_up(names_of<Gating>(), gating, "gating"); }
std::string_view name(Code code) { return look_up(names_of<Code>(), code, "code"); }
std::string_view name(ScaleType type) { return look_up(names_of<ScaleType>(), type, "scale type"); }

int size_of(Type type) { return look_up(kSizes, type, "type"); }

Granularity granularity_a(Scaling scaling) { return look_up(kScalings, scaling, "scaling").a; }
Granularity granularity_b(Scaling scaling) { return look_up(kScalings, scaling, "scaling").b; }

}  // namespace gemmsmith
