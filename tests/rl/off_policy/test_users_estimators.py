"""scikit-learn models as people build them, on a log whose features include text."""

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge, SGDRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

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
