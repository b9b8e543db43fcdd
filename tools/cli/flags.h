// The command line, parsed.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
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

/// The operations that flags can describe.
enum class Kind { gemm, conv, quantizer, norm, moe };

/// A tensor that a flag gives as FILE[:TENSOR].
struct TensorFile {
  /// Such as "scale_a" and "--scale-a".
  std::string tensor{}, flag{}, argument{};
  /// It is one of the epilogue's operands.
  bool named = false;
};

/// Those of `precompile` and `tune`.
struct DeployFlags {
  std::optional<std::filesystem::path> model{}, write_manifest{};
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

  Kind kind = Kind::gemm;
  /// What the flags of a problem's fields say, by flag. A switch says "1" or "0". `fields_of` and
  /// `value_of` read them, once the kind is known.
  std::map<std::string, std::string> texts{};
  std::vector<GroupSize> group_sizes{};
  std::vector<TensorFile> files{};
  /// By the name of one of the epilogue's operands.
  std::map<std::string, Type> operand_dtypes{};
  std::uint64_t seed = 1;

  std::optional<std::filesystem::path> manifest{};
  std::optional<std::string> entry{};
  DeployFlags deploy{};

  std::optional<std::filesystem::path> out{};
  bool check = false;

  std::optional<int> sweep{};
  bool host = false, all_forms = false;

  /// "ls", "verify" or "prune".
  std::string cache_action{};
};

/// Throws `Error` for bad input. Returns nothing once it has answered --help or --version.
std::optional<Flags> parse_flags(int argc, const char* const* argv);

}  // namespace gemmsmith::cli
