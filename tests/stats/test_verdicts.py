import pytest

from voiceswitch.stats import Estimate, prompts_needed, verdict_of_no_difference, verdict_of_no_less, verdict_of_sign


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
    assert verdict_of_sign(estimates, 1) == increase
    assert verdict_of_sign([between(-high, -low) for low, high in intervals], -1) == increase
    assert verdict_of_no_difference(estimates) == no_difference
    assert verdict_of_no_less(estimates) == no_less


@pytest.mark.parametrize("estimates", [[], [None], [between(0.2, 0.4), None], [Estimate(0.3)]])
def test_a_missing_interval_is_inconclusive(estimates):
    assert verdict_of_sign(estimates, 1) == "inconclusive"


def test_prompts_needed_is_within_one_of_the_textbook_sample_sizes():
    # Ten prompts of standard deviation .2. A paired t test has 80% power with 34 pairs at d = .5 and 199 at d = .2.
    found = Estimate(0.1, 0.1 - 0.14307, 0.1 + 0.14307)
    assert prompts_needed(found, 10) == 34
    assert prompts_needed(found, 10, effect=-0.04) == pytest.approx(199, abs=1)
    assert prompts_needed(found, 10, margin=0.14) == pytest.approx(199, abs=1)


def test_no_number_where_more_prompts_are_not_the_answer():
    assert prompts_needed(between(-0.2, 0.2), 10) is None
    assert prompts_needed(between(0.4, 0.5), 10) is None
    assert prompts_needed(Estimate(0.1), 10) is None
    assert prompts_needed(None, 10) is None
