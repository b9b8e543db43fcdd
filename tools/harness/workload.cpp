#include "harness/workload.h"

#include <algorithm>
#include <utility>

#include "harness/image.h"

namespace gemmsmith::harness {
namespace {

// Negative for an index outside the matrix.
std::int64_t mapped(const std::vector<std::int32_t>& index, std::int64_t rows, std::int64_t i) {
  if (index.empty()) return i;
  return index[i] < rows ? index[i] : -1;
}

// The tables are inputs, so `Args` holds them as constants.
template <class T>
void overwrite(Device& device, const T* table, const std::vector<T>& values) {
  if (table != nullptr) device.upload(const_cast<T*>(table), std::as_bytes(std::span(values)));
}

}  // namespace

Workload::Workload(Device& device, const Problem& problem, Setup setup)
    : device_(&device),
      problem_(validate(problem)),
      setup_(complete(problem_, std::move(setup))),
      overwritten_(setup_.in_place ? overwritable(problem_) : std::nullopt),
      skipped_(setup_.groups.size()) {
  const Buffer d = device.allocate(place(problem_, setup_, Role::d).bytes());
  for (const Role role : kRoles) {
    if (!uses(problem_, role)) continue;
    Operand& x = operands_[role];
    x.placement = place(problem_, setup_, role);
    x.buffer = role == Role::d || role == overwritten_ ? d : device.allocate(x.placement.bytes());
    if (!is_output(problem_, role)) load(role);
  }
  reset();
  make_args();
}

void Workload::load(Role role) {
  Operand& x = operands_.at(role);
  const std::uint16_t pattern =
      role == overwritten_ ? kOutputPoison : input_poison(x.placement.type);
  x.image.resize(x.placement.bytes());
  poison(x.image, pattern);
  if (setup_.values.contains(role)) {
    unpack(x.image, x.placement, role, setup_.values.at(role));
  } else {
    randomise(x.image, x.placement, role, problem_.a, setup_.seed);
  }
  if (may_have_unused_rows(role)) poison_unused_rows(role, pattern);
  device_->upload(x.buffer.get(), x.image);
}

bool Workload::may_have_unused_rows(Role role) const {
  const Form form = problem_.form;
  if (form != Form::experts && form != Form::masked && form != Form::groups) return false;
  return role == Role::a || (follows_d(problem_, role) && !is_output(problem_, role)) ||
         (role == Role::scale_a && rows_per_scale(problem_.scaling, role) == 1);
}

void Workload::poison_unused_rows(Role role, std::uint16_t pattern) {
  Operand& x = operands_.at(role);
  const std::vector<Matrix>& matrices = x.placement.matrices;
  std::vector<std::vector<bool>> used;
  used.reserve(matrices.size());
  for (const Matrix& matrix : matrices) used.emplace_back(matrix.rows);
  for (const Row& row : rows()) {
    const std::int64_t index = follows_d(problem_, role) ? row.d : row.a;
    if (index >= 0) used[x.placement.index(row.product)][index] = true;
  }
  for (std::size_t i = 0; i < matrices.size(); ++i) {
    for (std::int64_t row = 0; row < matrices[i].rows; ++row) {
      if (!used[i][row]) poison_row(x.image, x.placement, matrices[i], row, pattern);
    }
  }
}

template <class T>
const T* Workload::new_table(const std::vector<T>& values) {
  if (values.empty()) return nullptr;
  const auto bytes = std::as_bytes(std::span(values));
  void* table = tables_.emplace_back(device_->allocate(bytes.size())).get();
  device_->upload(table, bytes);
  return static_cast<const T*>(table);
}

const void* Workload::pointer_argument(Role role) {
  const bool grouped = problem_.form == Form::groups;
  if (!uses(problem_, role) || (grouped && role <= Role::bias)) return nullptr;
  if (!grouped && problem_.form != Form::pointers) return address(role);
  std::vector<const void*> addresses(products());
  for (std::int64_t i = 0; i < products(); ++i) addresses[i] = address(role, i);
  return new_table(addresses);
}

void Workload::make_args() {
  for (std::int64_t i = 0; Group & group : setup_.groups) {
    const auto at = [&](Role role) -> void* {
      return uses(problem_, role) ? address(role, i) : nullptr;
    };
    group.a = at(Role::a);
    group.b = at(Role::b);
    group.c = at(Role::c);
    group.d = at(Role::d);
    group.scale_a = static_cast<const float*>(at(Role::scale_a));
    group.scale_b = static_cast<const float*>(at(Role::scale_b));
    group.bias = at(Role::bias);
    if (overwritten_ == Role::c) group.c_stride = group.d_stride;
    ++i;
  }
  const Tables& tables = setup_.tables;
  args_ = {.m = problem_.form == Form::groups ? std::nullopt : setup_.m,
           .a = pointer_argument(Role::a),
           .b = pointer_argument(Role::b),
           .c = pointer_argument(Role::c),
           .d = const_cast<void*>(pointer_argument(Role::d)),
           .scale_a = pointer_argument(Role::scale_a),
           .scale_b = pointer_argument(Role::scale_b),
           .bias = pointer_argument(Role::bias),
           .scale_d = const_cast<void*>(pointer_argument(Role::scale_d)),
           .batch = setup_.batch,
           .groups = new_table(setup_.groups),
           .ends = new_table(tables.ends),
           .counts = new_table(tables.counts),
           .expected_m = setup_.expected_m,
           .gather = {new_table(tables.gather), problem_.gather ? setup_.gather_rows : 0},
           .scatter = {new_table(tables.scatter), problem_.scatter ? setup_.scatter_rows : 0}};
  for (std::size_t i = 0; i < kMaxOperands; ++i)
    args_.operands[i] = pointer_argument(named_role(i));
}

Args Workload::args(const Gemm& gemm) {
  Args args = args_;
  const std::size_t bytes = gemm.workspace_bytes();
  if (bytes == 0) return args;
  const std::size_t band = setup_.guard_bands ? kGuardBytes : 0;
  Buffer& buffer = workspaces_[bytes];
  if (!buffer) {
    Bytes junk(bytes + 2 * band, kWorkspacePoison);
    buffer = device_->allocate(junk.size());
    device_->upload(buffer.get(), junk);
  }
  args.workspace = buffer.get() + band;
  return args;
}

bool Workload::workspaces_intact() const {
  if (!setup_.guard_bands) return true;
  const auto intact = [&](const std::byte* band) {
    Bytes found(kGuardBytes);
    device_->download(found, band);
    return std::ranges::count(found, kWorkspacePoison) == kGuardBytes;
  };
  return std::ranges::all_of(workspaces_, [&](const auto& entry) {
    const auto& [bytes, buffer] = entry;
    return intact(buffer.get()) && intact(buffer.get() + kGuardBytes + bytes);
  });
}

void Workload::reset() {
  for (const auto& [role, x] : operands_) {
    if (role == Role::d && overwritten_) {
      device_->upload(x.buffer.get(), image(*overwritten_));
    } else if (is_output(problem_, role)) {
      poison_output(*device_, x.buffer.get(), x.placement);
    }
  }
}

std::span<std::byte> Workload::memory(Role role) const {
  const Operand& x = operands_.at(role);
  return {x.buffer.get(), x.placement.bytes()};
}

Bytes Workload::download(Role role) const {
  Bytes bytes(memory(role).size());
  device_->download(bytes, memory(role).data());
  return bytes;
}

Bytes Workload::read(Role role) const { return pack(download(role), placement(role)); }

void Workload::write(Role role, Bytes values) {
  setup_.values[role] = std::move(values);
  load(role);
}

void Workload::set_tables(Tables tables) {
  setup_.tables = std::move(tables);
  setup_ = complete(problem_, setup_);
  overwrite(*device_, args_.ends, setup_.tables.ends);
  overwrite(*device_, args_.counts, setup_.tables.counts);
  overwrite(*device_, args_.gather.index, setup_.tables.gather);
  overwrite(*device_, args_.scatter.index, setup_.tables.scatter);
  for (const Role role : kRoles) {
    if (uses(problem_, role) && may_have_unused_rows(role)) load(role);
  }
  reset();
}

void Workload::spoil_group(std::int64_t index, const std::function<void(Group&)>& spoil) {
  Group group = setup_.groups.at(index);
  spoil(group);
  overwrite(*device_, args_.groups + index, {group});
  skipped_[index] = true;
  set_tables({});
}

std::byte* Workload::address(Role role, std::int64_t product) const {
  const Operand& x = operands_.at(role);
  return x.buffer.get() + x.placement.of(product).offset * size_of(x.placement.type);
}

std::vector<Row> Workload::rows() const {
  const Tables& tables = setup_.tables;
  const std::int64_t m = setup_.m.value();
  std::vector<Row> rows;
  std::int64_t first = 0, end = 0;
  for (std::int64_t product = 0; product < products(); ++product) {
    if (problem_.form == Form::experts) {
      first = end;
      end = std::clamp<std::int64_t>(tables.ends[product], first, m);
    } else if (problem_.form == Form::masked) {
      end = std::clamp<std::int64_t>(tables.counts[product], 0, m);
    } else if (problem_.form == Form::groups) {
      end = skipped_[product] ? 0 : setup_.groups[product].m;
    } else {
      end = m;
    }
    for (std::int64_t i = first; i < end; ++i) {
      const Row row{product, mapped(tables.gather, setup_.gather_rows, i),
                    mapped(tables.scatter, setup_.scatter_rows, i)};
      if (row.d >= 0) rows.push_back(row);
    }
  }
  return rows;
}

double Workload::multiply_adds() const {
  const Placement& b = placement(Role::b);
  double total = 0;
  for (const Row& row : rows()) {
    total += static_cast<double>(b.of(row.product).rows * b.of(row.product).columns);
  }
  return total;
}

}  // namespace gemmsmith::harness
