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

  void read_named();
  void keep(const std::vector<Tuned>& all);
  [[nodiscard]] bool is_of_this_model(const Tuned& tuned) const;
  /// Those whose winners are right under `options`. The most alike in their own come first.
  [[nodiscard]] std::vector<const Tuned*> entries_for(const Problem& problem,
                                                      const Options& options) const;
  /// In order of M. Each M goes to the first entry that has a winner for it.
  [[nodiscard]] std::vector<Choice> choices(const Problem& problem, const Options& options) const;
  /// A winner gives only its schedule: what was promised when it was timed may not hold now.
  [[nodiscard]] std::vector<Choice> choices(const Tuned& tuned, const Problem& problem,
                                            const Options& options) const;

  Backend& backend_;
  Builder& builder_;
  /// Empty if the files lie in the caches.
  std::filesystem::path named_;
  Location cache_;
  /// For this target and number of multiprocessors.
  std::vector<Tuned> entries_;
};

}  // namespace gemmsmith
