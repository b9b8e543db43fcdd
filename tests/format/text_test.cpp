#include "util/text.h"

#include "cache/fixture.h"
#include "gemmsmith/cache.h"
#include "gemmsmith/manifest.h"
#include "util/environment.h"

namespace gemmsmith::test {
namespace {

constexpr std::string_view kPointer =
    "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n";

std::string utf8(std::initializer_list<unsigned char> bytes) {
  return {bytes.begin(), bytes.end()};
}

TEST_CASE("Text loses its controls and keeps its letters") {
  const std::string letters = "tête 模型 \U0001f600 שלום\n\t~";
  CHECK(without_controls(letters) == letters);
  CHECK(without_controls("a\nb\tc", "") == "a?b?c");
  CHECK(without_controls(std::string("\0\a\b\r\x1b\x7f", 6)) == "??????");
  // CSI, an override, an isolate and a mark.
  CHECK(without_controls(utf8({0xc2, 0x9b, 0xe2, 0x80, 0xae, 0xe2, 0x81, 0xa6, 0xd8, 0x9c})) ==
        "????");
}

TEST_CASE("Bytes that are not UTF-8 are not shown, and hide nothing that follows") {
  CHECK(without_controls(utf8({0x9b, '2', 'J'})) == "?2J");
  CHECK(without_controls(utf8({0xc0, 0x9b})) == "??");
  CHECK(without_controls(utf8({0xe2, 0x1b, 'c'})) == "??c");
  CHECK(without_controls(utf8({'a', 0xe2, 0x80})) == "a??");
  CHECK(without_controls(utf8({0xf4, 0x90, 0x80, 0x80})) == "????");
  CHECK(without_controls(utf8({0xed, 0xa0, 0x80})).find_first_not_of('?') == std::string::npos);
}

TEST_CASE_METHOD(CacheFixture, "Neither errors nor the log pass on the controls of a path") {
  CHECK_ERROR(read_manifest("/absent\x1b[2J"), Status::invalid_argument, "/absent?[2J");
  std::string log;
  options.cache_dir = scratch.path() / "a\x1b[2J";
  options.log = [&log](std::string_view text) { log += text; };
  CHECK((build() && build()));
  CHECK(log.find("a?[2J/v1") != std::string::npos);
}

TEST_CASE_METHOD(CacheFixture, "A Git LFS pointer is named as one") {
  CHECK(build());
  write_text(entry(), kPointer);
  CHECK_ERROR(read_manifest(entry()), Status::invalid_argument, "Git LFS pointer", "git lfs pull");
  options.on_miss = OnMiss::fail;
  CHECK_ERROR(build(), Status::cache_miss, "Git LFS pointer");
  CHECK(list_cache(options).at(0).entries.at(0).flaw == kLfsPointer);
  CHECK(prune_cache(options).damaged == 0);
}

TEST_CASE("A path may start with ~ for the home directory") {
  const ScopedVariable home("HOME", "/home/me"), directory("GEMMSMITH_CACHE_DIR", "~/k"),
      layers("GEMMSMITH_CACHE_LAYERS", "~:/opt/~/b"), record("GEMMSMITH_RECORD", "~/m.json");
  const std::vector<Location> locations = CacheSettings({}).locations;
  REQUIRE(locations.size() == 3);
  CHECK(locations[0].root == "/home/me/k");
  CHECK(locations[1].root == "/home/me");
  CHECK(locations[2].root == "/opt/~/b");
  CHECK(path_or_variable("", "GEMMSMITH_RECORD") == "/home/me/m.json");
  CHECK(path_or_variable("~/mine", "GEMMSMITH_RECORD") == "/home/me/mine");
  CHECK(expand_home("~backup") == "~backup");

  const ScopedVariable homeless("HOME", std::nullopt);
  CHECK_ERROR(CacheSettings({}), Status::invalid_argument, "~/k", "HOME");
}

}  // namespace
}  // namespace gemmsmith::test
