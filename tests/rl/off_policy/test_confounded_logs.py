"""Logs without propensities, in which one pattern drives both the action and the reward."""

import pickle
import re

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
        ("A product of three", '"a" with "b" with "c"'),
        ("Evenings, given a timestamp", '"time"'),
        ("400 stores that are the groups", '"number"'),
    ],
)
def test_a_pattern_that_both_models_miss_is_named(pattern, named):
    found = difference(pattern, "Linear")
    assert abs(found.value) > 3 * found.stderr
    assert not found.reliable
    assert f"miss a pattern in {named}," in str(found)
    assert found.interval[0] < 0 < found.interval[1]


@pytest.mark.parametrize("rows", [3000, 6000])
def test_stores_with_too_few_rows_to_learn_from_are_named(rows):
    found = difference("2,000 stores", "Default", rows)
    assert not found.reliable
    assert 'miss a pattern in "till",' in found.notes[0]


@pytest.mark.parametrize("pattern", ["None", "A straight line"])
def test_models_that_fit_raise_no_doubt(pattern):
    found = difference(pattern, "Linear")
    assert found.reliable
    assert not any("miss a pattern" in note for note in found.notes)


@pytest.mark.parametrize("pattern", ["Weekends, given the day's number", "400 stores"])
def test_the_default_models_learn_levels(pattern):
    found = difference(pattern, "Default", 15_000)
    assert abs(found.value) < 3 * found.stderr


def confounded(cause, rng, effect=0, **columns):
    action = 1 * (rng.random(len(cause)) < 0.15 + 0.7 / (1 + np.exp(-1.5 * cause)))
    log = mcext.Episodes(None, None, action, rng.normal(cause + effect * action), **columns)
    table = mcext.compare(log, {"new": lambda _: 1}, estimators="wdr", **study.models("Linear"))
    return table["new"]


def test_a_pattern_in_the_groups_is_found_though_no_feature_shows_it():
    rng = np.random.default_rng(0)
    group, features = rng.integers(200, size=4000), rng.normal(size=(4000, 2))
    row = confounded(rng.normal(size=200)[group], rng, features=features, group=group)
    assert row.verdict == "unreliable"
    assert "miss a pattern in the groups," in row.difference.notes[0]


def test_a_pattern_that_is_spread_over_many_features_counts_in_full():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(6000, 16))
    cause = (features[:, :8] * features[:, 8:]).sum(axis=1) / 8**0.5
    found = confounded(cause, rng, features=features).difference
    shown = re.search(r"in several features, which moves the value by about (\S+)\. ", str(found))
    assert float(shown[1]) == pytest.approx(found.value, rel=0.25)


def test_a_bias_that_is_small_beside_the_gain_only_widens_the_interval():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(40_000, 2))
    row = confounded(0.3 * np.sign(features.prod(axis=1)), rng, 3, features=features)
    gain = 3 * 0.5
    assert row.verdict == "better"
    assert row.difference.interval[0] < gain < row.difference.value - 2 * row.difference.stderr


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
