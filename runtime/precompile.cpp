#include "precompile.h"

#include <map>
#include <mutex>
#include <set>
#include <string>
#include <utility>

#include "cache/entry.h"
#include "gemmsmith/fields.h"
#include "stock.h"
#include "util/fail.h"
#include "util/parallel.h"

namespace gemmsmith {
namespace {

struct Job {
  Source source;
  /// One of those that need it.
  const Request* request;
};

}  // namespace

void precompile(std::span<const Source> sources, Builder& builder, const Compiler& compiler) {
  const std::set<Key> distinct(sources.begin(), sources.end());
  const std::vector<Key> keys(distinct.begin(), distinct.end());
  const Stock stock(builder, compiler, keys);
  stock.add(sources);
  stock.require_lasting(keys);
}

Precompiled precompile_all(std::span<const Request> requests, const PrecompileOptions& options,
                           const std::function<std::vector<Source>(const Request&)>& sources_of,
                           Builder& builder, const Compiler& compiler) {
  if (options.shard < 0 || options.shard >= options.shards) {
    reject("shard is {} of {}. Count from 0, and stay below the number of shards.", options.shard,
           options.shards);
  }
  Precompiled result{.requests = std::vector<Precompiled::Outcome>(requests.size())};
  std::mutex mutex;
  std::map<Key, Job> jobs;
  run_in_parallel(requests.size(), [&](std::size_t i) {
    try {
      std::set<Key> keys;
      for (Source& source : sources_of(requests[i])) {
        const Key& key = *keys.emplace(source).first;
        const std::scoped_lock lock(mutex);
        jobs.try_emplace(key, Job{std::move(source), &requests[i]});
      }
      result.requests[i].kernels = std::ssize(keys);
    } catch (const Error& error) {
      if (error.status() != Status::unsupported) throw;
      result.requests[i].refusal = error.what();
    }
  });

  // The order of the keys is the same in every shard, whatever each has in its cache.
  std::vector<Key> all, share;
  for (const auto& [key, job] : jobs) {
    if (std::ssize(all) % options.shards == options.shard) share.push_back(key);
    all.push_back(key);
  }
  result.kernels = std::ssize(share);
  result.all_kernels = std::ssize(all);

  const Stock stock(builder, compiler, std::move(all));
  if (!options.dry_run) {
    std::int64_t done = 0;
    if (options.progress) options.progress(done, result.kernels);
    run_in_parallel(share.size(), [&](std::size_t i) {
      const Job& job = jobs.at(share[i]);
      const Builder::Purpose purpose(describe(*job.request));
      stock.add({&job.source, 1});
      const std::scoped_lock lock(mutex);
      if (options.progress) options.progress(++done, result.kernels);
    });
    stock.require_lasting(share);
  }
  result.stored = stock.stored();
  return result;
}

}  // namespace gemmsmith
