"""Divides a trial among workers, so that its outcomes are those of a single process."""

from typing import NamedTuple

import numpy as np

from mcext._backend import Backend
from mcext._workers import Pool, split
from mcext.policy.trial import Outcomes, Trial
from mcext.policy.world import World
from mcext.reference.policy.playing import Floats


class Share(NamedTuple):
    """A worker's task."""

    weights: Floats
    trial: Trial


def play_share(world: World, engine: Backend, share: Share) -> Outcomes:
    return world.play(share.weights, share.trial, engine)


def share_candidates(
    pool: Pool[Share, Outcomes], parts: int, weights: Floats, trial: Trial
) -> Outcomes:
    """Each task has some of the candidates and all of their episodes."""
    ranges = split(len(weights), parts)
    pieces = pool.map(Share(weights[rows.start : rows.stop], trial) for rows in ranges)
    return Outcomes(*map(np.concatenate, zip(*pieces, strict=True)))


def share_episodes(
    pool: Pool[Share, Outcomes], parts: int, weights: Floats, trial: Trial
) -> Outcomes:
    """Each task has some of the episodes. The sums of inputs then depend on the split."""
    trials = (
        trial._replace(first=trial.first + episodes.start, episodes=len(episodes))
        for episodes in split(trial.episodes, parts)
    )
    returns, *totals = zip(*pool.map(Share(weights, part) for part in trials), strict=True)
    return Outcomes(np.hstack(returns), *(np.sum(total, axis=0) for total in totals))
