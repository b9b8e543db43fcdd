// The functions that the harness calls in CUDA's driver, and their twins in the HIP runtime.
#pragma once

#include <cstddef>
#include <cstdint>

#include "util/fail.h"
#include "util/shared_library.h"

namespace gemmsmith::harness {

/// Handles and device addresses are all 64 bits wide.
using Handle = void*;

constexpr unsigned kStreamNonBlocking = 1;
constexpr int kCaptureGlobal = 0;

/// CUDA's are named by the version whose parameters are given.
#define GEMMSMITH_DRIVER_FUNCTIONS(X)                                                 \
  X(init, cuInit, hipInit, int(unsigned))                                             \
  X(get_device, cuDeviceGet, hipDeviceGet, int(int*, int))                            \
  X(device_name, cuDeviceGetName, hipDeviceGetName, int(char*, int, int))             \
  X(synchronize, cuCtxSynchronize, hipDeviceSynchronize, int())                       \
  X(allocate, cuMemAlloc_v2, hipMalloc, int(Handle*, std::size_t))                    \
  X(free, cuMemFree_v2, hipFree, int(Handle))                                         \
  X(upload, cuMemcpyHtoD_v2, hipMemcpyHtoD, int(void*, const void*, std::size_t))     \
  X(download, cuMemcpyDtoH_v2, hipMemcpyDtoH, int(void*, const void*, std::size_t))   \
  X(copy, cuMemcpyDtoD_v2, hipMemcpyDtoD, int(void*, const void*, std::size_t))       \
  X(fill, cuMemsetD16_v2, hipMemsetD16, int(void*, std::uint16_t, std::size_t))       \
  X(create_stream, cuStreamCreate, hipStreamCreateWithFlags, int(Handle*, unsigned))  \
  X(destroy_stream, cuStreamDestroy_v2, hipStreamDestroy, int(Handle))                \
  X(create_event, cuEventCreate, hipEventCreateWithFlags, int(Handle*, unsigned))     \
  X(destroy_event, cuEventDestroy_v2, hipEventDestroy, int(Handle))                   \
  X(record_event, cuEventRecord, hipEventRecord, int(Handle, Handle))                 \
  X(wait_for_event, cuEventSynchronize, hipEventSynchronize, int(Handle))             \
  X(elapsed_ms, cuEventElapsedTime, hipEventElapsedTime, int(float*, Handle, Handle)) \
  X(begin_capture, cuStreamBeginCapture_v2, hipStreamBeginCapture, int(Handle, int))  \
  X(end_capture, cuStreamEndCapture, hipStreamEndCapture, int(Handle, Handle*))       \
  X(instantiate, cuGraphInstantiateWithFlags, hipGraphInstantiateWithFlags,           \
    int(Handle*, Handle, unsigned long long))                                         \
  X(replay, cuGraphLaunch, hipGraphLaunch, int(Handle, Handle))                       \
  X(destroy_graph, cuGraphDestroy, hipGraphDestroy, int(Handle))                      \
  X(destroy_executable, cuGraphExecDestroy, hipGraphExecDestroy, int(Handle))

struct Library {
  SharedLibrary file;
  bool hip;
};

template <class Signature>
class Entry;

/// A function that throws `Error` if it fails.
template <class... Parameters>
class Entry<int(Parameters...)> {
 public:
  Entry(const Library& library, const char* name) : name_(name) {
    library.file.bind(function_, name);
    library.file.bind(error_name_, library.hip ? "hipDrvGetErrorName" : "cuGetErrorName");
  }

  void operator()(Parameters... arguments) const {
    const int result = function_(arguments...);
    if (result == 0) return;
    const char* text = nullptr;
    error_name_(result, &text);
    fail(Status::runtime_failed, "{} failed with {} ({}).", name_,
         text != nullptr ? text : "an error", result);
  }
  void unchecked(Parameters... arguments) const { function_(arguments...); }

 private:
  const char* name_;
  int (*function_)(Parameters...) = nullptr;
  int (*error_name_)(int, const char**) = nullptr;
};

struct Driver {
  Driver(const SharedLibrary& file, bool hip) : library{file, hip} {}

  Library library;
#define GEMMSMITH_ENTRY(name, of_cuda, of_hip, ...) \
  Entry<__VA_ARGS__> name{library, library.hip ? #of_hip : #of_cuda};
  GEMMSMITH_DRIVER_FUNCTIONS(GEMMSMITH_ENTRY)
#undef GEMMSMITH_ENTRY
};

}  // namespace gemmsmith::harness
