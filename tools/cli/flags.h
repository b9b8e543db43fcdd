// The command line, parsed.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cli/targets.h"
#include "gemmsmith/context.h"
#include "model/model.h"

namespace gemmsmith::cli {

struct Command;

/// One entry of --group-sizes. Only `Form::groups` has an n and a k for each.
struct GroupSize {
  std::int64_t m = 0;
  std::optional<std::int64_t> n{}, k{};
};

struct ConvFlags {
  /// One of these flags is given, so the problem is a convolution.
  bool chosen = false;
  /// The fields that only a flag can give, as in `Flags`.
  ConvProblem problem{};
  std::optional<std::int64_t> in_channels{}, out_channels{};
  std::optional<std::vector<std::int64_t>> size{}, kernel{};
  std::optional<std::string> x{}, weight{}, dy{};
  bool all_forms = false;
};

/// Those of `precompile` and `tune`.
struct DeployFlags {
  std::optional<std::filesystem::path> model{}, manifest{}, write_manifest{};
  /// The fields that no flag of a problem gives.
  model::Serving serving{};
  PrecompileOptions precompile{};
  float budget = 60;
  int candidates = 12;
};

struct Flags {
  const Command* command = nullptr;
  bool json = false, verbose = false;
  std::vector<std::string> target_names{}, chips{};
  /// What those two amount to. Only `precompile` has more than one, and `context` has the first.
  std::vector<Target> targets{};
  ContextOptions context{};
  Options options{};

  /// The fields that only a flag can give. Those below it may come from a file instead.
  /// Its operands are the names to which flags give a layout.
  Problem problem{};
  std::vector<std::int64_t> m{};
  std::optional<std::int64_t> max_m{}, n{}, k{}, batch{}, max_batch{}, inner_batch{};
  std::optional<Type> dtype{}, b_dtype{}, out_dtype{}, bias_dtype{};
  std::optional<Scaling> scaling{};
  std::optional<float> beta{};
  std::optional<Form> form{};
  std::vector<GroupSize> group_sizes{};

  /// Each is FILE[:TENSOR].
  std::optional<std::string> a{}, b{}, c{}, scale_a{}, scale_b{}, scale_d{}, bias{};
  /// Each has the name of one of the epilogue's operands.
  std::vector<std::pair<std::string, std::string>> operands{};
  std::vector<std::pair<std::string, Type>> operand_dtypes{};
  std::uint64_t seed = 1;

  ConvFlags conv{};
  DeployFlags deploy{};

  std::optional<std::filesystem::path> out{};
  bool check = false;

  std::optional<int> sweep{};
  bool host = false;

  /// "ls", "verify" or "prune".
  std::string cache_action{};
};

/// Throws `Error` for bad input. Returns nothing once it has answered --help or --version.
std::optional<Flags> parse_flags(int argc, const char* const* argv);

}  // namespace gemmsmith::cli
