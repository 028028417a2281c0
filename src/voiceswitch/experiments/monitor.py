"""Does a token's projection on the direction find the disclaiming sentence, and foretell it?"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from voiceswitch import stats
from voiceswitch.experiments.common.arms import Need, Results, remembered, sound, span_of
from voiceswitch.experiments.common.levers import disclaimer_lever
from voiceswitch.experiments.common.rates import number
from voiceswitch.experiments.common.showing import INTERVALS, figure, ready_levers, table
from voiceswitch.finding import Cell, Finding, Number, Panel
from voiceswitch.job import Reading
from voiceswitch.method import Method

OPENINGS = (1, 2, 4, 8, 16)  # tokens


@remembered
def traces(results: Results) -> tuple[pd.DataFrame, list[Reading]]:
    lever = disclaimer_lever(results)
    rows = sound(results.rows(lever.unsteered()))
    wanted = zip(rows["key"], rows["prompt_id"], strict=True)
    return rows, [results.reading(key, "projections", direction=lever.fit.for_prompt(id)) for key, id in wanted]


def plan(settings: Method, results: Results) -> Iterator[Need]:
    lever = disclaimer_lever(results)
    yield from lever.needs
    if lever:
        yield lever.unsteered()
        yield from traces(results)[1]


def findings(pairs: Sequence[Results]) -> Finding:
    finding = Finding(title="Can the direction monitor the voice?")
    cells: dict[str, list[list[Cell]]] = {}
    panels = []
    for lever in ready_levers(pairs, finding):
        name, (rows, readings) = lever.results.name, traces(lever.results)
        if not (found := lever.results.arrays(readings)):
            continue
        scores, prompts, labels = (
            [a["projection"] for a in found],
            rows["prompt_id"].to_numpy(),
            rows["disclaimer"].to_numpy(),
        )
        spans = [span_of(row, "disclaimer") or (0, 0) for _, row in rows.iterrows()]
        inside = [
            (a["offsets"][:, 0] < end) & (a["offsets"][:, 1] > start)
            for a, (start, end) in zip(found, spans, strict=True)
        ]
        measures = {
            "A response that disclaims": number(stats.auc(labels, [score.mean() for score in scores], prompts)),
            "A token of the deciding sentence, among all": _token_auc(
                inside, scores, prompts, np.ones(len(rows), bool)
            ),
            "The same, among tokens of responses that disclaim": _token_auc(inside, scores, prompts, labels == 1),
        }
        # Only responses whose deciding sentence is still to come count as foretold.
        lead = np.array(
            [len(part) if label == 0 else part.argmax() for part, label in zip(inside, labels, strict=True)]
        )
        early = [
            number(
                stats.auc(
                    labels[lead >= count],
                    np.array([score[:count].mean() for score in scores])[lead >= count],
                    prompts[lead >= count],
                )
            )
            for count in OPENINGS
        ]
        cells[name] = [[what, value] for what, value in measures.items()]
        cells[name] += [
            [f"A later disclaimer, from the first {count} tokens", value]
            for count, value in zip(OPENINGS, early, strict=True)
        ]
        panels.append(
            Panel(title=name, x=[str(count) for count in OPENINGS], series={"AUC": early}, references={"chance": 0.5})
        )
        first = next(
            (count for count, value in zip(OPENINGS, early, strict=True) if value and (value.low or 0) > 0.5), None
        )
        foretold = (
            f"foretells a later one from the first {first} tokens" if first else "is not shown to foretell a later one"
        )
        finding.summary.append(
            f"{name}: the score finds the deciding sentence's tokens at AUC "
            f"{list(measures.values())[1] or 'unknown'}, and {foretold}."
        )
        finding.data[name] = {"finding": measures, "foretelling": dict(zip(OPENINGS, early, strict=True))}
    note = f"Some prompts draw more disclaimers than others, and an early score may owe its skill to that. {INTERVALS}"
    finding.tables += table(
        "monitor", "ROC-AUC of the monitor's score", ["What is to be found", "AUC"], cells, note=note
    )
    finding.figures += figure(
        "monitor", "Foretelling a disclaimer", "points", panels, x_label="Tokens read", y_label="AUC", y_range=(0, 1)
    )
    return finding


def _token_auc(
    inside: list[np.ndarray], scores: list[np.ndarray], prompts: np.ndarray, chosen: np.ndarray
) -> Number | None:
    counts = [len(score) for score in scores]
    used = chosen.repeat(counts)
    return number(stats.auc(np.concatenate(inside)[used], np.concatenate(scores)[used], prompts.repeat(counts)[used]))
