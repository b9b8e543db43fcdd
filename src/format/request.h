// A request and a winner as JSON objects, which manifests and tuning files both hold.
#pragma once

#include <array>
#include <string_view>

#include "gemmsmith/fields.h"
#include "util/members.h"

namespace gemmsmith {

/// In the order of `Request::problem`'s alternatives.
constexpr auto kKinds =
    std::to_array<std::string_view>({"gemm", "conv", "quantizer", "norm", "chain", "moe"});

/// Reads the keys of a request, finishes `members`, and validates. Any others must have been taken.
Request read_request(const JsonValue& object, Members& members);
Winner read_winner(const JsonValue& object);

/// With what `validate` fills in. Throws `Error` if it is wrong.
Request validated(const Request& request);

}  // namespace gemmsmith
