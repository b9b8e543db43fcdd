#include "util/shared_library.h"

#include <dlfcn.h>
#include <link.h>

#include "util/fail.h"

namespace gemmsmith {

SharedLibrary::SharedLibrary(const std::vector<std::string>& names, const std::string& remedy) {
  std::string reason;
  for (const std::string& name : names) {
    handle_ = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr) {
      name_ = name;
      return;
    }
    // A file that is there and does not load tells more than those that are absent.
    const std::string error = dlerror();
    if (reason.empty() || !error.starts_with(name + ": cannot open")) reason = error;
  }
  fail(Status::unavailable, "{}. {}", reason, remedy);
}

bool SharedLibrary::is_loaded(const std::string& name) {
  return dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD) != nullptr;
}

std::filesystem::path SharedLibrary::path() const {
  const link_map* map = nullptr;
  return dlinfo(handle_, RTLD_DI_LINKMAP, &map) == 0 ? map->l_name : name_;
}

void* SharedLibrary::find(const char* name) const { return dlsym(handle_, name); }

void SharedLibrary::refuse_missing(const char* name) const {
  fail(Status::unavailable, "{} has no {}. Install a newer version of it.", name_, name);
}

}  // namespace gemmsmith
