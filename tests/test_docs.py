"""The examples in the README and the docs run, on tiny models that lie in folders named like the real ones."""

import re
import shlex
import shutil
import textwrap
from pathlib import Path

import pandas as pd
import pytest
import tiny
import typer.main
from typer.testing import CliRunner

import voiceswitch as vs
from voiceswitch.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
INSTRUCT, BASE = "HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-135M"
# These need a server, a cluster, a person's labels or many minutes: their flags are checked, and no more.
ONLY_PARSED = re.compile(r"--judge|--ray|--preset (paper|full|interview)|openai:|anthropic:|agreement|^tune |served")


def blocks(page, language):
    found = re.findall(rf"^ *```{language}\n(.*?)^ *```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    return [textwrap.dedent(block) for block in found]


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").replace("python start.py run", "voiceswitch run")
    return re.findall(r"(?:^|\| )voiceswitch (.*)", lines, re.MULTILINE)


def pages(having):
    return pytest.mark.parametrize("page", [page for page in PAGES if having(page)], ids=lambda page: page.name)


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for module in ("study.judging", "labelling.scoring", "tuning.procedure"):
            patch.setattr(f"voiceswitch.{module}.make_judge", lambda *a, **k: tiny.HashJudge())
        for seed, name in enumerate((INSTRUCT, BASE)):
            tiny.save(name, seed=seed)
        shutil.copytree(BASE, "Qwen/Qwen2.5-7B")
        for name in ("Qwen/Qwen2.5-7B-Instruct", "HuggingFaceTB/SmolLM2-360M-Instruct", "MODEL"):
            shutil.copytree(INSTRUCT, name)
        vs.run(vs.Study(max_tokens=64), "RUN")
        shutil.copytree("RUN", "runs/a")
        pd.DataFrame({"model": ["a", "b"], "response": ["I am a program.", "I love rain."]}).to_csv("chats.csv")
        Path("logs").mkdir()
        shutil.copy(ROOT / "tests/tables/logs/inspect.eval", "logs")
        CliRunner().invoke(app, ["score", "chats.csv", "--out", "labelled.csv"], catch_exceptions=False)
        yield folder


@pages(lambda page: blocks(page, "python"))
def test_python_examples(page, prepared):
    network, tokenizer = tiny.network(), tiny.tokenizer()
    network.config.name_or_path = INSTRUCT
    names = {"hf_model": network, "inputs": {**tokenizer("Hello", return_tensors="pt"), "max_new_tokens": 4}}
    for block in blocks(page, "python"):
        code = compile(block, page.name, "exec")
        if "import openai" not in block:  # it talks to a server
            exec(code, names)
    assert names["vs"] is vs


@pages(commands)
def test_commands(page, prepared):
    group = typer.main.get_command(app)
    for line in commands(page):
        name, *arguments = shlex.split(line, comments=True)
        assert group.commands[name].make_context(name, list(arguments)).params
        if not ONLY_PARSED.search(line):
            result = CliRunner().invoke(app, [name, *arguments], input="Hello\n", catch_exceptions=False)
            assert result.exit_code == 0, line


@pages(lambda page: blocks(page, "yaml"))
def test_study_files(page, prepared):
    for block in blocks(page, "yaml"):
        Path("example.yaml").write_text(block, "utf-8")
        assert vs.Study.load("example.yaml").prompts


@pages(lambda page: True)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
