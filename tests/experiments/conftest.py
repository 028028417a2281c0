import pytest

from voiceswitch.stats import angles, roc


@pytest.fixture(autouse=True)
def fewer_resamples(monkeypatch):
    monkeypatch.setattr(roc, "RESAMPLES", 200)
    monkeypatch.setattr(angles, "RESAMPLES", 40)
