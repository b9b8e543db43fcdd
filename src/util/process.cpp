#include "util/process.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>

#include "util/fail.h"

namespace gemmsmith {
namespace {

std::string error_text(int code) { return std::generic_category().message(code); }

// Unlike a pipe, it never fills up, and raises no SIGPIPE when the program dies.
class MemoryFile {
 public:
  MemoryFile() : descriptor_(memfd_create("gemmsmith", MFD_CLOEXEC)) { check(descriptor_); }
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile() { close(descriptor_); }

  [[nodiscard]] int descriptor() const { return descriptor_; }

  void write(std::string_view bytes) const {
    for (off_t at = 0; at < std::ssize(bytes);) {
      at += check(pwrite(descriptor_, bytes.data() + at, bytes.size() - at, at));
    }
  }

  [[nodiscard]] std::string read() const {
    std::string bytes(check(lseek(descriptor_, 0, SEEK_END)), '\0');
    for (off_t at = 0; at < std::ssize(bytes);) {
      at += check(pread(descriptor_, bytes.data() + at, bytes.size() - at, at));
    }
    return bytes;
  }

 private:
  static ssize_t check(ssize_t result) {
    if (result >= 0) return result;
    fail(Status::runtime_failed, "A file in memory could not be used: {}.", error_text(errno));
  }

  int descriptor_;
};

std::string wait_for(pid_t child) {
  int status = 0;
  // A host that ignores SIGCHLD leaves no status to collect. The output then has to tell.
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (WIFSIGNALED(status)) return fmt::format("signal {}", WTERMSIG(status));
  return WEXITSTATUS(status) == 0 ? "" : fmt::format("exit status {}", WEXITSTATUS(status));
}

// The child may need a lock that another thread held at the fork, so an alarm bounds its life.
// No other signal reaches it, since the host's handlers are not meant for it.
[[noreturn]] void answer_and_exit(const std::function<std::string()>& question,
                                  const MemoryFile& answer) {
  constexpr unsigned kPatienceSeconds = 30;
  sigset_t others;
  sigfillset(&others);
  sigdelset(&others, SIGALRM);
  pthread_sigmask(SIG_SETMASK, &others, nullptr);
  std::signal(SIGALRM, SIG_DFL);
  alarm(kPatienceSeconds);
  try {
    answer.write(question());
  } catch (const std::exception&) {
    _exit(1);
  }
  _exit(0);
}

}  // namespace

Outcome run_program(const std::vector<std::string>& arguments, std::string_view input) {
  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (const std::string& argument : arguments) argv.push_back(const_cast<char*>(argument.c_str()));
  argv.push_back(nullptr);

  const std::array<MemoryFile, 3> streams;
  streams[STDIN_FILENO].write(input);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int i = 0; i < std::ssize(streams); ++i) {
    posix_spawn_file_actions_adddup2(&actions, streams.at(i).descriptor(), i);
  }
  pid_t child = 0;
  const int error = posix_spawnp(&child, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  return {.failure = error != 0 ? error_text(error) : wait_for(child),
          .output = streams[STDOUT_FILENO].read(),
          .errors = streams[STDERR_FILENO].read()};
}

std::optional<std::string> ask_child(const std::function<std::string()>& question) {
  const MemoryFile answer;
  const pid_t child = fork();
  if (child == 0) answer_and_exit(question, answer);
  if (child < 0 || !wait_for(child).empty()) return std::nullopt;
  std::string text = answer.read();
  return text.empty() ? std::nullopt : std::optional(std::move(text));
}

}  // namespace gemmsmith
