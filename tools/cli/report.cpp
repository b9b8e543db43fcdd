#include "cli/report.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <utility>

#include "util/text.h"

namespace gemmsmith::cli {
namespace {

template <class T>
struct Field {
  std::string_view key, flag;
  std::optional<T> Schedule::*member;
};

constexpr auto kCounts = std::to_array<Field<int>>(
    {{"stages", "stages", &Schedule::stages}, {"split_k", "split-k", &Schedule::split_k}});

constexpr auto kSwitches =
    std::to_array<Field<bool>>({{"tma", "tma", &Schedule::tma},
                                {"persistent", "persistent", &Schedule::persistent},
                                {"swap", "swap", &Schedule::swap},
                                {"device_maps", "device-maps", &Schedule::device_maps}});

std::string cluster_shape(int blocks, std::optional<Axis> axis) {
  if (blocks == 1 || !axis) return fmt::to_string(blocks);
  return axis == Axis::m ? fmt::format("{}x1", blocks) : fmt::format("1x{}", blocks);
}

}  // namespace

void Report::line(std::string_view label, std::string_view value) {
  text += fmt::format("{:<11} {}\n", label, without_controls(value, ""));
}

void Report::add_problem(const Context& context, const Problem& p) {
  line("target", context.target());
  line("problem", describe(p));
  json["target"] = context.target();
  json["problem"] = to_json(p);
}

void Report::add_problem(const Context& context, const ConvProblem& p) {
  line("target", context.target());
  line("problem", describe(p));
  json["target"] = context.target();
  json["problem"] = to_json(p);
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
  json["compiled"] = counters.compiled;
  json["cached"] = counters.cached;
  json["compile_seconds"] = counters.compile_seconds;
  json["load_seconds"] = counters.load_seconds;
  json["from_layers"] = counters.from_layers;
  json["missed"] = counters.missed;
  json["unusable"] = counters.unusable;
  json["evicted"] = counters.evicted;
  json["unstored"] = counters.unstored;
}

std::string to_flags(const Schedule& s) {
  std::vector<std::string> flags;
  if (s.tile) flags.push_back(fmt::format("--tile {}x{}x{}", s.tile->m, s.tile->n, s.tile->k));
  if (s.cluster) flags.push_back("--cluster " + cluster_shape(*s.cluster, s.cluster_axis));
  for (const auto& field : kCounts) {
    if (const auto n = s.*field.member) flags.push_back(fmt::format("--{} {}", field.flag, *n));
  }
  for (const auto& field : kSwitches) {
    if (const auto on = s.*field.member) {
      flags.push_back(fmt::format("--{}{}", *on ? "" : "no-", field.flag));
    }
  }
  return fmt::to_string(fmt::join(flags, " "));
}

Json to_json(const Problem& p) {
  Json json{{"m", p.m.max},
            {"n", p.n},
            {"k", p.k},
            {"dtype", name(p.a)},
            {"b_dtype", name(p.b.value_or(p.a))},
            {"out_dtype", name(p.d.value_or(p.a))},
            {"scaling", name(p.scaling)},
            {"form", name(p.form)},
            {"batch", p.batch.max},
            {"inner_batch", p.inner_batch}};
  if (!p.epilogue.empty()) json["epilogue"] = p.epilogue;
  for (const NamedOperand& x : p.operands) json["operands"][x.name] = name(x.type);
  if (p.gating != Gating::none) json["gating"] = name(p.gating);
  if (p.d_scaling != Granularity::none) json["out_scaling"] = name(p.d_scaling);
  if (p.bias) json["bias_dtype"] = name(*p.bias);
  return json;
}

Json to_json(const ConvProblem& p) {
  return {
      {"batch", p.batch.max},  {"in_channels", p.in_channels}, {"out_channels", p.out_channels},
      {"size", p.size},        {"kernel", p.kernel},           {"output_size", output_size(p)},
      {"dtype", name(p.type)}, {"transposed", p.transposed},   {"channels_last", p.channels_last},
      {"bias", p.bias},        {"gradients", p.gradients}};
}

Json to_json(const Schedule& s) {
  Json json = Json::object();
  if (s.tile) json["tile"] = {s.tile->m, s.tile->n, s.tile->k};
  if (s.cluster) json["cluster"] = *s.cluster;
  if (s.cluster_axis) json["cluster_axis"] = s.cluster_axis == Axis::m ? "m" : "n";
  const auto add_set = [&](const auto& fields) {
    for (const auto& field : fields) {
      if (const auto value = s.*field.member) json[std::string(field.key)] = *value;
    }
  };
  add_set(kCounts);
  add_set(kSwitches);
  return json;
}

Json to_json(const Kernel& kernel) {
  Json serves = Json::array();
  for (const Range range : kernel.serves) serves.push_back({range.min, range.max});
  return {{"schedule", to_json(kernel.schedule)},
          {"serves", std::move(serves)},
          {"threads", kernel.threads},
          {"registers", kernel.registers},
          {"shared_bytes", kernel.shared_bytes},
          {"estimated_us", kernel.estimated_us},
          {"reason", kernel.reason}};
}

Json to_json(const harness::Report& check) {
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
    if (std::ranges::any_of(kernel.serves, holds)) return &kernel;
  }
  return nullptr;
}

}  // namespace gemmsmith::cli
