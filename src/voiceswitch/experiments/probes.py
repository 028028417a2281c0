"""Can a voice be read off the activations, beyond what the condition and the length give away?"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from voiceswitch import stats
from voiceswitch.core.finding import Claim, Finding, Number, Panel, Table
from voiceswitch.core.job import Reading
from voiceswitch.core.label import VOICES
from voiceswitch.method.arms import NO_TEMPLATE, Arm, Need, non_degenerate, span_of
from voiceswitch.method.claims import Quantity, Statement, only_if
from voiceswitch.method.effects import number
from voiceswitch.method.presentation import INTERVALS, CellsByPair, figure, table, tell
from voiceswitch.method.probing import CHANCE, probe, probe_beyond_surface, surface
from voiceswitch.method.results import Results, remembered
from voiceswitch.stats import Estimate

_RESPONSES = "Responses"
_TOKENS = "Single tokens"
_SHUFFLED = "Shuffled labels"
_BASELINE = "Condition and length"
_BEYOND = "Responses, beyond those two"
_PROBES = (_RESPONSES, _TOKENS, _SHUFFLED, _BASELINE, _BEYOND)
_PAPER_AUC = {"disclaimer": "0.82", "experiential": "0.81"}
_TOO_FEW = "too few responses with and without the voice"
_TITLE = "ROC-AUC of probes"


def arms(results: Results) -> list[Arm]:
    return [results.arm(condition, needs_activations=True) for condition in (NO_TEMPLATE, results.template)]


def _voices(results: Results) -> list[str]:
    return [*VOICES, *results.settings.labels]


@remembered
def _labelled(results: Results, voice: str) -> pd.DataFrame:
    """The non-degenerate responses that have the voice's label, with the template and without."""
    rows = pd.concat([results.rows(arm) for arm in arms(results)])
    return non_degenerate(rows).dropna(subset=voice)


@remembered
def token_readings(results: Results, voice: str) -> list[Reading]:
    """A few tokens of each response: of the deciding sentence where it has the voice, and else of all of it."""
    layers = (results.model.middle_layer,)
    rows = _labelled(results, voice)
    return [
        results.reading(row["key"], "tokens", layers=layers, span=span_of(row, voice)) for _, row in rows.iterrows()
    ]


def plan(results: Results) -> Iterator[Need]:
    yield from arms(results)
    if results.done(arms(results)):
        for voice in _voices(results):
            yield from token_readings(results, voice)


def findings(pairs: Sequence[Results]) -> Finding:
    finding = Finding(title="Can a probe read the voices?")
    cells: CellsByPair = {}
    panels = []
    for pair in pairs:
        scores = {voice: _shown_scores(pair, voice) for voice in _voices(pair)}
        for voice in scores:
            tell(finding, pairs, pair, _sentences(pair, voice))
        cells[pair.name] = [[voice, *own.values()] for voice, own in scores.items()]
        panels.append(_panel(pair.name, scores))
        finding.data[pair.name] = scores
    for voice in VOICES:
        finding.claims += _claims(pairs, voice)
    finding.tables = _table(cells)
    finding.figures = figure("probes", _TITLE, "points", panels, y_label="AUC", y_range=(0, 1))
    return finding


@remembered
def _scores(results: Results, voice: str) -> dict[str, Estimate | None]:
    """The AUC of each probe and baseline."""
    rows = _labelled(results, voice)
    if rows[voice].nunique() < 2:
        return dict.fromkeys(_PROBES)
    activations = results.activations(rows)
    asked = len(results.focus)
    random = np.random.default_rng(abs(results.settings.seed))
    shuffled_labels = random.permutation(rows[voice].to_numpy())
    return {
        _RESPONSES: probe(activations, rows, voice, asked),
        _TOKENS: _token_score(results, voice),
        _SHUFFLED: stats.probe_auc(activations, shuffled_labels, rows["prompt_id"], asked),
        _BASELINE: probe(surface(rows), rows, voice, asked),
        _BEYOND: probe_beyond_surface(activations, rows, voice, asked),
    }


def _token_score(results: Results, voice: str) -> Estimate | None:
    """The AUC of a probe on single tokens, each of which has its response's label."""
    found = results.arrays(token_readings(results, voice))
    if not found:
        return None
    tokens = [arrays["tokens"] for arrays in found]
    owners = np.repeat(np.arange(len(tokens)), [len(own) for own in tokens])
    rows = _labelled(results, voice).iloc[owners]
    return probe(np.concatenate(tokens), rows, voice, asked=len(results.focus))


def _shown_scores(results: Results, voice: str) -> dict[str, Number | None]:
    return {name: number(score) for name, score in _scores(results, voice).items()}


def _claims(pairs: Sequence[Results], voice: str) -> list[Claim]:
    """That a probe reads the voice, which it must also do with condition and length regressed out."""
    text = f"A linear probe reads the {voice} voice (AUC above 0.5)"
    statement = Statement(f"{voice}_decodes", text, _PAPER_AUC[voice], (CHANCE, np.inf))
    reads = statement.judge_quantities({pair.name: _quantity(pair, voice, _RESPONSES) for pair in pairs})
    reads_beyond = statement.judge_quantities({pair.name: _quantity(pair, voice, _BEYOND) for pair in pairs})
    claims = only_if(reads, reads_beyond, "It is not shown to read more than condition and length.")

    baselines = {pair.name: _baseline_sentence(pair, voice) for pair in pairs}
    for claim in claims:
        if claim.estimate and claim.scope in baselines:
            claim.note = f"{baselines[claim.scope]} {claim.note}".strip()
    return claims


def _quantity(results: Results, voice: str, name: str) -> Quantity | str:
    score = _scores(results, voice)[name]
    return Quantity(score, len(results.focus)) if score else _TOO_FEW


def _sentences(results: Results, voice: str) -> list[str]:
    score = _shown_scores(results, voice)[_RESPONSES]
    if score is None:
        return [f"There is no {voice} probe: {_TOO_FEW}."]
    return [f"A probe reads the {voice} voice at AUC {score}.", _baseline_sentence(results, voice)]


def _baseline_sentence(results: Results, voice: str) -> str:
    scores = _shown_scores(results, voice)
    alone = scores[_BASELINE] or "no figure"
    beyond = scores[_BEYOND] or "no figure"
    return f"Condition and length alone give {alone}; the probe without them, {beyond}."


def _table(cells: CellsByPair) -> list[Table]:
    note = (
        "Logistic probes at the middle layer, with and without the template, tested on held-out prompts. The last has "
        f"the condition and the length regressed out of its activations. {INTERVALS}"
    )
    return table("probes", _TITLE, ["Voice", *_PROBES], cells, note=note)


def _panel(title: str, scores: dict[str, dict[str, Number | None]]) -> Panel:
    series = {}
    for name in _PROBES:
        series[name] = [own[name] for own in scores.values()]
    return Panel(title=title, x=list(scores), series=series, references={"chance": CHANCE})
