"""Networks that play tabular models."""

import numpy as np
import pytest

import mcext
from mcext import Policy, PolicyObjective


def random_weights(objective, rows):
    return np.random.default_rng(0).normal(size=(rows, objective.size))


@pytest.mark.parametrize("hidden", [(), (5,), (4, 3)], ids=str)
@pytest.mark.parametrize(
    "make", [mcext.envs.five_states, lambda: mcext.envs.garnet(30, 3, 4, rng=0)], ids=["5", "30"]
)
def test_kernel_matches_reference_on_any_threads(make, hidden):
    new = lambda **where: PolicyObjective(  # noqa: E731
        make(), hidden=hidden, gamma=0.9, max_steps=25, rng=1, **where
    )
    native, reference = new(threads=1), new(backend="reference")
    weights = random_weights(native, 9)
    values = native(weights)
    np.testing.assert_allclose(values, reference(weights), rtol=1e-12)
    assert native.steps == reference.steps
    np.testing.assert_equal(new(threads=7)(weights), values)


@pytest.mark.parametrize("hidden", [(), (6,)], ids=str)
def test_scores_agree_with_the_exact_value(hidden):
    model = mcext.envs.garnet(40, 3, 4, rng=0)
    objective = PolicyObjective(model, hidden=hidden, gamma=0.8, max_steps=120, rng=0)
    for weights in random_weights(objective, 4):
        policy = objective.policy(weights)
        score = objective.score(policy, 4000)
        exact = mcext.solve(model, policy.table(), gamma=0.8).start
        assert abs(score.value - exact) < 4 * score.stderr
        assert [policy(state) for state in range(40)] == policy.table().tolist()


def test_labels_and_unavailable_actions_survive_saving(tmp_path):
    model = mcext.MDP.from_outcomes(
        [(0, "a"), (0, "a"), (1, "b")],
        ["go", "quit", "rest"],
        [(1, "b"), (2, "c"), (2, "c")],
        [1, 1, 1],
        [1, 0, 2],
        [False, True, True],
    )
    objective = PolicyObjective(model, hidden=(), rng=0)
    weights = np.zeros(objective.size)
    weights[-3:] = 1, 2, 3
    objective.policy(weights).save(tmp_path / "policy.json")
    policy = Policy.load(tmp_path / "policy.json")
    assert (policy((0, "a")), policy((1, "b"))) == ("quit", "rest")
    assert policy.table().tolist() == [1, 2, -1]
    with pytest.raises(ValueError, match="is terminal"):
        policy((2, "c"))
    with pytest.raises(ValueError, match="must be one of .* not 'd'"):
        policy("d")


def test_episodes_cut_by_the_default_limit_are_reported():
    loop = mcext.MDP.from_outcomes([0], [0], [0], [1], [1], [False])
    score = PolicyObjective(loop, hidden=()).score([0, 0], 40)
    assert (score.value, score.reliable) == (1000, False)
    assert "40 episodes were cut after 1,000 steps" in score.notes[0]
    assert "cut" not in str(PolicyObjective(loop, hidden=(), max_steps=5).score([0, 0]))
