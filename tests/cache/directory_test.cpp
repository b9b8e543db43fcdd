#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <utility>

#include "fixture.h"

namespace gemmsmith::test {
namespace {

/// No directory is named, and the home directory is the scratch one.
struct DefaultCacheFixture : CacheFixture {
  DefaultCacheFixture() { options.cache_dir.clear(); }

  ScopedVariable named{"GEMMSMITH_CACHE_DIR", {}}, cache_home{"XDG_CACHE_HOME", {}};
  ScopedVariable home{"HOME", scratch.path()};
  fs::path root = scratch.path() / ".cache/gemmsmith";
};

TEST_CASE_METHOD(DefaultCacheFixture, "The cache is where the user says or else under home") {
  CHECK(cache_at({}).component().detail == root);
  const ScopedVariable relative("XDG_CACHE_HOME", "relative");
  CHECK(cache_at({}).component().detail == root);
  const ScopedVariable absolute("XDG_CACHE_HOME", scratch.path() / "xdg");
  CHECK(cache_at({}).component().detail == scratch.path() / "xdg/gemmsmith");
  const ScopedVariable variable("GEMMSMITH_CACHE_DIR", scratch.path() / "variable");
  CHECK(cache_at({}).component().detail == scratch.path() / "variable");
  CHECK(cache_at(scratch.path() / "option").component().detail == scratch.path() / "option");
  CHECK(cache_at("relative").location().root.is_absolute());
  CHECK(fs::is_empty(scratch.path()));
}

TEST_CASE_METHOD(DefaultCacheFixture, "The default cache is private whatever the umask") {
  const mode_t previous = umask(0);
  CHECK(build());
  umask(previous);
  CHECK(fs::status(root).permissions() == fs::perms::owner_all);
  CHECK((fs::status(entry()).permissions() & fs::perms::others_write) == fs::perms::none);
}

TEST_CASE_METHOD(DefaultCacheFixture,
                 "A default cache that others can write needs the user's trust") {
  REQUIRE(build());
  SECTION("the root") { fs::permissions(root, fs::perms::all); }
  SECTION("the entries") { fs::permissions(entry().parent_path(), fs::perms::all); }
  if (geteuid() == 0) {
    SECTION("another's") { REQUIRE(chown(root.c_str(), 54321, 54321) == 0); }
  }
  CHECK(build());
  CHECK(compilations == 2);
  CHECK(warned_once("not trusted"));
  CHECK_FALSE(cache_at({}).component().found);

  options.trust_cache = true;
  CHECK(build());
  CHECK(compilations == 2);
}

TEST_CASE_METHOD(DefaultCacheFixture, "With no home misses compile in memory with one warning") {
  const ScopedVariable no_home("HOME", {});
  Builder builder(options);
  const std::vector sources{source("a"), source("b")};
  for (int round = 0; round < 2; ++round) {
    CHECK(builder.build(sources, compiler).at(1).bytes == translate(sources[1]).bytes);
  }
  CHECK(compilations == 2);
  CHECK(warned_once("GEMMSMITH_CACHE_DIR"));
  CHECK_FALSE(builder.cache_components().at(0).found);
}

TEST_CASE_METHOD(CacheFixture, "A read-only cache serves an arbitrary user") {
  const mode_t previous = umask(022);
  REQUIRE(build());
  umask(previous);
  const fs::path entries = entry().parent_path();
  chmod(scratch.path().c_str(), 0755);
  chmod(entries.c_str(), 0555);
  CHECK(succeeded(start_process([&] {
    // Permissions do not bind root.
    if (geteuid() == 0 && setuid(54321) != 0) return false;
    const bool hit = build() && compilations == 1 && warnings.empty();
    const Component cache = cache_at(options.cache_dir).component();
    return hit && build(source("new")) && warned_once("Permission denied") && cache.found &&
           cache.detail.find("cannot be written") != std::string::npos;
  })));
  CHECK(count_files(entries) == 1);
  chmod(entries.c_str(), 0755);
}

TEST_CASE_METHOD(CacheFixture, "A full disk leaves no part of an entry behind") {
  CHECK(succeeded(start_process([&] {
    const rlimit limit{40, 40};
    signal(SIGXFSZ, SIG_IGN);
    return setrlimit(RLIMIT_FSIZE, &limit) == 0 && build() && warned_once("File too large");
  })));
  CHECK(fs::is_empty(entry().parent_path()));
}

TEST_CASE_METHOD(CacheFixture, "A file in the cache's place is left alone") {
  write_text(options.cache_dir, "precious");
  CHECK(build());
  CHECK(warned_once("Not a directory"));
  CHECK_FALSE(cache_at(options.cache_dir).component().found);
  CHECK(read_text(options.cache_dir) == "precious");
}

// As when NFS hides the file of another host that won the race.
TEST_CASE_METHOD(CacheFixture, "If the rename fails and the lookup too the compiled bytes serve") {
  fs::create_directories(entry() / "obstacle");
  CHECK(build());
  CHECK(compilations == 1);
  CHECK(count_files(entry().parent_path()) == 1);
}

TEST_CASE_METHOD(CacheFixture, "A moved cache hits and a changed header misses") {
  REQUIRE(build(source("header 1, kernel")));
  fs::rename(options.cache_dir, scratch.path() / "moved");
  options.cache_dir = scratch.path() / "moved";
  CHECK(build(source("header 1, kernel")));
  CHECK(compilations == 1);
  CHECK(build(source("header 2, kernel")));
  CHECK(compilations == 2);
}

TEST_CASE_METHOD(CacheFixture, "Caches merge by copying") {
  REQUIRE(build(source("a")));
  const fs::path first = std::exchange(options.cache_dir, scratch.path() / "second");
  REQUIRE(build(source("b")));
  fs::copy(first, options.cache_dir, fs::copy_options::recursive);
  CHECK((build(source("a")) && build(source("b"))));
  CHECK(compilations == 2);
}

}  // namespace
}  // namespace gemmsmith::test
