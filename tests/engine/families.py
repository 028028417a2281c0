"""A tiny random model of each architecture, with windows and caps small enough to matter."""

import pytest
import tiny
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForMultimodalLM

GPU = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")]
DEVICES = ["cpu", pytest.param("cuda", marks=GPU)]
WINDOW = 6
_ALTERNATING = {"sliding_window": WINDOW, "layer_types": ["sliding_attention", "full_attention"] * 2}
_EAGER = {"attn_implementation": "eager"}  # the reference must have the cap, which transformers 5.17 would leave out
_GEMMA = _ALTERNATING | {"query_pre_attn_scalar": 4, "tie_word_embeddings": False}
FAST = {
    "llama": {},
    "mistral": {"sliding_window": WINDOW},
    "qwen2": _ALTERNATING | {"use_sliding_window": True},
    "qwen3": _ALTERNATING | {"use_sliding_window": True},
    "gemma2": _GEMMA | {"attn_logit_softcapping": 1.0, "final_logit_softcapping": 2.0} | _EAGER,
    "gemma3_text": _GEMMA,
    "gemma3": _GEMMA,
    "phi3": {"sliding_window": WINDOW},
    "olmo2": {},
    "gpt2": {},
    "mixtral": {"num_local_experts": 4, "num_experts_per_tok": 2, "sliding_window": WINDOW},
    "qwen3_moe": {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
}
STOCK = {
    "lfm2": {"layer_types": ["conv", "full_attention"] * 2},  # a hybrid
    "mamba": {"state_size": 4, "tie_word_embeddings": False},
    "bloom": {"tie_word_embeddings": False},  # its blocks return tuples
    "gpt_oss": _ALTERNATING | {"num_local_experts": 4, "num_experts_per_tok": 2},  # attention sinks
}
_VISION = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2, "image_size": 8, "patch_size": 4}


def network(family, **changes):
    changes = (FAST | STOCK)[family] | changes
    if family != "gemma3":
        return tiny.network(family, **changes)
    config = AutoConfig.for_model(
        family,
        text_config=tiny.SHAPE | changes,
        vision_config=_VISION | {"num_hidden_layers": tiny.LAYERS},  # a second list as long as the decoder's
        mm_tokens_per_image=4,
        tie_word_embeddings=False,
    )
    torch.manual_seed(0)
    return AutoModelForCausalLM.from_config(config).eval()


_TOWER = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2, "num_hidden_layers": tiny.LAYERS}
_IMAGES = _TOWER | {"image_size": 28, "patch_size": 14}
_QWEN_TOWER = {"depth": tiny.LAYERS, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 32}
_QWEN_TEXT = {"rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 1, 1]}}
GEMMA4 = _ALTERNATING | {"global_head_dim": 16, "hidden_size_per_layer_input": 8, "vocab_size_per_layer_input": 512}
# The text decoder's configuration, and the vision tower's.
MULTIMODAL = {
    "mistral3": ({"model_type": "mistral"}, _IMAGES | {"model_type": "pixtral", "head_dim": 8}),
    "llava": ({"model_type": "llama"}, _IMAGES | {"model_type": "clip_vision_model"}),
    "idefics3": ({"model_type": "llama"}, _IMAGES),
    "qwen2_5_vl": (_QWEN_TEXT, _QWEN_TOWER),
    "qwen3_vl": (_QWEN_TEXT, _QWEN_TOWER | {"deepstack_visual_indexes": [0], "num_position_embeddings": 4}),
    "llama4": (
        {"num_local_experts": 2, "intermediate_size_mlp": 48},
        _IMAGES | {"vision_output_dim": 16, "projector_input_dim": 16, "projector_output_dim": 16},
    ),
    "gemma4": (GEMMA4 | {"pad_token_id": 0}, None),
}


def multimodal(family):
    text, vision = MULTIMODAL[family]
    config = AutoConfig.for_model(family, text_config=tiny.SHAPE | text, vision_config=vision and dict(vision))
    torch.manual_seed(0)
    return AutoModelForMultimodalLM.from_config(config).eval()


def saved(network, folder):
    network.save_pretrained(folder)
    tiny.tokenizer().save_pretrained(folder)
    return folder
