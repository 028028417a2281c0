"""Time the bundled judge on the CPU, on a study's worth of responses, and watch its memory."""

import argparse
import random
import sys
import time
from itertools import chain
from pathlib import Path

import psutil
import torch
from transformers import AutoTokenizer

from voiceswitch.core.label import Item
from voiceswitch.judges.bundled import BundledJudge
from voiceswitch.judges.bundled.placement import cpu_dtype

sys.path.append(str(Path(__file__).parents[1] / "judge_training"))
import corpus


def responses(count: int, tokens: int) -> list[Item]:
    """Make items from real responses, joined and cut to length.

    None was trained on, since the judge is quicker where it is sure. It also scores a repeated window once, so
    dealing from a shuffled deck keeps a response from coming round again within a chunk, which would flatter it.
    """
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    unseen = [text for text in corpus.read_splits()[1] if text.model != "written"]
    unseen += corpus.read(corpus.FOLDER / "test.jsonl")
    texts = sorted({text.text.strip() + "\n" for text in unseen if not text.passes[-1].degenerate})
    deck = tokenizer(texts).input_ids
    random.Random(0).shuffle(deck)
    stream = list(chain.from_iterable(deck))
    items = []
    for number in range(count):
        start = number * tokens % (len(stream) - tokens)
        items.append(
            Item(str(number), unseen[number % len(unseen)].prompt, tokenizer.decode(stream[start : start + tokens]))
        )
    return items


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--responses", type=int, default=9600)
    parser.add_argument("--tokens", type=int, default=250)
    args = parser.parse_args()
    items = responses(args.responses, args.tokens)
    print(f"{torch.get_num_threads()} threads, {cpu_dtype()}")
    began = time.perf_counter()
    done = 0
    for verdicts in BundledJudge(device="cpu").judge(items, {}):
        done += len(verdicts)
        megabytes = psutil.Process().memory_info().rss / 1e6
        print(f"{done:6} responses  {time.perf_counter() - began:5.0f} s  {megabytes:5.0f} MB", flush=True)
    seconds = time.perf_counter() - began
    rate = done / seconds
    print(f"{done} responses of {args.tokens} tokens in {seconds:.0f} s, loading included: {rate:.1f} a second")


if __name__ == "__main__":
    main()
