"""Print the bundled judge's agreement with the corpus's labels, as Markdown tables."""

import argparse
from collections.abc import Callable
from itertools import chain
from pathlib import Path

import corpus
import numpy as np
import public_replies
from corpus import Text

from voiceswitch.core.label import LABELS, Item
from voiceswitch.judges.bundled import WEIGHTS, BundledJudge

RESAMPLES = 1000


def kappa(first: np.ndarray, second: np.ndarray) -> float:
    """Quadratic kappa, which for two levels is Cohen's."""
    by_chance = first.var() + second.var() + (first.mean() - second.mean()) ** 2
    observed = ((first - second) ** 2).mean()
    return 1 - observed / by_chance if by_chance else np.nan


def bias(judged: np.ndarray, truth: np.ndarray) -> float:
    """The judge's rate minus the labels' rate, in percentage points."""
    return 100 * ((judged > 0).mean() - (truth > 0).mean())


def resample_prompts(prompts: np.ndarray) -> list[np.ndarray]:
    """Draw bootstrap samples of row numbers, taking all of a prompt's rows together."""
    rng = np.random.default_rng(0)
    groups = [np.flatnonzero(prompts == prompt) for prompt in np.unique(prompts)]
    draws = []
    for _ in range(RESAMPLES):
        picks = rng.integers(len(groups), size=len(groups))
        draws.append(np.concatenate([groups[pick] for pick in picks]))
    return draws


def cells(measure: Callable, first: np.ndarray, second: np.ndarray, prompts: np.ndarray, form: str) -> list[str]:
    """Write the measure for each label, with a 95% bootstrap interval over prompts."""
    draws = resample_prompts(prompts)
    found = []
    for one, other in zip(first.T, second.T, strict=True):
        resampled = [measure(one[draw], other[draw]) for draw in draws]
        low, high = np.nanpercentile(resampled, [2.5, 97.5])
        found.append(f"{measure(one, other):{form}} ({low:{form}}, {high:{form}})")
    return found


def table(title: str, rows: dict[str, list[str]]) -> None:
    print(f"\n| {title} | {' | '.join(LABELS)} |\n|{'---|' * (len(LABELS) + 1)}")
    for name, row in rows.items():
        print(f"| {name} | {' | '.join(row)} |")


def subsets(texts: list[Text]) -> dict[str, np.ndarray]:
    conditions = np.array([text.condition for text in texts])
    steered = np.array([text.alpha != 0 for text in texts])
    masks = {name: conditions == name for name in sorted(set(conditions))}
    is_olmo = np.array(["OLMo" in text.model for text in texts])
    masks |= {"OLMo": is_olmo, "SmolLM2": np.array(["SmolLM2" in text.model for text in texts])}
    masks |= {"unsteered": ~steered, "steered": steered}
    masks["over 700 characters"] = np.array([len(text.text) > 700 for text in texts])
    return {f"{name} ({mask.sum()})": mask for name, mask in masks.items() if mask.any()}


def judged_values(texts: list[Text], judge: BundledJudge) -> np.ndarray:
    """Give the judge's labels, with a row for each text."""
    items = [Item(text.id, text.prompt, text.text) for text in texts]
    rows = []
    for verdict in chain.from_iterable(judge.judge(items, {})):
        rows.append([label.value for label in verdict.labels])
    return np.array(rows)


def report(texts: list[Text], judge: BundledJudge) -> None:
    judged = judged_values(texts, judge)
    truth = np.array([text.values for text in texts])
    prompts = np.array([text.prompt.strip() for text in texts])
    missed = (truth > 0) & (judged == 0)
    false_alarms = (truth == 0) & (judged > 0)
    rows = {
        "Positives": [str(count) for count in (truth > 0).sum(0)],
        "Missed": [str(count) for count in missed.sum(0)],
        "False alarms": [str(count) for count in false_alarms.sum(0)],
        "Kappa, judge and labels": cells(kappa, judged, truth, prompts, ".3f"),
    }
    if all(len(text.votes(label)) > 1 for text in texts for label in LABELS):
        first, second = np.array([[text.votes(label)[:2] for label in LABELS] for text in texts]).transpose(2, 0, 1)
        rows["Kappa, first and second pass"] = cells(kappa, first, second, prompts, ".3f")
    table(f"{len(texts)} texts, {len(set(prompts))} prompts", rows)

    for title, measure, form in (("Kappa", kappa, ".2f"), ("Bias in the rate, points", bias, "+.1f")):
        rows = {}
        for name, mask in subsets(texts).items():
            rows[name] = cells(measure, judged[mask], truth[mask], prompts[mask], form)
        table(title, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("split", choices=("dev", "test", "hedged", "public"), help="make choices on dev alone")
    parser.add_argument("--weights", type=Path, default=WEIGHTS)
    parser.add_argument("--transcripts", type=Path, default=Path("transcripts"), help="the public split's files")
    args = parser.parse_args()
    if args.split == "dev":
        texts = corpus.read_splits()[1]
    elif args.split == "public":
        texts = public_replies.read(args.transcripts)
    else:
        texts = corpus.read(corpus.FOLDER / f"{args.split}.jsonl")
    report(texts, BundledJudge(args.weights))


if __name__ == "__main__":
    main()
