"""Users' simulators, through Numba and through C."""

import ctypes
import pickle
import shutil
import subprocess
import traceback

import cloudpickle
import numba
import numpy as np
import pytest

from mcext import PolicyObjective, Simulator

WALK_IN_C = """
#include <stdint.h>
struct Bitgen { void *state, *next_uint64, *next_uint32; double (*next_double)(void *); };
extern "C" int reset(double *state, Bitgen *rng) {
  state[0] = rng->next_double(rng->state);
  return 0;
}
extern "C" int step(double *state, const double *action, double *reward, Bitgen *rng) {
  state[0] += action[0] - rng->next_double(rng->state);
  *reward = -state[0] * state[0];
  return state[0] > 2;
}
extern "C" int fail(double *, const double *, double *, Bitgen *) { return -7; }
"""


def reset_walk(state, rng):
    state[0] = rng.random()


def step_walk(state, action, rng):
    state[0] += action - rng.random()
    return -state[0] * state[0], state[0] > 2


def step_with_forces(state, action, rng):
    state[2] += 1
    state[0] += 0.1 * action.sum() + rng.random()
    state[1] = rng.random(dtype=np.float32)
    return state[2] * action[0] - abs(state[0]), False


def walk(reset=reset_walk, step=step_walk, **changes):
    return Simulator(reset, step, **{"state_size": 1, "actions": 2, "max_steps": 30} | changes)


def values(simulator, **arguments):
    objective = PolicyObjective(simulator, hidden=(3,), episodes=5, rng=0, **arguments)
    return objective(np.random.default_rng(0).normal(size=(9, objective.size)))


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    if not (compiler := shutil.which("c++")):
        pytest.skip("needs a C++ compiler")
    path = tmp_path_factory.mktemp("walk") / "walk.so"
    command = [compiler, "-shared", "-fPIC", "-ffp-contract=off", "-x", "c++", "-", "-o", path]
    subprocess.run(command, input=WALK_IN_C, text=True, check=True)
    return ctypes.CDLL(str(path))


def test_compiled_functions_draw_and_do_what_plain_python_does():
    bounds = [-1, 0, -np.inf], [3, np.inf, np.inf]
    simulator = walk(step=step_with_forces, state_size=3, observed=2, actions=bounds)
    np.testing.assert_allclose(values(simulator), values(simulator, backend="reference"), rtol=1e-9)


def test_c_gives_the_same_episodes_as_python_on_any_threads(library):
    in_c = walk(library.reset, library.step)
    expected = values(walk(), backend="reference")
    assert len(set(expected)) > 3
    np.testing.assert_equal(values(in_c, backend="reference"), expected)
    for threads in 1, 2, 7:
        np.testing.assert_equal(values(in_c, threads=threads), expected)
    np.testing.assert_equal(values(walk(library.reset, numba.njit(step_walk))), expected)


def test_an_exception_in_compiled_code_reaches_the_caller_with_its_line(library):
    def step_off_the_end(state, action, rng):
        return state[1 if rng.random() < 0.05 else 0], False

    with pytest.raises(IndexError, match="index 1 is out of bounds") as caught:
        values(walk(library.reset, step_off_the_end))
    assert "step_off_the_end" in "".join(traceback.format_tb(caught.tb))


def test_a_failure_in_c_is_raised(library, backend):
    with pytest.raises(RuntimeError, match="step failed with status -7"):
        values(walk(library.reset, library.fail), backend=backend)


def test_functions_that_numba_cannot_use_are_named(library):
    with pytest.raises(TypeError, match="Numba cannot compile step"):
        values(walk(library.reset, lambda state, action, rng: (object(), False)))
    with pytest.raises(TypeError, match=r"step must return \(reward, terminated\), not float64"):
        values(walk(library.reset, lambda state, action, rng: 1.0))


def test_c_functions_travel_by_a_factory(library):
    with pytest.raises(TypeError, match="pass a function that loads the library"):
        pickle.dumps(PolicyObjective(walk(library.reset, library.step)))
    path = library._name
    objective = PolicyObjective(lambda: walk(ctypes.CDLL(path).reset, ctypes.CDLL(path).step))
    weights = np.ones(objective.size)
    assert pickle.loads(cloudpickle.dumps(objective))(weights) == objective(weights)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"step": 3}, TypeError, "step must be a function"),
        ({"step": ctypes.CFUNCTYPE(ctypes.c_int)()}, TypeError, "step must be a function"),
        ({"reset": ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_double)(int)}, TypeError, "2 pointers"),
        ({"state_size": 0}, ValueError, "state_size must be at least 1"),
        ({"observed": 2}, ValueError, "observed must be at most 1"),
        ({"actions": [0, 1, 2]}, TypeError, "actions must be a count or"),
        ({"actions": (1, 0)}, ValueError, r"low\[0\] is 1.0, but must be at most high"),
        ({"actions": (np.nan, 0)}, ValueError, r"low\[0\] is nan"),
        ({"max_steps": None}, TypeError, "max_steps must be a number"),
    ],
)
def test_bad_simulators(changes, error, message):
    with pytest.raises(error, match=message):
        walk(**changes)
