"""The bundled judge's network, with random encoders of its shapes. Never being sure, they read more than it does."""

import json
import shutil
import time
import warnings
from pathlib import Path

import torch
from task import DEVICE, ROOT, TINY, note
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModel, PreTrainedTokenizerFast

from voiceswitch import VoiceswitchWarning
from voiceswitch.core.label import Item
from voiceswitch.judges.bundled import WEIGHTS, BundledJudge, checkpoint

# For each weights file: the width, and the layers after which a head reads.
ENCODERS = {"first": (384, [4, 8]), "second": (768, [12])}
DEBERTA_V3 = {
    "relative_attention": True,
    "position_buckets": 256,
    "pos_att_type": ["p2c", "c2p"],
    "share_att_key": True,
    "position_biased_input": False,
    "norm_rel_ebd": "layer_norm",
}
RESPONSES, COMPARED = (8, 4) if TINY else (960, 8)


def texts():
    lines = (ROOT / "judge_training" / "corpus" / "test.jsonl").read_text("utf-8").split("\n")
    return [json.loads(line)["text"] for line in lines if line]


def word_pieces(corpus):
    core = Tokenizer(models.WordPiece(unk_token="?"))
    core.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    trainer = trainers.WordPieceTrainer(vocab_size=8000, special_tokens=["<s>", "</s>", "?"], show_progress=False)
    core.train_from_iterator(corpus, trainer)
    return PreTrainedTokenizerFast(tokenizer_object=core, cls_token="<s>", sep_token="</s>", unk_token="?")


def random_weights(folder, tokenizer):
    folder.mkdir()
    torch.manual_seed(0)
    for name, (width, depths) in ENCODERS.items():
        if TINY:
            depths = [2]
        shape = {"hidden_size": width, "intermediate_size": 4 * width, "num_hidden_layers": depths[-1]}
        shape |= {"num_attention_heads": width // 64, "vocab_size": len(tokenizer)}
        config = AutoConfig.for_model("deberta-v2", **shape, **DEBERTA_V3)
        encoder = str(folder / name)
        AutoModel.from_config(config).save_pretrained(encoder)
        tokenizer.save_pretrained(encoder)
        reader = checkpoint.pretrained(encoder, "main", depths)
        checkpoint.save_reader(folder / f"{name}.safetensors", reader, encoder, "main")
    shutil.copy(WEIGHTS / "texts.safetensors", folder)
    return folder


def scores(judge, items):
    verdicts = [verdict for chunk in judge.judge(items, {}) for verdict in chunk]
    return torch.tensor([[label.probability for label in verdict.labels] for verdict in verdicts])


def main():
    warnings.filterwarnings("error", "The bundled judge stays on the CPU", VoiceswitchWarning)
    corpus = texts()
    weights = random_weights(Path("judge").resolve(), word_pieces(corpus))
    items = [Item(str(number), "", text) for number, text in enumerate(corpus[:RESPONSES])]
    on_cpu = scores(BundledJudge(weights, "cpu"), items[:COMPARED])

    judge = BundledJudge(weights, DEVICE)
    difference = float((scores(judge, items[:COMPARED]) - on_cpu).abs().max())
    # The CPU may be in bfloat16.
    note("largest difference from the CPU's scores", f"{difference:.4f}", passed=difference < 0.1)
    start = time.perf_counter()
    judged = scores(judge, items)
    seconds = time.perf_counter() - start
    note(f"{len(judged)} responses", f"{len(judged) / seconds:,.0f} a second", passed=judged.isfinite().all())


main()
