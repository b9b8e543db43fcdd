#include "plan/gpu/architecture.h"

#include <algorithm>
#include <array>

namespace gemmsmith::gpu {
namespace {

using enum Vendor;

constexpr int kKiB = 1024;
constexpr bool kJetson = true;
constexpr std::string_view kOnItsChip = "has run on an H100";
constexpr std::string_view kOnHopper =
    "has never run on its own chip; its source has run on an H100";
constexpr std::string_view kEmulated = "has never run on hardware, only in emulation";

constexpr auto kArchitectures = std::to_array<Architecture>({
    {"sm_90a", nvidia, 90, Fp8::ocp, 227 * kKiB, 132, 3600, 3100, kOnItsChip},
    {"sm_80", nvidia, 80, Fp8::widened, 163 * kKiB, 108, 1400, 1900, kOnHopper},
    {"sm_86", nvidia, 86, Fp8::widened, 99 * kKiB, 84, 880, 700, kOnHopper},
    {"sm_87", nvidia, 87, Fp8::widened, 163 * kKiB, 16, 1330, 200, kOnHopper, kJetson},
    {"sm_89", nvidia, 89, Fp8::ocp, 99 * kKiB, 142, 1280, 860, kOnHopper},
    {"sm_90", nvidia, 90, Fp8::ocp, 227 * kKiB, 132, 2020, 3020, kOnItsChip},
    {"sm_100", nvidia, 100, Fp8::ocp, 227 * kKiB, 148, 2300, 7500, kOnHopper},
    // One chip, which CUDA 13 renamed.
    {"sm_101", nvidia, 101, Fp8::ocp, 227 * kKiB, 20, 1600, 270, kOnHopper, kJetson},
    {"sm_110", nvidia, 110, Fp8::ocp, 227 * kKiB, 20, 1600, 270, kOnHopper, kJetson},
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

// A CUBIN also runs on later chips with the same major number.
const Architecture* architecture_for(int capability) {
  const Architecture* best = nullptr;
  for (const Architecture& x : kArchitectures) {
    const bool is_older = x.number / 10 == capability / 10 && x.number < capability;
    const bool runs = !x.is_amd() && (x.number == capability || (is_older && !x.is_jetson));
    if (runs && (best == nullptr || x.number > best->number)) best = &x;
  }
  return best;
}

}  // namespace gemmsmith::gpu
