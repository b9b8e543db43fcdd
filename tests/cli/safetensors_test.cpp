#include "cli/safetensors.h"

#include <algorithm>
#include <cstring>

#include "cli/input.h"
#include "harness/random.h"
#include "program.h"

namespace gemmsmith::cli {
namespace {

namespace fs = std::filesystem;
constexpr Status kBadInput = Status::invalid_argument;

std::string file_of(const std::string& header, std::size_t data_bytes, std::uint64_t length = 0) {
  std::string file(sizeof length, '\0');
  if (length == 0) length = header.size();
  std::memcpy(file.data(), &length, sizeof length);
  return file + header + std::string(data_bytes, '\1');
}

Tensors parse(std::string_view file) {
  return parse_safetensors(std::as_bytes(std::span(file)), "w.safetensors");
}

std::string entry(const std::string& shape, const std::string& offsets) {
  return R"({"dtype":"F32","shape":)" + shape + R"(,"data_offsets":)" + offsets + "}";
}

Tensors parse_one(const std::string& value) { return parse(file_of(R"({"x":)" + value + "}", 8)); }

Tensors random_tensors(harness::Random& random) {
  Tensors tensors;
  for (std::int64_t i = random.between(1, 5); i > 0; --i) {
    Shape shape(random.between(0, 3));
    for (std::int64_t& size : shape) size = random.between(0, 5);
    const Type type = random.pick({f32, bf16, f16, e4m3, e5m2, e4m3fnuz, int8, int32});
    std::vector<double> values(tensor(type, shape).bytes.size() / size_of(type));
    for (double& value : values) value = static_cast<double>(random.between(-8, 8));
    const std::string stem = random.pick({"w", "layer.0:kernel", "gewicht \"ä\""});
    tensors[stem + std::to_string(i)] = tensor(type, shape, values);
  }
  return tensors;
}

TEST_CASE("safetensors: metadata, padding, any order and foreign types are read") {
  const std::string file = file_of(
      R"({"z":{"data_offsets":[0,4],"shape":[],"dtype":"F32"},"__metadata__":{"format":"pt"},)"
      R"("packed":{"dtype":"F4","shape":[2],"data_offsets":[4,5]},)"
      R"("a":{"dtype":"BF16","shape":[2,3],"data_offsets":[5,17]}}   )",
      17);
  const Tensors tensors = parse(file);
  REQUIRE(tensors.size() == 3);
  CHECK(tensors.at("z").shape.empty());
  CHECK(tensors.at("a").shape == Shape{2, 3});
  CHECK(tensors.at("a").bytes.size() == 12);
  CHECK(static_cast<const void*>(tensors.at("a").bytes.data()) == &file[file.size() - 12]);
  CHECK_FALSE(type_of(tensors.at("packed").dtype));
}

TEST_CASE("safetensors: a malformed file is refused with its fault") {
  CHECK_ERROR(parse(""), kBadInput, "w.safetensors", "0 bytes");
  CHECK_ERROR(parse("<!DOCTYPE html>"), kBadInput, "not a safetensors");
  CHECK_ERROR(parse(file_of("{}", 0, UINT64_MAX)), kBadInput, "header of 18446744073709551615");
  CHECK_ERROR(parse(file_of("{}", 0, 64)), kBadInput, "truncated", "2 of its header's 64");
  CHECK_ERROR(parse(file_of(R"({"x":)", 8)), kBadInput, "not JSON");
  CHECK_ERROR(parse_one("3"), kBadInput, "\"x\" has no dtype");
  CHECK_ERROR(parse_one(entry(std::string(1 << 20, '['), "")), kBadInput, "nested too deeply");
  CHECK_ERROR(parse_one(entry("[3]", "[0,12]")), kBadInput, "truncated", "8 bytes", "ends at 12");
  CHECK_ERROR(parse_one(entry("[3]", "[0,8]")), kBadInput, "takes 12 bytes", "span 8");
  CHECK_ERROR(parse_one(entry("[-2]", "[0,8]")), kBadInput, "no shape");
  CHECK_ERROR(parse_one(entry("[2.0]", "[0,8]")), kBadInput, "no shape");
  CHECK_ERROR(parse_one(entry("[2]", "[8,0]")), kBadInput, "no data_offsets");
  CHECK_ERROR(parse_one(entry("[4611686018427387906]", "[0,8]")), kBadInput, "overflows");
  const std::string first = entry("[2]", "[0,8]"), second = entry("[1]", "[4,8]");
  CHECK_ERROR(parse_one(first + R"(,"y":)" + second), kBadInput, R"("x" and "y" overlap)");
  CHECK_ERROR(parse_one(first + R"(,"x":)" + second), kBadInput, "listed twice");
}

TEST_CASE("safetensors: what is written is read back, and no prefix of it is") {
  const test::ScratchDirectory folder;
  const fs::path path = folder.path() / "w";
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    CAPTURE(seed);
    harness::Random random{seed};
    const Tensors written = random_tensors(random);
    write_safetensors(path, written);
    const Tensors read = read_safetensors(path);
    REQUIRE(read.size() == written.size());
    for (const auto& [name, want] : written) {
      const Tensor& got = read.at(name);
      CHECK((got.dtype == want.dtype && got.shape == want.shape));
      CHECK(std::ranges::equal(got.bytes, want.bytes));
    }
    const std::string file = test::read_text(path);
    for (std::size_t size = 0; size < file.size(); ++size) {
      CHECK_ERROR(parse(std::string_view(file).substr(0, size)), kBadInput, "truncated");
    }
  }
}

TEST_CASE("safetensors: a corrupted header never yields bytes outside the file") {
  const test::ScratchDirectory folder;
  harness::Random random{7};
  write_safetensors(folder.path() / "w", random_tensors(random));
  const std::string intact = test::read_text(folder.path() / "w");
  int accepted = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    std::string file = intact;
    file[random.between(0, std::ssize(file) - 1)] =
        random.pick({'0', '9', '-', '[', '}', '"', '\xff'});
    const auto whole = std::as_bytes(std::span(file));
    try {
      for (const auto& [name, found] : parse(file)) {
        REQUIRE((found.bytes.data() >= whole.data() && found.bytes.end() <= whole.end()));
      }
      ++accepted;
    } catch (const Error& error) {
      REQUIRE(error.status() == kBadInput);
    }
  }
  CHECK((accepted > 0 && accepted < 3000));
}

TEST_CASE("FILE:TENSOR allows colons in both, and suggests names") {
  const test::ScratchDirectory folder;
  const std::string one = folder.path() / "12:30.st", many = folder.path() / "a:b.st";
  write_safetensors(one, {{"only", tensor(f32, {2})}});
  Tensors layers{{"dense/kernel:0", tensor(f32, {3})}, {"mlp.up_proj.weight", tensor(f32, {4})}};
  for (int i = 0; i < 9; ++i) layers["attention." + std::to_string(i)] = tensor(f32, {1});
  write_safetensors(many, layers);

  CHECK(open_input("--a", one).tensor.shape == Shape{2});
  CHECK(open_input("--a", one + ":only").tensor.shape == Shape{2});
  CHECK(open_input("--a", many + ":dense/kernel:0").tensor.shape == Shape{3});
  CHECK_ERROR(open_input("--a", many), kBadInput, "--a", "11 tensors", "attention.0");
  CHECK_ERROR(open_input("--a", many + ":up_prj"), kBadInput, "are:\n  mlp.up_proj.weight");
  CHECK_ERROR(open_input("--a", one + "x:only"), kBadInput, "no such file");
  CHECK_ERROR(open_input("--a", folder.path().string()), kBadInput, "folder");
}

}  // namespace
}  // namespace gemmsmith::cli
