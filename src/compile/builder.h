// Turns sources into binaries: from the cache where it can, else by compiling on all cores.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "cache/quota.h"
#include "compile/source.h"
#include "gemmsmith/context.h"

namespace gemmsmith {

/// Safe to use from many threads at once.
class Builder {
 public:
  /// While it lives, what this thread builds is said to be for `problem`. The back ends between a
  /// context and its builder divide a problem into others that the user would not recognise.
  class Purpose {
   public:
    explicit Purpose(std::string problem);
    Purpose(const Purpose&) = delete;
    Purpose& operator=(const Purpose&) = delete;
    ~Purpose();

   private:
    std::string problem_;
    const std::string* outer_;
  };

  explicit Builder(const ContextOptions& options);
  ~Builder();

  /// One binary for each source, in order. `compiler` compiles only on a miss.
  std::vector<Binary> build(std::span<const Source> sources, const Compiler& compiler);

  /// Puts what `build` gave into the writable directory, and makes room for it.
  [[nodiscard]] Fault store(const Source& source, const Binary& binary);
  [[nodiscard]] const CacheSettings& settings() const;
  [[nodiscard]] Quota& quota();

  /// Passes on the first warning on each `topic`. The caller holds no lock.
  void warn_once(const std::string& topic, std::string_view text);

  [[nodiscard]] Counters counters() const;
  /// Where the cache and each layer is, and whether it can be used.
  [[nodiscard]] std::vector<Component> cache_components() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace gemmsmith
