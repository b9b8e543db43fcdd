// The product that the flags and the files describe between them.
#include "harness/product.h"

#include <algorithm>
#include <string>
#include <utility>

#include "cli/fact.h"
#include "cli/fields.h"
#include "cli/job.h"
#include "cli/layer.h"
#include "util/fail.h"

namespace gemmsmith::cli {
namespace {

const Input* find_input(const Job& job, Slot role) {
  const auto found = job.inputs.find(role);
  return found == job.inputs.end() ? nullptr : &found->second;
}

void open_inputs(const Flags& flags, Job& job) {
  const auto open = [&](Slot role, std::string_view name) {
    if (auto input = open_tensor(flags, name)) job.inputs.emplace(role, std::move(*input));
  };
  open(Role::a, "a");
  open(Role::b, "b");
  open(Role::scale_a, "scale_a");
  open(Role::scale_b, "scale_b");
  open(Role::scale_d, "scale_d");
}

std::optional<PackedLayer> open_packed(const Flags& flags, Job& job) {
  const auto file = std::ranges::find(flags.files, "--layer", &TensorFile::flag);
  const bool given = file != flags.files.end();
  if ((given || job.product().packing) && job.inputs.contains(Role::b)) {
    reject("--b is given, but B is packed. Name its layer with --layer, and leave --b out.");
  }
  if (!given) return std::nullopt;
  if (job.product().packing) reject("--packing is given, but --layer tells it. Leave it out.");
  PackedLayer layer = open_layer(file->flag, file->argument);
  job.product().packing = layer.info.packing;
  return layer;
}

// Either of A and B has the other's type, unless a flag or a file gives its own.
void settle_types(const Flags& flags, Job& job) {
  Problem& p = job.product();
  const auto a = settle_type(find_input(job, Role::a), value_of<Type>(flags, "--dtype"), "--dtype");
  const Input* b = find_input(job, Role::b);
  if (!p.b && a && b != nullptr && b->tensor.dtype == dtype_of(*a)) p.b = a;
  p.b = settle_type(b, p.b, "--b-dtype");
  p.a = a.value_or(p.packing ? p.a : p.b.value_or(p.a));

  const bool has_scale_d = job.inputs.contains(Role::scale_d);
  if (has_scale_d && harness::writes_scales(p)) {
    reject(
        "--scale-d gives a tensor's scale, but --out-scaling computes them. Leave one of them "
        "out.");
  }
  if (has_scale_d) p.d_scaling = Granularity::tensor;
}

// The dimensions of A or B that come before its last two.
Shape leading_dimensions(const Input* input) {
  if (input == nullptr) return {};
  const Shape& shape = input->tensor.shape;
  if (shape.size() < 2 || shape.size() > 4) {
    reject("{} is no matrix. Give it 2 dimensions, or 3 or 4 for a batch.", input->label());
  }
  return {shape.begin(), shape.end() - 2};
}

// As in NumPy, a dimension that is 1 or missing stretches to fit the other operand's.
std::optional<std::int64_t> settle_batch(const Job& job, std::size_t axis,
                                         Fact<std::int64_t>& size) {
  int stretched = 0;
  bool present = false;
  for (const Slot role : {Role::a, Role::b}) {
    const Input* input = find_input(job, role);
    if (input == nullptr) continue;
    const Shape leading = leading_dimensions(input);
    present |= axis < leading.size();
    if (axis < leading.size() && (leading[axis] != 1 || job.product().form == Form::experts)) {
      size.learn(leading[axis], input->label());
    } else {
      ++stretched;
    }
  }
  if (size.value() ? stretched == 2 : present) size.learn(1, "--a and --b");
  return size.value();
}

void require_expert_shapes(const Job& job) {
  const Input* a = find_input(job, Role::a);
  const Input* b = find_input(job, Role::b);
  if (a != nullptr && a->tensor.shape.size() != 2) {
    reject("{} must be [m, k], with the rows of all experts one after another.", a->label());
  }
  if (b != nullptr && b->tensor.shape.size() != 3) {
    reject("{} must be [experts, n, k], with one matrix for each group size.", b->label());
  }
}

void settle_form(const Flags& flags, const PackedInfo* layer, Job& job) {
  Problem& p = job.product();
  const bool sized = !flags.group_sizes.empty();
  const auto form = value_of<Form>(flags, "--form");
  const auto max_batch = size_flag(flags, "--max-batch");
  const bool has_experts = layer != nullptr && layer->experts > 0;
  p.form = form.value_or(sized || has_experts ? Form::experts : Form::dense);
  if (p.form == Form::experts) require_expert_shapes(job);
  if (p.form == Form::groups && (!job.inputs.empty() || flags.out)) {
    reject("--form groups works on random operands only. Leave out the files and --out.");
  }
  if (sized && p.form != Form::experts && p.form != Form::masked && p.form != Form::groups) {
    reject("--group-sizes is given, but --form is {}. Use experts, masked or groups.",
           name(p.form));
  }

  Fact<std::int64_t> outer("the number of products"), inner("the second batch dimension");
  outer.learn(size_flag(flags, "--batch"), "--batch");
  if (sized) outer.learn(std::ssize(flags.group_sizes), "--group-sizes");
  if (layer != nullptr && (has_experts || p.form != Form::dense)) {
    outer.learn(std::max<std::int64_t>(layer->experts, 1), "--layer");
  }
  inner.learn(size_flag(flags, "--inner-batch"), "--inner-batch");
  const auto batch = settle_batch(job, 0, outer), inner_batch = settle_batch(job, 1, inner);
  const bool many = batch || inner_batch || max_batch;
  if (many && !form && p.form == Form::dense) p.form = Form::strided;

  const std::int64_t count = batch.value_or(max_batch.value_or(1));
  p.batch = range_around(count, max_batch, "batch");
  p.inner_batch = inner_batch.value_or(1);
  if (many || p.form != Form::dense) job.batch.push_back(count);
  if (inner_batch) job.batch.push_back(*inner_batch);
}

struct Sizes {
  static constexpr std::string_view kRemedy =
      "A is [m, k] and B is [n, k]. For a B stored as [k, n], add --transpose b.";
  Fact<std::int64_t> m{"m"}, n{"n", kRemedy}, k{"k", kRemedy};
};

void learn_matrix(const Input* input, const Layout& layout, Fact<std::int64_t>& rows,
                  Fact<std::int64_t>& columns) {
  if (input == nullptr) return;
  const auto last = input->tensor.shape.rbegin();
  rows.learn(last[layout.transposed ? 0 : 1], input->label());
  columns.learn(last[layout.transposed ? 1 : 0], input->label());
}

// Experts fill their m rows. Masked products and groups only have to fit in theirs.
void learn_group_sizes(const std::vector<GroupSize>& groups, Form form, Sizes& sizes) {
  const auto bound = [&groups](std::string_view what, Fact<std::int64_t>& size, auto member) {
    std::optional<std::int64_t> most;
    for (const GroupSize& group : groups) most = std::max(most, {group.*member});
    if (!size.value()) size.learn(most, "--group-sizes");
    if (most > size.value()) {
      reject("--group-sizes has {0} = {1}, but {0} is {2}. Raise {0}.", what, most.value_or(0),
             size.value().value_or(0));
    }
  };
  std::int64_t total = 0;
  for (const GroupSize& group : groups) {
    if (group.n && form != Form::groups) reject("--group-sizes has MxNxK. Add --form groups.");
    total += group.m;
  }
  if (form == Form::experts) sizes.m.learn(total, "the sum of --group-sizes");
  bound("m", sizes.m, &GroupSize::m);
  bound("n", sizes.n, &GroupSize::n);
  bound("k", sizes.k, &GroupSize::k);
}

void settle_sizes(const Flags& flags, const PackedInfo* layer, Job& job) {
  Problem& p = job.product();
  const std::vector<std::int64_t> listed = listed_m(flags);
  const bool list = listed.size() > 1;
  const bool by_rows = std::ranges::any_of(job.inputs, [&](const auto& input) {
    return input.first == Role::a || input.first == Role::scale_a ||
           harness::follows_d(p, input.first);
  });
  if (list && (by_rows || !flags.group_sizes.empty())) {
    reject("--m is a list, but a file or --group-sizes fixes the rows. Leave one of them out.");
  }
  const auto max_m = size_flag(flags, "--max-m");
  Sizes sizes;
  if (!listed.empty()) sizes.m.learn(listed.front(), "--m");
  sizes.n.learn(size_flag(flags, "--n"), "--n");
  sizes.k.learn(size_flag(flags, "--k"), "--k");
  if (layer != nullptr) {
    sizes.n.learn(layer->n, "--layer");
    sizes.k.learn(layer->k, "--layer");
  }
  learn_matrix(find_input(job, Role::a), p.a_layout, sizes.m, sizes.k);
  learn_matrix(find_input(job, Role::b), p.b_layout, sizes.n, sizes.k);
  if (!flags.group_sizes.empty()) learn_group_sizes(flags.group_sizes, p.form, sizes);
  if (!sizes.m.value()) sizes.m.learn(max_m, "--max-m");

  job.m = list ? listed : std::vector{sizes.m.required("--m, or --a FILE")};
  p.m = range_around({std::ranges::min(job.m), std::ranges::max(job.m)}, max_m, "m");
  p.n = sizes.n.required("--n, or --b FILE");
  p.k = sizes.k.required("--k, or --a or --b FILE");
}

}  // namespace

Job product_job(const Flags& flags) {
  Job job{{.problem = fields_of<Problem>(flags), .options = flags.options}};
  open_inputs(flags, job);
  const std::optional<PackedLayer> layer = open_packed(flags, job);
  const PackedInfo* packed = layer ? &layer->info : nullptr;
  settle_types(flags, job);
  settle_operands(flags, layer ? layer->bias : std::nullopt, job);
  settle_form(flags, packed, job);
  settle_sizes(flags, packed, job);
  fit_matrices(job);
  fit_scales(job, value_of<Scaling>(flags, "--scaling"));
  job.request = Signature(job.request).request();
  if (layer) {
    job.inputs.emplace(Role::b, layer->weights);
    require_fit(job, Signature(job.request).tensor(Role::b, job.sizes(job.m.front())),
                layer->weights);
  }
  return job;
}

}  // namespace gemmsmith::cli
