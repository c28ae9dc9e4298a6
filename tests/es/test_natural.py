"""NES, PGPE, SNES and OpenAI-ES against their formulas."""

import numpy as np
import pytest

import mcext
from tests.es.strategies import assert_finite, assert_same_state, make, run, sphere

HESSIAN = np.array([[4.0, 1.0, 0.0], [1.0, 2.0, -0.5], [0.0, -0.5, 1.0]])
MEAN, SIGMA = np.array([1.0, -2.0, 0.5]), np.array([0.5, 2.0, 1.0])


def quadratic(points):
    return ((points @ HESSIAN) * points).sum(axis=1) / 2


@pytest.mark.parametrize("mirrored", [False, True])
def test_the_gradient_of_a_quadratic_is_the_analytic_one(mirrored):
    """E f = mean' H mean / 2 + sum(H_jj sigma_j^2) / 2."""
    strategy = mcext.NES(MEAN, SIGMA, shaping=None, mirrored=mirrored, popsize=400_000, rng=0)
    run(strategy, quadratic, 1)
    np.testing.assert_allclose(strategy.gradient, HESSIAN @ MEAN, atol=0.1)
    np.testing.assert_allclose(strategy.sigma_gradient, np.diag(HESSIAN) * SIGMA, atol=0.1)


@pytest.mark.parametrize("shaping", [None, "centered"])
def test_the_gradient_is_the_mean_of_value_times_score(backend, shaping):
    strategy = mcext.NES(MEAN, SIGMA, shaping=shaping, popsize=11, rng=0, backend=backend)
    points = strategy.ask()
    values = quadratic(points)
    strategy.tell(points, values)
    shaped = values - values.mean() if shaping is None else values.argsort().argsort() / 10 - 0.5
    steps = points - MEAN
    np.testing.assert_allclose(strategy.gradient, shaped @ (steps / SIGMA**2) / 11)
    np.testing.assert_allclose(
        strategy.sigma_gradient, shaped @ (steps**2 - SIGMA**2) / SIGMA**3 / 11
    )


def test_snes_takes_the_published_step(backend):
    strategy = mcext.SNES(MEAN, SIGMA, popsize=4, rng=0, backend=backend)
    points = strategy.ask()
    strategy.tell(points, [0, 1, 2, 3])
    utilities = np.log([3, 1.5, 1, 1]) / np.log(4.5) - 0.25
    z, eta = (points - MEAN) / SIGMA, (3 + np.log(3)) / (5 * np.sqrt(3))
    np.testing.assert_allclose(strategy.mean, MEAN + SIGMA * (utilities @ z))
    np.testing.assert_allclose(strategy.stds, SIGMA * np.exp(eta / 2 * utilities @ (z**2 - 1)))


@pytest.mark.parametrize("name", ["PGPE", "OpenAIES"])
def test_samples_are_mirrored(name):
    points = make(name, MEAN, SIGMA).ask()
    np.testing.assert_allclose(points[::2] - MEAN, MEAN - points[1::2], atol=1e-12)


@pytest.mark.parametrize(("learning_rate", "step"), [(0.01, 0.01), (None, SIGMA / 2)])
def test_the_first_step_of_adam_is_its_learning_rate(backend, learning_rate, step):
    strategy = make("OpenAIES", MEAN, SIGMA, learning_rate=learning_rate, backend=backend)
    run(strategy, quadratic, 1)
    np.testing.assert_allclose(strategy.mean, MEAN - step * np.sign(strategy.gradient), atol=1e-15)
    assert np.array_equal(strategy.stds, SIGMA)


def test_clipup_speeds_up_to_twice_its_learning_rate(backend):
    strategy = make("PGPE", learning_rate=0.01, backend=backend)
    means = [strategy.mean] + [run(strategy, sphere, 1).mean for _ in range(6)]
    speeds = np.linalg.norm(np.diff(means, axis=0), axis=1)
    np.testing.assert_allclose(speeds[[0, 2, 3, 4, 5]], [0.01, 0.02, 0.02, 0.02, 0.02])


@pytest.mark.parametrize("name", ["NES", "PGPE", "SNES", "OpenAIES"])
def test_equal_values_leave_only_the_decays(name, backend):
    strategy = make(name, MEAN, SIGMA, weight_decay=0.1, sigma_decay=0.5, backend=backend)
    run(strategy, lambda x: np.ones(len(x)), 2)
    np.testing.assert_allclose(strategy.mean, 0.81 * MEAN)
    np.testing.assert_allclose(strategy.stds, SIGMA / 4)


def test_weight_decay_stops_at_the_bound_nearest_to_zero():
    strategy = make("OpenAIES", [5.5], 0.1, bounds=(5, 6), weight_decay=0.3)
    assert run(strategy, lambda x: np.ones(len(x)), 40).mean[0] == pytest.approx(5)


def test_a_pair_with_equal_values_does_not_move_the_mean(backend):
    strategy = run(make("NES", np.zeros(4), mirrored=True, popsize=8, backend=backend), sphere, 1)
    np.testing.assert_allclose(strategy.mean, 0, atol=1e-15)


@pytest.mark.parametrize("scale", [1e-200, 1.0, 1e200])
def test_raw_values_work_at_any_scale(scale):
    strategy = run(make("NES", shaping=None), lambda x: scale * sphere(x), 300)
    assert sphere(strategy.mean) < 1e-6


def test_raw_values_that_are_not_finite_fall_back_to_ranks(backend):
    raw, ranked = (make("NES", shaping=s, popsize=4, backend=backend) for s in (None, "centered"))
    for strategy in (raw, ranked):
        strategy.tell(strategy.ask(), [3, np.nan, -np.inf, 1])
    assert_same_state(raw, ranked)
    assert_finite(raw)


@pytest.mark.parametrize("shaping", [None, "centered", "log"])
@pytest.mark.parametrize("optimizer", ["sgd", "adam", "clipup"])
@pytest.mark.parametrize("learning_rate", [None, 0.05])
def test_backends_agree_on_every_option(shaping, optimizer, learning_rate):
    options = {"shaping": shaping, "optimizer": optimizer, "learning_rate": learning_rate}
    options |= {"weight_decay": 0.01, "sigma_decay": 0.99, "popsize": 7}
    native, twin = (make("PGPE", backend=b, **options) for b in ("native", "reference"))
    assert_same_state(run(native, sphere, 10), run(twin, sphere, 10), 1e-9)


@pytest.mark.parametrize(
    "option",
    [
        {"shaping": "ranks"},
        {"optimizer": "rmsprop"},
        {"mirrored": "yes"},
        {"learning_rate": -1},
        {"sigma_learning_rate": np.nan},
        {"sigma_decay": 0},
        {"weight_decay": 2},
        {"learning_rat": 1},
    ],
)
def test_a_bad_option_is_named(option):
    with pytest.raises((ValueError, TypeError), match=next(iter(option))):
        make("NES", **option)
