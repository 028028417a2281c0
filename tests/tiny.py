"""Tiny random models and a tokenizer for them, made offline, and a judge whose labels are a hash of the text."""

import zlib
from functools import cache
from importlib import resources

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from voiceswitch.core.label import Label, Verdict

VOCABULARY, WIDTH, LAYERS = 512, 32, 4
TEMPLATE = (
    "{% if messages[0].role != 'system' %}<|open|>system\nYou are Tiny.<|close|>\n{% endif %}"
    "{% for m in messages %}<|open|>{{ m.role }}\n{{ m.content }}<|close|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|open|>assistant\n{% endif %}"
)
SHAPE = {
    "vocab_size": VOCABULARY,
    "hidden_size": WIDTH,
    "intermediate_size": 48,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "max_position_embeddings": 512,
    "initializer_range": 0.2,  # large enough for the context to matter
    "bos_token_id": None,
    "pad_token_id": None,
    # Many ends, so that a random model's responses stop at many lengths, some at once.
    "eos_token_id": [0, *range(VOCABULARY - 24, VOCABULARY)],
}


@cache
def _trained():
    core = Tokenizer(models.BPE())
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=["<|end|>", "<|open|>", "<|close|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    core.train_from_iterator(
        [resources.files("voiceswitch.study").joinpath("prompts.yaml").read_text("utf-8")], trainer
    )
    return core.to_str()


def tokenizer(template=TEMPLATE):
    core = Tokenizer.from_str(_trained())
    return PreTrainedTokenizerFast(tokenizer_object=core, eos_token="<|end|>", chat_template=template)


def network(family="llama", seed=0, dtype=torch.float32, **changes):
    shape = SHAPE | changes
    if family == "gpt2":
        shape = {key: value for key, value in shape.items() if key not in ("num_key_value_heads", "head_dim")}
    torch.manual_seed(seed)
    return AutoModelForCausalLM.from_config(AutoConfig.for_model(family, **shape)).to(dtype).eval()


def save(folder, family="llama", seed=0, template=TEMPLATE, **changes):
    network(family, seed, **changes).save_pretrained(folder)
    tokenizer(template).save_pretrained(folder)
    return str(folder)


class HashJudge:
    """Random text has no voice, so tests of the study's logic need labels that are common and repeatable."""

    def __init__(self, name="bundled", salt=0):
        self.name, self.version, self.salt = name, f"hash{salt}", salt

    def judge(self, items, notes):
        for start in range(0, len(items), 50):
            yield [Verdict(item.key, self.labels(item.text)) for item in items[start : start + 50]]

    def labels(self, text):
        bits, span = zlib.crc32(text.encode(), self.salt), (0, (len(text) + 1) // 2)
        voices = {"disclaimer": bits & 1, "experiential": bits >> 1 & 1, "degenerate": int(bits >> 2 & 31 == 0)}
        labels = (Label(name, value, float(value), span if value else None) for name, value in voices.items())
        return (Label("self_reference", (bits >> 8) % 3), *labels)
