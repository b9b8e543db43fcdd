// Compilers accept a kernel that does not fit its registers, however much slower that makes it.
#pragma once

#include <string_view>

#include "compile/source.h"

namespace gemmsmith {

/// Whether a GPU's kernel keeps some of its variables in memory.
inline bool spills(const Binary& binary) {
  constexpr auto kAbsent = std::string::npos;
  if (binary.log.find(" bytes spill stores") != kAbsent) {
    return binary.log.find(" 0 bytes stack frame, 0 bytes spill stores") == kAbsent;
  }
  // AMD's report is in the code object, as MessagePack: a key, and then a byte of 0 for a 0.
  const auto counts_some = [&](std::string_view key) {
    const std::size_t at = binary.bytes.find(key);
    return at != kAbsent && binary.bytes[at + key.size()] != '\0';
  };
  return counts_some(".vgpr_spill_count") || counts_some(".private_segment_fixed_size");
}

}  // namespace gemmsmith
