#include "plan/cpu/machine.h"

#include <unistd.h>

#include <algorithm>

#include "util/environment.h"
#include "util/fail.h"
#include "util/parallel.h"
#include "util/text.h"

namespace gemmsmith::cpu {
namespace {

Isa native_isa() {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) return kAvx512;
  // Every CPU with these two has F16C.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return kAvx2;
#elif defined(__aarch64__)
  return kNeon;
#endif
  return kGeneric;
}

Isa chosen_isa() {
  const std::string name = environment("GEMMSMITH_CPU_ISA");
  if (name.empty()) return native_isa();
  const auto* found = std::ranges::find(kIsas, lower_case(name), &Isa::name);
  if (found == kIsas.end()) {
    reject("GEMMSMITH_CPU_ISA is \"{}\". Use avx2, avx512, neon or generic, or unset it.", name);
  }
  Isa isa = *found;
  // Without the instruction, LLVM would call a run-time library that the JIT does not link.
  isa.converts_f16 = isa.converts_f16 && native_isa().converts_f16;
  return isa;
}

bool is_narrower(const Isa& isa, const Isa& native) {
  if (isa.name == kGeneric.name) return native.name != kGeneric.name;
  return isa.triple == native.triple && isa.lanes < native.lanes;
}

std::int64_t l2_bytes() {
  constexpr std::int64_t kSmallest = std::int64_t{256} << 10;
  constexpr std::int64_t kLargest = std::int64_t{2} << 20;
#ifdef _SC_LEVEL2_CACHE_SIZE
  return std::clamp<std::int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), kSmallest, kLargest);
#else
  return kSmallest;
#endif
}

}  // namespace

Machine host_machine() {
  const Isa isa = chosen_isa();
  return {isa, usable_cores(), l2_bytes(), is_narrower(isa, native_isa())};
}

}  // namespace gemmsmith::cpu
