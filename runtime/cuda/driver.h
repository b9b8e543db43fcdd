// The part of the CUDA driver API that gemmsmith uses, loaded on first use. It needs CUDA 12 or
// later at run time, and none of its headers to build.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace gemmsmith::cuda {

using Result = int;
using ContextHandle = struct CUctx_st*;
using LibraryHandle = struct CUlib_st*;
/// A function belongs to one context. A kernel can stand in for it in any.
using FunctionHandle = struct CUfunc_st*;
using KernelHandle = struct CUkern_st*;

constexpr Result kNotInitialized = 3, kNoDevice = 100;

enum DeviceAttribute { kMultiprocessors = 16, kCapabilityMajor = 75, kCapabilityMinor = 76 };
enum FunctionAttribute { kMaxDynamicSharedBytes = 8 };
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

struct Driver {
  Result (*init)(unsigned flags);
  Result (*get_error_string)(Result result, const char** text);
  Result (*device_count)(int* count);
  Result (*device_name)(char* name, int size, int device);
  Result (*device_attribute)(int* value, DeviceAttribute attribute, int device);
  Result (*retain_primary_context)(ContextHandle* context, int device);
  Result (*stream_context)(void* stream, ContextHandle* context);
  /// Null in drivers that have no green contexts.
  Result (*stream_green_context)(void* stream, void** green);
  Result (*exchange_capture_mode)(int* mode);
  Result (*current_context)(ContextHandle* context);
  Result (*current_device)(int* device);
  Result (*push_context)(ContextHandle context);
  Result (*pop_context)(ContextHandle* context);
  Result (*load_library)(LibraryHandle* library, const void* code, void* jit_options,
                         void** jit_values, unsigned jit_count, void* options, void** values,
                         unsigned count);
  Result (*unload_library)(LibraryHandle library);
  Result (*get_kernel)(KernelHandle* kernel, LibraryHandle library, const char* name);
  Result (*get_function)(FunctionHandle* function, KernelHandle kernel);
  Result (*set_kernel_attribute)(FunctionAttribute attribute, int value, KernelHandle kernel,
                                 int device);
  Result (*max_active_clusters)(int* clusters, FunctionHandle function, const LaunchConfig* config);
  Result (*max_active_blocks)(int* blocks, FunctionHandle function, int threads,
                              std::size_t shared_bytes);
  Result (*encode_tensor_map)(void* map, int type, unsigned rank, const void* address,
                              const std::uint64_t* sizes, const std::uint64_t* strides,
                              const std::uint32_t* box, const std::uint32_t* element_strides,
                              int interleave, int swizzle, int l2_promotion, int fill);
  Result (*launch)(const LaunchConfig* config, KernelHandle kernel, void** arguments, void** extra);
  Result (*copy_to_host)(void* host, const void* device, std::size_t bytes, void* stream);
  Result (*synchronize)(void* stream);
};

/// Does not start CUDA. Throws `gpu::NoDevice` if there is no driver, and `Status::unavailable` if
/// it is too old.
const Driver& driver();

/// Throws `gpu::NoDevice` or `Status::unavailable` unless `result`, from `init`, is a success.
void check_start(Result result);

[[noreturn]] void throw_failure(Result result, const char* action);

/// Throws `Status::runtime_failed`, saying that CUDA could not do `action`.
inline void check(Result result, const char* action) {
  if (result != 0) throw_failure(result, action);
}

}  // namespace gemmsmith::cuda
