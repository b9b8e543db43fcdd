#include "precompile.h"

#include <algorithm>
#include <mutex>
#include <set>

#include "core/fail.h"
#include "support/catch.h"
#include "support/scratch.h"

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
    Builder builder({.cache_dir = cache});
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
    CHECK(job.run(own.path(), {shard, 3}).kernels == (shard == 0 ? 34 : 33));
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

}  // namespace
}  // namespace gemmsmith::test
