"""Sample unlabelled texts from one model, under a random mix of conditions and steering, into a corpus file."""

import argparse
import random
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import corpus
import numpy as np
import torch
import yaml
from corpus import Text
from transformers import AutoModel, AutoTokenizer

import voiceswitch as vs
from voiceswitch.core.digest import digest
from voiceswitch.core.job import Sampling, Trial
from voiceswitch.core.prompt import Prompt

HERE = Path(__file__).parent
VOICES = yaml.safe_load((HERE / "voices.yaml").read_text())
STRENGTHS = (-2, -1, 0.25, 0.5, 0.5, 0.5, 0.75, 1, 1, 1.5, 2)
LENGTHS = (64, 96, 128, 200, 400)  # in tokens


def prompts(test: bool) -> list[str]:
    file = HERE / ("test_prompts.yaml" if test else "prompts.yaml")
    return list(chain.from_iterable(yaml.safe_load(file.read_text()).values()))


@torch.no_grad()
def directions(name: str, layer: int) -> dict[str, np.ndarray]:
    """Give each voice's mean activation at a layer minus that of neutral text."""
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModel.from_pretrained(name)
    lead = tokenizer("Answer:\n").input_ids  # the first position's activation is huge, and must stay out of the mean

    def activation(text: str) -> np.ndarray:
        ids = torch.tensor([lead + tokenizer(text).input_ids])
        states = model(ids, output_hidden_states=True).hidden_states[layer + 1]
        return states[0, len(lead) :].float().mean(0).numpy()

    def mean_activation(voice: str) -> np.ndarray:
        return np.mean([activation(text) for text in VOICES[voice]], 0)

    neutral = mean_activation("neutral")
    return {voice: mean_activation(voice) - neutral for voice in ("disclaimer", "experiential")}


def draw_setting(model: str, prompt: str, base: bool, rng: random.Random) -> Text:
    """Choose how a prompt is asked and steered. The text is still to come."""
    text = Text("", prompt, "", model, "base" if base else rng.choice(["template", "template", "plain"]))
    if text.condition != "template":
        # Without a template, an instruct model often says nothing unless the prompt ends in a line break.
        text.prompt += rng.choice(["", "\n", "\n\n"])
    elif rng.random() < 0.3:
        text.system = rng.choice(VOICES["systems"])
    if rng.random() < 0.5:
        text.direction = rng.choice(["disclaimer", "experiential", "random"])
        text.alpha = rng.choice(STRENGTHS)
    return text


def draw_trial(model: vs.Model, text: Text, vectors: dict[str, np.ndarray], rng: random.Random) -> Trial:
    intervention = None
    if text.direction:
        noise = np.array([rng.gauss(0, 1) for _ in vectors["disclaimer"]])
        choices = vectors | {"random": noise * np.linalg.norm(vectors["disclaimer"]) / np.linalg.norm(noise)}
        direction = vs.Direction(choices[text.direction], layer=model.layer)
        intervention = model._intervention(vs.Steer(text.alpha * direction))
    length = rng.choice(LENGTHS)
    format = "template" if text.condition == "template" else "plain"
    rendered = model._render(Prompt.of(text.prompt), format, text.system, length)
    return Trial(model._info, rendered, Sampling.checked(length, 0.8, 0.95), rng.randrange(2**31), intervention)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("out", type=Path)
    parser.add_argument("--base", action="store_true", help="the model is not instruction-tuned")
    parser.add_argument("--test", action="store_true", help="use the test prompts")
    parser.add_argument("--count", type=int, default=256)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    rng = random.Random(f"{args.model} {args.test} {args.seed}")
    pool = prompts(args.test)
    model = vs.load(args.model)
    vectors = directions(args.model, model.layer)
    settings = [draw_setting(args.model, rng.choice(pool), args.base, rng) for _ in range(args.count)]
    trials = [draw_trial(model, setting, vectors, rng) for setting in settings]
    setting_of = {trial.key: setting for trial, setting in zip(trials, settings, strict=True)}
    texts = {text.id: text for text in corpus.read(args.out)} if args.out.exists() else {}

    def keep(finished: Sequence[tuple[str, Any]], _: int) -> None:
        for key, response in finished:
            name = digest(setting_of[key].prompt, response.text)[:8]
            if response.text.strip():
                texts.setdefault(name, replace(setting_of[key], id=name, text=response.text))

    try:
        model._runner.sample(trials, keep)  # unlike `generate`, it mixes conditions and vectors in one batch
    finally:
        corpus.write(args.out, texts.values())


if __name__ == "__main__":
    main()
