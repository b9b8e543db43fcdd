#include "util/shared_library.h"

#include "support/catch.h"
#include "support/scratch.h"

namespace gemmsmith {
namespace {

TEST_CASE("A library that does not load is blamed before those that are absent") {
  const test::ScratchDirectory scratch;
  const std::string absent = scratch.path() / "absent.so", broken = scratch.path() / "broken.so";
  test::write_text(broken, "no library");
  CHECK_ERROR(SharedLibrary({absent}, "Install it."), Status::unavailable, absent, "Install it.");
  CHECK_ERROR(SharedLibrary({absent, broken, absent}, "Install it."), Status::unavailable, broken);
}

}  // namespace
}  // namespace gemmsmith
