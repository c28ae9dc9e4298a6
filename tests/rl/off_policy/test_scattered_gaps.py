"""An action that is not on offer in rows that no simple region holds, under free propensities."""

import numpy as np
import pytest

from benchmarks.studies import barred_regions as study
from mcext import Episodes, compare, evaluate

pytestmark = pytest.mark.unsanitized


def drawn(rng, shares, state=None, **columns):
    shares = shares / shares.sum(axis=1, keepdims=True)
    action = (rng.random((len(shares), 1)) > shares.cumsum(axis=1)[:, :-1]).sum(axis=1)
    propensity, reward = shares[np.arange(len(shares)), action], rng.normal(size=len(shares))
    return Episodes(None, state, action, reward, propensity=propensity, **columns)


def coverage(log, *policy, **target):
    return evaluate(log, *policy, estimator="wis", **target).diagnostics["coverage"]


@pytest.mark.parametrize("shape", ["A diagonal band", "A disc", "Rows that no feature marks"])
def test_no_verdict_that_the_barred_share_could_overturn(shape):
    log = study.logged(0, shape, "Softmax", 3000)
    table = compare(log, {"new": lambda _: 2, "other": lambda _: 1}, estimators="wpdis")
    assert table["new"].verdict != "better"
    covered = 1 - study.SHAPES[shape](log.features).mean()
    assert table["new"].estimate.diagnostics["coverage"] == pytest.approx(covered, abs=0.012)
    assert table["other"].estimate.diagnostics["coverage"] == 1


def test_a_log_without_features_shows_an_item_that_was_out_of_stock():
    rng = np.random.default_rng(0)
    state, is_out = rng.integers(4, size=6000), rng.random(6000) < 0.05
    shares = rng.uniform(1, 2, (4, 5))[state]
    shares[is_out, 3] = 0
    log = drawn(rng, shares, state=state)
    found = evaluate(log, np.eye(5)[[3] * 4], estimator="wis")
    assert found.diagnostics["coverage"] == pytest.approx(1 - is_out.mean(), abs=0.01)
    assert any("perhaps 3" in note for note in found.notes)
    assert coverage(log, np.eye(5)[[0] * 4]) == 1


def test_an_action_that_came_late_among_many():
    rng = np.random.default_rng(0)
    shares = np.ones((8000, 30))
    shares[:800, 7] = 0
    log = drawn(rng, shares, features=rng.normal(size=(8000, 3)))
    assert coverage(log, lambda _: 7) == pytest.approx(0.9, abs=0.01)


def test_a_target_that_knows_what_was_on_offer_is_covered():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(6000, 4))
    is_offered = np.ones((6000, 4), bool)
    is_offered[rng.random(6000) < 0.4, 2] = False
    log = drawn(rng, np.exp(0.5 * x) * is_offered, features=x)
    keen = np.array([1.0, 1, 5, 1])
    assert coverage(log, target_propensity=np.tile(keen / 8, (6000, 1))) < 0.85
    within = keen * is_offered / (is_offered @ keen)[:, None]
    assert coverage(log, target_propensity=within) == 1


@pytest.mark.parametrize("kind", ["sharp", "noisy", "annealed", "by customer", "few customers"])
def test_free_propensities_alone_raise_no_alarm(kind):
    for rng in map(np.random.default_rng, range(4)):
        x, group = rng.normal(size=(2000, 4)), rng.integers(3 if "few" in kind else 100, size=2000)
        scores = {
            "sharp": 1.5 * x,
            "noisy": 0.5 * x + rng.normal(0, 0.2, x.shape),
            "annealed": x * np.linspace(0, 1, 2000)[:, None],
        }.get(kind, 0.5 * x + rng.normal(0, 0.2, (100, 4))[group])
        assert coverage(drawn(rng, np.exp(scores), features=x, group=group), lambda _: 2) == 1


@pytest.mark.parametrize("column", ["action", "reward"])
def test_the_order_of_a_sorted_file_raises_no_alarm(column):
    for logger in "Softmax", "Softmax of curved scores":
        rows = study.logged(0, "No bar", logger, 3000)
        order = np.argsort(getattr(rows, column), kind="stable")
        columns = {"propensity": rows.propensity[order], "features": rows.features.iloc[order]}
        log = Episodes(None, None, rows.action[order], rows.reward[order], **columns)
        assert [coverage(log, np.eye(3)[[action]]) for action in range(3)] == [1, 1, 1]
