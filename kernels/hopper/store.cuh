// What the stores share. Each defines a `Store`, with
//     take(p, work, consumer, result, owns)
// for the end of a tile. `result(place)` gives a value, and `owns(quad)` whether this block has it.
#pragma once

#include "hopper/epilogue.cuh"

namespace gemmsmith::hopper {

/// The other moments at which a store may act.
struct StoreBase {
  static DEVICE void prefetch_maps(const Params&) {}
  DEVICE void start_tile(const Params&, const Work&, const Consumer&) {}
  /// In each step of the next tile, when that has had its steps, and before the block ends.
  DEVICE void advance(const Params&, const Consumer&) {}
  DEVICE void flush(const Params&, const Consumer&) {}
  DEVICE void finish(const Params&, const Consumer&) {}
};

}  // namespace gemmsmith::hopper
