#include "format/manifest.h"

#include <algorithm>

#include "format/request.h"
#include "util/fail.h"
#include "util/shared_file.h"

namespace gemmsmith {
namespace {

constexpr int kVersion = 1;

}  // namespace

std::vector<Request> read_manifest(const std::filesystem::path& file) {
  Members top(JsonValue::read(file));
  top.need_version(kVersion);
  const std::optional<JsonValue> problems = top.need("problems");
  top.finish();
  std::vector<Request> requests;
  for (const JsonValue& object : problems.value().items(kMaxRequests)) {
    Members members(object);
    requests.push_back(read_request(object, members));
  }
  return requests;
}

std::string to_manifest(std::span<const Request> requests) {
  std::string lines;
  for (const Request& request : requests) {
    lines += fmt::format("{}\n  {}", lines.empty() ? "" : ",", to_json(request));
  }
  return fmt::format("{{\"version\": {}, \"problems\": [{}\n]}}\n", kVersion, lines);
}

void record(const std::filesystem::path& manifest, const Request& request) {
  const Request valid = validated(request);
  const auto is_same = [&valid](const Request& old) {
    return old.options == valid.options && validated(old).problem == valid.problem;
  };
  const SharedFile file(manifest);
  std::vector<Request> requests =
      file.is_empty() ? std::vector<Request>() : read_manifest(manifest);
  if (std::ranges::any_of(requests, is_same)) return;
  if (requests.size() == kMaxRequests) {
    reject("{} is full, with {} problems. Compile ranges of M, and not each M.", manifest.native(),
           kMaxRequests);
  }
  requests.push_back(request);
  file.replace(to_manifest(requests));
}

}  // namespace gemmsmith
