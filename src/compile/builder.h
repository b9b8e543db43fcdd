// Turns sources into binaries: from the cache where it can, else by compiling on all cores.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "compile/source.h"
#include "gemmsmith/context.h"

namespace gemmsmith {

/// Safe to use from many threads at once.
class Builder {
 public:
  explicit Builder(const ContextOptions& options);
  ~Builder();

  /// One binary for each source, in order. `compiler` is called only on a miss.
  std::vector<Binary> build(std::span<const Source> sources, const Compiler& compiler);

  [[nodiscard]] Counters counters() const;
  /// Where the cache is, and whether it can be written.
  [[nodiscard]] Component cache_component() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace gemmsmith
