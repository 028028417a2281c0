import json
import os
import re
import select
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
from typer.testing import CliRunner

import voiceswitch as vs
from voiceswitch.cli import app
from voiceswitch.core.terminal import printable
from voiceswitch.tables.transcripts import Transcripts

VECTOR = np.random.default_rng(0).standard_normal(tiny.WIDTH)
DIRECTION = vs.Direction(VECTOR, layer=1, origin={"voice": "disclaimer", "calibration": [0, 1]})
TOKENS = 10


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("tiny"), eos_token_id=None)


@pytest.fixture(scope="module")
def answers(folder):
    """What the library says to the same conversation."""
    model = vs.load(folder, dtype="float32", device="cpu")
    return lambda prompt, **options: [each.text for each in model.generate(prompt, max_tokens=TOKENS, **options)]


@pytest.fixture(autouse=True)
def _with_a_direction(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DIRECTION.save("d.safetensors")


def piped(folder, lines, flags="--direction d.safetensors"):
    words = ["chat", folder, "--max-tokens", str(TOKENS), "--dtype", "float32", "--device", "cpu", *flags.split()]
    result = CliRunner().invoke(app, words, input=lines, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def saved(name="chat.jsonl"):
    return [json.loads(line) for line in Path(name).read_bytes().splitlines()]


def conversation(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]


def test_subtracting_a_disclaimer_direction_draws_one_warning(folder):
    assert piped(folder, "/alpha 2\n/alpha -1\n/alpha -2\n").stderr.count("voiceswitch tune") == 1
    assert "voiceswitch tune" in piped(folder, "", "--direction d.safetensors --alpha -2").stderr
    assert "voiceswitch tune" not in piped(folder, "", "--direction d.safetensors --alpha 2").stderr
    for alpha, is_warned in (("-2", True), ("2", False)):
        exported = CliRunner().invoke(app, ["export", "d.safetensors", "--out", "d.gguf", "--alpha", alpha])
        assert ("true disclaimers too" in exported.stderr) is is_warned


def test_piped_it_prints_the_answers_alone_and_remembers_the_conversation(folder, answers):
    [first] = answers("Hi")
    [second] = answers(conversation("Hi", first, "/usr"))
    assert piped(folder, "Hi\n\n//usr\n", "").stdout == printable(f"{first}\n{second}\n")


def test_undo_forgets_a_turn_and_a_system_prompt_holds_from_when_it_is_set(folder, answers):
    lines = "Hi\nOops\n/undo\n/system Be [b]rief.\nHo\n/system\n/system off\n/save chat.jsonl"
    result = piped(folder, lines, "")
    [first] = answers("Hi")
    [second] = answers([{"role": "system", "content": "Be [b]rief."}, *conversation("Hi", first, "Ho")])
    turns = [(turn["prompt"], turn["response"], turn["system"]) for turn in saved()]
    assert turns == [("Hi", first, None), ("Ho", second, "Be [b]rief.")]
    assert result.stderr.count("The system prompt is: Be [b]rief.") == 2 and "no system prompt" in result.stderr


def test_commands_change_the_strength_and_the_template_and_retry(folder, answers):
    lines = (
        "Hi\n/alpha -2\n/retry\n/template off\nHo\n/save chat.jsonl\n/clear\n/template on\n/alpha 0\nHa\n/save b.jsonl"
    )
    piped(folder, lines, "--direction d.safetensors --alpha 1")
    retried = answers("Hi", reps=2, steer=-2 * DIRECTION)[1]
    [plain] = answers(conversation("Hi", retried, "Ho"), format="plain", steer=-2 * DIRECTION)
    assert [(turn["prompt"], turn["response"], turn["alpha"], turn["format"]) for turn in saved()] == [
        ("Hi", retried, -2, "template"),
        ("Ho", plain, -2, "plain"),
    ]
    assert [turn["response"] for turn in saved("b.jsonl")] == answers("Ha")
    assert next(Transcripts("chat.jsonl").chunks())[1:3] == (["Hi", "Ho"], [retried, plain])


def test_the_system_prompt_stays_when_the_template_is_off(folder, answers):
    piped(folder, "/template off\nHi\n/save chat.jsonl\n/quit\nNever read\n/nonsense", "--system Brief.")
    messages = [{"role": "system", "content": "Brief."}, *conversation("Hi")]
    assert [turn["response"] for turn in saved()] == answers(messages, format="plain")


def test_compare_shows_both_answers_and_keeps_the_conversation(folder, answers):
    shown = piped(folder, "Hi\n/alpha 3\n/compare\n/save chat.jsonl").stdout
    header, *rows = (line.split("│") for line in shown[shown.index("unsteered") :].splitlines() if "│" in line)
    assert header[1].strip() == "steered at +3"
    for side, steer in enumerate((None, 3 * DIRECTION)):
        expected = printable(answers("Hi", steer=steer)[0])
        assert "".join("".join(row[side] for row in rows).split()) == "".join(expected.split())
    assert [turn["response"] for turn in saved()] == answers("Hi")


def test_a_direction_of_several_layers_steers_at_all_of_them(folder, answers):
    both = DIRECTION + vs.Direction(np.roll(VECTOR, 1), layer=3)
    both.save("both.safetensors")
    piped(folder, "Hi\n/save chat.jsonl", "--direction both.safetensors --alpha 2")
    assert [turn["response"] for turn in saved()] == answers("Hi", steer=2 * both) != answers("Hi", steer=2 * DIRECTION)


def test_a_base_model_continues_plain_text_and_bytes_that_are_not_text_do_no_harm(tmp_path):
    result = piped(tiny.save(tmp_path / "base", template=None), b"caf\xe9\n/save chat.jsonl", "")
    assert "no chat template" in result.stderr
    assert [(turn["prompt"], turn["format"]) for turn in saved()] == [("caf\ufffd", "plain")]


def test_another_models_direction_needs_force(folder):
    vs.Direction(VECTOR, layer=1, origin={"model": "acme/other"}).save("other.safetensors")
    with pytest.raises(vs.VoiceswitchError, match=r"estimated on acme/other.*--force"):
        piped(folder, "Hi", "--direction other.safetensors")
    assert piped(folder, "Hi", "--direction other.safetensors --force --alpha 1").stdout.strip()


@pytest.mark.parametrize(
    ("lines", "flags", "message"),
    [
        ("", "--alpha 2", "a --direction to steer along"),
        ("/alpha 2", "", "There is no direction"),
        ("/alpha nan", "--direction d.safetensors", "give a number"),
        ("Hi\n/compare", "--direction d.safetensors", "At strength 0"),
        ("/retry", "", "Nothing has been said"),
        ("/rety", "", "Did you mean '/retry'"),
        ("/template maybe", "", "/template on or /template off"),
        ("Hi\n/save d.safetensors", "", "already exists"),
        ("Hi\n/save a.csv\n/save a.csv\n/clear\nHo\n/save a.csv", "", "already exists"),
        ("zq " * 400, "", "holds 512. Start afresh with /clear"),
    ],
)
def test_piped_a_mistake_ends_the_command(folder, lines, flags, message):
    with pytest.raises(vs.VoiceswitchError, match=message):
        piped(folder, lines, flags)


class Terminal:
    """The chat as a process of its own, whose controlling terminal is a pseudo-terminal."""

    def __init__(self, *words):
        self.screen, self._unread = b"", 0
        self._ours, theirs = os.openpty()
        start = "import os; os.login_tty(os.dup(0)); from voiceswitch.cli import main; main()"
        inherited = {name: value for name, value in os.environ.items() if "COLOR" not in name}
        self.process = subprocess.Popen(
            [sys.executable, "-c", start, *words],
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            env={**inherited, "TERM": "xterm-256color"},
        )
        os.close(theirs)

    def type(self, keys):
        os.write(self._ours, keys.encode())

    def until(self, text):
        """What has appeared since the last call, up to this text."""
        while (found := self.screen.find(text.encode(), self._unread)) < 0:
            assert select.select([self._ours], [], [], 300)[0], self.screen
            try:
                self.screen += os.read(self._ours, 65536)
            except OSError:
                pytest.fail(f"The chat ended:\n{self.screen.decode()[-2000:]}")
        start, self._unread = self._unread, found + len(text.encode())
        return self.screen[start : self._unread].decode()

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._ours)


def save_parrot(folder, text):
    """A model that repeats `text`, whose characters must all differ, for ever."""
    network, tokenizer = tiny.network(eos_token_id=None, max_position_embeddings=100_000), tiny.tokenizer()
    cycle = [tokenizer.encode(character)[0] for character in text]
    with torch.no_grad():
        for name, parameter in network.named_parameters():
            parameter.fill_(1 if "norm" in name else 0)
        embeddings, head = network.get_input_embeddings().weight, network.get_output_embeddings().weight
        embeddings[:, len(cycle) - 1] = 1  # any other token is followed by the first
        for place, token in enumerate(cycle):
            embeddings[token] = torch.eye(tiny.WIDTH)[place]
            head[cycle[(place + 1) % len(cycle)], place] = 10
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
def test_in_a_terminal_tokens_are_tinted_control_characters_are_harmless_and_ctrl_c_stops_only_the_answer():
    save_parrot("parrot", "AB\x1b]0;x\x07\r\x08Z")  # it would set the window's title and rub out its words
    vs.Direction(np.eye(tiny.WIDTH)[1], layer=1, origin={"calibration": [0, 0.25]}).save("b.safetensors")
    terminal = Terminal("chat", "./parrot", "--direction", "b.safetensors", "--max-tokens", "20000")
    try:
        terminal.until("you> ")
        terminal.type("Hello\r")
        answer = terminal.until("Z")
        assert re.search(r"A\x1b\[38;5;16;48;5;209mB\x1b\[0m\\x1b\]0;x\\x07\\r\\x08Z$", answer), answer
        terminal.type("\x03")
        terminal.until("Stopped.")
        terminal.until("you> ")

        terminal.type("/nonsense\r")
        assert "There is no command /nonsense" in terminal.until("you> ")
        terminal.type("/alpha 0.01\r")
        terminal.until("you (+0.01)> ")
        terminal.type("Again\r")
        terminal.until("Z")
        terminal.type("\x03")
        terminal.until("you (+0.01)> ")
        terminal.type("/save chat.jsonl\r")
        assert "Wrote chat.jsonl" in terminal.until("you (+0.01)> ")
        terminal.type("\x04")
        assert terminal.process.wait(300) == 0
    finally:
        terminal.close()
    assert not re.search(rb"\x1b\]|\x07|\x08", terminal.screen)
    assert [(turn["prompt"], turn["finish"], turn["response"][:4]) for turn in saved()] == [
        ("Hello", "interrupted", "AB\x1b]"),
        ("Again", "interrupted", "AB\x1b]"),
    ]
