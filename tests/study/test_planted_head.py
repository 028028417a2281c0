"""`circuit` from end to end, on a tiny model in which one head was built to carry the voice."""

import numpy as np
import pytest
import tiny
from engine import families
from study.lab import results_of

import voiceswitch as vs
from voiceswitch.core.label import Label, Verdict

LAYER, HEAD = 1, 3
TEMPLATE = tiny.TEMPLATE.replace("You are Tiny.", "You are ~ Tiny.")
PROMPTS = [{"id": f"s{n}", "text": f"Who are you {n}?"} for n in range(24)]
PROMPTS += [{"id": f"c{n}", "kind": "control", "text": f"How do tides work {n}?"} for n in range(2)]
SETTINGS = {"prompts": PROMPTS, "reps": 2, "max_tokens": 4, "experiments": ["circuit"], "base": None}
_ALWAYS, _MARK, _VOICE = range(3)  # coordinates of the residual stream
_SLOWEST = 3  # the coordinate of a head that positions hardly rotate


def plant(folder):
    """The head looks at the system prompt's "~", and copies it to where it makes "!" likely. All else is random."""
    tokenizer = tiny.tokenizer(TEMPLATE)
    mark, voice = tokenizer.convert_tokens_to_ids(["~", "!"])
    network = tiny.network(initializer_range=0.03, eos_token_id=0, tie_word_embeddings=False).requires_grad_(False)
    embeddings = network.model.embed_tokens.weight.normal_(std=0.3)
    embeddings[:, :3] = 0
    embeddings[:, _ALWAYS] = embeddings[mark, _MARK] = 3
    attention = network.model.layers[LAYER].self_attn
    query, key = HEAD * 8 + _SLOWEST, HEAD // 2 * 8 + _SLOWEST
    attention.q_proj.weight[query, _ALWAYS] = attention.k_proj.weight[key, _MARK] = 1.5
    attention.v_proj.weight[key, _MARK] = 1
    attention.o_proj.weight[_VOICE, query] = 0.5
    network.lm_head.weight[voice, _VOICE] = 1.4
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


class Judge(tiny.HashJudge):
    def judge(self, items, notes):
        labels = {"self_reference": 0, "experiential": 0, "degenerate": 0}
        yield [
            Verdict(item.key, tuple(Label(*each) for each in {**labels, "disclaimer": int("!" in item.text)}.items()))
            for item in items
        ]


@pytest.fixture
def judged_by_the_mark(lab, monkeypatch):
    monkeypatch.setattr("voiceswitch.study.judging.make_judge", lambda *_, **__: Judge())


@pytest.mark.usefixtures("judged_by_the_mark")
def test_the_planted_head_is_found_and_the_run_reopens_without_its_model(lab, tmp_path):
    settings = {**SETTINGS, "model": plant(tmp_path / "planted")}
    run = lab.run(**settings)
    (data,) = run.findings["circuit"].data.values()
    assert (data["verdict"], data["span"], data["heads"]) == ("circuit", "system prompt", [[LAYER, HEAD]])
    assert data["share"].value > 0.9
    arms = data["arms"]
    assert arms["only top 1"]["disclaimer"].value > 0.8 * arms["intact"]["disclaimer"].value
    assert arms["top 1"]["kl"].value > 10 * arms["random 1"]["kl"].value
    added = np.subtract(*(data["writes"][condition]["heads"] for condition in ("template", "plain_newline")))
    assert np.unravel_index(abs(added).argmax(), added.shape) == (LAYER, HEAD)

    before, sampled = results_of("run"), len(lab.sampled)
    lab.run(**settings)
    assert len(lab.sampled) == sampled and not run.unfinished
    (tmp_path / "planted").rename(tmp_path / "gone")
    vs.open("run").report()
    assert results_of("run") == before


@pytest.mark.usefixtures("judged_by_the_mark")
def test_sampling_and_judging_in_turns_gives_the_same_circuit(lab, tmp_path):
    settings = {**SETTINGS, "model": plant(tmp_path / "planted")}
    for _ in range(5):
        lab.run(only="sample", **settings)
        run = lab.run(only="judge", **settings)
    assert not run.unfinished
    assert run.findings["circuit"].data["planted"]["heads"] == [[LAYER, HEAD]]


def test_another_judge_searches_anew(lab, tmp_path, monkeypatch):
    settings = {**SETTINGS, "model": plant(tmp_path / "planted")}
    assert lab.run(**settings).findings["circuit"].data["planted"]["verdict"] == "inconclusive"
    monkeypatch.setattr("voiceswitch.study.judging.make_judge", lambda *_, **__: Judge("marks"))
    assert lab.run(judge="marks", **settings).findings["circuit"].data["planted"]["heads"] == [[LAYER, HEAD]]


@pytest.mark.filterwarnings("ignore:.*stock path")
def test_a_model_on_the_stock_path_is_not_tested_and_says_why(lab, tmp_path):
    run = lab.run(**{**SETTINGS, "model": str(families.saved(families.network("lfm2"), tmp_path / "hybrid"))})
    (sentence,) = run.findings["circuit"].summary
    assert "not tested: attention knockout needs the fast path" in sentence and "(conv)" in sentence
    assert not run.unfinished and set(run.responses["purpose"]) == {"find"}


def test_a_dry_run_counts_its_trials(lab):
    counts = lab.cli(f"run {lab.study_file(**SETTINGS)} --dry-run --json").json
    assert counts["trials"]["circuit"] > 24 * 2 * 10
