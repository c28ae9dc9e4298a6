"""Each script runs on the real cmaes and on the drop-in."""

import pickle
from functools import cache

import cmaes as real
import numpy as np
import pytest

from mcext.compat import cmaes as ours

CLASSES = ["CMA", "SepCMA", "XNES"]
both = pytest.mark.parametrize("library", [real, ours], ids=["cmaes", "mcext"])


@cache
def squared_scales(n):
    return np.geomspace(1, 30, n) ** 2


def ellipsoid(x):
    return float(squared_scales(len(x)) @ x**2)


def step(optimizer, objective=ellipsoid):
    asked = [optimizer.ask() for _ in range(optimizer.population_size)]
    pairs = [point if isinstance(point, tuple) else (point, point) for point in asked]
    solutions = [(told, objective(evaluated)) for evaluated, told in pairs]
    optimizer.tell(solutions)
    return solutions


def evaluations_to_target(optimizer):
    while step(optimizer)[0][1] > 1e-8:
        assert optimizer.generation < 2000
    return optimizer.generation * optimizer.population_size


def mixed(library, seed=0):
    bounds = np.array([[-np.inf, np.inf]] * 3 + [[-10, 10], [-1, 2], [0, 1]])
    steps = np.array([0, 0, 0, 1, 0.25, 1])
    return library.CMAwM(np.ones(6), 2.0, bounds, steps, seed=seed)


@pytest.mark.parametrize("name", CLASSES)
def test_members_match(name):
    def script(library):
        optimizer = getattr(library, name)(mean=np.ones(4), sigma=0.5, seed=1)
        point, values = optimizer.ask(), [value for _, value in step(optimizer)]
        return (
            (type(point), point.shape, point.dtype, values == sorted(values)),
            (optimizer.dim, optimizer.population_size, optimizer.generation),
            (optimizer.should_stop(), optimizer._mean.shape),
        )

    assert script(ours) == script(real)


@pytest.mark.parametrize(
    "make",
    [
        lambda library, seed: library.CMA(np.ones(4), 1.0, seed=seed),
        lambda library, seed: library.CMA(np.ones(4), 1.0, np.tile([-2, 3], (4, 1)), seed=seed),
        lambda library, seed: library.SepCMA(np.ones(4), 1.0, seed=seed),
        lambda library, seed: library.XNES(np.ones(3), 1.0, seed=seed),
        mixed,
    ],
    ids=["CMA", "bounded", "SepCMA", "XNES", "CMAwM"],
)
def test_needs_no_more_evaluations(make):
    needed = {
        library: np.median([evaluations_to_target(make(library, seed)) for seed in range(5)])
        for library in (real, ours)
    }
    assert 0.6 < needed[ours] / needed[real] < 1.15


@both
@pytest.mark.parametrize(
    "call",
    [
        lambda library: library.CMA(np.zeros(2), 0.0),
        lambda library: library.CMA(np.zeros(0), 1.0),
        lambda library: library.CMA(np.array([np.nan, 0]), 1.0),
        lambda library: library.CMA(np.zeros(2), 1.0, bounds=np.array([[1, 2], [1, 2]])),
        lambda library: library.CMA(np.zeros(2), 1.0, bounds=np.array([-1, 1])),
        lambda library: library.CMA(np.zeros(2), 1.0, cov=np.eye(3)),
        lambda library: library.CMA(np.zeros(2), 1.0, population_size=0),
        lambda library: library.CMA(np.zeros(2), 1.0).tell([(np.zeros(2), 1.0)]),
        lambda library: library.CMA(np.zeros(2), 1.0).tell([]),
        lambda library: library.CMA(np.zeros(2), 1.0).tell([(np.full(2, np.inf), 1.0)] * 6),
        lambda library: library.SepCMA(np.zeros(2), 1.0).set_bounds(np.ones((2, 2))),
        lambda library: library.CMAwM(np.zeros(2), 1.0, np.eye(2)[[1, 1]], np.ones(3)),
        lambda library: library.CMAwM(np.zeros(2), 1.0, np.eye(2)[[1, 1]], np.full(2, 5)),
        lambda library: library.get_warm_start_mgd([(np.zeros(2), 0.0)], gamma=2),
    ],
)
def test_bad_input_raises_assertion_error(library, call):
    with pytest.raises(AssertionError):
        call(library)


@both
@pytest.mark.parametrize(
    ("objective", "least", "most"),
    [(ellipsoid, 60, 160), (lambda x: 1.0, 21, 22), (lambda x: x[0], 10, 60)],
    ids=["converged", "flat", "diverging"],
)
def test_should_stop(library, objective, least, most):
    optimizer = library.CMA(np.ones(2), 1.0, seed=3)
    while not optimizer.should_stop():
        step(optimizer, objective)
    assert least <= optimizer.generation <= most


@both
@pytest.mark.parametrize("name", CLASSES)
def test_new_bounds_hold_from_the_next_point_on(library, name):
    optimizer = getattr(library, name)(np.zeros(3), 1.0, seed=0)
    optimizer.ask()
    optimizer.set_bounds(np.tile([-0.5, 0.5], (3, 1)))
    assert np.abs([optimizer.ask() for _ in range(30)]).max() <= 0.5


@both
def test_discrete_coordinates_take_their_steps(library):
    optimizer = mixed(library)
    points = np.array([optimizer.ask()[0] for _ in range(500)])
    assert set(points[:, 4]) == set(np.arange(-1, 2.25, 0.25))
    assert set(points[:, 5]) == {0, 1}
    assert optimizer.margin == 1 / (6 * optimizer.population_size)


@both
def test_copies_from_one_pickle_draw_anew_unless_reseeded(library):
    saved = pickle.dumps(library.CMA(np.zeros(3), 1.0, seed=0))
    first, second = pickle.loads(saved), pickle.loads(saved)
    assert not np.array_equal(first.ask(), second.ask())
    first._rng.seed(5)
    second.reseed_rng(5)
    np.testing.assert_array_equal(first.ask(), second.ask())


@pytest.mark.parametrize("name", CLASSES)
@pytest.mark.parametrize("n", [2, 10, 60])
def test_pickles_are_as_small(name, n):
    def size(library):
        box = np.tile([-1.0, 1.0], (n, 1))
        optimizer = getattr(library, name)(np.full(n, 0.5), 0.2, box, seed=0)
        for _ in range(10):
            step(optimizer)
        return len(pickle.dumps(optimizer))

    assert size(ours) <= size(real)


def test_warm_start_is_the_same_distribution():
    points = np.random.default_rng(0).normal(size=(200, 4))
    solutions = [(point, ellipsoid(point)) for point in points]
    for got, expected in zip(
        ours.get_warm_start_mgd(solutions, 0.2, 0.3),
        real.get_warm_start_mgd(solutions, 0.2, 0.3),
        strict=True,
    ):
        np.testing.assert_allclose(got, expected, atol=1e-12)
    with pytest.raises(ValueError, match="empty"):
        ours.get_warm_start_mgd([])


def test_the_first_points_have_the_given_covariance():
    cov = np.array([[4.0, 1.8], [1.8, 1.0]])
    optimizer = ours.CMA(np.zeros(2), 0.5, cov=cov, seed=0)
    points = [optimizer.ask() for _ in range(20_000)]
    np.testing.assert_allclose(np.cov(points, rowvar=False), 0.25 * cov, rtol=0.04)
    np.testing.assert_allclose(optimizer._sigma**2 * optimizer._C, 0.25 * cov)


@both
def test_scripts_read_and_set_the_private_distribution(library):
    optimizer = library.CMA(np.zeros(2), 2.0, cov=np.diag([4.0, 9.0]), seed=0)
    assert optimizer._sigma == pytest.approx(2)
    np.testing.assert_allclose(optimizer._C, np.diag([4, 9]))
    optimizer.tell([(optimizer.ask(), 0.1 * i, "a remark") for i in range(6)])
    optimizer.ask()
    optimizer._mean, optimizer._sigma = np.full(2, 50.0), 1e-3
    np.testing.assert_allclose(optimizer.ask(), 50, atol=0.05)


def test_a_write_that_would_be_lost_is_refused():
    with pytest.raises(ValueError, match="read-only"):
        ours.CMA(np.zeros(2), 1.0)._mean[:] = 9
