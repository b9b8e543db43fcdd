#include "cuda/driver.h"

#include "core/fail.h"
#include "core/shared_library.h"

namespace gemmsmith::cuda {
namespace {

const char* error_text(const Driver& api, Result result) {
  const char* text = nullptr;
  api.get_error_string(result, &text);
  return text != nullptr ? text : "unknown error";
}

Driver load_driver() {
  const SharedLibrary library({"libcuda.so.1"}, "Install NVIDIA's driver to use a GPU.");
  Driver api{};
  library.bind(api.init, "cuInit");
  library.bind(api.get_version, "cuDriverGetVersion");
  library.bind(api.get_error_string, "cuGetErrorString");
  library.bind(api.device_count, "cuDeviceGetCount");
  library.bind(api.device_name, "cuDeviceGetName");
  library.bind(api.device_attribute, "cuDeviceGetAttribute");
  library.bind(api.retain_primary_context, "cuDevicePrimaryCtxRetain");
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
  if (const Result result = api.init(0); result != 0) {
    fail(Status::unavailable,
         "CUDA did not start: {} ({}). Check nvidia-smi and CUDA_VISIBLE_DEVICES.",
         error_text(api, result), result);
  }
  return api;
}

}  // namespace

const Driver& driver() {
  static const Driver api = load_driver();
  return api;
}

void throw_failure(Result result, const char* action) {
  fail(Status::runtime_failed, "CUDA could not {}: {} ({}).", action, error_text(driver(), result),
       result);
}

ScopedContext::ScopedContext(ContextHandle context) : driver_(driver()) {
  check(driver_.push_context(context), "enter the context");
}

ScopedContext::~ScopedContext() {
  ContextHandle popped = nullptr;
  driver_.pop_context(&popped);
}

ContextHandle current_context() {
  ContextHandle context = nullptr;
  check(driver().current_context(&context), "find the current context");
  return context;
}

}  // namespace gemmsmith::cuda
