#include "format/tuning.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "format/manifest.h"
#include "format/request.h"
#include "util/fail.h"
#include "util/shared_file.h"

namespace gemmsmith {
namespace {

constexpr int kVersion = 1;
constexpr std::size_t kMaxWinners = 1024;

// Returns whether they are few enough, and disjoint.
bool put_in_order(std::vector<Winner>& winners) {
  std::ranges::sort(winners, {}, [](const Winner& x) { return x.m.min; });
  const auto overlap = [](const Winner& x, const Winner& y) { return x.m.max >= y.m.min; };
  return winners.size() <= kMaxWinners &&
         std::ranges::adjacent_find(winners, overlap) == winners.end();
}

Tuned read_entry(const JsonValue& object) {
  Members members(object);
  const auto device = members.need("device"), target = members.need("target");
  const auto sms = members.take("sms"), problem = members.need("problem");
  const auto winners = members.need("winners");
  members.finish();

  Members problem_members(problem.value());
  const Request request = validated(read_request(problem.value(), problem_members));
  if (!std::holds_alternative<Problem>(request.problem)) problem->reject("Only a gemm is tuned.");
  Tuned tuned{.device = device.value().text(),
              .target = lower_case(target.value().text()),
              .sms = sms ? static_cast<int>(sms->integer(0, kMaxSize)) : 0,
              .problem = std::get<Problem>(request.problem),
              .options = request.options};
  for (const JsonValue& winner : winners.value().items(kMaxWinners)) {
    tuned.winners.push_back(read_winner(winner));
  }
  if (!put_in_order(tuned.winners)) winners->reject("Two of them have an M in common. Keep one.");
  return tuned;
}

std::string text_of(const Tuned& x) {
  std::string winners;
  for (const Winner& winner : x.winners) {
    winners += fmt::format("{}\n    {}", winners.empty() ? "" : ",", to_json(winner));
  }
  return fmt::format(
      "\n  {{\"device\": {}, \"target\": {}, \"sms\": {},\n"
      "   \"problem\": {},\n   \"winners\": [{}]}}",
      json_string(x.device), json_string(x.target), x.sms,
      to_json(Request{"", x.problem, x.options}), winners);
}

}  // namespace

bool Tuned::is_of(std::string_view model) const { return lower_case(device) == lower_case(model); }

bool Tuned::is_for(Problem other) const {
  other.m = problem.m;
  return problem == other;
}

std::vector<Tuned> read_tuning(const std::filesystem::path& file) {
  Members top(JsonValue::read(file));
  top.need_version(kVersion);
  const std::optional<JsonValue> list = top.need("tuned");
  top.finish();
  std::vector<Tuned> entries;
  for (const JsonValue& x : list.value().items(kMaxRequests)) entries.push_back(read_entry(x));
  return entries;
}

void add_tuning(const std::filesystem::path& file, Tuned tuned) {
  const SharedFile shared(file);
  std::vector<Tuned> entries = shared.is_empty() ? std::vector<Tuned>() : read_tuning(file);
  auto old = std::ranges::find_if(entries, [&](const Tuned& x) {
    return x.is_of(tuned.device) && x.target == tuned.target && x.sms == tuned.sms &&
           x.is_for(tuned.problem) && x.options == tuned.options;
  });
  if (old == entries.end()) old = entries.emplace(old);
  for (Winner winner : old->winners) {
    for (const Range part : without(winner.m, {tuned.problem.m})) {
      winner.m = part;
      tuned.winners.push_back(winner);
    }
  }
  if (!put_in_order(tuned.winners) || entries.size() > kMaxRequests) {
    reject("winners overlap, or are too many. {} takes {} problems of {} disjoint winners.",
           file.native(), kMaxRequests, kMaxWinners);
  }
  *old = std::move(tuned);

  std::vector<std::string> texts;
  for (const Tuned& x : entries) {
    if (!x.winners.empty()) texts.push_back(text_of(x));
  }
  shared.replace(
      fmt::format("{{\"version\": {}, \"tuned\": [{}\n]}}\n", kVersion, fmt::join(texts, ",")));
}

std::vector<Range> without(Range range, std::vector<Range> holes) {
  std::ranges::sort(holes, {}, &Range::min);
  std::vector<Range> parts;
  for (const Range hole : holes) {
    const std::int64_t last = std::min(hole.min - 1, range.max);
    if (range.min <= last) parts.emplace_back(range.min, last);
    range.min = std::max(range.min, hole.max + 1);
  }
  if (range.min <= range.max) parts.push_back(range);
  return parts;
}

}  // namespace gemmsmith
