// What a clone holds in place of a large file, until Git LFS fetches it.
#pragma once

#include <string_view>

#include "util/fail.h"

namespace gemmsmith {

inline bool is_lfs_pointer(std::string_view content) {
  return content.starts_with("version https://git-lfs.github.com/spec/");
}

inline void reject_lfs_pointer(std::string_view file, std::string_view content) {
  if (!is_lfs_pointer(content)) return;
  reject("{} is a Git LFS pointer, and not the file itself. Run git lfs pull, or download it.",
         file);
}

}  // namespace gemmsmith
