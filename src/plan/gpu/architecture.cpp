#include "plan/gpu/architecture.h"

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "core/types.h"

namespace gemmsmith::gpu {
namespace {

using enum Vendor;

constexpr int kKiB = 1024;
constexpr std::string_view kOnHopper = "has run on an H100";

constexpr auto kArchitectures = std::to_array<Architecture>({
    {"sm_90a", nvidia, 90, Fp8::ocp, 227 * kKiB, 132, 3600, 3100, kOnHopper},
});

}  // namespace

void Architecture::require(std::string_view field, Type type) const {
  if (!is_fp8(type) || (fp8 != Fp8::none && (type == e4m3fnuz) == (fp8 == Fp8::fnuz))) return;
  fail(Status::unsupported, "{} is {}, which {} does not have. {}", field, gemmsmith::name(type),
       name,
       fp8 == Fp8::none   ? "Use int8 or bf16."
       : fp8 == Fp8::fnuz ? "Use e4m3fnuz, into which convert_to_fnuz turns e4m3."
                          : "Use e4m3.");
}

std::span<const Architecture> architectures() { return kArchitectures; }

const Architecture* find_architecture(std::string_view name) {
  const auto* found = std::ranges::find(kArchitectures, name, &Architecture::name);
  return found != kArchitectures.end() ? found : nullptr;
}

}  // namespace gemmsmith::gpu
