"""The five-state model in the format of Hands-on Reinforcement Learning, and its method in plain
Python: string keys, and a scan of all actions and all states at each step."""

import numpy as np

STATES = ["s1", "s2", "s3", "s4", "s5"]
ACTIONS = ["保持s1", "前往s1", "前往s2", "前往s3", "前往s4", "前往s5", "概率前往"]
# Each pair's next states and reward.
PAIRS = {
    "s1-保持s1": ({"s1": 1.0}, -1),
    "s1-前往s2": ({"s2": 1.0}, 0),
    "s2-前往s1": ({"s1": 1.0}, -1),
    "s2-前往s3": ({"s3": 1.0}, -2),
    "s3-前往s4": ({"s4": 1.0}, -2),
    "s3-前往s5": ({"s5": 1.0}, 0),
    "s4-前往s5": ({"s5": 1.0}, 10),
    "s4-概率前往": ({"s2": 0.2, "s3": 0.4, "s4": 0.4}, 1),
}
TRANSITIONS = {f"{pair}-{to}": p for pair, (row, _) in PAIRS.items() for to, p in row.items()}
MODEL = STATES, ACTIONS, TRANSITIONS, {pair: pay for pair, (_, pay) in PAIRS.items()}, 0.5
UNIFORM = dict.fromkeys(PAIRS, 0.5)


def pick(table, prefix, options):
    threshold, total = np.random.rand(), 0  # noqa: NPY002
    for option in options:
        total += table.get(prefix + "-" + option, 0)
        if total > threshold:
            break
    return option


def sample(model, policy, timestep_max, number):
    """The last state is the terminal one."""
    states, actions, transitions, rewards, _ = model
    episodes = [[] for _ in range(number)]
    for episode in episodes:
        state = states[np.random.randint(len(states) - 1)]  # noqa: NPY002
        while state != states[-1] and len(episode) <= timestep_max:
            action = pick(policy, state, actions)
            pair = state + "-" + action
            following = pick(transitions, pair, states)
            episode.append((state, action, rewards.get(pair, 0), following))
            state = following
    return episodes


def MC(episodes, values, counts, gamma):
    for episode in episodes:
        total = 0
        for state, _, reward, _ in reversed(episode):
            total = reward + gamma * total
            counts[state] += 1
            values[state] += (total - values[state]) / counts[state]
