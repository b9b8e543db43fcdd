#include "bench/nvidia.h"
#include "bench/peers.h"

namespace gemmsmith::bench {
namespace {

constexpr int kDefaultAlgorithm = -1;

// An array in device memory, of pointers to matrices.
using Pointers = const void*;
// An array in host memory, with an entry for each group.
using PerGroup = const int*;

struct Library {
  CLibrary blas = open_toolkit_library("cublas");
  CFunction<Handle*> create{blas, "cublasCreate_v2"};
  CFunction<Handle> destroy{blas, "cublasDestroy_v2"};
  CFunction<Handle, Stream> set_stream{blas, "cublasSetStream_v2"};
  CFunction<Handle, void*, std::size_t> set_workspace{blas, "cublasSetWorkspace_v2"};
  CFunction<Handle, int, int, int, int, int, const void*, Pointers, int, int, Pointers, int, int,
            const void*, Pointers, int, int, int, int, int>
      batched{blas, "cublasGemmBatchedEx"};
  CFunction<Handle, PerGroup, PerGroup, PerGroup, PerGroup, PerGroup, const void*, Pointers, int,
            PerGroup, Pointers, int, PerGroup, const void*, Pointers, int, PerGroup, int, PerGroup,
            int>
      grouped{blas, "cublasGemmGroupedBatchedEx"};
};

const Library& library() {
  static const Library functions;
  return functions;
}

template <class To, class From>
std::vector<To> column(const std::vector<Group>& products, From Group::*field) {
  std::vector<To> values;
  values.reserve(products.size());
  for (const Group& product : products) values.push_back(static_cast<To>(product.*field));
  return values;
}

class Batch {
 public:
  Batch(Rotation& inputs, const std::vector<Group>& products)
      : count_(static_cast<int>(products.size())),
        input_(data_type(inputs.problem().a)),
        output_(data_type(inputs.workload().placement(Role::d).type)),
        compute_(compute_type(inputs.problem().a)),
        first_(count_, first_operation(inputs.problem())),
        second_(count_, second_operation(inputs.problem())),
        alpha_(count_, scalar_bits(inputs.problem().a, inputs.problem().alpha)),
        zeros_(count_, 0),
        ones_(count_, 1),
        m_(column<int>(products, &Group::m)),
        n_(column<int>(products, &Group::n)),
        k_(column<int>(products, &Group::k)),
        a_stride_(column<int>(products, &Group::a_stride)),
        b_stride_(column<int>(products, &Group::b_stride)),
        d_stride_(column<int>(products, &Group::d_stride)),
        workspace_(inputs.workload().device().allocate(kPeerWorkspaceBytes)) {
    Handle handle = nullptr;
    blas_.create(&handle);
    handle_ = blas_.destroy.own(handle);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const std::vector<Group> set = inputs.products(i);
      sets_.push_back({inputs.workload().table(column<const void*>(set, &Group::a)),
                       inputs.workload().table(column<const void*>(set, &Group::b)),
                       inputs.workload().table(column<const void*>(set, &Group::d))});
    }
  }

  void launch_equal(std::size_t set, Stream stream) {
    const auto [a, b, d] = sets_[set];
    blas_.batched(on(stream), first_[0], second_[0], n_[0], m_[0], k_[0], alpha_.data(), b, input_,
                  b_stride_[0], a, input_, a_stride_[0], zeros_.data(), d, output_, d_stride_[0],
                  count_, compute_, kDefaultAlgorithm);
  }

  void launch_grouped(std::size_t set, Stream stream) {
    const auto [a, b, d] = sets_[set];
    blas_.grouped(on(stream), first_.data(), second_.data(), n_.data(), m_.data(), k_.data(),
                  alpha_.data(), b, input_, b_stride_.data(), a, input_, a_stride_.data(),
                  zeros_.data(), d, output_, d_stride_.data(), count_, ones_.data(), compute_);
  }

 private:
  struct Set {
    Pointers a, b, d;
  };

  // Setting a stream drops the workspace, without which a captured call would allocate.
  Handle on(Stream stream) {
    if (stream != stream_) {
      blas_.set_stream(handle_.get(), stream);
      blas_.set_workspace(handle_.get(), workspace_.get(), kPeerWorkspaceBytes);
      stream_ = stream;
    }
    return handle_.get();
  }

  const Library& blas_ = library();
  int count_, input_, output_, compute_;
  std::vector<int> first_, second_, alpha_, zeros_, ones_;
  std::vector<int> m_, n_, k_, a_stride_, b_stride_, d_stride_;
  std::vector<Set> sets_;
  harness::Buffer workspace_;
  std::shared_ptr<void> handle_;
  Stream stream_ = nullptr;
};

std::vector<Variant> variants(const Inputs& inputs) {
  const Problem& p = inputs->problem();
  if ((size_of(p.a) == 1 && p.d != int32) || p.bias || p.beta != 0 || p.gather || p.scatter) {
    fail(Status::unsupported, "its batched calls take no FP8, scales, bias, C or row indices");
  }
  if (p.b != p.a) fail(Status::unsupported, "its batched calls take A and B of one type");
  const auto batch = std::make_shared<Batch>(*inputs, inputs->products(0));
  if (p.form == Form::strided || p.form == Form::pointers) {
    return {{inputs, std::bind_front(&Batch::launch_equal, batch), "cublasGemmBatchedEx"}};
  }
  // It reads the sizes from host memory, so a capture may fail, or replay something else.
  const auto launch = std::bind_front(&Batch::launch_grouped, batch);
  return {{inputs, launch, "cublasGemmGroupedBatchedEx, eager launches", true},
          {inputs, launch, "cublasGemmGroupedBatchedEx, in a graph"}};
}

}  // namespace

Contender cublas(const Inputs& inputs) {
  return {"cuBLAS", [inputs] { return variants(inputs); }, true};
}

}  // namespace gemmsmith::bench
