#define CATCH_CONFIG_RUNNER
#include "support/catch.h"

#include <iostream>

#include "support/scratch.h"

namespace gemmsmith::test {
namespace {

// What Catch2 3 returns when every test was skipped.
constexpr int kSkippedStatus = 4;

int skipped = 0;

}  // namespace

void skip(const std::string& reason) {
  ++skipped;
  std::cout << "SKIPPED: " << Catch::getResultCapture().getCurrentTestName() << ": " << reason
            << '\n';
  // Catch2 2 cannot skip, but this ends a test case without counting as a failure.
  throw Catch::TestFailureException{};
}

void check_error(const std::function<void()>& action, Status status,
                 std::initializer_list<std::string_view> parts) {
  try {
    action();
  } catch (const Error& error) {
    const std::string message = error.what();
    CAPTURE(message);
    CHECK(error.status() == status);
    for (const std::string_view part : parts) {
      CAPTURE(std::string(part));
      CHECK(message.find(part) != std::string::npos);
    }
    return;
  }
  FAIL_CHECK("no Error was thrown");
}

}  // namespace gemmsmith::test

int main(int argc, char** argv) {
  namespace test = gemmsmith::test;
  // Tests leave the user's own cache alone.
  const test::ScratchDirectory cache_home;
  const test::ScopedVariable variable("XDG_CACHE_HOME", cache_home.path());

  if (Catch::Session().run(argc, argv) != 0) return 1;
  if (test::skipped == 0) return 0;
  std::cout << test::skipped << " of these test cases did not pass but were SKIPPED.\n";
  return test::kSkippedStatus;
}
