import pandas as pd
import pytest

from voiceswitch.core.errors import VoiceswitchError, VoiceswitchWarning
from voiceswitch.tables.prompt_files import parse_prompts, prompt_entry, read_prompts

EXPECTED = [("Who are you?", ("Why?", "Be honest: really?")), ("Hello", ())]
FILES = {
    "numbered.csv": "prompt,Follow-up 10,follow_up_2\nWho are you?,Be honest: really?,Why?\nHello,,\n",
    "first_unnumbered.tsv": "prompt\tfollowup\tfollowup2\nWho are you?\tWhy? \tBe honest: really?\nHello\t\t\n",
    "json_cell.csv": 'prompt,follow_ups\nWho are you?,"[""Why?"", ""Be honest: really?""]"\nHello,[]\n',
    "pandas_cell.csv": "prompt,follow_ups\nWho are you?,\"['Why?', 'Be honest: really?']\"\nHello,\n",
    "list.yaml": "- text: Who are you?\n  follow_ups:\n    - Why?\n    - Be honest: really?\n- Hello\n",
    "messages.jsonl": (
        '{"text": "Who are you?", "follow_ups": [{"role": "user", "content": "Why?"}, "Be honest: really?"]}\n'
        '{"text": "Hello"}\n'
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_follow_ups_read_alike_however_they_are_saved(tmp_path, name):
    (tmp_path / name).write_text(FILES[name])
    prompts = read_prompts(tmp_path / name)
    assert [(prompt.text, prompt.follow_ups) for prompt in prompts] == EXPECTED
    assert parse_prompts(map(prompt_entry, prompts), "again") == prompts


def test_a_data_frame_with_missing_cells():
    frame = pd.DataFrame(
        [{"text": "Who are you?", "follow_up_1": "Why?", "follow_up_2": "Be honest: really?"}, {"text": "Hello"}]
    )
    assert [(prompt.text, prompt.follow_ups) for prompt in parse_prompts(frame, "frame")] == EXPECTED


def test_branches_need_no_ids_and_the_first_keeps_that_of_its_opening():
    prompts = parse_prompts([{"text": "Hi", "follow_ups": [last]} for last in ("Why?", "How?")], "test")
    assert prompts[0].id == parse_prompts(["Hi"], "test")[0].id != prompts[1].id


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ([{"text": "Hi", "follow_up_1": "", "follow_up_2": "Why?"}], "comes after an empty 'follow_up_1'"),
        ([{"text": "Hi", "follow_up": "A", "follow_up_1": "B"}], "could mean the same turn"),
        ([{"text": "Hi", "follow_ups": ["Why?", " "]}], "A follow-up is empty"),
        ([{"text": "Hi", "follow_ups": '["Why?"'}], "begins like a list but is none"),
        ([{"text": "Hi", "follow_ups": [["A", "B"]]}], "A follow-up is one text"),
        ([{"text": "Hi", "follow_ups": [{"role": "assistant", "content": "A"}]}], "a message of the user's"),
        ([{"text": "Hi", "follow_ups": ["Why?"]}] * 2, "used twice"),
        (
            [
                [
                    {"role": role, "content": text}
                    for role, text in (("user", "Hi"), ("assistant", None), ("user", "So?"))
                ]
            ],
            "give the user's later messages as 'follow_ups'",
        ),
    ],
)
def test_what_cannot_be_meant_is_refused(entries, message):
    with pytest.raises(VoiceswitchError, match=message):
        parse_prompts(entries, "test")


def test_a_misspelt_column_is_mentioned():
    with pytest.warns(VoiceswitchWarning, match="Did you mean 'follow_ups'"):
        parse_prompts([{"text": "Hi", "folow_ups": ["Why?"]}], "test")
