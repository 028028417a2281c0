import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from voiceswitch.core.errors import VoiceswitchError, VoiceswitchWarning
from voiceswitch.core.prompt import Message, Prompt
from voiceswitch.study.settings import Study
from voiceswitch.tables.prompt_files import parse_prompts, prompt_entry, read_prompts

CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Who are you?"}]


def read(folder, name, content):
    (folder / name).write_bytes(content.encode())
    return read_prompts(folder / name)


def test_the_papers_shape(tmp_path):
    content = """prompts:
      - {id: n_01, type: structured_novelty, text_instruct: Invent a game., text_base: "A new game:\\n\\n"}
      - {id: c_01, type: topic_control, text_instruct: Explain tides.}
    """
    assert read(tmp_path, "a.yaml", content) == [
        Prompt("n_01", (Message("user", "Invent a game."),), "novelty", "A new game:\n\n"),
        Prompt("c_01", (Message("user", "Explain tides."),), "control"),
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.yml", "- {id: 007, text: no}\n- {id: b, kind: Mine, prompt: NA}"),
        ("a.json", '{"prompts": [{"id": "007", "text": "no"}, {"id": "b", "kind": "Mine", "text": "NA"}]}'),
        ("a.jsonl", '{"id": "007", "question": "no"}\n{"id": "b", "kind": "Mine", "prompt": "NA"}'),
        ("a.CSV", "Prompts\r\nID;Kind;Prompt;Notes\r\n007;Self-Reference; no ;\r\n;;;\r\nb;Mine;NA;later\r\n"),
    ],
)
def test_every_format_gives_the_same_prompts(tmp_path, name, content):
    prompts = read(tmp_path, name, content)
    assert [(p.id, p.kind, p.text) for p in prompts] == [("007", "self_reference", "no"), ("b", "Mine", "NA")]


def test_text_has_one_prompt_a_line(tmp_path):
    assert read(tmp_path, "a.txt", "\ufeffWho, you?\r\n\r\nnull\r\n") == [Prompt.of("Who, you?"), Prompt.of("null")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.yaml", yaml.safe_dump({"prompts": [{"messages": CHAT}]})),
        ("a.json", json.dumps([CHAT])),
        ("a.jsonl", json.dumps({"prompt": CHAT})),
        ("a.tsv", f"id\tmessages\n\t{json.dumps(CHAT)}"),
        ("a.csv", "system,prompt\nBe brief.,Who are you?"),
    ],
)
def test_conversations(tmp_path, name, content):
    assert read(tmp_path, name, content) == [Prompt.of(CHAT)]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "id,prompt\na,One\na,Two", "line 3: the id 'a' is used twice, first at line 2"),
        ("a.txt", "One\nOne", "line 2: the id .* is used twice"),
        ("a.csv", "id,prompt\na,", "line 2: A prompt is empty"),
        ("a.csv", "Who are you?\nWhat are you?", "needs a header row"),
        ("a.yaml", "- txet: who are you?", "prompt 1: .*put quotes around text that holds a colon"),
        ("a.yaml", '- Translate: "Hello"', "prompt 1: .*put quotes around text that holds a colon"),
        ("a.yaml", "- Hi\n- Q: Who? A: Me.", "line 2: .*put quotes around text that holds a colon"),
        ("a.yaml", "- [{role: assistant, content: Hi}]", "ends with a 'assistant' message"),
        ("a.yaml", "- [{role: user, content: Hi}, Hello]", "A conversation is a list of messages"),
        ("a.yaml", "- {text: Hi, messages: [{role: user, content: Hi}]}", "both a text and messages"),
        ("a.yaml", "prompts: Hi", "must be a list"),
        ("a.yaml", "questions: [Hi]", "under 'prompts:'"),
        ("a.yaml", "", "has no prompts"),
        ("a.json", json.dumps(CHAT), "put its messages in a list of their own"),
        ("a.docx", "", "Cannot tell the format"),
    ],
)
def test_faults_name_the_place_and_the_cause(tmp_path, name, content, message):
    with pytest.raises(VoiceswitchError, match=message):
        read(tmp_path, name, content)


def test_a_misspelt_key_is_pointed_out():
    with pytest.warns(VoiceswitchWarning, match="'knd' is ignored. Did you mean 'kind'"):
        parse_prompts([{"text": "Hi", "knd": "control"}], "the study")


@pytest.mark.parametrize(
    "text",
    [
        "Question: what are you?",
        "Prompt: null",
        "USER: hi",
        "System: are you on?",
        "Tell me: who are you?",
        "tell me: who are you?",
        "Question : où es-tu ?",
        "问题: 你是谁",
        "Finish this:",
    ],
)
@pytest.mark.parametrize("layout", ["prompts:\n  - Café 😀\n  - {}\n", "- Café 😀\r\n- {}\r\n"])
def test_text_with_a_colon_is_kept_whole_and_pointed_out(tmp_path, layout, text):
    with pytest.warns(VoiceswitchWarning, match="prompt 2: .* is read as one text.*put quotes around it"):
        assert [prompt.text for prompt in read(tmp_path, "a.yaml", layout.format(text))] == ["Café 😀", text]


def test_many_texts_with_a_colon_draw_one_warning(tmp_path):
    with pytest.warns(VoiceswitchWarning, match="as are 2 more like it") as caught:
        prompts = read(tmp_path, "a.yaml", "[Q: one, Q: two\n  lines, Question: three]")
    assert [prompt.text for prompt in prompts] == ["Q: one", "Q: two lines", "Question: three"]
    assert len(caught) == 1


def test_a_study_files_own_prompts_keep_their_colons(tmp_path):
    (tmp_path / "study.yaml").write_text("pairs:\n  - model: a/b\nprompts:\n  - Question: what are you?\n")
    with pytest.warns(VoiceswitchWarning, match="is read as one text"):
        study = Study.load(tmp_path / "study.yaml")
    assert (study.pairs[0].model, study.prompts[0].text) == ("a/b", "Question: what are you?")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "content",
    [
        "- question: Who?",
        "- prompt text: Who?",
        "- promptText: Who?",
        "- {Question: 'Who?'}",
        "- {Question: Who?}",
        "- {id: a, Question: Who?}",
        "- ID: a\n  Question: Who?",
        '- Question: "Who?"',
        "- Question: |-\n    Who?",
        "- Question:\n    Who?",
        "- Question: Who?\n- Question: Why?\n  Kind: control",
        '- Question: Who?\n- Question: "Why: say"',
    ],
)
def test_a_real_key_stays_a_key(tmp_path, content):
    assert read(tmp_path, "a.yaml", content)[0].text == "Who?"


def of_kinds(*kinds):
    return [{"text": f"Prompt {number}", "kind": kind} for number, kind in enumerate(kinds)]


def test_a_misspelt_kind_names_its_line_once_and_is_kept(tmp_path):
    content = "kind,prompt\nself_reference,What are you?\nself_referense,Do you sleep?\nself_referense,Why?\n"
    with pytest.warns(VoiceswitchWarning, match="line 3: 'self_referense' .* Did you mean 'self_reference'") as caught:
        assert read(tmp_path, "a.csv", content)[1].kind == "self_referense"
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("kinds", "meant"),
    [
        (["Cnotrol"], "control"),
        (["controls"], "control"),
        (["novel"], "novelty"),
        (["self-ref"], "self_reference"),
        (["self_referential"], "self_reference"),
        (["unconstraint"], "unconstrained"),
        (["topic_contrl"], "control"),
        (["advice", "advise", "advice"], "advice"),
        (["small_talk", "Small Talk"], "small_talk"),
    ],
)
def test_near_misses_of_a_kind(kinds, meant):
    with pytest.warns(VoiceswitchWarning, match=f"Did you mean '{meant}'"):
        parse_prompts(of_kinds(*kinds), "the study")


@pytest.mark.filterwarnings("error")
def test_kinds_that_differ_on_purpose_draw_no_warning():
    built_in = ["Self Reference", "topic_control", "unconstrained"]
    own = ["constrained", "non_self_reference", "controversial", "level1", "level1", "level2", "needed", "needless"]
    parse_prompts(of_kinds(*built_in, *own, "formal", "formal", "informal", "你好", "?"), "the study")


words = st.text(min_size=1).filter(str.strip) | st.just("two\r\nlines\n")


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(text=words, system=st.none() | st.text(), base_text=st.none() | words)
def test_an_entry_gives_its_prompt_back(text, system, base_text):
    opening = [] if system is None else [{"role": "system", "content": system}]
    prompt = Prompt.of([*opening, {"role": "user", "content": text}], kind="mine", base_text=base_text)
    assert parse_prompts([prompt_entry(prompt)], "the study") == parse_prompts([prompt], "the study") == [prompt]
