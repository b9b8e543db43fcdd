// Stands in for version MAJOR.MINOR of NVRTC. Its code is a C, followed by MAJOR as a byte.
#include <cstddef>

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.
extern "C" {

int nvrtcVersion(int* major, int* minor) {
  *major = MAJOR;
  *minor = MINOR;
  return 0;
}

int nvrtcGetCUBINSize(void* /*program*/, std::size_t* size) {
  *size = 2;
  return 0;
}

int nvrtcGetCUBIN(void* /*program*/, char* code) {
  code[0] = 'C';
  code[1] = MAJOR;
  return 0;
}

// These have nothing to tell, and no use for their parameters.
const char* nvrtcGetErrorString() { return ""; }
int nvrtcCreateProgram() { return 0; }
int nvrtcDestroyProgram() { return 0; }
int nvrtcCompileProgram() { return 0; }
int nvrtcGetProgramLogSize() { return 0; }
int nvrtcGetProgramLog() { return 0; }
int nvrtcGetNumSupportedArchs() { return 0; }
int nvrtcGetSupportedArchs() { return 0; }

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
