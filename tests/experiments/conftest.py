import pytest

from voiceswitch.stats import geometry, probes


@pytest.fixture(autouse=True)
def fewer_resamples(monkeypatch):
    monkeypatch.setattr(probes, "RESAMPLES", 200)
    monkeypatch.setattr(geometry, "RESAMPLES", 40)
