#include "cpu/products.h"

#include <algorithm>

#include "core/call.h"
#include "core/matmul.h"
#include "util/math.h"

namespace gemmsmith::cpu {
namespace {

int element_size(const Matmul& p, Role role) { return size_of(operand(p, role, {}).type); }

Sizes sizes_of(const Shape& x) { return {x.m, x.m, x.n, x.k}; }

}  // namespace

ProductCursor::ProductCursor(const Matmul& problem, const Call& call)
    : problem_(problem), call_(call), count_(call.batch * problem.inner_batch) {
  product_.shape = {call.m, problem.n, problem.k};
  read_shape();
}

std::int64_t ProductCursor::alike() const {
  return call_.rows == nullptr && call_.groups == nullptr ? count_ - index_ : 1;
}

void ProductCursor::advance(std::int64_t count) {
  index_ += count;
  if (problem_.ragged == Ragged::m_runs) first_row_ += product_.shape.m;
  if (!done()) read_shape();
}

void ProductCursor::read_shape() {
  const Matmul& p = problem_;
  if (p.ragged == Ragged::m_runs || p.ragged == Ragged::m_counts) {
    product_.shape.m =
        std::clamp<std::int64_t>(call_.rows[index_], first_row_, call_.m) - first_row_;
  } else if (p.addressing == Addressing::records) {
    const Group& g = call_.groups[index_];
    const bool bounded =
        std::min({g.m, g.n, g.k}) >= 0 && g.m <= p.m.max && g.n <= p.n && g.k <= p.k;
    product_.shape = bounded ? Shape{g.m, g.n, g.k} : Shape{};
  }
}

const Product* ProductCursor::product() {
  if (problem_.addressing == Addressing::records) return locate_group() ? &product_ : nullptr;
  if (problem_.addressing == Addressing::pointers) return locate_pointed() ? &product_ : nullptr;
  locate_strided();
  if (first_row_ > 0) skip_rows();
  return &product_;
}

void ProductCursor::locate_strided() {
  const std::int64_t outer = problem_.inner_batch == 1 ? index_ : index_ / problem_.inner_batch;
  const std::int64_t inner = index_ - outer * problem_.inner_batch;
  each_view(problem_, call_, [&](Role role, const View& view) {
    const int size = element_size(problem_, role);
    product_[role] = matrix_of(view.data, view.strides, size);
    product_[role].data += (outer * view.strides.batch + inner * view.strides.inner) * size;
  });
  product_.gather = {call_.gather, call_.sizes.a_rows};
  product_.scatter = {call_.scatter, call_.sizes.d_rows};
}

// Moves the operands whose rows the experts share on to this expert's first.
void ProductCursor::skip_rows() {
  Product& x = product_;
  for (RowMap* map : {&x.gather, &x.scatter}) {
    if (map->index != nullptr) map->index += first_row_;
  }
  each_view(problem_, call_, [&](Role role, const View&) {
    const Operand shared = operand(problem_, role, call_.sizes);
    const RowMap& map = role == Role::a || role == Role::scale_a ? x.gather : x.scatter;
    if (shared.per_product || shared.rows == 1 || map.index != nullptr) return;
    x[role].data = x[role].at(first_row_, 0);
  });
}

bool ProductCursor::follow(Role role, const View& addresses) {
  const void* data = static_cast<const void* const*>(addresses.data)[index_];
  const int size = element_size(problem_, role);
  product_[role] = matrix_of(data, addresses.strides, size);
  return (data != nullptr && is_aligned(data, size)) ||
         operand(problem_, role, sizes_of(shape())).empty();
}

bool ProductCursor::locate_pointed() {
  bool sound = true;
  each_view(problem_, call_, [&](Role role, const View& view) { sound &= follow(role, view); });
  return sound;
}

bool ProductCursor::locate_group() {
  const Group& g = call_.groups[index_];
  if (find_fault(problem_, g)) return false;
  const auto strides = [&](Operand x, std::int64_t stride) {
    const Layout layout{.transposed = x.layout->transposed, .stride = stride};
    x.layout = &layout;
    return x.strides(1);
  };
  const auto place = [&](Role role, const void* data, std::int64_t stride = 0) {
    const Operand x = operand(problem_, role, sizes_of(shape()));
    if (x.present) product_[role] = matrix_of(data, strides(x, stride), size_of(x.type));
  };
  place(Role::a, g.a, g.a_stride);
  place(Role::b, g.b, g.b_stride);
  place(Role::c, g.c, g.c_stride);
  place(Role::d, g.d, g.d_stride);
  place(Role::scale_a, g.scale_a);
  place(Role::scale_b, g.scale_b);
  place(Role::bias, g.bias);
  // The call itself holds the others, as arrays of addresses.
  bool sound = true;
  each_view(problem_, call_, [&](Role role, const View& view) {
    sound &= follow(role, {view.data, strides(operand(problem_, role, sizes_of(shape())), 0)});
  });
  return sound;
}

}  // namespace gemmsmith::cpu
