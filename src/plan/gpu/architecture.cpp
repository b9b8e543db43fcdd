#include "plan/gpu/architecture.h"

#include <algorithm>
#include <array>

namespace gemmsmith::gpu {
namespace {

using enum Vendor;

constexpr int kKiB = 1024;
constexpr std::string_view kOnItsChip = "has run on an H100";
constexpr std::string_view kOnHopper =
    "has never run on its own chip; its source has run on an H100";
constexpr std::string_view kEmulated = "has never run on hardware, only in emulation";

constexpr auto kArchitectures = std::to_array<Architecture>({
    {"sm_90a", nvidia, 90, Fp8::ocp, 227 * kKiB, 132, 3600, 3100, kOnItsChip},
    {"sm_80", nvidia, 80, Fp8::widened, 163 * kKiB, 108, 1400, 1900, kOnHopper},
    {"sm_86", nvidia, 86, Fp8::widened, 99 * kKiB, 84, 880, 700, kOnHopper},
    {"sm_89", nvidia, 89, Fp8::ocp, 99 * kKiB, 142, 1280, 860, kOnHopper},
    {"sm_90", nvidia, 90, Fp8::ocp, 227 * kKiB, 132, 2020, 3020, kOnItsChip},
    {"sm_100", nvidia, 100, Fp8::ocp, 227 * kKiB, 148, 2300, 7500, kOnHopper},
    {"sm_120", nvidia, 120, Fp8::ocp, 99 * kKiB, 188, 1280, 1700, kOnHopper},
    {"gfx90a", amd, 0x90a, Fp8::none, 64 * kKiB, 104, 870, 1600, kEmulated},
    {"gfx942", amd, 0x942, Fp8::fnuz, 64 * kKiB, 304, 2150, 5300, kEmulated},
    {"gfx950", amd, 0x950, Fp8::ocp, 160 * kKiB, 256, 4900, 8000, kEmulated},
});

}  // namespace

std::span<const Architecture> architectures() { return kArchitectures; }

const Architecture* find_architecture(std::string_view name) {
  const auto* found = std::ranges::find(kArchitectures, name, &Architecture::name);
  return found != kArchitectures.end() ? found : nullptr;
}

}  // namespace gemmsmith::gpu
