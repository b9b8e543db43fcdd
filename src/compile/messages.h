// Warnings and log lines on their way to the host program.
#pragma once

#include <functional>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cache/settings.h"
#include "gemmsmith/context.h"

namespace gemmsmith {

/// Messages wait here until a thread that holds no lock delivers them, since a callback may use
/// the context. Safe to use from many threads at once.
class Messages {
 public:
  Messages(const ContextOptions& options, const CacheSettings& settings);

  [[nodiscard]] bool logs() const { return static_cast<bool>(log_); }
  void log(std::string text);
  void warn(std::string text);
  /// Only the first warning on each `topic` is passed on.
  void warn_once(const std::string& topic, std::string text);
  void deliver();

 private:
  using Callback = std::function<void(std::string_view)>;
  void post(const Callback& callback, std::string text);

  Callback log_, warn_;
  /// Callbacks run one at a time.
  std::recursive_mutex delivering_;
  /// Guards the members below it.
  std::mutex mutex_;
  std::vector<std::pair<const Callback*, std::string>> waiting_;
  std::set<std::string> topics_;
};

}  // namespace gemmsmith
