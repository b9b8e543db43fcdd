#include "harness/placement.h"

#include <algorithm>
#include <utility>

#include "util/math.h"

namespace gemmsmith::harness {
namespace {

constexpr std::int64_t kAlignmentBytes = 256;
// The least that a guard band holds.
constexpr std::int64_t kGuardBytes = 4096;

std::int64_t band_of(const Setup& setup, Type type) {
  return setup.guard_bands ? kGuardBytes / size_of(type) : 0;
}

std::int64_t misalign_of(const Setup& setup, Slot slot) {
  return setup.misalign.contains(slot) ? setup.misalign.at(slot) : 0;
}

// It has its guard bands, and nothing between them yet.
Placement start(const Setup& setup, Slot slot, Type type) {
  const std::int64_t origin = band_of(setup, type) + misalign_of(setup, slot);
  return {.type = type, .origin = origin, .size = origin + band_of(setup, type)};
}

void fit_size(Placement& placement, const Setup& setup) {
  for (const Matrix& matrix : placement.matrices) {
    // Some of a row past the last falls in the band, whichever of its columns are touched.
    const std::int64_t spare_row = setup.guard_bands ? matrix.stored_length() : 0;
    placement.size =
        std::max(placement.size, matrix.end() + spare_row + band_of(setup, placement.type));
  }
}

}  // namespace

Matrix make_matrix(std::int64_t rows, std::int64_t columns, bool transposed, std::int64_t stride) {
  return {rows, columns, transposed, std::max(stride, transposed ? rows : columns)};
}

Placement place_strided(const Setup& setup, Slot slot, Type type, std::int64_t rows,
                        std::int64_t columns, const Layout& layout, std::int64_t batch,
                        std::int64_t inner_batch) {
  Matrix matrix = make_matrix(rows, columns, layout.transposed, layout.stride);
  const std::int64_t whole = matrix.stored_rows() * matrix.stride;
  const std::int64_t inner_stride = inner_batch > 1 ? layout.inner_stride.value_or(whole) : 0;
  const std::int64_t inners = inner_stride != 0 ? inner_batch : 1;
  const std::int64_t batch_stride =
      layout.batch_stride.value_or(std::max(inners * inner_stride, whole));
  const std::int64_t outers = batch_stride != 0 ? std::max<std::int64_t>(batch, 1) : 1;

  Placement placement = start(setup, slot, type);
  placement.inner_batch = std::max<std::int64_t>(inner_batch, 1);
  placement.inner_step = inners > 1 ? 1 : 0;
  placement.batch_step = outers > 1 ? inners : 0;
  placement.dimensions = {{outers, batch_stride},
                          {inners, inner_stride},
                          {rows, matrix.row_step()},
                          {columns, matrix.column_step()}};
  for (std::int64_t i = 0; i < outers * inners; ++i) {
    matrix.offset = placement.origin + i / inners * batch_stride + i % inners * inner_stride;
    placement.matrices.push_back(matrix);
  }
  fit_size(placement, setup);
  return placement;
}

Placement place_apart(const Setup& setup, Slot slot, Type type, std::vector<Matrix> matrices) {
  std::int64_t next = band_of(setup, type);
  for (std::int64_t i = std::ssize(matrices) - 1; i >= 0; --i) {
    matrices[i].offset = next + (i % 2 == 0 ? misalign_of(setup, slot) : 0);
    next =
        round_up(matrices[i].end() + (setup.guard_bands ? 1 : 0), kAlignmentBytes / size_of(type));
  }
  Placement placement = start(setup, slot, type);
  placement.matrices = std::move(matrices);
  placement.batch_step = 1;
  fit_size(placement, setup);
  return placement;
}

Placement place_dense(const Setup& setup, Slot slot, Type type,
                      const std::vector<std::int64_t>& shape) {
  Placement placement = start(setup, slot, type);
  std::int64_t elements = 1;
  for (std::size_t i = shape.size(); i-- > 0; elements *= shape[i]) {
    placement.dimensions.push_back({shape[i], elements});
  }
  const auto [rows, columns] = placement.dimensions.back();
  placement.matrices = {{rows, columns, false, columns, placement.origin}};
  placement.size += elements;
  return placement;
}

}  // namespace gemmsmith::harness
