#include "cli/safetensors.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>
#include <nlohmann/json.hpp>

#include "util/atomic_file.h"
#include "util/fail.h"
#include "util/file.h"
#include "util/lfs.h"

namespace gemmsmith::cli {
namespace {

using nlohmann::json;
using Event = json::parse_event_t;

static_assert(std::endian::native == std::endian::little, "as the format is");

constexpr std::uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.
constexpr int kMaxValuesInEntry = 128;
constexpr std::string_view kMetadata = "__metadata__";

struct Dtype {
  std::string_view name;
  std::uint64_t size;
  std::optional<Type> type{};
};

constexpr auto kDtypes = std::to_array<Dtype>({{"F32", 4, f32},
                                               {"F32", 4, tf32},
                                               {"BF16", 2, bf16},
                                               {"F16", 2, f16},
                                               {"F8_E4M3", 1, e4m3},
                                               {"F8_E5M2", 1, e5m2},
                                               {"F8_E4M3FNUZ", 1, e4m3fnuz},
                                               {"I8", 1, int8},
                                               {"I32", 4, int32},
                                               {"I64", 8, int64},
                                               {"F64", 8},
                                               {"F8_E8M0", 1}});

const Dtype* find_dtype(std::string_view name) {
  const auto* found = std::ranges::find(kDtypes, name, &Dtype::name);
  return found == kDtypes.end() ? nullptr : found;
}

std::optional<Shape> sizes(const json& entry, const char* field) {
  const auto list = entry.find(field);
  const auto is_size = [](const json& x) {
    return x.is_number_unsigned() &&
           x.get<std::uint64_t>() <= std::numeric_limits<std::int64_t>::max();
  };
  if (list == entry.end() || !list->is_array() || !std::ranges::all_of(*list, is_size)) return {};
  return list->get<Shape>();
}

// Takes the header one entry at a time, so that a bad one is refused before the rest is parsed.
class HeaderReader {
 public:
  HeaderReader(std::span<const std::byte> data, std::string_view label)
      : data_(data), label_(label) {}

  Tensors read(std::string_view header) && {
    try {
      std::ignore = json::parse(header, [this](int depth, Event event, json& value) {
        return visit(depth, event, value);
      });
    } catch (const json::exception& error) {
      damaged(fmt::format("its header is not JSON ({:.200})", error.what()));
    }
    check_disjoint();
    return std::move(tensors_);
  }

 private:
  [[noreturn]] void damaged(std::string_view how) const {
    reject("{} is damaged: {}. Save or download it again.", label_, how);
  }

  [[noreturn]] void bad_entry(std::string_view how) const {
    damaged(fmt::format("tensor \"{:.200}\" {}", name_, how));
  }

  // Returns whether the parser should keep `value`.
  bool visit(int depth, Event event, const json& value) {
    if (depth == 0) return true;
    if (depth == 1 && event == Event::key) {
      name_ = value.get<std::string>();
      values_ = 0;
      return true;
    }
    if (depth > 3) bad_entry("is nested too deeply");
    if (name_ == kMetadata) return false;
    if (++values_ > kMaxValuesInEntry) bad_entry("has too many fields or dimensions");
    if (depth > 1 || event == Event::object_start) return true;
    add(value);
    return false;
  }

  void add(const json& entry) {
    const auto dtype = entry.find("dtype");
    const auto shape = sizes(entry, "shape");
    const auto offsets = sizes(entry, "data_offsets");
    if (dtype == entry.end() || !dtype->is_string()) bad_entry("has no dtype");
    if (!shape) bad_entry("has no shape made of whole numbers from 0 up");
    if (!offsets || offsets->size() != 2 || offsets->front() > offsets->back()) {
      bad_entry("has no data_offsets of the form [begin, end]");
    }
    const auto begin = static_cast<std::size_t>(offsets->front());
    const auto end = static_cast<std::size_t>(offsets->back());
    if (end > data_.size()) {
      damaged(fmt::format("it is truncated, with {} bytes of data where \"{:.200}\" ends at {}",
                          data_.size(), name_, end));
    }
    Tensor tensor{dtype->get<std::string>(), *shape, data_.subspan(begin, end - begin)};
    check_size(tensor);
    if (!tensors_.emplace(name_, std::move(tensor)).second) bad_entry("is listed twice");
  }

  // A checkpoint may hold types that no operand can have. They stand in nobody's way.
  void check_size(const Tensor& tensor) const {
    const Dtype* dtype = find_dtype(tensor.dtype);
    if (dtype == nullptr) return;
    std::uint64_t bytes = dtype->size;
    for (const std::int64_t size : tensor.shape) {
      if (__builtin_mul_overflow(bytes, size, &bytes)) {
        bad_entry(fmt::format("has shape {}, whose size overflows", to_string(tensor.shape)));
      }
    }
    if (bytes != tensor.bytes.size()) {
      bad_entry(fmt::format("is {} {}, which takes {} bytes, but its data_offsets span {}",
                            tensor.dtype, to_string(tensor.shape), bytes, tensor.bytes.size()));
    }
  }

  void check_disjoint() const {
    std::vector<const Tensors::value_type*> order;
    for (const auto& entry : tensors_) {
      if (!entry.second.bytes.empty()) order.push_back(&entry);
    }
    std::ranges::sort(order, {}, [](const auto* entry) { return entry->second.bytes.data(); });
    const auto clash = std::ranges::adjacent_find(order, [](const auto* first, const auto* next) {
      return first->second.bytes.end() > next->second.bytes.begin();
    });
    if (clash != order.end()) {
      damaged(fmt::format(R"(tensors "{:.200}" and "{:.200}" overlap)", clash[0]->first,
                          clash[1]->first));
    }
  }

  std::span<const std::byte> data_;
  std::string_view label_;
  Tensors tensors_;
  std::string name_;
  int values_ = 0;
};

}  // namespace

std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

std::optional<Type> type_of(std::string_view dtype) {
  const Dtype* found = find_dtype(dtype);
  return found != nullptr ? found->type : std::nullopt;
}

std::string dtype_of(Type type) {
  return std::string(std::ranges::find(kDtypes, std::optional(type), &Dtype::type)->name);
}

Tensors parse_safetensors(std::span<const std::byte> file, std::string_view label) {
  reject_lfs_pointer(label, {reinterpret_cast<const char*>(file.data()), file.size()});
  std::uint64_t length = 0;
  if (file.size() <= sizeof length) {
    reject("{} is truncated, or is not a safetensors file: it has only {} bytes.", label,
           file.size());
  }
  std::memcpy(&length, file.data(), sizeof length);
  const auto rest = file.subspan(sizeof length);
  if (rest.front() != std::byte{'{'}) {
    reject(
        "{} is not a safetensors file: no JSON header starts at byte 8. Convert it with the "
        "safetensors package.",
        label);
  }
  if (length > kMaxHeaderBytes) {
    reject("{} is damaged: it claims a header of {} bytes, and safetensors allows {}.", label,
           length, kMaxHeaderBytes);
  }
  if (length > rest.size()) {
    reject("{} is truncated: it has {} of its header's {} bytes. Save or download it again.", label,
           rest.size(), length);
  }
  return HeaderReader(rest.subspan(length), label)
      .read({reinterpret_cast<const char*>(rest.data()), length});
}

Tensors read_safetensors(const std::filesystem::path& path) {
  // A pipe would block the reader.
  std::error_code error;
  if (exists(path, error) && !is_regular_file(path, error)) {
    reject("{} is a folder, a pipe or a device. Name a regular file.", path.string());
  }
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  error = last_error();
  if (descriptor < 0) reject("cannot open {}: {}.", path.string(), error.message());
  const auto size = static_cast<std::size_t>(lseek(descriptor, 0, SEEK_END));
  void* data = size > 0 ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : nullptr;
  error = last_error();
  close(descriptor);
  if (data == MAP_FAILED) reject("cannot read {}: {}.", path.string(), error.message());
  const std::shared_ptr<void> file(data, [size](void* mapping) { munmap(mapping, size); });

  Tensors tensors = parse_safetensors({static_cast<const std::byte*>(data), size}, path.string());
  for (auto& [name, tensor] : tensors) tensor.owner = file;
  return tensors;
}

void write_safetensors(const std::filesystem::path& path, const Tensors& tensors) {
  json entries = json::object();
  std::size_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    const std::size_t end = offset + tensor.bytes.size();
    entries[name] = {
        {"dtype", tensor.dtype}, {"shape", tensor.shape}, {"data_offsets", {offset, end}}};
    offset = end;
  }
  // Padded with spaces, so that readers which map the file find the data aligned.
  std::string header = entries.dump();
  header.resize((header.size() + 7) / 8 * 8, ' ');
  const std::uint64_t length = header.size();

  AtomicFile file(path);
  file.write(std::as_bytes(std::span(&length, 1)));
  file.write(std::as_bytes(std::span(header)));
  for (const auto& [name, tensor] : tensors) file.write(tensor.bytes);
  file.commit();
}

}  // namespace gemmsmith::cli
