#include "cli/command.h"
#include "cli/report.h"

namespace gemmsmith::cli {

void info_command(const Flags& flags, Report& report) {
  const Context context(flags.context);
  report.line("gemmsmith", version());
  report.line("target", context.target());
  report.json["gemmsmith"] = version();
  report.json["target"] = context.target();
  for (const auto& [name, found, detail] : context.components()) {
    report.line(name, found ? detail : "not available: " + detail);
    report.json["components"].push_back({{"name", name}, {"found", found}, {"detail", detail}});
  }
}

}  // namespace gemmsmith::cli
