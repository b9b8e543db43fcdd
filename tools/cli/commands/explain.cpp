#include <fmt/ranges.h>

#include "cli/command.h"
#include "cli/job.h"
#include "cli/report.h"

namespace gemmsmith::cli {
namespace {

std::string served(const Kernel& kernel) {
  if (kernel.serves.empty()) return "pointers that are not aligned";
  std::vector<std::string> ranges;
  ranges.reserve(kernel.serves.size());
  for (const Range range : kernel.serves) ranges.push_back(to_string(range));
  return fmt::format("m {}", fmt::join(ranges, ", "));
}

std::string resources(const Kernel& kernel, std::string_view target) {
  std::string text = fmt::format("{} thread{}", kernel.threads, kernel.threads == 1 ? "" : "s");
  if (kernel.registers > 0) text += fmt::format(", {} registers", kernel.registers);
  const char* memory = target == "cpu" ? "scratch memory a thread" : "shared memory";
  if (kernel.shared_bytes > 0) text += fmt::format(", {} B of {}", kernel.shared_bytes, memory);
  return text;
}

}  // namespace

void explain_command(const Flags& flags, Report& report) {
  const Job job = make_job(flags);
  const Context context(flags.context);
  const std::vector<Kernel> plan = context.plan_operation(job.request);
  report.add_problem(context, job.request);
  report.json["kernels"] = Json::array();
  for (const Kernel& kernel : plan) {
    report.json["kernels"].push_back(json_of(kernel));
    report.text += '\n';
    if (!kernel.name.empty()) report.line("kernel", kernel.name);
    if (kernel.schedule != Schedule{}) {
      report.line("kernel for", served(kernel));
      report.line("schedule", to_flags(kernel.schedule));
    }
    if (kernel.threads > 0) report.line("resources", resources(kernel, context.target()));
    if (kernel.estimated_us > 0)
      report.line("estimate", fmt::format("{:.1f} us", kernel.estimated_us));
    report.line("why", kernel.reason);
  }
}

}  // namespace gemmsmith::cli
