// What `precompile` and `tune` work on: a problem, a model or a manifest.
#pragma once

#include <vector>

#include "cli/flags.h"
#include "cli/report.h"
#include "model/model.h"

namespace gemmsmith::cli {

/// Each has a name. Warns of the layers of a model that are skipped, and reports them.
std::vector<Request> gather_requests(const Flags& flags, Report& report);

/// Adds layers to the report's "skipped", with one warning for those that have the same reason.
void report_skipped(const std::vector<model::Skipped>& skipped, const std::string& target,
                    const Flags& flags, Report& report);

/// Its name and sizes. A convolution's n and k are those of the product that it amounts to.
Json to_json(const Request& request);

}  // namespace gemmsmith::cli
