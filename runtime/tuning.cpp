#include "tuning.h"

#include <algorithm>
#include <iterator>
#include <system_error>
#include <utility>

#include "cache/cache.h"
#include "core/types.h"
#include "core/validate.h"
#include "gemmsmith/fields.h"
#include "util/environment.h"
#include "util/fail.h"

namespace gemmsmith {
namespace {

namespace fs = std::filesystem;

bool holds(Range range, std::int64_t m) { return range.min <= m && m <= range.max; }

// The others only say when a kernel starts, and how many threads run it.
bool have_same_kernels(const Options& x, const Options& y) {
  return x.schedule == y.schedule && x.batch_invariant == y.batch_invariant &&
         x.max_sms == y.max_sms;
}

class TunedLauncher final : public Launcher {
 public:
  explicit TunedLauncher(std::unique_ptr<Launcher> planned) : planned_(std::move(planned)) {}

  void add(Range m, std::unique_ptr<Launcher> winner) {
    winners_.emplace_back(m, std::move(winner));
  }

  void launch(const Call& call, Stream stream) const override {
    const auto winner = std::ranges::find_if(
        winners_, [&](const auto& x) { return holds(x.first, call.expected_m); });
    (winner != winners_.end() ? winner->second : planned_)->launch(call, stream);
  }

  [[nodiscard]] std::size_t workspace_bytes() const override {
    std::size_t most = planned_->workspace_bytes();
    for (const auto& [m, winner] : winners_) most = std::max(most, winner->workspace_bytes());
    return most;
  }

  void read(void* host, const void* device, std::size_t bytes, Stream stream) const override {
    planned_->read(host, device, bytes, stream);
  }

 private:
  std::unique_ptr<Launcher> planned_;
  std::vector<std::pair<Range, std::unique_ptr<Launcher>>> winners_;
};

}  // namespace

Tuning::Tuning(const ContextOptions& options, Backend& backend, Builder& builder)
    : backend_(backend),
      builder_(builder),
      named_(path_or_variable(options.tuning, "GEMMSMITH_TUNING")) {
  const std::vector<Location> caches = CacheSettings(options).locations;
  cache_ = caches.front();
  if (options.ignore_tuning) return;
  if (!named_.empty()) {
    read_named();
    return;
  }
  for (const Location& cache : caches) {
    const fs::path file = cache.tuning_file();
    std::error_code ignored;
    if (cache.root.empty() || !fs::is_regular_file(file, ignored) || Cache(cache).check_trust()) {
      continue;
    }
    try {
      keep(read_tuning(file));
    } catch (const Error& error) {
      builder_.warn_once(file, fmt::format("{} Until then, the file is ignored.", error.what()));
    }
  }
}

void Tuning::read_named() {
  const std::vector<Tuned> all = read_tuning(named_);
  keep(all);
  const auto is_ours = [this](const Tuned& x) { return is_of_this_model(x); };
  if (all.empty() || std::ranges::any_of(entries_, is_ours)) return;
  const auto chip = [](const std::string& model, const std::string& target, int sms) {
    return fmt::format("{} ({}{})", model.empty() ? "this chip" : model, target,
                       sms > 0 ? fmt::format(", {} multiprocessors", sms) : "");
  };
  builder_.warn_once(
      named_, fmt::format("{} has winners for {}, and none for {}. Run gemmsmith tune on it.",
                          named_.native(), chip(all[0].device, all[0].target, all[0].sms),
                          chip(backend_.chip().model, backend_.target(), backend_.chip().sms)));
}

// A GPU that is not there may be of any model.
bool Tuning::is_of_this_model(const Tuned& tuned) const {
  const std::string model = backend_.chip().model;
  return model.empty() || tuned.is_of(model);
}

void Tuning::keep(const std::vector<Tuned>& all) {
  for (const Tuned& tuned : all) {
    if (tuned.target == backend_.target() && tuned.sms == backend_.chip().sms) {
      entries_.push_back(tuned);
    }
  }
}

std::vector<Tuning::Choice> Tuning::choices(const Tuned& tuned, const Problem& problem,
                                            const Options& options) const {
  // A hint may lie below the range.
  const std::int64_t least = takes_hint(lower(problem)) ? 0 : problem.m.min;
  std::vector<Choice> choices;
  for (const Winner& winner : tuned.winners) {
    Choice choice{{std::max(winner.m.min, least), std::min(winner.m.max, problem.m.max)}, options};
    choice.options.schedule = winner.schedule;
    if (choice.m.min > choice.m.max) continue;
    try {
      backend_.plan(lower(problem), choice.options);
      choices.push_back(choice);
    } catch (const Error& error) {
      builder_.warn_once("tuning " + describe(problem),
                         fmt::format("A tuned schedule for [{}] is passed over. Run gemmsmith tune "
                                     "again. It was refused: {}",
                                     describe(problem), error.what()));
    }
  }
  return choices;
}

std::vector<const Tuned*> Tuning::entries_for(const Problem& problem,
                                              const Options& options) const {
  std::vector<const Tuned*> found;
  for (const Tuned& tuned : entries_) {
    if (tuned.is_for(problem) && have_same_kernels(tuned.options, options)) found.push_back(&tuned);
  }
  std::ranges::stable_sort(found, {}, [&options](const Tuned* x) {
    return std::pair(x->options.dependent_launch != options.dependent_launch,
                     x->options.static_weights != options.static_weights);
  });
  return found;
}

std::vector<Tuning::Choice> Tuning::choices(const Problem& problem, const Options& options) const {
  std::vector<Choice> chosen;
  std::vector<Range> taken;
  for (const Tuned* tuned : entries_for(problem, options)) {
    if (!is_of_this_model(*tuned)) continue;
    // What wins on one thread may leave many idle.
    if (tuned->options.max_threads != options.max_threads) continue;
    for (const Choice& winner : choices(*tuned, problem, options)) {
      for (const Range m : without(winner.m, taken)) chosen.push_back({m, winner.options});
      taken.push_back(winner.m);
    }
  }
  std::ranges::sort(chosen, {}, [](const Choice& x) { return x.m.min; });
  return chosen;
}

std::unique_ptr<Launcher> Tuning::compile(const Problem& problem, const Options& options) const {
  const std::vector<Choice> winners = choices(problem, options);
  if (winners.empty()) return backend_.compile(lower(problem), options);
  auto launcher = std::make_unique<TunedLauncher>(backend_.compile(lower(problem), options));
  for (const Choice& x : winners) launcher->add(x.m, backend_.compile(lower(problem), x.options));
  return launcher;
}

std::vector<Kernel> Tuning::plan(const Problem& problem, const Options& options) const {
  const std::vector<Choice> winners = choices(problem, options);
  std::vector<Range> taken;
  std::vector<Kernel> kernels;
  for (const Choice& winner : winners) {
    Problem part = problem;
    part.m.max = std::max(winner.m.max, problem.m.min);
    Kernel& kernel = kernels.emplace_back(backend_.plan(lower(part), winner.options).front());
    kernel.serves = {winner.m};
    kernel.reason = "Tuned. " + kernel.reason;
    taken.push_back(winner.m);
  }
  for (Kernel& kernel : backend_.plan(lower(problem), options)) {
    const std::vector<Range> planned = std::exchange(kernel.serves, {});
    for (const Range range : planned) {
      std::ranges::copy(without(range, taken), std::back_inserter(kernel.serves));
    }
    if (planned.empty() || !kernel.serves.empty()) kernels.push_back(std::move(kernel));
  }
  std::ranges::stable_sort(kernels, {}, [](const Kernel& x) {
    return x.serves.empty() ? kMaxSize + 1 : x.serves.front().min;
  });
  return kernels;
}

std::string Tuning::emit(const Problem& problem, const Options& options) const {
  const std::vector<Choice> winners = choices(problem, options);
  const bool tuned = !winners.empty() && holds(winners.back().m, problem.m.max);
  return backend_.emit(lower(problem), tuned ? winners.back().options : options);
}

std::vector<Source> Tuning::sources(const Problem& problem, const Options& options) const {
  std::vector<Source> sources = backend_.sources(lower(problem), options);
  for (const Tuned* tuned : entries_for(problem, options)) {
    // A CPU's kernels run on its own model alone.
    if (tuned->sms == 0 && !is_of_this_model(*tuned)) continue;
    for (const Choice& winner : choices(*tuned, problem, options)) {
      std::ranges::move(backend_.sources(lower(problem), winner.options),
                        std::back_inserter(sources));
    }
  }
  return sources;
}

fs::path Tuning::store(const Problem& problem, const Options& options,
                       std::span<const Winner> winners) const {
  const Chip chip = backend_.chip();
  if (chip.model.empty()) {
    fail(Status::unavailable, "There is no {} device here. Tune on the one that will serve.",
         backend_.target());
  }
  for (const Winner& winner : winners) {
    validate_range("m", winner.m);
    Options chosen = options;
    chosen.schedule = winner.schedule;
    validate(chosen);
    backend_.plan(lower(problem), chosen);
  }
  if (const Fault fault = named_.empty() ? Cache(cache_).create() : std::nullopt) {
    fail(Status::runtime_failed, "{}", *fault);
  }
  fs::path file = named_.empty() ? cache_.tuning_file() : named_;
  add_tuning(file, {chip.model,
                    backend_.target(),
                    chip.sms,
                    problem,
                    options,
                    {winners.begin(), winners.end()}});
  return file;
}

}  // namespace gemmsmith
