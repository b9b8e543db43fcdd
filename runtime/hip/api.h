// The part of the HIP runtime that gemmsmith uses, loaded on first use. It needs ROCm 6 or later at
// run time, and none of its headers to build. A test compares this file with them.
#pragma once

#include <array>
#include <cstddef>

namespace gemmsmith::hip {

using Result = int;
using ModuleHandle = struct HipModule*;
using FunctionHandle = struct HipFunction*;

/// `hipDeviceProp_tR0600`, whose layout is frozen.
struct alignas(8) DeviceProperties {
  std::array<char, 256> name;
  std::array<std::byte, 132> before_count;
  int multiprocessor_count;
  std::array<std::byte, 768> before_architecture;
  /// Such as "gfx942:sramecc+:xnack-".
  std::array<char, 256> architecture;
  std::array<std::byte, 56> rest;
};

struct Api {
  const char* (*hipGetErrorString)(Result result);
  Result (*hipRuntimeGetVersion)(int* version);
  Result (*hipGetDevice)(int* device);
  Result (*hipSetDevice)(int device);
  Result (*hipGetDevicePropertiesR0600)(DeviceProperties* properties, int device);
  Result (*hipModuleLoadData)(ModuleHandle* module, const void* code);
  Result (*hipModuleUnload)(ModuleHandle module);
  Result (*hipModuleGetFunction)(FunctionHandle* function, ModuleHandle module, const char* name);
  Result (*hipModuleOccupancyMaxActiveBlocksPerMultiprocessor)(int* blocks, FunctionHandle function,
                                                               int threads,
                                                               std::size_t shared_bytes);
  Result (*hipModuleLaunchKernel)(FunctionHandle function, unsigned grid_x, unsigned grid_y,
                                  unsigned grid_z, unsigned block_x, unsigned block_y,
                                  unsigned block_z, unsigned shared_bytes, void* stream,
                                  void** arguments, void** extra);
  Result (*hipMemcpyDtoHAsync)(void* host, void* device, std::size_t bytes, void* stream);
  Result (*hipStreamSynchronize)(void* stream);
};

/// Throws `Status::unavailable` if there is no runtime.
const Api& api();

/// Throws `Status::runtime_failed`, saying that HIP could not do `action`.
void check(Result result, const char* action);

}  // namespace gemmsmith::hip
