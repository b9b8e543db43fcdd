// Warnings and log lines on their way to the host program.
#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cache/settings.h"
#include "gemmsmith/context.h"
#include "util/fork.h"

namespace gemmsmith {

/// Messages wait here until a thread that holds no lock delivers them, since a callback may use
/// the context. Safe to use from many threads at once.
class Messages {
 public:
  Messages(const ContextOptions& options, const CacheSettings& settings);

  [[nodiscard]] bool logs() const { return static_cast<bool>(log_); }
  void log(std::string_view text);
  void warn(std::string_view text);
  /// Only the first warning on each `topic` is passed on.
  void warn_once(const std::string& topic, std::string_view text);
  void deliver();

 private:
  using Callback = std::function<void(std::string_view)>;
  void post(const Callback& callback, std::string_view text);
  /// Makes callbacks run one at a time. A fork cannot wait for one, so each process has its own.
  std::shared_ptr<std::recursive_mutex> turn();

  Callback log_, warn_;
  /// Guards the members below it.
  Mutex mutex_;
  std::shared_ptr<std::recursive_mutex> turn_;
  pid_t turn_owner_ = 0;
  std::vector<std::pair<const Callback*, std::string>> waiting_;
  std::set<std::string> topics_;
};

}  // namespace gemmsmith
