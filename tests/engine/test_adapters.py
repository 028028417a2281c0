"""An adapter that PEFT loads gives PEFT's logits, and one that would be partly left out is refused."""

import peft
import pytest
import safetensors.torch
import tiny
import torch
from engine import families
from transformers import AutoModelForCausalLM, AutoModelForMultimodalLM

import voiceswitch as vs

pytestmark = pytest.mark.filterwarnings("ignore:.*stock path", "ignore::UserWarning:peft")
IDS = torch.tensor([[5, 6, 7, 8]])


def lora(**more):
    return peft.LoraConfig(**{"r": 4, "target_modules": ["q_proj", "v_proj"], "task_type": "CAUSAL_LM"} | more)


@pytest.fixture
def base(tmp_path):
    return AutoModelForCausalLM.from_pretrained(tiny.save(tmp_path / "base"))


def trained(base, config, folder):
    tuned = peft.get_peft_model(base, config).eval()
    for weight in tuned.parameters():
        if weight.requires_grad:
            weight.data += 0.3 * torch.randn_like(weight)
    tuned.save_pretrained(folder)
    return tuned


def assert_loads_as(tuned, folder):
    model = vs.load(folder, dtype="float32", device="cpu")
    torch.testing.assert_close(model._runner.network(IDS).logits, tuned(IDS).logits, atol=1e-4, rtol=1e-4)
    assert len(model.generate("Hi", max_tokens=2, steer=vs.Direction([1] * tiny.WIDTH, 1))) == 1
    return model


def rewrite(folder, change):
    file = folder / "adapter_model.safetensors"
    weights = {name: weight.clone() for name, weight in safetensors.torch.load_file(file).items()}
    safetensors.torch.save_file(change(weights), file)


@pytest.mark.parametrize(
    "config",
    [
        lora(use_dora=True),
        lora(modules_to_save=["lm_head", "embed_tokens", "norm"]),
        lora(rank_pattern={"q_proj": 2}, alpha_pattern={"v_proj": 3}, use_rslora=True, layers_to_transform=[1, 2]),
        lora(target_modules=["embed_tokens", "lm_head", "down_proj"], task_type=None),
        lora(trainable_token_indices=[5, 6]),
        peft.IA3Config(task_type="CAUSAL_LM"),
        peft.VeraConfig(r=4, target_modules=["q_proj"]),
    ],
    ids=["dora", "saved modules", "patterns", "embeddings", "trainable tokens", "ia3", "vera"],
)
def test_an_adapter_gives_what_it_gave_in_training(config, base, tmp_path):
    assert_loads_as(trained(base, config, tmp_path / "adapter"), tmp_path / "adapter")


@pytest.mark.parametrize(
    "config", [lora(), lora(modules_to_save=["embed_tokens", "lm_head"])], ids=["saved", "trained"]
)
def test_an_adapter_may_add_tokens(config, base, tmp_path):
    tokenizer = tiny.tokenizer(tiny.TEMPLATE.replace("<|open|>", "<|new|>"))
    tokenizer.add_tokens(["<|new|>"], special_tokens=True)
    tokenizer.save_pretrained(tmp_path / "adapter")
    base.resize_token_embeddings(len(tokenizer), pad_to_multiple_of=8, mean_resizing=False)
    assert_loads_as(trained(base, config, tmp_path / "adapter"), tmp_path / "adapter")


@pytest.mark.parametrize("family", ["llava", "llama4"])
def test_an_adapter_of_a_multimodal_model_needs_nothing_for_the_vision_tower(family, tmp_path):
    base = AutoModelForMultimodalLM.from_pretrained(families.saved(families.multimodal(family), tmp_path / "base"))
    tuned = trained(base, lora(), tmp_path / "adapter")
    rewrite(tmp_path / "adapter", lambda weights: {name: weights[name] for name in weights if "vision" not in name})
    assert_loads_as(tuned, tmp_path / "adapter")


def test_an_adapter_from_before_transformers_renamed_a_multimodal_models_parts(tmp_path):
    base = AutoModelForMultimodalLM.from_pretrained(families.saved(families.multimodal("llava"), tmp_path / "base"))
    tuned = trained(base, lora(target_modules=["down_proj"]), tmp_path / "adapter")
    old = "model.language_model.layers", "language_model.model.layers"
    rewrite(tmp_path / "adapter", lambda weights: {name.replace(*old): weights[name] for name in weights})
    assert_loads_as(tuned, tmp_path / "adapter")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda weights: {"_orig_mod." + name: weights[name] for name in weights}, "16 of its weights.* no effect"),
        (lambda weights: {name.replace("s.3.", "s.9."): weights[name] for name in weights}, "4 of its weights"),
        (lambda weights: {name: weights[name] for name in weights if "v_proj" not in name}, "lacks 8 weights"),
        (lambda weights: {name: weights[name][:3] for name in weights}, "has another shape"),
    ],
    ids=["all dead", "some dead", "some missing", "other shapes"],
)
def test_an_adapter_that_does_not_fit_is_refused(change, message, base, tmp_path):
    trained(base, lora(), tmp_path / "adapter")
    rewrite(tmp_path / "adapter", change)
    with pytest.raises(vs.VoiceswitchError, match=message):
        vs.load(tmp_path / "adapter")


def test_prompt_tuning_is_refused(base, tmp_path):
    trained(base, peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2), tmp_path / "adapter")
    with pytest.raises(vs.VoiceswitchError, match="prompt-tuning adapter"):
        vs.load(tmp_path / "adapter")
