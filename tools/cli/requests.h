// What `precompile` and `tune` work on: a problem, a model or a manifest.
#pragma once

#include <vector>

#include "cli/flags.h"
#include "cli/report.h"
#include "model/model.h"

namespace gemmsmith::cli {

/// Each has a name. Only a model has a source and shares. Its skipped layers are reported.
model::Model gather_requests(const Flags& flags, Report& report);

/// As a server on `target` makes them. On a GPU it sets no limit of threads, though a manifest from
/// a CPU may hold one. On gfx942, it converts a model's e4m3 as it loads it.
std::vector<Request> served_on(const std::string& target, std::vector<Request> requests,
                               const Flags& flags);

/// Adds layers to the report's "skipped", with one warning for those that have the same reason.
void report_skipped(const std::vector<model::Skipped>& skipped, const std::string& target,
                    const Flags& flags, Report& report);

/// Its name and its problem. A convolution's n and k are those of the product that it amounts to.
Json listing_of(const Request& request);

}  // namespace gemmsmith::cli
