#include "gemmsmith/cache.h"

#include <array>
#include <ctime>

#include "cli/command.h"
#include "cli/report.h"
#include "util/byte_size.h"
#include "util/fail.h"
#include "util/text.h"

namespace gemmsmith::cli {
namespace {

std::string utc(std::chrono::system_clock::time_point when) {
  const std::time_t seconds = std::chrono::system_clock::to_time_t(when);
  std::tm parts{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%FT%TZ", gmtime_r(&seconds, &parts));
  return text.data();
}

Json to_json(const CacheEntry& entry) {
  Json json{{"key", entry.path.stem().string()},
            {"path", entry.path.string()},
            {"bytes", entry.bytes},
            {"last_used", utc(entry.last_used)}};
  if (entry.flaw.empty()) {
    json.update(
        {{"name", entry.name}, {"architecture", entry.architecture}, {"compiler", entry.compiler}});
  } else {
    json["flaw"] = entry.flaw;
  }
  return json;
}

std::string to_line(const CacheEntry& entry) {
  const std::string what = entry.flaw.empty() ? fmt::format("{} for {}, by {}", entry.name,
                                                            entry.architecture, entry.compiler)
                                              : "UNUSABLE: " + entry.flaw;
  return fmt::format("  {}  {:>9}  {}  {}\n", entry.path.stem().string(),
                     format_byte_size(entry.bytes), utc(entry.last_used), printable(what));
}

/// Returns the number of unusable entries, which are shown even if `all` is not set.
std::int64_t add_listings(const ContextOptions& where, bool all, Report& report) {
  std::int64_t total_unusable = 0;
  for (const auto& [directory, is_layer, entries] : list_cache(where)) {
    std::int64_t bytes = 0, unusable = 0;
    std::string lines;
    Json shown = Json::array();
    for (const CacheEntry& entry : entries) {
      bytes += entry.bytes;
      unusable += entry.flaw.empty() ? 0 : 1;
      if (!all && entry.flaw.empty()) continue;
      lines += to_line(entry);
      shown.push_back(to_json(entry));
    }
    report.line(is_layer ? "layer" : "cache",
                fmt::format("{}: {} entries in {}, {} unusable", directory.string(), entries.size(),
                            format_byte_size(bytes), unusable));
    report.text += lines;
    report.json["caches"].push_back({{"directory", directory.string()},
                                     {"layer", is_layer},
                                     {"count", entries.size()},
                                     {"bytes", bytes},
                                     {"unusable", unusable},
                                     {"entries", std::move(shown)}});
    total_unusable += unusable;
  }
  return total_unusable;
}

void add_pruned(const Pruned& x, Report& report) {
  report.line("removed", fmt::format("{} damaged, {} over the cap, {} left over: {}", x.damaged,
                                     x.evicted, x.leftovers, format_byte_size(x.freed_bytes)));
  report.line("kept", fmt::format("{} entries in {}", x.kept, format_byte_size(x.kept_bytes)));
  report.json.update({{"damaged", x.damaged},
                      {"evicted", x.evicted},
                      {"leftovers", x.leftovers},
                      {"freed_bytes", x.freed_bytes},
                      {"kept", x.kept},
                      {"kept_bytes", x.kept_bytes}});
}

}  // namespace

void cache_command(const Flags& flags, Report& report) {
  report.json["action"] = flags.cache_action;
  if (flags.cache_action == "prune") return add_pruned(prune_cache(flags.context), report);
  const bool verifies = flags.cache_action == "verify";
  if (const auto unusable = add_listings(flags.context, !verifies, report);
      verifies && unusable > 0) {
    fail(Status::runtime_failed,
         "{} of the entries cannot be used. gemmsmith cache prune removes the damaged ones, and "
         "gemmsmith precompile replaces them.",
         unusable);
  }
}

}  // namespace gemmsmith::cli
