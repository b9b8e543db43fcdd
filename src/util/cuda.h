// Finding NVIDIA's driver. Nothing here starts CUDA.
#pragma once

#include <optional>
#include <utility>

#include "gemmsmith/error.h"
#include "util/shared_library.h"

namespace gemmsmith {

/// A major and a minor number.
using CudaVersion = std::pair<int, int>;

inline SharedLibrary open_cuda_driver() {
  return {{"libcuda.so.1"}, "Install NVIDIA's driver to use a GPU."};
}

/// Nothing if there is no driver, or only the toolkit's stub of one.
inline std::optional<CudaVersion> cuda_driver_version() {
  int (*get_version)(int*) = nullptr;
  try {
    open_cuda_driver().bind(get_version, "cuDriverGetVersion");
  } catch (const Error&) {
    return std::nullopt;
  }
  int version = 0;
  if (get_version(&version) != 0) return std::nullopt;
  return CudaVersion(version / 1000, version % 1000 / 10);
}

}  // namespace gemmsmith
