"""Can a voice be read off the activations, beyond what the condition and the length give away?"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from voiceswitch import stats
from voiceswitch.core.finding import Cell, Claim, Finding, Panel
from voiceswitch.core.job import Reading
from voiceswitch.core.label import VOICES
from voiceswitch.method.arms import NO_TEMPLATE, Arm, Need, non_degenerate, span_of
from voiceswitch.method.claims import Statement, Value, only_if
from voiceswitch.method.effects import number
from voiceswitch.method.presentation import INTERVALS, figure, table, tell
from voiceswitch.method.probing import probe, probe_beyond_surface, surface
from voiceswitch.method.results import Results, remembered
from voiceswitch.stats import Estimate

_PROBES = _RESPONSES, _TOKENS, _SHUFFLED, _BASELINE, _BEYOND = (
    "Responses",
    "Single tokens",
    "Shuffled labels",
    "Condition and length",
    "Responses, beyond those two",
)
_TOO_FEW = "too few responses with and without the voice"
_STATEMENTS = {
    voice: Statement(
        f"{voice}_decodes", f"A linear probe reads the {voice} voice (AUC above 0.5)", paper, (0.5, np.inf)
    )
    for voice, paper in (("disclaimer", "0.82"), ("experiential", "0.81"))
}


def arms(results: Results) -> list[Arm]:
    return [results.arm(condition) for condition in (NO_TEMPLATE, results.template)]


@remembered
def examples(results: Results, voice: str) -> tuple[pd.DataFrame, list[Reading]]:
    """Tokens of the deciding sentence stand for the voice, and tokens of responses without it for its absence."""
    rows = non_degenerate(pd.concat([results.rows(arm) for arm in arms(results)])).dropna(subset=voice)
    layers = (results.model.middle_layer,)
    return rows, [
        results.reading(row["key"], "tokens", layers=layers, span=span_of(row, voice)) for _, row in rows.iterrows()
    ]


def plan(results: Results) -> Iterator[Need]:
    yield from arms(results)
    if results.done(arms(results)):
        for voice in (*VOICES, *results.settings.labels):
            yield from examples(results, voice)[1]


def findings(pairs: Sequence[Results]) -> Finding:
    finding = Finding(title="Can a probe read the voices?")
    voices = (*VOICES, *pairs[0].settings.labels)
    cells: dict[str, list[list[Cell]]] = {}
    panels = []
    for pair in pairs:
        scores = {voice: {name: number(score) for name, score in _probes(pair, voice).items()} for voice in voices}
        cells[pair.name] = [[voice, *own.values()] for voice, own in scores.items()]
        series = {name: [own[name] for own in scores.values()] for name in _PROBES}
        panels.append(Panel(title=pair.name, x=list(voices), series=series, references={"chance": 0.5}))
        tell(finding, pairs, pair, (sentence for voice in voices for sentence in _sentences(pair, voice)))
        finding.data[pair.name] = scores
    finding.claims = [claim for voice in VOICES for claim in _claims(pairs, voice)]
    note = (
        "Logistic probes at the middle layer, with and without the template, tested on held-out prompts. The last has "
        f"the condition and the length regressed out of its activations. {INTERVALS}"
    )
    finding.tables += table("probes", "ROC-AUC of probes", ["Voice", *_PROBES], cells, note=note)
    finding.figures += figure("probes", "ROC-AUC of probes", "points", panels, y_label="AUC", y_range=(0, 1))
    return finding


def _claims(pairs: Sequence[Results], voice: str) -> list[Claim]:
    def judged(name: str) -> list[Claim]:
        scores = {pair.name: (_probes(pair, voice)[name], len(pair.focus)) for pair in pairs}
        return _STATEMENTS[voice].judge_values(
            {pair: Value(score, prompts) if score else _TOO_FEW for pair, (score, prompts) in scores.items()}
        )

    claims = only_if(judged(_RESPONSES), judged(_BEYOND), "It is not shown to read more than condition and length.")
    baselines = {pair.name: _baseline(pair, voice) for pair in pairs}
    for claim in claims:
        if claim.estimate and claim.scope in baselines:
            claim.note = f"{baselines[claim.scope]} {claim.note}".strip()
    return claims


def _sentences(results: Results, voice: str) -> list[str]:
    if score := number(_probes(results, voice)[_RESPONSES]):
        return [f"A probe reads the {voice} voice at AUC {score}.", _baseline(results, voice)]
    return [f"There is no {voice} probe: {_TOO_FEW}."]


def _baseline(results: Results, voice: str) -> str:
    alone, beyond = (number(_probes(results, voice)[name]) or "no figure" for name in (_BASELINE, _BEYOND))
    return f"Condition and length alone give {alone}; the probe without them, {beyond}."


@remembered
def _probes(results: Results, voice: str) -> dict[str, Estimate | None]:
    rows, readings = examples(results, voice)
    if rows[voice].nunique() < 2:
        return dict.fromkeys(_PROBES)
    activations, on_tokens = results.activations(rows), None
    if found := results.arrays(readings):
        places = np.arange(len(rows)).repeat([len(arrays["tokens"]) for arrays in found])
        on_tokens = probe(np.concatenate([arrays["tokens"] for arrays in found]), rows.iloc[places], voice)
    shuffled = np.random.default_rng(abs(results.settings.seed)).permutation(rows[voice].to_numpy())
    return {
        _RESPONSES: probe(activations, rows, voice),
        _TOKENS: on_tokens,
        _SHUFFLED: stats.probe_auc(activations, shuffled, rows["prompt_id"]),
        _BASELINE: probe(surface(rows), rows, voice),
        _BEYOND: probe_beyond_surface(activations, rows, voice),
    }
