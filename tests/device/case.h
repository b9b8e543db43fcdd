// All that it takes to repeat one launch.
#pragma once

#include <string>
#include <vector>

#include "gemmsmith/gemmsmith.hpp"
#include "harness/setup.h"

namespace gemmsmith::test {

using harness::Role;

struct Case {
  Problem problem{};
  Options options{};
  harness::Setup setup{};
};

/// A word for each thing that is not the default, such as "split_k=4".
std::vector<std::string> features(const Case& c);
std::vector<std::string> features(const Schedule& schedule);

/// One line.
std::string describe(const Case& c);

}  // namespace gemmsmith::test
