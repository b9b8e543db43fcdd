#include "ops/pack/tensors.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/validate.h"
#include "util/fail.h"

namespace gemmsmith::packer {
namespace {

constexpr std::size_t kMostTensors = 64, kMostDimensions = 4;

// gpt-oss has no dot in "gate_up_proj_blocks".
std::string role_of(const std::string& name) {
  for (const char* role : {"blocks", "scales", "bias"}) {
    if (name.ends_with(fmt::format("_{}", role))) return role;
  }
  return name.substr(name.rfind('.') + 1);
}

void validate_shape(const StoredTensor& x) {
  if (x.shape.size() > kMostDimensions) {
    reject("{:.200} has {} dimensions. No tensor of a layer has more than {}.", x.name,
           x.shape.size(), kMostDimensions);
  }
  double elements = 1;
  for (const std::int64_t size : x.shape) {
    elements *= static_cast<double>(size);
    if (size < 1 || size > kMaxSize / 8 || elements > static_cast<double>(kMaxSpan) / 16) {
      reject("{}. Each size must be from 1 to {}, and their product at most {}.", describe(x),
             kMaxSize / 8, kMaxSpan / 16);
    }
  }
}

}  // namespace

std::string describe(const StoredTensor& x) {
  return fmt::format("{:.200} is {:.20} {}", x.name, x.dtype, x.shape);
}

int require_type(const StoredTensor& x, Names dtypes) {
  if (std::ranges::count(dtypes, x.dtype) == 0) {
    reject("{}. Expected {}.", describe(x), fmt::join(dtypes, " or "));
  }
  return x.dtype.ends_with("32") ? 4 : x.dtype.ends_with("16") ? 2 : 1;
}

Tensors::Tensors(std::span<const StoredTensor> tensors) {
  if (tensors.size() > kMostTensors) {
    reject("a layer has {} tensors. Pass only its own, and not the whole file's.", tensors.size());
  }
  for (const StoredTensor& x : tensors) {
    validate_shape(x);
    if (const auto [other, fresh] = untaken_.emplace(role_of(x.name), &x); !fresh) {
      reject("a layer has both {:.200} and {:.200}. Pass each layer's tensors apart.",
             other->second->name, x.name);
    }
    all_names_ += fmt::format("{}{:.200}", all_names_.empty() ? "" : ", ", x.name);
  }
}

const StoredTensor* Tensors::take(Names names) {
  for (const std::string_view name : names) {
    if (const auto found = untaken_.find(name); found != untaken_.end()) {
      return untaken_.extract(found).mapped();
    }
  }
  return nullptr;
}

const StoredTensor& Tensors::need(Names names) {
  if (const StoredTensor* x = take(names)) return *x;
  reject("a layer has the tensors [{}]. Expected {} among them.", all_names_,
         fmt::join(names, " or "));
}

// What is passed over belongs to activations or to the KV cache, or repeats the shape.
void Tensors::finish() {
  while (take({"input_scale", "input_global_scale", "input_zero_point", "output_scale", "q_scale",
               "k_scale", "v_scale", "weight_shape"}) != nullptr) {
  }
  if (const StoredTensor* bias = take({"bias"})) {
    reject("{}, which is no part of packed weights. Pass it to the product.", describe(*bias));
  }
  if (untaken_.empty()) return;
  fail(Status::unsupported,
       "{}, which gemmsmith does not apply to this format. Leave it out only if it has no effect.",
       describe(*untaken_.begin()->second));
}

Shape Tensors::matrix_of(const StoredTensor& codes, std::size_t rank) {
  const Shape& shape = codes.shape;
  if (shape.size() != rank && shape.size() != rank + 1) {
    reject("{}. Expected {} dimensions, or {} for experts.", describe(codes), rank, rank + 1);
  }
  experts_ = shape.size() > rank ? shape.front() : 0;
  return {shape.end() - static_cast<std::ptrdiff_t>(rank), shape.end()};
}

bool Tensors::has_shape(const StoredTensor& x, const Shape& shape) const {
  Shape given = x.shape, wanted = shape;
  wanted.insert(wanted.begin(), std::max<std::int64_t>(experts_, 1));
  std::erase(given, 1);
  std::erase(wanted, 1);
  return given == wanted;
}

std::string Tensors::text_of(Shape shape) const {
  if (experts_ > 0) shape.insert(shape.begin(), experts_);
  return fmt::format("{}", shape);
}

Plane Tensors::plane(const StoredTensor& x, Names dtypes, const Shape& shape,
                     bool transposed) const {
  const Offset size = require_type(x, dtypes), line = size * shape[1];
  if (!has_shape(x, shape)) reject("{}. Expected {}.", describe(x), text_of(shape));
  return {static_cast<const Byte*>(x.data), line * shape[0], transposed ? size : line,
          transposed ? line : size};
}

}  // namespace gemmsmith::packer
