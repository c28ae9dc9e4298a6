import cmaes
import numpy as np
import optuna
import pytest

from mcext.compat.optuna import CmaEsSampler

pytestmark = pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
optuna.logging.set_verbosity(optuna.logging.WARNING)


def objective(trial):
    x = trial.suggest_float("x", -4, 4)
    rate = trial.suggest_float("rate", 1e-5, 1, log=True)
    layers = trial.suggest_int("layers", 1, 9)
    return (x - 3) ** 2 + (np.log10(rate) + 2) ** 2 + (layers - 7) ** 2


def run(sampler, trials, **study_arguments):
    study = optuna.create_study(sampler=sampler, load_if_exists=True, **study_arguments)
    study.optimize(objective, n_trials=trials)
    return study


def stored_optimizer(study):
    return study.sampler._restore_optimizer(study.trials)


@pytest.mark.parametrize("option", [None, "use_separable_cma", "with_margin"])
def test_finds_what_optuna_s_own_finds(option):
    options = {option: True} if option else {}
    for kind, package in [(optuna.samplers.CmaEsSampler, "cmaes"), (CmaEsSampler, "mcext")]:
        study = run(kind(seed=1, **options), 250)
        assert study.best_value < 0.01
        assert type(stored_optimizer(study)).__module__.startswith(package)
    assert optuna.samplers._cmaes.cmaes.CMA is cmaes.CMA


def test_warm_start_and_learning_rate_adaptation():
    source = run(optuna.samplers.RandomSampler(0), 100)
    warm = run(CmaEsSampler(seed=0, source_trials=source.trials, lr_adapt=True), 30)
    values = [[trial.value for trial in study.trials] for study in (warm, source)]
    assert np.median(values[0]) < np.median(values[1]) / 3


def test_a_seed_repeats_the_study():
    first, second = (run(CmaEsSampler(seed=4), 30).trials for _ in range(2))
    assert [trial.params for trial in first] == [trial.params for trial in second]


@pytest.mark.parametrize("first", [optuna.samplers.CmaEsSampler, CmaEsSampler])
def test_a_study_in_sqlite_goes_on(first, tmp_path):
    place = {"storage": f"sqlite:///{tmp_path / 'study.db'}", "study_name": "s"}
    begun = stored_optimizer(run(first(seed=0, with_margin=True, popsize=4), 7, **place))
    resumed = stored_optimizer(run(CmaEsSampler(seed=0, with_margin=True), 8, **place))
    assert (begun.generation, resumed.generation) == (1, 3)
