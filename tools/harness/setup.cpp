#include "harness/setup.h"

#include <numeric>
#include <utility>

#include "harness/placement.h"
#include "harness/random.h"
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

}  // namespace

std::string_view name(Role role) {
  constexpr std::array<std::string_view, kRoles.size()> kNames{
      "a",           "b",           "c",           "d",           "scale_a",     "scale_b",
      "bias",        "scale_d",     "operands[0]", "operands[1]", "operands[2]", "operands[3]",
      "operands[4]", "operands[5]", "operands[6]", "operands[7]"};
  return kNames.at(static_cast<std::size_t>(role));
}

std::optional<Role> overwritable(const Problem& p) {
  if (p.beta != 0 && p.c_layout == p.d_layout) return Role::c;
  for (std::size_t i = 0; i < p.operands.size(); ++i) {
    const NamedOperand& x = p.operands[i];
    if (x.extent == Extent::matrix && x.type == p.d && x.layout == p.d_layout) return named_role(i);
  }
  return std::nullopt;
}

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

  for (const auto& [role, values] : setup.values) {
    if (is_output(problem, role) || !uses(problem, role)) {
      reject("{} is given, but the problem does not read it. Leave it out.", name(role));
    }
  }
  if (setup.in_place && !overwritable(problem)) {
    reject("in_place is set. It needs C, or a matrix of the epilogue, with D's type and layout.");
  }
  return setup;
}

}  // namespace gemmsmith::harness
