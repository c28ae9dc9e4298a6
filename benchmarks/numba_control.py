"""Monte-Carlo control as a practitioner writes it in Numba: cumulative rows, a stored greedy
policy, two draws a step, and a backward pass after each episode."""

# ruff: noqa: C901, NPY002
import numba
import numpy as np


def tables(mdp):
    """Each outcome's cumulative probability within its pair, and the other columns."""
    totals = np.cumsum(mdp.probability)
    before = np.concatenate([[0], totals])[mdp.offsets[:-1]]
    cumulative = totals - np.repeat(before, np.diff(mdp.offsets))
    outcomes = mdp.offsets, cumulative, mdp.next_state, mdp.reward, mdp.terminated
    starts = np.flatnonzero(mdp.start)
    return outcomes, starts, np.cumsum(mdp.start[starts]), np.flatnonzero(~mdp.terminal)


@numba.njit
def control(model, counts, episodes, gamma, epsilon, max_steps, exploring, off_policy):
    """Returns the policy and the steps taken. State s has the actions 0 to counts[s] - 1."""
    (offsets, cumulative, next_state, reward, terminated), starts, start_sums, acting = model
    width = (len(offsets) - 1) // len(counts)
    q, weights = np.zeros((len(counts), width)), np.zeros((len(counts), width))
    policy = np.zeros(len(counts), np.int64)
    last_episode = np.full((len(counts), width), -1)
    states, actions = np.empty(max_steps, np.int64), np.empty(max_steps, np.int64)
    rewards, chances = np.empty(max_steps), np.empty(max_steps)
    first = np.empty(max_steps, np.bool_)
    steps = 0
    for episode in range(episodes):
        draw = np.random.random()
        if exploring:
            state = acting[int(draw * len(acting))]
        else:
            state = starts[min(np.searchsorted(start_sums, draw), len(starts) - 1)]
        length, done = 0, False
        while not done and length < max_steps:
            action, chance = policy[state], 1.0 if exploring and length == 0 else epsilon
            draw = np.random.random() if chance > 0 else 1.0
            if draw < chance:
                action = int(draw / chance * counts[state])
            if off_policy:
                greedy = action == policy[state]
                chances[length] = epsilon / counts[state] + (1 - epsilon) * greedy
            else:
                first[length] = last_episode[state, action] != episode
                last_episode[state, action] = episode
            states[length], actions[length] = state, action
            pair = state * width + action
            row, draw = offsets[pair], np.random.random()
            while row < offsets[pair + 1] - 1 and cumulative[row] <= draw:
                row += 1
            state, rewards[length], done = next_state[row], reward[row], terminated[row]
            length += 1
        steps += length
        total, weight = 0.0, 1.0
        for t in range(length - 1, -1, -1):
            state, action, total = states[t], actions[t], rewards[t] + gamma * total
            if off_policy or first[t]:
                weights[state, action] += weight
                q[state, action] += weight * (total - q[state, action]) / weights[state, action]
                best = 0
                for other in range(1, counts[state]):
                    if q[state, other] > q[state, best]:
                        best = other
                policy[state] = best
            if off_policy:
                if action != policy[state]:
                    break
                weight /= chances[t]
    return policy, steps
