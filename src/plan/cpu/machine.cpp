#include "plan/cpu/machine.h"

#include <unistd.h>

#include <algorithm>

#include "util/environment.h"
#include "util/fail.h"
#include "util/parallel.h"
#include "util/text.h"

namespace gemmsmith::cpu {
namespace {

bool has(const Isa& isa) {
#if defined(__x86_64__)
  if (isa.name == kAvx512Bf16.name) return has(kAvx512Vnni) && __builtin_cpu_supports("avx512bf16");
  if (isa.name == kAvx512Vnni.name) return has(kAvx512) && __builtin_cpu_supports("avx512vnni");
  if (isa.name == kAvx512.name)
    return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
  // Every CPU with these two has F16C.
  if (isa.name == kAvx2.name)
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#elif defined(__aarch64__)
  if (isa.name == kNeon.name) return true;
#endif
  return isa.name == kGeneric.name;
}

bool suits(const Isa& isa) {
#if defined(__x86_64__)
  // Sapphire Rapids takes four micro-operations for what two multiply-adds do.
  if (isa.name == kAvx512Bf16.name && __builtin_cpu_is("intel")) return false;
#endif
  return has(isa);
}

Isa chosen_isa(const Isa& native) {
  const std::string name = environment("GEMMSMITH_CPU_ISA");
  if (name.empty()) return native;
  const auto* found = std::ranges::find(kIsas, lower_case(name), &Isa::name);
  if (found == kIsas.end()) {
    reject(
        "GEMMSMITH_CPU_ISA is \"{}\". Use avx2, avx512, avx512vnni, avx512bf16, neon or generic, "
        "or unset it.",
        name);
  }
  Isa isa = *found;
  isa.emulated = !has(isa);
  // Without the instruction, LLVM would call a run-time library that the JIT does not link.
  isa.converts_f16 = isa.converts_f16 && native.converts_f16;
  return isa;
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
  const Isa native = *std::ranges::find_if(kIsas, suits), isa = chosen_isa(native);
  return {isa, usable_cores(), l2_bytes(), !isa.emulated && isa.name != native.name};
}

}  // namespace gemmsmith::cpu
