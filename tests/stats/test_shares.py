import numpy as np
import pytest

from voiceswitch.stats import Estimate, Sample, auc, share_of_difference

PROMPTS = np.arange(10)


def level(values):
    return Sample(np.broadcast_to(values, 10), PROMPTS)


def test_a_share_of_a_difference():
    found = share_of_difference(level([0.2, 0.4] * 5), level(0.1), level(0.9), level(0.1))
    assert found.value == pytest.approx(0.25)
    assert 0.125 < found.low < 0.25 < found.high < 0.375


@pytest.mark.parametrize("top", [0.5, [0.1, 1.0] * 5])
def test_there_is_no_share_of_a_whole_that_may_be_zero(top):
    assert share_of_difference(level(0.3), level(0.1), level(top), level(0.5)) is None


def test_an_auc_has_no_interval_where_two_prompts_of_many_hold_all_the_positives():
    prompts = PROMPTS.repeat(10)
    labels = (prompts < 2) & (np.arange(100) % 2 == 0)
    assert auc(labels, labels, prompts) == Estimate(1)
