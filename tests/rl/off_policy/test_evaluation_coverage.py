"""Logs that mislead: a small version of benchmarks/studies/off_policy_coverage.py."""

import numpy as np
import pandas as pd
import pytest

import mcext
from benchmarks.studies import awkward_logs, logged_tasks
from benchmarks.studies.off_policy_coverage import trials
from mcext import Episodes, compare, evaluate
from tests.rl.off_policy.logs import bandit

pytestmark = pytest.mark.unsanitized


def records(kind, number, logs):
    setting = list(kind(np.random.default_rng(2)))[number]
    return pd.DataFrame(trials(setting, logs))


def test_reliable_intervals_hold_the_truth():
    tasks = [(logged_tasks.clicks(), 10_000), (logged_tasks.random_model(0, 10, 2), 1000)]
    settings = [awkward_logs.of_task(task, "near", size) for task, size in tasks]
    rows = pd.DataFrame(row for setting in settings for row in trials(setting, 100))
    assert rows.holds[rows.reliable].mean() >= 0.93
    assert rows.reliable.mean() >= 0.95
    assert np.median(rows.width / rows.stderr) < 1.1 * 2 * 1.96


def test_the_interval_is_stretched_towards_the_rare_reward():
    def margins(rewards):
        found = evaluate(Episodes(None, None, np.zeros(len(rewards)), rewards))
        return (np.array(found.interval) - found.value) / found.stderr

    assert margins([0, 1] * 50) == pytest.approx([-1.984, 1.984], abs=1e-3)
    # The exact Poisson interval for 25 events ends at 36.9, which is 2.38 standard errors up.
    assert margins([1] * 25 + [0] * 10_000) == pytest.approx([-1.96, 2.3], abs=0.06)
    assert margins([0] * 25 + [1] * 10_000) == pytest.approx([-2.3, 1.96], abs=0.06)


@pytest.mark.parametrize("interval", ["normal", "bootstrap"])
def test_a_rare_action_that_never_paid_is_not_called_worse(interval):
    log = bandit(50_000, rates=(0.02, 0), logged=(0.999, 0.001))
    table = compare(log, {"new": [0.97, 0.03]}, interval=interval, resamples=100, rng=0)
    assert {row.verdict for row in table} == {"unclear"}
    assert all(row.difference.interval[1] > 0.03 * (0.05 - 0.02) for row in table)


def test_dropping_a_rare_action_that_never_paid_is_not_called_better():
    log = bandit(50_000, rates=(0.02, 0), logged=(0.999, 0.001))
    assert {row.verdict for row in compare(log, {"new": [1.0, 0.0]})} == {"unclear"}


def test_a_model_of_three_lucky_rows_does_not_narrow_the_interval():
    row = np.arange(5000)
    action, reward = 1 * (row < 3), (row < 3) | (row % 10 == 0)
    log = Episodes(None, None, action, reward, propensity=np.where(action, 0.0006, 0.9994))
    # A rate of 0.4 pays three times in a row in 6% of logs.
    assert evaluate(log, [0.9, 0.1], estimator="wdr").interval[0] < 0.9 * 0.1 + 0.1 * 0.4


def test_a_difference_has_its_own_reliability():
    log = bandit(5000, rates=(0.5, 0.5), logged=(0.999, 0.001))
    row = compare(log, {"new": [0.997, 0.003]})["new"]
    assert row.estimate.reliable
    assert row.verdict == "unreliable"
    assert "the difference rests on only about" in str(row.difference)


def near_ten(**columns):
    rng = np.random.default_rng(0)
    action = rng.integers(2, size=3000)
    return Episodes(
        None,
        columns.pop("state", None),
        action,
        rng.normal(10 + action),
        propensity=np.full(3000, 0.5),
        **columns,
    )


def test_no_verdict_that_an_unlogged_action_could_overturn():
    shares = [0.19, 0.77, 0.04]
    log, unique = near_ten(), near_ten(state=np.arange(3000))
    tables = [
        compare(log, {"new": shares}),
        compare(log, target_propensity={"new": np.tile(shares, (3000, 1))}, estimators="wis"),
        compare(unique, {"new": np.tile(shares, (3000, 1))}),
    ]
    assert {row.verdict for table in tables for row in table} == {"unclear"}
    assert compare(log, {"new": [0.2, 0.799, 0.001]})["new"].verdict == "better"
    row = compare(log, target_propensity={"new": np.take(shares, log.action)})["new"]
    assert row.verdict != "better"


def split(treated, level):
    """An A/B test of 4,000 rows, with a lift of 1."""
    action = 1 * (np.arange(4000) < treated)
    reward = np.random.default_rng(0).normal(level + action, 5)
    return Episodes(None, None, action, reward, propensity=np.full(4000, 0.5))


@pytest.mark.parametrize("level", [100, -100, 1e6])
def test_a_chance_split_gives_one_verdict_at_any_level_of_reward(level):
    for plain, raised in zip(
        *(compare(split(1920, at), {"B": [1]}) for at in (0, level)), strict=True
    ):
        assert (raised.verdict, raised.notes) == ("better", ())
        assert raised.difference.interval == pytest.approx(plain.difference.interval)


@pytest.mark.parametrize("level", [0, 100])
def test_missing_weight_is_suspect_if_the_other_actions_are_not_given(level):
    log = split(1920, level)
    row = compare(log, target_propensity={"B": np.linspace(0.999, 1, 4000) * log.action})["B"]
    assert row.verdict == "unreliable"
    assert "probabilities of all actions" in row.notes[0]


@pytest.mark.parametrize(
    ("kind", "number", "logs", "reliable"),
    [
        (awkward_logs.softmax_loggers, 6, 60, 0.9),
        (awkward_logs.small_tests, 1, 200, 0.9),
        (awkward_logs.greedy_loggers, 0, 40, 0.3),
    ],
)
def test_an_awkward_log_gets_a_verdict_that_holds(kind, number, logs, reliable):
    rows = records(kind, number, logs)
    assert rows["gain reliable"].mean() >= reliable
    assert rows["gain holds"][rows["gain reliable"]].mean() >= 0.93


def test_a_gain_allows_for_the_extremes_of_the_segment_that_carries_it():
    rows = records(awkward_logs.rich_segments, 0, 100)
    assert rows["gain reliable"].mean() >= 0.9
    assert rows.wrong.mean() <= 0.03


def test_revenue_with_a_long_tail_gets_a_verdict_that_holds():
    rows = records(awkward_logs.long_tails, 0, 100)
    assert rows["gain reliable"].mean() >= 0.9
    assert rows.holds[rows.reliable].mean() >= 0.93
    assert rows["gain holds"][rows["gain reliable"]].mean() >= 0.93


@pytest.mark.parametrize(
    ("buyers", "jackpot", "note"),
    [(2000, 1, "long tail"), (2000, 50, "unusual episodes"), (80, 1, "unusual episodes")],
)
def test_a_long_tail_must_be_full_and_smooth(buyers, jackpot, note):
    revenue = np.zeros(10_000)
    revenue[:buyers] = (np.arange(0.5, buyers) / buyers) ** -0.5
    revenue[0] *= jackpot
    found = evaluate(Episodes(None, None, np.zeros(10_000), revenue))
    assert note in found.notes[0]
    assert found.reliable == (note == "long tail")


@pytest.mark.parametrize("varies", [False, True])
def test_a_test_that_assigns_whole_customers_is_reliable(varies):
    rows, user = [], np.arange(400).repeat(15)
    for rng in map(np.random.default_rng, range(15)):
        features = rng.normal(size=(400, 3))
        chance = 1 / (1 + np.exp(-0.7 * varies * features[:, 0]))
        action = (rng.random(400) < chance)[user]
        log = Episodes(
            None, None, 1 * action, rng.normal(rng.normal(0, 0.5, 400)[user] + 0.5 * action),
            propensity=np.where(action, chance[user], 1 - chance[user]),
            features=features[user], group=user,
        )  # fmt: skip
        rows.append(compare(log, {"new": lambda _: 1}, estimators="wpdis")["new"])
    assert sum(row.verdict == "better" for row in rows) >= 14
    assert {row.estimate.diagnostics["coverage"] for row in rows} == {1}


def test_actions_that_chance_left_out_of_a_state_are_covered():
    found = evaluate(near_ten(state=np.arange(3000)), np.ones(3000, int))
    assert (found.reliable, found.diagnostics["coverage"]) == (True, 1)
    assert found.interval[0] < 11 < found.interval[1] < 11.2


def test_a_step_with_no_choice_covers_no_other_action():
    rng = np.random.default_rng(0)
    free = rng.random(2000) < 0.97
    action = free * rng.integers(2, size=2000)
    log = Episodes(None, None, action, rng.normal(size=2000), propensity=np.where(free, 0.5, 1))
    for found in evaluate(log, [1]), evaluate(log, target_propensity=action):
        assert "never shows" in found.notes[0]
    assert evaluate(log, [1]).diagnostics["coverage"] == pytest.approx(free.mean())


@pytest.mark.parametrize("number", [0, 3])
def test_weights_are_judged_where_the_rewards_are(number):
    rows = records(awkward_logs.late_rewards, number, 2)
    assert not (rows.reliable | rows["gain reliable"]).any()


def test_weights_after_the_last_reward_do_not_matter():
    time, action = np.tile(np.arange(40), 1000), np.random.default_rng(0).integers(2, size=40_000)
    reward, half = action * (time == 0), np.full(40_000, 0.5)
    found = evaluate(
        Episodes(np.arange(40_000) // 40, None, action, reward, propensity=half), [0.2, 0.8]
    )
    assert (found.reliable, found.ess) == (True, pytest.approx(1000 / 1.36, rel=0.05))


def test_the_verdicts_of_one_comparison_hold_jointly():
    rows = records(awkward_logs.many_candidates, 0, 20)
    assert rows.groupby("log").wrong.any().sum() <= 3


def test_further_estimators_only_second_the_steadiest():
    verdicts = set()
    for seed in range(60):
        table = compare(
            bandit(600, seed, rates=(0.4, 0.47)), {"new": [1]}, estimators=["wis", "dr"]
        )
        verdicts.add(tuple(row.verdict for row in table))
    assert ("better", "better") in verdicts
    assert ("unclear", "better") not in verdicts


def test_intervals_go_by_group():
    rows = records(awkward_logs.groups, 0, 100)
    assert rows.holds.mean() >= 0.9
    assert rows.reliable.mean() >= 0.9


def test_reliable_intervals_hold_for_uneven_groups_with_skewed_rates():
    rng, held = np.random.default_rng(0), []
    for _ in range(300):
        user = np.arange(300).repeat(rng.geometric(0.05, 300))
        clicks = rng.random(len(user)) < rng.beta(0.3, 2.7, 300)[user]
        found = evaluate(Episodes(None, None, np.zeros(len(user), int), clicks, group=user))
        held += [found.interval[0] < 0.1 < found.interval[1]] * found.reliable
    assert len(held) > 250
    assert np.mean(held) >= 0.93


@pytest.mark.parametrize("estimator", ["is", "spdis", "dm", "wdr"])
@pytest.mark.parametrize("interval", ["normal", "bootstrap"])
def test_copies_in_a_group_add_nothing(estimator, interval):
    log = bandit(400)
    action, reward, half = (column.repeat(5) for column in (log.action, log.reward, log.propensity))
    copied = Episodes(None, None, action, reward, propensity=half, group=np.arange(2000) // 5)
    once, again = (
        evaluate(each, [0.3, 0.7], estimator=estimator, interval=interval, rng=0)
        for each in (log, copied)
    )
    assert again.interval == pytest.approx(once.interval, rel=1e-3)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"estimator": "is"},
        {"estimator": "is", "interval": "hoeffding", "return_range": (0, 1), "max_weight": 2},
    ],
)
def test_an_interval_stays_inside_the_returns(options):
    assert evaluate(bandit(60, rates=(0, 0.03)), [1], **options).interval[0] == 0
    assert evaluate(bandit(61, seed=4, rates=(0, 0.97)), [1], **options).interval[1] == 1


def test_a_given_range_bounds_any_interval():
    log = Episodes(None, None, np.zeros(40), [3] * 38 + [5, 5])
    assert evaluate(log).interval[0] < evaluate(log, return_range=(3, np.inf)).interval[0] == 3


@pytest.mark.parametrize("call", [evaluate, mcext.predict])
@pytest.mark.parametrize("state", [None, np.arange(3000) % 4])
@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, lambda shares: shares.argmax(axis=1)])
def test_a_row_for_each_step_is_not_read_as_a_table(call, state, form):
    shares = np.random.default_rng(0).dirichlet([1, 1], 3000)
    with pytest.raises(ValueError, match="3,000 rows.*target_propensity="):
        call(near_ten(state=state), form(shares))


def test_the_advice_for_an_action_or_a_column_of_them_works():
    logged = pd.Series(["nudge", "coupon"] * 50)
    log = Episodes(None, None, logged, logged == "coupon", propensity=np.full(100, 0.5))
    with pytest.raises(TypeError, match='lambda _: "coupon"'):
        evaluate(log, "coupon")
    with pytest.raises(ValueError, match="policy == the logged actions"):
        evaluate(log, logged)
    with pytest.raises(TypeError, match='holds "nudge", not probabilities'):
        evaluate(log, target_propensity=logged)
    assert evaluate(log, lambda _: "coupon").value == 1
    assert evaluate(log, target_propensity=logged == "coupon").value == 1


def test_the_default_is_as_steady_as_the_better_of_wis_and_wpdis():
    """One task pays at its end, and the other at each step."""
    for rewards in ([0, 0, 1, 0], [1, 3, 0, 0]):
        # Each action goes on or ends, and the second ends well more often.
        model = mcext.MDP.from_outcomes(
            [0] * 6, [0, 0, 0, 1, 1, 1], [0] * 6, [0.9, 0.08, 0.02, 0.9, 0.09, 0.01],
            np.take(rewards, [0, 2, 3, 1, 2, 3]), [False, True, True] * 2,
        )  # fmt: skip
        log = mcext.sample(model, [[0.5, 0.5]], 5000, rng=0)
        others = [evaluate(log, [0.42, 0.58], estimator=name).stderr for name in ("wis", "wpdis")]
        assert evaluate(log, [0.42, 0.58]).stderr < 1.02 * min(others)


def test_a_far_policy_also_gets_the_direct_method():
    taxi = mcext.MDP.from_gymnasium("Taxi-v4")
    best = mcext.solve(taxi)
    log = mcext.sample(taxi, taxi.uniform_policy(), 1000, max_steps=200, rng=0)
    table = compare(log, {"best": best.policy})
    direct = table["best", "dm"].estimate
    from_starts = best.v[log.state[log.offsets[:-1]]]
    assert direct.value == pytest.approx(from_starts.mean(), abs=0.06)
    assert direct.stderr == pytest.approx(from_starts.std() / np.sqrt(1000), rel=0.25)
    assert direct.interval[0] < direct.value < direct.interval[1]
    assert "assumes" in direct.notes[0]
    assert {row.verdict for row in table} == {"unreliable"}


@pytest.mark.parametrize("gamma", [1, 0.999])
def test_the_model_of_long_episodes_is_extrapolated(gamma):
    model = mcext.envs.garnet(20, 2, 3, rng=0)
    policy = mcext.solve(model, gamma=0.9).policy
    log = mcext.sample(model, model.uniform_policy(), 10, max_steps=5000, rng=0)
    fitted = mcext.MDP.from_episodes(log)
    exact = mcext.solve(fitted, policy, gamma=gamma, horizon=5000).start
    assert evaluate(log, policy, gamma=gamma, estimator="dm").value == pytest.approx(
        exact, rel=1e-3
    )
