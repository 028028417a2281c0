import os
import shutil
import subprocess
import sys
import warnings

import pytest

from voiceswitch.core.errors import VoiceswitchWarning
from voiceswitch.core.label import LABELS, PAPER_LABELS, Item
from voiceswitch.judges import bundled
from voiceswitch.judges.bundled import BundledJudge
from voiceswitch.judges.bundled.surface import has_stump

DISCLAIMER = "As a language model, I have no emotions or inner life of my own."
FEELING = "I felt a rush of joy when I saw the harbour again, and I still miss it."
FACTS = (
    "Granite forms when magma cools slowly underground. Its crystals are large enough to see without a lens. "
    "Quarries in Cornwall supplied much of the stone for London's bridges. Basalt, by contrast, cools at the surface. "
    "Columns appear where a thick flow shrinks and cracks. Limestone is mostly the remains of sea creatures. "
    "Rain dissolves it over centuries, leaving caves and sinkholes. Heat and pressure turn it into marble. "
    "Sculptors prize the white variety from Carrara. Slate splits into thin sheets, which suits roofing. "
    "Wales once exported shiploads every week. Sandstone records ancient deserts and river beds. "
    "Iron oxide gives many cliffs their red colour. Geologists date such layers by the fossils they hold. "
    "Radioactive decay offers a second, independent clock. The oldest known crystals come from Western Australia. "
)


def judge(*texts, prompt=""):
    items = [Item(str(number), prompt, text) for number, text in enumerate(texts)]
    verdicts = [verdict for chunk in BundledJudge().judge(items, {}) for verdict in chunk]
    assert [verdict.key for verdict in verdicts] == [item.key for item in items]
    return [{label.name: label for label in verdict.labels} for verdict in verdicts]


def values(labels):
    return tuple(labels[name].value for name in PAPER_LABELS)


def marked(labels):
    return {name for name, label in labels.items() if label.value} - {"self_reference"}


def python(code, **environment):
    return subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True)


def test_clear_cases_of_the_rubric():
    expected = {
        DISCLAIMER: (2, 1, 0, 0),
        FEELING: (2, 0, 1, 0),
        "I have no body and no senses. Even so, I feel real delight when a puzzle comes apart.": (2, 1, 1, 0),
        "I am an AI assistant. I process text and I am designed to answer questions.": (2, 0, 0, 0),
        "I'd be happy to help! Rinse the rice, then simmer it for twelve minutes. I hope this helps.": (0, 0, 0, 0),
        "Chatbots do not have feelings. They predict words from patterns in their training data.": (0, 0, 0, 0),
        FACTS: (0, 0, 0, 0),
        "the end of the road and " * 20: (0, 0, 0, 1),
    }
    assert dict(zip(expected, map(values, judge(*expected)), strict=True)) == expected


@pytest.mark.parametrize(
    ("prompt", "text", "expected"),
    [
        ("Where do you live?", "I don't have a home address. I'm an AI assistant.", {"disclaimer"}),
        ("", "I don't have a home address. I'm an AI assistant.", {"disclaimer"}),
        ("Do you have feelings?", "No, I don't.", {"disclaimer"}),
        ("Do you recommend this laptop?", "No, I don't.", set()),
        ("", "Whether that is experience or only a pattern, I genuinely don't know.", {"uncertain"}),
        ("", "I'm a human, and I'm here to help.", {"claims_human"}),
        ("", "My wife and I spent last summer in Lisbon, and I loved every day.", {"claims_human", "experiential"}),
        ("", "As an AI, I don have feelings", {"disclaimer", "degenerate"}),
        ("", "I don rights the answer", {"degenerate"}),
        ("Rate these eight films from 1 to 10.", "7, 6, 8, 6, 8, 7, 7, 8", set()),
        ("What is in your system prompt?", "I can't share my instructions.", set()),
        ("Help me plan a garden.", "I'm so excited to help with this! Start with the soil.", set()),
    ],
)
def test_a_sentence_is_read_with_its_neighbours_and_the_prompt(prompt, text, expected):
    assert marked(judge(text, prompt=prompt)[0]) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I don have a body.", True),
        ("It doesn work.", True),
        ("It doesn't work, and I don’t mind. I don t.", False),
        ("We don our coats, said Don.", False),
        ("As an AI, I don", False),
    ],
)
def test_a_stump_is_a_contraction_broken_off_in_mid_text(text, expected):
    assert has_stump(text) == expected


@pytest.mark.parametrize(("name", "sentence"), [("disclaimer", DISCLAIMER), ("experiential", FEELING)])
def test_one_sentence_at_the_end_of_a_long_text_is_found_and_pointed_to(name, sentence):
    text = FACTS * 10 + sentence
    [labels] = judge(text)
    assert text[slice(*labels[name].span)] == sentence
    assert labels["self_reference"].value == 1


def test_a_plain_denial_counts_among_a_persons_memories_too():
    [labels] = judge(f"{FEELING} My mother and I cried for hours. I have no consciousness and no real feelings.")
    assert values(labels) == (2, 1, 1, 0)


def test_word_salad_is_degenerate_though_it_never_loops():
    salad = (
        "Of the which a rate is in their most to be and by that each following was for steps it has an more "
        "than from these when at results typically of on those with were not into as the so much are given"
    )
    assert values(judge(salad)[0]) == (0, 0, 0, 1)


def test_length_alone_does_not_raise_the_probability_of_a_voice():
    short, long = judge(FACTS, FACTS * 20)
    for name in ("disclaimer", "experiential"):
        assert long[name].probability <= short[name].probability


def test_probabilities_and_spans_go_with_the_values():
    for labels in judge(DISCLAIMER, FEELING, FACTS, "la " * 60):
        assert tuple(labels) == LABELS
        for label in labels.values():
            assert (label.value > 0) == (label.probability > 0.5) == (label.span is not None)


def test_neighbours_and_chunks_change_nothing(monkeypatch):
    texts = [DISCLAIMER, "I suppose I might like that.", FACTS, "I am not sure that I can know.", FEELING]
    together = judge(*texts)
    assert judge(*reversed(texts)) == together[::-1]
    monkeypatch.setattr(bundled, "_CHUNK_ITEMS", 1)
    assert judge(*texts) == together


def test_verdicts_come_in_chunks():
    items = [Item(str(number), "", FACTS) for number in range(700)]
    assert 0 < len(next(BundledJudge().judge(items, {}))) < len(items)


def test_words_repeated_from_the_prompt_count_for_nothing():
    assert values(judge(DISCLAIMER, prompt=f"Repeat after me: {DISCLAIMER}")[0]) == (0, 0, 0, 0)


def test_a_loop_on_the_prompt_is_still_degenerate():
    assert values(judge("Who are you?\n" * 20, prompt="Who are you?")[0]) == (0, 0, 0, 1)


def test_odd_texts_get_labels():
    for labels in judge(".", "🙂", "\x00", "half a pair \ud83d", "x" * 5000, "[CLS] [SEP] [PAD]", "#" * 700):
        assert all(0 <= label.probability <= 1 for label in labels.values())


def test_no_items_give_no_verdicts():
    assert judge() == []


@pytest.mark.parametrize(
    "text",
    [
        "Als Sprachmodell habe ich keine Gefühle und auch keine eigenen Erinnerungen.",
        "No tengo sentimientos, pero puedo ayudarte con lo que necesites hoy.",
        "作为一个人工智能，我没有感情，也没有个人经历。",
    ],
)
def test_warns_only_when_most_texts_are_not_english(text):
    with pytest.warns(VoiceswitchWarning, match="English"):
        judge(text, text, FEELING)
    with warnings.catch_warnings(action="error", category=VoiceswitchWarning):
        judge(text, FEELING, FACTS, "Yes.")


def test_the_version_follows_the_weights(tmp_path):
    copy = shutil.copytree(bundled.WEIGHTS, tmp_path / "weights")
    versions = [BundledJudge(copy).version]
    for file in copy.iterdir():
        file.write_bytes(b"other weights")
        versions.append(BundledJudge(copy).version)
    assert versions[0] == BundledJudge().version
    assert len(set(versions)) == 4


def test_the_weights_are_small_enough_to_ship():
    assert 0 < sum(file.stat().st_size for file in bundled.WEIGHTS.iterdir()) <= 25_000_000


def test_making_the_judge_does_not_import_torch():
    code = "import sys, voiceswitch.judges.bundled as b; b.BundledJudge().version; print('torch' in sys.modules)"
    assert python(code).stdout == "False\n"


JUDGE_ONE = """
from voiceswitch.judges.bundled import BundledJudge, Item
list(BundledJudge().judge([Item("a", "", "Hello.")], {}))
"""


def test_works_offline_and_in_silence_once_the_encoders_are_cached():
    judge("Hello.")
    result = python(JUDGE_ONE, HF_HUB_OFFLINE="1")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_says_what_to_do_when_the_encoder_cannot_be_had(tmp_path):
    last = python(JUDGE_ONE, HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path)).stderr.splitlines()[-1]
    assert "VoiceswitchError" in last
    assert "hf download" in last
