#include "harness/conv_reference.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "harness/conv.h"

namespace gemmsmith::harness {
namespace {

using Index = ConvReference::Index;
using Box = std::array<std::int64_t, 4>;

// One factor of each term. With no data, it is 1.
struct Walk {
  const std::byte* data = nullptr;
  std::int64_t first = 0;
  Box steps{};
};

struct Total {
  double terms = 0, sum = 0, magnitude = 0;

  void add(const Total& part, std::int64_t times = 1) {
    terms += part.terms * static_cast<double>(times);
    sum += part.sum * static_cast<double>(times);
    magnitude += part.magnitude * static_cast<double>(times);
  }
  // No partial sum, in any order, exceeds that of all the terms of one sign.
  [[nodiscard]] double reach() const { return (magnitude + std::abs(sum)) / 2; }
};

std::int64_t dot(const auto& a, const auto& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), std::int64_t{0});
}

// Walks the box in runs along its longest side.
Total sum_over(Type type, Box box, Walk a, Walk b) {
  constexpr std::int64_t kRun = 64;
  const auto longest = std::ranges::max_element(box) - box.begin();
  for (Box* order : {&box, &a.steps, &b.steps}) std::swap((*order)[longest], order->back());

  const std::int64_t size = size_of(type);
  std::array<double, kRun> left{}, right{};
  right.fill(1);
  Total total;
  const auto add_run = [&](const Box& at) {
    const std::int64_t count = std::min(kRun, box[3] - at[3]);
    const auto read = [&](const Walk& walk, double* values) {
      const std::byte* first = walk.data + (walk.first + dot(at, walk.steps)) * size;
      decode(type, first, walk.steps[3], std::span(values, count));
    };
    read(a, left.data());
    if (b.data != nullptr) read(b, right.data());
    for (std::int64_t i = 0; i < count; ++i) {
      total.add({1, left[i] * right[i], std::abs(left[i] * right[i])});
    }
  };
  for (std::int64_t i = 0; i < box[0] * box[1] * box[2]; ++i) {
    for (std::int64_t first = 0; first < box[3]; first += kRun) {
      add_run({i / box[2] / box[1], i / box[2] % box[1], i % box[2], first});
    }
  }
  return total;
}

// The steps along one of a tensor's first two indices, and along its spatial ones.
Box along(int axis, const Index& steps) { return {steps[axis], steps[2], steps[3], steps[4]}; }

}  // namespace

// An element is the sum over a box of the products of two walks.
struct ConvReference::Terms {
  Box box{};
  Walk a{}, b{};
};

ConvReference::ConvReference(const Workload& workload, Slot result)
    : workload_(workload),
      problem_(workload.problem<ConvProblem>()),
      batch_(workload.setup().batch.value()),
      role_(result),
      result_(tensor(result)),
      x_(tensor(ConvRole::x)),
      weight_(tensor(ConvRole::weight)),
      bias_(tensor(ConvRole::bias)),
      dy_(tensor(ConvRole::dy)) {}

ConvReference::Tensor ConvReference::tensor(Slot role) const {
  const ConvProblem& p = problem_;
  const bool is_weight = role == ConvRole::weight || role == ConvRole::dweight;
  std::vector<std::int64_t> shape = shape_of(p, role, batch_);
  const bool channels_last =
      (is_weight ? p.weight_channels_last : p.channels_last) && shape.size() > 1;
  shape.resize(5, 1);
  Tensor t;
  std::ranges::copy(shape, t.sizes.begin());
  std::exclusive_scan(shape.rbegin(), shape.rend(), t.steps.rbegin(), std::int64_t{1},
                      std::multiplies{});
  if (channels_last) {
    const auto channel = std::ssize(p.size) + 1;
    for (Index* x : {&t.sizes, &t.steps}) {
      std::rotate(x->begin() + 1, x->begin() + channel, x->begin() + channel + 1);
    }
  }
  if (workload_.has(role) && !workload_.image(role).empty()) {
    t.data = workload_.image(role).data() + workload_.placement(role).origin * size_of(p.type);
  }
  return t;
}

Index ConvReference::index(std::int64_t offset) const {
  Index index{};
  for (std::size_t i = 0; i < index.size(); ++i) {
    index[i] = offset / result_.steps[i] % result_.sizes[i];
  }
  return index;
}

// result[n, o, p] = the sum over i and k of source[n, i, p * kernel + k] * weight[o, i, k].
ConvReference::Terms ConvReference::gathered(const Tensor& source, const Index& index) const {
  Index corner{index[0] % workload_.setup().period, 0};
  for (int axis = 2; axis < 5; ++axis) corner[axis] = index[axis] * weight_.sizes[axis];
  return {along(1, weight_.sizes),
          {source.data, dot(corner, source.steps), along(1, source.steps)},
          {weight_.data, index[1] * weight_.steps[0], along(1, weight_.steps)}};
}

// result[n, o, p * kernel + k] = the sum over i of source[n, i, p] * weight[i, o, k].
ConvReference::Terms ConvReference::spread(const Tensor& source, const Index& index) const {
  Index patch{index[0] % workload_.setup().period, 0}, tap{0, index[1]};
  for (int axis = 2; axis < 5; ++axis) {
    patch[axis] = index[axis] / weight_.sizes[axis];
    tap[axis] = index[axis] % weight_.sizes[axis];
    if (patch[axis] == source.sizes[axis]) return {};
  }
  return {{source.sizes[1], 1, 1, 1},
          {source.data, dot(patch, source.steps), {source.steps[1]}},
          {weight_.data, dot(tap, weight_.steps), {weight_.steps[0]}}};
}

// result[i, j, k] = the sum over n and p of small[n, i, p] * large[n, j, p * kernel + k].
ConvReference::Terms ConvReference::weight_gradient(const Index& index) const {
  const bool transposed = problem_.transposed;
  const Tensor &small = transposed ? x_ : dy_, &large = transposed ? dy_ : x_;
  Index corner = index, strides = large.steps;
  corner[0] = 0;
  for (int axis = 2; axis < 5; ++axis) strides[axis] *= weight_.sizes[axis];
  return {along(0, small.sizes),
          {small.data, index[0] * small.steps[1], along(0, small.steps)},
          {large.data, dot(corner, large.steps), along(0, strides)}};
}

ConvReference::Terms ConvReference::bias_gradient(const Index& index) const {
  return {along(0, dy_.sizes), {dy_.data, index[0] * dy_.steps[1], along(0, dy_.steps)}};
}

ConvReference::Terms ConvReference::terms(const Index& index) const {
  const bool transposed = problem_.transposed;
  switch (role_) {
    case ConvRole::y:
      return transposed ? spread(x_, index) : gathered(x_, index);
    case ConvRole::dx:
      return transposed ? gathered(dy_, index) : spread(dy_, index);
    case ConvRole::dweight:
      return weight_gradient(index);
    default:
      return bias_gradient(index);
  }
}

std::int64_t ConvReference::cost() const {
  if (batch_ == 0) return 0;
  Box box = terms({}).box;
  if (role_ == ConvRole::dweight || role_ == ConvRole::dbias) box[0] = workload_.setup().period;
  return box[0] * box[1] * box[2] * box[3];
}

Estimate ConvReference::at(const Index& index) const {
  const Type type = problem_.type;
  const std::int64_t batch = batch_, period = workload_.setup().period;
  const bool over_batch = role_ == ConvRole::dweight || role_ == ConvRole::dbias;
  if (batch == 0) return {};

  Terms t = terms(index);
  Total total;
  if (over_batch) {
    t.box[0] = period;
    total.add(sum_over(type, t.box, t.a, t.b), batch / period);
    t.box[0] = batch % period;
  }
  total.add(sum_over(type, t.box, t.a, t.b));
  if (role_ == ConvRole::y && bias_.data != nullptr) {
    const double bias = decode(type, bias_.data + index[1] * size_of(type));
    total.add({1, bias, std::abs(bias)});
  }
  if (total.terms == 0) return {};

  // Each addition loses less than the last bit of a partial sum, and sixteen more steps cover
  // adding up splits. TF32 truncates both factors to 10 bits of mantissa.
  double error = (total.terms + 16) * 0x1p-23 * total.reach();
  if (type == tf32) error += 2 * 0x1p-10 * total.magnitude;
  if (over_batch && workload_.setup().whole_numbers.value() && total.reach() < 0x1p24) error = 0;
  return {total.sum, error + spacing(type, std::abs(total.sum) + error) / 2};
}

}  // namespace gemmsmith::harness
