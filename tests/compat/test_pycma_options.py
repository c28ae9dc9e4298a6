import cma as real
import numpy as np
import pytest

from mcext.compat import cma


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"AdaptSigma": object}, "AdaptSigma only as on or off"),
        ({"CMA_mirrors": 2, "CMA_mirrormethod": 0}, "CMA_mirrormethod=0"),
        ({"CMA_mu": 4}, "CMA_mu must be at most 3"),
        ({"CMA_cmean": 2}, "option CMA_cmean=2"),
        ({"signals_filename": "mine.in"}, "option signals_filename"),
        ({"minstd": 2, "maxstd": 1}, "at most maxstd"),
        ({"CMA_on": 0.5}, "CMA_on only as on or off"),
        ({"CMA_sampler": object}, "option CMA_sampler="),
        ({"tol": 1}, "option 'tol'"),
        ({"tolx": 1, "TolX": 2}, "tolx is given twice"),
        ({"bounds": [(0, 1), (0, 1), (0, 1)]}, r"bounds must be \[lower, upper\]"),
        ({"bounds": [(0, 1), (0, 5)]}, r"bounds\[0\]\[0\] is 0.0, but must be below bounds\[1\]"),
        ({"popsize": np.inf}, "popsize must be a finite number"),
        ({"popsize": 0}, "popsize must be positive"),
        ({"popsize_factor": [2]}, "popsize_factor must be a number"),
        ({"verb_append": np.inf}, "verb_append must be a whole number"),
        ({"CMA_diagonal": np.nan}, "CMA_diagonal must be a number"),
        ({"CMA_stds": [1, 0, 1]}, r"CMA_stds\[1\] is 0.0"),
        ({"fixed_variables": [0]}, "fixed_variables must be a mapping"),
        ({"integer_variables": [3]}, "an index in integer_variables must be at most 2"),
        ({"maxiter": "__import__('os').getpid()"}, "cannot read the option maxiter"),
        ({"maxiter": "9**9**9**9"}, "cannot read the option maxiter"),
        ({"maxiter": "[0] * 10**12"}, "cannot read the option maxiter"),
        ({"maxiter": "'many'"}, "maxiter must be a number"),
    ],
)
def test_an_option_that_would_not_be_honoured_is_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cma.CMAEvolutionStrategy([0, 0, 0], 1, options)


def test_an_argument_that_would_not_be_honoured_is_named():
    with pytest.raises(ValueError, match="argument noise_kappa_exponent"):
        cma.fmin2(cma.ff.sphere, [1, 1], 1, noise_handler=True, noise_kappa_exponent=1)
    with pytest.raises(ValueError, match="argument kappa"):
        cma.CMA([1, 1], 1).ask_and_eval(sum, kappa=2)
    with pytest.raises(ValueError, match="pass only one"):
        cma.CMA([1, 1], 1, {"popsize": 5}, {"maxiter": 2})
    with pytest.raises(ValueError, match="read-only"):
        cma.CMA([1, 1], 1).C[0, 0] = 4


@pytest.mark.parametrize(("popsize", "parents"), [(20, 5), (9, 1), (12, 6)])
def test_fewer_parents_have_pycmas_weights(popsize, parents):
    options = {"popsize": popsize, "CMA_mu": parents, "verbose": -9}
    ours, theirs = (library.CMA([1] * 6, 1, options) for library in (cma, real))
    assert ours.sp.mu == theirs.sp.mu == parents
    np.testing.assert_allclose(ours.sp.weights, theirs.sp.weights, rtol=0.05)
    points = np.array(ours.ask())
    ours.tell(points, np.arange(popsize))
    np.testing.assert_allclose(ours.mean, theirs.sp.weights.positive_weights @ points[:parents])


def test_a_result_as_a_dict_has_pycmas_keys():
    ours, theirs = (library.CMA([1, 1], 1, {"verbose": -9}).result for library in (cma, real))
    assert ours.asdict.keys() == ours._asdict().keys() == theirs.asdict.keys()


def test_a_fixed_option_cannot_change_later():
    es = cma.CMA([1, 1], 1)
    es.opts["popsize"] = 50
    with pytest.raises(ValueError, match="popsize cannot change"):
        es.stop()


def test_options_by_abbreviation_formula_and_search():
    options = cma.CMAOptions().set("maxf", "2.5 * N**2  # a comment")
    options["popsize"] = "int(10 * np.log(N))"
    es = cma.CMA(4 * [0], 1, options)
    assert (es.opts["maxfevals"], es.popsize) == (40, 13)
    assert {"verbose", "verb_log"} <= cma.CMAOptions("erb").keys() < cma.CMAOptions().keys()


def test_an_unseeded_run_leaves_no_files_and_numpy_s_global_generator_alone(tmp_path, capsys):
    before = repr(np.random.get_bit_generator().state)
    cma.fmin2(lambda x: cma.ff.sphere(x - 1), [0, 0], 0.5)
    printed = capsys.readouterr().out
    assert "Iterat #Fevals" in printed
    # One run in fifty meets tolfunhist in the same iteration, as in pycma.
    assert "termination on {'tolfun': 1e-11" in printed
    assert not list(tmp_path.iterdir())
    assert repr(np.random.get_bit_generator().state) == before
    assert cma.plot().data["xmean"][-1, 5:] == pytest.approx(1, abs=1e-4)


@pytest.mark.filterwarnings("ignore:::cma")
def test_log_files_are_pycma_s(tmp_path):
    prefix = f"{tmp_path}/logs/run-"
    options = {"verb_filenameprefix": prefix, "verb_disp": 0, "maxiter": 8, "verb_plot": 8}
    _, es = cma.fmin2(cma.ff.sphere, [1, 2, 3], 1, options)
    theirs = real.CMADataLogger(prefix).load()
    np.testing.assert_array_equal(theirs.xmean[-1, 5:], es.mean)
    np.testing.assert_array_equal(theirs.std[-1, 5:], es.stds)
    assert theirs.f[-1, 5] == es.fit.fit[0]
    assert list(cma.plot(prefix).data["fit"][:, 0]) == list(range(1, 9))
