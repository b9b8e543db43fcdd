#include "bench/rotation.h"

#include <set>

#include "core/types.h"
#include "harness/check.h"
#include "harness/placement.h"
#include "util/cores.h"

namespace gemmsmith::bench {
namespace {

// The reference costs each core about this many multiply-adds: a tenth of a second.
constexpr double kCheckPerCore = 1e8;

std::int64_t bytes_of(const harness::Placement& placement, std::int64_t elements) {
  return elements * size_of(placement.type);
}

}  // namespace

Rotation::Rotation(harness::Device& device, const Problem& problem, const harness::Setup& setup)
    : workload_(device, problem, setup) {
  Set original{.args = workload_.args()};
  for (const Role role : harness::kRoles) {
    if (!harness::uses(workload_.problem(), role)) continue;
    const harness::Placement& placement = workload_.placement(role);
    original.buffers[role] = workload_.address(role) - bytes_of(placement, placement.of(0).offset);
  }
  sets_.push_back(original);
  const std::size_t count = count_for(bytes_moved(*this));
  while (sets_.size() < count) sets_.push_back(copy_of(original));
}

harness::Report Rotation::check() const {
  return harness::check(workload_, kCheckPerCore * usable_cores());
}

bool Rotation::accepts(const harness::Report& report, bool from_peer) const {
  if (report.ok() || !from_peer) return report.ok();
  const double tolerance = problem().d == int32 ? 0 : problem().fast_accum ? 2e-2 : 5e-3;
  return report.unwritten + report.nans + report.strays == 0 && report.relative_error <= tolerance;
}

Rotation::Set Rotation::copy_of(const Set& original) {
  harness::Device& device = workload_.device();
  Set set = original;
  for (auto& [role, buffer] : set.buffers) {
    const harness::Placement& placement = workload_.placement(role);
    const std::size_t bytes = bytes_of(placement, placement.size);
    buffer = buffers_.emplace_back(device.allocate(bytes)).get();
    device.copy(buffer, original.buffers.at(role), bytes);
  }
  set.args.scale_d = argument(set, Role::scale_d);
  for (std::size_t i = 0; i < kMaxOperands; ++i) {
    set.args.operands[i] = argument(set, harness::named_role(i));
  }
  if (problem().form == Form::groups) {
    std::vector<Group> groups(workload_.products());
    for (std::int64_t i = 0; i < std::ssize(groups); ++i) groups[i] = group(set, i);
    set.args.groups = table(groups);
    return set;
  }
  set.args.a = argument(set, Role::a);
  set.args.b = argument(set, Role::b);
  set.args.c = argument(set, Role::c);
  set.args.d = argument(set, Role::d);
  set.args.scale_a = argument(set, Role::scale_a);
  set.args.scale_b = argument(set, Role::scale_b);
  set.args.bias = argument(set, Role::bias);
  return set;
}

std::byte* Rotation::address(const Set& set, Role role, std::int64_t product) const {
  if (!set.buffers.contains(role)) return nullptr;
  const harness::Placement& placement = workload_.placement(role);
  return set.buffers.at(role) + bytes_of(placement, placement.of(product).offset);
}

void* Rotation::argument(const Set& set, Role role) {
  const bool addressed = problem().form == Form::pointers || problem().form == Form::groups;
  if (!addressed || !set.buffers.contains(role)) return address(set, role, 0);
  std::vector<void*> addresses(workload_.products());
  for (std::int64_t i = 0; i < std::ssize(addresses); ++i) addresses[i] = address(set, role, i);
  return table(addresses);
}

Group Rotation::group(const Set& set, std::int64_t product) const {
  const auto at = [&](Role role) { return address(set, role, product); };
  const auto matrix = [&](Role role) { return workload_.placement(role).of(product); };
  return {.m = matrix(Role::d).rows,
          .n = matrix(Role::b).rows,
          .k = matrix(Role::b).columns,
          .a = at(Role::a),
          .b = at(Role::b),
          .c = at(Role::c),
          .d = at(Role::d),
          .scale_a = reinterpret_cast<const float*>(at(Role::scale_a)),
          .scale_b = reinterpret_cast<const float*>(at(Role::scale_b)),
          .bias = at(Role::bias),
          .a_stride = matrix(Role::a).stride,
          .b_stride = matrix(Role::b).stride,
          .c_stride = at(Role::c) != nullptr ? matrix(Role::c).stride : 0,
          .d_stride = matrix(Role::d).stride};
}

std::vector<Group> Rotation::products(std::size_t set) const {
  const harness::Tables& tables = workload_.setup().tables;
  std::vector<Group> products;
  for (std::int64_t i = 0; i < workload_.products(); ++i) {
    Group g = group(sets_[set], i);
    if (problem().form == Form::masked) g.m = tables.counts[i];
    if (problem().form == Form::experts) {
      const std::int64_t first = i > 0 ? tables.ends[i - 1] : 0;
      g.m = tables.ends[i] - first;
      g.a = address(sets_[set], Role::a, i) +
            bytes_of(workload_.placement(Role::a), first * g.a_stride);
      g.d = address(sets_[set], Role::d, i) +
            bytes_of(workload_.placement(Role::d), first * g.d_stride);
    }
    if (g.m > 0 && g.n > 0) products.push_back(g);
  }
  return products;
}

Inputs restated(const Inputs& like, const Problem& problem) {
  if (problem == like->problem()) return like;
  const harness::Setup& old = like->workload().setup();
  return std::make_shared<Rotation>(
      like->workload().device(), problem,
      harness::Setup{.seed = old.seed,
                     .m = problem.m == like->problem().m ? old.m : std::nullopt,
                     .batch = old.batch,
                     .tables = {.ends = old.tables.ends, .counts = old.tables.counts},
                     .groups = old.groups});
}

double bytes_moved(const Rotation& inputs) {
  const Problem& p = inputs.problem();
  std::set<const void*> seen;
  double total = 0;
  const auto add = [&](const void* matrix, std::int64_t elements, Type type) {
    if (seen.insert(matrix).second) total += static_cast<double>(elements) * size_of(type);
  };
  for (const Group& g : inputs.products(0)) {
    add(g.a, g.m * g.k, p.a);
    add(g.b, g.n * g.k, p.a);
    const std::int64_t results = g.m * harness::d_columns(p, g.n);
    add(g.d, results, p.d.value_or(p.a));
    for (const NamedOperand& x : p.operands) {
      if (x.extent == Extent::matrix) total += static_cast<double>(results) * size_of(x.type);
    }
  }
  return total;
}

}  // namespace gemmsmith::bench
