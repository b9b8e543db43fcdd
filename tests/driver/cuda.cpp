// Stands in for libcuda.so.1, as far as loading kernels. It takes only the code of nvrtc.cpp.
#include "cuda.h"

#include <cstdio>

namespace gemmsmith::test {

StandIn& stand_in() {
  static StandIn state;
  return state;
}

namespace {

constexpr int kNotInitialized = 3, kInvalidImage = 200;

template <class T>
int answer(T* out, T value) {
  *out = value;
  return stand_in().started ? 0 : kNotInitialized;
}

int any_handle(void** out) { return answer<void*>(out, &stand_in()); }

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.
extern "C" {

int cuInit(unsigned /*flags*/) {
  stand_in().started = stand_in().start_result == 0;
  return stand_in().start_result;
}

int cuDriverGetVersion(int* version) {
  *version = stand_in().version;
  return 0;
}

int cuGetErrorString(int /*result*/, const char** text) { return answer(text, "an error"); }
int cuDeviceGetCount(int* count) { return answer(count, 1); }
int cuCtxGetCurrent(void** context) { return answer<void*>(context, nullptr); }
int cuDevicePrimaryCtxRetain(void** context, int /*device*/) { return any_handle(context); }

int cuDeviceGetName(char* name, int size, int /*device*/) {
  return std::snprintf(name, size, "Stand-in") < 0 ? 1 : 0;
}

int cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  const StandIn& x = stand_in();
  return answer(value, attribute == 75   ? x.capability / 10
                       : attribute == 76 ? x.capability % 10
                                         : x.sms);
}

// The rest of their parameters are of no use here.
int cuLibraryLoadData(void** library, const char* code) {
  if (code[0] != 'C' || code[1] > stand_in().version / 1000) return kInvalidImage;
  ++stand_in().loaded;
  return any_handle(library);
}

int cuLibraryUnload() { return ++stand_in().unloaded, 0; }
int cuLibraryGetKernel(void** kernel) { return any_handle(kernel); }
int cuKernelGetFunction(void** function) { return any_handle(function); }
int cuOccupancyMaxActiveClusters(int* clusters) { return answer(clusters, 1); }
int cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks) { return answer(blocks, 1); }

int cuCtxPushCurrent_v2() { return 0; }
int cuCtxPopCurrent_v2() { return 0; }
int cuKernelSetAttribute() { return 0; }
int cuThreadExchangeStreamCaptureMode() { return 0; }

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace gemmsmith::test
