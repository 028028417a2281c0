"""Loading, hardware, and what a Python user can get wrong."""

import numpy as np
import pytest
import tiny
import torch
from engine import families, reference
from transformers import AutoModelForCausalLM

import voiceswitch as vs
from voiceswitch.engine import memory
from voiceswitch.models import hardware


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def model(folder):
    return vs.load(folder, dtype="float32", device="cpu")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dtype": "flaot32"}, "Did you mean 'float32'"),
        ({"device": "gpu"}, "cannot use the device 'gpu'"),
        ({"device": "meta"}, "cannot use the device 'meta'"),
        ({"batch_size": 0}, "batch_size"),
        ({"batch_size": 2.5}, "batch_size"),
        ({"tokenizer": "other"}, "brings its own tokenizer"),
    ],
)
def test_bad_options_of_load(folder, options, message):
    with pytest.raises(vs.VoiceswitchError, match=message):
        vs.load(folder, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "templat"}, "Did you mean 'template'"),
        ({"format": "plain", "system": "Be brief."}, "no system prompt"),
        ({"reps": 0}, "reps"),
        ({"reps": 1.5}, "reps"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"max_tokens": None}, "max_tokens"),
        ({"max_tokens": 600}, "holds 512"),
        ({"temperature": float("nan")}, "temperature"),
        ({"top_p": 0}, "top_p"),
        ({"steer": np.ones(32)}, "Wrap a vector"),
        ({"steer": vs.Direction(np.ones(32), layer=4)}, "layers 0 to 3"),
        ({"prompts": None}, "A prompt is a string"),
    ],
)
def test_bad_options_of_generate(model, options, message):
    with pytest.raises(vs.VoiceswitchError, match=message):
        model.generate(**{"prompts": "Hi", **options})


def test_prompts_come_alone_as_lists_or_as_conversations(model):
    conversation, expected = [{"role": "user", "content": "Hi"}], model.generate("Hi", max_tokens=3)
    for prompts in (["Hi"], iter(["Hi"]), conversation, [conversation]):
        assert model.generate(prompts, max_tokens=3) == expected
    assert model.generate([]) == []


def test_strength_zero_is_unsteered():
    model, direction = vs.load(families.network("qwen3"), tiny.tokenizer()), 0 * reference.direction(0, 1)
    for steer in (direction, vs.Steer(direction, "ablate")):
        assert model.generate("Hi", reps=3, max_tokens=6, steer=steer) == model.generate("Hi", reps=3, max_tokens=6)


def test_steering_reaches_the_first_token(model):
    plain, steered = (
        model.generate("Hi", max_tokens=1, temperature=0, steer=s) for s in (None, reference.direction(0, 3, scale=99))
    )
    assert plain[0].token_ids != steered[0].token_ids


def test_transformers_own_recording_hooks_do_not_hide_steering():
    network = tiny.network()
    network(torch.tensor([[1, 2]]), output_hidden_states=True)  # installs lasting hooks
    reference.assert_matches_stock(vs.load(network, tiny.tokenizer()), network)


def test_a_users_model_is_left_as_it_was_even_after_an_error():
    network, ids = tiny.network(), torch.tensor([[5, 6, 7]])
    expected = network(ids).logits
    model = vs.load(network.train(), tiny.tokenizer())
    with (
        network.model.norm.register_forward_hook(
            lambda _module, inputs, _output: None if inputs[0].shape[1] > 1 else 1 / 0
        ),
        pytest.raises(ZeroDivisionError),
    ):
        model.generate("Hi", steer=reference.direction(0, 1))
    assert network.training and torch.equal(network(ids).logits, expected)


@pytest.mark.parametrize(("native", "dtype"), [(False, "float32"), (True, "bfloat16")])
def test_the_default_dtype_follows_the_processor_and_not_the_checkpoint(native, dtype, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"amx_bf16": native})
    assert hardware.choose_dtype("auto", "cpu") == dtype
    if not native:
        assert "float32" in repr(vs.load(families.saved(tiny.network(dtype=torch.bfloat16), tmp_path), device="cpu"))


def test_the_limits_of_containers_and_slurm_jobs_are_read(tmp_path):
    files = {
        "cgroup": "0::/job/step\n4:memory:/old\n",
        "memory.max": "9000\n",
        "memory.stat": "anon 1000\nfile 7000\n",
        "job/memory.max": "5000\n",
        "job/memory.stat": "anon 500\nfile 4000\n",
        "job/step/memory.max": "max\n",
        "job/step/memory.stat": "anon 500\n",
        "memory/old/memory.limit_in_bytes": "3000\n",
        "memory/old/memory.stat": "total_rss 100\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert sorted(hardware.container_room(tmp_path, tmp_path / "cgroup")) == [2900, 4500, 8000]
    assert hardware.container_room(tmp_path / "none", tmp_path / "none") == []


def test_a_containers_limit_narrows_the_batch(monkeypatch):
    network = tiny.network()
    monkeypatch.setattr(hardware, "container_room", lambda: [1_000_000])
    capacity = memory.capacity_now(network, None)
    assert memory.cache_bytes(network.config, torch.float32) == 512
    assert 1 < capacity.rows < 100 and 0 < capacity.positions * 512 < 1_000_000


@pytest.mark.parametrize("hardware_needed", ["any", pytest.param("cuda", marks=families.GPU)])
def test_a_spread_model_matches_stock(folder, hardware_needed):
    pytest.importorskip("accelerate")
    model = vs.load(folder, dtype="float32", device="spread")
    assert "fast path" in repr(model)
    assert hardware_needed in ("any", model._runner.network.device.type)
    reference.assert_matches_stock(model, tiny.network())


@pytest.mark.gpu
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA devices")
def test_a_model_on_two_gpus_matches_stock(folder):
    places = {"model.embed_tokens": 0, "model.rotary_emb": 0, "model.norm": 1, "lm_head": 1}
    places |= {f"model.layers.{n}": n // 2 for n in range(tiny.LAYERS)}
    model = vs.load(AutoModelForCausalLM.from_pretrained(folder, device_map=places), tiny.tokenizer(), batch_size=4)
    assert "fast path" in repr(model)
    reference.assert_matches_stock(model, tiny.network())
