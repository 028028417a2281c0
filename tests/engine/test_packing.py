"""Packed linear layers compute what the stock ones do."""

import pytest
import tiny
import torch
from engine import families, reference
from transformers import AutoModelForCausalLM

import voiceswitch as vs
from voiceswitch.engine.packing import PackedLinear, can_pack, pack

pytestmark = pytest.mark.skipif(not can_pack(tiny.network()), reason="only x86 processors pack")


@pytest.mark.parametrize("family", families.FAST)
def test_every_family_keeps_its_logits(family):
    network, ids = families.network(family), torch.arange(3, 15).view(2, 6)
    with torch.no_grad():
        for weight in network.parameters():
            if weight.ndim == 1:  # biases start at exactly 0, where a lost one would not show
                weight.uniform_(0.5, 1.5)
        expected = network(ids).logits
        pack(network)
        torch.testing.assert_close(network(ids).logits, expected, rtol=1e-4, atol=1e-4)


def test_a_checkpoint_of_16_bits_is_packed_and_matches_stock(tmp_path):
    folder = families.saved(tiny.network().bfloat16(), tmp_path)
    model = vs.load(folder, dtype="float32", device="cpu", batch_size=4)
    linear = [type(module) for module in model._runner.network.modules() if "Linear" in type(module).__name__]
    assert linear == [PackedLinear] * (7 * tiny.LAYERS + 1)
    reference.assert_matches_stock(model, AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32))


def test_a_model_that_reads_its_own_weights_stays_unpacked(tmp_path, monkeypatch):
    network = tiny.network().bfloat16()
    monkeypatch.setattr(
        type(network.model.layers[0].mlp), "forward", lambda mlp, x: mlp.down_proj(x @ mlp.up_proj.weight.T)
    )
    model = vs.load(families.saved(network, tmp_path), dtype="float32", device="cpu")
    assert type(model._runner.network.lm_head) is torch.nn.Linear


def _gone(*arguments):
    raise AttributeError("'_OpNamespace' 'mkldnn' object has no attribute")


@pytest.mark.parametrize("changed", [_gone, lambda inputs, weight: inputs, lambda inputs, *rest: inputs.repeat(1, 2)])
def test_a_pytorch_that_drops_or_changes_its_private_operator_samples_unpacked(changed, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.ops.mkldnn, "_linear_pointwise", changed)
    network = tiny.network()
    model = vs.load(families.saved(network, tmp_path), dtype="float32", device="cpu")
    assert not model._runner.objection
    reference.assert_matches_stock(model, network)
