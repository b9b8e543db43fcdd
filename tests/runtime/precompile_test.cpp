#include "precompile.h"

#include <algorithm>
#include <mutex>
#include <set>

#include "cache/fixture.h"
#include "gemmsmith/cache.h"
#include "util/fail.h"

namespace gemmsmith::test {
namespace {

// A problem needs the kernels from its n up to its k, and the target cannot do int8.
std::vector<Source> sources_of(const Request& request) {
  const auto& p = std::get<Problem>(request.problem);
  if (p.a == int8) fail(Status::unsupported, "no int8");
  std::vector<Source> sources;
  for (std::int64_t i = p.n; i < p.k; ++i) sources.push_back({"kernel", std::to_string(i), "", {}});
  return sources;
}

const std::vector<Request> kRequests{
    {"", Problem{.n = 0, .k = 60}}, {"", Problem{.a = int8}}, {"", Problem{.n = 40, .k = 100}}};

struct Job {
  Precompiled run(const std::filesystem::path& cache, const PrecompileOptions& options = {}) {
    where.cache_dir = cache;
    Builder builder(where);
    return precompile_all(kRequests, options, sources_of, builder, [this](const Source& source) {
      const std::scoped_lock lock(mutex);
      compiled.insert(source.text);
      return Binary{source.text, "mock", ""};
    });
  }

  void expect_each_once() const {
    CHECK(compiled.size() == 100);
    CHECK(std::ranges::adjacent_find(compiled) == compiled.end());
  }

  ContextOptions where;
  std::mutex mutex;
  std::multiset<std::string> compiled;
};

TEST_CASE("Requests share their kernels, and one that is refused stops no other") {
  const ScratchDirectory cache;
  Job job;
  CHECK(job.run(cache.path(), {.dry_run = true}).kernels == 100);
  CHECK(job.compiled.empty());
  std::vector<std::int64_t> heard;
  const Precompiled result = job.run(
      cache.path(),
      {.progress = [&](std::int64_t done, std::int64_t total) { heard.push_back(total - done); }});
  job.expect_each_once();
  CHECK((result.requests[0].kernels == 60 && result.requests[2].kernels == 60));
  CHECK(result.requests[1].refusal == "no int8");
  CHECK((heard.size() == 101 && heard.back() == 0 && std::is_sorted(heard.rbegin(), heard.rend())));
}

TEST_CASE("Shards divide the kernels evenly, and merge by copying") {
  const ScratchDirectory merged;
  Job job;
  for (int shard = 0; shard < 3; ++shard) {
    const ScratchDirectory own;
    const Precompiled result = job.run(own.path(), {shard, 3});
    CHECK(result.kernels == (shard == 0 ? 34 : 33));
    CHECK((result.stored == result.kernels && result.all_kernels == 100));
    using Copy = std::filesystem::copy_options;
    copy(own.path(), merged.path(), Copy::recursive | Copy::overwrite_existing);
  }
  job.run(merged.path());
  job.expect_each_once();
  CHECK_ERROR(job.run(merged.path(), {3, 3}), Status::invalid_argument, "shard is 3 of 3");
}

TEST_CASE("A precompilation that was stopped goes on where it was") {
  const ScratchDirectory cache;
  Job job;
  const auto stop = [](std::int64_t done, std::int64_t) {
    if (done >= 1) fail(Status::runtime_failed, "stopped");
  };
  CHECK_ERROR(job.run(cache.path(), {.progress = stop}), Status::runtime_failed, "stopped");
  CHECK_FALSE(job.compiled.empty());
  job.run(cache.path());
  job.expect_each_once();
}

std::int64_t bytes_of_all() {
  const ScratchDirectory cache;
  Job().run(cache.path());
  return prune_cache({.cache_dir = cache.path()}).kept_bytes;
}

TEST_CASE_METHOD(CacheFixture, "A precompilation evicts other kernels, and none of any shard") {
  Job job;
  job.where.cache_max_bytes = bytes_of_all();
  job.run(options.cache_dir, {0, 2});
  CHECK(build());
  CHECK(job.run(options.cache_dir, {1, 2}).stored == 100);
  job.expect_each_once();
  CHECK_FALSE(fs::exists(entry()));
}

TEST_CASE("A cap that is too small is an error, and costs no kernel") {
  const ScratchDirectory cache;
  Job job;
  job.where.cache_max_bytes = bytes_of_all() - 1;
  PrecompileOptions last;
  SECTION("in one run") {}
  SECTION("in the shard that passes it") {
    job.run(cache.path(), {0, 2});
    last = {1, 2};
  }
  SECTION("with nothing to compile") { Job().run(cache.path()); }
  CHECK_ERROR(job.run(cache.path(), last), Status::runtime_failed, "the kernels take",
              "--cache-max-size");
  job.where.on_miss = OnMiss::fail;
  CHECK(job.run(cache.path()).stored == 100);
}

TEST_CASE("A precompilation notices that another process has removed its kernels") {
  const ScratchDirectory cache;
  const auto prune = [&](std::int64_t done, std::int64_t total) {
    if (done == total) prune_cache({.cache_dir = cache.path(), .cache_max_bytes = 0});
  };
  CHECK_ERROR(Job().run(cache.path(), {.progress = prune}), Status::runtime_failed,
              "100 of the 100 kernels have been removed");
}

TEST_CASE("Kernels in a layer are copied into a directory that is named, and into no other") {
  const ScratchDirectory layer, image, home;
  const ScopedVariable unnamed("GEMMSMITH_CACHE_DIR", std::nullopt),
      xdg("XDG_CACHE_HOME", home.path());
  Job job;
  job.run(layer.path());
  job.where.cache_layers = {layer.path()};
  CHECK(job.run("").stored == 0);
  job.where.on_miss = OnMiss::fail;
  CHECK(job.run(image.path()).stored == 0);
  job.where.on_miss = OnMiss::compile;
  CHECK(job.run(image.path()).stored == 100);
  job.where.cache_layers = {};
  job.run(image.path());
  job.expect_each_once();
}

TEST_CASE_METHOD(CacheFixture, "An entry that cannot run here gives way to a layer's that can") {
  const Source one = source();
  const fs::path layer = scratch.path() / "layer";
  REQUIRE_FALSE(cache_at(layer).store(Key(one), one, translate(one)).fault);
  REQUIRE_FALSE(cache_at(options.cache_dir).store(Key(one), one, {"code", "Too new", ""}).fault);
  compiler.flaw_of = [](const Binary& x) { return x.compiler == "Too new" ? "too new" : ""; };
  options.cache_layers = {layer};
  Builder builder(options);
  precompile({&one, 1}, builder, compiler);
  CHECK(compilations == 0);
  CHECK(list_cache(options).at(0).entries.at(0).compiler == "Test 1.0");
}

TEST_CASE_METHOD(CacheFixture, "Precompiling fails where compiling would keep a kernel in memory") {
  write_text(options.cache_dir, "a file");
  Builder builder(options);
  const Source one = source();
  CHECK_ERROR(precompile({&one, 1}, builder, compiler), Status::runtime_failed,
              "could not be stored", "cannot be written");
}

}  // namespace
}  // namespace gemmsmith::test
