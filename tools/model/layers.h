// How servers join a model's matrices into layers, and divide those among ranks.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "model/inventory.h"

namespace gemmsmith::model {

/// Blocks repeat, and so does whatever is derived from them.
template <class T>
void add_once(std::vector<T>& all, T x) {
  if (std::ranges::count(all, x) == 0) all.push_back(std::move(x));
}

enum class Role {
  /// Each rank has all of it.
  whole,
  /// Ranks divide N.
  columns,
  /// Likewise, and its rows are the gate's and then those of up.
  gated,
  /// Ranks divide K, and sum their results.
  rows,
  /// A router is whole, and a head is divided by N. Checkpoints seldom quantise either.
  router,
  head,
  /// Its name does not tell.
  unknown,
};

struct Layer {
  /// The same in every block, such as "experts.gate_up".
  std::string name;
  Role role = Role::unknown;
  std::vector<Matrix> parts{};
  std::int64_t experts = 0;
  /// It is in the language model's blocks or is its head, and not in a tower or a projector.
  bool in_decoder = false;
};

/// Whether it stays wide unless the checkpoint names it.
inline bool is_exact(const Layer& layer) {
  return layer.role == Role::router || layer.role == Role::head;
}

/// Those of a list of experts become one layer.
std::vector<Layer> layers_of(const std::vector<Matrix>& matrices);

/// As `Layer::name` is made.
std::string short_name(const std::string& path, bool in_decoder);

/// Of all its parts and experts.
double weights_of(const Layer& layer);

struct Parallelism {
  std::int64_t tp = 1, ep = 1;
};

/// A product that one rank may ask for.
struct Shard {
  std::string name;
  std::int64_t n = 0, k = 0, experts = 0;
  bool bias = false, transposed = false, gated = false, keeps_f32 = false;
  /// Ranks share its K, so only one of them adds the bias.
  bool summed = false;
  /// It is one matrix of a model of Transformers.
  bool as_stored = false;
  /// A checkpoint's blocks of scales are cut, where parts are joined or by the ranks' shares.
  bool cuts_rows = false, cuts_columns = false;
};

/// The first is what servers usually ask for. Throws `Error` if the ranks cannot share the layer.
std::vector<Shard> shards_of(const Layer& layer, Parallelism ranks);

}  // namespace gemmsmith::model
