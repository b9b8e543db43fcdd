#include "hip/api.h"

#include "gpu/device.h"
#include "util/fail.h"
#include "util/rocm.h"

namespace gemmsmith::hip {
namespace {

#define BIND(function) library.bind(functions.function, #function)

SharedLibrary open_runtime() {
  try {
    return open_hip_runtime();
  } catch (const Error& error) {
    throw gpu::NoDevice(error.what());
  }
}

Api load() {
  const SharedLibrary library = open_runtime();
  Api functions{};
  BIND(hipGetErrorString);
  BIND(hipRuntimeGetVersion);
  BIND(hipGetDevice);
  BIND(hipSetDevice);
  BIND(hipGetDevicePropertiesR0600);
  BIND(hipModuleLoadData);
  BIND(hipModuleUnload);
  BIND(hipModuleGetFunction);
  BIND(hipModuleOccupancyMaxActiveBlocksPerMultiprocessor);
  BIND(hipModuleLaunchKernel);
  BIND(hipMemcpyDtoHAsync);
  BIND(hipStreamSynchronize);
  return functions;
}

}  // namespace

const Api& api() {
  static const Api functions = load();
  return functions;
}

void check(Result result, const char* action) {
  if (result == 0) return;
  fail(Status::runtime_failed, "HIP could not {}: {} ({}).", action,
       api().hipGetErrorString(result), result);
}

}  // namespace gemmsmith::hip
