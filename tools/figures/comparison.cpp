#include "figures/comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <future>

#include "bench/peers.h"
#include "core/cores.h"
#include "harness/gpu.h"

namespace gemmsmith::bench {

std::int64_t Comparison::sized(std::int64_t size) const {
  return device_->is_gpu() ? size : size / 8;
}

std::vector<Contender> Comparison::enter(const std::vector<Entry>& entries) {
  const auto prepare = [&](const Entry* entry) {
    if (auto* gpu = dynamic_cast<harness::Gpu*>(device_.get())) gpu->bind_thread();
    const bool shares = entry != entries.data() && entry->problem == entries.front().problem;
    return Prepared{
        context_.compile(entry->problem, entry->options),
        shares ? nullptr : std::make_shared<Rotation>(*device_, entry->problem, entry->setup)};
  };
  prepared_.clear();
  std::vector<std::future<Prepared>> futures;
  futures.reserve(entries.size());
  for (const Entry& entry : entries) {
    futures.push_back(std::async(std::launch::async, prepare, &entry));
  }
  std::vector<Contender> field;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const auto& [gemm, inputs] = prepared_.emplace_back(futures[i].get());
    field.push_back(ours(entries[i].name, gemm, inputs ? inputs : first().inputs));
  }
  return field;
}

void Comparison::show(const std::string& title, const std::vector<Contender>& field) {
  const std::vector<Timing> timings = race(*device_, field);
  fmt::print("\n{}, on {}\n", title, device_->name());
  for (const Timing& t : timings) {
    if (t.us) {
      fmt::print("  {:<24} {:>9.2f} us {:>6.3f}x  {}\n", t.name, *t.us,
                 timings.front().us.value_or(0) / *t.us, t.note);
    } else {
      fmt::print("  {:<24} left out: {}\n", t.name, t.note);
      if (!t.peer) failed_ = true;
    }
  }
  std::fflush(stdout);
}

void Comparison::show_beside_peers(const std::string& title, std::vector<Contender> field) {
  std::ranges::copy(peers(first().inputs, usable_cores()), std::back_inserter(field));
  show(title, field);
}

}  // namespace gemmsmith::bench
