#include "cli/report.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <type_traits>
#include <utility>

#include "cli/fields.h"
#include "util/text.h"

namespace gemmsmith::cli {
namespace {

std::string cluster_shape(int blocks, std::optional<Axis> axis) {
  if (blocks == 1 || !axis) return fmt::to_string(blocks);
  return axis == Axis::m ? fmt::format("{}x1", blocks) : fmt::format("1x{}", blocks);
}

// A field that is unset or empty is left out, and so is the usual layout.
template <class Struct>
Json problem_json(const Struct& problem) {
  const Json all = Json::parse(to_json(problem, Defaults::keep));
  Json json;
  for_each_field<Struct>([&]<class T, class Access>(const Field<Struct, T, Access>& field) {
    const T& value = field.of(problem);
    Json item = all.at(std::string(field.name));
    if constexpr (std::is_same_v<T, Range>) {
      item = value.max;
    } else if constexpr (std::is_same_v<T, Layout>) {
      if (value == Layout{}) return;
    } else if constexpr (std::is_same_v<T, std::vector<NamedOperand>>) {
      item = Json::object();
      for (const NamedOperand& x : value) item[x.name] = name(x.type);
    }
    // JSON calls no string empty.
    const bool empty = item.is_string() ? item.get<std::string>().empty() : item.empty();
    if (!empty) json[key_of(Fields<Struct>::kName, field.name)] = std::move(item);
  });
  if constexpr (std::is_same_v<Struct, ConvProblem>) json["output_size"] = output_size(problem);
  return json;
}

}  // namespace

void Report::line(std::string_view label, std::string_view value) {
  text += fmt::format("{:<11} {}\n", label, without_controls(value, ""));
}

void Report::add_problem(const Context& context, const Request& request) {
  line("target", context.target());
  line("problem", describe(request));
  json["target"] = context.target();
  json["problem"] = json_of(request);
}

void Report::add_device(const harness::Device& device, int threads) {
  line("device", device.name() + (device.is_gpu() ? "" : fmt::format(", threads {}", threads)));
  json["device"] = device.name();
  if (!device.is_gpu()) json["threads"] = threads;
}

void Report::add_counters(const Counters& counters) {
  line("kernels",
       fmt::format("{} compiled in {:.1f} ms, {} cached in {:.1f} ms", counters.compiled,
                   counters.compile_seconds * 1e3, counters.cached, counters.load_seconds * 1e3));
  json.update(Json::parse(to_json(counters)));
}

std::string to_flags(const Schedule& s) {
  std::vector<std::string> flags;
  for_each_field<Schedule>(
      [&]<class T, class Access>(const Field<Schedule, std::optional<T>, Access>& field) {
        const std::optional<T>& value = field.of(s);
        const std::string flag = flag_of("Schedule", field.name);
        if (!value) return;
        if constexpr (std::is_same_v<T, bool>) {
          flags.push_back(*value ? flag : "--no-" + flag.substr(2));
        } else if constexpr (std::is_same_v<T, Tile>) {
          flags.push_back(fmt::format("{} {}x{}x{}", flag, value->m, value->n, value->k));
        } else if constexpr (!std::is_same_v<T, Axis>) {
          flags.push_back(flag + ' ' +
                          (field.name == "cluster" ? cluster_shape(*value, s.cluster_axis)
                                                   : fmt::to_string(*value)));
        }
      });
  return fmt::to_string(fmt::join(flags, " "));
}

Json json_of(const Request& request) {
  return std::visit([](const auto& problem) { return problem_json(problem); }, request.problem);
}

Json json_of(const Schedule& schedule) { return Json::parse(to_json(schedule)); }

Json json_of(const Kernel& kernel) {
  Json json = Json::parse(to_json(kernel));
  // Each is a pair, even where its ends are one.
  json["serves"] = Json::array();
  for (const Range range : kernel.serves) json["serves"].push_back({range.min, range.max});
  return json;
}

Json json_of(const harness::Report& check) {
  const harness::Element& worst = check.worst;
  return {{"passed", check.ok()},
          {"checked", check.checked},
          {"wrong", check.wrong},
          {"relative_error", check.relative_error},
          {"worst",
           {{"product", worst.product},
            {"row", worst.row},
            {"column", worst.column},
            {"got", worst.got},
            {"want", worst.want},
            {"bound", worst.bound}}}};
}

std::string verdict(const harness::Report& check) {
  return fmt::format("{}: {} elements against FP64, relative error {:.2g}",
                     check.ok() ? "passed" : "FAILED", check.checked, check.relative_error);
}

const Kernel* kernel_for(const std::vector<Kernel>& plan, const harness::Setup& setup) {
  const std::int64_t m = setup.expected_m > 0 ? setup.expected_m : setup.m.value_or(0);
  const auto holds = [m](Range range) { return range.min <= m && m <= range.max; };
  for (const Kernel& kernel : plan) {
    if (kernel.name.empty() && std::ranges::any_of(kernel.serves, holds)) return &kernel;
  }
  return nullptr;
}

}  // namespace gemmsmith::cli
