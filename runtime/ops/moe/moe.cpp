// The tensors of a layer of experts.
#include "gemmsmith/moe.h"

#include <algorithm>
#include <array>

#include "core/packing.h"
#include "core/role.h"
#include "ops/checks.h"
#include "ops/moe/problem.h"
#include "ops/moe/runner.h"
#include "util/fail.h"

namespace gemmsmith {
namespace moe {
namespace {

// Row-major, with no gaps.
TensorInfo dense(bool is_used, Type type, std::initializer_list<std::int64_t> shape) {
  TensorInfo x{.use = is_used ? Use::read : Use::none, .type = type};
  for (const std::int64_t size : shape) {
    for (int i = 0; i < x.rank; ++i) x.dimensions[i].stride *= size;
    append(x, size, 1);
  }
  return x;
}

// A row for each token.
TensorInfo by_token(Use use, Type type, std::int64_t columns, const Layout& layout = {}) {
  TensorInfo x{.use = use, .type = type};
  append(x, 0, std::max(layout.stride, columns), Picked::m);
  append(x, columns, 1);
  return x;
}

// The experts are one more of its own dimensions, which no launch picks.
TensorInfo of_product(const Problem& product, Role role) {
  TensorInfo x = Signature({.problem = product}).tensor(static_cast<int>(role));
  x.batch_rank = 0;
  x.dimensions.front().picked = Picked::none;
  return x;
}

std::array<Slot, kSlots> slots_of(const MoeProblem& p) {
  const auto slot = [](std::string_view name, TensorInfo x, std::string_view switch_on = {},
                       Slots may_be = 0) {
    x.name = name;
    return Slot{x, switch_on, may_be};
  };
  const auto read_if = [](bool is_used) { return is_used ? Use::read : Use::none; };
  const Problem up = up_product(p), down = down_product(p);
  const Routing routing = p.routing.value_or(Routing{});
  const Use of_picks = p.routing ? Use::written : Use::read;
  const TensorInfo given_scale = dense(granularity_a(p.scaling) == Granularity::tensor, f32, {1});
  const auto bias = [&](std::int64_t n) {
    return dense(p.bias.has_value(), p.bias.value_or(f32), {p.experts, n});
  };
  return {
      slot("x", by_token(Use::read, p.x, p.hidden, p.x_layout), {}, only(kY)),
      slot("up", of_product(up, Role::b)),
      slot("down", of_product(down, Role::b)),
      slot("ids", by_token(of_picks, p.ids, p.picks)),
      slot("weights", by_token(of_picks, f32, p.picks)),
      slot("y", by_token(Use::written, p.x, p.hidden, p.y_layout)),
      slot("scale_up", of_product(up, Role::scale_b), "scaling, and no packing"),
      slot("scale_down", of_product(down, Role::scale_b), "scaling, and no packing"),
      slot("scale_x", given_scale, "scaling tensor or tensor_row"),
      slot("scale_h", given_scale, "scaling tensor or tensor_row"),
      slot("bias_up", bias(up.n), "bias"),
      slot("bias_down", bias(down.n), "bias"),
      slot("shared", by_token(read_if(p.shared), p.x, p.hidden, p.y_layout), "shared", only(kY)),
      slot("expert_map", dense(p.all_experts > 0, int32, {p.all_experts}), "all_experts"),
      slot("logits", by_token(read_if(p.routing.has_value()), routing.logits, routed_experts(p)),
           "routing"),
      slot("routing_bias", dense(routing.bias, f32, {routed_experts(p)}), "routing.bias")};
}

class MoeDefinition final : public Definition {
 public:
  explicit MoeDefinition(Request valid)
      : Definition(std::move(valid), 16), p_(std::get<MoeProblem>(request().problem)) {
    for (const Slot& slot : slots_of(p_)) add(slot);
  }

  [[nodiscard]] Needs needs(const LaunchArgs& args) const override {
    if (size_within("m", p_.m, args.sizes.m) == 0) return {};
    for (const MoeSlot slot : {kUp, kDown}) {
      if (!p_.up_packing || is_aligned(args.tensors[slot], kPackedAlignment)) continue;
      reject("{} is at {}, but it is packed. Align it to {} bytes.", slots()[slot].tensor.name,
             args.tensors[slot], kPackedAlignment);
    }
    return {passed()};
  }

  [[nodiscard]] std::unique_ptr<Runner> assemble(Parts& parts) const override {
    return moe::assemble(parts, p_, request().options);
  }

 private:
  void lay_out(TensorInfo& x, const LaunchSizes& sizes) const override {
    TensorInfo::Dimension& first = x.dimensions.front();
    if (first.picked == Picked::m) first.size = sizes.m.value_or(p_.m.max);
  }

  const MoeProblem& p_;
};

}  // namespace
}  // namespace moe

std::unique_ptr<Definition> define(const MoeProblem& problem, const Request& request) {
  return std::make_unique<moe::MoeDefinition>(
      Request{request.name, moe::validated(problem, request.options), request.options});
}

void Moe::launch(const MoeArgs& args, Stream stream) const {
  const auto& [m, x, up, down, ids, weights, y, scale_up, scale_down, scale_x, scale_h, bias_up,
               bias_down, shared, expert_map, logits, routing_bias, workspace] = args;
  Operation::launch({{.m = m},
                     {x, up, down, ids, weights, y, scale_up, scale_down, scale_x, scale_h, bias_up,
                      bias_down, shared, expert_map, logits, routing_bias},
                     0,
                     workspace},
                    stream);
}

}  // namespace gemmsmith
