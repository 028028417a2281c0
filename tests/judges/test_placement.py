"""The bundled judge on a GPU. Where there is none, the CPU takes an accelerator's way."""

import pytest
import torch
from engine import families
from judges.test_reader import WINDOWS, encoder, scored

from voiceswitch.core.errors import VoiceswitchWarning
from voiceswitch.judges.bundled import placement, reader
from voiceswitch.judges.bundled.reader import Reader


@pytest.fixture(params=families.DEVICES)
def device(request):
    return torch.device(request.param)


@pytest.fixture
def placed(device, monkeypatch):
    """Places a reader, which `meanwhile` may damage as it moves."""

    def place(one, meanwhile=lambda: None):
        def move_layers(device):
            Reader.move_layers(one, device)
            monkeypatch.setattr(reader, "is_accelerator", lambda _: True)
            meanwhile()

        monkeypatch.setattr(placement, "is_accelerator", lambda _: True)
        monkeypatch.setattr(reader, "_ACCELERATOR_BATCH_VALUES", 8192)
        monkeypatch.setattr(one, "move_layers", move_layers)
        placement.place([one], device)

    return place


def test_a_gpu_gives_the_cpus_scores_whatever_the_neighbours(device, placed):
    one = Reader(*encoder(), depths=(1, 3))
    expected = scored(one)
    placed(one)
    assert one._device.type == device.type
    torch.testing.assert_close(scored(one), expected, atol=1e-3, rtol=0)
    torch.testing.assert_close(one.score(WINDOWS[7:8])[0], expected[7], atol=1e-3, rtol=0)


def test_a_full_gpu_leaves_the_judge_on_the_cpu(placed):
    def out_of_memory():
        raise torch.OutOfMemoryError("CUDA out of memory.")

    one = Reader(*encoder(), depths=(3,))
    with pytest.warns(VoiceswitchWarning, match="stays on the CPU, because .* has no room"):
        placed(one, out_of_memory)
    assert all(weight.is_cpu for weight in one.parameters())
    assert scored(one).isfinite().all()


def test_a_gpu_that_gives_other_scores_is_not_used(placed):
    one = Reader(*encoder(), depths=(3,))
    last = one.encoder.encoder.layer[-1].output
    with pytest.warns(VoiceswitchWarning, match="gives other scores"):
        placed(one, lambda: last.register_forward_hook(lambda _module, _inputs, output: -output))
    assert all(weight.is_cpu for weight in one.parameters())


@pytest.mark.parametrize(
    ("asked", "gpus", "expected"),
    [("auto", 2, "cuda"), ("spread", 2, "cuda:0"), ("cpu", 2, "cpu"), ("cuda:99", 0, "cpu"), ("spread", 0, "cpu")],
)
def test_the_judge_follows_the_studys_device_where_this_machine_has_it(asked, gpus, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(gpus))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    assert placement.judge_device(asked) == torch.device(expected)
