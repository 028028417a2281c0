"""Work that must not grow with the square of the number of prompts."""

import tracemalloc
from unittest.mock import patch

import numpy as np
import pytest
from experiments.world import World, prompts_of

from voiceswitch.core.prompt import Prompt
from voiceswitch.experiments import mechanism
from voiceswitch.method.by_condition import condition_arms


def test_the_switch_compares_no_prompt_with_every_other():
    world = World(prompts=prompts_of(300) + prompts_of(300, "control"))
    with patch.object(Prompt, "__eq__", autospec=True, side_effect=lambda a, b: a is b) as equal:
        assert [len(arm.prompts) for arm in condition_arms(world)["plain"]] == [300, 0, 300]
    assert equal.call_count <= 600


def test_the_share_explained_holds_no_table_of_all_pairs_of_responses():
    count = 3000
    means, squares, prompts = np.ones((count, 2)), np.full(count, 4.0), np.arange(count)
    mechanism.share_explained(means[:5], squares[:5], prompts[:5])  # imports scipy
    tracemalloc.start()
    try:
        assert mechanism.share_explained(means, squares, prompts).value == pytest.approx(0.5)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < count**2 / 4
