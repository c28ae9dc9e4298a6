"""Fits of the kind that users bring, on simulated data, each from a start that is well off."""

from collections.abc import Callable

import numba
import numpy as np
from scipy.optimize import least_squares

from benchmarks.studies.awkward_problems import Floats, Task


def fit(model: Callable[[Floats], Floats], truth: Floats, rng: np.random.Generator) -> Task:
    """Least squares on data with 2% noise. The optimum is found from the true parameters."""
    clean = model(truth)
    data = clean + 0.02 * clean.std() * rng.normal(size=clean.shape)
    least = 2 * least_squares(lambda x: model(x) - data, truth, xtol=1e-14, ftol=1e-14).cost

    @np.errstate(all="ignore")
    def fun(x: Floats) -> float:
        return float(((model(x) - data) ** 2).sum())

    x0 = truth * 2 ** rng.uniform(-1, 1, len(truth))
    bounds = [(value / 20, value * 20) for value in x0]
    return Task(fun, lambda x: fun(x) - least, x0, {"bounds": bounds})


@numba.njit
def populations(x: Floats) -> Floats:
    """Lotka and Volterra's prey and predators over two or three cycles, by the midpoint rule."""
    birth, hunting, feeding, death, prey, predators = x
    observed, step = np.empty((30, 2)), 0.025
    for row in range(30):
        for _ in range(20):
            prey_halfway = prey * (1 + step / 2 * (birth - hunting * predators))
            predators_halfway = predators * (1 + step / 2 * (feeding * prey - death))
            prey += step * prey_halfway * (birth - hunting * predators_halfway)
            predators += step * predators_halfway * (feeding * prey_halfway - death)
        observed[row, 0], observed[row, 1] = prey, predators
    return observed.ravel()


def ode_parameters(rng: np.random.Generator) -> Task:
    return fit(populations, np.array([1.1, 0.04, 0.01, 0.9, 60.0, 12.0]), rng)


def peaks_on_a_decay(rng: np.random.Generator) -> Task:
    t = np.linspace(0, 250, 100)

    def model(x: Floats) -> Floats:
        peaks = x[2::3] @ np.exp(-(((t - x[3::3, None]) / x[4::3, None]) ** 2))
        return x[0] * np.exp(-x[1] * t) + peaks

    return fit(model, np.array([100, 0.01, 100, 70, 25, 70, 170, 20]), rng)


@numba.njit
def tracking_error(gains: Floats, lags: Floats) -> float:
    """The integral of |error| after a unit step, for a saturating PID on three lags in series."""
    first = second = output = integral = previous = total = 0.0
    step = 0.05
    for _ in range(600):
        error = 1 - output
        integral += step * error
        drive = gains[0] * error + gains[1] * integral - gains[2] * (output - previous) / step
        previous = output
        first += step * (min(max(drive, -3.0), 3.0) - first) / lags[0]
        second += step * (first - second) / lags[1]
        output += step * (second - output) / lags[2]
        total += step * (abs(error) + 0.001 * drive**2)
    return total


def pid_controller(rng: np.random.Generator) -> Task:
    from scipy.optimize import minimize

    lags = rng.uniform(0.5, 3, 3)

    def fun(gains: Floats) -> float:
        return tracking_error(gains, lags)

    bounds, options = [(0, 50)] * 3, {"xatol": 1e-10, "fatol": 1e-13}
    least = min(
        minimize(fun, start, method="Nelder-Mead", bounds=bounds, options=options).fun
        for start in rng.uniform(0, 10, (6, 3))
    )
    return Task(fun, lambda x: fun(x) - least, np.array([1.0, 0.1, 0.1]), {"bounds": bounds})


FITS = {
    "ODE parameters": ode_parameters,
    "nonlinear regression": peaks_on_a_decay,
    "PID controller": pid_controller,
}
