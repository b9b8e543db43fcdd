// A product's launch: its tables, its rows, and how its inputs are drawn.
#include "harness/product.h"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <set>
#include <utility>

#include "harness/kinds.h"
#include "harness/random_weights.h"
#include "util/fail.h"

namespace gemmsmith::harness {
namespace {

using Table = std::vector<std::int32_t>;

void require_within(std::string_view field, std::int64_t value, Range range) {
  if (value < range.min || value > range.max) {
    reject("{} is {}. It must be from {} to {}.", field, value, range.min, range.max);
  }
}

// Gives an empty list that is `needed` its `count` entries.
template <class List, class Entry>
void complete_list(std::string_view field, List& list, bool needed, std::int64_t count,
                   Entry entry) {
  const std::int64_t expected = needed ? count : 0;
  if (list.empty()) {
    list.resize(expected);
    for (std::int64_t i = 0; i < expected; ++i) list[i] = entry(i);
  }
  if (std::ssize(list) != expected) {
    reject("{} has {} entries, but the problem takes {}.", field, list.size(), expected);
  }
}

Table shuffled(std::int64_t count, Random& random) {
  Table rows(count);
  std::iota(rows.begin(), rows.end(), 0);
  for (std::int64_t i = count - 1; i > 0; --i) std::swap(rows[i], rows[random.between(0, i)]);
  return rows;
}

void complete_tables(const Problem& p, Setup& setup) {
  const std::int64_t m = setup.m.value(), batch = setup.batch.value();
  Tables& tables = setup.tables;
  Random random{setup.seed};
  complete_list("ends", tables.ends, p.form == Form::experts, batch,
                [&](std::int64_t i) { return static_cast<std::int32_t>(m * (i + 1) / batch); });
  complete_list("counts", tables.counts, p.form == Form::masked, batch,
                [&](std::int64_t) { return static_cast<std::int32_t>(m); });
  complete_list("gather", tables.gather, p.gather, m, [&](std::int64_t) {
    return static_cast<std::int32_t>(random.between(0, setup.gather_rows - 1));
  });
  const Table order = shuffled(p.scatter ? setup.scatter_rows : 0, random);
  complete_list("scatter", tables.scatter, p.scatter, m,
                [&](std::int64_t i) { return i < std::ssize(order) ? order[i] : -1; });
}

// Negative for an index outside the matrix.
std::int64_t mapped(const std::vector<std::int32_t>& index, std::int64_t rows, std::int64_t i) {
  if (index.empty()) return i;
  return index[i] < rows ? index[i] : -1;
}

// Empty if the operand has no rows that a launch may leave unused.
std::vector<std::vector<bool>> used_rows(const Problem& p, const Workload& workload, Slot role) {
  const bool ragged = p.form == Form::experts || p.form == Form::masked || p.form == Form::groups;
  const bool follows_a =
      role == Role::a || (role == Role::scale_a && rows_per_scale(granularity_of(p, role)) == 1);
  if (!ragged || !(follows_a || follows_d(p, role))) return {};
  const Placement& placement = workload.placement(role);
  std::vector<std::vector<bool>> used;
  used.reserve(placement.matrices.size());
  for (const Matrix& matrix : placement.matrices) used.emplace_back(matrix.rows);
  for (const Row& row : rows_of(workload)) {
    const std::int64_t index = follows_a ? row.a : row.d;
    if (index >= 0) used[placement.index(row.product)][index] = true;
  }
  return used;
}

// `g` with the addresses of one product.
Group pointed(Group g, const Workload& workload, std::int64_t product, std::size_t copy) {
  const auto at = [&](Slot role) -> void* {
    return workload.has(role) ? workload.address(role, product, copy) : nullptr;
  };
  g.a = at(Role::a);
  g.b = at(Role::b);
  g.c = at(Role::c);
  g.d = at(Role::d);
  g.scale_a = static_cast<const float*>(at(Role::scale_a));
  g.scale_b = static_cast<const float*>(at(Role::scale_b));
  g.bias = at(Role::bias);
  return g;
}

// Of A, B, D and the epilogue's matrices.
double bytes_moved(const Problem& p, const Workload& workload) {
  std::set<const void*> seen;
  double total = 0;
  const auto add = [&](const void* matrix, std::int64_t elements, Type type) {
    if (seen.insert(matrix).second) total += static_cast<double>(elements) * size_of(type);
  };
  for (const Group& g : products_of(workload)) {
    const std::int64_t results = g.m * d_columns(p, g.n);
    add(g.a, g.m * g.k, p.a);
    add(g.b, p.packing ? packed_bytes(*p.packing, g.n, g.k) : g.n * g.k, p.b.value());
    add(g.d, results, p.d.value());
    for (const NamedOperand& x : p.operands) {
      if (x.extent == Extent::matrix) total += static_cast<double>(results) * size_of(x.type);
    }
  }
  return total;
}

auto unpack_all(const Problem& p, const Bytes& packed) {
  const std::int64_t each = packed_bytes(p.packing.value(), p.n, p.k), size = p.n * p.k;
  const std::int64_t count = each > 0 ? std::ssize(packed) / each : 0;
  auto values = std::make_shared<std::vector<float>>(count * size);
  for (std::int64_t i = 0; i < count; ++i) {
    gemmsmith::unpack(*p.packing, p.n, p.k, &packed[i * each],
                      std::span(*values).subspan(i * size, size));
  }
  return values;
}

}  // namespace

Setup complete(const Problem& problem, Setup setup) {
  const std::int64_t m = setup.m.value_or(problem.m.max);
  const std::int64_t batch = setup.batch.value_or(problem.batch.max);
  require_within("m", m, problem.m);
  require_within("batch", batch, problem.batch);
  require_within("gather_rows", setup.gather_rows, up_to(INT32_MAX));
  require_within("scatter_rows", setup.scatter_rows, up_to(INT32_MAX));
  setup.m = m;
  setup.batch = batch;
  if (!problem.gather || setup.gather_rows == 0) setup.gather_rows = m;
  if (!problem.scatter || setup.scatter_rows == 0) setup.scatter_rows = m;

  complete_tables(problem, setup);
  complete_list("groups", setup.groups, problem.form == Form::groups, batch,
                [&](std::int64_t) { return Group{.m = m, .n = problem.n, .k = problem.k}; });
  for (const Group& group : setup.groups) {
    require_within("a group's m", group.m, up_to(problem.m.max));
    require_within("a group's n", group.n, up_to(problem.n));
    require_within("a group's k", group.k, up_to(problem.k));
  }

  if (setup.in_place && !overwritable(problem)) {
    reject("in_place is set. It needs C, or a matrix of the epilogue, with D's type and layout.");
  }
  if (problem.packing && setup.values.contains(Role::b) && !setup.unpacked) {
    setup.unpacked = unpack_all(problem, setup.values.at(Role::b));
  }
  setup.overwrites.clear();
  if (setup.in_place) setup.overwrites[Role::d] = overwritable(problem).value();
  return setup;
}

Drawing drawing(const Problem& problem, const Workload& workload, Slot slot) {
  const Setup& setup = workload.setup();
  Drawing how{input_poison(workload.placement(slot).type)};
  if (slot > Role::groups) {
    constexpr std::array kTables{&Tables::ends, &Tables::counts, &Tables::gather, &Tables::scatter};
    const auto table = std::as_bytes(std::span(setup.tables.*kTables.at(slot - Role::ends)));
    how.draw = [table](std::span<std::byte> row, Random) { std::ranges::copy(table, row.begin()); };
    return how;
  }
  if (setup.in_place && slot == overwritable(problem)) how.gap = kOutputPoison;
  if (slot == Role::b && problem.packing) how.draw = std::bind_front(fill_packed, problem);
  if (slot == Role::scale_a) how.draw = std::bind_front(fill_scales, problem.a);
  if (slot == Role::scale_b) how.draw = std::bind_front(fill_scales, problem.b.value());
  if (slot == Role::scale_d) how.draw = std::bind_front(fill_scales, f32);
  how.used_rows = used_rows(problem, workload, slot);
  return how;
}

Junk junk(const Problem& /*problem*/, const Setup& /*setup*/) { return {0xa5a5}; }

std::vector<Pass> passes(const Problem& problem, const Workload& workload) {
  return {{Role::d, workload.slots(), 2 * multiply_adds(workload, rows_of(workload)),
           bytes_moved(problem, workload)}};
}

std::int64_t count_products(const Workload& workload) {
  return workload.setup().batch.value() * workload.problem().inner_batch;
}

std::vector<Row> rows_of(const Workload& workload) {
  const Form form = workload.problem().form;
  const Setup& setup = workload.setup();
  const Tables& tables = setup.tables;
  const std::int64_t m = setup.m.value();
  std::vector<Row> rows;
  std::int64_t first = 0, end = 0;
  for (std::int64_t product = 0; product < count_products(workload); ++product) {
    if (form == Form::experts) {
      first = end;
      end = std::clamp<std::int64_t>(tables.ends[product], first, m);
    } else if (form == Form::masked) {
      end = std::clamp<std::int64_t>(tables.counts[product], 0, m);
    } else if (form == Form::groups) {
      end = setup.spoiled.contains(product) ? 0 : setup.groups[product].m;
    } else {
      end = m;
    }
    for (std::int64_t i = first; i < end; ++i) {
      const Row row{product, mapped(tables.gather, setup.gather_rows, i),
                    mapped(tables.scatter, setup.scatter_rows, i)};
      if (row.d >= 0) rows.push_back(row);
    }
  }
  return rows;
}

std::pair<std::int64_t, std::int64_t> n_and_k(const Workload& workload, std::int64_t product) {
  const Problem& p = workload.problem();
  const Matrix& b = workload.placement(Role::b).of(product);
  return p.packing ? std::pair(p.n, p.k) : std::pair(b.rows, b.columns);
}

double multiply_adds(const Workload& workload, const std::vector<Row>& rows) {
  double total = 0;
  for (const Row& row : rows) {
    const auto [n, k] = n_and_k(workload, row.product);
    total += static_cast<double>(n * k);
  }
  return total;
}

std::vector<Group> group_records(const Workload& workload, std::size_t copy) {
  std::vector<Group> groups = workload.setup().groups;
  for (std::int64_t i = 0; Group & g : groups) {
    g = pointed(g, workload, i++, copy);
    if (g.c == g.d) g.c_stride = g.d_stride;
  }
  for (const auto& [index, spoil] : workload.setup().spoiled) spoil(groups.at(index));
  return groups;
}

std::vector<Group> products_of(const Workload& workload, std::size_t copy) {
  const Problem& p = workload.problem();
  const Tables& tables = workload.setup().tables;
  std::vector<Group> products;
  for (std::int64_t i = 0; i < count_products(workload); ++i) {
    const auto matrix = [&](Slot role) { return workload.placement(role).of(i); };
    const Matrix a = matrix(Role::a), b = matrix(Role::b), d = matrix(Role::d);
    const auto [n, k] = n_and_k(workload, i);
    Group g = pointed({.m = d.rows,
                       .n = n,
                       .k = k,
                       .a_stride = a.stride,
                       .b_stride = b.stride,
                       .d_stride = d.stride},
                      workload, i, copy);
    if (g.c != nullptr) g.c_stride = matrix(Role::c).stride;
    if (p.form == Form::masked) g.m = std::clamp<std::int64_t>(tables.counts[i], 0, d.rows);
    if (p.form == Form::experts) {
      const auto end = [&](std::int64_t j) {
        return j < 0 ? 0 : std::clamp<std::int64_t>(tables.ends[j], 0, workload.setup().m.value());
      };
      g.m = end(i) - end(i - 1);
      g.a = static_cast<const std::byte*>(g.a) + end(i - 1) * a.stride * size_of(p.a);
      g.d = static_cast<std::byte*>(g.d) + end(i - 1) * d.stride * size_of(p.d.value());
    }
    if (g.m > 0 && g.n > 0) products.push_back(g);
  }
  return products;
}

Args to_args(const LaunchArgs& args) {
  const auto& x = args.tensors;
  const auto indices = [&x](Slot slot) { return static_cast<const std::int32_t*>(x[slot]); };
  const auto row_map = [&](Slot slot, std::int64_t rows) {
    return RowMap{indices(slot), x[slot] != nullptr ? rows : 0};
  };
  Args same{.m = args.sizes.m,
            .a = x[Role::a],
            .b = x[Role::b],
            .c = x[Role::c],
            .d = const_cast<void*>(x[Role::d]),
            .scale_a = x[Role::scale_a],
            .scale_b = x[Role::scale_b],
            .bias = x[Role::bias],
            .scale_d = const_cast<void*>(x[Role::scale_d]),
            .batch = args.sizes.batch,
            .groups = static_cast<const Group*>(x[Role::groups]),
            .ends = indices(Role::ends),
            .counts = indices(Role::counts),
            .expected_m = args.expected_m,
            .gather = row_map(Role::gather, args.sizes.gather_rows),
            .scatter = row_map(Role::scatter, args.sizes.scatter_rows),
            .workspace = args.workspace};
  std::copy_n(&x[Role::named], kMaxOperands, same.operands.begin());
  return same;
}

}  // namespace gemmsmith::harness
