import numpy as np
import pytest
import tiny

import voiceswitch as vs


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def model(folder):
    return vs.load(folder, dtype="float32", device="cpu")


@pytest.fixture
def direction():
    return vs.Direction(np.random.default_rng(0).standard_normal(tiny.WIDTH), layer=1)
