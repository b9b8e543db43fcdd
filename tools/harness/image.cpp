#include "harness/image.h"

#include <algorithm>
#include <cstring>

#include "util/fail.h"
#include "util/math.h"
#include "util/parallel.h"

namespace gemmsmith::harness {
namespace {

// Enough work to be worth a thread.
constexpr std::int64_t kGrainBytes = 1 << 22;

template <class Image>
auto stored_row(Image& image, const Placement& placement, const Matrix& matrix, std::int64_t row) {
  const std::int64_t size = size_of(placement.type);
  const std::int64_t length = matrix.stored_length();
  const std::int64_t first = length > 0 ? matrix.offset + row * matrix.stride : 0;
  return std::span(image).subspan(first * size, length * size);
}

template <class Image, class Visit>
void each_stored_row(Image& image, const Placement& placement, Visit visit) {
  for (const Matrix& matrix : placement.matrices) {
    for (std::int64_t row = 0; row < matrix.stored_rows(); ++row) {
      visit(stored_row(image, placement, matrix, row));
    }
  }
}

std::size_t packed_bytes(const Placement& placement) {
  std::size_t elements = 0;
  for (const Matrix& matrix : placement.matrices) elements += matrix.rows * matrix.columns;
  return elements * size_of(placement.type);
}

}  // namespace

std::uint16_t input_poison(Type type) { return type == int8 || type == e4m3fnuz ? 0x8080 : 0xffff; }

void poison(std::span<std::byte> bytes, std::uint16_t pattern) {
  const std::size_t even = bytes.size() & ~std::size_t{1};
  for (std::size_t i = 0; i < even; i += 2) std::memcpy(&bytes[i], &pattern, 2);
  if (even < bytes.size()) bytes.back() = static_cast<std::byte>(pattern);
}

void poison_row(Bytes& image, const Placement& placement, const Matrix& matrix, std::int64_t row,
                std::uint16_t pattern) {
  if (!matrix.transposed) return poison(stored_row(image, placement, matrix, row), pattern);
  const std::int64_t size = size_of(placement.type);
  for (std::int64_t column = 0; column < matrix.columns; ++column) {
    poison(std::span(image).subspan(matrix.at(row, column) * size, size), pattern);
  }
}

void poison_output(Device& device, std::byte* buffer, const Placement& placement) {
  const std::uint16_t pattern = output_poison(placement.type);
  const std::size_t even = placement.bytes() & ~std::size_t{1};
  device.fill(buffer, pattern, even);
  if (even < placement.bytes())
    device.upload(buffer + even, Bytes{static_cast<std::byte>(pattern)});
}

void count_strays(Report& report, const Bytes& image, const Placement& placement) {
  constexpr std::int64_t kChunk = 1 << 20;
  const std::int64_t size = size_of(placement.type), chunks = ceil_div(placement.size, kChunk);
  const auto untouched = [&](std::int64_t first, std::int64_t end) {
    return is_poison(&image[first * size], (end - first) * size, output_poison(placement.type));
  };
  const auto end_of = [&](std::int64_t chunk) {
    return std::min((chunk + 1) * kChunk, placement.size);
  };
  std::vector<char> dirty(chunks);
  run_in_parallel(chunks, [&](std::int64_t chunk) {
    dirty[chunk] = untouched(chunk * kChunk, end_of(chunk)) ? 0 : 1;
  });
  for (std::int64_t chunk = 0; chunk < chunks; ++chunk) {
    for (std::int64_t i = chunk * kChunk; dirty[chunk] != 0 && i < end_of(chunk); ++i) {
      if (!untouched(i, i + 1) && report.strays++ == 0) report.first_stray = i - placement.origin;
    }
  }
}

void count_strays_in_bands(Report& report, Device& device, const std::byte* buffer,
                           const Placement& placement, std::uint16_t pattern) {
  const std::int64_t size = size_of(placement.type);
  const auto search = [&](std::int64_t first, std::int64_t end) {
    Bytes band((end - first) * size);
    device.download(band, buffer + first * size);
    for (std::int64_t i = first; i < end; ++i) {
      const bool untouched = is_poison(&band[(i - first) * size], size, pattern);
      if (!untouched && report.strays++ == 0) report.first_stray = i - placement.origin;
    }
  };
  search(0, placement.origin);
  search(placement.of(0).end(), placement.size);
}

void randomise(Bytes& image, const Placement& placement, Slot slot, std::uint64_t seed,
               const Draw& draw) {
  std::int64_t most_rows = 0;
  for (const Matrix& x : placement.matrices) most_rows = std::max(most_rows, x.stored_rows());
  const auto fill_row = [&](std::int64_t task) {
    const std::int64_t index = task / most_rows, row = task % most_rows;
    const Matrix& matrix = placement.matrices[index];
    if (row >= matrix.stored_rows()) return;
    draw(stored_row(image, placement, matrix, row), row_random(seed, slot, index, row));
  };
  const std::int64_t tasks = most_rows * std::ssize(placement.matrices);
  run_in_parallel(tasks, fill_row, ceil_div(tasks, std::ssize(image) / kGrainBytes + 1));
}

void unpack(Bytes& image, const Placement& placement, std::string_view tensor,
            std::span<const std::byte> values) {
  if (const std::size_t bytes = packed_bytes(placement); values.size() != bytes) {
    const int size = size_of(placement.type);
    reject("{} has {} elements of {}, but the problem takes {}.", tensor, values.size() / size,
           name(placement.type), bytes / size);
  }
  each_stored_row(image, placement, [&](std::span<std::byte> row) {
    std::ranges::copy(values.first(row.size()), row.begin());
    values = values.subspan(row.size());
  });
}

Bytes pack(const Bytes& image, const Placement& placement) {
  Bytes values(packed_bytes(placement));
  auto next = values.begin();
  each_stored_row(image, placement,
                  [&](std::span<const std::byte> row) { next = std::ranges::copy(row, next).out; });
  return values;
}

}  // namespace gemmsmith::harness
