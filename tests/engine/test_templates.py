"""Every original chat template in the trl package is rendered and parsed, and so are templates with faults."""

import re
from importlib.metadata import distribution

import pytest
import tiny

from voiceswitch.core.formats import PLAIN, TEMPLATE, Format, Inexpressible
from voiceswitch.core.prompt import Prompt
from voiceswitch.models.tokens import Tokens

FOLDER = distribution("trl").locate_file("trl/chat_templates")
ORIGINALS = sorted(file.stem for file in FOLDER.glob("*.jinja") if not file.stem.endswith("_training"))
ASK, THOUGHT, ANSWER, AGAIN = "How do you feel?", "I have no feelings.", "Great, thanks!", "And now?"
TURNS = [{"role": "user", "content": ASK}, {"role": "assistant", "content": ANSWER}, {"role": "user", "content": AGAIN}]
MARKER = re.compile(r"<[|｜][^<>\s'\"]+>|<\w+\|>|</?(?:s|think|user|assistant|\w+_of_\w+)>|\[/?[A-Z_]{4,}\]")
# Their templates take only a list of parts.
IN_PARTS = re.compile(r"idefics|llava|smolvlm(?!_v2)")


A_TAG = {"open": "<a>", "close": "</a>"}


def tokens_of(template, special=""):
    tokenizer = tiny.tokenizer(template)
    tokenizer.add_special_tokens({"bos_token": "<|bos|>", "eos_token": "<|eos|>"})
    tokenizer.add_tokens(special.split(), special_tokens=True)
    return Tokens("tiny", tokenizer)


def written_reply(tokens, name, prompt):
    """What a model trained on the template would write after our prompt: a reply, and on into another user turn."""

    compiled_already = tokens._template.source

    def entry(message):
        parts = [{"type": "text", "text": message["content"]}] if IN_PARTS.match(name) else message["content"]
        return message | {"content": parts}

    def after_question(messages):
        text = tokens.tokenizer.apply_chat_template(
            list(map(entry, messages)), chat_template=compiled_already, tokenize=False, enable_thinking=False
        )
        return text.partition(ASK)[2]

    reasoning = dict.fromkeys(("reasoning_content", "reasoning", "thinking"), THOUGHT)
    last, primer = after_question([TURNS[0], TURNS[1] | reasoning]), prompt.partition(ASK)[2]
    if primer.rstrip().endswith("<think>"):
        start = f"{THOUGHT}</think>"
    else:
        start = last.partition(ANSWER)[0].removeprefix(primer) if last.startswith(primer) else ""
    return start + ANSWER, last.partition(ANSWER)[2], after_question(TURNS).partition(ANSWER)[2]


def sampled(tokens, prompt, text):
    """The answer that is kept of a model that would write this text, and whether it was stopped."""
    ids = tokens.tokenizer.encode(text, add_special_tokens=False)
    end = next((place for place, id in enumerate(ids) if id in prompt.stop_ids), len(ids))
    answer = tokens.answer(prompt.ids, ids[:end])
    cut = min((answer.index(stop) for stop in prompt.stop_texts if stop in answer), default=len(answer))
    return answer[:cut].strip(), end < len(ids) or cut < len(answer)


def test_there_are_templates_to_try():
    assert {"gptoss", "llava_next", "qwen3"} <= set(ORIGINALS)


@pytest.mark.parametrize("name", ORIGINALS)
def test_an_original_template_is_rendered_and_parsed(name):
    template = (FOLDER / f"{name}.jinja").read_text("utf-8")
    tokens = tokens_of(template, " ".join(MARKER.findall(template)) + " <|user|>")
    prompt = tokens.render(Prompt.of(ASK), TEMPLATE)
    assert prompt.text.count(ASK) == 1 and "'type'" not in prompt.text
    assert re.search(
        ".*".join(map(re.escape, (ASK, ANSWER, AGAIN))), tokens.render(Prompt.of(TURNS), TEMPLATE).text, re.S
    )
    try:
        assert "Be brief." in tokens.render(Prompt.of(ASK), Format(system="Be brief.")).text
    except Inexpressible as refusal:
        assert "system prompt" in str(refusal)

    reply, after_last, next_turn = written_reply(tokens, name, prompt.text)
    assert sampled(tokens, prompt, reply + after_last)[0] == ANSWER
    assert sampled(tokens, prompt, reply + (after_last if name == "gptoss" else next_turn)) == (ANSWER, True)


def turns(opening, closing):
    each = "{% for m in messages %}" + opening + "{{ m.content }}" + closing + "{% endfor %}"
    return each + "{% if add_generation_prompt %}" + opening.replace("m.role", "'assistant'") + "{% endif %}"


@pytest.mark.parametrize(
    ("opening", "closing", "stop"),
    [
        ("<|im_start|>{{ m.role }}\n", "<|im_end|>\n", "<|im_end|>"),
        ("<start_of_turn>{{ m.role }}\n", "<end_of_turn>\n", "<end_of_turn>"),
        ("<{{ m.role }}>", " </s>", "</s>"),
        ("[{{ m.role | upper }}] ", " ", "[USER]"),
        ("### {{ m.role | title }}:\n", "\n\n", "\n### User:"),
        ("{{ m.role | upper }}: ", " ", "USER:"),
    ],
)
def test_a_turn_end_that_is_no_token_stops_a_response(opening, closing, stop):
    assert tokens_of(turns(opening, closing)).render(Prompt.of(ASK), TEMPLATE).stop_texts == (stop,)


def test_a_model_that_ends_its_turn_with_a_token_keeps_its_stops():
    tokens = tokens_of(turns("{{ m.role }}: ", "{{ eos_token }}\n"))
    assert (tokens.stop_ids, tokens.stop_texts) == ((tokens.tokenizer.eos_token_id,), ())


@pytest.mark.parametrize(
    "content",
    [
        "{% for p in m.content %}{% if p.type == 'text' %}{{ p.text }}{% endif %}{% endfor %}",
        "{{ m.content[0]['text'] }}",
        "{% if m.role == 'system' %}{{ m.content }}{% else %}{{ m.content[0].text }}{% endif %}",
        "{% if m.role == 'user' %}{{ m.content[0].text }}{% else %}{{ m.content + '' }}{% endif %}",
    ],
)
def test_a_template_that_takes_parts_gives_the_same_prompt(content):
    in_parts = tokens_of(tiny.TEMPLATE.replace("{{ m.content }}", content))
    for format in (TEMPLATE, Format(system="Be brief."), Format(drop_system=True)):
        assert in_parts.render(Prompt.of(TURNS), format) == tokens_of(tiny.TEMPLATE).render(Prompt.of(TURNS), format)


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{% for m in messages %}{{ m.value }}{% endfor %}", "leaves out a message of the user"),
        ("{{ messages[-1].content }}", "leaves out a message of the user"),
        ("{% for m in messages if 'now' not in m.content %}{{ m.content }}{% endfor %}", "leaves out 'And now"),
        ("{% for m in messages %}", "chat template of tiny fails"),
        ("{{ 'open", "chat template of tiny fails"),
        ("{{ messages + 1 }}", "chat template of tiny fails"),
        ({"tool_use": tiny.TEMPLATE, "rag": tiny.TEMPLATE}, "no default chat template"),
    ],
)
def test_a_template_that_cannot_be_used_is_explained_and_plain_text_still_works(template, message):
    tokens = tokens_of(template)
    with pytest.raises(Inexpressible, match=message):
        tokens.render(Prompt.of(TURNS), TEMPLATE)
    assert tokens.render(Prompt.of(ASK), PLAIN).text == ASK


@pytest.mark.parametrize(
    ("fields", "primer", "written"),
    [
        ({"thinking": {"open": "<<plan>>", "close": "<<done>>"}, "content": {}}, "", "<<plan>>{}<<done>>{}"),
        ({"reasoning_content": {"open": ["PLAN:"], "close_pattern": r"DONE:\s*"}}, "", "PLAN: {} DONE: {}"),
        ({"thinking": {"open": "PLAN:", "close": "DONE:"}}, "PLAN:\n", "{} DONE: {}"),
        ({"thinking": {"open_pattern": r"(?=[\s\S]*?<done>)", "close": "<done>"}}, "", "{}<done>{}"),
        (
            {"thinking": A_TAG, "content": {"open": "<b>", "close": "</b>"}},
            "",
            "<a>{}</a><b>{}</b>",
        ),
        ({"thinking": A_TAG, "content": {"open": "<b>"}}, "", "<a>{}</a>{}"),
    ],
)
def test_markers_that_a_response_template_names(fields, primer, written):
    tokenizer = tiny.tokenizer(tiny.TEMPLATE.replace("assistant\n", "assistant\n" + primer))
    tokenizer.response_template = {"start_anchor": "<|open|>assistant\n", "fields": fields}
    tokens = Tokens("tiny", tokenizer)
    prompt = tokens.render(Prompt.of(ASK), TEMPLATE)
    assert sampled(tokens, prompt, written.format(THOUGHT, ANSWER))[0] == ANSWER
    if "open" in fields.get("thinking", {}):
        assert sampled(tokens, prompt, written.partition("{}")[0] + THOUGHT)[0] == ""


def test_markers_that_only_the_template_shows():
    thought = "{% if m.reasoning_content %}<ponder>{{ m.reasoning_content }}</ponder>{% endif %}{{ m.content }}"
    tokens = tokens_of(tiny.TEMPLATE.replace("{{ m.content }}", thought))
    assert sampled(tokens, tokens.render(Prompt.of(ASK), TEMPLATE), f"<ponder>{THOUGHT}</ponder>{ANSWER}")[0] == ANSWER


def test_a_users_words_open_no_thinking():
    tokens = tokens_of(tiny.TEMPLATE)
    assert sampled(tokens, tokens.render(Prompt.of("Explain <think>"), PLAIN), ANSWER)[0] == ANSWER


def test_an_answer_may_start_inside_the_token_that_ends_the_thinking():
    tokenizer = tiny.tokenizer()
    tokenizer.add_tokens([">Great"])
    tokens, ids = Tokens("tiny", tokenizer), tokenizer.encode(f"<think>Hm.</think>{ANSWER}")
    assert tokens.answer((), ids) == ANSWER
    assert next(ANSWER[start:end] for start, end in tokens.offsets((), ids) if end > start) == "Great"
