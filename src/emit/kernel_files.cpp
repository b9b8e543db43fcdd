#include "emit/kernel_files.h"

#include <algorithm>
#include <array>

#include "util/fail.h"

namespace gemmsmith {
namespace {

struct File {
  std::string_view path, text;
};

constexpr auto kFiles = std::to_array<File>({
#include "embedded_kernels.inc"
});

const File& find_file(std::string_view path) {
  const auto* file = std::ranges::find(kFiles, path, &File::path);
  if (file == kFiles.end()) fail(Status::compile_failed, "kernels/{} is not embedded.", path);
  return *file;
}

}  // namespace

void SourceText::include(std::string_view path) {
  const File& file = find_file(path);
  if (!included_.insert(file.path).second) return;

  constexpr std::string_view kInclude = "#include \"";
  std::string body = fmt::format("\n// ---- {} ----\n", path);
  for (std::string_view rest = file.text; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    if (line.starts_with(kInclude)) {
      include(line.substr(kInclude.size(), line.rfind('"') - kInclude.size()));
    } else if (line != "#pragma once" && !(line.empty() && body.ends_with("\n\n"))) {
      body.append(line).push_back('\n');
    }
  }
  text_ += body;
}

}  // namespace gemmsmith
