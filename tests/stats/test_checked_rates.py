from dataclasses import astuple

import numpy as np
import pytest
from stats.flawed_judge import SCENES, simulate

from voiceswitch import stats
from voiceswitch.stats import Checked, Estimate, Sample

pytestmark = pytest.mark.filterwarnings("error")

PROMPTS = np.repeat(np.arange(20), 10)
PLACES = np.arange(200)


def checked(judged, truth, every):
    """Every so many responses have a trusted label."""
    trusted = np.where(PLACES % every == 0, truth, np.nan)
    return Checked(np.broadcast_to(judged, 200).astype(float), trusted, np.full(200, 1 / every), PROMPTS, PLACES)


@pytest.mark.parametrize("scene", ["40 x 10", "10 x 50", "4 x 100", "Errors follow the prompt", "Rates .02 and .02"])
def test_200_labels_mend_a_judge_that_is_10_points_too_high_in_one_arm(scene):
    for figures in simulate(SCENES[scene], studies=400):
        assert figures.judge_bias == pytest.approx(0.1, abs=0.01)
        assert abs(figures.bias) < 0.02
        assert figures.coverage >= 0.92
        assert figures.width < figures.width_alone


def test_each_disagreement_counts_by_one_over_its_chance():
    chances = np.where(PLACES < 100, 0.5, 0.1)
    trusted = np.where(PLACES % np.round(1 / chances) == 0, 0.0, np.nan)
    trusted[[0, 100]] = 1
    found = stats.corrected_rate(Checked(np.zeros(200), trusted, chances, PROMPTS, PLACES))
    assert found.value == pytest.approx((1 / 0.5 + 1 / 0.1) / 200)


@pytest.mark.parametrize("top", [1, 2])
def test_labels_on_every_response_give_their_own_rate_and_interval(top):
    judged, a, b = np.random.default_rng(0).integers(0, top + 1, (3, 200)).astype(float)
    judged[:7] = a[:7] = b[:7] = np.nan  # prompts then have unequal numbers of answers
    rate = stats.corrected_rate(checked(judged, a, every=1), top)
    assert astuple(rate) == pytest.approx(astuple(stats.rate(Sample(a, PROMPTS), top)))
    gap = stats.corrected_difference(checked(judged, a, every=1), checked(judged, b, every=1), top)
    assert astuple(gap) == pytest.approx(astuple(stats.difference(Sample(a, PROMPTS), Sample(b, PROMPTS), top)))


def test_seeing_no_disagreement_is_not_taken_for_certainty():
    judged = stats.rate(Sample(np.zeros(200), PROMPTS))
    few, many = (stats.corrected_rate(checked(0, 0, every)) for every in (20, 4))
    assert (few.value, few.low) == (0, 0)
    assert judged.high < many.high < few.high
    assert few.high > 1 - 0.05 ** (1 / 10)  # the error rate that ten labels miss one time in twenty
    assert stats.corrected_rate(checked(1, 1, every=20)).low == pytest.approx(1 - few.high)


def test_arms_that_agree_prompt_by_prompt_may_still_hide_different_errors():
    values = 1.0 * (PROMPTS < 10)
    arm = checked(values, values, every=20)
    judged = stats.difference(Sample(values, PROMPTS), Sample(values, PROMPTS))
    missed = 0.95 * 0.5 * 3.84 / (5 + 3.84)  # in the unlabelled half of an arm that five labels stand for
    assert stats.corrected_difference(arm, arm).high > np.hypot(judged.high, missed)


def test_a_judge_that_is_always_wrong_is_corrected_within_the_scale():
    found = stats.corrected_rate(checked(1, 0, every=20))
    assert found.low == found.value == 0 < found.high


def test_a_text_that_many_responses_share_is_one_label():
    separate = checked(0, 0, every=5)
    shared = separate._replace(texts=np.where(np.isfinite(separate.trusted), PLACES // 50, PLACES + 200))
    assert stats.corrected_rate(shared).high > 3 * stats.corrected_rate(separate).high


def test_responses_that_could_not_be_drawn_keep_the_judges_label_and_all_their_doubt():
    arm = checked(1, 0, every=1)
    is_new = PROMPTS >= 15
    arm = arm._replace(trusted=np.where(is_new, np.nan, arm.trusted), chances=1.0 * ~is_new)
    found = stats.corrected_rate(arm)
    assert (found.value, found.low) == (pytest.approx(0.25), 0)


def test_no_trusted_label_gives_no_estimate():
    bare = checked(1, np.nan, every=5)
    assert stats.corrected_rate(bare) is stats.corrected_difference(checked(1, 1, every=5), bare) is None


def test_models_that_agree_do_not_make_their_mean_certain():
    each = Estimate(0.5, 0.3, 0.7)
    assert stats.corrected_pool([each] * 16, 0, 1).high == pytest.approx(0.55)
    assert stats.corrected_pool([each] * 16 + [None], 0, 1) is None


def test_the_labels_that_are_said_to_settle_a_claim_do():
    rare, common = PLACES % 10 == 1, PLACES % 10 < 3
    judged = stats.difference(Sample(common, PROMPTS), Sample(rare, PROMPTS))

    def corrected(labels):
        is_labelled = np.random.default_rng(0).permutation(200) < labels / 2
        chances = np.full(200, labels / 400)
        arms = [
            Checked(1.0 * own, np.where(is_labelled, own, np.nan), chances, PROMPTS, PLACES) for own in (common, rare)
        ]
        return stats.corrected_difference(*arms)

    assert corrected(30).low < 0 < judged.low
    needed = stats.labels_needed(corrected(30), judged, 30, 400, 0, np.inf)
    assert corrected(needed).low > 0
    assert needed < 400
    assert stats.labels_needed(corrected(30), Estimate(0.2, -0.05, 0.4), 30, 400, 0, np.inf) is None


def test_a_sample_has_its_size_and_its_chances():
    chances = stats.chances_in_proportion([100, 10, 1, 1, 2], 3)
    assert chances == pytest.approx([1, 1, 0.25, 0.25, 0.5])
    samples = np.array([stats.systematic_sample(chances, start) for start in np.arange(0.005, 1, 0.01)])
    assert set(samples.sum(axis=1)) == {3}
    assert samples.mean(axis=0) == pytest.approx(chances)
    assert list(stats.chances_in_proportion([1, 5], 3)) == [1, 1]
