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
  driver().get_error_string.status(result, &text);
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
  return Driver(open_cuda_driver());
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
