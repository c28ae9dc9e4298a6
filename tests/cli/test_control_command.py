import json

import pytest

from mcext.cli import main


def run(capsys, command):
    status = main(command.split())
    out, error = capsys.readouterr()
    return status, out + error


def test_it_prints_the_exact_value_beside_the_optimum(capsys):
    status, text = run(capsys, "control CliffWalking-v1 --episodes 5e4 --seed 0")
    assert status == 0
    assert text.splitlines()[1:] == [
        "exact value of the learned policy: -13",
        "exact value of the optimal policy: -13",
    ]


def test_predict_reads_the_saved_policy(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run(capsys, "control five_states --episodes 1000 --gamma 0.5 --lookahead 0 --save best.npy")
    _, text = run(capsys, "predict five_states --policy best.npy --gamma 0.5 --json")
    means = [row["mean"] for row in json.loads(text)["values"]]
    assert means == pytest.approx([-0.25, -0.5, 3, 10])


def test_json_lists_the_policy_of_an_environment_without_a_table(capsys):
    _, text = run(capsys, "control Blackjack-v1 --episodes 1000 --seed 0 --json")
    result = json.loads(text)
    assert (result["method"], result["episodes"], result["exact"]) == ("epsilon_soft", 1000, {})
    assert {"state": [20, 10, 0], "action": 0} in result["policy"]


def test_a_failed_run_says_why_and_keeps_the_old_file(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "best.npy").write_text("old")
    status, text = run(capsys, "control garnet --save best.npy")
    assert status == 2
    assert "pass a gamma below 1" in text
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
