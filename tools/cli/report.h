// What a command prints, both as text and as JSON.
#pragma once

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "gemmsmith/fields.h"
#include "harness/device.h"
#include "harness/report.h"
#include "harness/setup.h"

namespace gemmsmith::cli {

using Json = nlohmann::ordered_json;

struct Report {
  Json json = Json::object();
  std::string text{};

  /// Adds a line of text in two columns.
  void line(std::string_view label, std::string_view value);

  void add_problem(const Context& context, const Request& request);
  /// `threads` is told only for a CPU.
  void add_device(const harness::Device& device, int threads);
  void add_counters(const Counters& counters);
};

/// The flags that ask for exactly this schedule.
std::string to_flags(const Schedule& schedule);
/// Its problem's fields, under the names of their flags. A range is its largest value.
Json json_of(const Request& request);
Json json_of(const Schedule& schedule);
Json json_of(const Kernel& kernel);
Json json_of(const harness::Report& check);
/// Such as "passed: 64 elements against FP64, relative error 0.0017".
std::string verdict(const harness::Report& check);

/// The one of `plan` that the launch uses, or null unless it is a product with something to
/// compute.
const Kernel* kernel_for(const std::vector<Kernel>& plan, const harness::Setup& setup);

}  // namespace gemmsmith::cli
