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
#include "util/text.h"

namespace gemmsmith::cli {
namespace {

constexpr int kSuccess = 0, kFailure = 1, kBadInput = 2;
// Raised when a field of the JSON is removed or changes its meaning.
constexpr int kJsonVersion = 1;

// All that the program prints leaves through here, but for its help and its progress.
void print(std::FILE* stream, std::string_view text) {
  std::fputs(without_controls(text).c_str(), stream);
}

void tell(std::string_view text) { print(stderr, fmt::format("gemmsmith: {}\n", text)); }

void execute(int argc, const char* const* argv, Report& report) {
  std::optional<Flags> flags = parse_flags(argc, argv);
  if (!flags) return;
  flags->context.warn = [](std::string_view text) { tell(fmt::format("warning: {}", text)); };
  if (flags->verbose) flags->context.log = tell;
  report.json["command"] = flags->command->name;
  require_safe_outputs(*flags);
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
  const bool as_json = std::ranges::count(std::span(argv, argc), "--json", lower_case) > 0;
  if (as_json && report.json.size() > 1) {
    // Escapes keep a name whole for the program that reads it.
    report.text =
        report.json.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + '\n';
  }
  print(stdout, report.text);
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    status = failed(report, "cannot write to standard output.", kFailure);
  }
  if (status != kSuccess) tell(report.json["error"].get<std::string>());
  return status;
}

}  // namespace
}  // namespace gemmsmith::cli

int main(int argc, char** argv) { return gemmsmith::cli::run_program(argc, argv); }
