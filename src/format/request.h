// A request and a winner as JSON objects, which manifests and tuning files both hold.
#pragma once

#include <string>

#include "gemmsmith/context.h"
#include "util/members.h"

namespace gemmsmith {

/// Reads the keys of a request, finishes `members`, and validates. Any others must have been taken.
Request read_request(const JsonValue& object, Members& members);
Winner read_winner(const JsonValue& object);

/// Such as `"m": 16, "n": 64, "k": 64`, without braces. Fields at their defaults are left out, so
/// equal requests have equal text.
std::string members_of(const Request& request);
std::string members_of(const Winner& winner);

/// With what `validate` fills in. Throws `Error` if it is wrong.
Request validated(Request request);

}  // namespace gemmsmith
