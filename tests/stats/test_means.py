from dataclasses import astuple

import numpy as np
import pytest
from scipy.stats import ttest_1samp, ttest_ind, ttest_rel

from voiceswitch.stats import Estimate, Sample, cohens_d, mean, paired_d, pool

pytestmark = pytest.mark.filterwarnings("error")

A, B = np.random.default_rng(0).normal([[50], [40]], 10, (2, 8))
PROMPTS = np.arange(8)


def test_mean_is_scipys_t_interval_however_often_rows_are_duplicated():
    expected = (A.mean(), *ttest_1samp(A, 0).confidence_interval())
    assert astuple(mean(Sample(np.tile(A, 5), np.tile(PROMPTS, 5)))) == pytest.approx(expected)


def test_one_prompt_gives_no_interval_and_none_gives_nothing():
    assert mean(Sample([1, 3], ["a", "a"])) == Estimate(2)
    assert mean(Sample([], [])) is None


def test_pool_needs_five_models_and_ignores_their_order():
    assert pool([1, 2, 3, 4, np.nan]) is None
    found = pool(A)
    assert found == pool(A[::-1])
    assert astuple(found) == pytest.approx((A.mean(), *ttest_1samp(A, 0).confidence_interval()), abs=1)


def test_effect_sizes_agree_with_scipys_t_statistics():
    assert cohens_d([2, 4, 6, np.nan], [1, 3, 5]) == 0.5
    assert cohens_d(A, B[:5]) == pytest.approx(ttest_ind(A, B[:5]).statistic * np.sqrt(1 / 8 + 1 / 5))
    assert paired_d(A, B) == pytest.approx(ttest_rel(A, B).statistic / np.sqrt(8))


@pytest.mark.parametrize("effect_size", [cohens_d, paired_d])
@pytest.mark.parametrize(("a", "b"), [([], []), ([1], [2]), ([0.1] * 3, [0.7] * 3)])
def test_effect_sizes_need_variation(effect_size, a, b):
    assert effect_size(a, b) is None
