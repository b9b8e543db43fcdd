// The commands. Each is one file in commands/.
#pragma once

#include <array>

#include "cli/flags.h"

namespace gemmsmith::cli {

struct Report;

/// The flags of a command, besides those that all share. All but the first two take a problem.
enum class Takes {
  nothing,
  cache_action,
  problem,
  run_flags,
  bench_flags,
  precompile_flags,
  tune_flags
};

struct Command {
  const char* name;
  const char* summary;
  Takes takes;
  void (*run)(const Flags& flags, Report& report);
};

/// Throws `Error` if --out or --write-manifest cannot be written, or is an input by any name, so
/// that this is found before the work is done. A record and a tuning file need no such care: they
/// are read first, and left alone if they hold anything else.
void require_safe_outputs(const Flags& flags);

void info_command(const Flags& flags, Report& report);
void cache_command(const Flags& flags, Report& report);
void explain_command(const Flags& flags, Report& report);
void emit_command(const Flags& flags, Report& report);
void run_command(const Flags& flags, Report& report);
void bench_command(const Flags& flags, Report& report);
void precompile_command(const Flags& flags, Report& report);
void tune_command(const Flags& flags, Report& report);

inline constexpr auto kCommands = std::to_array<Command>({
    {"info", "Show the devices, compilers and cache found, and why not", Takes::nothing,
     info_command},
    {"explain", "Show the chosen schedule, its resources, and why", Takes::problem,
     explain_command},
    {"emit", "Print the source of each kernel", Takes::problem, emit_command},
    {"run", "Compile and launch; with --check, compare with a reference", Takes::run_flags,
     run_command},
    {"bench", "Time it beside the vendor's library", Takes::bench_flags, bench_command},
    {"precompile", "Fill the cache for a problem, a model or a manifest, with no GPU",
     Takes::precompile_flags, precompile_command},
    {"tune", "Time the planner's best schedules, and store those that win", Takes::tune_flags,
     tune_command},
    {"cache", "List, verify or prune the cached kernels", Takes::cache_action, cache_command},
});

}  // namespace gemmsmith::cli
