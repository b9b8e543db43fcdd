#include <array>
#include <cstdlib>
#include <memory>

#include "bench/peers.h"
#include "util/fail.h"
#include "util/shared_library.h"

namespace gemmsmith::bench {
namespace {

// The numbers of its C interface.
constexpr int kCpu = 1, kInOrder = 1, kAnyLayout = 1;
constexpr int kSource = 1, kDestination = 17, kWeights = 33;
constexpr int kQueryName = 8, kQueryWeights = 131;

int number_of(Type type) {
  return type == f16 ? 1 : type == bf16 ? 2 : type == int32 ? 4 : type == int8 ? 5 : 3;
}

using Object = std::shared_ptr<void>;
using Sizes = std::array<std::int64_t, 2>;

struct Argument {
  int role;
  void* memory;
};

class OneDnn {
 public:
  OneDnn()
      : library_(open()),
        engine_(create("engine", "engine_create", kCpu, std::size_t{0})),
        stream_(create("stream", "stream_create", engine_.get(), kInOrder)) {
    library_.bind(execute_, "dnnl_primitive_execute");
    library_.bind(set_threads, "omp_set_num_threads");
  }

  /// With no `strides`, a primitive chooses the layout.
  [[nodiscard]] Object layout(Type type, Sizes sizes, std::optional<Sizes> strides) const {
    return strides ? create("memory_desc", "memory_desc_create_with_strides", 2, sizes.data(),
                            number_of(type), strides->data())
                   : create("memory_desc", "memory_desc_create_with_tag", 2, sizes.data(),
                            number_of(type), kAnyLayout);
  }

  [[nodiscard]] Object memory(const void* layout, const void* data) const {
    return create("memory", "memory_create", layout, engine_.get(), data);
  }

  [[nodiscard]] Object plan_matmul(const Object& a, const Object& b, const Object& d) const {
    return create("primitive_desc", "matmul_primitive_desc_create", engine_.get(), a.get(), b.get(),
                  nullptr, d.get(), nullptr);
  }

  [[nodiscard]] Object primitive(const Object& plan) const {
    return create("primitive", "primitive_create", plan.get());
  }

  [[nodiscard]] std::string name_of(const Object& plan) const {
    const char* name = "";
    call<int>("primitive_desc_query", plan.get(), kQueryName, 0, &name);
    return name;
  }

  /// A copy of B in the layout that `plan` has chosen.
  [[nodiscard]] Object reordered(const Object& plan, const Object& layout, const void* b) const {
    const auto* chosen = call<const void*>("primitive_desc_query_md", plan.get(), kQueryWeights, 0);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it asks oneDNN to allocate.
    Object copy = memory(chosen, reinterpret_cast<void*>(-1));
    const Object reorder = create("primitive_desc", "reorder_primitive_desc_create", layout.get(),
                                  engine_.get(), chosen, engine_.get(), nullptr);
    run(primitive(reorder), {{kSource, memory(layout.get(), b).get()}, {kDestination, copy.get()}});
    return copy;
  }

  // On OpenMP's threads, it returns when the work is done.
  void run(const Object& primitive, std::initializer_list<Argument> arguments) const {
    check(execute_(primitive.get(), stream_.get(), static_cast<int>(arguments.size()),
                   arguments.begin()),
          "primitive_execute");
  }

  void (*set_threads)(int) = nullptr;

 private:
  static SharedLibrary open() {
    // Idle workers spin through the gap between two calls, but not between two turns.
    setenv("GOMP_SPINCOUNT", "30000", 1);
    return {{"libdnnl.so.3"}, "Install oneDNN 3, built with OpenMP."};
  }

  static void check(int status, std::string_view function) {
    if (status != 0) fail(Status::unsupported, "dnnl_{} returned {}.", function, status);
  }

  template <class Result, class... Arguments>
  Result call(std::string_view name, Arguments... arguments) const {
    Result (*function)(Arguments...) = nullptr;
    library_.bind(function, fmt::format("dnnl_{}", name).c_str());
    return function(arguments...);
  }

  [[nodiscard]] Object create(const char* kind, const char* function, auto... arguments) const {
    void* object = nullptr;
    check(call<int>(function, &object, arguments...), function);
    return {object, [this, kind](void* x) { call<int>(fmt::format("{}_destroy", kind), x); }};
  }

  SharedLibrary library_;
  Object engine_, stream_;
  int (*execute_)(void* primitive, void* stream, int count, const Argument* arguments) = nullptr;
};

Variant variant(const OneDnn& dnn, const Inputs& inputs, bool reorders) {
  const Problem& p = inputs->problem();
  const Group g = inputs->products(0).front();
  const auto strides = [](bool by_columns, std::int64_t stride) {
    return by_columns ? Sizes{1, stride} : Sizes{stride, 1};
  };
  const Object a = dnn.layout(p.a, {g.m, g.k}, strides(p.a_layout.transposed, g.a_stride));
  const Object b = dnn.layout(p.a, {g.k, g.n}, strides(!p.b_layout.transposed, g.b_stride));
  const Object d = dnn.layout(p.d.value(), {g.m, g.n}, strides(false, g.d_stride));
  const Object plan = dnn.plan_matmul(a, reorders ? dnn.layout(p.a, {g.k, g.n}, {}) : b, d);
  const std::string name = dnn.name_of(plan);
  // To time that would take minutes.
  if (name.starts_with("ref")) fail(Status::unsupported, "It has only reference code for this.");

  std::vector<std::array<Object, 3>> sets;
  for (std::size_t i = 0; i < inputs->size(); ++i) {
    const Group own = inputs->products(i).front();
    sets.push_back({dnn.memory(a.get(), own.a),
                    reorders ? dnn.reordered(plan, b, own.b) : dnn.memory(b.get(), own.b),
                    dnn.memory(d.get(), own.d)});
  }
  const auto launch = [&dnn, sets, matmul = dnn.primitive(plan)](std::size_t set, Stream) {
    const auto& x = sets[set];
    dnn.run(matmul, {{kSource, x[0].get()}, {kWeights, x[1].get()}, {kDestination, x[2].get()}});
  };
  return {inputs, launch, name + (reorders ? ", B reordered ahead" : "")};
}

std::vector<Variant> variants(const Inputs& given, const Options& options) {
  static const OneDnn dnn;
  dnn.set_threads(options.max_threads);
  const Problem& p = given->problem();
  const Inputs inputs = restated(given, validate({.m = p.m,
                                                  .n = p.n,
                                                  .k = p.k,
                                                  .a = p.a,
                                                  .d = p.a == int8 ? int32 : p.d,
                                                  .a_layout = p.a_layout,
                                                  .b_layout = p.b_layout,
                                                  .d_layout = p.d_layout}));
  std::vector all{variant(dnn, inputs, false)};
  if (options.static_weights) all.push_back(variant(dnn, inputs, true));
  for (Variant& each : all) each.note += inputs == given ? "" : ", the plain product";
  return all;
}

}  // namespace

Contender onednn(const Inputs& inputs, const Options& options) {
  return {"oneDNN", [=] { return variants(inputs, options); }, true};
}

}  // namespace gemmsmith::bench
