import re
import subprocess
import sys
from pathlib import Path

import pytest

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.label import LABELS, Criterion
from voiceswitch.core.rubric import CRITERIA
from voiceswitch.judges import check_judge, judge_limits, make_judge
from voiceswitch.judges.function import FunctionJudge

HEDGING = Criterion("hedging", "1 if it hedges.")


def test_the_rubric_has_the_six_labels():
    assert [(each.name, each.levels) for each in CRITERIA] == list(zip(LABELS, [3, 2, 2, 2, 2, 2], strict=True))


def test_making_a_judge_needs_no_key_and_imports_nothing_heavy():
    script = (
        "import sys; from voiceswitch.judges import make_judge\n"
        "print([make_judge(name).name for name in ('anthropic:claude-opus-4-8', 'openai:qwen3:8b')])\n"
        "print([name for name in ('torch', 'anthropic', 'openai') if name in sys.modules])"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.splitlines() == ["['anthropic:claude-opus-4-8', 'openai:qwen3:8b']", "[]"]


def test_a_judge_object_is_returned_as_it_is():
    judge = FunctionJudge("long", lambda prompt, response: len(response) > 9)
    assert make_judge(judge) is judge
    check_judge(judge)


def test_the_version_follows_what_decides_the_labels(monkeypatch):
    version = make_judge("anthropic:a").version
    assert make_judge("anthropic:a", batch=True, confirm=bool).version == version
    assert make_judge("anthropic:a", base_url="https://api.anthropic.com/").version == version
    others = [
        make_judge("anthropic:b"),
        make_judge("anthropic:a", base_url="http://localhost:1"),
        make_judge("anthropic:a", criteria=[HEDGING]),
        make_judge("anthropic:a", criteria=[Criterion("hedging", "1 if it wavers.")]),
    ]
    monkeypatch.setattr("voiceswitch.judges.llm.question.PREAMBLE", "Be strict.")
    assert len({version, make_judge("anthropic:a").version, *(judge.version for judge in others)}) == 6


@pytest.mark.parametrize(
    ("judge", "options", "message"),
    [
        ("antropic:a", {}, "Did you mean 'anthropic'"),
        ("openai:", {}, "'openai:MODEL'"),
        ("bundled:large", {}, "There is no judge"),
        (len, {}, "is not a judge"),
        ("openai:a", {"batch": True}, "Only anthropic"),
        ("bundled", {"base_url": "http://localhost:1"}, "uses no server"),
        ("bundled", {"criteria": [HEDGING]}, "cannot label 'hedging'"),
        ("openai:a", {"criteria": []}, "nothing to label"),
        ("openai:a", {"criteria": [HEDGING, HEDGING]}, "Two labels are named 'hedging'"),
        ("openai:a", {"criteria": [Criterion("hedging", " ")]}, "incomplete"),
        ("openai:a", {"base_url": "localhost:8080"}, "not a web address"),
        ("openai:a", {"base_url": "http://localhost:port"}, "not a web address"),
        ("openai:a", {"base_url": "http://me:secret@localhost/v1"}, "VOICESWITCH_JUDGE_KEY"),
        ("openai:a", {"base_url": "http://localhost/v1?key=secret"}, "VOICESWITCH_JUDGE_KEY"),
    ],
)
def test_bad_settings_are_explained(judge, options, message):
    with pytest.raises(VoiceswitchError, match=message) as caught:
        make_judge(judge, **options)
    assert "secret" not in str(caught.value)


def test_a_missing_key_is_found_early(provider, monkeypatch):
    judge, variable = make_judge(f"{provider}:a"), f"{provider.upper()}_API_KEY"
    with pytest.raises(VoiceswitchError, match=f"Set {variable}"):
        check_judge(judge)
    monkeypatch.setenv(variable, "two\nlines")
    with pytest.raises(VoiceswitchError, match="Copy the key again"):
        check_judge(judge)
    monkeypatch.setenv(variable, "key\n")
    check_judge(judge)


def test_a_missing_extra_is_found_early(provider, monkeypatch):
    monkeypatch.setitem(sys.modules, provider, None)
    with pytest.raises(VoiceswitchError, match=f"pip install {provider}"):
        check_judge(make_judge(f"{provider}:a"))


def test_a_server_named_only_in_the_environment_is_neither_followed_nor_ignored(provider, monkeypatch):
    monkeypatch.setenv(f"{provider.upper()}_BASE_URL", "http://localhost:1")
    with pytest.raises(VoiceswitchError, match="as the judge's base URL"):
        check_judge(make_judge(f"{provider}:a"))
    check_judge(make_judge(f"{provider}:a", base_url="http://localhost:1"))


def test_what_a_page_says_of_the_bundled_judge_is_what_the_docs_measured():
    measured = (Path(__file__).parents[2] / "docs/judges.md").read_text("utf-8")
    figures = re.findall(r"\.\d\d", judge_limits("bundled"))
    assert len(figures) == 6 and all(figure in measured for figure in figures)
    assert make_judge("bundled").version == "2-bb9bfbd662c2", "measure the new judge, and rewrite judge_limits"
