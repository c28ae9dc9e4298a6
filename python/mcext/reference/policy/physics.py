"""The five classic control tasks, one state at a time, with Gymnasium's constants."""

import math
from collections.abc import Sequence
from typing import Protocol

State = Sequence[float]
Transition = tuple[State, float, bool]


class Physics(Protocol):
    """A task. `force_limit` bounds a continuous action and is 0 when actions are discrete."""

    force_limit: float

    def start(self, uniform: Sequence[float]) -> State:
        """The first state, from four uniform numbers."""

    def observe(self, state: State) -> State:
        """What the policy sees."""

    def step(self, state: State, action: float) -> Transition:
        """The next state, the reward, and whether the episode has terminated."""


def clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


def wrap(angle: float) -> float:
    """The same angle in [-pi, pi]."""
    return math.remainder(angle, math.tau)


class CartPole:
    """A pole hinged on a cart, by Euler steps. State: x, x', theta, theta'."""

    force_limit = 0.0

    def start(self, uniform: Sequence[float]) -> State:
        return [0.1 * u - 0.05 for u in uniform]

    def observe(self, state: State) -> State:
        return state

    def step(self, state: State, action: float) -> Transition:
        gravity, pole_mass, mass, half_length, dt = 9.8, 0.1, 1.1, 0.5, 0.02
        x, speed, theta, spin = state
        sin, cos = math.sin(theta), math.cos(theta)
        push = (20 * action - 10 + pole_mass * half_length * spin**2 * sin) / mass
        inertia = half_length * (4 / 3 - pole_mass * cos**2 / mass)
        angular = (gravity * sin - cos * push) / inertia
        linear = push - pole_mass * half_length * angular * cos / mass
        x, theta = x + dt * speed, theta + dt * spin
        fallen = abs(x) > 2.4 or abs(theta) > math.radians(12)
        return (x, speed + dt * linear, theta, spin + dt * angular), 1.0, fallen


class Pendulum:
    """A rod to swing up and hold, by semi-implicit Euler steps. State: theta, theta'."""

    force_limit = 2.0

    def start(self, uniform: Sequence[float]) -> State:
        return math.tau * uniform[0] - math.pi, 2 * uniform[1] - 1

    def observe(self, state: State) -> State:
        theta, spin = state
        return math.cos(theta), math.sin(theta), spin

    def step(self, state: State, action: float) -> Transition:
        dt = 0.05
        theta, spin = state
        cost = wrap(theta) ** 2 + 0.1 * spin**2 + 0.001 * action**2
        spin = clip(spin + dt * (15 * math.sin(theta) + 3 * action), -8, 8)
        return (theta + dt * spin, spin), -cost, False


class Acrobot:
    """Two links driven at the elbow, by one Runge-Kutta step. State: two angles, two speeds."""

    force_limit = 0.0

    def start(self, uniform: Sequence[float]) -> State:
        return [0.2 * u - 0.1 for u in uniform]

    def observe(self, state: State) -> State:
        a, b, spin_a, spin_b = state
        return math.cos(a), math.sin(a), math.cos(b), math.sin(b), spin_a, spin_b

    def step(self, state: State, action: float) -> Transition:
        dt, torque = 0.2, action - 1

        def moved(slope: State, time: float) -> State:
            return [value + time * rate for value, rate in zip(state, slope, strict=True)]

        k1 = self.rates(state, torque)
        k2 = self.rates(moved(k1, dt / 2), torque)
        k3 = self.rates(moved(k2, dt / 2), torque)
        k4 = self.rates(moved(k3, dt), torque)
        slope = [k1[i] + 2 * k2[i] + 2 * k3[i] + k4[i] for i in range(4)]
        a, b, spin_a, spin_b = moved(slope, dt / 6)
        spin_a = clip(spin_a, -4 * math.pi, 4 * math.pi)
        spin_b = clip(spin_b, -9 * math.pi, 9 * math.pi)
        raised = -math.cos(a) - math.cos(a + b) > 1
        return (wrap(a), wrap(b), spin_a, spin_b), 0.0 if raised else -1.0, raised

    @staticmethod
    def rates(state: State, torque: float) -> State:
        """The equations of motion for unit masses, lengths and moments of inertia."""
        gravity = 9.8
        a, b, spin_a, spin_b = state
        d1 = 3.5 + math.cos(b)
        d2 = 1.25 + 0.5 * math.cos(b)
        phi2 = 0.5 * gravity * math.sin(a + b)
        phi1 = 1.5 * gravity * math.sin(a) + phi2 - (0.5 * spin_b + spin_a) * spin_b * math.sin(b)
        drive = torque + d2 / d1 * phi1 - 0.5 * spin_a**2 * math.sin(b) - phi2
        elbow = drive / (1.25 - d2**2 / d1)
        return spin_a, spin_b, -(d2 * elbow + phi1) / d1, elbow


class MountainCar:
    """An underpowered car in a valley. State: position, speed."""

    force_limit = 0.0

    def start(self, uniform: Sequence[float]) -> State:
        return 0.2 * uniform[0] - 0.6, 0.0

    def observe(self, state: State) -> State:
        return state

    def step(self, state: State, action: float) -> Transition:
        position, speed = self.drive(state, 0.001 * (action - 1))
        return (position, speed), -1.0, position >= 0.5 and speed >= 0

    @staticmethod
    def drive(state: State, thrust: float) -> State:
        position, speed = state
        speed = clip(speed + (thrust - 0.0025 * math.cos(3 * position)), -0.07, 0.07)
        position = clip(position + speed, -1.2, 0.6)
        hit_wall = position == -1.2 and speed < 0
        return position, 0.0 if hit_wall else speed


class MountainCarContinuous(MountainCar):
    """The same car with a throttle, which costs fuel."""

    force_limit = 1.0

    def step(self, state: State, action: float) -> Transition:
        position, speed = self.drive(state, 0.0015 * action)
        arrived = position >= 0.45 and speed >= 0
        return (position, speed), 100.0 * arrived - 0.1 * action**2, arrived


TASKS: dict[str, Physics] = {
    "CartPole-v1": CartPole(),
    "Pendulum-v1": Pendulum(),
    "Acrobot-v1": Acrobot(),
    "MountainCar-v0": MountainCar(),
    "MountainCarContinuous-v0": MountainCarContinuous(),
}
