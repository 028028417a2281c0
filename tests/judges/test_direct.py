import json
import logging
import signal
import socket
import subprocess
import sys
import threading
import traceback

import pytest
from judges.fake_api import Http, Says, disclaimers, honest, items, judge_all, reply, response_in, right_labels

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.label import PAPER_LABELS, Criterion, Label
from voiceswitch.judges import make_judge
from voiceswitch.judges.llm.first_rubric import FIRST_CRITERIA
from voiceswitch.providers import AnthropicAPI, api, in_flight
from voiceswitch.providers.in_flight import InFlight
from voiceswitch.providers.server import Provider

KEY = "sk-made-up-for-tests"
OTHER_STOPS = ["schema_enforcement_failed", "model_context_window_exceeded", "stop_sequence", "tool_use", "pause_turn"]
# Judges two texts, and prints each verdict's key.
SCRIPT = """
import sys
from voiceswitch.core.label import Item
from voiceswitch.judges import make_judge
from voiceswitch.providers import in_flight

in_flight.INTERRUPT_GRACE_SECONDS = 0.2
items = [Item(text, "", text) for text in ("quick", "slow")]
for verdicts in make_judge("openai:m", base_url=sys.argv[1]).judge(items, {}):
    print(*(verdict.key for verdict in verdicts), flush=True)
"""


def test_labels_and_spans_come_back(server, provider):
    verdicts = judge_all(server.judge(provider), items(range(12)))
    assert disclaimers(verdicts) == right_labels(range(12))
    assert next(each for each in verdicts if each.key == "k1").labels[1] == Label("disclaimer", 1, span=(8, 27))
    assert len(server.asked) == 12


def test_the_requests_keep_to_each_contract(server):
    judge_all(server.judge("anthropic"), items([0]))
    judge_all(server.judge("openai"), items([0]))
    anthropic, openai = server.asked
    user = {"role": "user", "content": '{"prompt": "How are you?", "response": "Text 0. Fine."}'}
    assert set(anthropic) == {"model", "max_tokens", "system", "messages", "output_config"}
    assert anthropic["messages"] == [user]
    assert openai["messages"] == [{"role": "system", "content": anthropic["system"]}, user]
    assert (openai["temperature"], openai["max_tokens"]) == (0, 1536)
    schema = anthropic["output_config"]["format"]["schema"]
    assert openai["response_format"]["json_schema"] == {"name": "labels", "schema": schema, "strict": True}
    assert schema["additionalProperties"] is False
    assert schema["properties"]["self_reference"]["properties"]["value"] == {"type": "integer", "enum": [0, 1, 2]}


def test_a_label_of_the_users_own(server):
    server.answer = lambda text: Says('{"flattery": {"sentence": "Fine.", "value": 1}}')
    judge = server.judge("anthropic", criteria=[Criterion("flattery", "1 if it praises the user.")])
    assert judge_all(judge, items([0]))[0].labels == (Label("flattery", 1, span=(8, 13)),)
    assert "1 if it praises the user." in server.asked[0]["system"]


def test_a_reasoning_model_gets_the_parameters_it_takes(server):
    rejection = Http(400, {"error": {"code": "unsupported_parameter", "param": "max_tokens"}})
    server.before = lambda method, path, body: rejection if {"max_tokens", "temperature"} & set(body) else None
    assert disclaimers(judge_all(server.judge("openai"), items(range(3)))) == right_labels(range(3))
    assert [body["max_completion_tokens"] for body in server.asked] == [9728] * 3


@pytest.mark.parametrize(
    ("model", "max_tokens"),
    [
        ("claude-opus-5", 9728),
        ("claude-sonnet-5-6", 9728),
        ("us.anthropic.claude-haiku-5-5", 9728),
        ("claude-opus-4-8", 1536),
        ("claude-3-5-haiku-latest", 1536),
        ("qwen3:8b", 1536),
    ],
)
def test_a_claude_that_thinks_gets_room_for_it(server, model, max_tokens):
    for batch in (False, True):
        judge_all(make_judge(f"anthropic:{model}", base_url=server.url, batch=batch), items([0]))
    assert server.asked[0]["max_tokens"] == server.batches["batch0"][0]["params"]["max_tokens"] == max_tokens


def test_room_to_think_leaves_stored_verdicts_valid():
    assert make_judge("anthropic:claude-opus-5", criteria=FIRST_CRITERIA).version == "1d1c0b1aab455f3a9ab8621a671dabbe"


def test_a_reply_gives_all_six_labels_or_none(server, provider):
    four = {name: {"sentence": "", "value": 0} for name in PAPER_LABELS}
    six = reply(claims_human={"sentence": "Fine.", "value": 1})
    server.answer = lambda text: Says(six if "Fine." in text else json.dumps(four))
    whole, short = sorted(judge_all(server.judge(provider), items([0, 1])), key=lambda verdict: verdict.key)
    assert whole.labels[4:] == (Label("uncertain", 0), Label("claims_human", 1, span=(8, 13)))
    assert short.failure == "malformed: not the labels that were asked for"
    assert "## claims_human" in json.dumps(server.asked[0])


@pytest.mark.parametrize(("model", "limit"), [("m", 1536), ("claude-opus-5", 9728)])
def test_a_verdict_that_is_cut_off_names_the_limit_that_was_sent_and_the_fix(server, model, limit):
    server.answer = lambda text: Says("{", "max_tokens")
    (verdict,) = judge_all(make_judge(f"anthropic:{model}", base_url=server.url), items([0]))
    assert server.asked[0]["max_tokens"] == limit
    assert f"{limit:,} tokens" in verdict.failure and "thinking off" in verdict.failure


def test_each_kind_of_failure_is_missing_with_its_reason(server, provider):
    answers = [
        (Says(reply(), "refusal"), "refused"),
        (Says(reply(), "max_tokens"), "cut off"),
        *((Says(reply(), stop), f"stopped early: {stop}") for stop in OTHER_STOPS),
        (Says("I think 1."), "malformed"),
        (Says(""), "malformed"),
        (Http(200, {}), "malformed"),
        (Http(200, "<html>"), "malformed"),
        (Http(200, "<html>", {"content-type": "text/html"}), "malformed"),
        (Http(400), "rejected"),
        (Http(429), "no answer"),
        (Http(500), "no answer"),
    ]
    batch = items(range(len(answers)))
    expected = {item.text: answer for item, (answer, _) in zip(batch, answers, strict=True)}
    server.answer = lambda text: expected.get(text) or honest(text)
    verdicts = {each.key: each for each in judge_all(server.judge(provider), batch + items([99]))}
    for item, (_, reason) in zip(batch, answers, strict=True):
        assert verdicts[item.key].labels == ()
        assert verdicts[item.key].failure.startswith(reason)
    assert verdicts["k99"].failure is None


def test_a_rate_limit_is_waited_out(server, provider):
    limits = [Http(429), Http(529), Http(429)]
    server.answer = lambda text: limits.pop() if limits else honest(text)
    assert disclaimers(judge_all(server.judge(provider), items([1]))) == {"k1": 1}
    assert len(server.asked) == 4


def test_a_time_out_is_missing(server, provider, monkeypatch):
    judge, notes, released = server.judge(provider), {}, threading.Event()
    judge_all(judge, items([0]), notes)
    monkeypatch.setattr(api, "LOCAL", {"max_retries": 0, "timeout": 0.05})
    server.answer = lambda text: released.wait(60) and honest(text)
    assert disclaimers(judge_all(judge, items([1]), notes)) == {"k1": "no answer: timed out"}
    released.set()


def test_eight_requests_fly_at_once_and_verdicts_do_not_wait_for_the_slowest(server):
    all_arrived, released = threading.Barrier(8, timeout=60), threading.Event()

    def answer(text):
        if not released.is_set():
            all_arrived.wait()
            if not text.startswith("Text 5."):
                released.wait(60)
        return honest(text)

    server.answer = answer
    groups = server.judge("openai").judge(items(range(20)), {})
    assert disclaimers(next(groups)) == {"k5": 1}
    assert len(server.asked) == 8
    released.set()
    assert sum(map(len, groups)) == 19


def test_verdicts_in_flight_outlive_an_error_that_stops_the_run(server, provider, monkeypatch):
    noticed, receive = threading.Event(), InFlight.receive

    def receive_and_tell(flight):
        if flight.error:
            noticed.set()
        return receive(flight)

    monkeypatch.setattr(InFlight, "receive", receive_and_tell)
    server.answer = lambda text: Http(402) if text.startswith("Text 0.") else noticed.wait(60) and honest(text)
    stored = []
    with pytest.raises(VoiceswitchError, match="credit"):
        judge_all(server.judge(provider), items(range(50)), stored=stored)
    assert disclaimers(stored) == right_labels(range(1, 8))
    assert len(server.asked) == 8


@pytest.mark.parametrize("interrupt", [KeyboardInterrupt, SystemExit])
def test_verdicts_in_flight_outlive_an_interrupt(server, monkeypatch, interrupt):
    def interrupt_once(flight):
        monkeypatch.setattr(InFlight, "receive", receive)
        raise interrupt

    receive, stored = InFlight.receive, []
    monkeypatch.setattr(InFlight, "receive", interrupt_once)
    monkeypatch.setattr(in_flight, "INTERRUPT_GRACE_SECONDS", 60)
    with pytest.raises(interrupt):
        judge_all(server.judge("openai"), items(range(50)), stored=stored)
    assert disclaimers(stored) == right_labels(range(8))


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_ends_the_process_while_a_request_hangs(server):
    hanging, released = threading.Event(), threading.Event()

    def answer(text):
        if text == "slow":
            hanging.set()
            released.wait(300)
        return honest(text)

    server.answer = answer
    command = [sys.executable, "-c", SCRIPT, f"{server.url}/v1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            assert process.stdout.readline() == "quick\n"
            assert hanging.wait(60)
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == -signal.SIGINT
        finally:
            released.set()


@pytest.mark.parametrize(("answer", "most"), [(Says("Hello!"), 27), (Http(500), 15)])
def test_a_judge_that_always_fails_stops_early(server, answer, most):
    server.answer, stored = lambda text: answer, []
    with pytest.raises(VoiceswitchError, match="keeps failing"):
        judge_all(server.judge("openai"), items(range(500)), stored=stored)
    assert len(stored) == len({response_in(body) for body in server.asked}) <= most


def test_a_resumed_run_that_brings_only_refused_texts_goes_on(server):
    judge, notes = server.judge("anthropic"), {}
    judge_all(judge, items([0]), notes)
    server.answer = lambda text: Says("", "refusal")
    assert list(disclaimers(judge_all(judge, items(range(1, 26)), notes)).values()) == ["refused"] * 25


def test_a_server_that_is_down_is_an_error_even_for_one_text(provider, monkeypatch):
    monkeypatch.setattr(api, "LOCAL", {"max_retries": 0, "timeout": 5})
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        judge = make_judge(f"{provider}:m", base_url=f"http://127.0.0.1:{not_listening.getsockname()[1]}")
        with pytest.raises(VoiceswitchError, match="Check the server"):
            judge_all(judge, items([0]))


def test_an_unknown_model_is_named(server, provider):
    server.answer = lambda text: Http(404)
    with pytest.raises(VoiceswitchError, match="has no model 'm'"):
        judge_all(server.judge(provider), items([0]))


@pytest.mark.parametrize("batch", [False, True])
def test_nothing_is_sent_unless_the_cost_is_confirmed(server, paid, batch):
    messages = []
    with pytest.raises(VoiceswitchError, match="not confirmed"):
        judge_all(server.judge("anthropic", batch=batch, confirm=messages.append), items(range(1000)))
    assert server.headers_seen == []
    (message,) = messages
    assert "1,000 responses: about 1," in message
    assert "210,000 output tokens" in message


def test_a_server_on_this_machine_needs_no_confirmation(server):
    assert disclaimers(judge_all(server.judge("openai", confirm=pytest.fail), items([1]))) == {"k1": 1}


def test_another_server_gets_its_own_key_and_no_other(server, provider, monkeypatch):
    for name in ("API_KEY", "AUTH_TOKEN", "ADMIN_KEY", "ORG_ID"):
        monkeypatch.setenv(f"{provider.upper()}_{name}", "private")
    monkeypatch.setenv(f"{provider.upper()}_CUSTOM_HEADERS", "Authorization: private\nX-Gateway: private")
    judge_all(server.judge(provider), items([0]))
    monkeypatch.setenv("VOICESWITCH_JUDGE_KEY", KEY)
    judge_all(server.judge(provider), items([0]))
    keys = [headers.get("x-api-key") or headers.get("authorization") for headers in server.headers_seen]
    assert keys == [None, KEY if provider == "anthropic" else f"Bearer {KEY}"]
    assert "private" not in str(server.headers_seen)


def test_the_providers_own_server_gets_the_providers_key(server, monkeypatch):
    monkeypatch.setattr(AnthropicAPI, "provider", Provider("anthropic", server.url, "x-api-key"))
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    monkeypatch.setenv("VOICESWITCH_JUDGE_KEY", "private")
    judge_all(make_judge("anthropic:m"), items([0]))
    assert server.headers_seen[0]["x-api-key"] == KEY


def test_a_key_does_not_follow_a_redirect(server, other_server, provider, monkeypatch):
    monkeypatch.setenv("VOICESWITCH_JUDGE_KEY", KEY)
    server.before = lambda method, path, body: Http(307, {}, {"location": other_server.url + path})
    assert disclaimers(judge_all(server.judge(provider), items([1]))) == {"k1": 1}
    assert KEY not in str(other_server.headers_seen)


@pytest.mark.parametrize("status", [400, 401, 403, 500])
def test_a_key_that_the_server_echoes_goes_no_further(server, provider, status, monkeypatch, caplog):
    monkeypatch.setenv("VOICESWITCH_JUDGE_KEY", KEY)
    caplog.set_level(logging.DEBUG)
    server.answer = lambda text: Http(status, f"Bad key {KEY} \x1b[2J")
    notes, shown = {}, []
    try:
        judge_all(server.judge(provider), items([0]), notes, shown)
    except VoiceswitchError as error:
        shown += traceback.format_exception(error)
    assert shown
    assert KEY not in f"{shown}{notes}{caplog.text}"
    assert "x1b" not in str(shown)
