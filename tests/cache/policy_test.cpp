// Layers, misses, trust and what the operator is told.
#include <cstdio>
#include <utility>

#include "fixture.h"
#include "util/byte_size.h"

namespace gemmsmith::test {
namespace {

using namespace std::chrono_literals;

/// A layer holds `source()`, and the writable directory does not exist yet.
struct LayerFixture : CacheFixture {
  LayerFixture() {
    REQUIRE(build());
    fs::rename(options.cache_dir, layer);
    options.cache_layers = {layer};
    compilations = 0;
  }

  fs::path layer = scratch.path() / "layer";
  fs::path layer_entry = cache_at(layer).entry_path(Key(source()));
};

TEST_CASE_METHOD(LayerFixture, "A hit in a layer needs no compiler and writes nothing") {
  const auto written = fs::last_write_time(layer_entry) - 1h;
  fs::last_write_time(layer_entry, written);
  options.on_miss = OnMiss::fail;
  Builder builder(options);
  CHECK(builder.build(std::vector{source()}, nullptr).at(0).bytes == translate(source()).bytes);
  const Counters counters = builder.counters();
  CHECK((counters.cached == 1 && counters.from_layers == 1 && counters.missed == 0));
  CHECK(fs::last_write_time(layer_entry) == written);
  CHECK_FALSE(fs::exists(options.cache_dir));
}

TEST_CASE_METHOD(LayerFixture, "A miss goes to the writable directory, above a damaged layer") {
  write_text(layer_entry, "damaged");
  Builder builder(options);
  builder.build(std::vector{source(), source("new")}, compiler);
  CHECK((builder.counters().unusable == 1 && builder.counters().missed == 2));
  CHECK(read_text(layer_entry) == "damaged");
  CHECK(count_files(layer_entry.parent_path()) == 1);
  CHECK(build());
  CHECK(compilations == 2);
}

TEST_CASE_METHOD(LayerFixture, "A layer serves past missing ones and an unwritable cache") {
  write_text(options.cache_dir, "");
  options.cache_layers = {scratch.path() / "typo", layer};
  CHECK(build());
  CHECK((compilations == 0 && warnings.empty()));

  fs::remove(options.cache_dir);
  Builder builder(options);
  for (const char* text : {"a", "b"}) builder.build(std::vector{source(text)}, compiler);
  CHECK(warned_once("typo cannot be read"));
  CHECK_FALSE(fs::exists(scratch.path() / "typo"));
}

TEST_CASE_METHOD(LayerFixture, "Naming a directory that everyone can write to is not trusting it") {
  if (GENERATE(false, true)) options.cache_dir = std::exchange(options.cache_layers, {}).front();
  const fs::path open = GENERATE(as<fs::path>{}, "", "v1");
  fs::permissions(layer / open, fs::perms::all | fs::perms::sticky_bit);
  CHECK(build());
  CHECK(compilations == 1);
  CHECK(warned_once("GEMMSMITH_TRUST_CACHE=1"));

  options.on_miss = OnMiss::fail;
  fs::remove_all(scratch.path() / "cache");
  CHECK_ERROR(build(), Status::cache_miss, "everyone can write to it");
  const ScopedVariable trust("GEMMSMITH_TRUST_CACHE", GENERATE("1", "True"));
  CHECK(build());
}

TEST_CASE_METHOD(LayerFixture, "An entry that everyone can write to is a miss") {
  fs::permissions(layer_entry, fs::perms::others_write, fs::perm_options::add);
  options.on_miss = OnMiss::fail;
  CHECK_ERROR(build(), Status::cache_miss, "writable by everyone");
  options.trust_cache = true;
  CHECK(build());
}

TEST_CASE_METHOD(CacheFixture, "A directory that a stranger replaces loses its trust") {
  if (geteuid() != 0) skip("only root can play a stranger");
  Builder builder(options);
  builder.build(std::vector{source()}, compiler);
  fs::permissions(options.cache_dir, fs::perms::all);
  write_text(entry(), encode_entry(Key(source()), source(), {"planted", "", ""}));
  REQUIRE(chown(entry().c_str(), 54321, 54321) == 0);
  CHECK(builder.build(std::vector{source()}, compiler).at(0).bytes == translate(source()).bytes);
}

TEST_CASE_METHOD(LayerFixture, "A refused miss names the problem, the places and the remedy") {
  options.on_miss = OnMiss::fail;
  Builder builder(options);
  const Builder::Purpose purpose("m 1, n 2, k 3");
  CHECK_ERROR(builder.build(std::vector{source(), source("new")}, compiler), Status::cache_miss,
              "1 of 2 kernels", "m 1, n 2, k 3", "sm_90a", layer.native(), "gemmsmith precompile");
  CHECK((compilations == 0 && builder.counters().missed == 1));
  CHECK_FALSE(fs::exists(options.cache_dir));
}

TEST_CASE_METHOD(CacheFixture, "A miss with no compiler says both") {
  compiler = [](const Source&) -> Binary { throw Error(Status::unavailable, "no NVRTC"); };
  CHECK_ERROR(build(), Status::unavailable, "The cache lacks", "no NVRTC");
}

TEST_CASE_METHOD(CacheFixture, "A miss is warned of before it is compiled, and a hit is not") {
  options.on_miss = OnMiss::warn;
  compiler = [&](const Source& given) {
    compilations += static_cast<int>(warnings.size());
    return translate(given);
  };
  CHECK((build() && build()));
  CHECK(compilations == 1);
  CHECK(warned_once("The cache lacks 1 of 1"));
}

TEST_CASE_METHOD(CacheFixture, "The log tells of each miss, compilation, hit and damaged entry") {
  std::vector<std::string> words;
  options.log = [&](std::string_view line) { words.emplace_back(line.substr(0, line.find(' '))); };
  REQUIRE((build() && build()));
  write_text(entry(), "");
  REQUIRE(build());
  CHECK(words == std::vector<std::string>{"The", "compiled", "found", "passed", "The", "compiled"});
}

TEST_CASE_METHOD(CacheFixture, "With no callbacks, only the environment makes the library print") {
  options.warn = nullptr;
  const auto printed = [&](const char* variable, const char* value) {
    const fs::path file = scratch.path() / "stderr";
    REQUIRE(succeeded(start_process([&] {
      const ScopedVariable set(variable, value);
      return std::freopen(file.c_str(), "w", stderr) != nullptr && build(source(value)) &&
             std::fflush(stderr) == 0;
    })));
    return read_text(file);
  };
  CHECK(printed("GEMMSMITH_LOG", "0").empty());
  CHECK(printed("GEMMSMITH_LOG", "1").find("gemmsmith: compiled entry") != std::string::npos);
  CHECK(printed("GEMMSMITH_ON_MISS", "warn").starts_with("gemmsmith: warning: The cache lacks"));
}

TEST_CASE("The environment fills in only what the options leave unset") {
  const ScopedVariable layers("GEMMSMITH_CACHE_LAYERS", ":/a::/b:"),
      miss("GEMMSMITH_ON_MISS", "FAIL");
  const ScopedVariable size("GEMMSMITH_CACHE_MAX_SIZE", "2M");
  const CacheSettings outside({});
  REQUIRE(outside.locations.size() == 3);
  CHECK((outside.locations[1].root == "/a" && outside.locations[2].root == "/b"));
  CHECK((outside.on_miss == OnMiss::fail && outside.max_bytes == 2 << 20));

  const CacheSettings own(
      {.cache_layers = {"/c"}, .on_miss = OnMiss::compile, .cache_max_bytes = 0});
  CHECK((own.locations.size() == 2 && own.locations[1].root == "/c"));
  CHECK((own.on_miss == OnMiss::compile && own.max_bytes == 0));
}

TEST_CASE("A setting that means nothing is refused") {
  const char* name = GENERATE("GEMMSMITH_ON_MISS", "GEMMSMITH_CACHE_MAX_SIZE",
                              "GEMMSMITH_TRUST_CACHE", "GEMMSMITH_LOG");
  CHECK_ERROR(CacheSettings({.cache_max_bytes = -1}), Status::invalid_argument, "is -1");
  const ScopedVariable variable(name, "never");
  CHECK_ERROR(CacheSettings({}), Status::invalid_argument, name, "never");
}

TEST_CASE("Sizes are read as people write them") {
  CHECK(parse_byte_size("size", "0") == 0);
  CHECK(parse_byte_size("size", "4097B") == 4097);
  for (const char* text : {"1536k", "1.5M", "1.5 MiB", "1.5mb", "1.5Mi"}) {
    CHECK(parse_byte_size("size", text) == 3 << 19);
  }
  CHECK(parse_byte_size("size", "2T") == std::int64_t{2} << 40);
  CHECK(parse_byte_size("size", "Unlimited") == INT64_MAX);
  for (const char* text : {"", "G", "-1", "1e3", "nan", "inf", "4X", "4GG", "9999999999T"}) {
    CHECK_ERROR(parse_byte_size("size", text), Status::invalid_argument, "size is");
  }
  CHECK(format_byte_size(3 << 19) == "1.5 MiB");
}

}  // namespace
}  // namespace gemmsmith::test
