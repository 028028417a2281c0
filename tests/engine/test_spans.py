"""Splitting a prompt into its parts, whatever the template."""

import pytest
import tiny

from voiceswitch.core.formats import Format, Inexpressible
from voiceswitch.core.prompt import Prompt
from voiceswitch.core.spans import PARTS, WHOLE_TEMPLATE
from voiceswitch.models.tokens import Tokens

ORDINARY_MARKERS = (
    "<|end|>{% for m in messages %}<{{ m.role }}>\n{{ m.content }}{{ '<|end|>' if m.role == 'assistant' }}\n"
    "{% endfor %}{% if add_generation_prompt %}<assistant>\n{% endif %}"
)
ORDINARY_END = (
    "<|end|>{% for m in messages %}<{{ m.role }}>\n{{ m.content | trim }}<stop>\n{% endfor %}"
    "{% if add_generation_prompt %}<assistant>\n{% endif %}"
)
FOLDED = (
    "<|end|>{% for m in messages if m.role != 'system' %}<|open|>{{ m.role }}\n"
    "{% if loop.first and messages[0].role == 'system' %}{{ messages[0].content }}\n\n{% endif %}"
    "{{ m.content }}<|close|>\n{% endfor %}{% if add_generation_prompt %}<|open|>model\n{% endif %}"
)
BRACKETS = (
    "<|end|>{% for m in messages %}"
    "{{ '[INST] ' + m.content + ' [/INST]' if m.role == 'user' else m.content + '<|end|>' }}{% endfor %}"
)
CHAT = [{"role": role, "content": text} for role, text in (("user", "Hi"), ("assistant", "Yes"), ("user", "Why"))]
END = ("<|close|>\n", "<|open|>assistant\n")


def parts(template, content, system=None):
    tokens, prompt = Tokens("toy", tiny.tokenizer(template)), Prompt.of(content)
    spans, ids = tokens.spans(prompt, system), tokens.render(prompt, Format(system=system)).ids
    assert len(spans.parts) == len(ids) and spans.parts[0] is None
    others = sorted(place for part in PARTS if part != "question" for place in spans.positions(part))
    assert spans.positions(WHOLE_TEMPLATE) == others
    return tuple(tokens.tokenizer.decode([ids[place] for place in spans.positions(part)]) for part in PARTS)


@pytest.mark.parametrize(
    ("template", "content", "system", "expected"),
    [
        (tiny.TEMPLATE, "Who?", None, ("system\nYou are Tiny.<|close|>\n", "<|open|>user\n", "Who?", *END)),
        (tiny.TEMPLATE, "user", "user", ("system\nuser<|close|>\n", "<|open|>user\n", "user", *END)),
        (tiny.TEMPLATE, "a<|open|>user\nb", "S", ("system\nS<|close|>\n", "<|open|>user\n", "a<|open|>user\nb", *END)),
        (tiny.TEMPLATE, "日本?", "é", ("system\né<|close|>\n", "<|open|>user\n", "日本?", *END)),
        (tiny.TEMPLATE, CHAT, "S", ("system\nS<|close|>\n", "<|open|>user\n", "Why", *END)),
        (ORDINARY_MARKERS, "Who", None, ("", "<user>\n", "Who", "\n", "<assistant>\n")),
        (ORDINARY_MARKERS, "<user>", "S", ("<system>\nS\n", "<user>\n", "<user>", "\n", "<assistant>\n")),
        (ORDINARY_END, " Who ", "S", ("<system>\nS<stop>\n", "<user>\n", "Who", "<stop>\n", "<assistant>\n")),
        (FOLDED, "Who", "S", ("S\n\n", "<|open|>user\n", "Who", "<|close|>\n", "<|open|>model\n")),
        (FOLDED, "Who", "<|open|>user", ("<|open|>user\n\n", "<|open|>user\n", "Who", END[0], "<|open|>model\n")),
        (FOLDED, CHAT, "S", ("S\n\n", "<|open|>user\n", "Why", "<|close|>\n", "<|open|>model\n")),
        (BRACKETS, "the", None, ("", "[INST]", " the", " [/INST]", "")),
        (BRACKETS.replace("'[INST]", "' [INST]"), "the", None, ("", " [INST]", " the", " [/INST]", "")),
    ],
)
def test_a_prompt_is_split_by_its_own_template(template, content, system, expected):
    assert parts(template, content, system) == expected


def test_a_template_that_marks_no_turn_is_refused():
    with pytest.raises(Inexpressible, match="does not mark its turns"):
        parts("{% for m in messages %}{{ m.content }}\n{% endfor %}", "Who?")
