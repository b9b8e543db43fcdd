#include "bench/nvidia.h"

#include <bit>
#include <vector>

#include "util/environment.h"

namespace gemmsmith::bench {

CLibrary open_toolkit_library(const std::string& name) {
  std::vector<std::string> folders{"", "/usr/local/cuda/lib64/"};
  if (const std::string home = path_variable("CUDA_HOME"); !home.empty()) {
    folders.insert(folders.begin() + 1, fmt::format("{}/lib64/", home));
  }
  std::vector<std::string> names;
  for (const int major : {13, 12}) {
    for (const std::string& folder : folders) {
      names.push_back(fmt::format("{}lib{}.so.{}", folder, name, major));
    }
  }
  const SharedLibrary file(names, "Install cuBLAS, and add its folder to LD_LIBRARY_PATH.");
  const char* (*status_text)(int) = nullptr;
  file.bind(status_text, (name + "GetStatusString").c_str());
  return {file, status_text};
}

int data_type(Type type) {
  switch (type) {
    case f32:
    case tf32:
      return 0;
    case f16:
      return 2;
    case int8:
      return 3;
    case int32:
      return 10;
    case bf16:
      return 14;
    case e4m3:
      return 28;
    case e5m2:
      return 29;
    default:
      fail(Status::unsupported, "it has no {}", name(type));
  }
}

int compute_type(Type type) {
  constexpr int k32F = 68, k32I = 72, k32FFastTf32 = 77;
  if (type == int8) return k32I;
  return type == tf32 ? k32FFastTf32 : k32F;
}

std::int32_t scalar_bits(Type input, float value) {
  return input == int8 ? static_cast<std::int32_t>(value) : std::bit_cast<std::int32_t>(value);
}

}  // namespace gemmsmith::bench
