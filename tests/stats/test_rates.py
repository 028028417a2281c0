from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest

from voiceswitch.stats import Sample, difference, difference_of_differences, rate

pytestmark = pytest.mark.filterwarnings("error")

SPREAD = [0, 0, 0, 1, 2, 5, 8, 9, 10, 10]


def sample(hits, repetitions=10, name="p"):
    values = [float(repetition < hit) for hit in hits for repetition in range(repetitions)]
    return Sample(np.array(values), np.repeat([f"{name}{index}" for index in range(len(hits))], repetitions))


def copies(original, times):
    return Sample(np.tile(original.values, times), np.tile(original.prompts, times))


def width(estimate):
    return estimate.high - estimate.low


def test_rate_weighs_prompts_equally_and_drops_missing_values():
    assert rate(Sample([1, 1, 1, 0, np.nan, np.nan], list("aaabbc"))).value == 0.5


def test_rate_of_zero_matches_a_worked_example():
    # n = 100 / 2.8 and t(9) = 2.262, so the upper limit is 5.117 / (35.71 + 5.117).
    assert astuple(rate(sample([0] * 10))) == pytest.approx((0, 0, 0.1253), abs=1e-4)


def test_spread_rates_match_a_worked_example():
    # var = 1.725 / 90, so n = .45 * .55 / var = 12.913: centre .4642, reach .2654.
    assert astuple(rate(sample(SPREAD))) == pytest.approx((0.45, 0.1988, 0.7296), abs=1e-4)


def test_under_five_prompts_the_interval_is_wilsons_over_repetitions():
    expected = binomtest(12, 30).proportion_ci(method="wilson")
    assert astuple(rate(sample([2, 4, 6]))) == pytest.approx((0.4, *expected))


def test_duplicated_rows_do_not_narrow_an_interval_set_by_the_prompts():
    a, b = sample(SPREAD), sample([0, 0, 1, 0, 0, 3, 9, 7, 10, 6])
    assert astuple(rate(copies(a, 20))) == pytest.approx(astuple(rate(a)))
    assert astuple(difference(copies(a, 20), copies(b, 20))) == pytest.approx(astuple(difference(a, b)))


def test_where_prompts_agree_no_number_of_rows_counts_for_more_than_five_a_prompt():
    assert rate(copies(sample([0] * 10), 200)).high == pytest.approx(5.117 / (50 + 5.117), abs=1e-3)


def test_unequal_cells_are_wider_than_equal_ones_of_the_same_total():
    lopsided = Sample(np.zeros(100), np.repeat(np.arange(10), [91] + [1] * 9))
    assert width(rate(lopsided)) > 2 * width(rate(sample([0] * 10)))


def test_a_score_up_to_two_doubles_everything():
    a, b = sample(SPREAD), sample([1] * 10)
    scores = [Sample(2 * each.values, each.prompts) for each in (a, b)]
    assert astuple(rate(scores[0], top=2)) == pytest.approx(2 * np.array(astuple(rate(a))))
    assert astuple(difference(*scores, top=2)) == pytest.approx(2 * np.array(astuple(difference(a, b))))


def test_independent_difference_is_newcombes():
    # 56/70 against 48/80, the usual worked example of the hybrid score interval.
    found = difference(sample([56], 70, "a"), sample([48], 80, "b"))
    assert astuple(found) == pytest.approx((0.2, 0.0524, 0.3339), abs=1e-4)


def test_shared_prompts_narrow_a_difference_as_far_as_they_are_shared():
    a, b = sample([2, 2, 2, 3, 4, 7, 10, 10, 10, 10]), sample(SPREAD)
    half_shared = Sample(b.values, [name if int(name[1]) % 2 else name.upper() for name in b.prompts])
    assert width(difference(a, b)) < width(difference(a, half_shared)) < width(difference(a, sample(SPREAD, name="q")))


def test_identical_arms_keep_an_interval():
    assert width(difference(sample([4, 6] * 5), sample([4, 6] * 5))) > 0.1


def test_difference_of_differences_pairs_a_with_c_and_b_with_d():
    a, c = sample([2, 2, 2, 3, 4, 7, 10, 10, 10, 10]), sample(SPREAD)
    b = d = sample(SPREAD, name="q")
    paired = difference_of_differences(a, b, c, d)
    unpaired = difference_of_differences(a, b, sample(SPREAD, name="r"), sample(SPREAD, name="s"))
    assert paired.value == pytest.approx(0.15)
    assert width(paired) < width(unpaired) / 2


@pytest.mark.parametrize("empty", [Sample([], []), Sample([np.nan], ["a"])])
def test_no_data_gives_none(empty):
    full = sample(SPREAD)
    assert rate(empty) is None
    assert difference(full, empty) is None
    assert difference_of_differences(full, full, empty, full) is None


rows = st.lists(st.tuples(st.sampled_from([0, 1, 2]), st.integers(0, 7)), min_size=1, max_size=30)


@settings(deadline=None, derandomize=True, database=None)
@given(rows, rows)
def test_intervals_hold_their_value_and_mirror_when_swapped(first, second):
    a, b = (Sample(*np.array(each).T) for each in (first, second))
    level, gap, mirror = rate(a, top=2), difference(a, b, top=2), difference(b, a, top=2)
    assert 0 <= level.low <= level.value <= level.high <= 2
    assert -2 <= gap.low <= gap.value <= gap.high <= 2
    assert (gap.low, gap.high) == pytest.approx((-mirror.high, -mirror.low))


def answered_by(counts, label=0.0, repetitions=10):
    """Every prompt is asked ten times, and gives so many answers."""
    values = np.where(np.arange(repetitions) < np.array(counts)[:, None], label, np.nan)
    return Sample(values.ravel(), np.arange(len(counts)).repeat(repetitions))


def test_empty_replies_that_leave_four_prompts_keep_the_interval_over_prompts():
    # t(3) = 3.182 and n = 4 ** 2 / (4 * .6), so the upper limit is 10.128 / (6.667 + 10.128).
    eight, ten = rate(answered_by([2] * 4 + [0] * 6)), rate(answered_by([2] * 5 + [0] * 5))
    assert eight.high == pytest.approx(0.603, abs=1e-3)
    assert eight.high > ten.high > rate(answered_by([2] * 4)).high


def test_one_answered_prompt_of_many_gives_the_whole_range():
    alone = answered_by([10, 0, 0, 0, 0], label=2.0)
    assert astuple(rate(alone, top=2)) == (2, 0, 2)
    assert difference(alone, answered_by([10] * 5), top=2).low < 0


@pytest.mark.parametrize("others", [[10] * 3, [10] * 9], ids=["over repetitions", "over prompts"])
def test_losing_a_prompts_only_answer_does_not_narrow_the_interval(others):
    assert width(rate(answered_by([*others, 0]))) >= width(rate(answered_by([*others, 1])))


@pytest.mark.parametrize("asked", [1, 2, 4, 5, 6, 12])
@pytest.mark.parametrize("label", [0.0, 0.5, 1.0])
def test_with_constant_labels_dropping_answers_never_narrows_a_rate_or_a_difference(asked, label):
    random = np.random.default_rng(asked)
    for _ in range(10):
        arms = [answered_by(random.integers(1, 11, asked), each) for each in (label, random.integers(2))]
        before = [rate(arms[0]), difference(*arms)]
        while True:
            values = arms[random.integers(2)].values
            values[random.choice(np.flatnonzero(np.isfinite(values)))] = np.nan
            after = [rate(arms[0]), difference(*arms)]
            if None in after:
                break
            for old, new in zip(before, after, strict=True):
                assert new.low <= old.low + 1e-12 and new.high >= old.high - 1e-12
            before = after
