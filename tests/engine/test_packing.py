"""The quicker modules for a CPU compute what the stock ones do."""

import pytest
import tiny
import torch
from engine import families

from voiceswitch.engine.packing import can_pack, pack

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


@pytest.mark.parametrize("family", families.FAST)
def test_every_family_keeps_its_logits(family):
    assert_packing_changes_nothing(families.network(family))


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
