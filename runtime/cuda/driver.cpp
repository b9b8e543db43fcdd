#include "cuda/driver.h"

#include <atomic>

#include "gpu/device.h"
#include "util/cuda.h"
#include "util/fail.h"
#include "util/fork.h"

namespace gemmsmith::cuda {
namespace {

const char* error_text(Result result) {
  const char* text = nullptr;
  driver().get_error_string(result, &text);
  return text != nullptr ? text : "unknown error";
}

Driver load_driver() {
  const auto version = cuda_driver_version();
  if (!version)
    throw gpu::NoDevice("libcuda.so.1 was not found. Install NVIDIA's driver to use a GPU.");
  if (version->first < 12) {
    fail(Status::unavailable,
         "NVIDIA's driver is for CUDA {}.{}, and gemmsmith needs 12. Install driver 525 or later.",
         version->first, version->second);
  }
  const SharedLibrary library = open_cuda_driver();
  Driver api{};
  library.bind(api.init, "cuInit");
  library.bind(api.get_error_string, "cuGetErrorString");
  library.bind(api.device_count, "cuDeviceGetCount");
  library.bind(api.device_name, "cuDeviceGetName");
  library.bind(api.device_attribute, "cuDeviceGetAttribute");
  library.bind(api.retain_primary_context, "cuDevicePrimaryCtxRetain");
  library.bind(api.stream_context, "cuStreamGetCtx");
  if (*version >= CudaVersion(12, 4)) library.bind(api.stream_green_context, "cuStreamGetGreenCtx");
  library.bind(api.exchange_capture_mode, "cuThreadExchangeStreamCaptureMode");
  library.bind(api.current_context, "cuCtxGetCurrent");
  library.bind(api.current_device, "cuCtxGetDevice");
  library.bind(api.push_context, "cuCtxPushCurrent_v2");
  library.bind(api.pop_context, "cuCtxPopCurrent_v2");
  library.bind(api.load_library, "cuLibraryLoadData");
  library.bind(api.unload_library, "cuLibraryUnload");
  library.bind(api.get_kernel, "cuLibraryGetKernel");
  library.bind(api.get_function, "cuKernelGetFunction");
  library.bind(api.set_kernel_attribute, "cuKernelSetAttribute");
  library.bind(api.max_active_clusters, "cuOccupancyMaxActiveClusters");
  library.bind(api.max_active_blocks, "cuOccupancyMaxActiveBlocksPerMultiprocessor");
  library.bind(api.encode_tensor_map, "cuTensorMapEncodeTiled");
  library.bind(api.launch, "cuLaunchKernelEx");
  library.bind(api.copy_to_host, "cuMemcpyDtoHAsync_v2");
  library.bind(api.synchronize, "cuStreamSynchronize");
  return api;
}

std::atomic<const Driver*> loaded = nullptr;

}  // namespace

// Launches come this way, and must not take the lock of a `NoFork`.
const Driver& driver() {
  if (const Driver* ready = loaded) return *ready;
  const NoFork loading;
  static const Driver api = load_driver();
  return *(loaded = &api);
}

void check_start(Result result) {
  if (result == 0) return;
  const std::string message =
      fmt::format("CUDA did not start: {} ({}). {}", error_text(result), result,
                  result == kNotInitialized
                      ? "It cannot in a process forked after it had started. Fork first, or spawn."
                      : "Check nvidia-smi and CUDA_VISIBLE_DEVICES.");
  if (result == kNoDevice) throw gpu::NoDevice(message);
  throw Error(Status::unavailable, message);
}

void throw_failure(Result result, const char* action) {
  fail(Status::runtime_failed, "CUDA could not {}: {} ({}).", action, error_text(result), result);
}

}  // namespace gemmsmith::cuda
