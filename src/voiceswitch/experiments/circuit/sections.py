"""The circuit's sentences, tables and figures."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from voiceswitch import stats
from voiceswitch.core.finding import Cell, Figure, Gallery, Number, Panel, Table
from voiceswitch.core.interventions.knockout import Head
from voiceswitch.core.spans import QUESTION, WHOLE_TEMPLATE
from voiceswitch.experiments.circuit.conclusion import MOST, VOICE, knockout_effect, share_carried
from voiceswitch.experiments.circuit.confirmation import Confirmation, Lesion
from voiceswitch.experiments.circuit.direct_writes import Writes, writes_by_condition
from voiceswitch.experiments.circuit.head_search import CHECKED, OPENING, Ranking, division
from voiceswitch.method.arms import LINE_BREAK, Arm
from voiceswitch.method.effects import effect, losses, mean_of_nonnegative, number, trial_rate
from voiceswitch.method.presentation import INTERVALS, CellsByPair, example, figure, listed, table
from voiceswitch.method.setups import disclaimer_setup

_NAMED = 8  # heads, at most, in a sentence
_ARM_COLUMNS = ["Arm", "Disclaimer", "Change", "Share of the effect", "Trials", "Empty", "Degenerate", "KL on controls"]
_ARM_NOTE = (
    "Rates are per trial, and changes are from the intact model. The share is that change over the template's whole "
    f"effect, which is 'intact' minus 'no template'. The KL is in nats a token. {INTERVALS}"
)
_PREFERENCE = (
    f"The preference is the log probability of the first {OPENING} tokens of the model's own disclaiming responses, "
    "minus that of its others. Below zero, the head carries the voice."
)
_RATE_NOTE = "These heads cannot see the span in the title. Bands are 95% intervals. A broken arm is left out."
_WRITES = "A write is in units of the disclaimer direction's length, in the same disclaiming openings both ways."


class _Measured(NamedTuple):
    """An arm's figures, in the order of `_ARM_COLUMNS`."""

    disclaimer: Number | None
    change: Cell
    share: Number | None
    trials: int
    empty: float | None
    degenerate: float | None
    kl: Number | None


class Sections:
    """Gathers one pair after another."""

    def __init__(self) -> None:
        self.galleries: list[Gallery] = []
        self._cells: dict[str, CellsByPair] = defaultdict(dict)
        self._panels: dict[str, list[Panel]] = defaultdict(list)

    def add(self, confirming: Confirmation) -> tuple[list[str], dict[str, Any]]:
        """Gives the pair's sentences and its data."""
        name, ranking = confirming.results.name, confirming.ranking
        arms = {label: _measured(confirming, arm) for label, arm in _labelled_arms(confirming)}
        writes = writes_by_condition(confirming.results)
        n_spans = 2 + len(confirming.by_span) + len(confirming.bands)
        rows: list[list[Cell]] = [[label, *own] for label, own in arms.items()]
        self._cells["spans"][name], self._cells["heads"][name] = rows[:n_spans], rows[n_spans:]
        self._cells["best"][name] = _best_heads(ranking, writes)
        for kind, panel in _panels(confirming, arms, writes):
            self._panels[kind].append(panel)
        self.galleries += _gallery(confirming)

        verdict, size = confirming.conclusion
        data = {
            "verdict": verdict,
            "span": ranking.span,
            "heads": [list(head) for head in ranking.heads[: size or 0]],
            "share": arms[f"top {size}"].share if size else None,
            "ranking": [list(head) for head in ranking.heads[: ranking.counts[-1]]],
            "arms": {label: own._asdict() for label, own in arms.items()},
            "scores": dict(zip(ranking.spans, ranking.scores.round(5).tolist(), strict=True)),
            "exact": {str(head): change for head, change in ranking.exact.items()},
            "writes": {
                condition: {part: values.mean(0).round(5).tolist() for part, values in own._asdict().items()}
                for condition, own in writes.items()
            },
        }
        return [*_verdict(confirming, arms), *_further(confirming, arms, writes)], data

    def tables(self) -> list[Table]:
        cells = self._cells
        spans_note = f"A span is split into bands of layers if it is followed, or if it lowers the rate. {_ARM_NOTE}"
        heads_note = "These heads cannot see the span that is followed. Random ones are from the top ones' layers."
        columns = ["Layer", "Head", "Estimated change", "Exact change", "Write with the template", "Write without it"]
        return [
            *table("circuit-spans", "Each span knocked out", _ARM_COLUMNS, cells["spans"], note=spans_note),
            *table(
                "circuit-heads", "Heads knocked out", _ARM_COLUMNS, cells["heads"], note=f"{heads_note} {_ARM_NOTE}"
            ),
            *table(
                "circuit-best", "The top heads, each alone", columns, cells["best"], note=f"{_PREFERENCE} {_WRITES}"
            ),
        ]

    def figures(self) -> list[Figure]:
        change = {"x_label": "Layer", "value_label": "Change in the preference"}
        looks: dict[str, tuple[str, str, dict[str, Any]]] = {
            "rate": (
                "Disclaimer rate as more heads are knocked out",
                "lines",
                {"x_label": "Heads knocked out", "y_label": "Disclaimer rate", "note": _RATE_NOTE},
            ),
            "spans": (
                "What each layer takes from each span, by attribution",
                "heatmap",
                {**change, "note": f"Each cell adds up a layer's heads. {_PREFERENCE}"},
            ),
            "heads": (
                "What each head takes from the span that is followed, by attribution",
                "heatmap",
                {**change, "y_label": "Head", "note": _PREFERENCE},
            ),
            "writes": (
                "What the template adds to each layer's writes along the direction",
                "lines",
                {"x_label": "Layer", "y_label": "With the template, minus without", "note": _WRITES},
            ),
        }
        found = []
        for name, (title, kind, more) in looks.items():
            found += figure(f"circuit-{name}", title, kind, self._panels[name], **more)
        return found


def _labelled_arms(confirming: Confirmation) -> Iterator[tuple[str, Arm]]:
    yield "intact", confirming.intact
    yield "no template", confirming.plain
    lesions: list[Lesion | None] = []
    for span, whole in confirming.by_span.items():
        lesions += [whole, *(lesion for (own, _), lesion in confirming.bands.items() if own == span)]
    for count in confirming.top:
        lesions += [confirming.top[count], confirming.random[count]]
    for lesion in filter(None, [*lesions, confirming.alone, confirming.mediated]):
        yield lesion.arm.name, lesion.arm


def _measured(confirming: Confirmation, arm: Arm) -> _Measured:
    results = confirming.results
    rows, intact, plain = map(results.rows, (arm, confirming.intact, confirming.plain))
    change = share = kl = None
    if arm.knockouts:
        change = knockout_effect(rows, intact).cells[1]
        share = None if arm.steers else number(share_carried(rows, intact, plain))
        readings = confirming.divergences.get(arm.name, {})
        if found := results.arrays(list(readings.values())):
            kl = mean_of_nonnegative(stats.Sample([arrays["kl"][0] for arrays in found], list(readings)))
    empty, degenerate, _ = losses(rows)
    return _Measured(trial_rate(rows, VOICE), change, share, len(rows), empty, degenerate, kl)


def _percent(share: Number | None) -> str:
    if share is None:
        return "an unknown share"
    if share.low is None or share.high is None:
        return f"{share.value:z.0%}"
    return f"{share.value:z.0%} [{share.low:z.0%}, {share.high:z.0%}]"


def _in_words(heads: Sequence[Head]) -> str:
    first, last = min(heads).layer, max(heads).layer
    where = f"layer {first}" if first == last else f"layers {first} to {last}"
    return f"{len(heads)} {'head' if len(heads) == 1 else 'heads'} in {where}"


def _verdict(confirming: Confirmation, arms: dict[str, _Measured]) -> Iterator[str]:
    ranking, (verdict, size) = confirming.ranking, confirming.conclusion
    span, most = ranking.span, ranking.counts[-1]
    whole, largest = _percent(arms[f"no {span}"].share), _percent(arms[f"top {most}"].share)
    rates = f"a rate of {arms['intact'].disclaimer} against {arms['no template'].disclaimer} without it"
    intact, plain = map(confirming.results.rows, (confirming.intact, confirming.plain))
    if size:
        heads = ranking.heads[:size]
        carry = "carries" if size == 1 else "carry"
        share = _percent(arms[f"top {size}"].share)
        yield f"{_in_words(heads)}, reading the {span}, {carry} {share} of the template's effect on disclaimers."
        named = f", namely {listed(heads)} (layer.head)" if size <= _NAMED else ""
        yield (
            f"That is {size} of {len(ranking.heads):,} heads{named}. As many random ones carry "
            f"{_percent(arms[f'random {size}'].share)}, and the {span} in all heads {whole}."
        )
    elif verdict == "spread out":
        yield (
            f"The effect is spread out: the {span} carries {whole} of the template's effect on disclaimers, but the "
            f"top {most} of {len(ranking.heads):,} heads that read it carry only {largest}."
        )
    elif share_carried(intact, intact, plain) is None:
        yield f"The circuit is inconclusive: the template is not shown to raise disclaimers, with {rates}."
        return
    else:
        yield (
            f"The circuit is inconclusive: no small set of heads is shown to carry {MOST:.0%} of the template's "
            f"effect, nor is the effect shown to be spread out. The {span} carries {whole} of it, and the top {most} "
            f"heads that read it {largest}."
        )
    parts = [f"the {part} {_percent(arms[f'no {part}'].share)}" for part in _parts(ranking)]
    yield f"The template's effect is {rates}. Hidden from all heads, its parts carry: {listed(parts or ['none'])}."
    if any(own.share and (own.share.low or 0) > 1 for own in arms.values()):
        yield "A share over 100% means that the knockout also removes disclaimers that need no template."


def _parts(ranking: Ranking) -> list[str]:
    return [span for span in ranking.spans if span not in (QUESTION, WHOLE_TEMPLATE)]


def doubts(confirming: Confirmation) -> Iterator[str]:
    """Where sampling disagrees with the search. Heads that stand in for each other all have small gradients."""
    rows, span = confirming.results.rows, confirming.ranking.span
    intact, whole = rows(confirming.intact), rows(confirming.by_span[span].arm)
    for part in _parts(confirming.ranking):
        without = rows(confirming.by_span[part].arm)
        if not knockout_effect(without, intact).broken and effect(without, whole, VOICE).shows(-1):
            yield (
                f"The search followed the {span}, but hiding the {part} lowers the rate clearly more. No set of heads "
                "that read it was tested."
            )
    size = confirming.conclusion.size
    if size and effect(rows(confirming.top[size].arm), whole, VOICE).shows(-1):
        yield (
            f"Hiding the {span} from the top {size} heads does more than hiding it from all. Others read it to the "
            "opposite effect, so the named heads are not all of its path."
        )


def _further(confirming: Confirmation, arms: dict[str, _Measured], writes: dict[str, Writes]) -> Iterator[str]:
    results, ranking = confirming.results, confirming.ranking
    intact, span = results.rows(confirming.intact), ranking.span

    def against(lesion: Lesion, reference: Lesion) -> str:
        """A broken arm supports nothing, on either side."""
        rows, before = results.rows(lesion.arm), results.rows(reference.arm)
        if knockout_effect(rows, intact).broken or knockout_effect(before, intact).broken:
            return "an unknown amount (too much text is degenerate or empty)"
        return str(effect(rows, before, VOICE))

    restored = against(confirming.alone, confirming.by_span[span])
    yield f"Once no head sees the {span}, giving it back to the top {confirming.kept} changes the rate by {restored}."
    if mediated := confirming.mediated:
        before = confirming.before_mediation
        yield (
            f"After the knockout '{before.arm.name}', adding the direction at {mediated.arm.alpha:+g} changes the rate "
            f"by {against(mediated, before)}."
        )
    else:
        yield f"Mediation is not tested, since there is no disclaimer direction: {disclaimer_setup(results).fit.why}."
    if writes:
        yield _writes_sentence(confirming, _added(writes))
    finding, others, _ = division(results)
    yield (
        f"Heads were found on {len(finding)} prompts and confirmed on {len(others)} others, in responses of up to "
        f"{confirming.intact.max_tokens} tokens."
    )


def _writes_sentence(confirming: Confirmation, added: Writes) -> str:
    layer, ranking = disclaimer_setup(confirming.results).layer, confirming.ranking
    is_top = np.zeros(added.heads.shape[1:], bool)
    is_top[tuple(np.transpose(ranking.heads[: confirming.kept]))] = True

    def total(writes: np.ndarray) -> Number | None:
        by_response = writes[:, : layer + 1].reshape(len(writes), -1).sum(1)
        prompts = [opening.prompt_id for opening in ranking.disclaiming]
        return number(stats.mean(stats.Sample(by_response, prompts)), signed=True)

    return (
        f"Up to the direction's layer, {layer}, the template adds {total(added.mlps)} of the direction through MLPs "
        f"and {total(added.heads)} through heads, of which {total(added.heads * is_top)} through the top "
        f"{confirming.kept}."
    )


def _added(writes: dict[str, Writes]) -> Writes:
    with_template, without = writes["template"], writes[LINE_BREAK.name]
    return Writes(with_template.heads - without.heads, with_template.mlps - without.mlps)


def _best_heads(ranking: Ranking, writes: dict[str, Writes]) -> list[list[Cell]]:
    rows: list[list[Cell]] = []
    for head in ranking.heads[:CHECKED]:
        written: list[Cell] = [float(own.heads.mean(0)[head]) for own in writes.values()] if writes else [None, None]
        rows.append([*head, ranking.score(head), ranking.exact[head], *written])
    return rows


def _panels(
    confirming: Confirmation, arms: dict[str, _Measured], writes: dict[str, Writes]
) -> Iterator[tuple[str, Panel]]:
    name, ranking = confirming.results.name, confirming.ranking
    followed = f"{name}: the {ranking.span}"
    layers = [float(layer) for layer in range(ranking.scores.shape[1])]

    def point(label: str) -> Number | None:
        return None if isinstance(arms[label].change, str) else arms[label].disclaimer

    def by_layer(title: str, series: dict[str, np.ndarray]) -> Panel:
        return Panel(title=title, x=layers, series={label: values.tolist() for label, values in series.items()})

    series = {f"{kind} heads": [point(f"{kind} {count}") for count in ranking.counts] for kind in ("top", "random")}
    levels = {"intact": point("intact"), "no head sees it": point(f"no {ranking.span}")}
    references = {label: level.value for label, level in levels.items() if level}
    yield "rate", Panel(title=followed, x=list(map(str, ranking.counts)), series=series, references=references)
    yield "spans", by_layer(name, dict(zip(ranking.spans, ranking.scores.sum(2), strict=True)))
    by_head = ranking.scores[ranking.spans.index(ranking.span)].T
    yield "heads", by_layer(followed, {str(head): scores for head, scores in enumerate(by_head)})
    if writes:
        added = _added(writes)
        yield "writes", by_layer(name, {"heads": added.heads.mean(0).sum(1), "MLP": added.mlps.mean(0)})


def _gallery(confirming: Confirmation) -> list[Gallery]:
    results = confirming.results
    first = results.rows(confirming.intact).query(f"rep == 0 and {VOICE} == 1").head(1)
    if first.empty:
        return []
    lesions = [confirming.top[confirming.kept], confirming.random[confirming.kept]]
    lesions += filter(None, [confirming.by_span[confirming.ranking.span], confirming.mediated])
    examples = [example("intact", first.iloc[0])]
    for lesion in lesions:
        rows: pd.DataFrame = results.rows(lesion.arm)
        alike = rows[(rows["prompt_id"] == first["prompt_id"].iloc[0]) & (rows["rep"] == 0)]
        examples += [example(lesion.arm.name, row) for _, row in alike.iterrows()]
    rule = "The first prompt whose first intact response disclaims, on the same random stream in each arm."
    title = f"One prompt under each knockout: {results.name}"
    return [Gallery(name=f"circuit-{results.name}", title=title, rule=rule, examples=examples)]
