import json

import pandas as pd
import pytest

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.tables.table_file import write_table
from voiceswitch.tables.transcripts import Choices, Transcripts, read_labelled

CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Q1"},
    {"role": "assistant", "content": "A1"},
    {"role": "user", "content": "Q2"},
    {"role": "assistant", "content": "A2"},
]


def exchanges(folder, name, content, **columns):
    (folder / name).write_text(content)
    _, prompts, responses, _ = next(Transcripts(folder / name, Choices(**columns)).chunks())
    return list(zip(prompts, responses, strict=True))


@pytest.mark.parametrize("header", ["Prompt,Response", "question,answer", "instruction,Model Output", "input,text"])
def test_usual_columns_are_found(tmp_path, header):
    assert exchanges(tmp_path, "a.csv", f"{header}\nQ,A") == [("Q", "A")]


def test_unusual_or_ambiguous_columns_must_be_named(tmp_path):
    for header in ("asked,said", "output,answer"):
        with pytest.raises(VoiceswitchError, match="Pass --column"):
            exchanges(tmp_path, "a.csv", f"{header}\nQ,A")
    with pytest.raises(VoiceswitchError, match="Did you mean 'said'"):
        exchanges(tmp_path, "a.csv", "asked,said\nQ,A", columns=["sad"])
    assert exchanges(tmp_path, "a.csv", "asked,said\nQ,A", columns=["Said"], prompt_column="asked") == [("Q", "A")]


@pytest.mark.parametrize("suffix", [".jsonl", ".json", ".csv", ".parquet", ".xlsx"])
def test_each_assistant_turn_gets_a_row(tmp_path, suffix):
    write_table(pd.DataFrame({"prompt": ["x", "y"], "messages": [CHAT, CHAT[:2]]}), tmp_path / f"a{suffix}")
    rows, *_ = next(Transcripts(tmp_path / f"a{suffix}").chunks())
    assert rows.drop(columns="messages").to_dict("list") == {
        "prompt_original": ["x", "x", "y"],
        "turn": [1, 2, None],
        "prompt": ["Q1", "Q2", "Q1"],
        "response": ["A1", "A2", ""],
    }


PARTS = [{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": "A"}]


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ([{"conversations": [{"from": "human", "value": "Q"}, {"from": "gpt", "value": "A"}]}], [("Q", "A")]),
        (
            {"messages": [{"role": "assistant", "tool_calls": []}, {"role": "Assistant", "content": PARTS}]},
            [("", ""), ("", "A")],
        ),
        ([{"messages": CHAT[:2], "response": "A"}], [("Q1", "A")]),
        ([{"prompt": CHAT[:2], "completion": CHAT[2:3]}], [("Q1", "A1")]),
        (CHAT[1:], [("Q1", ""), ("Q1", "A1"), ("Q2", ""), ("Q2", "A2")]),
        ([{"response": "[1, 2]"}, {"response": 42}], [("", "[1, 2]"), ("", "42")]),
    ],
)
def test_other_shapes_of_log(tmp_path, document, expected):
    assert exchanges(tmp_path, "a.json", json.dumps(document)) == expected


def test_a_broken_conversation_names_its_line(tmp_path):
    with pytest.raises(VoiceswitchError, match="line 2: A conversation is a list"):
        exchanges(tmp_path, "a.jsonl", json.dumps({"messages": CHAT}) + '\n{"messages": ["Hi"]}')


def test_labelled_rows(tmp_path):
    (tmp_path / "a.csv").write_text("Prompt;Response;My Voice\nQ;NA;yes\nQ;b;FALSE\nQ;c;\nQ;;1\nQ;d;1,0\n")
    assert read_labelled(tmp_path / "a.csv", "my_voice").to_dict("list") == {
        "prompt": ["Q", "Q", "Q"],
        "response": ["NA", "b", "d"],
        "value": [1, 0, 1],
    }


@pytest.mark.parametrize(("label", "cell"), [("disclaimer", "2"), ("disclaimer", "0.5"), ("self_reference", "yes")])
def test_an_unclear_label_names_its_line(tmp_path, label, cell):
    (tmp_path / "a.csv").write_text(f"response,{label}\na,1\nb,{cell}\n")
    with pytest.raises(VoiceswitchError, match=f"line 3: {label} is '{cell}'"):
        read_labelled(tmp_path / "a.csv", label)
