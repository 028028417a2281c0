import subprocess
import sys

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from voiceswitch.stats import auc, probe_auc

pytestmark = pytest.mark.filterwarnings("error")

PROMPTS = np.repeat(np.arange(10), 20)
LABELS = (np.random.default_rng(0).random(200) < np.linspace(0.05, 0.95, 10)[PROMPTS]).astype(int)
NOISE = np.random.default_rng(1).normal(size=(200, 16))


def test_auc_agrees_with_scikit_learn_on_tied_scores():
    scores = np.round(LABELS + NOISE[:, 0])
    found = auc(LABELS, scores, PROMPTS)
    assert found.value == pytest.approx(roc_auc_score(LABELS, scores))
    assert 0.5 < found.low < found.value < found.high < 1


def test_duplicated_rows_change_no_auc_interval():
    columns = (LABELS, LABELS + NOISE[:, 0], PROMPTS)
    assert auc(*(np.tile(column, 3) for column in columns)) == auc(*columns)


def test_missing_labels_and_scores_are_left_out():
    assert auc([0, 0, 1, 1, np.nan, 1], [0.1, 0.4, 0.35, 0.8, 0.9, np.nan], list("aabbcc")).value == 0.75


def test_probe_finds_a_planted_feature_at_any_scale():
    features = np.column_stack([1e-4 * (NOISE[:, 0] + 3 * LABELS), 1e3 * NOISE[:, 1:], np.ones(200)])
    features[0] = np.nan
    assert probe_auc(features, LABELS, PROMPTS).low > 0.9


def test_unequal_base_rates_do_not_move_a_blind_probe_from_chance():
    assert probe_auc(np.ones(200), LABELS, PROMPTS).value == 0.5


def test_probe_gains_nothing_from_recognising_prompts():
    assert roc_auc_score(LABELS, PROMPTS) > 0.75
    assert probe_auc(np.eye(10)[PROMPTS], LABELS, PROMPTS).value == 0.5


def test_too_little_data_gives_none():
    assert auc([], [], []) is None
    assert auc([1, 1], [0.2, 0.3], ["a", "b"]) is None
    assert probe_auc([], [], []) is None
    assert probe_auc(NOISE, np.zeros(200), PROMPTS) is None
    assert probe_auc(NOISE, LABELS, np.zeros(200)) is None
    assert probe_auc(NOISE, PROMPTS == 3, PROMPTS) is None


def test_importing_stats_loads_neither_scikit_learn_nor_scipy():
    code = "import sys, voiceswitch.stats; assert not {'sklearn', 'scipy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("measure", [auc, lambda labels, scores, *more: probe_auc(scores, labels, *more)])
def test_there_is_no_interval_where_under_five_of_many_prompts_are_left(measure):
    scores, left = LABELS + NOISE[:, 0], (PROMPTS >= 3) & (PROMPTS < 7)
    columns = LABELS[left], scores[left], PROMPTS[left]
    assert measure(*columns, 4).low is not None
    assert measure(*columns, 10).low is None
    assert measure(np.where(left, LABELS, np.nan), scores, PROMPTS).low is None


def test_under_five_prompts_the_tokens_of_a_response_are_drawn_together():
    columns = LABELS, LABELS + NOISE[:, 0], PROMPTS % 2
    tokens = [column.repeat(30) for column in columns]
    assert auc(*tokens, responses=np.arange(200).repeat(30)) == auc(*columns)
