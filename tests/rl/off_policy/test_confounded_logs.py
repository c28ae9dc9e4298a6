"""Logs without propensities, in which one pattern drives both the action and the reward."""

import pickle

import numpy as np
import pandas as pd
import pytest

import mcext
from benchmarks.studies import confounded_logs as study

pytestmark = pytest.mark.unsanitized


def difference(pattern, models, rows=6000):
    log = study.logged(0, pattern, rows)
    table = mcext.compare(log, {"new": lambda _: 1}, estimators="wdr", **study.models(models))
    return table["new"].difference


@pytest.mark.parametrize(
    ("pattern", "named"),
    [
        ("A square", '"a"'),
        ("A product of two features", '"a" with "b"'),
        ("Weekends, given the day's number", '"day"'),
        ("2,000 stores", '"till"'),
    ],
)
def test_a_pattern_that_both_models_miss_is_named(pattern, named):
    found = difference(pattern, "Linear")
    assert abs(found.value) > 3 * found.stderr
    assert not found.reliable
    assert f"miss a pattern in {named}," in str(found)
    assert found.interval[0] < 0 < found.interval[1]


@pytest.mark.parametrize("pattern", ["None", "A straight line"])
def test_models_that_fit_raise_no_doubt(pattern):
    found = difference(pattern, "Linear")
    assert found.reliable
    assert not any("miss a pattern" in note for note in found.notes)


@pytest.mark.parametrize("pattern", ["Weekends, given the day's number", "400 stores"])
def test_the_default_models_learn_levels(pattern):
    found = difference(pattern, "Default", 15_000)
    assert abs(found.value) < 3 * found.stderr


def test_a_pattern_over_several_steps_is_named():
    rng = np.random.default_rng(0)
    features = pd.DataFrame(rng.normal(size=(9000, 2)), columns=["a", "b"])
    cause = np.minimum(features["a"] ** 2 - 1, 3)
    action = 1 * (rng.random(9000) < 0.3 + 0.4 * (cause > 0))
    log = mcext.Episodes(np.arange(9000) // 3, None, action, rng.normal(cause), features=features)
    found = mcext.evaluate(log, lambda _: {0: 0.3, 1: 0.7}, **study.models("Linear"))
    assert 'miss a pattern in "a",' in found.notes[0]
    assert found.interval[0] < 3 * cause.mean() < found.value - 2 * found.stderr


def test_improve_finds_the_best_action_for_each_of_many_stores():
    rng = np.random.default_rng(0)
    store, action, best = (rng.integers(n, size=k) for n, k in [(600, 9000), (2, 9000), (2, 600)])
    names = pd.DataFrame({"store": [f"s{number}" for number in range(600)]})
    reward, half = rng.normal(action == best[store], 0.5), np.full(9000, 0.5)
    log = mcext.Episodes(None, None, action, reward, propensity=half, features=names.iloc[store])
    policy = pickle.loads(pickle.dumps(mcext.improve(log).policy))
    assert np.mean(policy.predict(names) == best) > 0.93
    assert policy.predict_proba(pd.DataFrame({"store": ["new"]})).sum() == pytest.approx(1)
