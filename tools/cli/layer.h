// A quantised layer of a checkpoint, given as PATH:LAYER.
#pragma once

#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

#include "cli/input.h"
#include "gemmsmith/weights.h"

namespace gemmsmith::cli {

struct PackedLayer {
  PackedInfo info;
  Input weights;
  std::optional<Input> bias;
};

/// Packs the layer's tensors, by the config that lies beside them.
PackedLayer open_layer(const std::string& flag, std::string_view argument);

/// The files in which the config of `checkpoint`, a file, is looked for, in order.
std::vector<std::filesystem::path> config_files(const std::filesystem::path& checkpoint);

}  // namespace gemmsmith::cli
