#include "cpu/products.h"

#include <algorithm>
#include <array>

#include "core/group.h"
#include "core/math.h"
#include "core/types.h"

namespace gemmsmith::cpu {
namespace {

int element_size(const Problem& p, Role role) {
  if (role >= Role::named) return size_of(p.operands[named_index(role)].type);
  if (role == Role::a || role == Role::b) return size_of(p.a);
  if (role == Role::c || role == Role::d) return size_of(*p.d);
  return role == Role::bias ? size_of(*p.bias) : int{sizeof(float)};
}

struct Location {
  const void* data = nullptr;
  std::int64_t stride = 0;
};

// `role` is at most the bias.
Location location_in(const Group& g, Role role) {
  return std::to_array<Location>({{g.a, g.a_stride},
                                  {g.b, g.b_stride},
                                  {g.c, g.c_stride},
                                  {g.d, g.d_stride},
                                  {g.scale_a},
                                  {g.scale_b},
                                  {g.bias}})[static_cast<std::size_t>(role)];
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
  if (has_own_addresses(problem_)) return addressed_product();
  return strided_product();
}

Product ProductCursor::strided_product() const {
  const std::int64_t outer = problem_.inner_batch == 1 ? index_ : index_ / problem_.inner_batch;
  const std::int64_t inner = index_ - outer * problem_.inner_batch;
  const auto locate = [&](const View& view, Role role) {
    if (view.data == nullptr) return Matrix{};
    const int size = element_size(problem_, role);
    Matrix x = matrix_of(view.data, view.strides, size);
    x.data += (outer * view.strides.batch + inner * view.strides.inner) * size;
    return x;
  };
  Product x{.shape = shape_,
            .matrices = {locate(call_.a, Role::a), locate(call_.b, Role::b),
                         locate(call_.c, Role::c), locate(call_.d, Role::d),
                         locate(call_.scale_a, Role::scale_a), locate(call_.scale_b, Role::scale_b),
                         locate(call_.bias, Role::bias), locate(call_.scale_d, Role::scale_d)},
            .gather = {call_.gather, call_.sizes.a_rows},
            .scatter = {call_.scatter, call_.sizes.d_rows}};
  for (std::size_t i = 0; i < problem_.operands.size(); ++i) {
    x[named_role(i)] = locate(call_.operands[i], named_role(i));
  }
  if (first_row_ > 0) skip_rows(x);
  return x;
}

// Moves the operands whose rows the experts share on to this expert's first.
void ProductCursor::skip_rows(Product& x) const {
  for (RowMap* map : {&x.gather, &x.scatter}) {
    if (map->index != nullptr) map->index += first_row_;
  }
  for (int i = 0; Role(i) != named_role(problem_.operands.size()); ++i) {
    const Operand shared = operand(problem_, Role(i), call_.sizes);
    const RowMap& map = Role(i) == Role::a || Role(i) == Role::scale_a ? x.gather : x.scatter;
    if (!shared.present || shared.per_product || shared.rows == 1 || map.index != nullptr) continue;
    x[Role(i)].data = x[Role(i)].at(first_row_, 0);
  }
}

std::optional<Product> ProductCursor::addressed_product() const {
  const Group* g = call_.groups != nullptr ? call_.groups + index_ : nullptr;
  if (g != nullptr && find_fault(problem_, *g)) return std::nullopt;
  Product product{};
  product.shape = shape_;
  for (int i = 0; Role(i) != named_role(problem_.operands.size()); ++i) {
    Operand x = operand(problem_, Role(i), {shape_.m, shape_.m, shape_.n, shape_.k});
    if (!x.present) continue;
    const auto [data, stride] =
        g != nullptr && Role(i) <= Role::bias
            ? location_in(*g, Role(i))
            : Location{static_cast<const void* const*>(call_.view(Role(i)).data)[index_],
                       x.layout->stride};
    const int size = size_of(x.type);
    if ((data == nullptr || !is_aligned(data, size)) && !x.empty()) return std::nullopt;
    const Layout layout{.transposed = x.layout->transposed, .stride = stride};
    x.layout = &layout;
    product[Role(i)] = matrix_of(data, x.strides(1), size);
  }
  return product;
}

}  // namespace gemmsmith::cpu
