#include <nlohmann/json.hpp>

#include "program.h"

namespace gemmsmith::cli {
namespace {

const std::string kRun = "run --target cpu --m 3 --n 5 --k 7 ";

TEST_CASE_METHOD(Program, "cache lists, verifies and prunes") {
  CHECK(json("cache ls")["caches"][0]["count"] == 0);
  CHECK(json("cache prune")["kept"] == 0);
  CHECK_FALSE(std::filesystem::exists(path("cache")));

  require_cpu();
  const auto compiled = json(kRun)["compiled"].get<int>();
  const nlohmann::json listed = json("cache ls")["caches"][0];
  CHECK(listed["count"] >= compiled);
  const nlohmann::json& entry = listed["entries"].at(0);
  CHECK(holds(run("cache ls").out, entry["name"].get<std::string>()));
  CHECK(run("cache verify").status == 0);

  test::write_text(entry["path"].get<std::string>(), "damaged");
  const Outcome verified = run("cache verify");
  CHECK(verified.status == 1);
  CHECK((holds(verified.out, entry["key"].get<std::string>()) && holds(verified.err, "prune")));
  CHECK(json("cache prune")["damaged"] == 1);
  CHECK(run("cache verify").status == 0);
  CHECK(json(kRun)["compiled"] == 1);
  CHECK(json("cache prune --cache-max-size 0")["evicted"] == listed["count"]);
}

TEST_CASE_METHOD(Program, "The flags of the cache reach the library") {
  require_cpu();
  const Outcome refused = run(kRun + "--on-miss fail");
  CHECK(refused.status == 1);
  CHECK(holds(refused.err, "m 3, n 5, k 7"));
  CHECK(holds(run(kRun + "--cache-dir image --verbose").err, "compiled"));

  const std::string layered = kRun + "--on-miss fail --cache-layer none --cache-layer image";
  CHECK(json(layered)["from_layers"] > 0);
  std::filesystem::permissions(path("image"), std::filesystem::perms::all);
  CHECK(holds(run(layered).err, "not trusted"));
  CHECK(run(layered + " --trust-cache").status == 0);
}

TEST_CASE_METHOD(Program, "Bad flags of the cache are refused") {
  refuses("cache", {"action"});
  refuses("cache clear", {"clear", "prune"});
  refuses("cache prune --cache-max-size big", {"--cache-max-size", "big", "500M"});
  refuses("info --on-miss never", {"--on-miss", "never", "fail"});
}

}  // namespace
}  // namespace gemmsmith::cli
