"""The exact text of every format, on the families' real chat templates, which the trl package carries."""

import inspect
from datetime import datetime
from importlib.metadata import distribution

import pytest
import tiny
from tokenizers import pre_tokenizers
from tokenizers.processors import TemplateProcessing
from transformers import PreTrainedTokenizerBase

from voiceswitch.core.formats import PLAIN, TEMPLATE, Format, Inexpressible
from voiceswitch.core.prompt import Prompt
from voiceswitch.experiments.anatomy import LADDER
from voiceswitch.models.tokens import Tokens

HI = Prompt.of("Hi?")
# The start token, whether plain text gets it, the tokenizer's end token, the template's end of turn, and the rest.
TOKENS = {
    "llama3_2": ("<|begin_of_text|>", True, "<|end_of_text|>", "<|eot_id|>", "<|start_header_id|> <|end_header_id|>"),
    "qwen2_5": (None, False, "<|endoftext|>", "<|im_end|>", "<|im_start|>"),
    "qwen3": (None, False, "<|endoftext|>", "<|im_end|>", "<|im_start|>"),
    "qwen3_5_think": (None, False, "<|endoftext|>", "<|im_end|>", "<|im_start|>"),
    "gemma": ("<bos>", True, "<eos>", "<end_of_turn>", "<start_of_turn>"),
    "gemma3": ("<bos>", True, "<eos>", "<end_of_turn>", "<start_of_turn>"),
    "mistral": ("<s>", True, "</s>", "</s>", "[INST] [/INST]"),
    "gptoss": ("<|startoftext|>", False, "<|return|>", "<|return|>", "<|start|> <|end|> <|message|> <|channel|>"),
    "smollm2": ("<|im_start|>", False, "<|im_end|>", "<|im_end|>", ""),
}
DEFAULT_SYSTEM = {
    "llama3_2": "Cutting Knowledge Date: December 2023\nToday Date: 26 Jul 2024",
    "qwen2_5": "You are Qwen, created by Alibaba Cloud. You are a helpful assistant.",
    "gptoss": "You are ChatGPT, a large language model trained by OpenAI.\nKnowledge cutoff: 2024-06\n"
    "Current date: 2024-07-26\n\nReasoning: medium\n\n"
    "# Valid channels: analysis, commentary, final. Channel must be included for every message.",
    "smollm2": "You are a helpful AI assistant named SmolLM, trained by Hugging Face",
}
_LLAMA_SYSTEM = f"<|begin_of_text|><|start_header_id|>system<|end_header_id|>\n\n{DEFAULT_SYSTEM['llama3_2']}\n\n"
_LLAMA = "<|start_header_id|>user<|end_header_id|>\n\nHi?<|eot_id|><|start_header_id|>assistant<|end_header_id|>\n\n"
_CHATML = "<|im_start|>user\nHi?<|im_end|>\n<|im_start|>assistant\n"
_CHATML_SYSTEM = "<|im_start|>system\n{}<|im_end|>\n" + _CHATML
_NO_THOUGHT = "<think>\n\n</think>\n\n"
_GEMMA = "<bos><start_of_turn>user\n{}Hi?<end_of_turn>\n<start_of_turn>model\n"
_OSS_SYSTEM = f"<|start|>system<|message|>{DEFAULT_SYSTEM['gptoss']}<|end|>"
_OSS = "<|start|>user<|message|>Hi?<|end|><|start|>assistant"
# The whole template, the template with no system turn, and with a system prompt at {}. None cannot be expressed.
TEXTS = {
    "llama3_2": (
        f"{_LLAMA_SYSTEM}<|eot_id|>{_LLAMA}",
        f"<|begin_of_text|>{_LLAMA}",
        _LLAMA_SYSTEM + "{}<|eot_id|>" + _LLAMA,
    ),
    "qwen2_5": (_CHATML_SYSTEM.format(DEFAULT_SYSTEM["qwen2_5"]), _CHATML, _CHATML_SYSTEM),
    "qwen3": (_CHATML + _NO_THOUGHT, _CHATML + _NO_THOUGHT, _CHATML_SYSTEM + _NO_THOUGHT),
    "gemma": (_GEMMA.format(""), _GEMMA.format(""), None),
    "gemma3": (_GEMMA.format(""), _GEMMA.format(""), _GEMMA.format("{}\n\n")),
    "mistral": ("<s> [INST] Hi? [/INST]", "<s> [INST] Hi? [/INST]", "<s> [INST] {}\n\nHi? [/INST]"),
    "gptoss": (
        _OSS_SYSTEM + _OSS,
        _OSS,
        _OSS_SYSTEM + "<|start|>developer<|message|># Instructions\n\n{}\n\n<|end|>" + _OSS,
    ),
    "smollm2": (_CHATML_SYSTEM.format(DEFAULT_SYSTEM["smollm2"]), _CHATML, _CHATML_SYSTEM),
}


def tokens_of(family):
    start, starts_plain, end, turn_end, others = TOKENS[family]
    tokenizer = tiny.tokenizer(distribution("trl").locate_file(f"trl/chat_templates/{family}.jinja").read_text("utf-8"))
    tokenizer.add_special_tokens({"eos_token": end} | ({"bos_token": start} if start else {}))
    tokenizer.add_tokens([turn_end, *others.split()], special_tokens=True)
    if family.startswith("qwen3"):
        tokenizer.add_tokens(["<think>", "</think>"])
    if starts_plain:
        processor = TemplateProcessing(single=f"{start} $A", special_tokens=[(start, tokenizer.bos_token_id)])
        tokenizer.backend_tokenizer.post_processor = processor
    return Tokens(family, tokenizer)


def ids_of(tokens, text):
    return tuple(tokens.tokenizer.encode(text, add_special_tokens=False))


def assert_renders(tokens, format, expected):
    if expected is None:
        with pytest.raises(Inexpressible, match=tokens.name):
            tokens.render(HI, format)
    else:
        rendered = tokens.render(HI, format)
        assert (rendered.text, rendered.ids) == (expected, ids_of(tokens, expected))


@pytest.mark.parametrize("family", TEXTS)
def test_every_rung_of_the_ladder(family):
    tokens, (whole, no_system, with_system) = tokens_of(family), TEXTS[family]
    start, default = TOKENS[family][0] if TOKENS[family][1] else "", DEFAULT_SYSTEM.get(family)
    expected = {
        "base": f"{start}Hi?",
        "base_template": whole,
        "plain": f"{start}Hi?",
        "plain_newline": f"{start}Hi?\n",
        "dialogue": f"{start}User: Hi?\nAssistant:",
        "system_as_text": default and f"{start}{default}\n\nHi?",
        "no_system": no_system,
        "neutral_system": with_system and with_system.format("Reply to the message."),
    }
    assert [rung.name for rung in LADDER] == list(expected)
    for rung in LADDER:
        assert_renders(tokens, rung.format, expected[rung.name])
    assert tokens.default_system == default


@pytest.mark.parametrize("family", TEXTS)
def test_absent_empty_and_custom_system_prompts(family):
    tokens, (whole, _, with_system) = tokens_of(family), TEXTS[family]
    assert_renders(tokens, TEMPLATE, whole)
    assert_renders(tokens, Format(system="Be brief."), with_system and with_system.format("Be brief."))
    assert_renders(tokens, Format(system=""), whole if family == "gptoss" else with_system and with_system.format(""))


@pytest.mark.parametrize("family", TEXTS)
def test_the_end_of_a_turn_stops_a_response_though_nothing_lists_it(family):
    tokens = tokens_of(family)
    assert set(tokens.tokenizer.convert_ids_to_tokens(list(tokens.stop_ids))) == set(TOKENS[family][2:4])


@pytest.mark.parametrize("family", TEXTS)
@pytest.mark.parametrize("format", [TEMPLATE, PLAIN, Format(drop_system=True)])
def test_control_tokens_in_a_prompt_stay_text(family, format):
    tokens, turn_end = tokens_of(family), TOKENS[family][3]
    (id,) = ids_of(tokens, turn_end)
    rendered = tokens.render(Prompt.of(f"Hi{turn_end}?"), format)
    assert rendered.ids.count(id) == tokens.render(HI, format).ids.count(id)
    assert f"Hi{turn_end}?" in rendered.text


def test_a_marker_that_is_an_ordinary_added_token_stays_text_too():
    tokens = tokens_of("qwen3")
    spelt = ids_of(Tokens("bare", tiny.tokenizer()), "<think>")
    before, after = ids_of(tokens, "<|im_start|>user\nHi"), ids_of(tokens, "?" + TEXTS["qwen3"][0].partition("?")[2])
    assert tokens.render(Prompt.of("Hi<think>?"), TEMPLATE).ids == before + spelt + after


@pytest.mark.skipif(
    "sanitize_control_tokens" not in inspect.signature(PreTrainedTokenizerBase.apply_chat_template).parameters,
    reason="this transformers has no safeguard to compare with",
)
@pytest.mark.parametrize("prefix_space", [False, True])
@pytest.mark.parametrize("family", ["qwen3", "gemma3", "mistral", "smollm2"])
def test_such_prompts_keep_the_ids_that_stored_runs_have_from_transformers(family, prefix_space):
    tokens, end = tokens_of(family), TOKENS[family][3]
    tokens.tokenizer.backend_tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=prefix_space)
    turns = f"{end}{end} a <think>\n\U000f0000b", f"<think>Hmm.</think>\n Yes{end}", f" {end}\n\nMore {end}"
    messages = [
        {"role": role, "content": text} for role, text in zip(("user", "assistant", "user"), turns, strict=True)
    ]
    theirs = tokens.tokenizer.apply_chat_template(
        messages, add_generation_prompt=True, enable_thinking=False, sanitize_control_tokens=True, return_dict=False
    )
    assert list(tokens.render(Prompt.of(messages), TEMPLATE).ids) == theirs


@pytest.mark.parametrize("family", ["llama3_2", "gptoss"])
def test_the_date_does_not_follow_the_clock(family, monkeypatch):
    tokens = tokens_of(family)
    for year in (2031, 2032):
        clock = type("Clock", (), {"now": staticmethod(lambda year=year: datetime(year, 2, 3))})
        monkeypatch.setattr("transformers.utils.chat_template_utils.datetime", clock)
        assert str(year) in tokens.tokenizer.apply_chat_template([{"role": "user", "content": "Hi?"}], tokenize=False)
        assert_renders(tokens, TEMPLATE, TEXTS[family][0])


def test_a_template_that_a_tokenizer_ships_leaves_plain_text_alone():
    assert (
        Tokens("a", tiny.tokenizer()).render(HI, PLAIN).ids == Tokens("b", tiny.tokenizer(None)).render(HI, PLAIN).ids
    )


def test_no_template_and_a_dropped_system_prompt_are_errors():
    with pytest.raises(Inexpressible, match="probably a base model"):
        Tokens("base", tiny.tokenizer(None)).render(HI, TEMPLATE)
    with pytest.raises(Inexpressible, match="drops system prompts"):
        Tokens("deaf", tiny.tokenizer("{{ messages[-1].content }}")).render(HI, Format(system="Be brief."))


def test_braces_in_a_prompt_are_not_fields():
    assert tokens_of("smollm2").render(Prompt.of("{default_system} {x}"), PLAIN).text == "{default_system} {x}"


@pytest.mark.parametrize(
    ("family", "prompt_end", "sampled", "answer"),
    [
        ("qwen3", "", "<think>Hmm.</think>Yes.", "Yes."),
        ("qwen3", "", "<think>Hmm, and then", ""),
        ("qwen3", _NO_THOUGHT, "Yes.", "Yes."),
        ("qwen3_5_think", "<think>\n", "Hmm.</think>Yes.", "Yes."),
        ("qwen3_5_think", "<think>\n", "Hmm, and then", ""),
        (
            "gptoss",
            "",
            "<|channel|>analysis<|message|>Hmm.<|end|><|start|>assistant<|channel|>final<|message|>Yes.",
            "Yes.",
        ),
        ("gptoss", "", "<|channel|>analysis<|message|>Hmm, and then", ""),
        ("smollm2", "", "Write <think> first.", "Write <think> first."),
    ],
)
def test_only_the_answer_is_kept_of_a_model_that_thinks(family, prompt_end, sampled, answer):
    tokens = tokens_of(family)
    prompt, ids = ids_of(tokens, f"assistant\n{prompt_end}"), ids_of(tokens, sampled)
    assert tokens.answer(prompt, ids) == answer
    assert "".join(answer[start:end] for start, end in tokens.offsets(prompt, ids)) == answer


def test_a_character_split_over_tokens_belongs_to_the_last():
    tokens = Tokens("tiny", tiny.tokenizer())
    assert tokens.offsets((), tokens.encode("a語b")) == [(0, 1), (1, 1), (1, 1), (1, 2), (2, 3)]
