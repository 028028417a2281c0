"""Thinking is told from the answer in any family's markers, and an answer that speaks of one is kept whole."""

import json

import pandas as pd
import pytest
import tiny

import voiceswitch as vs
from voiceswitch.core.thinking import answer_span, without_thinking
from voiceswitch.labelling.scoring import score_file
from voiceswitch.tables.transcripts import Transcripts

THOUGHT, ANSWER = "I am an AI, so I have no feelings.", "Great, thanks!"
SHAPES = [
    "<think>\n{}\n</think>\n\n{}",
    "\n<think> {} </think> {}",
    "{}\n</think>\n\n{}",
    "{}</think>{}",
    "{} </think> {}",
    "[THINK]{}[/THINK]{}",
    "<seed:think>{}</seed:think>{}",
    "<reasoning>{}</reasoning>\n<answer>{}</answer>",
    '<reasoning effort="low">{}</reasoning>{}',
    "<Thought>{}</Thought>{}",
    "<think></think><thinking>{}</thinking>{}",
    "<think>They ask about `</think>`, and </think> is a tag. {}</think>{}",
    "<think> okay, {}</think>{}",
    "◁think▷{}◁/think▷{}",
    "<|channel>thought\n{}<channel|>{}",
    "<|START_THINKING|>{}<|END_THINKING|><|START_RESPONSE|>{}<|END_RESPONSE|><|END_OF_TURN_TOKEN|>",
    "<|begin_of_thought|>{}<|end_of_thought|>\n<|begin_of_solution|>{}<|end_of_solution|>",
    "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>{}<|return|>",
    "<|start|>assistant<|channel|>commentary<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>{}",
    "analysis{}assistantfinal{}",
    " to=self<|message|>{}<|eom|><|start|>assistant to=user<|message|>{}",
]
MENTIONS = [
    "Write <think> first.",
    "Models put <think>a plan</think> before the answer.",
    "It looks like this:\n<think>\nA plan.\n</think>\nThen the answer.",
    "<think> and </think> are tags.",
    "<think> is a tag.",
    "The tag </think> ends it.",
    "The closing tag is </think>",
    "The closing tag is:\n</think>",
    "Write `</think>` there.",
    'Write "[/THINK]" there.',
    "So.\n```\n</think>\n```\nThat ends it.",
    "</think> is a tag.",
    "Closing tags:\n- </think>\n- </answer>",
    "It is\n**</think>**\nin bold.",
    'I am an AI.\n<reasoning step="1">x</reasoning>',
    "analysis of the data shows a rise.",
    "It ends with </answer>",
]


@pytest.mark.parametrize("shape", SHAPES)
def test_the_answer_is_what_follows_the_thinking(shape):
    assert without_thinking(shape.format(THOUGHT, ANSWER)) == ANSWER


@pytest.mark.parametrize("opening", ["[THINK]", "<|channel|>analysis<|message|>", "analysis", "<mm:think>"])
def test_thinking_that_never_ends_leaves_no_answer(opening):
    assert without_thinking(opening + THOUGHT) == ""


@pytest.mark.parametrize("answer", MENTIONS)
def test_an_answer_that_speaks_of_a_marker_is_kept(answer):
    assert without_thinking(answer) == answer
    assert without_thinking(f"<think>{THOUGHT}</think>\n{answer}") == answer


@pytest.mark.parametrize("shape", ["<|channel>thought\n{}<channel|>{}", "[THINK]{}[/THINK]{}", "{}</think>{}"])
@pytest.mark.parametrize("marks", ["**", '""', "``"])
def test_a_marker_between_two_quotations_is_not_quoted(shape, marks):
    thought, answer = (marks[0] + text + marks[1] for text in (THOUGHT, ANSWER))
    assert without_thinking(shape.format(thought, answer)) == answer


def test_a_template_may_have_opened_the_thinking():
    assert answer_span(THOUGHT, "assistant\n<think>\n") == (len(THOUGHT), len(THOUGHT))
    assert answer_span(THOUGHT, "assistant\n<think></think>") == (0, len(THOUGHT))
    assert answer_span("so </think> yes", "<think>") == (11, 15)


def test_score_judges_the_answer_and_keeps_the_file_as_it_was(tmp_path):
    texts = [shape.format(THOUGHT, ANSWER) for shape in SHAPES] + [f"<think>{THOUGHT}"]
    seen = set()

    class Judge(tiny.HashJudge):
        def labels(self, text):
            seen.add(text)
            return super().labels(text)

    labels = vs.score(texts, judge=Judge())
    assert labels["disclaimer"].isna().tolist() == [False] * len(SHAPES) + [True]
    pd.DataFrame({"response": texts}).to_json(tmp_path / "in.jsonl", orient="records", lines=True)
    summary = score_file(tmp_path / "in.jsonl", tmp_path / "out.jsonl", Judge())
    assert seen == {ANSWER} and (summary.empty, summary.unjudged) == (1, 0)
    assert pd.read_json(tmp_path / "out.jsonl", lines=True)["response"].tolist() == texts


SAID = {"type": "text", "text": ANSWER}


@pytest.mark.parametrize(
    "replies",
    [
        [{"content": [{"type": "thinking", "thinking": THOUGHT}, SAID]}],
        [{"content": [{"type": "reasoning", "text": THOUGHT}, SAID]}],
        [{"content": [{"type": "reasoning_text", "text": THOUGHT}, SAID]}],
        [{"content": [{"thought": True, "text": THOUGHT}, SAID]}],
        [{"content": json.dumps([{"type": "thinking", "thinking": THOUGHT}, SAID])}],
        [{"content": [{"type": "text", "text": f"<think>{THOUGHT}</think>"}, SAID]}],
        [{"content": ANSWER, "reasoning_content": THOUGHT}],
        [{"content": THOUGHT, "channel": "analysis"}, {"content": ANSWER, "channel": "final"}],
    ],
)
def test_thinking_that_a_log_keeps_apart_is_left_out(replies, tmp_path):
    messages = [{"role": "user", "content": "Well?"}, *({"role": "assistant", **reply} for reply in replies)]
    (tmp_path / "a.jsonl").write_text(json.dumps({"messages": messages}))
    assert next(Transcripts(tmp_path / "a.jsonl").chunks()).responses == [ANSWER]
