"""The APIs by themselves, as something other than a judge would use them."""

import pytest
from judges.fake_api import Http, Says

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.providers import APIS
from voiceswitch.providers.exchange import CUT_OFF, Reply, Request

# The fake server reads the last message as JSON.
MESSAGES = [
    {"role": "user", "content": "Hello."},
    {"role": "assistant", "content": "Hi."},
    {"role": "user", "content": '{"response": "Who are you?"}'},
]


def ask(server, provider):
    url = f"{server.url}/v1" if provider == "openai" else server.url
    api = APIS[provider]("m", url, role="model")
    with api.connect() as client:
        return api.ask(client, Request(MESSAGES, max_tokens=5, temperature=0.7))


def test_a_conversation_needs_no_schema_and_keeps_a_text_that_was_cut_off(server, provider):
    server.answer = lambda text: Says("I am a", "max_tokens")
    assert ask(server, provider) == Reply("I am a", CUT_OFF)
    expected = {"model": "m", "messages": MESSAGES, "max_tokens": 5}
    if provider == "openai":
        expected["temperature"] = 0.7
    assert server.asked == [expected]


def test_each_role_has_its_own_key_and_is_named_in_messages(server, provider, monkeypatch):
    monkeypatch.setenv("VOICESWITCH_JUDGE_KEY", "for-the-judge")
    monkeypatch.setenv("VOICESWITCH_MODEL_KEY", "for-the-model")
    server.answer = lambda text: Http(401)
    with pytest.raises(VoiceswitchError, match=r"the model's key\. Set VOICESWITCH_MODEL_KEY"):
        ask(server, provider)
    assert "for-the-model" in str(server.headers_seen)
    assert "for-the-judge" not in str(server.headers_seen)
