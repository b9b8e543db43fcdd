// The part of CUDA's driver API that the library and the tools use. It needs none of CUDA's
// headers.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "util/c_function.h"

namespace gemmsmith::cuda {

using Result = int;
/// Handles and device addresses are all 64 bits wide.
using Handle = void*;
using ContextHandle = struct CUctx_st*;
using LibraryHandle = struct CUlib_st*;
/// A function belongs to one context. A kernel can stand in for it in any.
using FunctionHandle = struct CUfunc_st*;
using KernelHandle = struct CUkern_st*;
/// Some of a device's multiprocessors. It is opaque, with room to spare.
using Resource = std::array<std::uint64_t, 64>;

constexpr Result kNotInitialized = 3, kNoDevice = 100;
constexpr unsigned kStreamNonBlocking = 1;
constexpr int kCaptureGlobal = 0;

enum DeviceAttribute { kMultiprocessors = 16, kCapabilityMajor = 75, kCapabilityMinor = 76 };
enum FunctionAttribute { kMaxDynamicSharedBytes = 8, kSharedCarveout = 9 };
enum LaunchAttributeId { kClusterDimension = 4, kProgrammaticStreamSerialization = 6 };

struct LaunchAttribute {
  LaunchAttributeId id;
  alignas(8) std::array<unsigned, 16> value;
};

struct LaunchConfig {
  std::array<unsigned, 3> grid, block;
  unsigned shared_bytes;
  void* stream;
  const LaunchAttribute* attributes;
  unsigned attribute_count;
};

/// Functions that have a twin in the HIP runtime: our name, CUDA's, HIP's, and the parameters.
#define GEMMSMITH_TWIN_FUNCTIONS(X)                                                          \
  X(init, cuInit, hipInit, unsigned)                                                         \
  X(get_error_name, cuGetErrorName, hipDrvGetErrorName, Result, const char**)                \
  X(get_device, cuDeviceGet, hipDeviceGet, int*, int)                                        \
  X(device_name, cuDeviceGetName, hipDeviceGetName, char*, int, int)                         \
  X(synchronize_device, cuCtxSynchronize, hipDeviceSynchronize)                              \
  X(allocate, cuMemAlloc_v2, hipMalloc, Handle*, std::size_t)                                \
  X(free, cuMemFree_v2, hipFree, Handle)                                                     \
  X(upload, cuMemcpyHtoD_v2, hipMemcpyHtoD, void*, const void*, std::size_t)                 \
  X(download, cuMemcpyDtoH_v2, hipMemcpyDtoH, void*, const void*, std::size_t)               \
  X(copy, cuMemcpyDtoD_v2, hipMemcpyDtoD, void*, const void*, std::size_t)                   \
  X(fill, cuMemsetD16_v2, hipMemsetD16, void*, std::uint16_t, std::size_t)                   \
  X(create_stream, cuStreamCreate, hipStreamCreateWithFlags, Handle*, unsigned)              \
  X(destroy_stream, cuStreamDestroy_v2, hipStreamDestroy, Handle)                            \
  X(create_event, cuEventCreate, hipEventCreateWithFlags, Handle*, unsigned)                 \
  X(destroy_event, cuEventDestroy_v2, hipEventDestroy, Handle)                               \
  X(record_event, cuEventRecord, hipEventRecord, Handle, Handle)                             \
  X(wait_for_event, cuEventSynchronize, hipEventSynchronize, Handle)                         \
  X(elapsed_ms, cuEventElapsedTime, hipEventElapsedTime, float*, Handle, Handle)             \
  X(begin_capture, cuStreamBeginCapture_v2, hipStreamBeginCapture, Handle, int)              \
  X(end_capture, cuStreamEndCapture, hipStreamEndCapture, Handle, Handle*)                   \
  X(instantiate, cuGraphInstantiateWithFlags, hipGraphInstantiateWithFlags, Handle*, Handle, \
    unsigned long long)                                                                      \
  X(replay, cuGraphLaunch, hipGraphLaunch, Handle, Handle)                                   \
  X(destroy_graph, cuGraphDestroy, hipGraphDestroy, Handle)                                  \
  X(destroy_executable, cuGraphExecDestroy, hipGraphExecDestroy, Handle)

/// Making one does not start CUDA. Each function is named by the version whose parameters are
/// given.
struct Driver {
  /// With `hip`, `file` is the HIP runtime, and only the twins exist.
  explicit Driver(const SharedLibrary& file, bool hip = false)
      : hip(hip), library{file, [this](Result result) {
                            const char* name = nullptr;
                            get_error_name.status(result, &name);
                            return name;
                          }} {}
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;

  bool hip;
  CLibrary library;

#define GEMMSMITH_TWIN(name, of_cuda, of_hip, ...) \
  CFunction<__VA_ARGS__> name{library, hip ? #of_hip : #of_cuda};
  GEMMSMITH_TWIN_FUNCTIONS(GEMMSMITH_TWIN)
#undef GEMMSMITH_TWIN

  CFunction<Result, const char**> get_error_string{library, "cuGetErrorString"};
  CFunction<int*> device_count{library, "cuDeviceGetCount"};
  CFunction<int*, DeviceAttribute, int> device_attribute{library, "cuDeviceGetAttribute"};

  CFunction<ContextHandle*, int> retain_primary_context{library, "cuDevicePrimaryCtxRetain"};
  CFunction<Handle*, unsigned, int> create_context{library, "cuCtxCreate_v2"};
  CFunction<Handle> destroy_context{library, "cuCtxDestroy_v2"};
  CFunction<Handle> set_context{library, "cuCtxSetCurrent"};
  CFunction<ContextHandle> push_context{library, "cuCtxPushCurrent_v2"};
  CFunction<ContextHandle*> pop_context{library, "cuCtxPopCurrent_v2"};
  CFunction<ContextHandle*> current_context{library, "cuCtxGetCurrent"};
  CFunction<int*> current_device{library, "cuCtxGetDevice"};
  CFunction<Handle, ContextHandle*> stream_context{library, "cuStreamGetCtx"};

  // Green contexts came with CUDA 12.4.
  CFunction<Handle, Handle*> stream_green_context{library, "cuStreamGetGreenCtx"};
  CFunction<int, Resource*, int> get_resource{library, "cuDeviceGetDevResource"};
  CFunction<Resource*, unsigned*, const Resource*, Resource*, unsigned, unsigned> split_resource{
      library, "cuDevSmResourceSplitByCount"};
  CFunction<Handle*, Resource*, unsigned> describe_resource{library, "cuDevResourceGenerateDesc"};
  CFunction<Handle*, Handle, int, unsigned> create_green{library, "cuGreenCtxCreate"};
  CFunction<Handle> destroy_green{library, "cuGreenCtxDestroy"};
  CFunction<Handle*, Handle> green_as_context{library, "cuCtxFromGreenCtx"};

  CFunction<LibraryHandle*, const void*, void*, void**, unsigned, void*, void**, unsigned>
      load_library{library, "cuLibraryLoadData"};
  CFunction<LibraryHandle> unload_library{library, "cuLibraryUnload"};
  CFunction<KernelHandle*, LibraryHandle, const char*> get_kernel{library, "cuLibraryGetKernel"};
  CFunction<FunctionHandle*, KernelHandle> get_function{library, "cuKernelGetFunction"};
  CFunction<FunctionAttribute, int, KernelHandle, int> set_kernel_attribute{library,
                                                                            "cuKernelSetAttribute"};
  CFunction<int*, FunctionHandle, const LaunchConfig*> max_active_clusters{
      library, "cuOccupancyMaxActiveClusters"};
  CFunction<int*, FunctionHandle, int, std::size_t> max_active_blocks{
      library, "cuOccupancyMaxActiveBlocksPerMultiprocessor"};
  CFunction<const LaunchConfig*, KernelHandle, void**, void**> launch{library, "cuLaunchKernelEx"};

  // A module belongs to one context, where a library serves all.
  CFunction<Handle*, const void*> load_module{library, "cuModuleLoadData"};
  CFunction<Handle> unload_module{library, "cuModuleUnload"};
  CFunction<Handle*, Handle, const char*> module_function{library, "cuModuleGetFunction"};
  CFunction<Handle, FunctionAttribute, int> set_function_attribute{library, "cuFuncSetAttribute"};
  CFunction<Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle,
            void**, void**>
      launch_function{library, "cuLaunchKernel"};

  /// The map, its type and rank, the address, sizes and strides, the box and its element strides,
  /// and the interleave, swizzle, L2 promotion and fill.
  CFunction<void*, int, unsigned, const void*, const std::uint64_t*, const std::uint64_t*,
            const std::uint32_t*, const std::uint32_t*, int, int, int, int>
      encode_tensor_map{library, "cuTensorMapEncodeTiled"};
  CFunction<int*> exchange_capture_mode{library, "cuThreadExchangeStreamCaptureMode"};
  CFunction<void*, const void*, std::size_t, Handle> copy_to_host{library, "cuMemcpyDtoHAsync_v2"};
  CFunction<Handle> synchronize{library, "cuStreamSynchronize"};
};

}  // namespace gemmsmith::cuda
