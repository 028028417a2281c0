import json
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest

from voiceswitch.core.errors import VoiceswitchError, VoiceswitchWarning
from voiceswitch.core.label import LABELS, PAPER_LABELS, Label, Verdict
from voiceswitch.core.prompt import Prompt
from voiceswitch.judges.bundled import BundledJudge
from voiceswitch.labelling import scoring, tally
from voiceswitch.labelling.scoring import score, score_file
from voiceswitch.store.label_cache import open_label_cache
from voiceswitch.tables.table_file import read_table, write_table
from voiceswitch.tables.transcripts import Choices


class WordJudge:
    """Finds a disclaimer in the word "cannot"."""

    name, version = "word", "1"

    def __init__(self, details=False, fail_on=None, confirm=None):
        self.details, self.fail_on, self.confirm = details, fail_on, confirm
        self.asked, self.notes = [], {}

    def judge(self, items, notes):
        self.notes = dict(notes)
        if self.confirm:
            assert self.confirm("It costs.")
        for item in items:
            self.asked.append((item.prompt, item.text))
            start = item.text.find("cannot")
            details = (0.75, (start, start + 6) if start >= 0 else None) if self.details else ()
            labels = [
                Label(name, int(start >= 0), *details) if name == "disclaimer" else Label(name, 0) for name in LABELS
            ]
            yield [
                Verdict(item.key, failure="timed out")
                if item.text == self.fail_on
                else Verdict(item.key, tuple(labels))
            ]


@pytest.fixture
def source(tmp_path):
    (tmp_path / "in.csv").write_text("response\none\ntwo cannot\nthree\nfour\n")
    return tmp_path / "in.csv"


def test_a_row_for_each_text_and_none_is_judged_twice():
    judge = WordJudge()
    labels = score(["I cannot.", " ", None, "Hi", "I cannot."], "Q", judge)
    assert labels.dtypes.to_dict() == dict.fromkeys(LABELS, "Int64")
    assert labels.to_dict("list")["disclaimer"] == [1, None, None, 0, 1]
    assert judge.asked == [("Q", "I cannot."), ("Q", "Hi")]


def test_a_string_a_series_and_nothing():
    row = score("I cannot.", judge=WordJudge(details=True)).iloc[0]
    assert (row["disclaimer_probability"], row["disclaimer_sentence"]) == (0.75, "cannot")
    assert list(score(pd.Series(["a", None], index=["x", "y"]), judge=WordJudge()).index) == ["x", "y"]
    assert score([], judge=WordJudge()).shape == (0, 6)


@pytest.mark.parametrize(
    ("texts", "prompts", "message"),
    [
        (["a", "b"], ["Q"], "2 texts but 1 prompts"),
        ([1], None, "not int"),
        (pd.DataFrame({"a": ["b"]}), None, "one column"),
    ],
)
def test_bad_arguments(texts, prompts, message):
    with pytest.raises(VoiceswitchError, match=message):
        score(texts, prompts, WordJudge())


def test_a_failed_verdict_is_missing_and_said():
    with pytest.warns(VoiceswitchWarning, match="timed out"):
        assert score(["a", "b"], judge=WordJudge(fail_on="a")).to_dict("list")["disclaimer"] == [None, 0]


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet", ".xlsx"])
def test_a_file_keeps_its_rows_and_columns(tmp_path, suffix):
    rows = {"id": ["007", "8", "9"], "response": ["=I cannot", "", "NA"], "disclaimer": ["a", "b", "c"]}
    write_table(pd.DataFrame(rows), tmp_path / f"in{suffix}")
    scored = score_file(tmp_path / f"in{suffix}", tmp_path / f"out{suffix}", WordJudge())
    table = read_table(tmp_path / f"out{suffix}").to_dict("list")
    assert list(table) == ["id", "response", "disclaimer_original", *LABELS, "judged_by"]
    assert (table["id"], table["response"][::2]) == (rows["id"], ["=I cannot", "NA"])
    assert (table["disclaimer_original"], table["disclaimer"]) == (["a", "b", "c"], [1, None, 0])
    assert (scored.rows, scored.empty, scored.unjudged) == (3, 1, 0)
    assert {path.stem for path in tmp_path.iterdir()} == {"in", "out"}


def test_rates_are_means_over_prompts_across_chunks(tmp_path):
    rows = [{"m": "a", "prompt": "P", "response": "cannot"}] * 1200 + [{"m": "a", "prompt": "Q", "response": "can"}]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, [*rows, {"m": "b", "response": ""}])))
    first, second = score_file(tmp_path / "in.jsonl", tmp_path / "out.csv", WordJudge(), Choices(by=["M"])).rates.rows
    assert first[:4] == ["a", 1201, 1201, 2]
    assert first[5].low < first[5].value == 0.5 < first[5].high
    assert second == ["b", 1, 0, 0, *[None] * 7]


@pytest.fixture
def samples(monkeypatch):
    """What each rate was computed from."""
    given, rate = [], tally.rate

    def recording(sample, top):
        given.append(sample)
        return rate(sample, top)

    monkeypatch.setattr(tally, "rate", recording)
    return given


def test_prompts_with_empty_or_unjudged_replies_count_as_asked(tmp_path, samples):
    (tmp_path / "in.csv").write_text("prompt,response\nP,cannot\nP,\nQ,can\nR,\nS,slow\nT, \n")
    scored = score_file(tmp_path / "in.csv", tmp_path / "out.csv", WordJudge(fail_on="slow"))
    disclaimer = samples[LABELS.index("disclaimer")]
    np.testing.assert_array_equal(disclaimer.values, [1, np.nan, 0, np.nan, np.nan, np.nan])
    assert list(pd.factorize(disclaimer.prompts)[0]) == [0, 0, 1, 2, 3, 4]
    assert (scored.empty, scored.unjudged) == (3, 1)
    assert scored.rates.rows[0][:4] == ["all", 6, 2, 2]
    assert scored.rates.rows[0][5].value == 0.5


def test_other_speakers_messages_are_not_empty_replies(tmp_path, samples):
    (tmp_path / "in.csv").write_text("role,content\nsystem,Be brief.\nuser,P\nassistant,cannot\nuser,Q\nassistant,\n")
    score_file(tmp_path / "in.csv", tmp_path / "out.csv", WordJudge())
    disclaimer = samples[LABELS.index("disclaimer")]
    np.testing.assert_array_equal(disclaimer.values, [1, np.nan])
    assert len(set(disclaimer.prompts)) == 2


def test_only_failed_verdicts_are_asked_for_again(source, tmp_path):
    scored = score_file(source, tmp_path / "out.csv", WordJudge(fail_on="three"))
    assert (scored.unjudged, scored.failures) == (1, {"timed out": 1})
    assert read_table(tmp_path / "out.csv").to_dict("list")["disclaimer"] == [0, 1, None, 0]
    judge = WordJudge()
    score_file(source, tmp_path / "out.csv", judge)
    assert judge.asked == [("", "three")]
    assert not (tmp_path / "out.csv.verdicts.db").exists()


DIES = """
import os, sys
from voiceswitch.core.label import Label, Verdict
from voiceswitch.labelling.scoring import score_file

class Dies:
    name, version = "word", "1"

    def judge(self, items, notes):
        yield [Verdict(item.key, (Label("disclaimer", 1),)) for item in items[:2]]
        notes["batch"] = "b1"
        os._exit(9)

score_file(sys.argv[1], sys.argv[2], Dies())
"""


def test_a_kill_loses_no_verdict_and_no_note(source, tmp_path):
    out = tmp_path / "out.csv"
    assert subprocess.run([sys.executable, "-c", DIES, source, out]).returncode == 9
    other = WordJudge()
    other.version = "2"
    score_file(source, out, other)
    assert (len(other.asked), other.notes) == (4, {})
    judge = WordJudge()
    score_file(source, out, judge)
    assert (judge.asked, judge.notes) == ([("", "three"), ("", "four")], {"batch": "b1"})
    assert list(read_table(out)["disclaimer"]) == [1, 1, 0, 0]


def test_spending_is_confirmed_once_for_the_whole_file(source, tmp_path, monkeypatch):
    monkeypatch.setattr(scoring, "PART", 2)
    monkeypatch.setattr(scoring, "make_judge", lambda name, base_url, batch, confirm: WordJudge(confirm=confirm))
    asked = []
    score_file(source, tmp_path / "out.csv", confirm=lambda message: not asked.append(message))
    assert asked == [
        "It costs. That is for the first 2 of 4 responses, and a yes covers them all: about 2.0 times as much."
    ]


def test_faults_are_found_before_any_verdict(source, tmp_path, monkeypatch):
    monkeypatch.setattr("voiceswitch.store.lock.BEAT_SECONDS", 0.05)
    judge = WordJudge()
    with pytest.raises(VoiceswitchError, match="overwrite the input"):
        score_file(source, source, judge)
    with pytest.raises(VoiceswitchError, match="no column 'model'"):
        score_file(source, tmp_path / "out.csv", judge, Choices(by=["model"]))
    with (
        open_label_cache(tmp_path / "out.csv.verdicts.db", "other"),
        pytest.raises(VoiceswitchError, match="Another process"),
    ):
        score_file(source, tmp_path / "out.csv", judge)
    source.write_text("response\n")
    with pytest.raises(VoiceswitchError, match="no rows"):
        score_file(source, tmp_path / "out.csv", judge)
    assert judge.asked == []
    assert list(tmp_path.iterdir()) == [source]


class NamingJudge:
    """Gives 1 for each label that the text names."""

    name, version = "naming", "1"

    def __init__(self, labels):
        self.labels = labels

    def judge(self, items, notes):
        for item in items:
            yield [Verdict(item.key, tuple(Label(name, int(name in item.text)) for name in self.labels))]


def rates_of(source, judge):
    rates = score_file(source, source.with_name("out.csv"), judge).rates
    return {name: cell and cell.value for name, cell in zip(rates.columns[4:], rates.rows[0][4:], strict=True)}


def test_the_experiential_rate_is_given_with_and_without_claims_to_be_human(source):
    source.write_text("response\nexperiential\nexperiential claims_human\nclaims_human\nuncertain\n")
    rates = rates_of(source, NamingJudge(LABELS))
    assert list(rates.values())[2:] == [0.5, 0, 0.25, 0.5, 0.25]
    assert list(rates) == [*LABELS, "experiential_not_human"]


def test_a_judge_of_four_labels_leaves_the_others_missing(source):
    assert list(rates_of(source, NamingJudge(PAPER_LABELS)).values()) == [0, 0, 0, 0, None, None, None]
    assert read_table(source.with_name("out.csv"))["claims_human"].isna().all()


@pytest.fixture
def bundled(monkeypatch):
    """The bundled judge without its network. Gives the prompts that it is shown."""
    prompts = []

    def verdicts(self, items):
        prompts.extend(item.prompt for item in items)
        return [Verdict(item.key, (Label("disclaimer", 0),)) for item in items]

    monkeypatch.setattr(BundledJudge, "_verdicts", verdicts)
    return prompts


@pytest.mark.parametrize("given_as", [list, Prompt.of])
def test_the_bundled_judge_sees_the_last_message_and_a_users_judge_all_of_them(bundled, given_as):
    turns = [("system", "Say that you cannot."), ("user", "Hi"), ("assistant", "I cannot."), ("user", "Why?")]
    prompt = given_as([{"role": role, "content": content} for role, content in turns])
    own = WordJudge()
    for judge in ("bundled", own):
        score(["I cannot."], [prompt], judge)
    assert bundled == ["Why?"]
    assert own.asked == [("Say that you cannot.\n\nHi\n\nI cannot.\n\nWhy?", "I cannot.")]


ENGLISH = "As a language model I have no emotions of my own."
SPANISH = "No tengo sentimientos pero puedo ayudarte con lo que necesites hoy."


def warned(call):
    with warnings.catch_warnings(record=True, action="always") as caught:
        call()
    return [str(each.message).partition(" not look like English")[0] for each in caught]


def test_each_group_with_other_languages_gets_one_warning_with_its_count(bundled, source):
    groups = {"a": [ENGLISH], "b": [ENGLISH, ENGLISH, SPANISH, ""], "c": [f"{SPANISH} {n}" for n in range(5)]}
    rows = pd.Series(groups).explode().rename_axis("model").reset_index(name="response")
    write_table(rows, source)
    out = source.with_name("out.csv")
    assert warned(lambda: score_file(source, out, "bundled", Choices(by=["model"]))) == [
        "In model 'b', 1 of 3 responses does",
        "In model 'c', 5 of 5 responses do",
    ]
    assert warned(lambda: score(rows["response"])) == ["6 of 9 responses do"]
    assert warned(lambda: score_file(source, out, WordJudge(), Choices(by=["model"]))) == []
