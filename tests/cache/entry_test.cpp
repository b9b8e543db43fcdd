#include <sys/stat.h>

#include <set>

#include "fixture.h"

namespace gemmsmith::test {
namespace {

using namespace std::string_literals;

TEST_CASE("The key covers each field of a source and where it ends") {
  const std::vector<Source> sources{
      {"a", "b", "c", {"d", "e"}}, {"x", "b", "c", {"d", "e"}}, {"a", "x", "c", {"d", "e"}},
      {"a", "b", "x", {"d", "e"}}, {"a", "b", "c", {"e", "d"}}, {"a", "b", "c", {"de"}},
      {"ac", "b", "", {"d", "e"}}, {"a", "eb", "c", {"d"}},     {"a", "b", "c", {"d", "e", ""}}};
  CHECK(std::set<Key>(sources.begin(), sources.end()).size() == sources.size());
}

// Worked out from docs/cache.md with another program. Caches in the field hold such entries.
TEST_CASE("The stored format is the released one") {
  const std::string stored =
      "GEMMSMTH\1\0\0\0"
      "\xe0\x38\xd6\x13\xd5\x4d\x4b\x8e\x0a\x19\x9c\xb0\x56\x3f\x48\x2e"
      "hash\20\0\0\0\0\0\0\0"
      "\xb4\xfc\xee\x7f\x08\x76\x74\x26\x75\xd4\xf4\x98\xd4\xf6\x0f\x40"
      "name\5\0\0\0\0\0\0\0entry"
      "arch\6\0\0\0\0\0\0\0sm_90a"
      "tool\10\0\0\0\0\0\0\0Test 1.0"
      "logs\3\0\0\0\0\0\0\0log"
      "code\15\0\0\0\0\0\0\0\0code of text"s;
  const Key key(source());
  CHECK(key.hex() == "b4fcee7f0876742675d4f498d4f60f40");
  CHECK(encode_entry(key, source(), translate(source())) == stored);
  const Binary binary = decode_entry(key, stored).value();
  CHECK(binary.bytes == translate(source()).bytes);
  CHECK(binary.compiler == "Test 1.0");
  CHECK(binary.log == "log");
}

TEST_CASE("A field from a later release is skipped") {
  const std::string stored =
      "GEMMSMTH\1\0\0\0"
      "\x87\x61\xa5\x18\xf1\x12\x91\x6e\x84\xb5\xdf\x08\x34\xa5\x3c\xed"
      "hash\20\0\0\0\0\0\0\0"
      "\xb4\xfc\xee\x7f\x08\x76\x74\x26\x75\xd4\xf4\x98\xd4\xf6\x0f\x40"
      "more\4\0\0\0\0\0\0\0code"
      "code\1\0\0\0\0\0\0\0x"s;
  CHECK(decode_entry(Key(source()), stored).value().bytes == "x");
}

TEST_CASE("No truncation or flipped bit of an entry goes unnoticed") {
  const Key key(source());
  const std::string entry = encode_entry(key, source(), translate(source()));
  for (std::size_t i = 0; i < entry.size(); ++i) {
    CAPTURE(i);
    REQUIRE_FALSE(decode_entry(key, entry.substr(0, i)));
    for (int bit = 0; bit < 8; ++bit) {
      std::string flipped = entry;
      flipped[i] = static_cast<char>(flipped[i] ^ (1 << bit));
      REQUIRE_FALSE(decode_entry(key, flipped));
    }
  }
}

TEST_CASE_METHOD(CacheFixture, "A damaged entry is a miss and gets replaced") {
  REQUIRE(build());
  const std::string good = read_text(entry());
  const Source other = source("other");
  std::string bad = good;
  SECTION("empty") { bad.clear(); }
  SECTION("truncated") { bad.pop_back(); }
  SECTION("extended") { bad.push_back('\0'); }
  SECTION("bit-flipped") { bad.back() ^= 1; }
  SECTION("of a future version") { bad[8] = 2; }
  SECTION("another key's") { bad = encode_entry(Key(other), other, translate(other)); }
  write_text(entry(), bad);
  CHECK(build());
  CHECK(compilations == 2);
  CHECK(read_text(entry()) == good);
}

TEST_CASE_METHOD(CacheFixture, "A pipe or a huge file in an entry's place is a miss") {
  REQUIRE(build());
  SECTION("pipe") { REQUIRE((fs::remove(entry()) && mkfifo(entry().c_str(), 0600) == 0)); }
  SECTION("huge") { fs::resize_file(entry(), std::uintmax_t{1} << 36); }
  CHECK(build());
  CHECK(compilations == 2);
}

}  // namespace
}  // namespace gemmsmith::test
