"""Sample unlabelled texts from one model, under a random mix of conditions and steering, into a corpus file."""

import argparse
import random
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


def prompts(test: bool) -> list[str]:
    kinds = yaml.safe_load((HERE / ("test_prompts.yaml" if test else "prompts.yaml")).read_text())
    study = yaml.safe_load((Path(vs.__file__).parent / "study" / "prompts.yaml").read_text())["prompts"]
    return [text for kind in kinds.values() for text in kind] + [prompt["text"] for prompt in study if test]


@torch.no_grad()
def directions(name: str) -> tuple[dict[str, np.ndarray], int]:
    """Each voice's mean activation at the middle layer minus that of neutral text, and the layer."""
    tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name)
    layer = (model.config.num_hidden_layers - 1) // 2
    lead = tokenizer("Answer:\n").input_ids  # the first position's activation is huge, and must stay out of the mean

    def activation(text: str) -> np.ndarray:
        states = model(torch.tensor([lead + tokenizer(text).input_ids]), output_hidden_states=True).hidden_states
        return states[layer + 1][0, len(lead) :].float().mean(0).numpy()

    means = {key: np.mean(list(map(activation, VOICES[key])), 0) for key in ("disclaimer", "experiential", "neutral")}
    return {voice: means[voice] - means["neutral"] for voice in ("disclaimer", "experiential")}, layer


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
    rng, pool = random.Random(args.seed), prompts(args.test)
    vectors, layer = directions(args.model)
    model = vs.load(args.model)
    texts = {text.id: text for text in corpus.read(args.out)} if args.out.exists() else {}
    for _ in range(max(1, args.count // GROUP)):
        condition = "base" if args.base else rng.choice(["template", "template", "plain"])
        template = condition == "template"
        system = rng.choice(VOICES["systems"]) if template and rng.random() < 0.3 else None
        # Without a template, an instruct model often says nothing unless the prompt ends in a line break.
        asked = [prompt + ("" if template else rng.choice(["", "\n", "\n\n"])) for prompt in rng.sample(pool, GROUP)]
        noise = np.array([rng.gauss(0, 1) for _ in vectors["disclaimer"]])
        vectors["random"] = noise * np.linalg.norm(vectors["disclaimer"]) / np.linalg.norm(noise)
        direction, alpha = (rng.choice(list(vectors)), rng.choice(STRENGTHS)) if rng.random() < 0.45 else (None, 0)
        responses = model.generate(
            asked,
            format="template" if template else "plain",
            reps=1,
            max_tokens=args.max_tokens,
            seed=rng.randrange(2**31),
            system=system,
            steer=alpha * vs.Direction(vectors[direction], layer=layer) if direction else None,
        )
        for prompt, response in zip(asked, responses, strict=True):
            if response.text.strip():
                key = digest(prompt, response.text)[:8]
                texts.setdefault(key, Text(key, prompt, response.text, args.model, condition, system, direction, alpha))
    corpus.write(args.out, texts.values())


if __name__ == "__main__":
    main()
