// The GPU that a `Context` adopts, and the kernels loaded on it.
#pragma once

#include <string>

#include "compile/source.h"
#include "cuda/driver.h"
#include "gemmsmith/context.h"

namespace gemmsmith::cuda {

struct Device {
  int ordinal = 0, sms = 0;
  /// Null for the device's primary context, which is not started until a kernel is loaded.
  ContextHandle context = nullptr;
  std::string name;
};

/// The calling thread's device, else the first. Throws `Status::unavailable` unless it is a Hopper.
Device current_device();

Component device_component();

/// One kernel. Other contexts than its home get their own copies when they first launch it.
class Module {
 public:
  /// `shape` gives the block and its shared memory, and the blocks of a cluster as its grid.
  Module(const Device& device, const std::string& entry, const Binary& binary,
         const LaunchConfig& shape);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  ~Module();

  /// The clusters that the device can run at once.
  [[nodiscard]] int resident_clusters() const { return resident_clusters_; }
  [[nodiscard]] ContextHandle home() const { return home_; }

  void launch(ContextHandle current, const LaunchConfig& config, void* argument) const;

 private:
  void load(const std::string& entry, LaunchConfig shape);

  const Driver& driver_;
  ContextHandle home_;
  LibraryHandle library_ = nullptr;
  KernelHandle kernel_ = nullptr;
  FunctionHandle function_ = nullptr;
  int resident_clusters_ = 0;
};

}  // namespace gemmsmith::cuda
