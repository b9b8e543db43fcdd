#include "ops/parts.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "cpu/jit.h"
#include "ops/gemm/product.h"
#include "ops/pack/pack.h"

namespace gemmsmith {

Parts::Parts(const Definition& definition, Backend& backend, const Tuning& tuning, Builder& builder)
    : backend_(backend), tuning_(tuning), builder_(builder) {
  backend.check(definition.request().options);
  runner_ = definition.assemble(*this);
}

void Parts::add_product(Request request, LoadedProduct& into) {
  products_.push_back({std::move(request), &into});
}

void Parts::add_gpu_kernel(Kernel description, gpu::Program program, gpu::Modules& append_to) {
  description.threads = program.shape.threads;
  description.shared_bytes = program.shape.shared_bytes;
  kernels_.push_back({std::move(description), std::move(program), &append_to});
}

void Parts::add_cpu_kernel(Kernel description, Source source, Bind bind) {
  kernels_.push_back({std::move(description), {std::move(source), {}}, nullptr, std::move(bind)});
}

std::vector<Request> Parts::products() const {
  std::vector<Request> requests(products_.size());
  std::ranges::transform(products_, requests.begin(), &Product::request);
  return requests;
}

std::vector<Kernel> Parts::plan() const {
  std::vector<Kernel> all;
  for (const Product& x : products_) {
    for (Kernel& kernel : tuning_.plan(x.problem(), x.request.options)) {
      kernel.name = x.request.name;
      all.push_back(std::move(kernel));
    }
  }
  std::ranges::transform(kernels_, std::back_inserter(all), &OwnKernel::description);
  return all;
}

std::vector<Emitted> Parts::emit() const {
  std::vector<Emitted> all;
  all.reserve(products_.size() + kernels_.size());
  for (const Product& x : products_) {
    all.push_back({x.request.name, tuning_.emit(x.problem(), x.request.options)});
  }
  for (const OwnKernel& x : kernels_) all.push_back({x.description.name, x.program.source.text});
  return all;
}

std::vector<Source> Parts::sources() const {
  std::vector<Source> all = own_sources();
  for (const Product& x : products_) {
    std::ranges::move(tuning_.sources(x.problem(), x.request.options), std::back_inserter(all));
    if (x.problem().packing && gpu() != nullptr) {
      all.push_back(packer::program(gpu()->architecture()).source);
    }
  }
  return all;
}

std::unique_ptr<Runner> Parts::load() && {
  if (!kernels_.empty()) load_own_kernels();
  for (const Product& x : products_) {
    x.into->launcher_ = tuning_.compile(x.problem(), x.request.options);
  }
  return std::move(runner_);
}

std::vector<Source> Parts::own_sources() const {
  std::vector<Source> all;
  all.reserve(kernels_.size());
  for (const OwnKernel& x : kernels_) all.push_back(x.program.source);
  return all;
}

// As one list, so that they are compiled on all cores.
void Parts::load_own_kernels() {
  if (gpu::GpuBackend* gpu = backend_.gpu()) {
    std::vector<gpu::Program> programs(kernels_.size());
    std::ranges::transform(kernels_, programs.begin(), &OwnKernel::program);
    for (auto x = kernels_.begin(); const gpu::Module* module : gpu->load(programs)) {
      x++->append_to->push_back(module);
    }
    return;
  }
  const std::vector<Binary> binaries = builder_.build(own_sources(), backend_.compiler());
  for (auto x = kernels_.begin(); const Binary& binary : binaries) {
    x++->bind(cpu::load_shared(binary));
  }
}

}  // namespace gemmsmith
