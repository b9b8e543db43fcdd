// Judges the cost model against timings, and fits its coefficients to them.
#pragma once

#include <array>
#include <span>
#include <string_view>
#include <vector>

#include "fit/timings.h"
#include "plan/hopper/coefficients.h"

namespace gemmsmith::fit {

using hopper::Coefficients;

struct Coefficient {
  std::string_view name;
  double Coefficients::*value;
};

constexpr auto kCoefficients = std::to_array<Coefficient>({
    {"memory_rate", &Coefficients::memory_rate},
    {"sm_memory_rate", &Coefficients::sm_memory_rate},
    {"a_from_l2", &Coefficients::a_from_l2},
    {"decode_rate", &Coefficients::decode_rate},
    {"a_rate", &Coefficients::a_rate},
    {"least_step", &Coefficients::least_step},
    {"launch", &Coefficients::launch},
    {"launch_if_full", &Coefficients::launch_if_full},
    {"queue_rate", &Coefficients::queue_rate},
    {"quad", &Coefficients::quad},
    {"peer", &Coefficients::peer},
    {"crowding", &Coefficients::crowding},
    {"short_ring", &Coefficients::short_ring},
    {"decoded_slab", &Coefficients::decoded_slab},
    {"decoded_step", &Coefficients::decoded_step},
    {"decoded_alone", &Coefficients::decoded_alone},
    {"packed_rate", &Coefficients::packed_rate},
    {"int4_to_16", &Coefficients::int4_to_16},
    {"fp4_to_16", &Coefficients::fp4_to_16},
    {"int4_to_fp8", &Coefficients::int4_to_fp8},
    {"fp4_to_fp8", &Coefficients::fp4_to_fp8},
    {"row", &Coefficients::row},
    {"fp8_row", &Coefficients::fp8_row},
    {"step_pause", &Coefficients::step_pause},
    {"refill", &Coefficients::refill},
    {"multicast", &Coefficients::multicast},
    {"gathering", &Coefficients::gathering},
    {"start", &Coefficients::start},
    {"start_if_full", &Coefficients::start_if_full},
    {"block", &Coefficients::block},
    {"persistence", &Coefficients::persistence},
    {"split_quad", &Coefficients::split_quad},
    {"whole_quad", &Coefficients::whole_quad},
    {"cluster", &Coefficients::cluster},
    {"restart", &Coefficients::restart},
    {"expert_memory_rate", &Coefficients::expert_memory_rate},
    {"expert_chunk", &Coefficients::expert_chunk},
    {"expert_block", &Coefficients::expert_block},
    {"expert_short_ring", &Coefficients::expert_short_ring},
    {"expert_last_wave", &Coefficients::expert_last_wave},
    {"expert_start", &Coefficients::expert_start},
    {"expert_tail", &Coefficients::expert_tail},
    {"expert_tail_if_dealt", &Coefficients::expert_tail_if_dealt},
    {"expert_int4", &Coefficients::expert_int4},
    {"expert_fp4", &Coefficients::expert_fp4},
    {"expert_row", &Coefficients::expert_row},
    {"expert_line", &Coefficients::expert_line},
    {"expert_step", &Coefficients::expert_step},
    {"expert_tile", &Coefficients::expert_tile},
    {"expert_quad", &Coefficients::expert_quad},
    {"expert_staged_quad", &Coefficients::expert_staged_quad},
    {"expert_alone", &Coefficients::expert_alone},
    {"expert_pause", &Coefficients::expert_pause},
    {"expert_refill", &Coefficients::expert_refill},
    {"expert_next_tile", &Coefficients::expert_next_tile},
    {"expert_restart", &Coefficients::expert_restart},
});
static_assert(sizeof(Coefficients) == kCoefficients.size() * sizeof(double));

struct Score {
  /// The share by which the planner's choice is slower than the fastest timed schedule: as a
  /// geometric mean over the problems, and at most.
  double loss = 0, worst_loss = 0;
  /// The problems whose choice was not timed. There the loss is that of the next choice that was.
  int problems = 0, untimed = 0;
};

Score score(std::span<const Sweep> sweeps, const Coefficients& coefficients);

/// Those that make a difference to the sweeps that are not held out. Where all are of experts, only
/// their own: the others are better known from dense layers.
std::vector<Coefficient> coefficients_of(std::span<const Sweep> sweeps);

/// The best of `start` and of `trials` others, by the sweeps that are not held out.
Coefficients improve(std::span<const Sweep> sweeps, Coefficients start, int trials);

}  // namespace gemmsmith::fit
