"""scikit-learn models as people build them, on a log whose features include text."""

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge, SGDRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from mcext import evaluate, read_episodes

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "zip": RNG.choice(["01234", "02134", "90210"], 1000),
        "income": RNG.lognormal(10, 1, 1000),
        "action": RNG.choice(["x", "y"], 1000),
        "propensity": 0.5,
    }
).assign(reward=lambda rows: RNG.normal(1.0 * (rows["zip"] == "01234"), 0.01))
COLUMNS = {"episode": None, "features": ["zip", "income"]}
LOG = read_episodes(ROWS, **COLUMNS)


def encoding(columns, model):
    return make_pipeline(make_column_transformer((OneHotEncoder(), columns)), model)


@pytest.mark.filterwarnings("ignore:For backward compatibility")
@pytest.mark.parametrize(
    "model",
    [
        encoding(make_column_selector(dtype_include=object), Ridge()),
        encoding(make_column_selector(dtype_include="category"), Ridge()),
        encoding(make_column_selector(dtype_exclude="number"), Ridge()),
        HistGradientBoostingRegressor(max_iter=8, learning_rate=0.8, categorical_features=("zip",)),
    ],
)
def test_a_reward_model_sees_the_text_that_it_selects(model):
    found = evaluate(LOG, lambda _: "y", reward_model=model)
    assert found.stderr == pytest.approx(evaluate(LOG).stderr, rel=0.02)


def test_a_calibrated_model_gets_codes_as_it_spells_them(tmp_path):
    features = ROWS[COLUMNS["features"]]
    model = CalibratedClassifierCV(encoding(["zip"], LogisticRegression()))
    model.fit(features, np.where(ROWS["zip"] == "01234", "y", "x"))
    ROWS.to_csv(tmp_path / "log.csv", index=False)
    shares = model.predict_proba(features)[np.arange(1000), 1 * (ROWS["action"] == "y")]
    found = evaluate(read_episodes(tmp_path / "log.csv", **COLUMNS), model)
    assert found.value == pytest.approx(np.average(ROWS["reward"], weights=shares))


def test_a_reward_model_that_diverges_is_not_trusted():
    found = evaluate(LOG, lambda _: "y", reward_model=SGDRegressor())
    assert not found.reliable
    assert "scale its features" in found.notes[0]


GAPPY = ROWS.assign(zip=ROWS["zip"].where(ROWS["zip"] != "90210"))


def filled(rows):
    return rows.fillna({"zip": "unknown"})


@pytest.mark.parametrize(
    "is_picked",
    [
        lambda rows: filled(rows)["zip"] == "unknown",
        lambda rows: rows["zip"] < "02000",
        lambda rows: rows["zip"] + "-" == "02134-",
        lambda rows: rows["zip"].map({"01234": 1, "02134": 2}) * 2 > 3,
    ],
)
def test_a_function_may_treat_text_as_in_the_frame_that_was_read(is_picked):
    log = read_episodes(GAPPY, **COLUMNS)
    found = evaluate(log, lambda rows: np.where(is_picked(rows), "x", "y"))
    agrees = np.where(is_picked(GAPPY), "x", "y") == GAPPY["action"]
    assert found.value == pytest.approx(GAPPY["reward"][agrees].mean())


def test_pipelines_may_fill_gaps_in_text():
    def filling(model):
        return make_pipeline(FunctionTransformer(filled), encoding(["zip"], model))

    log = read_episodes(GAPPY, **COLUMNS)
    policy = filling(LogisticRegression()).fit(GAPPY[["zip", "income"]], GAPPY["action"])
    models = {"reward_model": filling(Ridge()), "propensity_model": filling(LogisticRegression())}
    assert evaluate(log, policy, **models).value == pytest.approx(GAPPY["reward"].mean(), abs=0.005)


@pytest.mark.parametrize("imputer", ["passthrough", SimpleImputer(strategy="most_frequent")])
def test_each_column_gets_its_gaps_as_the_model_saw_them(imputer):
    rows = GAPPY.assign(
        zip=GAPPY["zip"].astype(object),
        member=np.random.default_rng(1).choice(np.array(["yes", "no", None]), 1000),
    ).astype({"member": object})
    rows.loc[rows["member"].isna(), "member"] = None
    names = ["zip", "member"]
    picking = make_column_transformer((imputer, ["zip"]), ("passthrough", ["member"]))
    model = make_pipeline(picking, OneHotEncoder(), LogisticRegression())
    model.fit(rows[names], np.where(rows["member"].isna(), "x", "y"))
    log = read_episodes(rows, episode=None, features=names)
    agrees = model.predict(rows[names]) == rows["action"]
    assert evaluate(log, model.predict).value == pytest.approx(rows["reward"][agrees].mean())
