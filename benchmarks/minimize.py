"""A whole search in one call

Each library's own minimising call runs CMA-ES for the same number of evaluations on an ellipsoid,
set-up included. The objective is a Python function of one point, a NumPy function of a population,
or a Numba cfunc, which the peers get in the fastest of the other two forms that they take.
"""

from functools import cache, partial

import numpy as np

import mcext
from benchmarks.covariance import GENERATIONS, WIDE, ellipsoid, popsize, run_mcext
from benchmarks.harness import OURS, Case, best_time


def evaluations(n):
    return GENERATIONS[n] * popsize(n)


def minimize_mcext(n, f, **keywords):
    return mcext.minimize(
        f, np.ones(n), 1.0, method="cma", max_evals=evaluations(n), rng=1, **keywords
    ).nfev


def minimize_pycma(n, f, vectorized=False):
    import cma

    options = {"seed": 1, "verbose": -9, "maxfevals": evaluations(n)}
    batch = (lambda points: f(np.array(points)).tolist()) if vectorized else None
    _, es = cma.fmin2(None if vectorized else f, np.ones(n), 1.0, options, parallel_objective=batch)
    return es.countevals


def minimize_fcmaes(n, f):
    from fcmaes import cmaescpp

    settings = {"popsize": popsize(n), "max_evaluations": evaluations(n), "normalize": False}
    return cmaescpp.minimize(f, x0=np.ones(n), input_sigma=1.0, **settings).nfev


def minimize_genoxide(n, f, vectorized=False):
    import genoxide

    box = genoxide.Real((-WIDE, WIDE), length=n)
    es = genoxide.Cmaes(box, initial_step=0.5 / WIDE, objective="minimize", seed=1)
    return es.run(f, batch=vectorized, evaluations=evaluations(n)).evaluations


def minimize_fcmaes_rust(n, f):
    from fcmaes_rust import minimize_acma

    raise NotImplementedError
