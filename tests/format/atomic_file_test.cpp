#include "util/atomic_file.h"

#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>

#include "cache/fixture.h"
#include "format/manifest.h"
#include "format/tuning.h"

namespace gemmsmith::test {
namespace {

constexpr uid_t kOwner = 4001, kStranger = 4002;

void replace(const fs::path& path) {
  AtomicFile file(path);
  file.write(std::as_bytes(std::span(std::string_view("new"))));
  file.commit();
}

struct stat status_of(const fs::path& path) {
  struct stat status {};
  REQUIRE(stat(path.c_str(), &status) == 0);
  return status;
}

struct OldFile {
  OldFile() { write_text(file, "old"); }

  ScratchDirectory folder;
  fs::path file = folder.path() / "file";
};

TEST_CASE_METHOD(OldFile, "A write that is not committed leaves the old file, and nothing else") {
  AtomicFile(file).write(std::as_bytes(std::span("new")));
  CHECK(read_text(file) == "old");
  CHECK(count_files(folder.path()) == 1);
}

TEST_CASE_METHOD(OldFile, "A file that is replaced keeps its mode") {
  const auto mode = static_cast<fs::perms>(GENERATE(0600, 0640, 0444, 0666));
  fs::permissions(file, mode);
  replace(file);
  CHECK(read_text(file) == "new");
  CHECK(fs::status(file).permissions() == mode);
}

TEST_CASE_METHOD(OldFile, "A file that is replaced keeps its owners, or shuts out the new group") {
  if (chown(file.c_str(), kOwner, kOwner) != 0) skip("Only root can give a file away.");
  fs::permissions(file, static_cast<fs::perms>(0664));
  replace(file);
  CHECK((status_of(file).st_uid == kOwner && status_of(file).st_gid == kOwner));

  fs::permissions(folder.path(), fs::perms::all);
  REQUIRE(succeeded(start_process([&] {
    if (setgid(kStranger) != 0 || setuid(kStranger) != 0) return false;
    replace(file);
    return true;
  })));
  CHECK(status_of(file).st_gid == kStranger);
  CHECK(fs::status(file).permissions() == static_cast<fs::perms>(0644));
}

TEST_CASE_METHOD(OldFile, "A file that is replaced keeps its access list") {
  struct List {
    posix_acl_xattr_header header{POSIX_ACL_XATTR_VERSION};
    std::array<posix_acl_xattr_entry, 5> entries{{{ACL_USER_OBJ, ACL_READ | ACL_WRITE, 0},
                                                  {ACL_USER, ACL_READ, kStranger},
                                                  {ACL_GROUP_OBJ, 0, 0},
                                                  {ACL_MASK, ACL_READ, 0},
                                                  {ACL_OTHER, 0, 0}}};
  } list;
  constexpr const char* kName = "system.posix_acl_access";
  if (setxattr(file.c_str(), kName, &list, sizeof list, 0) != 0) skip("There are no access lists.");
  replace(file);
  list.entries = {};
  REQUIRE(getxattr(file.c_str(), kName, &list, sizeof list) == sizeof list);
  CHECK((list.entries[1].e_id == kStranger && list.entries[2].e_perm == 0));
}

TEST_CASE_METHOD(OldFile, "A link stays a link, whether or not its file exists") {
  const fs::path link = folder.path() / "link", target = GENERATE("file", "absent");
  fs::create_symlink(target, link);
  replace(link);
  CHECK(fs::is_symlink(link));
  CHECK(read_text(folder.path() / target) == "new");
}

TEST_CASE_METHOD(OldFile, "A path that the system cannot follow leads to no file") {
  fs::create_symlink("loop", folder.path() / "loop");
  for (const char* path : {"absent/../file", "file/", "file/.", "loop"}) {
    CHECK_ERROR(replace(folder.path() / path), Status::invalid_argument, "cannot write");
  }
  CHECK(read_text(file) == "old");
}

TEST_CASE("Recording and tuning keep a file's mode, and its neighbours") {
  const ScratchDirectory folder;
  const fs::path file = folder.path() / "deps", neighbour = folder.path() / "deps.lock";
  const std::string content = GENERATE("", "mine");
  write_text(neighbour, content);
  write_text(file, "");
  fs::permissions(file, fs::perms::owner_read | fs::perms::owner_write);
  const Problem problem{.m = 1, .n = 8, .k = 8};
  SECTION("a record") { record(file, {.problem = problem}); }
  SECTION("tuning") { add_tuning(file, {.problem = validate(problem), .winners = {{.m = 1}}}); }
  CHECK(fs::file_size(file) > 0);
  CHECK(fs::status(file).permissions() == (fs::perms::owner_read | fs::perms::owner_write));
  CHECK((fs::exists(neighbour) && read_text(neighbour) == content));
  CHECK(count_files(folder.path()) == 2);
}

}  // namespace
}  // namespace gemmsmith::test
