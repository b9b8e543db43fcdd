// Compares what gemmsmith declares of ROCm with AMD's own headers.
#include <cstddef>
#include <type_traits>

#include "compile/hiprtc.h"
#include "hip/api.h"
#include "support/catch.h"
#include "util/cuda_driver.h"

#if __has_include( \
    <hip/hip_runtime_api.h>) && __has_include(<hip/hiprtc.h>) && __has_include(<amd_comgr/amd_comgr.h>)
#define HAVE_HEADERS
#include <amd_comgr/amd_comgr.h>
#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>
#endif

namespace gemmsmith::test {
namespace {

// An enumeration passes as an int, and any handle as any other. What is pointed at must agree too.
template <class Ours, class Theirs>
constexpr bool passes_as() {
  if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    using X = std::remove_cv_t<std::remove_pointer_t<Ours>>;
    using Y = std::remove_cv_t<std::remove_pointer_t<Theirs>>;
    if constexpr (std::is_scalar_v<X> || std::is_scalar_v<Y>) return passes_as<X, Y>();
    return true;
  } else if constexpr (std::is_enum_v<Theirs>) {
    return std::is_same_v<Ours, int> && sizeof(Theirs) == sizeof(int);
  } else {
    return std::is_same_v<Ours, Theirs>;
  }
}

// Of overloads, deduction can only pick the one that is no template.
template <class R, class... Ours, class S, class... Theirs>
constexpr bool agree(R (* /*ours*/)(Ours...), S (* /*theirs*/)(Theirs...)) {
  if constexpr (sizeof...(Ours) == sizeof...(Theirs)) {
    return passes_as<R, S>() && (passes_as<Ours, Theirs>() && ...);
  }
  return false;
}

TEST_CASE("The comparison of prototypes tells different ones apart") {
  using Right = int (*)(std::size_t*, unsigned);
  CHECK(agree(Right{}, Right{}));
  CHECK_FALSE(agree(Right{}, static_cast<int (*)(int*, unsigned)>(nullptr)));
  CHECK_FALSE(agree(Right{}, static_cast<int (*)(std::size_t*, std::size_t)>(nullptr)));
  CHECK_FALSE(agree(Right{}, static_cast<int (*)(std::size_t*)>(nullptr)));
}

TEST_CASE("Every prototype and constant and struct of ROCm is as AMD declares it") {
#ifdef HAVE_HEADERS
  using cuda::Handle;
  using cuda::Result;
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names.
#define SAME(ours, name) \
  CHECK(agree(std::add_pointer_t<std::remove_pointer_t<ours>>{}, decltype(&::name){}))
// NOLINTEND(bugprone-macro-parentheses)
#define OF_RUNTIME(name) SAME(decltype(hip::Api::name), name)
#define OF_COMPILER(name) SAME(decltype(HiprtcApi::name), name)
#define OF_TWIN(member, of_cuda, name, ...) SAME(int(__VA_ARGS__), name);
  OF_RUNTIME(hipGetErrorString);
  OF_RUNTIME(hipRuntimeGetVersion);
  OF_RUNTIME(hipGetDevice);
  OF_RUNTIME(hipSetDevice);
  OF_RUNTIME(hipGetDevicePropertiesR0600);
  OF_RUNTIME(hipModuleLoadData);
  OF_RUNTIME(hipModuleUnload);
  OF_RUNTIME(hipModuleGetFunction);
  OF_RUNTIME(hipModuleOccupancyMaxActiveBlocksPerMultiprocessor);
  OF_RUNTIME(hipModuleLaunchKernel);
  OF_RUNTIME(hipMemcpyDtoHAsync);
  OF_RUNTIME(hipStreamSynchronize);
  CHECK(sizeof(hip::Api) == 12 * sizeof(void*));

  OF_COMPILER(hiprtcGetErrorString);
  OF_COMPILER(hiprtcCreateProgram);
  OF_COMPILER(hiprtcDestroyProgram);
  OF_COMPILER(hiprtcCompileProgram);
  OF_COMPILER(hiprtcGetProgramLogSize);
  OF_COMPILER(hiprtcGetProgramLog);
  OF_COMPILER(hiprtcGetCodeSize);
  OF_COMPILER(hiprtcGetCode);
  OF_COMPILER(amd_comgr_get_version);
  OF_COMPILER(amd_comgr_get_isa_count);
  OF_COMPILER(amd_comgr_get_isa_name);
  CHECK(sizeof(HiprtcApi) == 11 * sizeof(void*));

  GEMMSMITH_TWIN_FUNCTIONS(OF_TWIN)

  CHECK(hipSuccess == 0);
  CHECK(HIPRTC_SUCCESS == 0);
  CHECK(AMD_COMGR_STATUS_SUCCESS == 0);
  CHECK(hipStreamNonBlocking == cuda::kStreamNonBlocking);
  CHECK(hipStreamCaptureModeGlobal == cuda::kCaptureGlobal);
  CHECK(hipEventDefault == 0);
  CHECK(HIP_VERSION / 10'000'000 == HIP_VERSION_MAJOR);
  CHECK(HIP_VERSION / 100'000 % 100 == HIP_VERSION_MINOR);

  using Ours = hip::DeviceProperties;
  using Theirs = hipDeviceProp_tR0600;
  CHECK(sizeof(Ours) == sizeof(Theirs));
  CHECK(alignof(Ours) == alignof(Theirs));
#define SAME_FIELD(ours, theirs)                             \
  CHECK((offsetof(Ours, ours) == offsetof(Theirs, theirs) && \
         sizeof(Ours::ours) == sizeof(Theirs::theirs)))
  SAME_FIELD(name, name);
  SAME_FIELD(multiprocessor_count, multiProcessorCount);
  SAME_FIELD(architecture, gcnArchName);
#else
  skip("needs ROCm's headers. Configure with -DGEMMSMITH_ROCM_INCLUDE=DIR");
#endif
}

}  // namespace
}  // namespace gemmsmith::test
