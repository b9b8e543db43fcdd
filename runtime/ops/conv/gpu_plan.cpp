// Plans the GPU kernels of a convolution's passes.
#include <algorithm>
#include <bit>

#include "core/matmul.h"
#include "core/validate.h"
#include "ops/conv/gpu_kernels.h"
#include "util/fail.h"
#include "util/math.h"

namespace gemmsmith::gpu {
namespace {

// Each tensor's two indices. Features count in the order in which the fine tensor holds them.
struct Maps {
  IndexMap fine_patch, fine_feature, coarse_patch, coarse_channel;
  IndexMap weight_channel, weight_feature, bias_feature;
};

// The strides of the fine tensor.
struct FineStrides {
  explicit FineStrides(const Patches& p)
      : w(p.channels_last ? p.fine_channels : 1),
        h(w * p.size[2]),
        d(h * p.size[1]),
        channel(p.channels_last ? 1 : d * p.size[0]),
        sample(p.fine_channels * p.size[0] * p.size[1] * p.size[2]) {}

  std::int64_t w, h, d, channel, sample;
};

Maps maps_of(const Patches& p) {
  const FineStrides fine(p);
  const auto [kd, kh, kw] = p.kernel;
  const std::int64_t volume = kd * kh * kw, c = p.fine_channels, o = p.coarse_channels;
  const auto feature = [&](const IndexMap& position, const IndexMap& channel) {
    return p.channels_last ? channel.then(position) : position.then(channel);
  };
  return {.fine_patch = {{p.grid(2), kw * fine.w},
                         {p.grid(1), kh * fine.h},
                         {p.grid(0), kd * fine.d},
                         {0, fine.sample}},
          .fine_feature = feature({{kw, fine.w}, {kh, fine.h}, {kd, fine.d}}, {{c, fine.channel}}),
          .coarse_patch = {{p.patches(), p.channels_last ? o : 1}, {0, o * p.patches()}},
          .coarse_channel = {{o, p.channels_last ? 1 : p.patches()}},
          .weight_channel = {{o, p.features()}},
          .weight_feature = p.weight_channels_last ? feature({{volume, c}}, {{c, 1}})
                                                   : feature({{volume, 1}}, {{c, volume}}),
          .bias_feature = feature({{volume, 0}}, {{c, 1}})};
}

int power_of_two_within(std::int64_t limit) {
  return static_cast<int>(
      std::bit_floor(static_cast<std::uint64_t>(std::max<std::int64_t>(limit, 1))));
}

// Only 16-bit tiles may have their rows along the lines of shared memory.
bool lies_along_rows(const IndexMap& rows, const IndexMap& k, int bytes, int widest) {
  return bytes == 2 && widest_run(rows, k, widest) > widest_run(k, rows, widest);
}

PatchView input_view(const IndexMap& rows, const IndexMap& k, int bytes, int widest) {
  const bool along_rows = lies_along_rows(rows, k, bytes, widest);
  const IndexMap &along = along_rows ? rows : k, &lines = along_rows ? k : rows;
  PatchView view{rows, k, widest_run(along, lines, widest)};
  view.run_threads = kLineBytes / bytes / view.granule;
  // Where the next line continues a short run in memory, a warp follows it there.
  const std::int64_t run = along.run() / view.granule;
  if (lines.fastest().stride == along.run() && run < std::min(view.run_threads, 32)) {
    view.run_threads = power_of_two_within(run);
    view.line_threads =
        std::min(32 / view.run_threads, power_of_two_within(lines.fastest().extent));
  }
  return view;
}

class Planner {
 public:
  Planner(const Patches& patches, const PatchStyle& style, int sms, int alignment)
      : p_(patches),
        style_(style),
        maps_(maps_of(patches)),
        sms_(sms),
        alignment_(alignment),
        bytes_(size_of(patches.type)),
        widest_(alignment / bytes_) {}

  [[nodiscard]] PassPlan plan(Pass pass) const {
    switch (pass) {
      case Pass::coarsen:
        return apply_weights(pass, {maps_.fine_patch, maps_.fine_feature},
                             {maps_.weight_channel, maps_.weight_feature},
                             {maps_.coarse_patch, maps_.coarse_channel}, {{p_.coarse_channels, 1}});
      case Pass::refine: {
        PassPlan plan = apply_weights(pass, {maps_.coarse_patch, maps_.coarse_channel},
                                      {maps_.weight_feature, maps_.weight_channel},
                                      {maps_.fine_patch, maps_.fine_feature}, maps_.bias_feature);
        plan.finish = remainders();
        return plan;
      }
      case Pass::correlate:
        return correlate();
      default:
        return total(pass);
    }
  }

 private:
  [[nodiscard]] Product product(const PatchView& a, const PatchView& b, const PatchView& d,
                                Form form, bool bias = false) const {
    const auto along_rows = [&](const PatchView& x) {
      return lies_along_rows(x.rows, x.columns, bytes_, widest_);
    };
    const bool partial = form == Form::strided;
    Product product{lower({.a = p_.type,
                           .d = partial ? f32 : stored_type(p_.type),
                           .bias = bias ? std::optional(stored_type(p_.type)) : std::nullopt,
                           .form = form,
                           .a_layout = {.transposed = along_rows(a)},
                           .b_layout = {.transposed = partial && along_rows(b)}}),
                    a, b, d};
    product.problem.m = partial ? a.rows.size() : p_.batch.max * p_.patches();
    product.problem.n = b.rows.size();
    product.problem.k = partial ? p_.batch.max * p_.patches() : b.columns.size();
    product.tile = style_.tile(product);
    return product;
  }

  [[nodiscard]] PassPlan apply_weights(Pass pass, const PatchView& a, const PatchView& weights,
                                       PatchView d, const IndexMap& bias) const {
    const std::int64_t n = weights.rows.size(), k = weights.columns.size();
    d.granule = widest_run(d.columns, d.rows, widest_);
    while (style_.interleaves && d.granule > 2 &&
           weights.rows.fastest().extent % (4 * d.granule) != 0)
      d.granule /= 2;
    Product main = product(input_view(a.rows, a.columns, bytes_, widest_), weights, d, Form::dense,
                           p_.bias && pass == p_.passes.front());
    main.bias = bias;

    PassPlan plan{.pass = pass, .alignment = alignment_, .main = std::move(main)};
    const IndexMap order =
        weights.columns.then(interleaved(weights.rows, style_.interleaves ? d.granule : 1));
    const std::int64_t stride = packed_stride(p_.type, k);
    if (order.run() < n * k || stride != k || alignment_ < 16) {
      plan.pack = Copy{stored_type(p_.type), stored_type(p_.type), order, {{k, 1}, {n, stride}}};
      plan.workspace_bytes = n * stride * bytes_;
    }
    return plan;
  }

  // A thread holds 2 neighbouring sums out of 8. In this order, it gets `vector` out of 4 times
  // that.
  static IndexMap interleaved(const IndexMap& rows, int vector) {
    if (vector <= 2) return rows;
    const auto [extent, stride] = rows.fastest();
    IndexMap order{{2, stride},
                   {4, vector * stride},
                   {vector / 2, 2 * stride},
                   {extent / 4 / vector, 4 * stride * vector}};
    for (std::size_t i = 1; i < rows.digits().size(); ++i) order = order.then({rows.digits()[i]});
    return order;
  }

  // One box for each axis that the kernel does not divide.
  [[nodiscard]] std::vector<Copy> remainders() const {
    const FineStrides fine(p_);
    std::array<Digit, 3> box{{{p_.size[0], fine.d}, {p_.size[1], fine.h}, {p_.size[2], fine.w}}};
    const IndexMap channel{{p_.fine_channels, fine.channel}};
    std::vector<Copy> copies;
    for (int axis = 0; axis < 3; ++axis) {
      const std::int64_t covered = p_.grid(axis) * p_.kernel.at(axis);
      Digit& side = box.at(axis);
      side.extent -= covered;
      if (side.extent > 0) {
        const IndexMap place{box[2], box[1], box[0]};
        const IndexMap sample = p_.channels_last ? channel.then(place) : place.then(channel);
        copies.push_back({f32,
                          stored_type(p_.type),
                          {},
                          sample.then({{0, fine.sample}}),
                          covered * side.stride});
      }
      side.extent = covered;
    }
    return copies;
  }

  [[nodiscard]] PassPlan correlate() const {
    const std::int64_t m = p_.features(), n = p_.coarse_channels;
    Product main = product(input_view(maps_.fine_feature, maps_.fine_patch, bytes_, widest_),
                           input_view(maps_.coarse_channel, maps_.coarse_patch, bytes_, widest_),
                           {{{m, 1}}, {{n, m}}}, Form::strided);
    const std::int64_t tiles = ceil_div(m, main.tile.m) * ceil_div(n, main.tile.n);
    return in_parts({.pass = Pass::correlate, .alignment = alignment_, .main = std::move(main)},
                    style_.blocks_per_sm * sms_ / tiles,
                    maps_.weight_feature.then(maps_.weight_channel));
  }

  [[nodiscard]] PassPlan total(Pass pass) const {
    const bool fine = pass == Pass::total_fine;
    const std::int64_t channels = fine ? p_.fine_channels : p_.coarse_channels;
    const std::int64_t places = fine ? p_.size[0] * p_.size[1] * p_.size[2] : p_.patches();
    const int abreast = power_of_two_within(std::min<std::int64_t>(2 * channels - 1, 32));
    const Total main{stored_type(p_.type),
                     {{places, p_.channels_last ? channels : 1}, {0, channels * places}},
                     {channels, p_.channels_last ? 1 : places},
                     p_.channels_last || places < 32 ? abreast : 1};
    constexpr int kBlocksOnSm = 8;
    return in_parts({.pass = pass, .alignment = alignment_, .main = main},
                    kBlocksOnSm * sms_ / ceil_div(channels, main.abreast), {{channels, 1}});
  }

  [[nodiscard]] PassPlan in_parts(PassPlan plan, std::int64_t parts, const IndexMap& to) const {
    plan.parts = static_cast<int>(std::max<std::int64_t>(parts, 1));
    plan.finish = {{f32, stored_type(p_.type), {{to.size(), 1}}, to}};
    plan.workspace_bytes = plan.parts * to.size() * size_of(f32);
    return plan;
  }

  const Patches& p_;
  const PatchStyle& style_;
  Maps maps_;
  int sms_, alignment_, bytes_;
  /// In elements.
  int widest_;
};

}  // namespace

std::vector<PassPlan> plan_patches(const Patches& patches, const Options& options, int sms,
                                   const PatchStyle& style) {
  if (patches.batch.max * patches.patches() > kMaxSize) {
    fail(Status::unsupported, "batch {} has {} patches; one launch on a GPU takes {}. Lower it.",
         patches.batch.max, patches.batch.max * patches.patches(), kMaxSize);
  }
  if (options.max_sms > 0) sms = std::min(sms, options.max_sms);
  std::vector<PassPlan> plans;
  for (const Pass pass : patches.passes) {
    if (pass == patches.passes.front() && as_dense(patches)) continue;
    if (pass != Pass::total_coarse && pass != Pass::total_fine) {
      plans.push_back(Planner(patches, style, sms, 16).plan(pass));
    }
    plans.push_back(Planner(patches, style, sms, size_of(patches.type)).plan(pass));
  }
  return plans;
}

std::optional<Problem> as_dense(const Patches& p) {
  const bool ready_cut = p.size == p.kernel && p.channels_last == p.weight_channels_last;
  const bool pointwise = p.features() == p.fine_channels && p.channels_last;
  if (p.passes.front() != Pass::coarsen || !(ready_cut || pointwise)) return std::nullopt;
  Problem problem{.m = {p.batch.min * p.patches(), p.batch.max * p.patches()},
                  .n = p.coarse_channels,
                  .k = p.features(),
                  .a = p.type};
  if (p.bias) problem.bias = stored_type(p.type);
  return problem;
}

std::int64_t packed_stride(Type type, std::int64_t k) { return round_up(k, 16 / size_of(type)); }

}  // namespace gemmsmith::gpu
