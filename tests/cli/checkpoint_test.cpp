#include <fmt/format.h>

#include "program.h"
#include "util/json.h"

namespace gemmsmith::cli {
namespace {

namespace fs = std::filesystem;

// As in Hugging Face's cache, where each file of a snapshot is a link to a folder above it.
struct Snapshot : Program {
  Snapshot() {
    for (const char* folder : {"blobs", "model"}) fs::create_directory(path(folder));
    save("blobs/1", {{"a", tensor(bf16, {1, 2}, {1, 2})}});
    save("blobs/2", {{"b", tensor(bf16, {2, 2}, {3, 4, 5, 6})}});
    write_index(
        R"("a": "1.safetensors", "b": "2.safetensors", "c": "3.safetensors", "d": "1.safetensors")");
    fs::create_symlink("../blobs/1", path("model/1.safetensors"));
    fs::create_symlink("../blobs/2", path("model/2.safetensors"));
    fs::create_symlink("../blobs/index", path("model/model.safetensors.index.json"));
  }

  void write_index(std::string_view members) const {
    test::write_text(path("blobs/index"),
                     fmt::format(R"({{"metadata": {{}}, "weight_map": {{{}}}}})", members));
  }
};

TEST_CASE_METHOD(Snapshot, "an index, or its folder, leads to a tensor's shard") {
  CHECK(result("--a model:a --b model/model.safetensors.index.json:b", {1, 2}) ==
        std::vector<double>{11, 17});
  refuses("run --m 1 --b model", {"holds 4 tensors"});
  refuses("run --m 1 --b model:bb", {"no tensor \"bb\"", "are:\n  b"});
  refuses("run --m 1 --b model:c", {"model/3.safetensors, which is not there"});
  refuses("run --m 1 --b model:d", {"model/1.safetensors, which lacks it"});
  for (const std::string file : {"blobs/1", "blobs/2", "blobs/index"}) {
    refuses("run --m 1 --b model:b --out " + file, {"--out would replace"});
  }
}

TEST_CASE_METHOD(Snapshot, "a folder with no index needs a lone safetensors file") {
  fs::remove(path("model/model.safetensors.index.json"));
  refuses("run --m 1 --b model:b", {"holds 2 files", "such as model/1.safetensors"});
  fs::remove(path("model/1.safetensors"));
  CHECK(run("explain --target sm_90a --m 1 --b model").status == 0);
  refuses("run --m 1 --b blobs:b", {"neither a safetensors file nor an index"});
}

TEST_CASE_METHOD(Snapshot, "an index names no file outside its folder") {
  for (const std::string& shard :
       {path("blobs/2").string(), std::string("../blobs/2"), std::string("x/../../blobs/2"),
        std::string(), std::string("2.safetensors\0", 14)}) {
    write_index("\"b\": " + json_string(shard));
    refuses("run --m 1 --b model:b", {"weight_map.b is", "within the index's folder"});
  }
  test::write_text(path("config.json"), "{}");
  refuses("run --m 1 --b config.json:b", {"weight_map"});
}

TEST_CASE_METHOD(Snapshot, "a Git LFS pointer is named, whichever file it stands for") {
  for (const char* file : {"blobs/2", "config.json", "pointer"}) {
    test::write_text(path(file),
                     "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n");
  }
  for (const char* arguments :
       {"run --m 1 --b model:b", "run --m 1 --b pointer", "run --m 1 --b config.json:b",
        "precompile --model .", "precompile --manifest pointer", "info --tuning pointer"}) {
    refuses(arguments, {"is a Git LFS pointer", "git lfs pull"});
  }
}

}  // namespace
}  // namespace gemmsmith::cli
