"""The quicker modules for a CPU compute what the stock ones do."""

import pytest
import tiny
import torch
from engine import families, reference
from transformers import AutoModelForCausalLM

import voiceswitch as vs
from voiceswitch.engine.packing import HalvedLinear, PackedLinear, can_pack, pack, packed

pytestmark = pytest.mark.skipif(not can_pack(tiny.network()), reason="only x86 processors pack")


def assert_packing_changes_nothing(network):
    ids = torch.arange(3, 15).view(2, 6)
    with torch.no_grad():
        for weight in network.parameters():
            if weight.ndim == 1:  # norms start at exactly 0 or 1, where different formulas agree
                weight.uniform_(0.5, 1.5)
        expected = network(ids).logits
        pack(network)
        torch.testing.assert_close(network(ids).logits, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("saved_in", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("family", families.FAST)
def test_every_family_keeps_its_logits(family, saved_in):
    assert_packing_changes_nothing(families.network(family).to(saved_in).float())


@pytest.mark.parametrize("size", [1e-6, 0.003, 0.2, 1e5])
def test_weights_saved_in_bfloat16_are_halved_and_lose_no_bit(size):
    torch.manual_seed(0)
    linear = torch.nn.Linear(512, 300, bias=False).requires_grad_(False)
    linear.weight.copy_((size * torch.randn(300, 512)).bfloat16())
    layer = packed(linear)
    assert type(layer) is HalvedLinear
    assert torch.equal(layer(torch.eye(512)), linear.weight.T)


@pytest.mark.parametrize("odd_one", [0.01 * (1 + 2**-20), torch.nan, torch.inf])
def test_one_weight_that_float16_cannot_hold_keeps_the_layer_whole(odd_one):
    linear = torch.nn.Linear(8, 300).half().float().requires_grad_(False)
    assert type(packed(linear)) is HalvedLinear
    linear.weight[-1, -1] = odd_one
    assert type(packed(linear)) is PackedLinear


def test_a_pytorch_without_the_halving_kernel_packs_as_usual(monkeypatch):
    monkeypatch.setattr(torch.ops, "quantized", object())
    assert type(packed(torch.nn.Linear(8, 8).half().float())) is PackedLinear


def test_a_checkpoint_of_16_bits_is_halved_and_matches_stock(tmp_path):
    folder = families.saved(tiny.network().bfloat16(), tmp_path)
    model = vs.load(folder, dtype="float32", device="cpu", batch_size=4)
    assert type(model._runner.network.lm_head) is HalvedLinear
    reference.assert_matches_stock(model, AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32))


def test_a_model_that_reads_its_own_weights_stays_unpacked(tmp_path, monkeypatch):
    network = tiny.network().bfloat16()
    monkeypatch.setattr(
        type(network.model.layers[0].mlp), "forward", lambda mlp, x: mlp.down_proj(x @ mlp.up_proj.weight.T)
    )
    model = vs.load(families.saved(network, tmp_path), dtype="float32", device="cpu")
    assert type(model._runner.network.lm_head) is torch.nn.Linear


def test_llamas_activation_and_norms_are_replaced():
    network = tiny.network()
    pack(network)
    block = network.model.layers[0]
    assert (block.mlp.gate_proj.activation, type(block.input_layernorm)) == ("swish", torch.nn.RMSNorm)


def test_modules_that_only_look_like_llamas_are_left_alone():
    network = tiny.network()
    mlp, norm = network.model.layers[0].mlp, network.model.layers[1].input_layernorm
    stock_norm = norm.forward
    mlp.forward = lambda x: mlp.down_proj(mlp.act_fn(2 * mlp.gate_proj(x)) * mlp.up_proj(x))
    norm.forward = lambda x: stock_norm(x - x.mean(-1, keepdim=True))
    assert_packing_changes_nothing(network)
