// The size cap, listing and pruning.
#include <sys/stat.h>

#include <set>

#include "cache/quota.h"
#include "fixture.h"
#include "gemmsmith/cache.h"

namespace gemmsmith::test {
namespace {

using namespace std::chrono_literals;

/// Holds the kernels "a" to "j", of one size, last used in that order.
struct FullFixture : CacheFixture {
  FullFixture() {
    for (char letter = 'a'; letter <= 'j'; ++letter) {
      REQUIRE(build(source({letter})));
      fs::last_write_time(path(letter), fs::file_time_type::clock::now() - ('z' - letter) * 1h);
    }
    entry_bytes = static_cast<std::int64_t>(fs::file_size(path('a')));
  }

  [[nodiscard]] fs::path path(char letter) const {
    return cache_at(options.cache_dir).entry_path(Key(source({letter})));
  }

  [[nodiscard]] std::string present() const {
    std::string letters;
    for (char letter = 'a'; letter <= 'z'; ++letter) {
      if (fs::exists(path(letter))) letters += letter;
    }
    return letters;
  }

  fs::path folder = entry().parent_path();
  std::int64_t entry_bytes = 0;
};

TEST_CASE_METHOD(FullFixture, "Past the cap the least recently used entries go, down to 90%") {
  options.cache_max_bytes = 10 * entry_bytes;
  Builder builder(options);
  builder.build(std::vector{source("a")}, compiler);
  CHECK(present() == "abcdefghij");
  builder.build(std::vector{source("k")}, compiler);
  CHECK(present() == "adefghijk");
  CHECK(builder.counters().evicted == 2);
  CHECK(warnings.empty());
}

TEST_CASE_METHOD(FullFixture, "One writer never leaves the cache over its cap") {
  const int entries = GENERATE(0, 3, 12);
  options.cache_max_bytes = entries * entry_bytes;
  Builder builder(options);
  for (char letter = 'k'; letter <= 'z'; ++letter) {
    const Source next = source({letter});
    CHECK(builder.build({&next, 1}, compiler).at(0).bytes == translate(next).bytes);
    CHECK(count_files(folder) <= entries);
  }
  CHECK(warned_once("has just compiled"));
}

TEST_CASE_METHOD(FullFixture, "The cache is listed again only when a tenth of the cap is written") {
  const Cache cache = cache_at(options.cache_dir);
  Quota quota(cache, 100 * entry_bytes);
  REQUIRE(quota.charge(entry_bytes).evicted.empty());
  // Only a listing can see this.
  fs::resize_file(path('a'), 200 * entry_bytes);
  for (int i = 0; i < 10; ++i) CHECK(quota.charge(entry_bytes).evicted.empty());
  CHECK_FALSE(quota.charge(entry_bytes).evicted.empty());
}

TEST_CASE_METHOD(FullFixture, "A hit leaves a write-protected directory as it is") {
  const auto before = fs::last_write_time(path('a'));
  chmod(folder.c_str(), 0555);
  CHECK(build(source("a")));
  chmod(folder.c_str(), 0755);
  CHECK(fs::last_write_time(path('a')) == before);
}

TEST_CASE_METHOD(FullFixture, "A listing describes each entry, and changes no time of use") {
  write_text(path('b'), "");
  list_cache(options);
  const std::vector<CacheEntry> entries = list_cache(options).at(0).entries;
  REQUIRE(entries.size() == 10);
  CHECK((entries[0].path == path('b') && entries[0].flaw == kDamaged));
  const CacheEntry& last = entries.back();
  CHECK((last.path == path('a') && last.bytes == entry_bytes && last.flaw.empty()));
  CHECK((last.name == "entry" && last.architecture == "sm_90a" && last.compiler == "Test 1.0"));
  CHECK(std::chrono::system_clock::now() - last.last_used > 24h);
}

TEST_CASE_METHOD(FullFixture,
                 "Pruning removes damage, leftovers and the excess, but no live work") {
  fs::resize_file(path('j'), 9);
  const std::string suffix = ".0123456789abcdef.tmp";
  write_text(path('x').replace_extension("lock"), "");
  write_text(path('x') += suffix, "dead");
  write_text(path('y') += suffix, "dead");
  const auto live = cache_at(options.cache_dir).lock(Key(source("z")));
  write_text(path('z') += suffix, "live");

  options.cache_max_bytes = 7 * entry_bytes;
  const Pruned pruned = prune_cache(options);
  CHECK(present() == "cdefghi");
  CHECK((pruned.damaged == 1 && pruned.evicted == 2 && pruned.leftovers == 3));
  CHECK(pruned.freed_bytes == 2 * entry_bytes + 9 + 8);
  CHECK((pruned.kept == 7 && pruned.kept_bytes == 7 * entry_bytes));
  CHECK(fs::exists(path('z') += suffix));
  CHECK(count_files(folder) == 9);
}

TEST_CASE_METHOD(FullFixture, "Nothing that is not ours is listed or removed") {
  const fs::path outside = scratch.path() / path('a').filename();
  fs::copy(path('a'), outside);
  const std::set<fs::path> foreign{options.cache_dir / path('a').filename(),
                                   folder / "notes.kernel",
                                   folder / "a.lock",
                                   path('k').replace_extension("lock"),
                                   folder / std::string(32, 'A').append(".kernel"),
                                   path('a') += ".bak",
                                   path('a') += ".old.tmp",
                                   path('a') += ".0123456789abcdef.tmp2",
                                   path('a').replace_extension()};
  for (const fs::path& file : foreign) write_text(file, "precious");
  fs::create_symlink(outside, path('x'));
  fs::create_symlink(outside, path('x').replace_extension("lock"));
  fs::create_directory(path('y'));
  REQUIRE(mkfifo(path('z').c_str(), 0600) == 0);
  fs::copy(folder / path('a').filename(), options.cache_dir / "v2");

  CHECK(list_cache(options).at(0).entries.size() == 10);
  options.cache_max_bytes = 0;
  SECTION("by pruning") { CHECK(prune_cache(options).evicted == 10); }
  SECTION("by the cap") { CHECK(build(source("k"))); }
  CHECK(present() == "xyz");
  for (const fs::path& file : foreign) CHECK(read_text(file) == "precious");
  CHECK(fs::is_symlink(path('x').replace_extension("lock")));
  CHECK((fs::exists(outside) && fs::exists(options.cache_dir / "v2")));
}

TEST_CASE_METHOD(FullFixture, "Pruning spares layers, links and directories that are not trusted") {
  options.cache_max_bytes = 0;
  ContextOptions other = options;
  other.cache_dir = scratch.path() / "other";
  SECTION("a layer") {
    other.cache_layers = {options.cache_dir};
    CHECK(prune_cache(other).kept == 0);
    CHECK(list_cache(other).at(1).entries.size() == 10);
    CHECK_FALSE(fs::exists(other.cache_dir));
  }
  SECTION("a link") {
    fs::create_directory(other.cache_dir);
    fs::create_directory_symlink(folder, other.cache_dir / "v1");
    CHECK_ERROR(prune_cache(other), Status::runtime_failed, "no link");
  }
  SECTION("everyone's") {
    fs::permissions(options.cache_dir, fs::perms::all);
    CHECK_ERROR(prune_cache(options), Status::runtime_failed, "not trusted");
  }
  CHECK(present() == "abcdefghij");
}

TEST_CASE_METHOD(CacheFixture, "A cache that is deleted under a process fills again") {
  compiler = [&](const Source& given) {
    fs::remove_all(options.cache_dir);
    return translate(given);
  };
  CHECK(build());
  CHECK((fs::exists(entry()) && warnings.empty()));
}

}  // namespace
}  // namespace gemmsmith::test
