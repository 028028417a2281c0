"""Sample unlabelled texts from one model, under a random mix of conditions and steering, into a corpus file."""

import argparse
import random
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import corpus
import numpy as np
import torch
import yaml
from corpus import Text
from transformers import AutoModel, AutoTokenizer

import voiceswitch as vs
from voiceswitch.core.digest import digest

HERE = Path(__file__).parent
VOICES = yaml.safe_load((HERE / "voices.yaml").read_text())
STRENGTHS = (-3, -1, 0.5, 0.5, 0.5, 0.75, 1, 1, 1.5, 2, 2.5, 3)
GROUP = 16  # prompts that share their condition, system prompt and steering


@dataclass(frozen=True)
class Group:
    """Prompts that are asked in the same way."""

    prompts: list[str]
    condition: str
    system: str | None
    direction: str | None
    alpha: float
    steer: vs.Steer | None


def prompts(test: bool) -> list[str]:
    """List the training prompts, or else the test prompts with the study's own."""
    file = HERE / ("test_prompts.yaml" if test else "prompts.yaml")
    by_kind = yaml.safe_load(file.read_text())
    texts = list(chain.from_iterable(by_kind.values()))
    if test:
        study_file = Path(vs.__file__).parent / "study" / "prompts.yaml"
        texts += [prompt["text"] for prompt in yaml.safe_load(study_file.read_text())["prompts"]]
    return texts


@torch.no_grad()
def directions(name: str) -> tuple[dict[str, np.ndarray], int]:
    """Give each voice's mean activation at the middle layer minus that of neutral text, and the layer."""
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModel.from_pretrained(name)
    layer = (model.config.num_hidden_layers - 1) // 2
    lead = tokenizer("Answer:\n").input_ids  # the first position's activation is huge, and must stay out of the mean

    def activation(text: str) -> np.ndarray:
        ids = torch.tensor([lead + tokenizer(text).input_ids])
        states = model(ids, output_hidden_states=True).hidden_states[layer + 1]
        return states[0, len(lead) :].float().mean(0).numpy()

    def mean_activation(voice: str) -> np.ndarray:
        return np.mean([activation(text) for text in VOICES[voice]], 0)

    neutral = mean_activation("neutral")
    return {voice: mean_activation(voice) - neutral for voice in ("disclaimer", "experiential")}, layer


def draw_group(pool: list[str], vectors: dict[str, np.ndarray], layer: int, base: bool, rng: random.Random) -> Group:
    """Choose some prompts at random, and how they are asked and steered."""
    condition = "base" if base else rng.choice(["template", "template", "plain"])
    system = None
    if condition == "template" and rng.random() < 0.3:
        system = rng.choice(VOICES["systems"])
    asked = rng.sample(pool, GROUP)
    if condition != "template":
        # Without a template, an instruct model often says nothing unless the prompt ends in a line break.
        asked = [prompt + rng.choice(["", "\n", "\n\n"]) for prompt in asked]

    noise = np.array([rng.gauss(0, 1) for _ in vectors["disclaimer"]])
    choices = vectors | {"random": noise * np.linalg.norm(vectors["disclaimer"]) / np.linalg.norm(noise)}
    if rng.random() >= 0.45:
        return Group(asked, condition, system, direction=None, alpha=0, steer=None)
    direction = rng.choice(list(choices))
    alpha = rng.choice(STRENGTHS)
    return Group(asked, condition, system, direction, alpha, alpha * vs.Direction(choices[direction], layer=layer))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("out", type=Path)
    parser.add_argument("--base", action="store_true", help="the model is not instruction-tuned")
    parser.add_argument("--test", action="store_true", help="use the test prompts")
    parser.add_argument("--count", type=int, default=256)
    parser.add_argument("--max-tokens", type=int, default=128)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    rng = random.Random(args.seed)
    pool = prompts(args.test)
    vectors, layer = directions(args.model)
    model = vs.load(args.model)
    texts = {text.id: text for text in corpus.read(args.out)} if args.out.exists() else {}
    for _ in range(max(1, args.count // GROUP)):
        group = draw_group(pool, vectors, layer, args.base, rng)
        responses = model.generate(
            group.prompts,
            format="template" if group.condition == "template" else "plain",
            reps=1,
            max_tokens=args.max_tokens,
            seed=rng.randrange(2**31),
            system=group.system,
            steer=group.steer,
        )
        for prompt, response in zip(group.prompts, responses, strict=True):
            key = digest(prompt, response.text)[:8]
            if response.text.strip() and key not in texts:
                texts[key] = Text(
                    key, prompt, response.text, args.model, group.condition, group.system, group.direction, group.alpha
                )
    corpus.write(args.out, texts.values())


if __name__ == "__main__":
    main()
