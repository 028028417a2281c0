import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score, confusion_matrix

from voiceswitch.stats import confusion, kappa

pytestmark = pytest.mark.filterwarnings("error")


def labels(seed, count, shares, faithful=0.7):
    """Two sets of labels whose true kappa is `faithful`."""
    random = np.random.default_rng(seed)
    a, other = random.choice(len(shares), (2, count), p=shares)
    return a, np.where(random.random(count) < faithful, a, other)


@pytest.mark.parametrize("weights", [None, "quadratic"])
def test_kappa_and_confusion_agree_with_scikit_learn(weights):
    a, b = labels(0, 200, [0.5, 0.3, 0.2])
    assert kappa(a, b, 3, quadratic=bool(weights)).value == pytest.approx(cohen_kappa_score(a, b, weights=weights))
    assert confusion(a, b, 3).tolist() == confusion(a, b, [0, 1, 2]).tolist() == confusion_matrix(a, b).tolist()


def test_items_without_both_labels_are_left_out():
    a, b = [0, 1, 1, np.nan, 0], [0, 1, 0, 1, None]
    assert confusion(a, b, 2).tolist() == [[1, 0], [1, 1]]
    assert kappa(a, b, 2, groups=list("abcde")).value == pytest.approx(0.4)


def test_perfect_agreement_is_less_certain_on_fewer_items():
    few, many = (kappa([0, 1] * count, [0, 1] * count, 2) for count in (10, 200))
    assert few.value == few.high == 1
    assert 0.6 < few.low < 0.85 < 0.98 < many.low < 1


def test_interval_covers_the_true_kappa():
    found = [kappa(*labels(seed, 100, [0.8, 0.2]), 2) for seed in range(200)]
    assert np.mean([each.low <= 0.7 <= each.high for each in found]) >= 0.92


def test_duplicates_within_groups_do_not_narrow_the_interval():
    a, b = labels(1, 100, [0.5, 0.5])
    once, repeated = kappa(a, b, 2), kappa(np.tile(a, 10), np.tile(b, 10), 2, groups=np.tile(np.arange(100), 10))
    assert (repeated.low, repeated.high) == pytest.approx((once.low, once.high), abs=0.02)


@pytest.mark.parametrize(("a", "b"), [([], []), ([0], [1]), ([0, 0, 0], [0, 0, 0])])
def test_undefined_kappa_is_none(a, b):
    assert kappa(a, b, 2) is None


def test_kappa_has_no_interval_where_missing_labels_leave_under_five_of_many_groups():
    a, b = labels(1, 100, [0.5, 0.5])
    groups = np.arange(10).repeat(10)
    assert kappa(a[:40], b[:40], 2, groups=groups[:40]).low is not None
    assert kappa(np.where(groups < 4, a, np.nan), b, 2, groups=groups).low is None
