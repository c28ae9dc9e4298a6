import json

import numpy as np
import pandas as pd
import pytest

from mcext import evaluate
from mcext.cli import main
from tests.rl.off_policy.logs import bandit

LOG = bandit(2000)
COLUMNS = ["--episode", "None", "--state", "None", "--action", "item", "--reward", "click"]


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = LOG.to_frame()[["action", "reward", "propensity"]]
    frame.set_axis(["item", "click", "pscore"], axis=1).to_csv("log.csv", index=False)
    (tmp_path / "new.csv").write_text("item,probability\n0,0.3\n1,0.7\n")
    (tmp_path / "usual.csv").write_text("action\n0\n")
    np.save("table.npy", [[0.3, 0.7]])


def test_it_prints_the_comparison(capsys):
    assert main(["evaluate", "log.csv", "--policy", "new.csv", *COLUMNS]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert "2,000 episodes" in lines[0]
    assert [(*line.split()[:2], line.split()[-1]) for line in lines[4:]] == [
        ("new", "wpdis", "better"),
        ("new", "wdr", "better"),
    ]


def test_json_and_plot(capsys, tmp_path):
    policies = [f"--policy={name}" for name in ("new.csv", "table.npy", "usual.csv", "uniform")]
    options = ["--estimator", "is", "--json", "--plot", "picture.png"]
    assert main(["evaluate", "log.csv", *policies, *COLUMNS, *options]) == 0
    values = [row["value"] for row in json.loads(capsys.readouterr().out)["rows"]]
    forms = [[0.3, 0.7]], [[0.3, 0.7]], [0], [[0.5, 0.5]]
    assert values == pytest.approx([evaluate(LOG, form, estimator="is").value for form in forms])
    assert (tmp_path / "picture.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ([], "name it with --action NAME"),
        (COLUMNS[2:], "--episode None if each row is one"),
        ([*COLUMNS, "--propensity", "None"], "pass --estimate-propensities if"),
    ],
)
def test_advice_is_in_the_terms_of_the_command_line(capsys, options, advice):
    assert main(["evaluate", "log.csv", "--policy", "new.csv", *options]) == 2
    assert advice in capsys.readouterr().err


def test_an_empty_table_file_gets_a_message(capsys, tmp_path):
    (tmp_path / "empty.npy").touch()
    assert main(["evaluate", "log.csv", "--policy", "empty.npy", *COLUMNS]) == 2
    assert "empty.npy is not a sound .npy table" in capsys.readouterr().err


@pytest.mark.unsanitized
def test_models_features_and_groups(capsys, tmp_path):
    import joblib
    from sklearn.linear_model import LogisticRegression

    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.normal(size=1500), "action": rng.choice(["a", "b"], 1500)})
    suits = np.where(frame["age"] > 0, "a", "b")
    frame = frame.assign(reward=1 * (frame["action"] == suits), propensity=0.5)
    frame.assign(client=np.arange(1500) % 300).to_csv("offers.csv", index=False)
    joblib.dump(LogisticRegression(C=100).fit(frame[["age"]], suits), "fitted.joblib")
    (tmp_path / "offer_rules.py").write_text(
        "def backward(x):\n    return x.age.lt(0).map({True: 'a', False: 'b'})"
    )
    models = ["--model", "fitted.joblib", "--model", "offer_rules.py:backward", "--policy=uniform"]
    options = ["--features", "age", "--group", "client", "--episode", "None", "--json"]
    learned = ["--reward-model", "sklearn.linear_model:Ridge", "--estimator", "wdr"]
    assert main(["evaluate", "offers.csv", *models, *options, *learned]) == 0
    rows = json.loads(capsys.readouterr().out)["rows"]
    verdicts = {row["policy"]: row["verdict"] for row in rows}
    assert verdicts == {"uniform": "unclear", "fitted": "better", "backward": "worse"}
    assert rows[0]["diagnostics"]["groups"] == 300


def test_a_damaged_model_gets_a_message(capsys, tmp_path):
    (tmp_path / "model.pkl").write_text("no model")
    assert main(["evaluate", "log.csv", "--model", "model.pkl", *COLUMNS]) == 2
    assert "model.pkl is not a model" in capsys.readouterr().err


def test_a_saved_model_is_sent_to_its_own_flag(capsys):
    assert main(["evaluate", "log.csv", "--policy", "best.pkl", *COLUMNS]) == 2
    assert "give it with --model" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("kind", "fault"), [("value", "1 if x.age else 0"), ("type", "len(x) + ''")]
)
def test_a_function_that_fails_is_named(capsys, tmp_path, kind, fault):
    (tmp_path / "ages.csv").write_text("age,action,reward,propensity\n1,a,1,0.5\n2,b,0,0.5\n")
    (tmp_path / f"bad_{kind}.py").write_text(f"def by_row(x):\n    return {fault}")
    options = ["--model", f"bad_{kind}.py:by_row", "--features", "age", "--episode", "None"]
    assert main(["evaluate", "ages.csv", *options]) == 2
    assert "['by_row'] is given a data frame" in capsys.readouterr().err
