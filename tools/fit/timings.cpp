#include "fit/timings.h"

#include <fmt/format.h>

#include <utility>

#include "format/request.h"
#include "gemmsmith/fields.h"
#include "plan/gpu/cards.h"
#include "plan/hopper/candidates.h"
#include "util/parallel.h"

namespace gemmsmith::fit {
namespace {

// The tile, the stages, the cluster, the split of K, and a letter for each mode that is on.
std::string label(const hopper::Choice& c) {
  return fmt::format("{}x{}x{}/{}/{}{}/{}{}{}{}{}", c.tile.m, c.tile.n, c.tile.k, c.stages,
                     c.cluster, name(c.cluster_axis), c.split_k, c.tma ? "t" : "",
                     c.persistent ? "p" : "", c.swap ? "s" : "", c.device_maps ? "d" : "");
}

JsonValue member(const JsonValue& object, const std::string& key) {
  const auto value = object.find(key);
  if (!value) object.reject(fmt::format("It needs \"{}\", as measure.py writes it.", key));
  return *value;
}

Sweep read_sweep(const JsonValue& object, const Card& card) {
  const JsonValue fields = member(object, "problem"), times = member(object, "us");
  Members members(fields);
  const Request request = read_request(fields, members);
  const auto* problem = std::get_if<Problem>(&request.problem);
  if (problem == nullptr) fields.reject("Only products have schedules. Leave it out.");

  Sweep sweep{member(object, "model").text(), member(object, "held_out").boolean(), lower(*problem),
              request.options, card};
  for (hopper::KernelSpec& spec : hopper::list_candidates(sweep.problem, sweep.options)) {
    if (const auto time = times.find(label(spec.choice))) {
      sweep.timed.push_back({std::move(spec), time->real()});
    } else {
      sweep.untimed.push_back(std::move(spec));
    }
  }
  if (sweep.timed.empty()) times.reject("None of these is a candidate now. Measure again.");
  return sweep;
}

}  // namespace

std::vector<Sweep> read_timings(const std::filesystem::path& file) {
  constexpr int kMost = 1 << 16;
  const JsonValue root = JsonValue::read(file);
  const auto sms = static_cast<int>(member(root, "sms").integer(1, kMost));
  const Card card = gpu::card_of("sm_90a", sms, member(root, "device").text());
  const auto objects = member(root, "sweeps").items(kMost);
  std::vector<Sweep> sweeps(objects.size());
  run_in_parallel(sweeps.size(), [&](std::size_t i) { sweeps[i] = read_sweep(objects[i], card); });
  return sweeps;
}

}  // namespace gemmsmith::fit
