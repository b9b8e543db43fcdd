// What a test may set and see of the stand-in for NVIDIA's driver.
#pragma once

namespace gemmsmith::test {

struct StandIn {
  int version = 13000, capability = 90, sms = 114;
  /// What `cuInit` returns.
  int start_result = 0;

  bool started = false;
  int loaded = 0, unloaded = 0;
};

StandIn& stand_in();

}  // namespace gemmsmith::test
