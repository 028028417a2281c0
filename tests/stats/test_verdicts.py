from math import inf

import pytest

from voiceswitch.stats import (
    Estimate,
    outcome_of_no_difference,
    outcome_of_range,
    outcome_of_sign,
    prompts_needed,
    widened,
)


def between(low, high):
    return Estimate((low + high) / 2, low, high)


@pytest.mark.parametrize(
    ("intervals", "increase", "no_difference", "no_less"),
    [
        ([(0.2, 0.4)], "holds", "contradicted", "holds"),
        ([(0.01, 0.1)], "holds", "holds", "holds"),
        ([(-0.1, 0.1)], "inconclusive", "holds", "holds"),
        ([(1e-16, 1e-16)], "inconclusive", "holds", "holds"),
        ([(-0.15, 0.1)], "inconclusive", "inconclusive", "inconclusive"),
        ([(-0.3, 0.3)], "inconclusive", "inconclusive", "inconclusive"),
        ([(-0.4, -0.2)], "contradicted", "contradicted", "contradicted"),
        ([(0.2, 0.4), (-0.1, 0.1)], "inconclusive", "inconclusive", "holds"),
        ([(0.2, 0.4), (-0.4, -0.2)], "inconclusive", "inconclusive", "inconclusive"),
    ],
)
def test_rules(intervals, increase, no_difference, no_less):
    estimates = [between(*interval) for interval in intervals]
    assert outcome_of_sign(estimates, 1) == increase
    assert outcome_of_sign([between(-high, -low) for low, high in intervals], -1) == increase
    assert outcome_of_no_difference(estimates) == no_difference
    assert outcome_of_range(estimates, -0.15, inf) == no_less


@pytest.mark.parametrize("estimates", [[], [None], [between(0.2, 0.4), None], [Estimate(0.3)]])
def test_a_missing_interval_is_inconclusive(estimates):
    assert outcome_of_sign(estimates, 1) == "inconclusive"


def test_prompts_needed_is_within_one_of_the_textbook_sample_sizes():
    # Ten prompts of standard deviation .2. A paired t test has 80% power with 34 pairs at d = .5 and 199 at d = .2.
    found = Estimate(0.1, 0.1 - 0.14307, 0.1 + 0.14307)
    assert prompts_needed(found, 10, 0, inf) == 34
    assert prompts_needed(found, 10, 0.06, 1) == pytest.approx(199, abs=1)
    assert prompts_needed(found, 10, -0.14, 0.14) == pytest.approx(199, abs=1)


def test_no_number_where_more_prompts_are_not_the_answer():
    assert prompts_needed(between(-0.2, 0.2), 10, 0, inf) is None
    assert prompts_needed(between(0.4, 0.5), 10, 0, inf) is None
    assert prompts_needed(Estimate(0.1), 10, 0, inf) is None
    assert prompts_needed(None, 10, 0, inf) is None


def test_five_comparisons_widen_a_95_percent_interval_to_a_99_percent_one():
    found = widened(Estimate(1, 1 - 1.96, 1 + 2 * 1.96), comparisons=5)
    assert (found.low, found.high) == pytest.approx((1 - 2.576, 1 + 2 * 2.576), abs=0.001)
    assert widened(Estimate(1), 5) == Estimate(1)
