"""Estimate from a log what new policies would earn, and whether the log can tell.

Prints each policy's value and its difference from the logged policy, with intervals.
"""

import argparse
import json
import pickle
from functools import partial
from pathlib import Path
from typing import Any

import mcext
from mcext._base import checks
from mcext.cli._loading import load_named
from mcext.cli._log_options import add_log_arguments, advice_as_flags, read_log, read_log_policies
from mcext.cli._output import picture, picture_path, saving
from mcext.plot import estimates
from mcext.rl.off_policy.comparison import Comparison
from mcext.rl.off_policy.settings import ESTIMATORS, INTERVALS

PICKLES = (".joblib", ".pkl", ".pickle")
MODELS = ("reward_model", "propensity_model")
OPTIONS = (
    *("estimators", "gamma", "interval", "confidence", "clip", "return_range", "max_weight"),
    *("estimate_propensities", "resamples", "threads"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    policy = 'a file that read_policy reads, a .npy table, or "uniform" over the logged actions'
    add("--policy", metavar="FILE", action="append", default=[], help=f"{policy}; repeatable")
    model = "a classifier or a function of the features: FILE.py:NAME, MODULE:NAME, or a .joblib "
    model += "or .pkl file. Each runs code, so give only what you trust; repeatable"
    add("--model", metavar="MODEL", action="append", default=[], help=model)
    add("--json", action="store_true", help="print JSON, with every diagnostic")
    add("--plot", metavar="FILE", type=picture_path, help="also draw the comparison")

    add = parser.add_argument_group("estimates").add_argument
    usual = "repeatable (default: spdis or wpdis, wdr, and dm if the weights cannot tell)"
    add("--estimator", dest="estimators", action="append", choices=ESTIMATORS, help=usual)
    add("--gamma", type=float, default=1.0, help="the discount (default: 1)")
    add("--interval", choices=INTERVALS, default="normal")
    add("--confidence", type=float, default=0.95, help="default: 0.95")
    add("--clip", type=float, help="lower any larger weight to this")
    add("--return-range", type=float, nargs=2, metavar=("LOW", "HIGH"), help="of any episode")
    add("--max-weight", type=float, help="for the bounds")
    add(
        "--estimate-propensities",
        action="store_true",
        help="learn them from the features, or count them",
    )
    learned = "a scikit-learn estimator, such as sklearn.linear_model:"
    add("--reward-model", metavar="MODEL", help=f"{learned}Ridge")
    add("--propensity-model", metavar="MODEL", help=f"{learned}LogisticRegression")
    add("--resamples", type=int, default=1000, help="for the bootstrap (default: 1000)")
    add("--seed", type=int, help="makes the bootstrap repeatable")
    add("--threads", type=int, help="default: all")

    add_log_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    if not arguments.policy and not arguments.model:
        raise ValueError("give a candidate with --policy or --model")
    if saved := [path for path in arguments.policy if path.endswith(PICKLES)]:
        raise ValueError(f"{saved[0]} is a saved model, not a table: give it with --model")
    options = {name: getattr(arguments, name) for name in OPTIONS}
    options |= {name: _estimator(getattr(arguments, name)) for name in MODELS}
    with advice_as_flags(*OPTIONS):
        log = read_log(arguments)
        policies = read_log_policies(arguments.policy, log, arguments)
        for source in arguments.model:
            name = Path(source).stem if source.endswith(PICKLES) else source.rpartition(":")[2]
            policies[source if name in policies else name] = _model(source)
        table = mcext.compare(log, policies, rng=arguments.seed, **options)
    with saving((arguments.plot, partial(_draw, table))):
        print(json.dumps(table.to_dict(), indent=2) if arguments.json else f"{log}\n\n{table}")


def _model(source: str) -> Any:
    if not source.endswith(PICKLES):
        return load_named(source)
    try:
        return checks.optional_module("joblib", "learn").load(source)
    except (pickle.UnpicklingError, EOFError, AttributeError, LookupError) as error:
        raise ValueError(f"{source} is not a model that can be opened here: {error!r}") from None


def _estimator(source: str | None) -> Any:
    """A class stands for an estimator with its default parameters."""
    found = None if source is None else _model(source)
    return found() if isinstance(found, type) else found


def _draw(table: Comparison, path: Path) -> None:
    with picture(path, (8, 1.6 + 0.35 * min(len(table), 100))) as figure:
        estimates.comparison(table, ax=figure.add_subplot())
