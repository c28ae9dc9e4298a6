"""Adds up returns from each kind of source: a model, a stepped environment, or a log."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from mcext._backend import Backend
from mcext._progress import Progress
from mcext._workers import Workers, open_pool
from mcext.rl import chains, labels
from mcext.rl.chains import NO_LIMIT, Bounds
from mcext.rl.discrete_env import DiscreteEnv
from mcext.rl.episodes import Episodes
from mcext.rl.evidence import Question
from mcext.rl.horizons import Plan
from mcext.rl.mdp import MDP
from mcext.rl.policies import Table
from mcext.rl.starts import Start
from mcext.rl.stepping import BLOCK, Stepper
from mcext.rl.sums import CUT, TOTALS, Sums, empty_sums

if TYPE_CHECKING:
    from mcext._core.prediction import Chain

ON_POLICY = np.empty(0)


@dataclass
class ModelTally:
    """Episodes of a model. Called with a chunk's bounds, it returns that chunk's sums."""

    mdp: MDP
    engine: Backend
    question: Question
    plan: Plan
    start: Start
    ratios: Table
    seed: int
    _chain: "Chain | None" = field(default=None, init=False)

    def run(self, episodes: int, workers: Workers, report: Progress) -> Sums:
        keys = self.question.size(self.mdp.states, self.mdp.actions)
        sums = empty_sums(keys)
        steps = chains.expected_steps(self.chain, self.seed, self.plan.horizon, episodes)
        bounds = chains.chunk_bounds(episodes, steps, keys)
        if workers == 1:
            self._add(bounds, sums, report)
        else:
            _add_chunks(self, self.engine, bounds, sums, workers, report)
        if self.question.max_steps is None:
            sums[TOTALS, CUT] = 0  # They stopped where the rest could not matter.
        return sums

    @property
    def chain(self) -> "Chain":
        if self._chain is None:
            self._chain = chains.make_chain(self.mdp, self.engine, self.plan.behavior, self.start)
        return self._chain

    def __call__(self, chunk: tuple[int, int]) -> Sums:
        sums = empty_sums(self.question.size(self.mdp.states, self.mdp.actions))
        self._add(np.array(chunk, np.int64), sums, None)
        return sums

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_chain": None}

    def _add(self, bounds: Bounds, sums: Sums, report: Progress | None) -> None:
        plan, threads = self.plan, self.engine.threads
        estimator = self.question.estimator(self.engine, plan.counted, plan.per_decision)
        self.chain.tally(
            self.seed, plan.horizon, bounds, self.ratios, estimator, sums, threads, report
        )


@dataclass
class SteppedTally:
    """Episodes of an environment, of which one block at a time is held."""

    env: DiscreteEnv
    engine: Backend
    question: Question
    stepper: Stepper
    target: Table
    counted: int
    horizon: int | None

    def run(self, episodes: int, workers: Workers, report: Progress) -> Sums:
        sums = empty_sums(self.question.size(self.env.states, self.env.actions))
        size = BLOCK * -(-episodes // (BLOCK * chains.MAX_CHUNKS))
        bounds = np.array([*range(0, episodes, size), episodes])
        _add_chunks(self, self.engine, bounds, sums, workers, report)
        return sums

    def __call__(self, chunk: tuple[int, int]) -> Sums:
        sums = empty_sums(self.question.size(self.env.states, self.env.actions))
        for block in self.stepper.blocks(*chunk):
            if self.target.size and not (known := self.target[block.state].any(axis=1)).all():
                state = labels.describe(self.env.states, block.state[np.argmin(known)])
                raise ValueError(f"policy has no action for state {state}")
            add_log(block, self.engine, self.question, self.target, sums, counted=self.counted)
            if self.question.max_steps is None:
                sums[TOTALS, CUT] -= np.count_nonzero(
                    block.truncated[block.lengths == self.horizon]
                )
        return sums


def add_log(
    log: Episodes,
    engine: Backend,
    question: Question,
    target: Table,
    sums: Sums,
    report: Progress | None = None,
    counted: int = NO_LIMIT,
) -> None:
    propensity = ON_POLICY if log.propensity is None else log.propensity
    engine.prediction.tally_log(
        log.n_states,
        log.n_actions,
        log.offsets,
        log.state,
        log.action,
        log.reward,
        propensity,
        log.truncated,
        chains.chunk_bounds(len(log), log.steps, len(sums), least=1),
        target,
        question.estimator(engine, counted),
        sums,
        engine.threads,
        report,
    )


def _add_chunks(
    tally: Callable[[tuple[int, int]], Sums],
    engine: Backend,
    bounds: Bounds,
    sums: Sums,
    workers: Workers,
    report: Progress,
) -> None:
    """Merges in order, just as a kernel merges its own chunks."""
    chunks = list(pairwise(bounds.tolist()))
    with open_pool(tally, workers) as pool:
        for part, (_, end) in zip(pool.map(chunks), chunks, strict=True):
            engine.prediction.merge(sums, part)
            report(end)
