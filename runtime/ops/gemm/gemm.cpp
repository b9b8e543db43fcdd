// A product as an operation of its own.
#include "gemmsmith/gemm.h"

#include <algorithm>
#include <array>

#include "core/validate.h"
#include "ops/checks.h"
#include "ops/gemm/product.h"
#include "util/fail.h"

namespace gemmsmith {
namespace {

class GemmRunner final : public Runner {
 public:
  GemmRunner(Parts& parts, const Request& request)
      : product_(parts, "", std::get<Problem>(request.problem), request.options) {}

  void launch(const LaunchArgs& args, Stream stream) const override {
    product_.launcher().launch(resolve(product_.problem(), args), stream);
  }

  void check(const LaunchArgs& args, Stream stream) const override {
    const Matmul& p = product_.problem();
    check_tables(p, resolve(p, args), product_.launcher(), stream);
  }

  [[nodiscard]] std::size_t workspace_bytes() const override {
    return product_.launcher().workspace_bytes();
  }

 private:
  LoadedProduct product_;
};

// Which of its matrix's two dimensions an operand has, and what picks the first.
struct Axes {
  bool rows = true, columns = true;
  Picked picked = Picked::none;
};

Axes axes_of(const Matmul& p, Role role) {
  const Picked m = p.addressing == Addressing::records ? Picked::none : Picked::m;
  const Picked a = p.gather ? Picked::gather_rows : m, d = p.scatter ? Picked::scatter_rows : m;
  const auto of_scales = [](const Scales& x, Picked rows) {
    return Axes{.columns = x.are_blocks(), .picked = x.rows == 1 ? rows : Picked::none};
  };
  switch (role) {
    case Role::a:
      return {.picked = a};
    case Role::b:
      return {.rows = !p.packing};
    case Role::c:
    case Role::d:
      return {.picked = d};
    case Role::scale_a:
      return of_scales(p.a.scales, a);
    case Role::scale_b:
      return of_scales(p.b.scales, Picked::none);
    case Role::bias:
      return {.rows = false};
    case Role::scale_d:
      return of_scales(p.d.scales, d);
    default:
      const Extent extent = p.operands[named_index(role)].extent;
      return {.columns = extent == Extent::matrix,
              .picked = extent == Extent::m || extent == Extent::matrix ? d : Picked::none};
  }
}

std::string_view switch_of(const Matmul& p, Role role) {
  // As in BLAS, C is ignored when beta is 0.
  if (role == Role::c && !p.c.present) return {};
  if (is_in_group(p, role)) return "another form than groups";
  if (role == Role::scale_b && p.packing) return "no packing, since a packed B holds its own";
  return role == Role::bias ? "the bias's type" : role == Role::scale_d ? "d_scaling" : "scaling";
}

void check_mapped_rows(std::string_view field, std::int64_t rows) {
  if (rows < 1 || rows > kMaxSize) {
    reject("{}.rows is {}. Give the rows of the matrix that it indexes, from 1 to {}.", field, rows,
           kMaxSize);
  }
}

void check_packed(const void* b) {
  if (is_aligned(b, kPackedAlignment)) return;
  reject("b is at {}, but it is packed. Align it to {} bytes.", b, kPackedAlignment);
}

class GemmDefinition final : public Definition {
 public:
  GemmDefinition(const Problem& valid, const Request& request)
      : Definition({request.name, valid, request.options}, 1), p_(lower_valid(valid)) {
    for (const Role role : roles_of(p_)) add_operand(role);
    for (std::size_t i = p_.operands.size(); i < kMaxOperands; ++i) {
      spare_names_[i] = fmt::format("operands[{}]", i);
      add({{.name = spare_names_[i], .named = true}, "it in the problem's operands"});
    }
    add_table("groups", p_.addressing == Addressing::records, "form groups", Passing::groups);
    add_table("ends", p_.ragged == Ragged::m_runs, "form experts");
    add_table("counts", p_.ragged == Ragged::m_counts, "form masked");
    add_table("gather.index", p_.gather, "gather");
    add_table("scatter.index", p_.scatter, "scatter");
  }

  [[nodiscard]] Needs needs(const LaunchArgs& args) const override {
    const LaunchSizes& given = args.sizes;
    const std::int64_t m =
        p_.addressing == Addressing::records ? p_.m.max : size_within("m", p_.m, given.m);
    const std::int64_t batch = size_within("batch", p_.batch, given.batch);
    if (m == 0 || p_.n == 0 || batch == 0 || p_.inner_batch == 0) return {};
    validate_size("expected_m", args.expected_m);
    if (p_.packing) check_packed(args.tensors[static_cast<int>(Role::b)]);
    if (p_.gather) check_mapped_rows("gather", given.gather_rows);
    if (p_.scatter) check_mapped_rows("scatter", given.scatter_rows);
    const Sizes sizes = sizes_of(p_, given);
    if (std::max(sizes.a_rows, sizes.d_rows) > p_.m.max) validate_layouts(p_, sizes);
    return {passed(), batch};
  }

  [[nodiscard]] std::unique_ptr<Runner> assemble(Parts& parts) const override {
    return std::make_unique<GemmRunner>(parts, request());
  }

  [[nodiscard]] std::string why_needed(int slot, const LaunchArgs& /*args*/) const override {
    if (slot < kGroups) return {};
    return fmt::format("the problem sets {}. Pass its device array.", slots()[slot].switch_on);
  }

  [[nodiscard]] std::int64_t span(int slot, const LaunchSizes& sizes) const override {
    if (slot >= kGroups) return Definition::span(slot, sizes);
    const Operand x = operand(p_, Role(slot), sizes_of(p_, sizes));
    const std::int64_t batch = has_own_addresses(p_) ? 1 : sizes.batch.value_or(p_.batch.max);
    return x.span(x.strides(p_.inner_batch), batch, p_.inner_batch);
  }

 private:
  void add_operand(Role role) {
    const Operand x = operand(p_, role, largest_sizes(p_));
    const bool written = role == Role::d || (role == Role::scale_d && writes_scales(p_));
    const Passing passing = has_own_addresses(p_) ? Passing::addresses : Passing::direct;
    axes_.push_back(axes_of(p_, role));
    add({{.name = x.name,
          .use = !x.present ? Use::none
                 : written  ? Use::written
                            : Use::read,
          .named = role >= Role::named,
          .passing = is_in_group(p_, role) ? Passing::in_groups : passing,
          .type = x.type},
         switch_of(p_, role),
         may_be_d(role) ? only(static_cast<int>(Role::d)) : 0});
  }

  void add_table(std::string_view name, bool used, std::string_view switch_on,
                 Passing passing = Passing::direct) {
    add({{.name = name, .use = used ? Use::read : Use::none, .passing = passing, .type = int32},
         switch_on});
  }

  void lay_out(TensorInfo& x, const LaunchSizes& sizes) const override {
    const std::int64_t batch = sizes.batch.value_or(p_.batch.max);
    if (x.slot >= kGather) return append(x, m_of(p_, sizes), 1, Picked::m);
    if (x.slot >= kGroups) return append(x, batch, 1, Picked::batch);
    const Operand matrix = operand(p_, Role(x.slot), sizes_of(p_, sizes));
    const Strides strides = matrix.strides(p_.inner_batch);
    if (matrix.per_product && x.passing == Passing::direct) {
      append(x, batch, strides.batch, Picked::batch);
      if (p_.inner_batch != 1) append(x, p_.inner_batch, strides.inner);
      x.batch_rank = x.rank;
    }
    const Axes& axes = axes_[x.slot];
    if (axes.rows) append(x, matrix.rows, strides.row, axes.picked);
    if (axes.columns) append(x, matrix.columns, strides.column);
  }

  Matmul p_;
  std::vector<Axes> axes_;
  std::array<std::string, kMaxOperands> spare_names_;
};

}  // namespace

std::unique_ptr<Definition> define(const Problem& problem, const Request& request) {
  validate(request.options);
  return std::make_unique<GemmDefinition>(validate(problem), request);
}

void Gemm::launch(const Args& args, Stream stream) const {
  Operation::launch(by_slot(args), stream);
}

void Gemm::check(const Args& args, Stream stream) const { Operation::check(by_slot(args), stream); }

}  // namespace gemmsmith
