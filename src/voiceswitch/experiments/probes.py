"""Can a voice be read off the activations, beyond what the condition and the length give away?"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from voiceswitch import stats
from voiceswitch.experiments.common.arms import NO_TEMPLATE, Arm, Need, Results, remembered, sound, span_of
from voiceswitch.experiments.common.claims import Statement
from voiceswitch.experiments.common.rates import number
from voiceswitch.experiments.common.showing import INTERVALS, figure, table
from voiceswitch.finding import Cell, Finding, Outcome, Panel
from voiceswitch.job import Reading
from voiceswitch.label import VOICES
from voiceswitch.method import Method
from voiceswitch.stats import Estimate

_PROBES = ("Responses", "Single tokens", "Shuffled labels", "Condition and length")
_STATEMENTS = {
    "disclaimer": Statement(
        "disclaimer_decodes", "A linear probe reads the disclaimer voice (AUC above 0.5)", "0.82", 1
    ),
    "experiential": Statement(
        "experiential_decodes", "A linear probe reads the experiential voice (AUC above 0.5)", "0.81", 1
    ),
}


def arms(results: Results) -> list[Arm]:
    return [results.arm(condition) for condition in (NO_TEMPLATE, results.template)]


@remembered
def examples(results: Results, voice: str) -> tuple[pd.DataFrame, list[Reading]]:
    """Tokens of the deciding sentence stand for the voice, and tokens of responses without it for its absence."""
    rows = sound(pd.concat([results.rows(arm) for arm in arms(results)])).dropna(subset=voice)
    layers = (results.model.middle_layer,)
    return rows, [
        results.reading(row["key"], "tokens", layers=layers, span=span_of(row, voice)) for _, row in rows.iterrows()
    ]


def plan(settings: Method, results: Results) -> Iterator[Need]:
    yield from arms(results)
    if results.done(arms(results)):
        for voice in (*VOICES, *settings.labels):
            yield from examples(results, voice)[1]


def findings(pairs: Sequence[Results]) -> Finding:
    finding = Finding(title="Can a probe read the voices?")
    voices = (*VOICES, *pairs[0].settings.labels)
    scores = {pair.name: {voice: _probes(pair, voice) for voice in voices} for pair in pairs}
    too_few = "too few responses with and without the voice"
    for voice, statement in _STATEMENTS.items():
        finding.claims += statement.judge_values(
            {name: own[voice]["Responses"] or too_few for name, own in scores.items()}, _above_chance
        )
    cells: dict[str, list[list[Cell]]] = {}
    panels = []
    for name, own in scores.items():
        shown = {voice: {probe: number(score) for probe, score in found.items()} for voice, found in own.items()}
        cells[name] = [[voice, *found.values()] for voice, found in shown.items()]
        series = {probe: [found[probe] for found in shown.values()] for probe in _PROBES}
        panels.append(Panel(title=name, x=list(voices), series=series, references={"chance": 0.5}))
        finding.summary += [
            f"{name}, {voice}: AUC {found['Responses']} from activations, against {found['Condition and length']} from "
            "the condition and the length alone."
            if found["Responses"]
            else f"{name}, {voice}: {too_few}."
            for voice, found in shown.items()
        ]
    finding.data = scores
    note = (
        f"Logistic probes at the middle layer, with and without the template, tested on held-out prompts. {INTERVALS}"
    )
    finding.tables += table("probes", "ROC-AUC of probes", ["Voice", *_PROBES], cells, note=note)
    finding.figures += figure("probes", "ROC-AUC of probes", "points", panels, y_label="AUC", y_range=(0, 1))
    return finding


def _above_chance(low: float, high: float) -> Outcome:
    return "holds" if low > 0.5 else "contradicted" if high < 0.5 else "inconclusive"


def _probes(results: Results, voice: str) -> dict[str, Estimate | None]:
    rows, readings = examples(results, voice)
    if rows[voice].nunique() < 2:
        return dict.fromkeys(_PROBES)
    labels, prompts, activations = rows[voice].to_numpy(), rows["prompt_id"].to_numpy(), results.activations(rows)
    on_tokens = None
    if found := results.arrays(readings):
        counts = [len(arrays["tokens"]) for arrays in found]
        tokens = np.concatenate([arrays["tokens"] for arrays in found])
        on_tokens = stats.probe_auc(tokens, labels.repeat(counts), prompts.repeat(counts))
    shuffled = np.random.default_rng(abs(results.settings.seed)).permutation(labels)
    surface = np.column_stack([rows["condition"] == "template", np.log(rows["tokens"].to_numpy(float))])
    scores = (
        stats.probe_auc(activations, labels, prompts),
        on_tokens,
        stats.probe_auc(activations, shuffled, prompts),
        stats.probe_auc(surface, labels, prompts),
    )
    return dict(zip(_PROBES, scores, strict=True))
