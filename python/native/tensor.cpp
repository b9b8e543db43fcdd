#include "tensor.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstddef>

#include "gemmsmith/fields.h"
#include "util/fail.h"

namespace gemmsmith::python {
namespace {

using Code = nb::dlpack::dtype_code;

// From dlpack.h 1.3, which nanobind predates. A library that offers this table lends a tensor
// with no allocation and no Python call, which saves microseconds on each.
struct ExchangeApi {
  std::uint32_t major, minor;
  const ExchangeApi* older;
  void *allocate, *export_owned, *import_owned;
  int (*view)(void* object, nb::dlpack::dltensor* view);
  int (*current_stream)(std::int32_t device_type, std::int32_t device, void** stream);
};

const ExchangeApi* exchange_api(nb::handle object) {
  static const nb::handle attribute = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
  const nb::object capsule = nb::getattr(object.type(), attribute, nb::none());
  constexpr const char* kName = "dlpack_exchange_api";
  if (PyCapsule_IsValid(capsule.ptr(), kName) == 0) return nullptr;
  const auto* api = static_cast<const ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), kName));
  while (api != nullptr && api->major != 1) api = api->older;
  return api != nullptr && api->view != nullptr ? api : nullptr;
}

bool is_reachable(std::string_view target, int device_type) {
  namespace device = nb::device;
  if (target == "cpu") {
    return device_type == device::cpu::value || device_type == device::cuda_host::value;
  }
  if (target.starts_with("gfx")) return device_type == device::rocm::value;
  return device_type == device::cuda::value || device_type == device::cuda_managed::value;
}

// A sequence of addresses, in a form that is the same for all shapes that give it.
class Walk {
 public:
  void add_inner(Dimension inner) {
    empty_ |= inner.size == 0;
    if (inner.size == 1 || inner.stride == 0) return;
    if (count_ > 0 && runs_[count_ - 1].stride == inner.size * inner.stride) {
      inner.size *= runs_[--count_].size;
    }
    too_long_ |= count_ == runs_.size();
    if (!too_long_) runs_[count_++] = inner;
  }

  [[nodiscard]] bool is_same(const Walk& other) const {
    if (empty_ || other.empty_) return empty_ == other.empty_;
    return !too_long_ && !other.too_long_ &&
           std::equal(runs_.begin(), runs_.begin() + count_, other.runs_.begin(),
                      other.runs_.begin() + other.count_, [](Dimension x, Dimension y) {
                        return x.size == y.size && x.stride == y.stride;
                      });
  }

 private:
  std::array<Dimension, TensorInfo::kMaxRank> runs_;
  std::size_t count_ = 0;
  bool empty_ = false, too_long_ = false;
};

nb::dlpack::dtype dtype_of(Type type) {
  const Code code = type == bf16                                     ? Code::Bfloat
                    : type == e4m3                                   ? Code::Float8_E4M3FN
                    : type == e5m2                                   ? Code::Float8_E5M2
                    : type == e4m3fnuz                               ? Code::Float8_E4M3FNUZ
                    : type == int8 || type == int32 || type == int64 ? Code::Int
                                                                     : Code::Float;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(type)), 1};
}

Dimension run_of(std::int64_t size, std::int64_t stride) {
  return {size, stride, TensorInfo::Picked::none};
}

std::string text_of(nb::dlpack::dtype dtype) {
  for (const std::string_view type : names_of<Type>()) {
    if (dtype == dtype_of(*named<Type>(type))) return std::string(type);
  }
  constexpr std::array kKinds{"int", "uint", "f"};
  if (dtype.code < kKinds.size()) return fmt::format("{}{}", kKinds[dtype.code], dtype.bits);
  return fmt::format("DLPack's type {} of {} bits", dtype.code, dtype.bits);
}

std::string text_of(nb::dlpack::dtype dtype, std::span<const Dimension> dimensions) {
  std::vector<std::int64_t> sizes, strides;
  for (const Dimension& x : dimensions) {
    sizes.push_back(x.size);
    strides.push_back(x.stride);
  }
  return fmt::format("{} {} with strides {}", text_of(dtype), sizes, strides);
}

}  // namespace

void* Tensor::data() const { return static_cast<std::byte*>(view_.data) + view_.byte_offset; }

std::int64_t Tensor::count(int trailing) const {
  std::int64_t product = 1;
  for (int i = 0; i < rank() - trailing; ++i) product *= view_.shape[i];
  return product;
}

std::int64_t Tensor::size_from_end(int back) const {
  return back <= rank() ? view_.shape[rank() - back] : 1;
}

Dimension Tensor::dimension(int i) const {
  if (view_.strides != nullptr) return run_of(view_.shape[i], view_.strides[i]);
  std::int64_t stride = 1;
  for (int inner = i + 1; inner < rank(); ++inner) stride *= view_.shape[inner];
  return run_of(view_.shape[i], stride);
}

std::string Tensor::text() const {
  std::vector<Dimension> dimensions(rank());
  for (int i = 0; i < rank(); ++i) dimensions[i] = dimension(i);
  return text_of(view_.dtype, dimensions);
}

void* Tensor::expect(nb::dlpack::dtype dtype, std::span<const Dimension> dimensions,
                     int exact) const {
  if (!*this) return nullptr;
  Walk found, wanted;
  for (int i = 0; i < rank(); ++i) found.add_inner(dimension(i));
  for (const Dimension& inner : dimensions) wanted.add_inner(inner);
  bool fits = view_.dtype == dtype && found.is_same(wanted);
  for (int back = 1; back <= exact; ++back) {
    fits &= size_from_end(back) == dimensions[dimensions.size() - back].size;
  }
  if (!fits) {
    reject("{} is {}, but the problem needs {}. Pass such a tensor, or compile for this one.",
           name_, text(), text_of(dtype, dimensions));
  }
  return data();
}

void* Tensor::expect(const TensorInfo& info) const {
  // A matrix keeps its columns, a bias its length, and a convolution's tensor all its sizes.
  const int own = info.rank - info.batch_rank;
  const bool has_columns = own == 2 || (info.name == "bias" && !info.named);
  const int exact = own > 2 ? own : has_columns && info.shape().back().size != 1 ? 1 : 0;
  // NumPy and CuPy have no FP8, and hold its bytes.
  const bool raw = is_fp8(info.type) && view_.dtype == nb::dtype<std::uint8_t>();
  return expect(raw ? view_.dtype : dtype_of(info.type), info.shape(), exact);
}

void* Tensor::expect_table(std::int64_t words) const {
  return expect(nb::dtype<std::int64_t>(), std::array{run_of(words, 1)}, 0);
}

void* Tensor::expect_bytes(std::size_t bytes) const {
  if (*this && static_cast<std::size_t>(count()) * view_.dtype.bits / 8 < bytes) {
    reject("{} is {}. Pass at least {} bytes.", name_, text(), bytes);
  }
  return expect(view_.dtype, std::array{run_of(count(), 1)}, 0);
}

Tensor Borrower::take(std::string_view name, nb::handle object, Access access) {
  if (object.is_none()) return {};
  const ExchangeApi* api = exchange_api(object);
  nb::dlpack::dltensor view;
  if (api == nullptr) {
    view = import(name, object, access);
  } else if (api->view(object.ptr(), &view) != 0) {
    throw nb::python_error();
  }
  check_device(name, view.device);
  if (!stream_) {
    void* stream = nullptr;
    if (api != nullptr && target_ != "cpu" &&
        api->current_stream(view.device.device_type, view.device.device_id, &stream) != 0) {
      throw nb::python_error();
    }
    stream_ = reinterpret_cast<std::uintptr_t>(stream);
  }
  return {name, view};
}

nb::dlpack::dltensor Borrower::import(std::string_view name, nb::handle object, Access access) {
  nb::object source = nb::borrow(object);
  if (target_ != "cpu" && nb::hasattr(object, "__dlpack_device__")) {
    const nb::object device = object.attr("__dlpack_device__")();
    check_device(name, {nb::cast<int>(nb::int_(device[0])), nb::cast<int>(device[1])});
    // The owner makes our stream wait for its own. DLPack calls CUDA's default stream 1.
    const std::uintptr_t stream = stream_.value_or(0);
    const bool is_cuda_default = stream == 0 && !target_.starts_with("gfx");
    source = object.attr("__dlpack__")(nb::arg("stream") = is_cuda_default ? 1 : stream);
  }

  nb::ndarray<nb::ro> array;
  if (nb::ndarray<> writable; access == Access::write && nb::try_cast(source, writable, false)) {
    array = nb::ndarray<nb::ro>(writable);
  } else if (access == Access::write || !nb::try_cast(source, array, false)) {
    reject("{} is a {}, which lends no {}memory through DLPack. Pass a tensor that does.", name,
           nb::inst_name(object).c_str(), access == Access::write ? "writable " : "");
  }
  owners_.push_back(array);
  return {.data = const_cast<void*>(array.data()),
          .device = {array.device_type(), array.device_id()},
          .ndim = static_cast<std::int32_t>(array.ndim()),
          .dtype = array.dtype(),
          .shape = const_cast<std::int64_t*>(array.shape_ptr()),
          .strides = const_cast<std::int64_t*>(array.stride_ptr())};
}

void Borrower::check_device(std::string_view name, nb::dlpack::device device) {
  if (!is_reachable(target_, device.device_type)) {
    reject("{} is not in the memory of the target, {}. Move it there, or compile for its device.",
           name, target_);
  }
  if (first_.empty()) {
    first_ = name;
    device_ = device.device_id;
  } else if (target_ != "cpu" && device.device_id != device_) {
    reject("{} is on device {}, but {} is on device {}. Move them to one.", name, device.device_id,
           first_, device_);
  }
}

}  // namespace gemmsmith::python
