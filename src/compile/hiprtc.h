// AMD's run-time compiler, loaded on first use.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "compile/source.h"
#include "gemmsmith/context.h"
#include "util/shared_library.h"

namespace gemmsmith {

/// From hiprtc.h and amd_comgr.h, which the build does not need. A test compares them.
struct HiprtcApi {
  using Program = struct HiprtcProgram*;

  const char* (*hiprtcGetErrorString)(int result);
  int (*hiprtcCreateProgram)(Program* program, const char* text, const char* name, int header_count,
                             const char** headers, const char** header_names);
  int (*hiprtcDestroyProgram)(Program* program);
  int (*hiprtcCompileProgram)(Program program, int option_count, const char** options);
  int (*hiprtcGetProgramLogSize)(Program program, std::size_t* size);
  int (*hiprtcGetProgramLog)(Program program, char* log);
  int (*hiprtcGetCodeSize)(Program program, std::size_t* size);
  int (*hiprtcGetCode)(Program program, char* code);

  void (*amd_comgr_get_version)(std::size_t* major, std::size_t* minor);
  int (*amd_comgr_get_isa_count)(std::size_t* count);
  int (*amd_comgr_get_isa_name)(std::size_t index, const char** name);
};

class Hiprtc {
 public:
  /// Throws `Status::unavailable`.
  static const Hiprtc& instance();

  /// Ask first: hiprtc crashes on a chip that it does not know.
  [[nodiscard]] bool can_build_for(const std::string& chip) const;
  [[nodiscard]] Binary compile(const Source& source) const;

  /// Its own version is the same in every release, so that of its back end is given.
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] std::string path() const { return library_.path(); }

 private:
  Hiprtc();
  void list_chips();
  void check(int result) const;

  SharedLibrary library_;
  HiprtcApi api_{};
  std::string name_;
  std::vector<std::string> chips_;
};

}  // namespace gemmsmith
