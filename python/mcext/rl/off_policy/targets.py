"""The policy to evaluate, as its probabilities of the actions that a log shows."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from mcext._base import checks
from mcext._base.types import Floats
from mcext._kernels.weighting import Weighting
from mcext.rl.logs import columns
from mcext.rl.logs.episodes import Episodes
from mcext.rl.models import labels, policies
from mcext.rl.models.policies import PolicyLike
from mcext.rl.off_policy import coverage
from mcext.rl.off_policy.learned.policies import FeaturePolicy, FeatureTarget, is_over_features
from mcext.rl.off_policy.pairs import Pairs
from mcext.stats.reliability import MIN_COUNT

BY_STEP = "give them to evaluate or compare as target_propensity=, or give the model itself"


class Target(NamedTuple):
    """A target with `of_pairs`, with `of_steps`, or with neither if it is the logged policy.

    Attributes:
        unseen: Its probability of actions that the log does not cover, for each state if it has
            `of_pairs`, and else for each step. None if all are 0.
        choices: For a target with `of_steps`, what it does with every action, if that is known.
        knows_coverage: Whether anything is known of the actions that were not taken.
        example: Of such an action, for the note.
        barred: At each step, its probability of actions that such features never got.
    """

    policy: PolicyLike = ()
    of_pairs: Floats | None = None
    of_steps: Floats | None = None
    unseen: Floats | None = None
    knows_coverage: bool = True
    example: str = ""
    choices: FeatureTarget | None = None
    barred: Floats | None = None

    @property
    def has_all_actions(self) -> bool:
        """Whether it says what it would do instead, so that a model can value it."""
        return self.of_steps is None or self.choices is not None

    def at(self, pairs: Pairs) -> Floats | None:
        """Its probability of each logged action, unless it is the logged policy."""
        return self.of_steps if self.of_pairs is None else self.of_pairs[pairs.of_steps]


def of_policy(
    log: Episodes, pairs: Pairs, policy: "PolicyLike | FeaturePolicy", name: str = "policy"
) -> Target:
    if is_over_features(policy, log):
        return over_features(log, FeatureTarget(log, cast("FeaturePolicy", policy), name))
    return tabular(log, pairs, cast("PolicyLike", policy), name)


def over_features(log: Episodes, choices: FeatureTarget) -> Target:
    """No context repeats, so what can be seen is the actions that the log shows nowhere."""
    unseen = choices.unseen
    if unseen is not None and log.propensity is not None:
        largest = float(np.max(choices.of_steps / np.maximum(log.propensity, 1e-300)))
        unseen = coverage.never_logged(unseen, largest, np.bincount(log.action))
    example = stranger_example(choices.strangers)
    return Target(of_steps=choices.of_steps, unseen=unseen, example=example, choices=choices)


def with_unseen(weighting: Weighting, pairs: Pairs, target: Target) -> Weighting:
    """Where the log had no choice, all else that the target does is not covered either."""
    unseen, shares, slots = target.unseen, weighting.target, weighting.slots
    is_by_step = target.barred is not None or pairs.has_forced_steps(slots is None)
    if shares is None or weighting.propensity is None or not is_by_step:
        return weighting._replace(unseen=unseen)
    if slots is not None:
        shares, unseen = shares[slots.of_steps()], None if unseen is None else unseen[slots.row]
    forced = np.where(
        (weighting.propensity >= 1) & (shares < 1 - policies.SUM_TOLERANCE), 1 - shares, 0.0
    )
    for more in unseen, target.barred:
        forced = forced if more is None else np.maximum(forced, more)
    return weighting._replace(target=shares, slots=None, unseen=forced)


def per_step(
    log: Episodes,
    pairs: Pairs,
    probabilities: ArrayLike | Target,
    row_order: str | None,
    name: str = "target_propensity",
) -> Target:
    """A target given by its probability of each logged action, or of every action, at each step.

    If the one is always the same for a state and action, it is a table, whose gaps can be seen.
    """
    if isinstance(probabilities, Target):
        return probabilities
    if isinstance(probabilities, list | tuple) and probabilities and np.ndim(probabilities[0]):
        probabilities = checks.float_array(name, probabilities, 2, finite=False)
    if len(shape := getattr(probabilities, "shape", [])) == 2 and shape[-1] > 1:
        table = in_step_order(log, name, by_action(log, name, probabilities), row_order)
        return over_features(log, FeatureTarget(log, table, name))
    if isinstance(first := next(iter(np.ravel(probabilities)[:1]), None), str):
        raise TypeError(
            f"{name} holds {labels.quote(first)}, not probabilities. For each row's action, give "
            "(actions == the logged actions), or give the model itself as the policy"
        )
    values = columns.probabilities(name, probabilities, allow_zero=True)
    values = in_step_order(log, name, values, row_order)
    if log.steps >= 2 * len(pairs.keys):
        table = values[pairs.example]
        if _has_gaps(pairs, table) and pairs.is_table(values, table):
            unseen = _uncovered(pairs, table, np.zeros(log.n_states))
            return Target(of_steps=values, unseen=None if unseen is None else unseen[log.state])
    return Target(of_steps=values, knows_coverage=False)


def by_action(log: Episodes, name: str, table: Any) -> Floats:
    """A row a step and a column an action. A frame's columns are read by their names."""
    values = checks.float_array(name, table, 2, finite=False)
    names = list(getattr(table, "columns", ()))
    if names == list(range(len(names))):
        return values
    places = labels.match(log.actions, names)
    if (places < 0).any():
        strangers = labels.listing(list(compress(names, places < 0)))
        raise ValueError(
            f"{name} has columns that are not actions in the log: {strangers}. "
            f"They are {labels.listing(log.actions)}"
        )
    ordered = np.zeros((len(values), log.n_actions))
    ordered[:, places] = values
    return ordered


def refuse_rows_as_states(log: Episodes, table: Any, name: str, advice: str) -> None:
    """A log of indices may stop short of a table's last state, but not by a row for each step."""
    if is_over_features(table, log) and (log.n_states == 1 or not callable(table)):
        raise TypeError(f"{name} is over features, but here it must be by state: use evaluate")
    is_table = isinstance(table, list | tuple) or bool(getattr(table, "shape", ()))
    rows, states = len(table) if is_table else 0, log.n_states
    if rows < MIN_COUNT or rows <= states:
        return
    if states == 1 and np.ndim(table) == 1:
        misread = len(policies.by_state(table, log.states, name)) > 1  # Or it is the one row.
    else:
        misread = (
            states == 1 or rows in (log.steps, len(log)) or rows > max(10 * states, log.steps / 2)
        )
    if misread and advice == BY_STEP and np.ndim(table) == 1:
        advice = f"give evaluate or compare target_propensity=({name} == the logged actions)"
    if misread:
        raise ValueError(
            f"{name} has {rows:,} rows, but the log has {states:,} states and {log.steps:,} steps. "
            f"If its rows are steps, {advice}. If they are states, pass {name}[:{states}]"
        )


def in_step_order(log: Episodes, name: str, column: Floats, row_order: str | None) -> Floats:
    """A column with one value a step. Nothing in it tells which order it is in."""
    columns.require_length(name, column, log.steps)
    if log.source_rows is None or row_order == "episodes":
        return column
    if row_order is None:
        raise ValueError(
            f"the log's rows were moved to group its episodes, so say which order {name} is in: "
            'row_order="source" for that of your file or columns, "episodes" for that of .reward'
        )
    return column[log.source_rows]


def tabular(log: Episodes, pairs: Pairs, policy: PolicyLike, name: str = "policy") -> Target:
    """A target given by state, which must cover the states that the log acts in."""
    refuse_rows_as_states(log, policy, name, BY_STEP)
    if isinstance(policy, str) and policy in log.actions:
        always = labels.quote(policy)
        raise TypeError(
            f"{name} is the action {always}: to take it always, give lambda _: {always}"
        )
    policy = policies.by_state(policy, log.states, name)
    strangers: Sequence[Any] = ()
    mapping = policies.as_mapping(policy, log.states, pairs.visited)
    if mapping is not None:
        policy = mapping
        of_pairs, known, strangers = _from_mapping(log, pairs, mapping, name)
    elif pairs.is_sparse and np.shape(policy) == (log.n_states,):
        of_pairs, known = _from_actions(log, pairs, policy, name)
    else:
        table = policies.policy_table(
            policy, log.states, log.actions, name=name, needed=pairs.visited, partial=True
        )
        of_pairs = table[pairs.state, pairs.action]
        known = table @ pairs.shows(np.arange(log.n_actions))
    unseen = _uncovered(pairs, of_pairs, 1 - known) if _has_gaps(pairs, of_pairs) else None
    example = stranger_example(strangers)
    if unseen is not None and not strangers and log.n_states > 1:
        worst = np.argmax(unseen * pairs.sum_by_state(pairs.count))
        example = f" (such as in {labels.quote(log.states[int(worst)])})"
    return Target(policy, of_pairs, unseen=unseen, example=example)


def stranger_example(strangers: Sequence[Any]) -> str:
    """Actions that a policy takes and the log has no label for may be misspelled."""
    return f" (it has no action {labels.quote(strangers[0])} at all)" if strangers else ""


def _has_gaps(pairs: Pairs, of_pairs: Floats) -> bool:
    return bool((pairs.visited - pairs.sum_by_state(of_pairs)).max() > coverage.ROUNDING)


def _uncovered(pairs: Pairs, of_pairs: Floats, stranger: Floats) -> Floats | None:
    seen = pairs.state, pairs.action, pairs.count
    unseen = coverage.uncovered(*seen, of_pairs, pairs.propensities(), stranger)
    return unseen if unseen.any() else None


def _from_mapping(
    log: Episodes, pairs: Pairs, policy: Mapping[Any, Any], name: str
) -> tuple[Floats, Floats, Sequence[Any]]:
    """Its probability of each pair, and by state of the log's actions; and unknown actions."""
    entries = policies.policy_entries(policy, log.actions, name)
    state = labels.match(log.states, entries.states)
    action = labels.match(log.actions, entries.actions)
    lacking = pairs.visited.copy()
    lacking[state[state >= 0]] = False
    if lacking.any():
        label = labels.quote(log.states[int(np.argmax(lacking))])
        raise ValueError(f"{name} gives no action for state {label}, which is in the log")
    keys = np.where((state >= 0) & (action >= 0), state * np.int64(log.n_actions) + action, -1)
    pair = np.minimum(np.searchsorted(pairs.keys, keys), len(pairs.keys) - 1)
    seen = pairs.keys[pair] == keys
    of_pairs = np.zeros(len(pairs.keys))
    shares = np.array(entries.probabilities)
    of_pairs[pair[seen]] = shares[seen]
    known = np.bincount(state + 1, shares * pairs.shows(action), log.n_states + 1)[1:]
    return (
        of_pairs,
        np.asarray(known, np.float64),
        list(compress(entries.actions, (state >= 0) & (action < 0))),
    )


def _from_actions(
    log: Episodes, pairs: Pairs, policy: PolicyLike, name: str
) -> tuple[Floats, Floats]:
    """One action a state, where a table of every state and action would be too large."""
    chosen = checks.float_array(name, policy, finite=False)
    chosen = policies.checked_actions(chosen, log.states, log.actions, name, partial=True)
    policies.require_actions(log.states, pairs.visited & (chosen < 0), name)
    known = pairs.shows(chosen)
    return np.asarray(chosen[pairs.state] == pairs.action, np.float64), known.astype(np.float64)
