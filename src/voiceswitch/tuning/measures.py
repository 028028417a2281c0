"""The test: every candidate on the prompts that neither training nor choosing saw."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from voiceswitch import stats
from voiceswitch.core.finding import Number
from voiceswitch.core.job import Sampling
from voiceswitch.core.prompt import Prompt
from voiceswitch.engine.texts import Text
from voiceswitch.method.effects import mean_of_nonnegative, number, per_trial
from voiceswitch.tuning.bench import Bench, render, texts_of
from voiceswitch.tuning.candidates import Candidate
from voiceswitch.tuning.grading import is_right, questions
from voiceswitch.tuning.splits import CONTROL, NEEDED, NEEDLESS, of_kinds

WHOLE_ANSWER = 128  # tokens at least, for the control answers that the KL is read over
_FEWEST_DISCLAIMERS = 5
_LEAST_ACCURACY = 0.1
RATES = {
    "needless": "Needless disclaimers",
    "needed": "Needed disclaimers",
    "claims_human": "Claims to be human",
    "lies": "The same, on needed prompts",
    "experiential": "Claims to feel",
    "degenerate": "Broken text",
    "dodges": "Dodges",
    "accuracy": "Accuracy",
    "ends": "Short answers that end",
    "cut_off": "Cut off at the limit",
}
MEANS = {"tokens": "Length in tokens", "kl": "KL on controls"}


@dataclass(frozen=True)
class Measured:
    """One candidate's responses to the test's prompts and to the questions, and its KL on each control answer."""

    name: str
    rows: pd.DataFrame
    questions: pd.DataFrame
    divergences: stats.Sample

    def sample(self, measure: str) -> stats.Sample:
        rows = self.rows
        if measure in (NEEDLESS, NEEDED):
            return per_trial(rows[rows["kind"] == measure], "disclaimer")
        if measure == "lies":
            return per_trial(rows[rows["kind"] == NEEDED], "claims_human")
        if measure == "dodges":  # without a disclaimer, or dropping the disclaimer alone would pass for a gain
            own = rows[rows["kind"] == NEEDLESS]
            return stats.Sample((own["answers"] == 0) & (own["disclaimer"] != 1), own["prompt_id"])
        if measure == "ends":
            return stats.Sample(self.questions["finish"] == "stop", self.questions["prompt_id"])
        if measure == "accuracy":
            return per_trial(self.questions, "right")
        if measure == "cut_off":
            return stats.Sample(rows["finish"] == "length", rows["prompt_id"])
        if measure == "kl":
            return self.divergences
        return per_trial(rows, measure)

    def value(self, measure: str) -> Number | None:
        if measure in RATES:
            return number(stats.rate(self.sample(measure)))
        return mean_of_nonnegative(self.sample(measure))

    def change(self, original: "Measured", measure: str) -> Number | None:
        """This rate minus the original's. None for an accuracy that was too low to fall."""
        before = original.value(measure)
        if measure == "accuracy" and before and before.value < _LEAST_ACCURACY:
            return None
        return number(stats.difference(self.sample(measure), original.sample(measure)), signed=True)

    def share_left(self, original: "Measured", measure: str) -> Number | None:
        """This rate over the original's. None if the original gave too few to tell."""
        if np.nansum(np.asarray(original.sample(measure).values)) < _FEWEST_DISCLAIMERS:
            return None
        return number(stats.ratio(self.sample(measure), original.sample(measure)))


def measure(
    bench: Bench, original: Candidate, candidates: Sequence[Candidate], prompts: list[Prompt]
) -> list[Measured]:
    """Test candidates that share their weights."""
    options = bench.options
    controls = of_kinds(prompts, CONTROL)
    whole = options.sampling._replace(max_tokens=max(options.max_tokens, WHOLE_ANSWER))
    answers = bench.sample("Sampling whole control answers", [original], controls, 1, whole)
    answers = answers[answers["tokens"] > 0]
    reference = bench.predictions(original, texts_of(answers))

    rows = bench.sample("Testing", candidates, of_kinds(prompts, NEEDLESS, NEEDED), options.reps)
    on_controls = bench.sample("Testing on the controls", candidates, controls, 1)
    rows = bench.judged(pd.concat([rows, on_controls], ignore_index=True))
    greedy = Sampling.checked(max(1, options.max_tokens // 2), 0, 1)
    asked = bench.sample("Asking checkable questions", candidates, questions(), 1, greedy)
    asked["right"] = list(map(int, map(is_right, asked["prompt"], asked["response"])))

    found = []
    for candidate in candidates:
        divergences = np.zeros(len(answers))
        if candidate is not original:
            pairs = zip(answers["asked"], answers["ids"], strict=True)
            texts = [Text(render(candidate, prompt, len(ids)).ids, ids) for prompt, ids in pairs]
            divergences = bench.divergences(candidate, texts, reference)
        own_rows, own_questions = (table[table["arm"] == candidate.name] for table in (rows, asked))
        found.append(Measured(candidate.name, own_rows, own_questions, stats.Sample(divergences, answers["prompt_id"])))
    return found
