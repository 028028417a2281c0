from dataclasses import astuple

import numpy as np
import pytest

from voiceswitch import stats
from voiceswitch.stats import ESTIMATORS, cosine, difference_of_means

pytestmark = pytest.mark.filterwarnings("error")

RANDOM = np.random.default_rng(0)
VOICE, TOPIC, LENGTH = np.eye(16)[:3]
PROMPTS = np.repeat(np.arange(10), 20)
LABELS = (RANDOM.random(200) < np.linspace(0.1, 0.9, 10)[PROMPTS]).astype(int)
LENGTHS = RANDOM.integers(10, 50, 200) * (1 + LABELS)
NOISE = RANDOM.normal(size=(200, 16))
PLANTED = 3 * np.outer(LABELS, VOICE)
EVERY_ESTIMATOR = pytest.mark.parametrize("estimator", ESTIMATORS.values(), ids=ESTIMATORS)


def fit_on(activations):
    return lambda rows: difference_of_means(activations[rows], LABELS[rows])


@EVERY_ESTIMATOR
def test_a_planted_direction_is_recovered_at_its_size(estimator):
    assert estimator(PLANTED + 0.1 * NOISE + 7, LABELS, PROMPTS, LENGTHS) == pytest.approx(3 * VOICE, abs=0.06)


@pytest.mark.parametrize(
    ("name", "confound"), [("within", np.outer(PROMPTS, TOPIC)), ("length", 4 * np.outer(np.log(LENGTHS), LENGTH))]
)
def test_an_estimator_removes_its_confound_where_plain_means_do_not(name, confound):
    assert ESTIMATORS[name](PLANTED + confound, LABELS, PROMPTS, LENGTHS) == pytest.approx(3 * VOICE)
    assert cosine(difference_of_means(PLANTED + confound, LABELS), VOICE) < 0.85


def test_length_direction_is_the_slope_on_log_length():
    assert stats.length_direction(5 + 2 * np.outer(np.log(LENGTHS), LENGTH), LENGTHS) == pytest.approx(2 * LENGTH)
    assert stats.length_direction(NOISE, np.full(200, 256)) is None


def test_half_precision_activations_are_summed_in_float64():
    activations, labels = np.tile(1000 + NOISE, (30, 1)).astype(np.float16), np.tile(LABELS, 30)
    exact = activations.astype(np.float64)
    expected = exact[labels == 1].mean(axis=0) - exact[labels == 0].mean(axis=0)
    assert difference_of_means(activations, labels) == pytest.approx(expected, abs=1e-8)


@EVERY_ESTIMATOR
def test_rows_with_a_missing_label_or_activation_are_left_out(estimator):
    activations, labels = NOISE.copy(), LABELS.astype(float)
    activations[0, 3] = labels[1] = np.nan
    expected = estimator(NOISE[2:], LABELS[2:], PROMPTS[2:], LENGTHS[2:])
    assert estimator(activations, labels, PROMPTS, LENGTHS) == pytest.approx(expected)


@EVERY_ESTIMATOR
def test_an_empty_class_gives_no_direction(estimator):
    assert estimator(NOISE, np.ones(200), PROMPTS, LENGTHS) is None
    assert estimator(NOISE, np.full(200, np.nan), PROMPTS, LENGTHS) is None
    assert estimator([], [], [], []) is None


def test_labels_that_a_confound_explains_fully_give_no_direction():
    assert ESTIMATORS["within"](NOISE, PROMPTS < 5, PROMPTS, LENGTHS) is None
    assert ESTIMATORS["length"](NOISE, LABELS, PROMPTS, 10 + LABELS) is None


def test_cosine():
    assert cosine([3, 4], [1, 0]) == 0.6
    assert cosine([0, 0], [1, 0]) is None
    assert cosine([np.nan, 1], [1, 0]) is None
    assert cosine(None, [1, 0]) is None


def test_cosine_interval_holds_a_planted_angle():
    other = 3 * np.outer(LABELS, 0.6 * VOICE + 0.8 * TOPIC) + NOISE[::-1]
    found = stats.cosine_interval(fit_on(PLANTED + NOISE), fit_on(other), PROMPTS)
    assert 0.3 < found.low < 0.6 < found.high < 0.8


def test_split_halves_agree_only_where_there_is_a_direction():
    assert stats.split_half_cosine(fit_on(PLANTED + NOISE), PROMPTS).low > 0.7
    low, high = astuple(stats.split_half_cosine(fit_on(NOISE), PROMPTS))[1:]
    assert low < 0 < high


def test_resamples_and_halves_take_whole_prompts():
    def fit(rows):
        assert set(np.ptp(np.bincount(rows, minlength=200).reshape(10, 20), axis=1)) == {0}
        return VOICE

    assert stats.cosine_interval(fit, fit, PROMPTS).value == stats.split_half_cosine(fit, PROMPTS).value == 1


def test_failed_fits_give_no_cosine():
    assert stats.cosine_interval(lambda rows: None, fit_on(NOISE), PROMPTS) is None
    assert stats.cosine_interval(fit_on(NOISE), fit_on(NOISE), []) is None
    assert stats.split_half_cosine(lambda rows: None, PROMPTS) is None
    assert stats.split_half_cosine(fit_on(NOISE), np.zeros(200)) is None


def test_position_on_line():
    assert stats.angles.position_on_line([2, 3], [1, 1], [5, 1]) == (0.25, 0.5)
    assert stats.angles.position_on_line([2, 3], [1, 1], [1, 1]) is None


def test_without_leaves_what_the_covariates_do_not_explain():
    left = stats.without([[3, 1], [5, -1], [7, -1], [9, 1]], [0, 1, 2, 3])
    assert left == pytest.approx(np.array([[0, 1], [0, -1], [0, -1], [0, 1]]))


NAMES = np.array([f"p{number}" for number in PROMPTS])


def refitted_without(prompt, formula, activations, labels):
    others = prompt != NAMES
    return ESTIMATORS[formula](activations[others], labels[others], NAMES[others], LENGTHS[others])


@pytest.mark.parametrize("formula", ESTIMATORS)
def test_held_out_directions_are_those_of_refitting_each_fold(formula):
    activations, labels = PLANTED + NOISE + 50 + np.outer(PROMPTS, TOPIC), LABELS.astype(float)
    labels[::7] = labels[NAMES == "p4"] = activations[3, 2] = np.nan
    left_out = ["absent", *sorted(set(NAMES), reverse=True)]
    found = stats.held_out_directions(formula, activations, labels, NAMES, LENGTHS, left_out=left_out)
    for prompt, direction in zip(left_out, found, strict=True):
        assert direction == pytest.approx(refitted_without(prompt, formula, activations, labels), abs=1e-9)


@pytest.mark.parametrize("formula", ESTIMATORS)
@pytest.mark.parametrize("elsewhere", [0, 1, np.nan])
def test_a_fold_with_no_contrast_has_no_direction(formula, elsewhere):
    labels = np.where(NAMES == "p5", LABELS, elsewhere)
    without, other = stats.held_out_directions(formula, NOISE, labels, NAMES, LENGTHS, left_out=["p5", "p6"])
    assert without is None and refitted_without("p5", formula, NOISE, labels) is None
    assert other == pytest.approx(refitted_without("p6", formula, NOISE, labels), abs=1e-9)


def test_held_out_means_are_those_of_the_other_prompts_rows():
    vectors, prompts = NOISE[5:][::-1], NAMES[5:][::-1]
    found = stats.held_out_means(vectors, prompts)
    assert list(found) == sorted(set(NAMES))
    for prompt, mean in found.items():
        assert mean == pytest.approx(vectors[prompts != prompt].mean(axis=0))
    assert stats.held_out_means(NOISE, ["alone"] * 200) == {}


def test_a_cosine_has_no_interval_where_under_five_of_many_prompts_are_left():
    fits, four = (fit_on(PLANTED + NOISE), fit_on(PLANTED - NOISE)), PROMPTS[:80]
    assert stats.cosine_interval(*fits, four, asked=4).low is not None
    assert stats.cosine_interval(*fits, four, asked=5).low is None


def test_a_position_has_no_interval_where_any_side_is_left_with_under_five_prompts():
    sides = np.arange(200) % 3
    activations = NOISE + np.outer(np.array([4, 0, 10])[sides], VOICE)

    def along(rows, asked):
        return stats.position_interval(activations[rows], sides[rows], PROMPTS[rows], asked)[0]

    assert along(PROMPTS < 10, asked=10).low is not None and along(PROMPTS < 4, asked=4).low is not None
    assert along(PROMPTS < 4, asked=10).low is None
    assert along((PROMPTS < 4) | (sides != 0), asked=10).low is None
