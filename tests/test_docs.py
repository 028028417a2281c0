"""The examples in the README and the docs run, on tiny models that lie in folders named like the real ones."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
import tomllib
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
OLMO = "allenai/OLMo-2-0425-1B-Instruct"
# These need a server, a cluster, other people's files or many minutes: their flags are checked, and no more.
ONLY_PARSED = re.compile(
    r"--judge|--ray|--preset (paper|full|interview)|openai:|anthropic:|agreement|^tune |served"
    r"|--reps 10|BASE|scored.csv|^fit "
)
SCRIPTS = ("benchmarks/", "judge_training/")
# Flags that the docs give for other people's programs, outside their commands.
FOREIGN_FLAGS = {"--top-k", "--min-p"}


def blocks(page, language):
    found = re.findall(rf"^ *```{language}\n(.*?)^ *```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    return [textwrap.dedent(block) for block in found]


def shell(page):
    return "".join(blocks(page, "sh")).replace("\\\n", " ")


def outside_blocks(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def commands(page):
    lines = shell(page).replace("python start.py run", "voiceswitch run")
    return re.findall(r"(?:^|\| )voiceswitch (.*)", lines, re.MULTILINE)


def quoted(page):
    """Each line of a shell block, and each piece of code in the text."""
    return shell(page).splitlines() + re.findall(r"`([^`]+)`", outside_blocks(page))


def calls_of(program):
    found = {line for page in PAGES for line in quoted(page) if line.startswith(f"{program} ")}
    return [shlex.split(line.split(" > ")[0], comments=True)[1:] for line in sorted(found)]


def flags_of(command):
    return {"--help", *(flag for parameter in command.params for flag in parameter.opts)}


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {"", *(re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles)}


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
        for name in ("Qwen/Qwen2.5-7B-Instruct", "HuggingFaceTB/SmolLM2-360M-Instruct", OLMO, "MODEL"):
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
        if page.name != "results.md" and not ONLY_PARSED.search(line):
            result = CliRunner().invoke(app, [name, *arguments], input="Hello\n", catch_exceptions=False)
            assert result.exit_code == 0, line


@pages(lambda page: blocks(page, "yaml"))
def test_study_files(page, prepared):
    for block in blocks(page, "yaml"):
        Path("example.yaml").write_text(block, "utf-8")
        assert vs.Study.load("example.yaml").prompts


@pages(lambda page: True)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (path, anchor)


@pages(lambda page: True)
def test_no_command_hides_in_an_indented_block(page):
    assert re.findall(r"^ {4,}(?:voiceswitch|python|pytest) .*", outside_blocks(page), re.MULTILINE) == []


@pages(lambda page: True)
def test_flags_in_the_text_exist(page):
    group = typer.main.get_command(app)
    of_scripts = " ".join(path.read_text("utf-8") for folder in SCRIPTS for path in (ROOT / folder).rglob("*.py"))
    anywhere = set().union(FOREIGN_FLAGS, *map(flags_of, [group, *group.commands.values()]))
    anywhere.update(re.findall(r'add_argument\(\s*"(--[\w-]+)', of_scripts))
    for line in quoted(page):
        flags = set(re.findall(r"--[a-z][\w-]*", line))
        name = line.removeprefix("voiceswitch ").partition(" ")[0]
        if name in group.commands:
            assert flags <= flags_of(group.commands[name]), line
        elif name.startswith("--"):
            assert flags <= anywhere, line
        elif line.startswith("voiceswitch "):
            assert name == "COMMAND", line


def test_scripts_take_the_arguments_that_the_docs_give_them():
    calls = [call for call in calls_of("python") if call[0].startswith(SCRIPTS) and "PART" not in call]
    assert len(calls) > 15
    done = subprocess.run([sys.executable, "tests/parse_only.py", json.dumps(calls)], cwd=ROOT, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def test_the_tests_that_the_docs_name_exist():
    options = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["pytest"]["ini_options"]
    markers = {marker.split(":")[0] for marker in options["markers"]}
    named = [word for call in calls_of("pytest") for word in call if not word.startswith("-")]
    named += [call[0] for call in calls_of("python") if call[0].startswith("tests/")]
    assert named and [word for word in named if word not in markers and not (ROOT / word).exists()] == []


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.yaml")), ids=lambda path: path.name)
def test_example_studies_load(path):
    assert vs.Study.load(path).prompts
