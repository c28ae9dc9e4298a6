"""What every strategy promises, whatever its algorithm."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tests.es.strategies import (
    FULL,
    assert_finite,
    assert_same_state,
    every_strategy,
    make,
    run,
    shrinking,
    sphere,
)

pytestmark = every_strategy

BOXES = pytest.mark.parametrize(
    "bounds", [None, [(0, 1), (-1, None), (0.2, 0.2), (None, 0.9), (-1, 1)]], ids=["free", "boxed"]
)


def test_counts_and_best_so_far(name, backend):
    strategy = make(name, popsize=9, backend=backend)
    assert (strategy.popsize, strategy.generation, strategy.evaluations) == (9, 0, 0)
    assert strategy.mean.tolist() == [0.5, -0.3, 0.2, 0.9, -0.7]
    assert strategy.stop() == {}
    seen = []
    for _ in range(4):
        points = strategy.ask()
        assert (points.shape, points.dtype) == ((9, 5), np.float64)
        seen.extend(points)
        strategy.tell(points, sphere(points))
    assert (strategy.generation, strategy.evaluations) == (4, 36)
    best = min(seen, key=sphere)
    assert (strategy.best_x.tolist(), strategy.best_f) == (best.tolist(), sphere(best))


def test_first_population_has_the_given_mean_and_scales(name):
    sigma0 = np.array([1e-3, 1.0, 1e3])
    strategy = make(name, [1.0, 2.0, 3.0], sigma0)
    np.testing.assert_allclose(strategy.stds, sigma0)
    z = (strategy.ask(10_000) - [1, 2, 3]) / sigma0
    np.testing.assert_allclose(z.mean(axis=0), 0, atol=0.05)
    np.testing.assert_allclose(np.cov(z.T), np.eye(3), atol=0.07)


def test_stds_and_axis_lengths_describe_the_samples(name):
    strategy = make(name, sigma0=[0.3, 0.2, 0.3, 0.1, 0.3])
    run(strategy, lambda x: sphere(x) + 30 * x.sum(axis=1) ** 2, 12)
    points = strategy.ask(20_000)
    np.testing.assert_allclose(points.std(axis=0), strategy.stds, rtol=0.04)
    if name != "GA":  # Its children are a mixture, which it describes coordinate by coordinate.
        axes = np.sqrt(np.linalg.eigvalsh(np.cov(points.T)))
        np.testing.assert_allclose(axes, strategy.axis_lengths, rtol=0.06)


def test_the_mean_and_the_step_size_can_be_set(name):
    strategy = run(make(name), sphere, 5)
    stds = 3 * strategy.stds
    strategy.sigma *= 3
    strategy.mean = np.full(5, 40.0)
    strategy.set_bounds((0, 100))
    z = (strategy.ask(10_000) - 40) / stds
    np.testing.assert_allclose(z.mean(axis=0), 0, atol=0.05)
    np.testing.assert_allclose(z.std(axis=0), 1, atol=0.05)


def test_minimises(name):
    strategy = run(make(name, **shrinking(name, 0.97)), lambda x: sphere(x - 0.4), 400)
    np.testing.assert_allclose(strategy.mean, 0.4, atol=1e-3)


def test_the_seed_decides_the_run(name):
    assert_same_state(run(make(name), sphere, 5), run(make(name), sphere, 5))
    assert not np.array_equal(make(name).ask(), make(name, rng=1).ask())


@BOXES
def test_backends_agree(name, bounds):
    native, twin = (make(name, bounds=bounds, backend=b) for b in ("native", "reference"))
    for generation in range(20):
        points, twin_points = native.ask(), twin.ask()
        np.testing.assert_allclose(points, twin_points, atol=1e-9)
        values = sphere(points).round(2 if generation % 4 else 0)
        if generation % 3 == 0:
            points[1] = twin_points[1] = points[1] + 0.01 * 2**generation
            values[:2] = np.nan, 0
        native.tell(points, values)
        twin.tell(twin_points, values)
        assert native.stop() == twin.stop()
    assert_same_state(native, twin, 1e-8)
    np.testing.assert_allclose(native.stds, twin.stds, 1e-8)


@pytest.mark.parametrize("bounds", [None, (-1, 1)])
def test_same_bits_on_any_number_of_threads(name, bounds):
    x0 = np.linspace(-1, 1, 130 if name in FULL else 2_500)
    single, *others = (
        run(make(name, x0, popsize=70, bounds=bounds, threads=threads), sphere, 4)
        for threads in (1, 2, 7)
    )
    for other in others:
        assert_same_state(single, other)


@BOXES
@pytest.mark.parametrize(
    "clone", [copy.deepcopy, copy.copy, lambda s: pickle.loads(pickle.dumps(s))]
)
def test_a_copy_between_ask_and_tell_continues_exactly(name, backend, bounds, clone):
    original = run(make(name, bounds=bounds, popsize=10, backend=backend), sphere, 2)
    points = original.ask()
    duplicate = clone(original)
    for strategy in (original, duplicate):
        strategy.tell(points, sphere(points))
        run(strategy, sphere, 2)
    assert duplicate.generation == 5
    assert_same_state(original, duplicate)


@BOXES
def test_points_may_be_asked_in_parts_and_told_in_any_order(name, bounds):
    whole, parts = (make(name, popsize=10, bounds=bounds) for _ in range(2))
    for _ in range(3):
        points = whole.ask()
        gathered = np.concatenate([parts.ask(count) for count in (3, 0, 1, 6)])
        np.testing.assert_allclose(gathered, points, atol=1e-12)
        whole.tell(points, sphere(points))
        parts.tell(gathered[::-1], sphere(points)[::-1])
    assert_same_state(whole, parts, 1e-10)


def test_a_point_that_was_not_asked_counts_like_its_draw(name, backend):
    drawing = run(make(name, popsize=10, backend=backend), sphere, 6)
    told_only = copy.deepcopy(drawing)
    # The shortest steps, of which none is shortened.
    candidates = drawing.ask(400)
    precision = np.linalg.inv(np.cov(candidates.T))
    steps = candidates - drawing.mean
    points = candidates[np.argsort(((steps @ precision) * steps).sum(axis=1))[:10]]
    for strategy in (drawing, told_only):
        strategy.tell(points, sphere(points))
    assert_same_state(drawing, told_only, 1e-9)


def test_an_injected_point_comes_first(name):
    strategy = make(name)
    strategy.inject(np.zeros(5))
    run(strategy, sphere, 1)
    assert strategy.best_f == 0


def test_arrays_are_neither_changed_nor_kept(name, backend):
    careful, careless = (make(name, backend=backend) for _ in range(2))
    run(careful, sphere, 1)
    points = careless.ask()
    values = sphere(points)
    before = points.copy(), values.copy()
    careless.tell(points, values)
    assert np.array_equal(points, before[0])
    assert np.array_equal(values, before[1])
    for array in (points, values, careless.mean, careless.best_x, careless.stds):
        array[:] = np.nan
    assert_same_state(careful, careless)


def test_a_refused_tell_loses_nothing(name, backend):
    strategy = make(name, popsize=6, backend=backend)
    points = strategy.ask()
    untouched = copy.deepcopy(strategy)
    broken = points.copy()
    broken[2, 3] = np.inf
    with pytest.raises(ValueError, match=r"points\[2, 3\] is inf"):
        strategy.tell(broken, np.zeros(6))
    with pytest.raises(ValueError, match="points must have the shape"):
        strategy.tell(points[:5], np.zeros(5))
    with pytest.raises(ValueError, match="values must have the shape"):
        strategy.tell(points, np.zeros(7))
    assert_same_state(strategy, untouched)


def test_a_damaged_state_is_refused(name):
    strategy = run(make(name), sphere, 3)
    state = strategy.state()
    for field, value in state.items():
        with pytest.raises((ValueError, TypeError), match=field):
            strategy.restore(
                state | {field: np.full(np.shape(value), np.nan) if np.size(value) else [np.nan]}
            )
    assert_same_state(strategy, run(make(name), sphere, 3))


@settings(max_examples=8)
@given(
    points=arrays(np.float64, (4, 5), elements=st.floats(allow_nan=False, allow_infinity=False)),
    values=arrays(np.float64, 4, elements=st.floats()),
    bounds=st.sampled_from([None, (-1, 1), (-1, None)]),
)
def test_any_finite_points_and_any_values_leave_it_finite(name, points, values, bounds):
    strategy = run(make(name, popsize=4, bounds=bounds), sphere, 2)
    for _ in range(3):
        strategy.tell(points, values)
    assert_finite(strategy)


def test_two_python_threads_may_share_one(name):
    strategy = make(name, np.ones(60), popsize=40)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: run(strategy, sphere, 15), range(2)))
    assert strategy.generation == 30
    assert_finite(strategy)
