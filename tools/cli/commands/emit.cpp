#include "cli/command.h"
#include "cli/job.h"
#include "cli/report.h"

namespace gemmsmith::cli {

void emit_command(const Flags& flags, Report& report) {
  const Job job = make_job(flags);
  const Context context(flags.context);
  const std::vector<Emitted> sources = context.emit_operation(job.request);
  report.add_problem(context, job.request);
  report.text.clear();
  const char* comment = context.target() == "cpu" ? ";" : "//";
  for (const auto& [name, text] : sources) {
    if (sources.size() > 1) report.text += fmt::format("{} ======== {} ========\n", comment, name);
    report.text += text;
    if (!name.empty()) report.json["sources"].push_back({{"name", name}, {"source", text}});
  }
  if (sources.size() == 1) report.json["source"] = report.text;
}

}  // namespace gemmsmith::cli
