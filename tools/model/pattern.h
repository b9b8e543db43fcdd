// The patterns by which a config.json names modules. No pattern makes matching backtrack.
#pragma once

#include <functional>
#include <string>

#include "util/json.h"

namespace gemmsmith::model {

/// Whether a module's path matches.
using Pattern = std::function<bool(const std::string& path)>;

/// After "re:" comes a regular expression for the start of a path. Anything else is a glob for
/// whole parts of one. Throws `Error` for one that cannot be used.
Pattern pattern_of(const JsonValue& entry);

}  // namespace gemmsmith::model
