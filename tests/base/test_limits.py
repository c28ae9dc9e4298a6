"""Jobs that are too large are refused, and long ones can be stopped."""

import sys

import pytest

from tests.processes import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses rlimits and signals")

SETUP = """
import mcext, numpy as np
model = mcext.envs.garnet(50, 3, 4, termination=0.01, rng=0)
policy = model.uniform_policy()
"""

TOO_LARGE = [
    "mcext.envs.garnet(10**8, 100, 10)",
    "mcext.MDP.from_outcomes([2**24], [2**24], [0], [1], [0], [True])",
    "mcext.sample(model, policy, 10**12)",
    "mcext.sample(model, policy, 10**8)",
    "mcext.predict(model, policy, episodes=1, threads=10**6)",
    "mcext.control(model, episodes=1, max_steps=10**10)",
    "mcext.Episodes(None, *[np.broadcast_to(0, 2**31)] * 3)",
    "mcext.CMAES(np.zeros(10**5), 1)",
    "mcext.XNES(np.zeros(10**5), 1)",
    "mcext.OpenAIES(np.zeros(10**6), 1, popsize=10**5)",
    "mcext.GA([0], 1).ask(10**10)",
    "mcext.minimize(sum, np.zeros(10**5), method='cma')",
    "mcext.PolicyObjective('CartPole-v1', hidden=(10**6, 10**6))",
]

ENDLESS = [
    "mcext.predict(model, policy, episodes=10**13)",
    "mcext.control(model, episodes=10**13)",
    "mcext.control(model, episodes=10**13, method='epsilon_soft', batch=1)",
    "mcext.evaluate(log, policy, interval='bootstrap', resamples=10**6)",
    "mcext.minimize(sum, np.zeros(9), bounds=(0, 1), method='cma', max_evals=10**13)",
    "mcext.search('Pendulum-v1', episodes=10**7)",
]


@pytest.mark.unsanitized
def test_input_past_a_limit_is_refused_under_a_memory_cap():
    program = f"""
import resource, scipy.optimize
mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (mapped + 2**29,) * 2)
for call in {TOO_LARGE}:
    try:
        eval(call)
    except ValueError as error:
        print(call if "limit" in str(error) or "at most" in str(error) else error)
    except MemoryError:
        print("MemoryError")
"""
    assert run_python(SETUP + program, OMP_NUM_THREADS="2").splitlines() == TOO_LARGE


def test_ctrl_c_stops_every_long_call():
    program = f"""
import os, signal, threading, scipy.optimize
signal.signal(signal.SIGINT, signal.default_int_handler)
log = mcext.sample(model, policy, 20_000, rng=0)
for call in {ENDLESS}:
    try:
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        eval("lambda: " + call)()  # Through eval itself, a caught interrupt still ends Python.
    except KeyboardInterrupt:
        print(call)
"""
    assert run_python(SETUP + program).splitlines() == ENDLESS
