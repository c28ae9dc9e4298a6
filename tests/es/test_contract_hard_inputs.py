"""Inputs that break other optimisers, given to every strategy."""

import numpy as np
import pytest

from tests.es.strategies import (
    ALL,
    assert_finite,
    every_strategy,
    make,
    run,
    run_until_stopped,
    shrinking,
    sphere,
)
from tests.processes import run_python


def inside(low, high, objective):
    def checked(points):
        assert ((low <= points) & (points <= high)).all()
        return objective(points)

    return checked


@every_strategy
def test_one_dimension_in_a_box_much_narrower_than_sigma0(name):
    strategy = make(name, [10.0], 1.0, bounds=(9.9, 10.1))
    run_until_stopped(strategy, inside(9.9, 10.1, lambda x: sphere(x - 10.03)), 300, target=1e-8)
    assert strategy.best_x[0] == pytest.approx(10.03, abs=1e-4)


@every_strategy
def test_equal_bounds_hold_a_coordinate_and_x0_may_be_integers(name, backend):
    x0, low, high = np.array([1, 2, 3]), np.array([-5, 2, -5]), np.array([5, 2, 5])
    strategy = make(name, x0, 1.0, bounds=np.column_stack([low, high]), backend=backend)
    run(strategy, inside(low, high, sphere), 40)
    assert strategy.mean[1] == 2
    assert strategy.best_f < 4.1
    assert (x0.tolist(), x0.dtype.kind) == ([1, 2, 3], "i")


@every_strategy
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x0": []}, "x0"),
        ({"x0": [0.0, np.nan]}, r"x0\[1\] is nan"),
        ({"sigma0": 0}, "sigma0"),
        ({"x0": [0.0, 3.0], "bounds": (-1, 1)}, r"x0\[1\] is 3.0, outside"),
        ({"popsize": 1}, "popsize"),
        ({"x0": np.zeros(1000), "popsize": 10**7}, "GiB"),
    ],
)
def test_a_bad_start_is_named(name, arguments, message):
    with pytest.raises(ValueError, match=message):
        make(name, **arguments)


@pytest.mark.parametrize("popsize", [12, 65, 1000])
def test_resampled_rows_with_tied_and_extreme_values_are_ranked_as_in_the_reference(popsize):
    rng = np.random.default_rng(0)
    special = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 5e-324, -5e-324, 1, np.nextafter(1, 2)]
    values = rng.choice([*special, *rng.standard_cauchy(popsize // 4)], popsize)
    rows = rng.integers(popsize, size=popsize)
    native, reference = (make("CMAES", popsize=popsize, backend=b) for b in ("native", "reference"))
    for strategy in (native, reference):
        strategy.inject(np.ones((2, 5)))
        strategy.tell(strategy.ask()[rows], values)
    np.testing.assert_allclose(native.mean, reference.mean, atol=1e-12)
    np.testing.assert_allclose(native.covariance, reference.covariance, atol=1e-12)


@every_strategy
def test_nan_ranks_last_and_is_never_the_best(name, backend):
    with_nan, with_inf, with_large = (make(name, popsize=6, backend=backend) for _ in range(3))
    for strategy, worst in [(with_nan, np.nan), (with_inf, np.inf), (with_large, 1e9)]:
        points = strategy.ask()
        strategy.tell(points, [5, worst, 1, 4, worst, 0])
        assert (strategy.best_f, strategy.best_x.tolist()) == (0, points[5].tolist())
    assert np.array_equal(with_nan.ask(), with_large.ask())
    assert np.array_equal(with_inf.stds, with_large.stds)


@every_strategy
@pytest.mark.parametrize(("value", "reason"), [(np.nan, "tolnan"), (7.0, "tolfun")])
def test_an_objective_without_information_stops_the_run(name, backend, value, reason):
    strategy = run_until_stopped(make(name, backend=backend), lambda x: np.full(len(x), value), 20)
    assert reason in strategy.stop()
    assert_finite(strategy)


@every_strategy
def test_an_optimum_in_a_corner(name):
    """`benchmarks/studies/corner.py` takes longer, to give them all 1,000 dimensions."""
    n = {"SepCMAES": 1000, "CMAES": 20, "XNES": 10, "EliteCMA": 3}.get(name, 40)
    strategy = make(name, np.full(n, 0.5), 0.1, bounds=(0, 1), **shrinking(name, 0.98))
    run_until_stopped(strategy, inside(0, 1, lambda x: x.sum(axis=1)), 2500, target=1e-5 * n)
    assert strategy.best_f <= 1e-5 * n


@every_strategy
@pytest.mark.parametrize(
    "objective",
    [sphere, lambda x: sphere(x - 1), lambda x: x[:, 0]],
    ids=["underflow", "rounding", "unbounded"],
)
def test_thousands_of_generations_after_converging_or_diverging(name, objective):
    strategy = make(name, [0.5, 0.5, 0.5], popsize=8, **shrinking(name, 0.7))
    assert_finite(run(strategy, objective, 3000))


@every_strategy
@pytest.mark.parametrize("distance", [1e100, 1e308])
def test_a_far_point_is_shortened(name, backend, distance):
    strategy = run(make(name, backend=backend), sphere, 2)
    mean, reach = strategy.mean, strategy.stds.max()
    points = strategy.ask()
    values = sphere(points)
    points[0], values[0] = distance, -1
    strategy.tell(points, values)
    assert abs(strategy.mean - mean).max() < 6 * reach
    assert strategy.stds.max() < 6 * reach
    assert_finite(strategy)


def test_forked_children_go_on_from_a_parent_that_used_threads():
    code = f"""
        import multiprocessing
        import numpy as np
        import mcext

        def step(index):
            points = strategies[index].ask()
            strategies[index].tell(points, (points**2).sum(axis=1))
            return strategies[index].mean.sum()

        strategies = [
            getattr(mcext, name)(np.ones(150), 0.1, popsize=600, threads=2, rng=0) for name in {ALL}
        ]
        every = range(len(strategies))
        list(map(step, every))
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(step, every) == list(map(step, every)))
    """
    assert run_python(code) == "True"
