#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <set>
#include <utility>

#include "bench/tuner.h"
#include "cli/command.h"
#include "cli/fields.h"
#include "cli/job.h"
#include "cli/progress.h"
#include "cli/requests.h"
#include "harness/product.h"
#include "util/fail.h"

namespace gemmsmith::cli {
namespace {

struct Subject {
  /// An ordinary product, which may lie inside another operation.
  Request request;
  bench::Tuner tuner;
  /// Each is timed at its largest M.
  std::vector<Range> stretches;
  /// What its last trial took. The next is larger.
  double seconds = 0;
};

// Those of --m that lie in the range, or else its powers of two and its end.
std::vector<Range> stretches_of(const Problem& p, const std::vector<std::int64_t>& listed) {
  if (p.n == 0 || p.k == 0 || p.batch.max * p.inner_batch == 0) return {};
  std::set<std::int64_t> ends(listed.begin(), listed.end());
  if (ends.empty()) {
    for (std::int64_t m = 1; m < p.m.max; m *= 2) ends.insert(m);
    ends.insert(p.m.max);
  }
  std::vector<Range> stretches;
  for (std::int64_t least = std::max<std::int64_t>(p.m.min, 1); const std::int64_t m : ends) {
    if (m < least || m > p.m.max) continue;
    stretches.emplace_back(std::max(least, m / 2 + 1), m);
    least = m + 1;
  }
  return stretches;
}

ContextOptions untuned(ContextOptions options) {
  options.ignore_tuning = true;
  options.on_miss = options.on_miss.value_or(OnMiss::compile);
  // Its candidates are not what a server asks for.
  unsetenv("GEMMSMITH_RECORD");
  return options;
}

class Session {
 public:
  Session(const Flags& flags, Report& report)
      : flags_(flags), report_(report), requests_(gather_requests(flags, report).requests) {}

  void run() {
    report_.json.update(
        {{"target", context_.target()}, {"device", device_->name()}, {"trials", Json::array()}});
    requests_ = served_on(context_.target(), requests_, flags_);
    enlist();
    report_.line("device", device_->name());
    // Every problem has its turn at one M before any has the next, the smallest first.
    std::size_t rounds = 0;
    for (const Subject& subject : subjects_) rounds = std::max(rounds, subject.stretches.size());
    for (std::size_t round = 0; round < rounds; ++round) {
      for (Subject& subject : subjects_) {
        if (round < subject.stretches.size()) take_turn(subject, subject.stretches[round]);
      }
    }
    conclude();
  }

 private:
  void enlist() {
    std::vector<model::Skipped> refused;
    for (const Request& request : requests_) {
      try {
        for (Request& product : context_.products(request)) {
          product.name = request.name + (product.name.empty() ? "" : ": " + product.name);
          const Problem& p = std::get<Problem>(product.problem);
          subjects_.push_back({product,
                               {context_, *device_, p, product.options},
                               stretches_of(p, listed_m(flags_))});
          planned_ += std::ssize(subjects_.back().stretches);
        }
      } catch (const Error& error) {
        if (error.status() != Status::unsupported || requests_.size() == 1) throw;
        refused.push_back({request.name, error.what()});
      }
    }
    report_skipped(refused, context_.target(), flags_, report_);
    if (subjects_.empty() && refused.empty()) {
      reject(
          "there is nothing to tune: on {}, what is given has no ordinary product inside it, and "
          "its kernels have no schedule to choose.",
          context_.target());
    }
    if (planned_ == 0)
      reject(
          "nothing is left to time. Give a product with sizes from 1 up, and an --m within its "
          "range.");
    // A file that cannot be used is found before the work is done, not after.
    store(subjects_.front(), 0, {});
  }

  void store(const Subject& subject, Range m, const std::optional<Winner>& winner) {
    Problem measured = std::get<Problem>(subject.request.problem);
    measured.m = m;
    file_ = context_.store_tuning(measured, subject.request.options,
                                  winner ? std::span(&*winner, 1) : std::span<const Winner>());
  }

  void take_turn(Subject& subject, Range m) {
    const double start = progress_.seconds(), left = flags_.deploy.budget - start;
    if (done_ > 0 && left <= subject.seconds) return;
    progress_.show(fmt::format("{} at m = {}: trial {} of {}, {:.0f} s left", subject.request.name,
                               m.max, done_ + 1, planned_, left));
    const Problem& p = std::get<Problem>(subject.request.problem);
    require_room(Signature(subject.request),
                 {harness::takes_hint(p) ? p.m.max : m.max, p.batch.max});
    const auto span =
        std::chrono::duration_cast<bench::Deadline::duration>(std::chrono::duration<double>(left));
    const bench::Trial trial =
        subject.tuner.run(m, flags_.deploy.candidates, bench::Deadline::clock::now() + span);
    // Stored at once, so that an interruption loses nothing.
    if (trial.planned_us > 0) store(subject, m, trial.winner);
    subject.seconds = progress_.seconds() - start;
    ++done_;
    add(subject, m.max, trial);
  }

  void add(const Subject& subject, std::int64_t m, const bench::Trial& trial) {
    Json json = listing_of(subject.request);
    json.update({{"m", m}, {"schedules", trial.schedules}, {"planned_us", trial.planned_us}});
    std::string text = fmt::format("{} at m {}, {} schedules: the planner's takes {:.2f} us",
                                   subject.request.name, m, trial.schedules, trial.planned_us);
    if (const auto& x = trial.winner) {
      ++winners_;
      json["winner"] = {
          {"us", x->us}, {"serves", {x->m.min, x->m.max}}, {"schedule", json_of(x->schedule)}};
      text += fmt::format(". {:.2f}x faster, for m {}: {}", x->planned_us / x->us, to_string(x->m),
                          to_flags(x->schedule));
    }
    report_.line("trial", text);
    report_.json["trials"].push_back(std::move(json));
    for (const std::string& fault : trial.faults) {
      failure_ =
          fmt::format("a schedule of {} failed near m = {}: {}", subject.request.name, m, fault);
      flags_.context.warn(failure_);
    }
  }

  void conclude() {
    report_.line("tuned", fmt::format("{} winners in {} trials, in {:.1f} s", winners_, done_,
                                      progress_.seconds()));
    report_.line("stored in", file_.native());
    report_.json.update({{"winners", winners_},
                         {"untried", planned_ - done_},
                         {"seconds", progress_.seconds()},
                         {"file", file_.native()}});
    report_.add_counters(context_.counters());
    if (done_ < planned_) {
      flags_.context.warn(fmt::format(
          "the time ran out with {} of {} trials left. Raise --budget, or choose some with --m.",
          planned_ - done_, planned_));
    }
    if (!failure_.empty()) fail(Status::runtime_failed, "{}", failure_);
  }

  const Flags& flags_;
  Report& report_;
  Progress progress_;
  std::vector<Request> requests_;
  Context context_{untuned(flags_.context)};
  std::unique_ptr<harness::Device> device_ = harness::open_device(context_.target());
  std::vector<Subject> subjects_;
  std::int64_t planned_ = 0, done_ = 0, winners_ = 0;
  std::filesystem::path file_;
  std::string failure_;
};

}  // namespace

void tune_command(const Flags& flags, Report& report) {
  constexpr float kLongest = 1e6;
  const DeployFlags& f = flags.deploy;
  if (!(f.budget > 0 && f.budget <= kLongest))
    reject("--budget is {}. Give seconds, above 0 and up to {}.", f.budget, kLongest);
  if (f.candidates < 1) reject("--candidates is {}. It must be at least 1.", f.candidates);
  Session(flags, report).run();
}

}  // namespace gemmsmith::cli
