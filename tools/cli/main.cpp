#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <exception>
#include <new>
#include <span>
#include <string_view>

#include "cli/command.h"
#include "cli/report.h"
#include "gemmsmith/error.h"

namespace gemmsmith::cli {
namespace {

constexpr int kSuccess = 0, kFailure = 1, kBadInput = 2;
// Raised when a field of the JSON is removed or changes its meaning.
constexpr int kJsonVersion = 1;

void execute(int argc, const char* const* argv, Report& report) {
  std::optional<Flags> flags = parse_flags(argc, argv);
  if (!flags) return;
  flags->context.warn = [](std::string_view text) {
    fmt::print(stderr, "gemmsmith: warning: {}\n", text);
  };
  if (flags->verbose) {
    flags->context.log = [](std::string_view text) { fmt::print(stderr, "gemmsmith: {}\n", text); };
  }
  report.json["command"] = flags->command->name;
  flags->command->run(*flags, report);
}

int failed(Report& report, std::string_view message, int status) {
  report.json["error"] = message;
  return status;
}

int exit_status(int argc, const char* const* argv, Report& report) {
  try {
    execute(argc, argv, report);
    return kSuccess;
  } catch (const Error& error) {
    const bool bad_input =
        error.status() == Status::invalid_argument || error.status() == Status::unsupported;
    return failed(report, error.what(), bad_input ? kBadInput : kFailure);
  } catch (const std::bad_alloc&) {
    return failed(report, "out of memory. Use a smaller problem.", kFailure);
  } catch (const std::exception& error) {
    return failed(report, error.what(), kFailure);
  }
}

// What a command reported before it failed is printed too.
int run_program(int argc, const char* const* argv) {
  Report report{.json = {{"version", kJsonVersion}}};
  int status = exit_status(argc, argv, report);

  // Not taken from the flags, since an error in those is reported as JSON as well.
  const bool as_json = std::ranges::count(std::span(argv, argc), std::string_view("--json")) > 0;
  if (as_json && report.json.size() > 1) {
    report.text = report.json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
  }
  std::fwrite(report.text.data(), 1, report.text.size(), stdout);
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    status = failed(report, "cannot write to standard output.", kFailure);
  }
  if (status != kSuccess) {
    fmt::print(stderr, "gemmsmith: {}\n", report.json["error"].get<std::string>());
  }
  return status;
}

}  // namespace
}  // namespace gemmsmith::cli

int main(int argc, char** argv) { return gemmsmith::cli::run_program(argc, argv); }
