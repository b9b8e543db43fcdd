#include "harness/quantizer_workload.h"

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>

#include "harness/image.h"
#include "util/math.h"

namespace gemmsmith::harness {
namespace {

// Near the largest f16, and far above it in the other types.
constexpr std::uint16_t kHuge = 0x7b7b;

std::int64_t rows_covered(Granularity granularity) {
  if (granularity == Granularity::tensor) return INT32_MAX;
  return granularity == Granularity::block_128x128 ? kScaleBlock : 1;
}

std::int64_t columns_covered(Granularity granularity) {
  const bool whole = granularity == Granularity::tensor || granularity == Granularity::row;
  return whole ? INT32_MAX : kScaleBlock;
}

}  // namespace

QuantizerWorkload::QuantizerWorkload(Device& device, const QuantizerProblem& p,
                                     const QuantizerSetup& setup)
    : device_(&device),
      problem_(p),
      m_(setup.m.value_or(p.m.max)),
      given_scale_(setup.scale),
      guard_bands_(setup.guard_bands) {
  const auto make = [&](Type type, std::int64_t rows, std::int64_t columns, const Layout& layout,
                        int misalign) {
    const Placement placement = place_matrix(type, rows, columns, layout, misalign, guard_bands_);
    return Operand{placement, device.allocate(placement.bytes())};
  };
  // With no elements there is no scale either.
  const std::int64_t scaled_rows = p.k > 0 ? m_ : 0;
  x_ = make(p.x, m_, p.k, p.x_layout, setup.misalign_x);
  q_ = make(p.q, m_, p.k, p.q_layout, setup.misalign_q);
  scale_ =
      make(f32, ceil_div(scaled_rows, rows_covered(p.granularity)),
           ceil_div(p.k, columns_covered(p.granularity)), p.scale_layout, setup.misalign_scale);

  image_.resize(x_.placement.bytes());
  poison(image_, kHuge);
  if (setup.x.empty()) {
    randomise(image_, x_.placement, Role::a, p.x, setup.seed);
  } else {
    unpack(image_, x_.placement, Role::a, setup.x);
  }
  device.upload(x_.buffer.get(), image_);
  reset();
}

QuantizerArgs QuantizerWorkload::args(const Quantizer& quantizer) {
  const auto bytes = static_cast<std::int64_t>(quantizer.workspace_bytes());
  if (bytes > 0 && (!workspace_ || workspace_->bytes() != bytes)) {
    workspace_.emplace(*device_, bytes, 4, guard_bands_);
  }
  if (bytes > 0) device_->fill(workspace_->data(), kHuge, bytes);
  return {m_, x_.address(), q_.address(), scale_.address(),
          bytes > 0 ? workspace_->data() : nullptr};
}

void QuantizerWorkload::reset() {
  poison_output(*device_, q_.buffer.get(), q_.placement);
  poison_output(*device_, scale_.buffer.get(), scale_.placement);
  if (problem_.given_scale && scale_.matrix().rows > 0) {
    device_->upload(scale_.address(), std::as_bytes(std::span(&given_scale_, 1)));
  }
}

Bytes QuantizerWorkload::download(const Operand& x) const {
  Bytes bytes(x.placement.bytes());
  device_->download(bytes, x.buffer.get());
  return bytes;
}

Bytes QuantizerWorkload::read(const Operand& x) const { return pack(download(x), x.placement); }

std::vector<float> QuantizerWorkload::x_row(std::int64_t row) const {
  std::vector<double> values(problem_.k);
  decode(problem_.x, image_.data() + x_.matrix().at(row, 0) * size_of(problem_.x), 1, values);
  return {values.begin(), values.end()};
}

std::int64_t QuantizerWorkload::scale_index(std::int64_t row, std::int64_t column) const {
  return row / rows_covered(problem_.granularity) * scale_.matrix().columns +
         column / columns_covered(problem_.granularity);
}

std::vector<float> QuantizerWorkload::expected_scales() const {
  if (problem_.given_scale) return {given_scale_};
  std::vector<float> scales(scale_.matrix().rows * scale_.matrix().columns);
  for (std::int64_t row = 0; row < m_; ++row) {
    for (std::int64_t column = 0; const float x : x_row(row)) {
      float& top = scales[scale_index(row, column++)];
      if (std::abs(x) > top || (std::isnan(x) && problem_.q == int8)) top = std::abs(x);
    }
  }
  for (float& scale : scales) {
    scale /= static_cast<float>(largest(problem_.q));
    if (scale < FLT_MIN) scale = FLT_MIN;
  }
  return scales;
}

template <class Row>
Report QuantizerWorkload::compare(const Operand& x, Row expected_row) const {
  const Type type = x.placement.type;
  const Matrix& matrix = x.matrix();
  Bytes result = download(x);
  Tally tally;
  for (std::int64_t row = 0; row < matrix.rows; ++row) {
    for (std::int64_t column = 0; const float value : expected_row(row)) {
      const std::byte* stored = &result[matrix.at(row, column) * size_of(type)];
      std::array<std::byte, 4> rounded{};
      encode(type, value, rounded.data());
      double want = decode(type, rounded.data());
      const double got = decode(type, stored);
      // The sign of a zero counts too.
      if (want == 0 && std::signbit(got) != std::signbit(want)) want = std::copysign(DBL_MIN, want);
      tally.add({0, row, column++, got, want, 0}, type, stored);
    }
    poison_row(result, x.placement, matrix, row, output_poison(type));
  }
  Report report = tally.report();
  count_strays(report, result, x.placement);
  return report;
}

Report QuantizerWorkload::check() const {
  const std::vector<float> scales = expected_scales();
  const std::int64_t blocks = scale_.matrix().columns;
  Report report = compare(
      scale_, [&](std::int64_t row) { return std::span(scales).subspan(row * blocks, blocks); });
  report.subject = "scale";
  if (!report.ok()) return report;

  report = compare(q_, [&](std::int64_t row) {
    std::vector<float> values = x_row(row);
    for (std::int64_t column = 0; float& x : values) x *= 1 / scales[scale_index(row, column++)];
    return values;
  });
  report.workspace_overrun = workspace_ && !workspace_->strays().empty();
  return report;
}

}  // namespace gemmsmith::harness
