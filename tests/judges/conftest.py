import os

import pytest
from judges.fake_api import serve

from voiceswitch.providers import batches
from voiceswitch.providers.server import Server


@pytest.fixture(autouse=True)
def no_real_keys(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "OPENAI_", "VOICESWITCH_JUDGE_")):
            monkeypatch.delenv(name)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(batches, "FIRST_POLL_SECONDS", 0.001)
    monkeypatch.setattr(batches, "SETTLE_SECONDS", 0.001)
    yield from serve()


@pytest.fixture
def other_server():
    yield from serve()


@pytest.fixture(params=["anthropic", "openai"])
def provider(request):
    return request.param


@pytest.fixture
def paid(monkeypatch):
    """The loopback server is taken for one that charges."""
    monkeypatch.setattr(Server, "is_local", False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
