import numpy as np
import pytest

from voiceswitch.stats import difference_of_means, permutation_p, rank_test, shuffle_within

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("real", "nulls", "sign", "p"),
    [
        (0.5, [0.1] * 19, 1, 0.05),
        (0.5, [0.1] * 19, -1, 1),
        (-0.5, [0.1, -0.2, -0.6, np.nan], -1, 0.5),
        (0.1 + 0.2, [0.3, 0, 0], 1, 0.5),
        (0.5, [], 1, 1),
        (np.nan, [0, 0], 1, 1),
    ],
)
def test_rank_test(real, nulls, sign, p):
    assert rank_test(real, nulls, sign) == p


def test_shuffle_keeps_each_prompts_labels_and_the_missing_ones_in_place():
    labels, prompts = np.append(np.arange(30), np.nan), [*"abc" * 10, "a"]
    shuffled = shuffle_within(labels, prompts, seed=1)
    assert np.isnan(shuffled[-1])
    assert np.sort(shuffled[:30].reshape(10, 3), axis=0).ravel().tolist() == list(range(30))
    assert shuffled[:30].tolist() == shuffle_within(labels, prompts, seed=1)[:30].tolist()
    assert shuffled[:30].tolist() != shuffle_within(labels, prompts, seed=2)[:30].tolist()


def test_permutation_p_finds_a_direction_unless_prompts_or_strata_explain_the_labels():
    labels, prompts = np.tile([0, 1], 30), np.repeat(np.arange(6), 10)

    def fit(shuffled):
        return difference_of_means(labels[:, None], shuffled)

    assert permutation_p(fit, labels, prompts) == 0.005
    assert permutation_p(fit, labels, prompts, strata=labels) is None
    assert permutation_p(fit, prompts < 3, prompts) is None
    assert permutation_p(fit, [], []) is None
    assert permutation_p(lambda shuffled: None, labels, prompts) is None
