import io
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from threadpoolctl import threadpool_limits

import mcext
from mcext import Episodes, improve
from mcext.cli import main

QUICK = {"reward_model": LinearRegression(), "propensity_model": LogisticRegression()}


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    with threadpool_limits(1):
        yield


def test_a_table_reaches_the_optimum_and_claims_what_it_earns():
    model = mcext.envs.five_states()
    best = improve(mcext.sample(model, model.uniform_policy(), 5000, rng=0), gamma=0.5)
    earned = mcext.solve(model, best.policy, gamma=0.5).start
    assert earned == pytest.approx(np.mean([-0.25, -0.5, 3, 10]), abs=0.01)
    assert best.estimate.interval[0] < earned < best.estimate.interval[1]
    assert best.difference.interval[0] > 0
    assert best.to_dict()["s4"] == {"to s5": pytest.approx(1)}
    assert np.array_equal(pickle.loads(pickle.dumps(best)).policy, best.policy)


def offers(rows=600, seed=0):
    """In "many", "b" pays 1 more. In "few" it was lucky twice."""
    rng = np.random.default_rng(seed)
    action = np.concatenate([rng.choice(["a", "b"], rows), ["a", "a", "b", "b"]])
    reward = np.concatenate([rng.normal(size=rows) + (action[:rows] == "b"), [0, -1, 3, 2]])
    state = ["many"] * rows + ["few"] * 4
    return Episodes(None, state, action, reward, propensity=np.full(rows + 4, 0.5))


def test_it_stays_with_the_logged_policy_where_data_are_few():
    best = improve(offers())
    assert best.verdict == "better"
    assert best.policy == pytest.approx(np.array([[0.5, 0.5], [0, 1]]), abs=0.03)
    assert best.changed == pytest.approx(0.5, abs=0.05)
    assert improve(offers(), max_change=0.2).policy[1] == pytest.approx([0.4, 0.6])


@pytest.mark.parametrize("varies", [False, True])
def test_seldom_seen_states_do_not_leak_into_the_check(varies):
    rng = np.random.default_rng(0)
    state, action = rng.integers(2000, size=8000), rng.integers(8, size=8000)
    propensity = 1 / 8 + varies * rng.uniform(-1e-3, 1e-3, 8000)
    best = improve(Episodes(None, state, action, rng.normal(size=8000), propensity=propensity))
    assert best.estimate.diagnostics["mean_weight"] == pytest.approx(1, abs=0.05)
    assert best.policy.sum(axis=1) == pytest.approx(1)


def test_noise_is_seldom_called_better():
    rng, verdicts = np.random.default_rng(0), []
    for _ in range(60):
        state, action = rng.integers(5, size=(2, 1000))
        log = Episodes(None, state, action, rng.normal(size=1000), propensity=np.full(1000, 0.2))
        verdicts.append(improve(log).verdict)
    assert verdicts.count("better") <= 3
    assert verdicts.count("unclear") > 50


def test_luck_that_repeats_within_groups_is_no_gain():
    """Each user has a state of their own, so nothing carries over to other users."""
    rng, user = np.random.default_rng(0), np.arange(4000) % 200
    action = rng.integers(2, size=4000)
    given = None, user, action, rng.normal(size=(200, 2))[user, action]
    assert improve(Episodes(*given, propensity=[0.5] * 4000)).verdict == "better"
    assert improve(Episodes(*given, propensity=[0.5] * 4000, group=user)).verdict != "better"


def test_a_fixed_length_is_a_time_limit():
    """Going to state 1 costs 1, and each step there pays 2."""
    action = np.random.default_rng(0).integers(2, size=(300, 6))
    state = np.column_stack([np.zeros(300, int), action[:, :-1]])
    columns = np.arange(300).repeat(6), state.ravel(), action.ravel(), (2 * state - action).ravel()
    best = improve(Episodes(*columns), estimate_propensities=True)
    assert best.policy.round(6).tolist() == [[0, 1], [0, 1]]


def customers(rows, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"age": rng.normal(size=rows), "region": rng.choice(["n", "s"], rows)})
    return frame, np.column_stack([frame.age, (frame.region == "n") - 0.5])


def with_features(propensity=0.5, **more):
    (frame, pays), rng = customers(800, 0), np.random.default_rng(1)
    action = rng.integers(2, size=800)
    reward = pays[np.arange(800), action] + 0.3 * rng.normal(size=800)
    given = {"features": frame, "propensity": propensity and np.full(800, propensity)} | more
    return Episodes(None, action=np.array(["call", "mail"])[action], reward=reward, **given)


ENCODING = make_column_transformer((OneHotEncoder(), ["region"]), remainder="passthrough")


@pytest.mark.parametrize(
    "models", [{}, {"reward_model": make_pipeline(ENCODING, LinearRegression())}]
)
def test_a_policy_over_features_serves_new_customers(models):
    log, (new, pays) = with_features(), customers(2000, 2)
    best = improve(log, **models)
    earned = (best.policy.predict_proba(new) * pays).sum(axis=1).mean()
    assert best.verdict == "better"
    assert earned == pytest.approx(pays.max(axis=1).mean(), abs=0.02)
    assert best.estimate.interval[0] < earned < best.estimate.interval[1]
    chosen = best.policy.predict(new.assign(other=1)[["other", "region", "age"]])
    assert np.mean(chosen == np.array(["call", "mail"])[pays.argmax(axis=1)]) > 0.95
    assert mcext.evaluate(log, best.policy).value == pytest.approx(earned, abs=0.15)
    with pytest.raises(ValueError, match='not there: "age"'):
        best.policy.predict(new[["region"]])

    class Public(pickle.Unpickler):
        def find_class(self, module, name):
            assert not module.startswith("mcext.")
            return super().find_class(module, name)

    assert (Public(io.BytesIO(pickle.dumps(best))).load().policy.predict(new) == chosen).all()


def test_a_state_beside_the_features_is_one_more():
    frame, pays = customers(800, 0)
    log = with_features(features=frame[["age"]], state=frame.region)
    policy = improve(log, **QUICK).policy
    rows = {"age": [0, 0, 3], "state": ["n", "s", "never seen"]}
    assert policy.predict(rows).tolist() == ["mail", "call", "call"]
    assert mcext.evaluate(log, policy).value == pytest.approx(pays.max(axis=1).mean(), abs=0.15)


def test_propensities_are_learned_only_when_asked():
    with pytest.raises(ValueError, match="estimate_propensities=True"):
        improve(with_features(None))
    assert improve(with_features(None), **QUICK).verdict == "better"


def test_it_keeps_out_of_where_an_action_was_never_taken():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (1500, 1))
    allowed = x[:, 0] < 0.5
    action = rng.integers(np.where(allowed, 3, 2))
    propensity = np.where(allowed, 1 / 3, 1 / 2)
    log = Episodes(
        None, None, action, (action == 2) * (1 + x[:, 0]), propensity=propensity, features=x
    )
    clone = DecisionTreeClassifier(max_leaf_nodes=2)
    policy = improve(log, reward_model=LinearRegression(), propensity_model=clone).policy
    assert policy.predict_proba([[0.0], [0.9]])[:, 2] == pytest.approx([1, 0], abs=0.01)


def test_over_several_steps_it_pays_now_to_gain_later():
    """Action 1 costs 1, and adds the customer's gain to the next step's reward."""
    rng = np.random.default_rng(0)
    gain, action = rng.choice([0.5, 3], (600, 1)), rng.integers(2, size=(600, 2))
    stock = np.column_stack([np.zeros(600), action[:, 0] * gain[:, 0]])
    features = {"gain": gain.repeat(2), "stock": stock.ravel(), "last": np.tile([0, 1], 600)}
    columns = np.arange(600).repeat(2), None, action.ravel(), (stock - action).ravel()
    log = Episodes(*columns, propensity=np.full(1200, 0.5), features=features)
    best = improve(log, reward_model=DecisionTreeRegressor(), propensity_model=LogisticRegression())
    assert best.policy.predict([[3, 0, 0], [0.5, 0, 0], [3, 3, 1]]).tolist() == [1, 0, 0]
    assert best.estimate.value == pytest.approx(np.mean(np.maximum(gain - 1, 0)), abs=0.05)


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (offers()[:4], {}, "5 episodes or more"),
        (offers(), QUICK, "for a log with features"),
        (offers(), {"max_change": 0}, "max_change must be positive"),
        (with_features(), {"reward_model": "forest"}, "reward_model must be a scikit-learn"),
        ("log.csv", {}, "read_episodes"),
    ],
)
def test_bad_input_is_named(log, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        improve(log, **options)


def test_the_command_saves_a_table_that_stays_text(tmp_path, capsys):
    log, saved = tmp_path / "log.csv", tmp_path / "policy.csv"
    offers().to_frame().replace({"b": "=1+1", "many": "\x1b[2J"}).to_csv(log)
    assert main(["improve", str(log), "--save", str(saved)]) == 0
    assert "state \\x1b[2J: take =1+1 100% of the time" in capsys.readouterr().out
    assert ",=" not in saved.read_text()
    assert mcext.read_policy(saved)["\x1b[2J"] == {"=1+1": pytest.approx(1)}
    assert main(["improve", str(log), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["verdict"] == "better"
    assert main(["improve", str(log), "--save", str(log)]) == 2


def test_the_command_saves_a_policy_over_features(tmp_path, capsys):
    with_features()[:200].to_frame().to_csv(tmp_path / "log.csv")
    command = ["improve", str(tmp_path / "log.csv"), "--features", "age,region", "--save"]
    assert main([*command, str(tmp_path / "policy.csv")]) == 2
    assert "save it as policy.pkl" in capsys.readouterr().err
    assert main([*command, str(tmp_path / "policy.pkl")]) == 0
    policy = pickle.loads((tmp_path / "policy.pkl").read_bytes())
    assert policy.predict({"age": [2], "region": ["s"]}).tolist() == ["call"]


@pytest.mark.parametrize("ids", [[1, 2], [1002, 9_000_001]])
def test_actions_may_be_ids(ids):
    rng = np.random.default_rng(0)
    action, features = rng.choice(ids, 600), {"x": rng.random(600)}
    reward = (action == ids[1]) + rng.normal(size=600)
    log = Episodes(None, None, action, reward, propensity=[0.5] * 600, features=features)
    policy = improve(log, **QUICK).policy
    assert (policy.classes_.tolist(), policy.predict([{"x": 0.5}]).tolist()) == (ids, ids[1:])
    rows = mcext.compare(log, {"a": {ids[1]: 1.0}, "b": policy}, reward_model=LinearRegression())
    assert {row.verdict for row in rows} == {"better"}


@pytest.mark.parametrize("over_features", [False, True])
def test_a_staged_rollout_does_not_flatter_the_new_action(over_features):
    """Action 1 costs 0.5, but was mostly taken late, when all rewards were higher."""
    rng = np.random.default_rng(0)
    state, late = rng.integers(2, size=(2, 4000))
    share = np.where(late, 0.8, 0.2)
    action = rng.random(4000) < share
    given = {"features": {"x": state}} if over_features else {"state": state}
    reward = 2 * late - 0.5 * action + rng.normal(size=4000)
    propensity = np.where(action, share, 1 - share)
    log = Episodes(None, action=action * 1, reward=reward, propensity=propensity, **given)
    policy = improve(log, **(QUICK if over_features else {})).policy
    assert (policy.predict_proba([[0], [1]]) if over_features else policy)[:, 0].min() > 0.9


def test_propensities_show_the_edge_of_a_small_barred_region():
    rng = np.random.default_rng(0)
    x = rng.random((3000, 2))
    choices = np.where(x[:, 0] < 0.05, 2, 3)
    action = rng.integers(choices)
    reward = (action == 2) + rng.normal(size=3000)
    log = Episodes(None, None, action, reward, propensity=1 / choices, features=x)
    shares = improve(log, **QUICK).policy.predict_proba([[0.048, 0.5], [0.5, 0.5]])
    assert shares[:, 2] == pytest.approx([0, 1], abs=0.01)


def test_gaps_that_pandas_and_the_reader_spell_differently(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "log.csv"
    plan, action = rng.choice(["a", "NA", "z"], 900), rng.integers(2, size=900)
    columns = {"plan": plan, "zip": np.where(plan == "NA", "NA", "100.0"), "action": action}
    reward = (action == (plan == "NA")) * 1
    pd.DataFrame(columns | {"reward": reward, "propensity": 0.5}).to_csv(path, index=False)
    frame, log = pd.read_csv(path), mcext.read_episodes(path, episode=None, features=["plan"])
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), DecisionTreeClassifier())
    assert mcext.evaluate(log, model.fit(frame[["plan"]], plan == "NA")).value == pytest.approx(1)
    assert (improve(log, **QUICK).policy.predict(frame) == (plan == "NA")).all()
    log = mcext.read_episodes(path, episode=None, features=["zip"], categories=["zip"])
    assert log.features.zip.cat.categories.tolist() == [100]


@pytest.mark.unsanitized
def test_an_epsilon_greedy_logger_is_imitated_sharply():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(3000, 3))
    logged = 0.1 / 3 + 0.9 * np.eye(3)[features.argmax(axis=1)]
    action = (logged.cumsum(axis=1) < rng.random((3000, 1))).sum(axis=1)
    propensity = logged[np.arange(3000), action]
    log = Episodes(None, None, action, rng.random(3000), propensity=propensity, features=features)
    shares = improve(log, max_change=0.01).policy.predict_proba(features)
    assert np.abs(shares - logged).sum(axis=1).mean() / 2 < 0.025


@pytest.mark.unsanitized
def test_a_policy_learned_from_numbers_takes_them_as_text():
    rng = np.random.default_rng(0)
    code, action = rng.choice([1234, 90210], 600), rng.integers(2, size=600)
    reward, half = 1.0 * (action == (code == 1234)), np.full(600, 0.5)
    log = Episodes(None, None, action, reward, propensity=half, features={"zip": code})
    policy = improve(log).policy
    assert list(policy.predict({"zip": ["01234", "90210"]})) == [1, 0]
    with pytest.raises(TypeError, match="held numbers in the log"):
        policy.predict({"zip": ["01234", "SW1"]})
