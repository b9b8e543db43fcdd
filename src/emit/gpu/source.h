// The text that the sources of all GPU kernels have in common.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "compile/source.h"
#include "emit/kernel_files.h"
#include "plan/gpu/architecture.h"
#include "plan/gpu/spec.h"

namespace gemmsmith::gpu {

/// A kernel, and what its launches need to know.
struct Program {
  Source source;
  Shape shape;
};

/// A constant of device code.
struct Constant {
  Constant(std::string_view name, bool value);
  Constant(std::string_view name, int value);
  /// `enumerator` is qualified, as in "Gating::none".
  Constant(std::string_view name, const std::string& enumerator);

  std::string definition;
};

/// One line each, every one after `prefix`.
std::string define(std::initializer_list<Constant> constants, std::string_view prefix = {});

/// Starts with the command that compiles it alone, and the vendor's basics.
SourceText begin_source(const Architecture& architecture, std::string_view entry);
/// With the options that it is compiled with.
Source source_of(const Architecture& architecture, const std::string& entry, std::string text);

std::string entry_name(const Matmul& problem, const Tile& tile, bool patches);

/// The names that device code has for these.
std::string_view device_type(Type type);
std::string id_name(TensorId id);

std::string problem_constants(const Matmul& problem, const Tile& fixed);
/// `more` holds a family's own members.
std::string side_struct(std::string_view name, const Side& side,
                        std::initializer_list<Constant> more);
std::string packed_struct(const Packing& x);

std::string_view scheduler_file(const Matmul& problem);

}  // namespace gemmsmith::gpu
