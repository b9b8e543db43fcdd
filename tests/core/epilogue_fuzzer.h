#pragma once

#include <cstddef>
#include <cstdint>

/// Takes any bytes as an epilogue. Throws `std::logic_error` unless they are refused with a sound
/// message or give a sound formula. docs/epilogues.md has the command that runs it under libFuzzer.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);
