"""Objectives and loops for the tests of the full-covariance strategies."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal


def sphere(points):
    return (points**2).sum(axis=1)


def ellipsoid(points):
    return points**2 @ np.geomspace(1, 1e6, points.shape[1])


def run(es, f, generations):
    for _ in range(generations):
        points = es.ask()
        es.tell(points, f(points))
    return es


def run_to_stop(es, f):
    while not es.stop():
        assert es.generation < 20_000
        run(es, f, 1)
    return es


def evaluations_to(es, f, target=1e-8):
    while es.best_f > target:
        if es.stop():
            return np.inf
        run(es, f, 1)
    return es.evaluations


def assert_same_state(left, right, tolerance):
    ours, theirs = left.state(), right.state()
    assert ours.keys() == theirs.keys()
    for name, value in ours.items():
        if tolerance == 0 or isinstance(value, int):
            assert_array_equal(value, theirs[name], err_msg=name)
        else:
            assert_allclose(value, theirs[name], tolerance, tolerance, err_msg=name)
