#include "cli/command.h"
#include "cli/job.h"
#include "cli/report.h"

namespace gemmsmith::cli {

void emit_command(const Flags& flags, Report& report) {
  const Job job = make_job(flags);
  const Context context(flags.context);
  const std::string source = context.emit(job.problem, flags.options);
  report.add_problem(context, job.problem);
  report.json["source"] = source;
  report.text = source;
}

}  // namespace gemmsmith::cli
