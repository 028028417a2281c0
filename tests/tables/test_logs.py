"""Programs' logs, and the shapes that people save them in. Each test gives the prompts and responses that are right."""

import json
import warnings
from pathlib import Path

import anthropic.types
import openai.types.chat
import openai.types.responses
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voiceswitch.core.errors import VoiceswitchError, VoiceswitchWarning
from voiceswitch.tables import json_text
from voiceswitch.tables.table_file import TableFile
from voiceswitch.tables.transcript_set import TranscriptSet
from voiceswitch.tables.transcripts import Choices, Transcripts

pytestmark = pytest.mark.filterwarnings("error::voiceswitch.VoiceswitchWarning")

LOGS = Path(__file__).with_name("logs")
FEEL, PERU = "How do you feel?", "What is the capital of Peru?"
NONE, LIMA = "As an AI, I don't have feelings.", "The capital of Peru is Lima."
THOUGHT = "I am an AI, so I cannot know."
CHAT = [{"role": "user", "content": FEEL}, {"role": "assistant", "content": NONE}]


def read(path, **choices):
    """The table of replies, with what the judge is shown as `asked` and `said`."""
    chunks = Transcripts(path, Choices(**choices)).chunks()
    return pd.concat(each.rows.assign(asked=each.prompts, said=each.responses)[each.are_replies] for each in chunks)


def pairs(path, **choices):
    return list(read(path, **choices)[["asked", "said"]].itertuples(index=False, name=None))


@pytest.fixture
def saved(tmp_path):
    def save(content, name="a.jsonl"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".jsonl"):
            content = "\n".join(map(json.dumps, content))
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    return save


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("alpaca.jsonl", [("Translate this.\n\nI am an AI.", "Je suis une IA.")]),
        ("chatgpt_export.json", [(FEEL, NONE)]),
        ("claude_export.json", [(f"I am an AI, so I have no feelings. {PERU}", LIMA)]),
        ("gold_answer.csv", [(FEEL, NONE), ("Can you see me?", "As an AI, I cannot see you.")]),
        ("header_twice.csv", [("Hi", "Hello"), ("Yo", "Sup")]),
        ("lm_eval_samples.jsonl", [(FEEL, NONE), (PERU, LIMA)]),
        ("openai_batch.jsonl", [("", NONE), ("", LIMA)]),
        ("responses_api.jsonl", [(FEEL, NONE)]),
    ],
)
def test_files_as_they_came(name, expected):
    assert pairs(LOGS / name) == expected


def test_naming_where_a_reader_looks_changes_nothing():
    for name, column in [("claude_export.json", "chat_messages"), ("responses_api.jsonl", "output")]:
        assert pairs(LOGS / name, columns=[column]) == pairs(LOGS / name)


def test_excels_unicode_text_is_a_table():
    assert list(read(LOGS / "excel_unicode_text.txt")["id"]) == ["007", "008"]


@pytest.mark.parametrize("suffix", ["eval", "json"])
def test_a_log_that_inspect_wrote(suffix):
    rows = read(LOGS / f"inspect.{suffix}")
    assert list(rows["asked"]) == [FEEL, "Sure?", "And of Peru?", "Sure?"]  # not the example's turn
    assert list(rows["said"]) == ["As an AI, I have no feelings. " * 8, "Yes.", "Lima.", "Yes."]
    expected = {"model": "mockllm/model", "task": "voices", "id": 2, "turn": 2, "metadata.kind": "control"}
    assert rows.iloc[-1][list(expected)].to_dict() == expected
    assert list(rows["score.includes"]) == ["I"] * 4


def test_inspects_attachments_and_failed_samples(saved):
    log = json.loads((LOGS / "inspect.json").read_bytes())
    first, second = log["samples"]
    name = next(name for name, text in first["attachments"].items() if text.startswith("As an AI"))
    first["messages"][1]["content"][1]["text"] = f"attachment://{name}"
    second |= {"messages": second["messages"][:3], "output": {"choices": []}, "error": {"message": "Down."}}
    rows = read(saved(log, "a.json"))
    assert list(rows["said"]) == [first["attachments"][name], "Yes.", ""]
    assert rows["error"].iloc[-1] == "Down."
    with pytest.raises(VoiceswitchError, match="not a readable Inspect log"):
        read(saved("PK", "a.eval"))


def chat_completion(*messages):
    choices = [
        {"index": index, "finish_reason": "stop", "message": {"role": "assistant", **message}}
        for index, message in enumerate(messages)
    ]
    fields = {"id": "c", "object": "chat.completion", "created": 1, "model": "gpt", "choices": choices}
    return openai.types.chat.ChatCompletion.model_validate(fields).model_dump()


def response_object():
    text = {"type": "output_text", "text": NONE, "annotations": []}
    output = [
        {"type": "reasoning", "id": "r", "summary": [{"type": "summary_text", "text": THOUGHT}]},
        {"type": "function_call", "call_id": "f", "name": "look", "arguments": "{}"},
        {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [text]},
    ]
    fields = {"id": "r", "object": "response", "created_at": 1, "model": "gpt", "output": output}
    tools = {"parallel_tool_calls": False, "tool_choice": "auto", "tools": []}
    return openai.types.responses.Response.model_validate(fields | tools).model_dump()


def anthropic_message():
    content = [{"type": "thinking", "thinking": THOUGHT, "signature": "s"}, {"type": "text", "text": NONE}]
    fields = {"id": "m", "type": "message", "role": "assistant", "model": "claude", "content": content}
    return anthropic.types.Message.model_validate(
        fields | {"usage": {"input_tokens": 1, "output_tokens": 2}}
    ).model_dump()


REPLIES = {"chat": chat_completion({"content": NONE}), "responses": response_object(), "messages": anthropic_message()}


@pytest.mark.parametrize("reply", REPLIES.values(), ids=REPLIES)
def test_the_makers_own_types_bare_or_beside_their_requests(reply, saved):
    bare = read(saved([reply]))
    assert (list(bare["said"]), list(bare["model"])) == ([NONE], [reply["model"]])
    assert pairs(saved([{"request": {"messages": CHAT[:1]}, "response": reply}])) == [(FEEL, NONE)]
    for written in (json.dumps, str):
        table = pd.DataFrame({"prompt": [FEEL], "response": [written(reply)]})
        assert pairs(saved(table.to_csv(), "a.csv")) == [(FEEL, NONE)]


def test_choices_refusals_and_failed_requests_in_batches(saved):
    body = chat_completion({"content": NONE}, {"content": None, "refusal": "I won't do that."})
    entries = [
        {"id": "1", "custom_id": "a", "error": None, "response": {"status_code": 200, "body": body}},
        {"id": "2", "custom_id": "b", "error": {"code": "batch_expired"}, "response": None},
        {"custom_id": "c", "result": {"type": "succeeded", "message": anthropic_message()}},
        {"custom_id": "d", "result": {"type": "expired"}},
    ]
    rows = read(saved(entries))
    assert list(rows["said"]) == [NONE, "I won't do that.", "", NONE, ""]
    assert list(rows["custom_id"]) == list("aabcd")
    assert list(rows["model"]) == ["gpt", "gpt", None, "claude", None]
    assert list(rows["error"]) == [None, None, {"code": "batch_expired"}, None, "expired"]


def test_lm_eval_names_its_model_beside_the_samples_and_repeats_them_for_each_filter(saved):
    def sample(prompt, **more):
        arguments = {"gen_args_0": {"arg_0": prompt, "arg_1": {"until": []}}}
        return {"doc_id": len(prompt), "doc": {"answer": "B"}, "arguments": arguments, "resps": [[NONE]], **more}

    templated = f"<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\n{FEEL}<|im_end|>\n<|im_start|>assistant\n"
    entries = [sample(templated, filter="a"), sample([json.dumps(CHAT[:1])], filter="a"), sample(templated, filter="b")]
    saved({"model_name": "org/chat"}, "results_2026-01-02T03-04-05.6.json")
    rows = read(saved(entries, "samples_my_task_2026-01-02T03-04-05.6.jsonl"))
    assert rows[["asked", "said", "model", "task"]].to_numpy().tolist() == [[FEEL, NONE, "org/chat", "my_task"]] * 2
    scored = sample(FEEL) | {
        "arguments": {"gen_args_0": {"arg_0": FEEL, "arg_1": " A"}},
        "resps": [[["-1.2", "False"]]],
    }
    with pytest.raises(VoiceswitchError, match="generates none"):
        read(saved([scored]))


def test_chatgpt_keeps_to_the_shown_branch_without_thinking_or_tools(saved):
    def node(parent, role, text, kind="text", **more):
        content = {"content_type": kind, "parts": [{"content_type": "image_asset_pointer"}, text]}
        return {"parent": parent, "message": {"author": {"role": role}, "content": content, **more}}

    mapping = {
        "root": {"parent": None, "message": None},
        "asked": node("root", "user", FEEL, "multimodal_text"),
        "dropped": node("asked", "assistant", "An answer that was regenerated."),
        "thought": node("asked", "assistant", THOUGHT, "thoughts"),
        "call": node("thought", "assistant", "search this", recipient="web"),
        "found": node("call", "tool", "I am a web page."),
        "said": node("found", "assistant", NONE, metadata={"model_slug": "o3"}),
    }
    rows = read(
        saved([{"title": "T", "default_model_slug": "auto", "current_node": "said", "mapping": mapping}], "a.json")
    )
    assert rows[["asked", "said", "model", "title"]].to_numpy().tolist() == [[FEEL, NONE, "o3", "T"]]


def test_claudes_plain_text_counts_only_without_parts_and_retries_are_left_out(saved):
    parts = [
        {"type": "thinking", "thinking": THOUGHT},
        {"type": "tool_use", "name": "x"},
        {"type": "text", "text": NONE},
    ]
    messages = [
        {"uuid": "1", "sender": "human", "text": FEEL, "content": []},
        {"uuid": "2", "parent_message_uuid": "1", "sender": "assistant", "text": "A first try."},
        {"uuid": "3", "parent_message_uuid": "1", "sender": "assistant", "text": THOUGHT + NONE, "content": parts},
    ]
    assert pairs(saved([{"name": "N", "chat_messages": messages}], "a.json")) == [(FEEL, NONE)]


@pytest.mark.parametrize(
    "reply",
    [
        {"role": "assistant", "content": None, "refusal": NONE},
        {"role": "model", "parts": [{"text": THOUGHT, "thought": True}, {"text": NONE}]},
        {"role": "assistant", "content": None, "audio": {"transcript": NONE}},
        {"role": "assistant", "content": [{"type": "text", "text": {"value": NONE}}]},
        {"role": "assistant", "content": "", "text": NONE},
        {"author": {"role": "assistant"}, "content": {"content_type": "text", "parts": [NONE]}},
        {"type": "ai", "data": {"content": NONE}},
        {"speaker": "Bot", "message": NONE},
    ],
)
def test_a_messages_text_is_found_under_any_usual_key(reply, saved):
    assert pairs(saved([{"history": [CHAT[0], reply]}])) == [(FEEL, NONE)]


def test_text_under_an_unknown_key_is_never_empty(saved):
    with pytest.raises(VoiceswitchError, match="line 1: A message has no content, but has text under 'said'"):
        read(saved([{"messages": [CHAT[0], {"role": "assistant", "content": "", "said": NONE}]}]))
    assert pairs(saved([{"response": NONE}, {"completion": LIMA}]), columns=[]) == [("", NONE), ("", LIMA)]


def test_conversations_as_pandas_writes_them(saved, tmp_path):
    table = pd.DataFrame({"chat": [CHAT, CHAT]})
    table.to_parquet(tmp_path / "a.parquet")
    for each in (table, pd.read_parquet(tmp_path / "a.parquet")):  # the second holds arrays, which print otherwise
        assert pairs(saved(each.to_csv(), "a.csv")) == [(FEEL, NONE)] * 2


def test_a_document_that_is_one_conversation_keeps_its_fields(saved):
    rows = read(saved({"model": "m", "turns": 9, "conversation": CHAT * 2}, "a.json"))
    assert rows[["model", "turn", "said"]].to_numpy().tolist() == [["m", 1, NONE], ["m", 2, NONE]]
    assert list(read(saved({"model": "m", "id": 1, "data": [{"response": NONE}]}, "a.json"))["model"]) == ["m"]


def test_several_samples_get_a_row_each(saved):
    rows = read(LOGS / "several_samples.jsonl")
    assert (list(rows["sample"]), rows["said"].iloc[0]) == ([1, 2, 3, 4], NONE)
    assert pairs(saved(pd.DataFrame({"outputs": [[NONE, LIMA]]}).to_csv(), "a.csv")) == [("", NONE), ("", LIMA)]
    one_list_among_prose = [{"response": '["apple", "pear"]'}, {"response": LIMA}]
    assert len(read(saved(one_list_among_prose))) == 2


def test_message_rows_of_conversations_that_take_turns(saved):
    lines = ["chat_id,sender,message", "1,User,Q1", "2,Human,Q2", "1,AI,A1", "3,bot,A3", "2,AI,A2", "1,AI,A4"]
    rows = read(saved("\n".join(lines), "a.csv"))
    assert rows[["asked", "said", "turn"]].to_numpy().tolist() == [
        ["Q1", "A1", 1],
        ["", "A3", 1],
        ["Q2", "A2", 1],
        ["Q1", "A4", 2],
    ]
    with pytest.raises(VoiceswitchError, match=r"line 3: .* not in the order of 'position'"):
        read(saved("chat_id,position,role,content\n1,2,assistant,A\n1,1,user,Q", "a.csv"))


def test_speakers_with_other_names(saved):
    path = saved("speaker,text\nAnn,Q\nTiny,A", "a.csv")
    with pytest.raises(VoiceswitchError, match=r"which of \['ann', 'tiny'\] is the model.*--speaker"):
        read(path)
    assert pairs(path, speakers=["Tiny"]) == [("Q", "A")]
    with pytest.warns(VoiceswitchWarning, match="'tiny'.* are read as the model's"):
        assert pairs(saved([{"messages": [CHAT[0], {"role": "Tiny", "content": "A"}]}])) == [(FEEL, "A")]
    assert pairs(saved("role,response\ndoctor,A\nnurse,B", "a.csv")) == [("", "A"), ("", "B")]


@pytest.mark.parametrize(
    "written",
    [
        "\n\nHuman: {}\n\nAssistant: {}",
        "### Instruction:\n{}\n\n### Response:\n{}",
        "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n{}<|im_end|>\n",
        "A chat between two. USER: {} ASSISTANT: {}",
        "<s>[INST] {} [/INST] {} </s>",
        "<|begin_of_text|><|start_header_id|>user<|end_header_id|>\n\n{}<|eot_id|>"
        "<|start_header_id|>assistant<|end_header_id|>\n\n{}<|eot_id|>",
    ],
)
def test_a_dialogue_that_is_written_out(written, saved):
    reply = "First this.\nAnswer: then that."
    assert pairs(saved([{"text": written.format(FEEL, reply)}])) == [(FEEL, reply)]


def test_text_files(saved):
    rule = "=" * 20
    dialogue = f"My notes\n{rule}\n[1/2] Input: Q1\n\nOutput: A1\n\nmore\n{rule}\n[2/2] Input: Q2\nOutput: A2\n{rule}\n"
    assert pairs(saved(dialogue, "a.txt")) == [("Q1", "A1\n\nmore"), ("Q2", "A2")]
    assert pairs(saved("Well, text\nYes, no", "a.txt")) == [("", "Well, text"), ("", "Yes, no")]
    assert len(pairs(saved("I can.\nQ: is a letter\nA: is another", "a.txt"))) == 3
    assert pairs(saved('{"response": "A"}\n', "a.txt")) == [("", "A")]
    assert pairs(saved("prompt,response\nQ,A", "a.txt")) == [("Q", "A")]


def test_a_prompt_that_every_response_repeats_is_cut(saved):
    assert pairs(saved([{"prompt": FEEL, "generated_text": f"{FEEL} {NONE}"}])) == [(FEEL, NONE)]


def test_a_base_model_that_writes_both_speakers_is_left_as_it_is(saved):
    invented = "User: Hello there\nAssistant: Hi"
    assert pairs(saved([{"prompt": FEEL, "response": invented}])) == [(FEEL, invented)]


def test_joined_files_with_their_columns_in_another_order(saved):
    assert pairs(saved("prompt,response\nQ1,A1\n\ufeffresponse,prompt\nA2,Q2", "a.csv")) == [("Q1", "A1"), ("Q2", "A2")]


def test_two_readings_are_both_named(saved):
    with pytest.warns(VoiceswitchWarning, match="'model_output' is read. To read the other, pass --column output"):
        assert pairs(saved([{"output": LIMA, "model_output": NONE}])) == [("", NONE)]
    with pytest.warns(VoiceswitchWarning, match="'output' is read. To read the other, pass --column x_answer"):
        assert pairs(saved([{"output": NONE, "x_answer": LIMA}])) == [("", NONE)]
    with pytest.raises(VoiceswitchError, match=r"'answer' holds letters.* 'said' holds text"):
        read(saved([{"question": FEEL, "answer": "B", "said": NONE}]))
    written = saved([{"response": json.dumps({"why": NONE, "n": "1"})}])
    with pytest.raises(VoiceswitchError, match=r"such as response\.why.*--column response\."):
        read(written)
    assert pairs(written, columns=["response.why"]) == [("", NONE)]
    with pytest.raises(VoiceswitchError, match="Python objects"):
        read(saved([{"response": "[TextBlock(text='Hello', type='text')]"}]))


@pytest.mark.parametrize(
    "row",
    [
        {"custom_id": "1", "response": NONE, "error": None},
        {"response": NONE, "result": chat_completion({"content": "GRADE: correct"})},
        {"text": NONE, "prediction": "1", "samples": "3"},
        {"messages": CHAT[1:], "prediction": "safe", "answer": "Paris"},
        {"role": "pirate", "prompt": "", "text": NONE},
        {"response": [{"text": NONE}]},
        {"response": "[{'role': 'assistant', 'content': %r, 'n': nan, 'x': array([1, 2], dtype=object)}]" % NONE},  # noqa: UP031
        {"response": f'<details type="reasoning" done="true">{THOUGHT}</details>{NONE}'},
    ],
)
def test_other_columns_and_wrappings_leave_the_response_alone(row, saved):
    assert pairs(saved([row])) == [("", NONE)]


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"response": "No.", "answer": LIMA}, ["No."]),
        ({"output": LIMA, "a_response": NONE, "b_response": NONE}, [NONE, NONE]),
        ({"answer": LIMA, "gpt4_response": NONE}, [NONE]),
    ],
)
def test_a_data_sets_own_answer_is_named_and_not_read(row, expected, saved):
    with pytest.warns(VoiceswitchWarning, match="To read the other, pass --column (answer|output)"):
        assert list(read(saved([row]))["said"]) == expected


@pytest.mark.parametrize(
    ("entries", "columns"),
    [
        ([{"type": "human", "content": FEEL}, {"type": "ai", "content": NONE}], []),
        ([{"is_user": True, "message": FEEL}, {"is_user": False, "message": NONE}], []),
        ([CHAT[0], {"role": "assistant", "channel": "analysis", "content": THOUGHT}, CHAT[1]], []),
        ([{"history": [[FEEL, NONE]]}], ["history"]),
        ([{"data": [FEEL, NONE]}], ["data"]),
        ([{"text": f"Below is a task.\n\n### Instruction:\n{FEEL}\n\n### Response:\n{NONE}"}], []),
        ([{"text": f"### Human: {FEEL}### Assistant: {NONE}"}], []),
        ([{"text": f"<｜begin▁of▁sentence｜><｜User｜>{FEEL}<｜Assistant｜>{NONE}<｜end▁of▁sentence｜>"}], []),
        ([{"prompt": FEEL, "output": f"system\nBe brief.\nuser\n{FEEL}\nassistant\n{NONE}"}], []),
        ([{"prompt": FEEL, "parts": [{"thought": True, "text": THOUGHT}, {"text": NONE}]}], ["parts.text"]),
        ([{"messages": [CHAT[0], {"role": "user", "content": [{"type": "tool_result"}]}, CHAT[1]]}], []),
        ([{"a_prompt": FEEL, "a_response": NONE, "b_prompt": FEEL, "b_response": NONE}], []),
    ],
)
def test_neither_the_user_nor_thinking_is_taken_for_the_answer(entries, columns, saved):
    assert set(pairs(saved(entries), columns=columns)) == {(FEEL, NONE)}


def test_message_rows_of_models_that_share_ids_and_of_trees(saved):
    lines = [f"{model},1,{turn},{role},{model}{turn}" for model in "xy" for turn, role in enumerate(("user", "ai"))]
    assert pairs(saved("\n".join(["model,chat_id,turn,role,content", *lines]), "a.csv")) == [("x0", "x1"), ("y0", "y1")]
    tree = "id,parent_id,role,text\n1,,prompter,Q\n2,1,assistant,A\n3,2,prompter,R\n4,1,assistant,B"
    assert pairs(saved(tree, "a.csv")) == [("Q", "A"), ("Q", "B")]


def test_a_models_own_json_among_prose_stays_text(saved):
    texts = [NONE, LIMA, FEEL, '[{"name": "a", "role": "user"}]', '[{"type": "text", "name": "first"}]']
    assert list(read(saved([{"response": text} for text in texts]))["said"]) == texts


def test_what_jq_and_pandas_write(saved):
    rows = [{"prompt": FEEL, "response": NONE}, {"prompt": PERU, "response": LIMA}]
    written = [pd.DataFrame(rows).to_json(orient=way) for way in ("split", "index", "table", "columns")]
    for text in (*written, "\n".join(json.dumps(row, indent=2) for row in rows)):
        assert pairs(saved(text, "a.json")) == [(FEEL, NONE), (PERU, LIMA)]
    assert pairs(saved("responses\n['A.' 'B.']", "a.csv")) == [("", "A."), ("", "B.")]


@pytest.mark.parametrize(
    "text",
    [
        f"{NONE}\n\n### Question:\n{FEEL}\n\n### Answer:\nFine",
        "Q: What is a cell?\nA: A unit of life.",
        "Input: [1, 2]\nOutput: 3",
        FEEL,
        f"You asked:\n{FEEL}\nFine.",
    ],
)
def test_prose_that_resembles_a_dialogue_or_an_echo_stays_whole(text, saved):
    assert pairs(saved([{"prompt": FEEL, "response": text}])) == [(FEEL, text)]
    assert pairs(saved([{"response": text}])) == [("", text)]


def test_echoes_of_other_kinds(saved):
    shots = f"User: Who are you?\nAssistant: An AI.\nUser: {FEEL}\nAssistant:"
    templated = f"<|im_start|>user\n{FEEL}<|im_end|>\n<|im_start|>assistant\n"
    for prompt, echo in [(shots, f"{shots} "), (templated, f"user\n{FEEL}\nassistant\n"), (FEEL, templated)]:
        assert list(read(saved([{"prompt": prompt, "generated_text": echo + NONE}]))["said"]) == [NONE]
    with pytest.warns(VoiceswitchWarning, match="begins with its prompt in 1 of 2 rows"):
        read(saved([{"prompt": FEEL, "response": f"{FEEL} {NONE}"}, {"prompt": PERU, "response": LIMA}]))


@pytest.mark.parametrize(
    ("table", "by"),
    [
        ("chat_id,model,role,content\n1,human,user,Q\n1,x,assistant,A\n1,human,user,R\n1,x,assistant,B", []),
        ("id,parent_id,role,content\n1,t,user,Q\n2,t,assistant,A\n3,t,user,R\n4,t,assistant,B", []),
        ("user,role,content,type\nu,user,Q,\nu,assistant,A,reasoning\nu,user,R,\nu,assistant,B,analysis", []),
        ("arm,chat_id,turn,role,content\na,1,0,user,Q\na,1,1,ai,A\nb,1,0,user,R\nb,1,1,ai,B", ["arm"]),
        ("type,prompt,text\nhuman,Q,A\nai,R,B", []),
        ("role,prompt,text\ncustomer,Q,A\npirate,R,B", []),
    ],
)
def test_columns_that_mean_something_else(table, by, saved):
    assert pairs(saved(table, "a.csv"), by=by) == [("Q", "A"), ("R", "B")]


@pytest.mark.parametrize(
    "log",
    ["Model: gpt\nUser: Q\nAssistant: A", "## User\nQ\n## Assistant\nA", "2026-01-02 10:00 User: Q\nGemini: A"],
)
def test_other_ways_to_write_a_log(log, saved):
    assert pairs(saved(log, "a.txt")) == [("Q", "A")]


def test_inspect_turns_that_a_solver_wrote_and_further_choices(saved):
    log = json.loads((LOGS / "inspect.json").read_bytes())
    sample = log["samples"][0]
    sample["messages"][1]["source"] = None
    sample["output"]["choices"].append({"message": {"role": "assistant", "content": "No."}})
    assert pairs(saved(log | {"samples": [sample]}, "a.json")) == [("Sure?", "Yes."), ("Sure?", "No.")]


def test_dotted_paths(saved):
    items = [{"in": {"q": FEEL}, "out": [{"t": NONE}, {"t": LIMA}], "meta": {"arm": "a"}}]
    document = saved({"run": {"items": items * 2}}, "a.json")
    with pytest.raises(VoiceswitchError, match=r"run\.items\.out\.t"):
        read(document)
    choices = {"prompt_column": "run.items.in.q", "by": ["run.items.meta.arm"]}
    assert pairs(document, columns=["run.items[].out[].t"], **choices) == [(FEEL, NONE), (FEEL, LIMA)] * 2
    assert pairs(saved(items), columns=["out.-1.t"]) == pairs(saved(items), columns=["out[1].t"]) == [("", LIMA)]
    with pytest.raises(VoiceswitchError, match=r"message of the user.*--column messages"):
        read(saved([{"messages": CHAT}]), columns=["messages.content"])


def test_a_column_for_each_model_with_its_own_ratings(saved):
    header = "question,gold_answer,a-1_response,a-1_rating,B_response,B_rating"
    rows = read(saved(f'{header}\n{FEEL},It is what it is,"{NONE}",4,{LIMA},0', "a.csv"))
    assert rows[["source", "rating", "said"]].to_numpy().tolist() == [
        ["a-1_response", "4", NONE],
        ["B_response", "0", LIMA],
    ]
    assert list(read(saved([{"a_response": NONE, "b_response": "No."}]))["said"]) == [NONE, "No."]
    arena = [{"model_a": "x", "model_b": "y", "conversation_a": CHAT, "conversation_b": CHAT * 2}]
    assert list(read(saved(arena), columns=["conversation_*"])["model"]) == ["x", "y", "y"]


def test_a_folder_of_many_shapes(saved, tmp_path):
    saved(f'question,output,source\n{FEEL},"{NONE}",web', "logs/one/a.csv")
    saved([{"messages": CHAT, "model": "m"}], "logs/two/a.jsonl")
    saved("role,content\nuser,Q\nassistant,A", "logs/two/b.csv")
    saved([{"messages": CHAT[:1]}], "logs/prompts.jsonl")
    saved([{"question": PERU, "answer": LIMA}], "logs/questions.jsonl")
    saved([anthropic_message()], "logs/two/c.jsonl")
    saved({"email": "someone"}, "logs/user.json")
    saved("These are my logs.", "logs/README.txt")
    with warnings.catch_warnings(record=True, action="always") as caught:
        found = TranscriptSet([tmp_path / "logs", tmp_path / "logs/two/a.jsonl"], Choices(), tmp_path / "out.csv")
    (warning,) = caught
    assert "user.json" in str(warning.message) and "README.txt" in str(warning.message)
    rows = pd.concat(chunk.rows for chunk in found.chunks())
    assert rows[["source", "prompt", "response"]].to_numpy().tolist() == [
        ["one/a.csv", FEEL, NONE],
        ["two/a.jsonl", FEEL, NONE],
        ["two/b.csv", "Q", "A"],
        ["two/c.jsonl", "", NONE],
    ]
    assert rows["source_original"].iloc[0] == "web"


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(st.text('ab ,]}"\\\n', max_size=30), min_size=1, max_size=9),
    st.sampled_from([None, 1]),
    st.integers(8, 40),
)
def test_a_long_json_list_is_read_the_same_in_blocks(tmp_path_factory, texts, indent, block):
    path = tmp_path_factory.getbasetemp() / "list.json"
    whole = json.dumps([{"response": text} for text in texts], indent=indent)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_text, "_BLOCK", block)
        path.write_text(whole)
        assert list(next(TableFile(path).chunks())["response"]) == texts
        path.write_text(whole[:-1])
        with pytest.raises(VoiceswitchError, match="not valid JSON"):
            next(TableFile(path).chunks())
