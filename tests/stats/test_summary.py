"""The interval rule and the reliability rule, against exact distributions."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from mcext.stats import intervals
from mcext.stats.reliability import Cuts
from mcext.stats.spread import Spread, Weights
from mcext.stats.summary import Groups, Summary, mean_of

pytestmark = pytest.mark.unsanitized


def clicks(hits, count):
    return 1.0 * (np.arange(count) < hits)


@pytest.mark.parametrize("freedom", [3, 10, 1000])
def test_students_quantile(freedom):
    exact = stats.t.ppf(0.975, freedom)
    assert intervals.student_quantile(0.95, freedom) == pytest.approx(exact, rel=0.1 / freedom**2)


def test_an_ordinary_sample_gets_students_interval():
    values = stats.norm.ppf((np.arange(200) + 0.5) / 200)
    exact = stats.ttest_1samp(values, 0).confidence_interval()
    assert mean_of(values).interval == pytest.approx(tuple(exact), rel=1e-6)


@pytest.mark.parametrize("rate", [0.002, 0.01, 0.03, 0.1, 0.5, 0.99])
def test_the_exact_coverage_of_a_share(rate):
    ends = np.array([mean_of(clicks(hits, 300), possible=(0, 1)).interval for hits in range(301)])
    holds = (ends[:, 0] <= rate) & (rate <= ends[:, 1])
    assert stats.binom.pmf(np.arange(301), 300, rate) @ holds > 0.94
    assert (ends.min(), ends.max()) == (0, 1)


def test_the_ends_of_two_outcomes_are_those_two():
    assert Spread.of(3 + 4 * clicks(2, 1000)).ends == pytest.approx((3, 7))


def test_one_more_outcome_of_the_largest_weight_widens_only_a_narrow_interval():
    outcomes = Spread.of(clicks(200, 10_000))

    def upper_margin(largest):
        summary = Summary(0.02, 0.002, 0, outcomes, Weights(5000, 1, largest))
        return summary.estimate().interval[1] - 0.02

    assert upper_margin(3) == pytest.approx(1.96 * 0.002, rel=1e-3)
    assert upper_margin(40) > 3 * 40 / 10_000


@pytest.mark.parametrize(
    ("hits", "count", "parts", "doubt"),
    [
        (5, 10, {}, "too few episodes"),
        (50, 100, {"weights": Weights(100, 1, 1)}, None),
        (150, 300, {"weights": Weights(150, 1, 4)}, "only 150, and an interval needs 200"),
        (150, 300, {"weights": Weights(150, 1, 2, compounded=True)}, "needs 200"),
        (150, 300, {"weights": Weights(150, 1, 2)}, None),
        (40, 80, {"weights": Weights(40, 1, 2)}, "only 40, and an interval needs 50"),
        (5000, 10_000, {"weights": Weights(1000, 1, 100, compounded=True)}, "count as 3,000"),
        (5000, 10_000, {"weights": Weights(1000, 1, 100)}, None),
        (5000, 10_000, {"weights": Weights(1000, 1, 10, compounded=True)}, None),
        (50_000, 100_000, {"weights": Weights(20_000, 1, 100, compounded=True)}, None),
        (28, 1000, {"weights": Weights(500, 1, 2)}, "only about 15"),
        (500, 1000, {"weights": Weights(800, 0.9, 2)}, "mean weight is 0.9"),
        (500, 1000, {"weights": Weights(1000, 1.001, 1)}, None),
        (500, 1000, {"groups": Groups(12, 12, 5)}, "too few groups"),
        (500, 1000, {"groups": Groups(300, 200, 4)}, "4 unusual groups"),
    ],
)
def test_when_a_sample_is_reliable(hits, count, parts, doubt):
    found = Summary(hits / count, 0.01, 0, Spread.of(clicks(hits, count)), **parts).estimate()
    assert [doubt in text for text in found.notes] == [True] if doubt else found.reliable


def test_an_open_tail_of_weights_widens_the_interval_and_says_so():
    outcomes = Spread.of(clicks(5000, 10_000))
    even, uneven = (
        Summary(0.5, 0.01, 0, outcomes, Weights(ess, 1, 100)).estimate() for ess in (3000, 1500)
    )
    assert uneven.interval[1] - 0.5 > 1.25 * (even.interval[1] - 0.5)
    assert (even.notes, uneven.reliable) == ((), True)
    assert "100 times their mean. The interval is widened" in uneven.notes[0]


def test_cuts_matter_once_they_could_move_the_value():
    def is_reliable(cuts):
        return replace(Summary.of_mean(Spread.of(clicks(500, 1000))), cuts=cuts).estimate().reliable

    assert is_reliable(Cuts(2, weight=2))
    assert not is_reliable(Cuts(20, weight=20))
    assert is_reliable(Cuts(1000, weight=0.1))
