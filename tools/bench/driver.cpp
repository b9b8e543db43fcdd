#include "bench/driver.h"

#include <vector>

#include "bench/nvidia.h"

namespace gemmsmith::bench {
namespace {

constexpr unsigned kEventDisableTiming = 2;

struct Driver {
  SharedLibrary library{{"libcuda.so.1"}, "Install NVIDIA's driver."};

  Function<Handle*, unsigned> create_event{library, "cuEventCreate"};
  Function<Handle> destroy_event{library, "cuEventDestroy_v2"};
  Function<Handle, Stream> record{library, "cuEventRecord"};
  Function<Stream, Handle, unsigned> wait{library, "cuStreamWaitEvent"};

  Function<Handle*, const void*> load_module{library, "cuModuleLoadData"};
  Function<Handle> unload_module{library, "cuModuleUnload"};
  Function<Handle*, Handle, const char*> get_function{library, "cuModuleGetFunction"};
  Function<Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Stream,
           void**, void**>
      launch{library, "cuLaunchKernel"};
};

const Driver& driver() {
  static const Driver functions;
  return functions;
}

std::shared_ptr<void> create_event() {
  Handle event = nullptr;
  driver().create_event(&event, kEventDisableTiming);
  return driver().destroy_event.own(event);
}

}  // namespace

std::function<void(const Part&, Stream)> fan_out(harness::Device& gpu, int count) {
  struct Branch {
    harness::OwnedStream stream;
    std::shared_ptr<void> done;
  };
  std::vector<Branch> branches(count);
  for (Branch& branch : branches) branch = {gpu.create_stream(), create_event()};
  return [branches, start = create_event()](const Part& part, Stream trunk) {
    driver().record(start.get(), trunk);
    for (int i = 0; const auto& [stream, done] : branches) {
      driver().wait(stream.get(), start.get(), 0);
      part(i++, stream.get());
      driver().record(done.get(), stream.get());
      driver().wait(trunk, done.get(), 0);
    }
  };
}

harness::Work empty_launch() {
  constexpr const char* kPtx =
      ".version 7.0\n.target sm_80\n.address_size 64\n.visible .entry empty()\n{\nret;\n}\n";
  constexpr unsigned kBlocks = 132, kThreads = 384;
  Handle module = nullptr, function = nullptr;
  driver().load_module(&module, kPtx);
  const auto owner = driver().unload_module.own(module);
  driver().get_function(&function, module, "empty");
  return [owner, function, launch = driver().launch](Stream stream) {
    launch(function, kBlocks, 1, 1, kThreads, 1, 1, 0, stream, nullptr, nullptr);
  };
}

}  // namespace gemmsmith::bench
