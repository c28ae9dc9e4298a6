"""The rollout kernels: networks play episodes of the built-in tasks and of users' simulators."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from mcext.policy.trial import Outcomes, Trial
from mcext.reference.base import uniform
from mcext.reference.policy.physics import TASKS, Physics
from mcext.reference.policy.playing import Floats, play
from mcext.reference.policy.simulators import SimulatorGame, reset_from_c, step_from_c


class ClassicGame:
    def __init__(self, physics: Physics) -> None:
        self._physics = physics

    def reset(self, seed: int, episode: int) -> Floats:
        self._state = self._physics.start(uniform(seed, episode, 0, 0, 4).tolist())
        return np.array(self._physics.observe(self._state))

    def step(self, outputs: Floats) -> tuple[Floats, float, bool]:
        limit = self._physics.force_limit
        action = limit * math.tanh(outputs[0]) if limit else int(outputs.argmax())
        self._state, reward, terminated = self._physics.step(self._state, action)
        return np.array(self._physics.observe(self._state)), reward, terminated


def play_classic(task: str, weights: Floats, trial: Trial, threads: int) -> Outcomes:
    return play(ClassicGame(TASKS[task]), weights, trial)


def step_classic(
    task: str, state: Sequence[float], action: float
) -> tuple[list[float], list[float], float, bool]:
    """The next state, its observation, the reward, and whether the episode has terminated."""
    state, reward, terminated = TASKS[task].step(state, action)
    return list(state), list(TASKS[task].observe(state)), reward, terminated


def play_simulator(
    reset: int,
    step: int,
    state_size: int,
    low: Floats,
    high: Floats,
    replay: Callable[[int, int], object],
    weights: Floats,
    trial: Trial,
    threads: int,
) -> Outcomes:
    """`reset` and `step` are addresses. A failure raises here, so nothing needs a `replay`."""
    functions = reset_from_c(reset), step_from_c(step)
    return play(SimulatorGame(*functions, state_size, trial.widths[0], low, high), weights, trial)
