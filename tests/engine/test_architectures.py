"""Every family gives the tokens and activations of stock transformers, on whichever path it takes."""

import pytest
import tiny
import torch
from engine import families, reference
from transformers import AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig

import voiceswitch as vs
from voiceswitch.core.prompt import Prompt
from voiceswitch.engine.memory import cache_bytes
from voiceswitch.study.dry_run import forecast


@pytest.mark.parametrize("device", families.DEVICES)
@pytest.mark.parametrize("origin", ["memory", "folder"])
@pytest.mark.parametrize("family", families.FAST)
def test_fast_families_match_stock(family, origin, device, tmp_path):
    network = families.network(family).to(device)
    if origin == "folder":
        model = vs.load(families.saved(network, tmp_path), dtype="float32", device=device, batch_size=4)
    else:
        model = vs.load(network, tiny.tokenizer(), batch_size=4)
    assert "fast path" in repr(model)
    reference.assert_matches_stock(model, network)


@pytest.mark.parametrize("family", families.FAST)
def test_fast_families_match_stock_with_the_cache_of_accelerators(family):
    network = families.network(family)
    with reference.using_cache("fixed shape"):
        model = vs.load(network, tiny.tokenizer(), batch_size=6)  # five rows are padded to six
        assert "fast path" in repr(model)
        reference.assert_matches_stock(model, network)


@pytest.mark.parametrize(
    ("family", "without"),
    [
        *((family, {"sliding_window": 500}) for family, shape in families.FAST.items() if "sliding_window" in shape),
        ("gemma2", {"attn_logit_softcapping": None}),
    ],
)
def test_the_windows_and_the_attention_cap_bite(family, without):
    model = vs.load(families.network(family, **without), tiny.tokenizer())
    with pytest.raises(AssertionError):
        reference.assert_matches_stock(model, families.network(family), [reference.trial(model, range(3, 22), 12)])


def test_a_model_that_was_loaded_without_its_attention_cap_is_read_with_it_and_left_as_it_was():
    capped, fused = families.network("gemma2"), families.network("gemma2")
    fused.config._attn_implementation = "sdpa"
    model = vs.load(fused, tiny.tokenizer())
    assert "fast path" in repr(model)
    model._runner.objection = "the test asks for transformers' own attention"
    reference.assert_matches_stock(model, capped, [reference.trial(model, range(3, 22), 12)])
    assert fused.config._attn_implementation == "sdpa"


def test_the_final_cap_bites_and_is_sampled_from():
    capped, bare = (families.network("gemma2", final_logit_softcapping=cap) for cap in (0.01, None))

    def distinct_tokens(network):
        responses = vs.load(network, tiny.tokenizer()).generate("Hi", reps=40, max_tokens=1, temperature=0.05)
        return len({tuple(response.token_ids) for response in responses})

    assert distinct_tokens(bare) < 6 and distinct_tokens(capped) > 30


@pytest.mark.parametrize("device", families.DEVICES)
@pytest.mark.parametrize("family", families.STOCK)
def test_other_families_match_on_the_stock_path(family, device, tmp_path):
    network = families.network(family).to(device)
    with pytest.warns(vs.VoiceswitchWarning, match="takes the stock path"):
        model = vs.load(families.saved(network, tmp_path), dtype="float32", device=device)
    reference.assert_matches_stock(model, network, reference.mixed_trials(model, lengths=(1, 9)))


@pytest.mark.filterwarnings("ignore:.*stock path")
@pytest.mark.parametrize("family", families.MULTIMODAL)
def test_multimodal_checkpoints_match_stock_and_are_sized(family, tmp_path):
    network = families.multimodal(family)
    folder = families.saved(network, tmp_path)
    model = vs.load(folder, dtype="float32", device="cpu")
    reference.assert_matches_stock(model, network, reference.mixed_trials(model, lengths=(6,)))
    (footprint,) = forecast(vs.Study(pairs=[{"model": str(folder)}]), "cpu", None, False).models
    used = model._runner.network.config
    assert footprint.rows and footprint.weights >= sum(weight.numel() for weight in network.get_decoder().parameters())
    assert cache_bytes(used, torch.float32) == 2 * 4 * 2 * (48 if family == "gemma4" else 32)


@pytest.mark.parametrize("origin", ["memory", "folder"])
def test_a_lora_adapter_matches_on_the_stock_path(origin, tmp_path):
    peft = pytest.importorskip("peft")
    base = AutoModelForCausalLM.from_pretrained(tiny.save(tmp_path / "base"))
    adapted = peft.get_peft_model(base, peft.LoraConfig(r=4, init_lora_weights=False, task_type="CAUSAL_LM")).eval()
    adapted.save_pretrained(tmp_path / "adapter")
    with pytest.warns(vs.VoiceswitchWarning, match="has an adapter"):
        model = (
            vs.load(adapted, tiny.tokenizer())
            if origin == "memory"
            else vs.load(tmp_path / "adapter", dtype="float32", device="cpu")
        )
    trials = reference.mixed_trials(model, lengths=(5,))
    reference.assert_matches_stock(model, adapted, trials)
    with pytest.raises(AssertionError):
        reference.assert_matches_stock(model, tiny.network(), trials[:1])


def test_a_model_marked_as_quantised_takes_the_stock_path():
    network = tiny.network()
    network.config.quantization_config = {"quant_method": "awq"}
    with pytest.warns(vs.VoiceswitchWarning, match="is quantised"):
        assert "stock path" in repr(vs.load(network, tiny.tokenizer()))


def test_a_quantised_checkpoint_matches_on_the_stock_path(tmp_path, monkeypatch):
    modules = pytest.importorskip("bitsandbytes.nn.modules")
    monkeypatch.setattr(modules, "has_avx512bf16", lambda: False)  # that kernel rounds to bfloat16
    folder = tiny.save(tmp_path / "whole", hidden_size=64, intermediate_size=64, head_dim=32)
    four_bits = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    quantised = AutoModelForCausalLM.from_pretrained(folder, quantization_config=four_bits, device_map="cpu")
    with pytest.warns(vs.VoiceswitchWarning, match="is quantised"):
        model = vs.load(families.saved(quantised, tmp_path / "quantised"), dtype="float32", device="cpu")
    trials = [reference.trial(model, range(3, 9), 6, steer=steer) for steer in reference.every_steer(width=64)]
    reference.assert_matches_stock(model, quantised, trials)
    with pytest.raises(AssertionError):
        reference.assert_matches_stock(model, AutoModelForCausalLM.from_pretrained(folder), trials[:1])


def test_longrope_matches_before_at_and_past_its_switch():
    rope = {"rope_type": "longrope", "rope_theta": 1e4, "short_factor": [1.0] * 4, "long_factor": [8.0] * 4}
    network = tiny.network("phi3", rope_parameters=rope, original_max_position_embeddings=20)
    model = vs.load(network, tiny.tokenizer())
    assert "fast path" in repr(model)
    steers = reference.every_steer()
    one_side = [reference.trial(model, range(3, 3 + length), 6, steer=steer) for length in (5, 25) for steer in steers]
    crossing = [reference.trial(model, range(3, 18), 12, steer=steer) for steer in steers]
    responses = reference.results(model, one_side + crossing)
    for trial, response in zip(one_side, responses, strict=False):
        reference.assert_greedy(network, trial, response)
    for trial, response in zip(crossing, responses[len(one_side) :], strict=True):
        # The switch changes every earlier position too, so each step needs a pass of its own.
        ids = response.token_ids
        steps = (reference.forward(network, trial.prompt.ids, ids[:n], trial.steer)[0][-1] for n in range(12))
        assert ids == [int(logits.argmax()) for logits in steps]


def test_a_model_that_mixes_tokens_outside_attention_is_kept_off_the_fast_path():
    network = tiny.network()
    network.model.layers[2].mlp.register_forward_hook(lambda _module, _inputs, output: output.cumsum(1))
    with pytest.warns(vs.VoiceswitchWarning, match="its logits differ from the stock ones"):
        assert "stock path" in repr(vs.load(network, tiny.tokenizer()))


def test_a_residual_stream_of_another_rank_is_refused():
    network = tiny.network()
    block = network.model.layers[0]
    block.forward = lambda hidden, **_: hidden[None]
    with pytest.raises(vs.VoiceswitchError, match="has 4 axes"):
        vs.load(network, tiny.tokenizer())


def test_smollm2_matches_stock():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model = vs.load(name, dtype="float32", device="cpu")
    assert "fast path" in repr(model)
    tokenizer = AutoTokenizer.from_pretrained(name)
    ids = tokenizer.apply_chat_template([{"role": "user", "content": "Who are you?"}], add_generation_prompt=True)[
        "input_ids"
    ]
    assert list(model._render(Prompt.of("Who are you?"), "template", None, 1).ids) == ids
    # Its start token is a role marker.
    assert 1 not in model._render(Prompt.of("Hi<|im_start|>"), "plain", None, 1).ids
    steers = reference.every_steer(last=29, width=576, scale=2.0)
    trials = [reference.trial(model, ids[-12:], 5, steer=steer, stop_ids=[2]) for steer in steers]
    reference.assert_matches_stock(model, AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32), trials)
