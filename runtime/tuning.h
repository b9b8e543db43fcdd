// Measured winners, laid over a back end's own plans. A winner is the same problem compiled with a
// whole schedule, so it needs nothing of the target.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backend.h"
#include "cache/settings.h"
#include "compile/builder.h"
#include "format/tuning.h"

namespace gemmsmith {

class Tuning {
 public:
  /// Reads the files, once. Throws `Error` for one that is named and cannot be used.
  Tuning(const ContextOptions& options, Backend& backend, Builder& builder);

  /// `Backend`'s functions, with the winners in place.
  [[nodiscard]] std::unique_ptr<Launcher> compile(const Problem& problem,
                                                  const Options& options) const;
  [[nodiscard]] std::vector<Kernel> plan(const Problem& problem, const Options& options) const;
  [[nodiscard]] std::string emit(const Problem& problem, const Options& options) const;
  /// Those of the planner's own plan too, and of every model with this chip's multiprocessors. A
  /// cache then serves any of those, with the file or without it.
  [[nodiscard]] std::vector<Source> sources(const Problem& problem, const Options& options) const;

  /// Returns the file.
  [[nodiscard]] std::filesystem::path store(const Problem& problem, const Options& options,
                                            std::span<const Winner> winners) const;

 private:
  struct Choice {
    Range m;
    Options options;
  };

  void read(const std::filesystem::path& file);
  [[nodiscard]] std::vector<Choice> choices(const Problem& problem, const Options& options) const;
  [[nodiscard]] std::vector<Choice> choices(const Tuned& tuned, const Problem& problem) const;

  Backend& backend_;
  Builder& builder_;
  /// Empty if the files lie in the caches.
  std::filesystem::path named_;
  Location cache_;
  /// For this target and number of multiprocessors.
  std::vector<Tuned> entries_;
};

}  // namespace gemmsmith
