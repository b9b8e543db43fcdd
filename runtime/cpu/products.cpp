#include "cpu/products.h"

#include <algorithm>
#include <array>

#include "core/group.h"
#include "core/math.h"
#include "core/types.h"

namespace gemmsmith::cpu {
namespace {

// Where a call and a product keep each operand.
struct Slot {
  Role role;
  View Call::*view;
  Matrix Product::*matrix;
};

constexpr std::array<Slot, 7> kSlots{
    {{Role::a, &Call::a, &Product::a},
     {Role::b, &Call::b, &Product::b},
     {Role::c, &Call::c, &Product::c},
     {Role::d, &Call::d, &Product::d},
     {Role::scale_a, &Call::scale_a, &Product::scale_a},
     {Role::scale_b, &Call::scale_b, &Product::scale_b},
     {Role::bias, &Call::bias, &Product::bias}}};

int element_size(const Problem& p, Role role) {
  if (role == Role::a || role == Role::b) return size_of(p.a);
  if (role == Role::c || role == Role::d) return size_of(*p.d);
  return role == Role::bias ? size_of(*p.bias) : int{sizeof(float)};
}

Matrix matrix(const void* data, const Strides& strides, int size) {
  return {static_cast<const std::byte*>(data), strides.row * size, strides.column * size};
}

// Moves operands that the experts share on to one expert's first row.
void skip_rows(std::int64_t rows, RowMap& map, std::initializer_list<Matrix*> matrices) {
  if (map.index != nullptr) {
    map.index += rows;
    return;
  }
  for (Matrix* x : matrices) {
    if (x->data != nullptr) x->data = x->at(rows, 0);
  }
}

}  // namespace

ProductCursor::ProductCursor(const Problem& problem, const Call& call)
    : problem_(problem),
      call_(call),
      count_(call.batch * problem.inner_batch),
      shape_{call.m, problem.n, problem.k} {
  read_shape();
}

std::int64_t ProductCursor::alike() const {
  return call_.rows == nullptr && call_.groups == nullptr ? count_ - index_ : 1;
}

void ProductCursor::advance(std::int64_t count) {
  index_ += count;
  if (problem_.form == Form::experts) first_row_ += shape_.m;
  if (!done()) read_shape();
}

void ProductCursor::read_shape() {
  const Problem& p = problem_;
  if (p.form == Form::experts || p.form == Form::masked) {
    shape_.m = std::clamp<std::int64_t>(call_.rows[index_], first_row_, call_.m) - first_row_;
  } else if (p.form == Form::groups) {
    const Group& g = call_.groups[index_];
    const bool bounded =
        std::min({g.m, g.n, g.k}) >= 0 && g.m <= p.m.max && g.n <= p.n && g.k <= p.k;
    shape_ = bounded ? Shape{g.m, g.n, g.k} : Shape{};
  }
}

std::optional<Product> ProductCursor::product() const {
  if (problem_.form == Form::groups) return group_product();
  if (problem_.form == Form::pointers) return pointed_product();
  return strided_product();
}

Product ProductCursor::strided_product() const {
  const std::int64_t outer = problem_.inner_batch == 1 ? index_ : index_ / problem_.inner_batch;
  const std::int64_t inner = index_ - outer * problem_.inner_batch;
  const auto locate = [&](const View& view, Role role) {
    if (view.data == nullptr) return Matrix{};
    const int size = element_size(problem_, role);
    Matrix x = matrix(view.data, view.strides, size);
    x.data += (outer * view.strides.batch + inner * view.strides.inner) * size;
    return x;
  };
  Product x{.shape = shape_,
            .a = locate(call_.a, Role::a),
            .b = locate(call_.b, Role::b),
            .c = locate(call_.c, Role::c),
            .d = locate(call_.d, Role::d),
            .scale_a = locate(call_.scale_a, Role::scale_a),
            .scale_b = locate(call_.scale_b, Role::scale_b),
            .bias = locate(call_.bias, Role::bias),
            .gather = {call_.gather, call_.sizes.a_rows},
            .scatter = {call_.scatter, call_.sizes.d_rows}};
  if (first_row_ > 0) {
    if (granularity_a(problem_.scaling) == Granularity::tensor) x.scale_a.row = 0;
    skip_rows(first_row_, x.gather, {&x.a, &x.scale_a});
    skip_rows(first_row_, x.scatter, {&x.c, &x.d});
  }
  return x;
}

std::optional<Product> ProductCursor::pointed_product() const {
  Product product{};
  product.shape = shape_;
  for (const Slot& slot : kSlots) {
    const View& view = call_.*slot.view;
    if (view.data == nullptr) continue;
    const void* data = static_cast<const void* const*>(view.data)[index_];
    const int size = element_size(problem_, slot.role);
    const bool faulty = data == nullptr || !is_aligned(data, size);
    if (faulty && !operand(problem_, slot.role, call_.sizes).empty()) return std::nullopt;
    product.*slot.matrix = matrix(data, view.strides, size);
  }
  return product;
}

std::optional<Product> ProductCursor::group_product() const {
  const Group& g = call_.groups[index_];
  if (find_fault(problem_, g)) return std::nullopt;
  const std::array<const void*, kSlots.size()> data{g.a,       g.b,       g.c,   g.d,
                                                    g.scale_a, g.scale_b, g.bias};
  const std::array<std::int64_t, kSlots.size()> strides{g.a_stride, g.b_stride, g.c_stride,
                                                        g.d_stride};
  Product product{};
  product.shape = shape_;
  for (std::size_t i = 0; i < kSlots.size(); ++i) {
    Operand x = operand(problem_, kSlots[i].role, {g.m, g.m, g.n, g.k});
    if (!x.present) continue;
    const Layout layout{.transposed = x.layout->transposed, .stride = strides[i]};
    x.layout = &layout;
    product.*kSlots[i].matrix = matrix(data[i], x.strides(1), size_of(x.type));
  }
  return product;
}

}  // namespace gemmsmith::cpu
