"""Learn how much to order each day, when deliveries take four days and unmet demand is lost.

The best policy depends on every order under way. The usual rule of thumb looks only at their
total: it orders up to a fixed level. Run with `python examples/inventory.py`; it needs Numba.
"""

import numpy as np

import mcext

LEAD_TIME = 4
MEAN_DEMAND = 5.0
HOLDING_COST = 1.0  # A unit left on the shelf overnight.
LOST_SALE_COST = 4.0
DAYS = 365


def reset(state, rng):
    """state[0] is the stock on hand, and state[k] arrives in k days."""
    state[:] = MEAN_DEMAND


def step(state, action, rng):
    demand = rng.poisson(MEAN_DEMAND)
    left, lost = max(state[0] - demand, 0), max(demand - state[0], 0)
    state[0] = left + state[1]
    for day in range(1, LEAD_TIME - 1):
        state[day] = state[day + 1]
    state[LEAD_TIME - 1] = np.rint(action[0])
    return -(HOLDING_COST * left + LOST_SALE_COST * lost) / DAYS, False


shop = mcext.Simulator(reset, step, state_size=LEAD_TIME, actions=(0, 12), max_steps=DAYS)


def daily_cost(policy, years):
    """Runs any policy in plain Python, always against the same demand."""
    rng, state, total = np.random.default_rng(0), np.zeros(LEAD_TIME), 0.0
    for _ in range(years):
        reset(state, rng)
        total -= sum(step(state, policy(state), rng)[0] for _ in range(DAYS))
    return total / years


def order_up_to(level):
    return lambda state: [max(level - state.sum(), 0)]


def main(generations=400, years=40):
    agent = mcext.search(shop, generations=generations, rng=0)
    rules = {level: daily_cost(order_up_to(level), years) for level in range(20, 29)}
    level = min(rules, key=rules.get)
    learned = daily_cost(agent.policy, years)
    print(agent)
    print(f"cost a day: {learned:.2f} learned, {rules[level]:.2f} ordering up to {level}")
    return learned, rules[level]


if __name__ == "__main__":
    main()
