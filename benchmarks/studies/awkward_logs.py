"""Logs that mislead an interval, each with candidates whose true values are known.

Every function draws its task's numbers from `rng`, so another seed gives other tasks.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
from scipy import special

import mcext
from benchmarks.studies import logged_tasks
from benchmarks.studies.logged_tasks import Task


@dataclass(frozen=True)
class Setting:
    """`draw` makes a log from a generator. `truths` are those of `policies`."""

    kind: str
    name: str
    draw: Callable[[np.random.Generator], mcext.Episodes]
    policies: dict[str, np.ndarray]
    truths: dict[str, float]
    logged: float
    gamma: float = 1.0


def of_task(task: Task, target: str, episodes: int) -> Setting:
    policy = task.mixed(0.1) if target == "near" else task.far()
    return Setting(
        target,
        f"{task.name}, {episodes:,}",
        lambda rng: mcext.sample(task.model, task.logged, episodes, rng=rng, threads=1),
        {target: policy},
        {target: mcext.solve(task.model, policy).start},
        mcext.solve(task.model, task.logged).start,
    )


def bandit(kind, name, rows, logged, means, noise, *candidates) -> Setting:
    """`logged`, `means` and each candidate are tables by state and action.

    `noise(rng, means)` draws rewards with those means.
    """
    logged, means, *candidates = np.atleast_2d(logged, means, *candidates)

    def draw(rng):
        state, action = np.divmod(
            rng.choice(logged.size, rows, p=logged.ravel() / len(logged)), logged.shape[1]
        )
        reward = noise(rng, means[state, action])
        return mcext.Episodes(None, state, action, reward, propensity=logged[state, action])

    def value(policy):
        return float((policy * means).sum(axis=1).mean())

    policies = {str(number): policy for number, policy in enumerate(candidates)}
    truths = {number: value(policy) for number, policy in policies.items()}
    return Setting(kind, f"{name}, {rows:,}", draw, policies, truths, value(logged))


def clicks(rng, means):
    return 1.0 * (rng.random(len(means)) < means)


def normal(rng, means):
    return rng.normal(means)


def purchases(rng, means):
    """One row in fifty buys, for a log-normal amount."""
    return 50 * means * (rng.random(len(means)) < 0.02) * rng.lognormal(-0.5, 1, len(means))


def rare_actions(rng) -> Iterator[Setting]:
    for rows, rarely, played, noise in [
        (50_000, 0.001, 0.03, clicks),
        (20_000, 0.005, 0.05, clicks),
        (20_000, 0.0002, 0.01, clicks),
        (20_000, 0.002, 0.0, clicks),
        (5000, 0.002, 0.02, normal),
        (20_000, 0.01, 0.1, purchases),
    ]:
        usual = rng.uniform(0.01, 0.04)
        means, name = (
            [usual, usual * rng.uniform(1.1, 2)],
            f"{noise.__name__}, {rarely:.2%} to {played:.0%}",
        )
        yield bandit(
            "rare action", name, rows, [1 - rarely, rarely], means, noise, [1 - played, played]
        )


def rare_rewards(rng) -> Iterator[Setting]:
    for events, noise in [
        (25, clicks),
        (35, clicks),
        (60, clicks),
        (100, purchases),
        (400, purchases),
    ]:
        rows = 10_000 if noise is clicks else 50 * events
        logged = rng.dirichlet(np.full(4, 8), 3)
        means = rng.gamma(6, size=logged.shape)
        means *= events / rows / (logged * means).sum(axis=1).mean()
        target = 0.7 * logged + 0.3 * rng.dirichlet(np.ones(4), 3)
        yield bandit(
            "rare reward", f"{events} {noise.__name__}", rows, logged, means, noise, target
        )


def long_tails(rng) -> Iterator[Setting]:
    """An A/B test of revenue. One row in five buys, and `amounts` have a mean of 1."""
    amounts = {
        "log-normal 1.2": lambda rng, size: rng.lognormal(-0.72, 1.2, size),
        "log-normal 1.5": lambda rng, size: rng.lognormal(-1.125, 1.5, size),
        "log-normal 2": lambda rng, size: rng.lognormal(-2, 2, size),
        "Pareto 1.5": lambda rng, size: (1 + rng.pareto(1.5, size)) / 3,
    }
    for name, amount in amounts.items():

        def revenue(rng, means, amount=amount):
            return 5 * means * (rng.random(len(means)) < 0.2) * amount(rng, len(means))

        for rows, treated, lift in (10_000, 0.1, rng.uniform(1.5, 3)), (30_000, 0.5, 1):
            logged, title = [1 - treated, treated], f"{name}, {treated:.0%} treated"
            yield bandit("long tail", title, rows, logged, [1, lift], revenue, [0.0, 1.0])


def unlogged_actions(rng) -> Iterator[Setting]:
    """The candidate gains on the logged actions, and loses more on one that is never logged."""
    for rows, states, share, level in [
        (2000, 1, 0.04, 10),
        (20_000, 5, 0.01, 40),
        (3000, 1000, 0.04, 10),
        (2000, 3, 0.03, -10),
    ]:
        loss = share * abs(level)
        means = np.tile([level, level + rng.uniform(2, 3) * loss, level - abs(level)], (states, 1))
        logged, target = (
            np.tile(row, (states, 1)) for row in ([0.5, 0.5, 0], [0.2, 0.8 - share, share])
        )
        yield bandit(
            "unlogged action",
            f"{share:.0%}, {states:,} states",
            rows,
            logged,
            means,
            normal,
            target,
        )


def many_candidates(rng) -> Iterator[Setting]:
    """Every action pays the same."""
    for count, rows, noise in [
        (40, 2000, normal),
        (40, 5000, clicks),
        (5, 2000, normal),
        (1, 2000, normal),
    ]:
        logged = np.full((10, 4), 0.25)
        candidates = 0.5 * logged + 0.5 * rng.dirichlet(np.full(4, 0.3), (count, 10))
        means = np.repeat(rng.uniform(0.03, 0.2, (10, 1)), 4, axis=1)
        yield bandit(
            "many candidates", f"{count}, {noise.__name__}", rows, logged, means, noise, *candidates
        )


def late_rewards(rng) -> Iterator[Setting]:
    """The state is the time. A last reward counts how often action 1 was taken since `parting`."""
    for length, parting, share, each_step in [
        (61, 45, 0.95, 0),
        (61, 55, 0.6, 0),
        (61, 45, 0.6, 0),
        (61, 45, 0.9, 0.1),
    ]:
        episodes, gamma, prize = 1500, 0.9, rng.uniform(1, 3)
        time = np.tile(np.arange(length), episodes)

        def draw(
            rng,
            length=length,
            parting=parting,
            each_step=each_step,
            prize=prize,
            time=time,
            episodes=episodes,
        ):
            action = rng.integers(2, size=(episodes, length))
            reward = np.full(action.shape, float(each_step))
            reward[:, -1] += rng.normal(prize * action[:, parting:].mean(axis=1), 0.1)
            episode, half = np.arange(episodes).repeat(length), np.full(len(time), 0.5)
            return mcext.Episodes(episode, time, action.ravel(), reward.ravel(), propensity=half)

        policy = np.where(np.arange(length)[:, None] < parting, 0.5, [1 - share, share])
        base, last = each_step * (gamma ** np.arange(length)).sum(), prize * gamma ** (length - 1)
        name = f"{share:.0%} from step {parting}, {each_step:g} a step"
        yield Setting(
            "late reward",
            name,
            draw,
            {"0": policy},
            {"0": base + last * share},
            base + last / 2,
            gamma,
        )


def _visits(rng, users, sizes, shape, rate, lift, steps):
    """Each user has a click rate of their own, and their own taste for action 1."""
    user = np.arange(users).repeat(sizes(rng, users))
    own = rng.beta(shape, shape * (1 - rate) / rate, users)[user].repeat(steps)
    taste = rng.uniform(0, 2 * lift, users)[user].repeat(steps)
    action = rng.integers(2, size=len(own))
    reward = clicks(rng, own * np.where(action, taste, 1) / 4)
    episode, half = np.arange(len(user)).repeat(steps), np.full(len(own), 0.5)
    return mcext.Episodes(episode, None, action, reward, propensity=half, group=user.repeat(steps))


def groups(rng) -> Iterator[Setting]:
    sizes = {
        "about 20 rows": lambda rng, users: 1 + rng.poisson(19, users),
        "uneven": lambda rng, users: np.ceil(rng.lognormal(2.3, 1, users)).astype(int),
    }
    for users, size, shape, steps in [
        (500, "about 20 rows", 1, 1),
        (500, "uneven", 0.5, 1),
        (80, "about 20 rows", 2, 1),
        (300, "uneven", 1, 3),
    ]:
        rate, lift = rng.uniform(0.2, 0.4), rng.uniform(1, 1.5)
        draw = partial(
            _visits, users=users, sizes=sizes[size], shape=shape, rate=rate, lift=lift, steps=steps
        )
        logged, truth = (steps * rate / 4 * (1 + share * (lift - 1)) for share in (0.5, 0.7))
        name = f"{users} users, {size}, length {steps}"
        yield Setting("groups", name, draw, {"0": np.array([[0.3, 0.7]])}, {"0": truth}, logged)


def softmax_loggers(rng) -> Iterator[Setting]:
    """The candidate takes one action a state. Rewards rise or fall with the logger's scores."""
    for actions, temperature, rows in [
        (2, 0.5, 5000),
        (3, 2, 1500),
        (3, 1.4, 3000),
        (3, 1, 3000),
        (3, 0.7, 2500),
        (3, 0.25, 30_000),
        (5, 1, 5000),
        (10, 2, 5000),
        (10, 0.5, 20_000),
    ]:
        for slope, noise in (0.7, normal), (-0.5, clicks):
            scores = rng.normal(size=(rows // 4, actions))
            logged = special.softmax(scores / temperature, axis=1)
            means = slope * scores if noise is normal else special.expit(slope * scores - 2)
            target = np.eye(actions)[rng.integers(actions, size=len(scores))]
            name = f"{actions} actions, temperature {temperature}, {noise.__name__}"
            yield bandit("softmax logger", name, rows, logged, means, noise, target)


def ordinary(rng) -> Iterator[Setting]:
    seeds = rng.integers(2**32, size=4)
    tasks = [
        logged_tasks.sepsis(),
        logged_tasks.frozen_lake(4),
        logged_tasks.clicks(seeds[0]),
        logged_tasks.random_model(seeds[1], states=10, actions=2),
        logged_tasks.random_model(seeds[2], states=30, actions=4),
        logged_tasks.random_model(seeds[3], states=200, actions=6, skew=1.5),
    ]
    for target in ("near", "far"):
        for task in tasks:
            for episodes in (1000, 10_000):
                yield of_task(task, target, episodes)


def small_tests(rng) -> Iterator[Setting]:
    for rows, arms, noise in product((150, 300), (2, 3), (normal, clicks)):
        tested, means = np.eye(arms)[0], rng.uniform(0.2, 0.6, arms)
        name = f"{noise.__name__}, {arms} arms"
        yield bandit("small test", name, rows, np.full(arms, 1 / arms), means, noise, tested)


def _greedy(rng, rows, logged, means, share):
    size, action = rng.random(rows), rng.choice(3, rows, p=logged)
    reward = clicks(rng, np.where((action == 1) & (size < share), 0.1, means[action]))
    return mcext.Episodes(
        None, None, action, reward, propensity=logged[action], features={"size": size}
    )


def greedy_loggers(rng) -> Iterator[Setting]:
    """In a small share of rows the candidate departs, at a loss, to an action that is explored."""
    for rows, explored, share in (300, 0.1, 0.04), (1000, 0.1, 0.01), (2000, 0.05, 0.01):
        logged, means = explored / 3 + (1 - explored) * np.eye(3)[0], rng.uniform(0.5, 0.6, 3)
        yield Setting(
            "greedy logger",
            f"{explored:.0%} explored, {rows:,}",
            partial(_greedy, rows=rows, logged=logged, means=means, share=share),
            {"0": lambda frame, share=share: 1 * (frame["size"] < share)},
            {"0": (1 - share) * means[0] + share * 0.1},
            logged @ means + logged[1] * share * (0.1 - means[1]),
        )


def rich_segments(rng) -> Iterator[Setting]:
    """To no effect, the candidate treats all of one state in 100, which buys seldom but much."""
    for rows, treated, amount in (10_000, 0.2, 5), (20_000, 0.1, 6), (10_000, 0.5, 10):
        logged = np.tile([1 - treated, treated], (100, 1))
        target, means = logged.copy(), np.full((100, 2), rng.uniform(0.25, 0.35))
        target[0], means[0] = (0, 1), 0.1 * amount

        def noise(rng, mean, rich=means[0, 0], amount=amount):
            sizes = np.where(mean == rich, amount, 1)
            return sizes * clicks(rng, mean / sizes)

        yield bandit("rich segment", f"{treated:.0%} treated", rows, logged, means, noise, target)


KINDS = (
    ordinary,
    rare_actions,
    rare_rewards,
    late_rewards,
    unlogged_actions,
    many_candidates,
    groups,
    softmax_loggers,
    long_tails,
    small_tests,
    greedy_loggers,
    rich_segments,
)
