// Files that the released binaries wrote.
#include <nlohmann/json.hpp>

#include "gemmsmith/gemmsmith.hpp"
#include "support/catch.h"
#include "support/scratch.h"

namespace gemmsmith::test {
namespace {

using nlohmann::json;

std::filesystem::path released(const char* name) { return std::filesystem::path(RELEASED) / name; }

TEST_CASE("A released manifest opens whole, even with a problem that is now refused") {
  const std::vector<Request> requests = read_manifest(released("manifest.json"));
  CHECK(json::parse(to_manifest(requests)) == json::parse(read_text(released("manifest.json"))));
  REQUIRE(requests.back().name == "uneven halves");
  const Context context({.target = "sm_90a"});
  CHECK_ERROR(context.plan(std::get<Problem>(requests.back().problem)), Status::unsupported, "128");
}

TEST_CASE("A released tuning file opens whole") {
  const ScratchDirectory folder;
  const std::filesystem::path file = folder.path() / "tuning.json";
  const std::string text = read_text(released("tuning.json"));
  write_text(file, text);
  try {
    // This adds nothing, and writes anew all that was read.
    Context({.target = "cpu", .warn = [](std::string_view) {}, .tuning = file})
        .store_tuning({.m = 1, .n = 8, .k = 8}, {}, {});
  } catch (const Error& error) {
    if (error.status() == Status::unavailable) skip(error.what());
    throw;
  }
  CHECK(json::parse(read_text(file)) == json::parse(text));
}

TEST_CASE("A released cache opens whole") {
  const ScratchDirectory folder;
  const std::vector<CacheListing> caches = list_cache(
      {.cache_dir = folder.path(), .cache_layers = {released("cache")}, .trust_cache = true});
  REQUIRE(caches.back().entries.size() == 1);
  const CacheEntry& entry = caches.back().entries[0];
  CHECK(entry.flaw.empty());
  CHECK((entry.name == "cpu_streamed_f32_f32" && entry.compiler == "LLVM 14.0.6"));
}

}  // namespace
}  // namespace gemmsmith::test
