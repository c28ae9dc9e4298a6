// The five classic control tasks, one episode a vector lane. Constants are Gymnasium's.
//
// A task has `kActions` discrete actions, or one force within `kForceLimit` when that is 0.
// `start` maps four uniform numbers to a state, and `step` advances the state in place.
#pragma once

#include <array>
#include <numbers>

#include "policy/elementary.hpp"

namespace mcext::lanewise {

using Uniforms = std::array<double, 4>;

struct Transition {
  F64 reward;
  I64 terminated;
};

struct CartPole {
  using State = std::array<F64, 4>;
  static constexpr std::size_t kActions = 2;

  static std::array<double, 4> start(Uniforms uniforms) {
    for (double& u : uniforms) u = 0.1 * u - 0.05;
    return uniforms;
  }

  static State observe(const State& state) { return state; }

  static Transition step(State& state, F64 action) {
    constexpr double kGravity = 9.8, kPoleShare = 0.1 / 1.1, kHalfLength = 0.5, kDt = 0.02;
    constexpr double kKick = 10 / 1.1, kMaxTilt = 12 * std::numbers::pi / 180;
    auto& [x, speed, theta, spin] = state;
    const auto [sin, cos] = sincos(theta);
    const F64 push = (2 * action - 1) * kKick + kPoleShare * kHalfLength * spin * spin * sin;
    const F64 inertia = kHalfLength * (4.0 / 3 - kPoleShare * cos * cos);
    const F64 angular = (kGravity * sin - cos * push) / inertia;
    x += kDt * speed;
    speed += kDt * (push - kPoleShare * kHalfLength * cos * angular);
    theta += kDt * spin;
    spin += kDt * angular;
    return {all(1), (x < -2.4) | (x > 2.4) | (theta < -kMaxTilt) | (theta > kMaxTilt)};
  }
};

struct Pendulum {
  using State = std::array<F64, 2>;
  static constexpr std::size_t kActions = 0;
  static constexpr double kForceLimit = 2;

  static std::array<double, 2> start(const Uniforms& u) {
    return {2 * std::numbers::pi * u[0] - std::numbers::pi, 2 * u[1] - 1};
  }

  static std::array<F64, 3> observe(const State& state) {
    const auto [sin, cos] = sincos(state[0]);
    return {cos, sin, state[1]};
  }

  static Transition step(State& state, F64 torque) {
    constexpr double kDt = 0.05;
    auto& [theta, spin] = state;
    const F64 tilt = wrap(theta);
    const F64 cost = tilt * tilt + 0.1 * spin * spin + 0.001 * torque * torque;
    spin = clip(spin + kDt * (15 * sincos(theta).sin + 3 * torque), -8, 8);
    theta += kDt * spin;
    return {-cost, I64{}};
  }
};

struct Acrobot {
  using State = std::array<F64, 4>;
  static constexpr std::size_t kActions = 3;

  static std::array<double, 4> start(Uniforms uniforms) {
    for (double& u : uniforms) u = 0.2 * u - 0.1;
    return uniforms;
  }

  static std::array<F64, 6> observe(const State& state) {
    const SineCosine a = sincos(state[0]), b = sincos(state[1]);
    return {a.cos, a.sin, b.cos, b.sin, state[2], state[3]};
  }

  // The equations of motion for unit masses, lengths and moments of inertia.
  static State rates(const State& state, F64 torque) {
    constexpr double kGravity = 9.8;
    const SineCosine a = sincos(state[0]), b = sincos(state[1]);
    const F64 spin_a = state[2], spin_b = state[3];
    const F64 d1 = 3.5 + b.cos;
    const F64 d2 = 1.25 + 0.5 * b.cos;
    const F64 phi2 = 0.5 * kGravity * (a.sin * b.cos + a.cos * b.sin);
    const F64 phi1 = 1.5 * kGravity * a.sin + phi2 - (0.5 * spin_b + spin_a) * spin_b * b.sin;
    const F64 drive = torque - 0.5 * spin_a * spin_a * b.sin - phi2;
    // Cramer's rule on the mass matrix [[d1, d2], [d2, 1.25]].
    const F64 inverse = 1 / (1.25 * d1 - d2 * d2);
    return {spin_a, spin_b, (-1.25 * phi1 - d2 * drive) * inverse,
            (d1 * drive + d2 * phi1) * inverse};
  }

  static State moved(State state, const State& slope, double time) {
    for (std::size_t i = 0; i < state.size(); ++i) state[i] += time * slope[i];
    return state;
  }

  // One classical Runge-Kutta step.
  static Transition step(State& state, F64 action) {
    constexpr double kDt = 0.2, kPi = std::numbers::pi;
    const F64 torque = action - 1;
    const State k1 = rates(state, torque);
    const State k2 = rates(moved(state, k1, kDt / 2), torque);
    const State k3 = rates(moved(state, k2, kDt / 2), torque);
    const State k4 = rates(moved(state, k3, kDt), torque);
    const State slope = moved(moved(moved(k1, k2, 2), k3, 2), k4, 1);
    const auto [a, b, spin_a, spin_b] = moved(state, slope, kDt / 6);
    state = {wrap(a), wrap(b), clip(spin_a, -4 * kPi, 4 * kPi), clip(spin_b, -9 * kPi, 9 * kPi)};
    const I64 raised = -sincos(a).cos - sincos(a + b).cos > 1;
    return {raised ? all(0) : all(-1), raised};
  }
};

struct Car {
  using State = std::array<F64, 2>;

  static std::array<double, 2> start(const Uniforms& u) { return {0.2 * u[0] - 0.6, 0}; }

  static State observe(const State& state) { return state; }

  // Returns where the car has reached `goal`.
  static I64 drive(State& state, F64 thrust, double goal) {
    auto& [position, speed] = state;
    speed = clip(speed + (thrust - 0.0025 * sincos(3 * position).cos), -0.07, 0.07);
    position = clip(position + speed, -1.2, 0.6);
    const I64 hit_wall = (position == -1.2) & (speed < 0);
    speed = hit_wall ? all(0) : speed;
    return (position >= goal) & (speed >= 0);
  }
};

struct MountainCar : Car {
  static constexpr std::size_t kActions = 3;

  static Transition step(State& state, F64 action) {
    return {all(-1), drive(state, 0.001 * (action - 1), 0.5)};
  }
};

struct MountainCarContinuous : Car {
  static constexpr std::size_t kActions = 0;
  static constexpr double kForceLimit = 1;

  static Transition step(State& state, F64 throttle) {
    const I64 arrived = drive(state, 0.0015 * throttle, 0.45);
    return {(arrived ? all(100) : all(0)) - 0.1 * throttle * throttle, arrived};
  }
};

}  // namespace mcext::lanewise
