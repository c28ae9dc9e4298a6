"""`join`, `sample` and `MC` from the book Hands-on Reinforcement Learning (Zhang, Shen and Yu).

They take the book's arguments and make the book's draws from NumPy's global generator, so its
program prints the same digits.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mcext import _checks
from mcext._backend import Backend

__all__ = ["MC", "join", "sample"]

Step: TypeAlias = tuple[str, str, Any, str]
# The places and probabilities of what may be drawn, in the order of S or A.
Row: TypeAlias = list[tuple[int, float]]

ROW_TOLERANCE = 1e-6
BYTES_AN_EPISODE = 100


def join(str1: str, str2: str) -> str:
    """The key of a pair or a transition: `join("s1", "a")` is `"s1-a"`."""
    return str1 + "-" + str2


def sample(
    MDP: Sequence[Any],
    Pi: Mapping[str, float],
    timestep_max: float,
    number: int,
    *,
    threads: int | None = None,
    backend: str = "native",
) -> list[list[Step]]:
    """`number` episodes of `Pi`, each a list of `(s, a, r, s_next)`.

    `MDP` is `(S, A, P, R, gamma)`, with `P` keyed "s-a-s'", and `R` and `Pi` keyed "s-a". A state
    is terminal if `P` never leaves it and it pays nothing; episodes start in the others, uniformly.
    As in the book, an episode may have `timestep_max + 1` steps.
    """
    engine = Backend(backend, threads)
    limit = _checks.real("timestep_max", timestep_max, -1, finite=False)
    number = _checks.integer("number", number)
    _checks.fits_in_memory(f"number={number:,}", BYTES_AN_EPISODE * number)
    model = _BookModel(MDP)
    policy = model.policy_rows(Pi)
    pairs = [(state, action) for state, row in enumerate(policy) for action, _ in row]
    outcomes = [model.outcome_row(*pair) for pair in pairs]
    steps = [
        step for pair, row in zip(pairs, outcomes, strict=True) for step in model.steps(*pair, row)
    ]
    return engine.textbook.sample_book(
        *_cumulative(policy),
        *_cumulative(outcomes),
        np.array([following for row in outcomes for following, _ in row], np.int64),
        tuple(steps),
        np.array([state for state, row in enumerate(policy) if row], np.int64),
        np.random.get_bit_generator(),
        math.floor(min(limit, 2**62)) + 1,
        number,
    )


def MC(
    episodes: Iterable[Sequence[Step]],
    V: Any,
    N: Any,
    gamma: float,
    *,
    threads: int | None = None,
    backend: str = "native",
) -> None:
    """Every-visit prediction: update the values `V` and the visit counts `N` in place.

    An error leaves both as they were.
    """
    engine = Backend(backend, threads)
    updated = engine.textbook.average_book(episodes, V, N, _checks.real("gamma", gamma))
    for state, (value, count) in updated.items():
        V[state], N[state] = value, type(N[state])(count)


class _BookModel:
    """The book's dictionaries, read once by place instead of at every step by name."""

    def __init__(self, model: Sequence[Any]) -> None:
        if not isinstance(model, Sequence) or len(model) != 5:
            raise TypeError("MDP must be the book's tuple (S, A, P, R, gamma)")
        self.states, self.actions = _names("S", model[0]), _names("A", model[1])
        self.rewards = _dictionary("R", model[3])
        self.state_places = {name: place for place, name in enumerate(self.states)}
        self.action_places = {name: place for place, name in enumerate(self.actions)}
        self.transitions: dict[tuple[int, int], Row] = defaultdict(list)
        for key, chance in _chances("P", model[2]):
            for head, following in _splits(key):
                if following in self.state_places:
                    for pair in self.pairs_named(head):
                        self.transitions[pair].append((self.state_places[following], chance))

    def pairs_named(self, key: str) -> Iterator[tuple[int, int]]:
        for state, action in _splits(key):
            if state in self.state_places and action in self.action_places:
                yield self.state_places[state], self.action_places[action]

    def key(self, state: int, action: int) -> str:
        return join(self.states[state], self.actions[action])

    def policy_rows(self, policy: Mapping[str, float]) -> list[Row]:
        """One row a state, empty for the terminal ones."""
        live = {
            state
            for (state, action), row in self.transitions.items()
            if row[0][0] != state or len(row) > 1 or self.rewards.get(self.key(state, action), 0)
        }
        if not live:
            raise ValueError('P has no key "s-a-s\'" that leaves a state of S by an action of A')
        rows: list[Row] = [[] for _ in self.states]
        for key, chance in _chances("Pi", policy):
            for state, action in self.pairs_named(key):
                rows[state].append((action, chance))
        return [
            _distribution("Pi", name, row) if state in live else []
            for state, (name, row) in enumerate(zip(self.states, rows, strict=True))
        ]

    def outcome_row(self, state: int, action: int) -> Row:
        return _distribution("P", self.key(state, action), self.transitions[state, action])

    def steps(self, state: int, action: int, row: Row) -> list[Step]:
        head = (
            self.states[state],
            self.actions[action],
            self.rewards.get(self.key(state, action), 0),
        )
        return [(*head, self.states[following]) for following, _ in row]


def _names(name: str, values: Iterable[str]) -> list[str]:
    names = list(values)
    if not all(isinstance(value, str) for value in names) or len(set(names)) < len(names):
        raise ValueError(f"{name} must list different strings, not {values!r}")
    return names


def _dictionary(name: str, table: Any) -> Mapping[Any, Any]:
    if not isinstance(table, Mapping):
        raise TypeError(f"{name} must be a dictionary, not {type(table).__name__}")
    return table


def _chances(name: str, table: Any) -> Iterator[tuple[str, float]]:
    for key, value in _dictionary(name, table).items():
        chance = _checks.real(f"{name}[{key!r}]", value, 0)
        if chance and isinstance(key, str):
            yield key, chance


def _splits(key: str) -> Iterator[tuple[str, str]]:
    """Every two names that join to `key`, since a name may hold a hyphen itself."""
    place = -1
    while (place := key.find("-", place + 1)) >= 0:
        yield key[:place], key[place + 1 :]


def _distribution(name: str, prefix: str, row: Row) -> Row:
    total = sum([chance for _, chance in row])
    if abs(total - 1) > ROW_TOLERANCE:
        raise ValueError(f'the entries of {name} for "{prefix}" sum to {total:.9g}, not 1')
    return sorted(row)


def _cumulative(rows: list[Row]) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    offsets = np.array([0, *accumulate(map(len, rows))], np.int64)
    sums = [total for row in rows for total in accumulate([chance for _, chance in row])]
    return offsets, np.array(sums)
