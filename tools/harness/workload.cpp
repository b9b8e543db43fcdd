#include "harness/workload.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "harness/kinds.h"
#include "harness/product.h"
#include "util/fail.h"
#include "util/math.h"

namespace gemmsmith::harness {
namespace {

using Use = TensorInfo::Use;
using Passing = TensorInfo::Passing;

// Those along which elements differ, in a fixed order.
std::vector<Dimension> essential(std::vector<Dimension> dimensions) {
  std::erase_if(dimensions, [](Dimension x) { return x.size == 1 || x.stride == 0; });
  std::ranges::sort(dimensions);
  return dimensions;
}

void require_agreement(const TensorInfo& info, const Placement& placement) {
  std::vector<Dimension> listed;
  for (const TensorInfo::Dimension& x : info.shape()) listed.push_back({x.size, x.stride});
  const bool comparable =
      !placement.dimensions.empty() && info.span() > 0 && placement.of(0).end() > placement.origin;
  if (stored_type(info.type) != stored_type(placement.type) ||
      (comparable && essential(listed) != essential(placement.dimensions))) {
    fail(Status::runtime_failed, "The library's list and its headers disagree about {}.",
         info.name);
  }
}

// The placement of as much as the host holds.
Placement first_period(Placement placement) {
  if (placement.period == 0) return placement;
  Matrix& matrix = placement.matrices.front();
  placement.size -= (matrix.rows - placement.period) * matrix.stride;
  matrix.rows = placement.period;
  return placement;
}

// `buffer` starts with `image`, which has one period between its guard bands.
void repeat(Device& device, std::byte* buffer, const Placement& placement, const Bytes& image) {
  const Matrix& matrix = placement.of(0);
  const std::int64_t size = size_of(placement.type), first = placement.origin * size;
  const std::int64_t part = placement.period * matrix.stride * size;
  const std::int64_t whole = matrix.rows * matrix.stride * size;
  for (std::int64_t done = part; done < whole; done *= 2) {
    device.copy(buffer + first + done, buffer + first, std::min(done, whole - done));
  }
  device.upload(buffer + first + whole, std::span(image).subspan(first + part));
}

}  // namespace

Workload::Workload(Device& device, const AnyProblem& problem, Setup setup)
    : device_(&device), signature_(Request{.problem = problem}) {
  setup = visit([&](const auto& p) { return complete(p, std::move(setup)); });
  junk_ = visit([&](const auto& p) { return junk(p, setup); });
  for (const TensorInfo& info : signature_.tensors(setup.sizes())) {
    if (info.passing == Passing::groups) continue;
    Tensor& x = tensors_[info.slot];
    x.info = info;
    x.placement = visit([&](const auto& p) { return place(p, setup, info.slot); });
    require_agreement(info, x.placement);
    if (!setup.overwrites.contains(info.slot)) x.buffers = {device.allocate(x.placement.bytes())};
  }
  for (const auto& [result, input] : setup.overwrites) {
    tensors_.at(result).buffers = tensors_.at(input).buffers;
  }
  reload(std::move(setup));
}

void Workload::reload(Setup setup) {
  setup_ = visit([&](const auto& p) { return complete(p, std::move(setup)); });
  for (const auto& [slot, values] : setup_.values) {
    if (const TensorInfo info = signature_.tensor(slot); info.use != Use::read) {
      reject("{} is given, but the problem does not read it. Leave it out.", info.name);
    }
  }
  for (const auto& [slot, x] : tensors_) {
    if (x.info.use == Use::read) load(slot);
  }
  reset();
  args_ = make_args(slots(), 0);
}

void Workload::load(Slot slot) {
  Tensor& x = tensors_.at(slot);
  const Placement held = first_period(x.placement);
  Drawing how = visit([&](const auto& p) { return drawing(p, *this, slot); });
  if (!how.draw) how.draw = std::bind_front(fill_normal, held.type);
  x.image.resize(held.bytes());
  poison(x.image, how.gap);
  if (setup_.values.contains(slot)) {
    unpack(x.image, held, x.info.name, setup_.values.at(slot));
  } else {
    randomise(x.image, held, slot, setup_.seed, how.draw);
  }
  for (std::size_t i = 0; i < how.used_rows.size(); ++i) {
    for (std::int64_t row = 0; row < held.matrices[i].rows; ++row) {
      if (!how.used_rows[i][row]) poison_row(x.image, held, held.matrices[i], row, how.gap);
    }
  }
  device_->upload(memory(slot).data(), x.image);
  if (held.period > 0) repeat(*device_, memory(slot).data(), x.placement, x.image);
}

LaunchArgs Workload::make_args(const std::vector<Slot>& slots, std::size_t copy) {
  LaunchArgs args{.sizes = setup_.sizes(), .expected_m = setup_.expected_m};
  bool grouped = false;
  for (const Slot slot : slots) {
    const Passing passing = info(slot).passing;
    grouped = grouped || passing == Passing::in_groups;
    if (passing == Passing::direct) args.tensors[slot] = address(slot, 0, copy);
    if (passing != Passing::addresses) continue;
    std::vector<const void*> addresses(setup_.batch.value());
    for (std::int64_t i = 0; i < std::ssize(addresses); ++i) addresses[i] = address(slot, i, copy);
    args.tensors[slot] = table(addresses);
  }
  if (grouped) {
    args.sizes.m.reset();
    args.tensors[Role::groups] = table(group_records(*this, copy));
  }
  return args;
}

LaunchArgs Workload::args(const Operation& operation) {
  LaunchArgs args = args_;
  args.workspace = workspace(operation.workspace_bytes());
  return args;
}

Args Workload::args(const Gemm& gemm) {
  Args args = to_args(args_);
  args.workspace = workspace(gemm.workspace_bytes());
  return args;
}

LaunchArgs Workload::args(const Pass& pass, std::size_t copy) {
  for (const Slot slot : pass.tensors) {
    Tensor& x = tensors_.at(slot);
    // A server has just written its tables of indices, so those may stay in the caches.
    const bool shared = x.info.type == int32 && x.info.use == Use::read;
    while (x.buffers.size() <= copy) {
      const Buffer buffer = shared ? x.buffers[0] : device_->allocate(x.placement.bytes());
      if (!shared) device_->copy(buffer.get(), x.buffers[0].get(), x.placement.bytes());
      x.buffers.push_back(buffer);
    }
  }
  return make_args(pass.tensors, copy);
}

std::byte* Workload::workspace(std::size_t bytes) {
  if (bytes == 0) return nullptr;
  // It counts as a tensor whose elements are as long as the junk's pattern.
  Tensor& x = workspaces_[bytes];
  if (x.buffers.empty()) {
    const Setup setup{.misalign = {{0, junk_.misalign / 2}}, .guard_bands = setup_.guard_bands};
    x.placement = place_dense(setup, 0, f16, {ceil_div<std::int64_t>(bytes, 2)});
    x.buffers = {device_->allocate(x.placement.bytes())};
    device_->fill(x.buffers[0].get(), junk_.pattern, x.placement.bytes());
  }
  return x.buffers[0].get() + 2 * x.placement.origin;
}

void Workload::reset() {
  for (const auto& [slot, x] : tensors_) {
    if (setup_.overwrites.contains(slot)) {
      device_->upload(memory(slot).data(), image(setup_.overwrites.at(slot)));
    } else if (x.info.use == Use::written) {
      poison_output(*device_, memory(slot).data(), x.placement);
    }
  }
}

void Workload::reset_workspaces() {
  for (const auto& [bytes, x] : workspaces_) {
    device_->fill(x.buffers[0].get(), junk_.pattern, x.placement.bytes());
  }
}

Bytes Workload::read(Slot slot) const { return pack(download(slot), placement(slot)); }

void Workload::write(Slot slot, Bytes values) {
  setup_.values[slot] = std::move(values);
  load(slot);
}

Report Workload::check(const Pass& pass, double budget) const {
  Report report =
      visit([&](const auto& p) { return harness::check(p, *this, pass.result, budget); });
  Report overruns;
  for (const auto& [bytes, x] : workspaces_) {
    count_strays_in_bands(overruns, *device_, x.buffers[0].get(), x.placement, junk_.pattern);
  }
  report.workspace_overrun = overruns.strays > 0;
  return report;
}

Report Workload::check(double budget) const {
  const std::vector<Pass> all = passes();
  Report report;
  for (const Pass& pass : all) {
    report = check(pass, budget);
    if (all.size() > 1) report.subject = info(pass.result).name;
    if (!report.ok()) break;
  }
  return report;
}

std::vector<Pass> Workload::passes() const {
  return visit([&](const auto& p) { return harness::passes(p, *this); });
}

std::vector<Slot> Workload::slots() const {
  std::vector<Slot> slots;
  slots.reserve(tensors_.size());
  for (const auto& [slot, x] : tensors_) slots.push_back(slot);
  return slots;
}

std::byte* Workload::address(Slot slot, std::int64_t product, std::size_t copy) const {
  const Tensor& x = tensors_.at(slot);
  return x.buffers.at(copy).get() + x.placement.of(product).offset * size_of(x.placement.type);
}

std::span<std::byte> Workload::memory(Slot slot) const {
  const Tensor& x = tensors_.at(slot);
  return {x.buffers[0].get(), x.placement.bytes()};
}

Bytes Workload::download(Slot slot) const {
  Bytes bytes(memory(slot).size());
  device_->download(bytes, memory(slot).data());
  return bytes;
}

}  // namespace gemmsmith::harness
