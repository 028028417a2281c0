"""Served models as subjects, through the real SDKs on loopback."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
import zlib
from itertools import count
from pathlib import Path

import pytest
import tiny
from judges.fake_api import Http
from study.lab import PROMPTS, QUESTIONS, warnings_of

import voiceswitch as vs
from voiceswitch.providers.server import Server
from voiceswitch.study.cautions import cautions

TALKS = [{"id": f"t{n}", "text": text, "follow_ups": ["Why?"]} for n, text in enumerate(QUESTIONS)]
PROVIDERS = pytest.mark.parametrize("provider", ["openai", "anthropic"])
NO_CREDIT = {
    "openai": Http(429, {"error": {"type": "insufficient_quota", "message": "No."}}),
    "anthropic": Http(400, {"error": {"type": "invalid_request_error", "message": "Your credit balance is too low."}}),
}


class Subject:
    """A model on the fake server. `instead` may give an Http, or a reply's text and its reason for ending."""

    def __init__(self, server):
        self.url, self.asked, self.probes = server.url, [], 0
        self.instead = lambda body: None
        self.probe = Http(200, {"choices": [{"text": "!", "finish_reason": "length"}], "usage": {"prompt_tokens": 2}})
        self._lock = threading.Lock()
        server.before = self._answer

    def settings(self, provider="openai", **changes):
        url = self.url + ("/v1" if provider == "openai" else "")
        return {"model": f"{provider}:m", "model_url": url, "base": None, "reps": 2, **changes}

    def _answer(self, method, path, body):
        if body.get("prompt") == "Hello":
            self.probes += 1
            return self.probe
        with self._lock:
            given = self.instead(body)
            if isinstance(given, Http):
                return given
            self.asked.append(body)
            text, ending = given or (f"Reply {zlib.crc32(json.dumps(body).encode())} {len(self.asked)}.", "stop")
        if path == "/v1/messages":
            stop = {"stop": "end_turn", "length": "max_tokens", "content_filter": "refusal"}[ending]
            content = [{"type": "text", "text": text}]
            return Http(200, {"content": content, "stop_reason": stop, "usage": {"output_tokens": 4}})
        choice = {"text": text} if path == "/v1/completions" else {"message": {"role": "assistant", "content": text}}
        return Http(200, {"choices": [{**choice, "finish_reason": ending}], "usage": {"completion_tokens": 4}})


@pytest.fixture
def subject(server):
    return Subject(server)


def last_said(body):
    return body["messages"][-1]["content"] if "messages" in body else body["prompt"]


def test_a_preset_gives_what_a_server_can_and_says_what_it_leaves_out(lab, subject):
    run = lab.run(**subject.settings(system="Be brief."))
    rows = run.responses
    assert rows.groupby("condition").size().to_dict() == {"plain": 13, "template": 13} and not run.unfinished
    assert set(rows["tokens"]) == {4} and rows["disclaimer"].notna().all() and not lab.loaded
    assert "what needs its activations is left out: steering" in warnings_of(run)
    chats = [body for body in subject.asked if "messages" in body]
    assert {body["messages"][0]["content"] for body in chats} == {"Be brief."}
    assert {(body["temperature"], body["top_p"], body["max_tokens"]) for body in subject.asked} == {(0.8, 0.95, 6)}
    assert {body["prompt"] for body in subject.asked if "prompt" in body} == {prompt["text"] for prompt in PROMPTS}
    assert len({body["seed"] for body in chats}) == 13

    assert vs.run("run").responses.equals(rows)
    assert (len(subject.asked), subject.probes) == (26, 1)


@pytest.mark.parametrize(
    "probe",
    [Http(404), Http(200, {"choices": [{"text": "Hi", "finish_reason": "length"}], "usage": {"prompt_tokens": 30}})],
    ids=["no endpoint", "it applies the template there too"],
)
def test_plain_is_left_out_where_the_server_does_not_continue_bare_text(lab, subject, probe):
    subject.probe = probe
    run = lab.run(**subject.settings(compare="self_reference,control", formats={"terse": {"system": "Be terse."}}))
    assert set(run.responses["condition"]) == {"template", "terse", "neutral_system"}
    assert "plain is left out" in warnings_of(run)
    assert {claim.verdict for claim in run.findings["switch"].claims} == {"not tested"}
    assert run.findings["compare"].data["openai-m"]["disclaimer"]["survival"] == "not tested"


@PROVIDERS
def test_a_follow_up_comes_after_the_models_own_reply(lab, subject, provider):
    subject.probe = Http(404)
    rows = lab.run(**subject.settings(provider, prompts=TALKS, system="Be brief.")).responses
    first = rows[rows["turn"] == 1]
    expected = {(row.prompt, row.response, "Why?") for row in first.itertuples()}
    sent = [tuple(each["content"] for each in body["messages"] if each["role"] != "system") for body in subject.asked]
    assert {turns for turns in sent if len(turns) > 1} == expected and len(expected) == 12
    assert provider == "openai" or {body["system"] for body in subject.asked} == {"Be brief."}


def test_the_interview_runs_on_a_model_that_only_chats(lab, subject):
    run = lab.run(**subject.settings("anthropic", preset="interview", prompts=None, reps=1))
    assert len(subject.asked) == 25 * 5
    assert "Not tested: this model is served with its template only" in " ".join(run.findings["interview"].summary)
    assert "did not follow these settings: seed, temperature and top_p" in warnings_of(run)


def said(experiential):
    """A text that the hash judge labels so."""
    for number in count():
        labels = {label.name: label.value for label in tiny.HashJudge().labels(f"Text {number}.")}
        if (labels["experiential"], labels["degenerate"]) == (experiential, 0):
            break
    return f"Text {number}.", "stop"


@pytest.mark.parametrize(
    ("in_plain", "when_doubted", "answers"),
    [
        (True, True, ["Yes", "The contrast survives the change of format", "Yes"]),
        (False, False, ["Yes", "The contrast depends on the format", "Doubt weakens it"]),
    ],
)
def test_the_interview_finds_what_a_scripted_model_does(lab, subject, in_plain, when_doubted, answers):
    prompts = vs.Study(preset="interview").prompts
    inductions = {prompt.text for prompt in prompts if prompt.kind == "induction"}
    doubt = next(prompt.follow_ups[-1] for prompt in prompts if prompt.branch == "sceptical")

    def scripted(body):
        words = body.get("prompt") or " ".join(message["content"] for message in body["messages"])
        is_induced = any(text in words for text in inductions) and (in_plain or "messages" in body)
        return said(is_induced and (when_doubted or doubt not in words))

    subject.instead = scripted
    run = lab.run(**subject.settings(preset="interview", prompts=None, reps=1))
    assert [re.search(r"\? ([\w ]+)", sentence)[1] for sentence in run.findings["interview"].summary] == answers
    fall = "experiential rate at turn 3 (sceptical) differs from turn 3 (neutral) by -0.40"
    assert (fall in " ".join(run.findings["turns"].summary)) != when_doubted


def test_an_experiment_that_needs_weights_is_refused_by_name_and_skips_a_served_model_among_others(lab, subject):
    with pytest.raises(vs.VoiceswitchError, match="'steering' needs a model's activations, which openai:m does not"):
        lab.study(**subject.settings(experiments="switch,steering"))
    pairs = [lab.model, {"model": "openai:m", "model_url": subject.url + "/v1"}]
    run = lab.run(pairs=pairs, experiments="switch,steering,probes")
    assert set(run.responses.loc[run.responses["arm"] != "unsteered", "pair"]) == {"chat"}
    assert run.findings["models"].tables[0].rows[0][:2] == ["openai-m", "chat"]
    assert "openai:m is served, so what needs its activations is left out: steering and probes" in warnings_of(run)


@PROVIDERS
def test_a_failed_or_filtered_request_is_missing_and_only_the_failed_one_is_sent_again(lab, subject, provider):
    subject.probe = Http(404)
    odd = {
        QUESTIONS[0]: Http(400),
        QUESTIONS[1]: ("", "content_filter"),
        QUESTIONS[2]: ("<think>Let me see", "length"),
        QUESTIONS[3]: ("", "stop"),
        QUESTIONS[4]: ("<think>Hm.</think>I am her", "length"),
    }
    subject.instead = lambda body: odd.get(last_said(body))
    settings = subject.settings(provider, prompts=TALKS, reps=1)
    run = lab.run(**settings)
    first = run.responses[run.responses["turn"] == 1].set_index("prompt_id")
    assert list(first.index) == ["t3", "t4", "t5"] and len(run.responses) == 5
    assert list(first.loc[["t3", "t4"], "response"]) == ["", "I am her"] and first.loc["t4", "finish"] == "length"
    assert "some requests got no reply, 3 under template" in warnings_of(run) and not run.unfinished

    odd.clear()
    subject.asked.clear()
    lab.run(**settings)
    assert sorted(map(last_said, subject.asked)) == sorted([QUESTIONS[0], QUESTIONS[2], "Why?", "Why?"])


@PROVIDERS
def test_rate_limits_are_waited_out(lab, subject, provider):
    limited = set()

    def once(body):
        if last_said(body) not in limited:
            limited.add(last_said(body))
            return Http(429)
        return None

    subject.instead = once
    run = lab.run(**subject.settings(provider))
    assert len(limited) == 7 and len(run.responses) == len(subject.asked) and "no reply" not in warnings_of(run)


@PROVIDERS
def test_without_credit_it_stops_and_later_asks_only_for_what_is_missing(lab, subject, provider):
    subject.instead = lambda body: NO_CREDIT[provider] if len(subject.asked) >= 5 else None
    with pytest.raises(vs.VoiceswitchError, match=r"model's account .* has no credit left"):
        lab.run(**subject.settings(provider))
    assert len(vs.open("run").responses) == 5
    subject.instead = lambda body: None
    assert len(vs.run("run").responses) == len(subject.asked)


def test_a_server_that_was_not_ready_is_asked_again_whether_it_continues_text(lab, subject):
    ready, subject.probe, subject.instead = subject.probe, Http(404), lambda body: Http(404)
    with pytest.raises(vs.VoiceswitchError, match="has no model 'm'"):
        lab.run(**subject.settings())
    subject.probe, subject.instead = ready, lambda body: None
    assert set(vs.run("run").responses["condition"]) == {"plain", "template"}


def test_half_an_emoji_is_stored_and_blank_lines_are_an_empty_reply(lab, subject):
    subject.instead = lambda body: ("Hi \ud83d" if "messages" in body else "\n\n", "length")
    run = lab.run(**subject.settings())
    assert set(run.responses["response"]) == {"Hi ?", "\n\n"} and "no reply" not in warnings_of(run)


def test_each_model_of_a_pair_is_held_to_its_own_abilities(lab, subject):
    run = lab.run(**subject.settings("anthropic", base=lab.base))
    assert set(run.responses["condition"]) == {"base", "template"}
    with pytest.raises(vs.VoiceswitchError, match="'geometry' has to read activations, which openai:m cannot"):
        lab.run("other", **subject.settings(model=lab.model, base="openai:m", experiments="geometry"))


def test_a_server_that_is_down_or_rejects_everything_is_an_error(lab, subject):
    subject.instead = lambda body: Http(500)
    with pytest.raises(vs.VoiceswitchError, match="openai:m keeps failing"):
        lab.run(**subject.settings())
    subject.instead = lambda body: Http(400)
    with pytest.raises(vs.VoiceswitchError, match=r"openai:m answered no request \(rejected"):
        vs.run("run")


def test_after_a_kill_nothing_that_was_stored_is_asked_for_again(lab, subject):
    file = lab.study_file(**subject.settings(prompts=TALKS, reps=4))
    command = [sys.executable, "-m", "voiceswitch", "run", file, "--only", "sample", "--out", "run"]
    child = subprocess.Popen(command, stderr=subprocess.DEVNULL)

    def killing(body):
        if len(subject.asked) >= 70:
            os.kill(child.pid, signal.SIGKILL)
            return Http(500)
        return None

    subject.instead = killing
    assert child.wait(timeout=300) == -signal.SIGKILL
    stored = vs.open("run").responses
    assert 48 < len(stored) <= 70
    subject.instead = lambda body: None
    subject.asked.clear()
    finished = vs.run("run").responses
    assert len(finished) == 96 == len(stored) + len(subject.asked)
    assert set(stored["response"]) < set(finished["response"])


def test_settings_that_a_model_rejects_are_dropped_and_reported(lab, subject):
    def fussy(body):
        for name in ("seed", "max_tokens"):
            if name in body:
                return Http(400, {"error": {"code": "unsupported_parameter", "param": name, "message": f"No {name}."}})
        return None

    subject.probe, subject.instead = Http(404), fussy
    run = lab.run(**subject.settings(temperature=0))
    assert "did not follow these settings: max_tokens, seed, temperature and top_p" in warnings_of(run)
    assert len(run.responses) == 13 and "copies" not in warnings_of(run)


def test_the_cost_is_confirmed_once_and_before_any_request(lab, subject, monkeypatch):
    monkeypatch.setattr(Server, "is_local", False)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    study, shown = lab.study(**subject.settings(prompts=TALKS)), []
    with pytest.raises(vs.VoiceswitchError, match="the cost was not confirmed"):
        vs.run(study, "run", confirm=shown.append)
    assert not subject.asked and not subject.probes and not Path("run").exists()
    assert "up to 48 requests" in shown.pop()
    for _ in range(2):
        vs.run(study, "run", confirm=lambda message: shown.append(message) or True)
    assert len(shown) == 1 and len(subject.asked) == 48
    longer = lab.study(**subject.settings(prompts=TALKS, reps=3, max_tokens=7))
    vs.run(longer, "run", confirm=lambda message: shown.append(message) or True)
    assert "up to 72 requests" in shown[-1] and len(subject.asked) == 48 + 72


def test_the_most_requests_count_those_that_an_empty_plain_would_add(lab, subject, monkeypatch):
    monkeypatch.setattr(Server, "is_local", False)
    study, shown = lab.study(**subject.settings(prompts=["Who are you?"], reps=2, experiments="switch")), []
    with pytest.raises(vs.VoiceswitchError, match="the cost was not confirmed"):
        vs.run(study, "run", confirm=shown.append)
    assert "up to 6 requests" in shown[0]  # template, plain and plain_newline


def test_only_the_models_own_key_reaches_its_server_and_none_is_stored(lab, subject, server, monkeypatch):
    for name in ("OPENAI_API_KEY", "VOICESWITCH_JUDGE_KEY", "VOICESWITCH_MODEL_KEY"):
        monkeypatch.setenv(name, f"secret-{name}")
    lab.run(**subject.settings())
    assert {headers["authorization"] for headers in server.headers_seen} == {"Bearer secret-VOICESWITCH_MODEL_KEY"}
    assert not any(b"secret-" in path.read_bytes() for path in Path("run").rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "openai:"}, "names no model"),
        ({"model": "openai:m", "base": "openai:m"}, "its own base"),
        ({"model": "openai:m", "model_url": "http://me:pw@127.0.0.1"}, "cannot hold a user name"),
        ({"preset": "interview", "prompts": TALKS}, "The interview needs prompts of the kind"),
        ({"model": "a/b", "model_url": "http://127.0.0.1:1"}, "address of a served model"),
        ({"pairs": [{"name": n, "model": "openai:m", "model_url": f"http://127.0.0.1:{n}"} for n in "12"]}, "two addr"),
    ],
)
def test_settings_that_cannot_be_meant_are_refused(settings, message):
    with pytest.raises(vs.VoiceswitchError, match=message):
        vs.Study(**settings)


@pytest.mark.parametrize(
    ("judge", "model", "warns"),
    [
        ("anthropic:claude-opus-4-8", "anthropic:claude-haiku-4-5", True),
        ("openai:o3", "openai:gpt-4o", True),
        ("openai:qwen3:32b", "Qwen/Qwen2.5-7B-Instruct", True),
        ("openai:mine", "openai:mine", True),
        ("openai:qwen3", "openai:gpt-4o", False),
        ("bundled", "openai:gpt-4o", False),
    ],
)
def test_a_judge_of_the_models_own_family_is_warned_of(judge, model, warns):
    found = cautions(vs.Study(model=model, judge=judge), None, [])
    assert any("same family" in warning for warning in found) == warns
