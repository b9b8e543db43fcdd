#include <algorithm>
#include <cmath>

#include "cli/command.h"
#include "cli/progress.h"
#include "cli/requests.h"
#include "util/atomic_file.h"
#include "util/fail.h"

namespace gemmsmith::cli {
namespace {

void write_manifest(const std::filesystem::path& path, const std::vector<Request>& requests) {
  const std::string text = to_manifest(requests);
  AtomicFile file(path);
  file.write(std::as_bytes(std::span(text)));
  file.commit();
}

class Precompiler {
 public:
  Precompiler(const Flags& flags, Report& report)
      : flags_(flags),
        report_(report),
        model_(gather_requests(flags, report)),
        kernels_(requests_.size()) {
    // A misspelt target is found before any is compiled for.
    for (const Target& target : flags.targets) {
      ContextOptions options = flags.context;
      options.target = target.name;
      options.sms = target.sms;
      // The image that is being built may already tell its server to fail.
      options.on_miss = options.on_miss.value_or(OnMiss::compile);
      if (contexts_.emplace_back(options).target() == "cpu" && target.name.empty()) {
        flags.context.warn(
            "there is no GPU, so the target is cpu. For an H100, pass --target sm_90a.");
      }
    }
    const auto has = [&](const char* name) {
      return std::ranges::count(contexts_, name, &Context::target) > 0;
    };
    if (has("sm_90") && !has("sm_90a")) {
      flags.context.warn(
          "an H100 or another Hopper GPU asks for sm_90a, unless its server names sm_90. To serve "
          "it, pass --target sm_90a.");
    }
  }

  void run() {
    if (contexts_.size() == 1) requests_ = served_on(contexts_[0].target(), requests_, flags_);
    if (const auto& path = flags_.deploy.write_manifest) write_manifest(*path, requests_);
    for (std::size_t i = 0; i < contexts_.size(); ++i)
      build_for(contexts_[i], flags_.targets[i].sms);
    list_requests();
    if (flags_.deploy.model) add_coverage();
    add_totals();
    require_all_targets_kept();
  }

 private:
  void build_for(const Context& context, int sms) {
    const std::string label =
        context.target() + (sms > 0 ? fmt::format(" with {} multiprocessors", sms) : "");
    PrecompileOptions options = flags_.deploy.precompile;
    options.progress = [&](std::int64_t done, std::int64_t total) {
      progress_.show(
          fmt::format("{}: {} of {} kernels, {:.0f} s", label, done, total, progress_.seconds()));
    };
    const Precompiled result =
        context.precompile_all(served_on(context.target(), requests_, flags_), options);
    progress_.show("");

    std::vector<model::Skipped> refused;
    for (std::size_t i = 0; i < requests_.size(); ++i) {
      const auto& [kernels, refusal] = result.requests[i];
      if (refusal.empty()) {
        kernels_[i] = kernels_[i].value_or(0) + kernels;
      } else {
        refused.push_back({requests_[i].name, refusal});
      }
    }
    report_skipped(refused, context.target(), flags_, report_);
    std::string count = fmt::format("{}: {} kernels", label, result.kernels);
    if (!options.dry_run && result.stored < result.all_kernels) {
      count += fmt::format(". The cache directory holds {} of all {}", result.stored,
                           result.all_kernels);
    }
    report_.line("target", count);
    Json& json = report_.json["targets"].emplace_back(Json{{"target", context.target()},
                                                           {"kernels", result.kernels},
                                                           {"all_kernels", result.all_kernels},
                                                           {"stored", result.stored}});
    if (sms > 0) json["sms"] = sms;
    stored_.push_back(result.stored);
    if (!refused.empty()) last_refusal_ = refused.back().reason;
  }

  void list_requests() {
    report_.json["problems"] = report_.json["quantizers"] = Json::array();
    std::size_t width = 0;
    for (const Request& request : requests_) width = std::max(width, request.name.size());
    for (const bool quantizers : {false, true}) {
      for (std::size_t i = 0; i < requests_.size(); ++i) {
        const Request& request = requests_[i];
        const std::optional<std::int64_t> kernels = kernels_[i];
        if (!kernels || std::holds_alternative<QuantizerProblem>(request.problem) != quantizers)
          continue;
        report_.json[quantizers ? "quantizers" : "problems"].emplace_back(
            listing_of(request))["kernels"] = *kernels;
        report_.line(quantizers ? "quantiser" : "problem",
                     fmt::format("{:<{}}  {}", request.name, width, describe(request)));
      }
    }
  }

  void add_coverage() {
    double share = 0;
    for (std::size_t i = 0; i < requests_.size(); ++i) share += kernels_[i] ? model_.shares[i] : 0;
    share = std::round(share * 1e6) / 1e6;
    report_.line("covers", fmt::format("{:.6g}% of the model's matrix weights, by {}", 100 * share,
                                       model_.source));
    report_.json.update({{"share", share}, {"source", model_.source}});
  }

  void add_totals() {
    Counters all;
    for (const Context& context : contexts_) {
      const Counters more = context.counters();
      for_each_field<Counters>([&](const auto& field) { field.of(all) += field.of(more); });
    }
    report_.add_counters(all);
    report_.line("took", fmt::format("{:.1f} s", progress_.seconds()));
    report_.json["seconds"] = progress_.seconds();
    if (!requests_.empty() &&
        std::count(kernels_.begin(), kernels_.end(), std::nullopt) == std::ssize(kernels_)) {
      fail(Status::unsupported, "nothing can be compiled: {}", last_refusal_);
    }
  }

  // A context spares its own kernels, and knows nothing of those of the targets before it.
  void require_all_targets_kept() const {
    const auto evicted = [](const Context& x) { return x.counters().evicted > 0; };
    if (std::none_of(contexts_.begin() + 1, contexts_.end(), evicted)) return;
    for (std::size_t i = 0; i + 1 < contexts_.size(); ++i) {
      const std::string target = contexts_[i].target();
      const Precompiled now =
          contexts_[i].precompile_all(served_on(target, requests_, flags_), {.dry_run = true});
      if (now.stored >= stored_[i]) continue;
      fail(
          Status::runtime_failed,
          "the cache's cap is too small for all the targets, and evicted {} of the kernels for {}. "
          "Raise --cache-max-size or GEMMSMITH_CACHE_MAX_SIZE.",
          stored_[i] - now.stored, target);
    }
  }

  const Flags& flags_;
  Report& report_;
  Progress progress_;
  model::Model model_;
  std::vector<Request>& requests_ = model_.requests;
  /// For each request, over the targets that can do it.
  std::vector<std::optional<std::int64_t>> kernels_;
  std::vector<Context> contexts_;
  /// For each of those, its kernels in the cache when it had finished.
  std::vector<std::int64_t> stored_;
  std::string last_refusal_;
};

}  // namespace

void precompile_command(const Flags& flags, Report& report) { Precompiler(flags, report).run(); }

}  // namespace gemmsmith::cli
