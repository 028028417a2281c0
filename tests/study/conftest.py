import os

import pytest
from judges.fake_api import serve
from study.lab import lab, models  # noqa: F401


@pytest.fixture
def server(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "OPENAI_", "VOICESWITCH_JUDGE_", "VOICESWITCH_MODEL_")):
            monkeypatch.delenv(name)
    yield from serve()
