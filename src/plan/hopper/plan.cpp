#include "plan/hopper/plan.h"

namespace gemmsmith::hopper {
namespace {

std::string loads(const Side& side) {
  switch (side.load) {
    case Load::host_map:
      return "TMA";
    case Load::device_map:
    case Load::device_map_if_aligned:
      return "TMA with maps built on the device";
    default:
      return "threads";
  }
}

}  // namespace

std::string Family::explain(const Spec& spec) {
  return fmt::format("A comes by {} and B by {}.", loads(spec.a), loads(spec.b));
}

Plan make_plan(const Matmul& problem, const Options& options, int sms) {
  return gpu::make_plan(Family{architectures().front(), options, sms}, problem);
}

}  // namespace gemmsmith::hopper
