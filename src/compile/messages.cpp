#include "compile/messages.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>

#include "util/text.h"

namespace gemmsmith {
namespace {

auto printer(std::string_view label) {
  return [label](std::string_view text) {
    std::fputs(fmt::format("gemmsmith: {}{}\n", label, text).c_str(), stderr);
  };
}

}  // namespace

Messages::Messages(const ContextOptions& options, const CacheSettings& settings)
    : log_(options.log), warn_(options.warn) {
  // An operator who asks for messages may be unable to give the program a callback.
  if (!log_ && settings.print_log) log_ = printer("");
  if (!warn_ && (settings.print_log || settings.on_miss == OnMiss::warn)) {
    warn_ = printer("warning: ");
  }
}

void Messages::log(std::string_view text) { post(log_, text); }

void Messages::warn(std::string_view text) { post(warn_, text); }

void Messages::warn_once(const std::string& topic, std::string_view text) {
  std::unique_lock lock(mutex_);
  const bool is_first = topics_.insert(topic).second;
  lock.unlock();
  if (is_first) warn(text);
}

void Messages::post(const Callback& callback, std::string_view text) {
  if (!callback) return;
  const std::scoped_lock lock(mutex_);
  waiting_.emplace_back(&callback, without_controls(text));
}

std::shared_ptr<std::recursive_mutex> Messages::turn() {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(turn_owner_, getpid()) != getpid()) {
    turn_ = std::make_shared<std::recursive_mutex>();
  }
  return turn_;
}

void Messages::deliver() {
  const auto delivering = turn();
  const std::scoped_lock one_at_a_time(*delivering);
  std::unique_lock lock(mutex_);
  const auto batch = std::exchange(waiting_, {});
  lock.unlock();
  for (const auto& [callback, text] : batch) (*callback)(text);
}

}  // namespace gemmsmith
