// What an operation is built from: ordinary products, which pass through tuning, and kernels of its
// own. It asks for them once, and the same list is then described, precompiled or loaded.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "backend.h"
#include "cpu/jit.h"
#include "gpu/gpu_backend.h"
#include "ops/definition.h"
#include "tuning.h"

namespace gemmsmith {

class LoadedProduct;

class Parts {
 public:
  using Bind = std::function<void(std::shared_ptr<const cpu::LoadedObject>)>;

  /// Has `definition` ask for its parts. All four outlive this.
  Parts(const Definition& definition, Backend& backend, const Tuning& tuning, Builder& builder);

  /// The target. Exactly one of the two is not null.
  [[nodiscard]] const gpu::GpuBackend* gpu() const { return backend_.gpu(); }
  [[nodiscard]] const cpu::Machine* cpu() const { return backend_.cpu(); }

  /// Each says where `load` is to put the result, which must not move until then. A kernel's
  /// `description` needs only its name and reason.
  void add_product(Request request, LoadedProduct& into);
  void add_gpu_kernel(Kernel description, gpu::Program program, gpu::Modules& append_to);
  void add_cpu_kernel(Kernel description, Source source, Bind bind);

  [[nodiscard]] std::vector<Request> products() const;
  [[nodiscard]] std::vector<Kernel> plan() const;
  [[nodiscard]] std::vector<Emitted> emit() const;
  /// All that `load` would build, and the kernel that packs their weights.
  [[nodiscard]] std::vector<Source> sources() const;
  /// Builds and loads them, and gives up what launches them.
  [[nodiscard]] std::unique_ptr<Runner> load() &&;

 private:
  struct Product {
    Request request;
    LoadedProduct* into;

    [[nodiscard]] const Problem& problem() const { return std::get<Problem>(request.problem); }
  };

  struct OwnKernel {
    Kernel description;
    gpu::Program program;
    gpu::Modules* append_to = nullptr;
    Bind bind{};
  };

  [[nodiscard]] std::vector<Source> own_sources() const;
  void load_own_kernels();

  Backend& backend_;
  const Tuning& tuning_;
  Builder& builder_;
  std::vector<Product> products_;
  std::vector<OwnKernel> kernels_;
  std::unique_ptr<Runner> runner_;
};

}  // namespace gemmsmith
