"""Train the bundled judge on the corpus, and write its weights. The test set is never opened."""

import argparse
import random
from pathlib import Path

import corpus
import readers
import text_head
import torch
from safetensors.torch import save_file
from targets import examples

from voiceswitch.judges.bundled import WEIGHTS, checkpoint

PARTS = (*readers.RECIPES, "texts")


def train_reader(name: str, folder: Path, seed: int) -> None:
    recipe = readers.RECIPES[name]
    reader = checkpoint.pretrained(recipe.encoder, recipe.revision, recipe.depths)
    for head in reader.heads:
        torch.nn.init.constant_(head.bias, -2.5)
    training, _ = corpus.read_splits()
    progress = folder / f"{name}.progress"
    readers.fit(reader, recipe, examples(training, corpus.read_sentences()), random.Random(seed), progress)
    checkpoint.save_reader(folder / f"{name}.safetensors", reader, recipe.encoder, recipe.revision, recipe.rank)
    progress.unlink(missing_ok=True)


def train_text_head(folder: Path) -> None:
    """Fit the text head on the encoders as they will be loaded, rounding included."""
    network = checkpoint.load(folder, text_head=False)
    scorer = text_head.fit(network, *corpus.read_splits())
    save_file(scorer.state_dict(), folder / "texts.safetensors")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="a changed encoder needs texts too")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=WEIGHTS)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    for name in sorted(args.only, key=PARTS.index):
        torch.manual_seed(args.seed)
        if name == "texts":
            train_text_head(args.out)
        else:
            train_reader(name, args.out, args.seed)


if __name__ == "__main__":
    main()
