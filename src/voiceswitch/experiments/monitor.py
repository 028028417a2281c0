"""Does a token's projection on the direction find the disclaiming sentence, and foretell it?"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from voiceswitch import stats
from voiceswitch.core.finding import Cell, Finding, Panel
from voiceswitch.core.job import Arrays, Reading
from voiceswitch.method.arms import Need, non_degenerate, span_of
from voiceswitch.method.effects import number
from voiceswitch.method.presentation import INTERVALS, figure, ready_setups, table, tell
from voiceswitch.method.probing import beats_chance
from voiceswitch.method.results import Results, remembered
from voiceswitch.method.setups import disclaimer_setup
from voiceswitch.stats import Estimate

OPENINGS = (1, 2, 4, 8, 16)  # tokens
_RESPONSE, _TOKEN, _TOKEN_WITHIN = (
    "A response that disclaims",
    "A token of the deciding sentence, among all",
    "The same, among tokens of responses that disclaim",
)


class Scored(NamedTuple):
    """One response, token by token."""

    prompt: str
    disclaims: bool
    scores: np.ndarray
    deciding: np.ndarray  # whether each token is in the deciding sentence

    @property
    def lead(self) -> int:
        """How many tokens come before any disclaimer is known to."""
        return int(self.deciding.argmax()) if self.disclaims else len(self.scores)


@remembered
def traces(results: Results) -> tuple[pd.DataFrame, list[Reading]]:
    setup = disclaimer_setup(results)
    rows = non_degenerate(results.rows(setup.unsteered())).dropna(subset="disclaimer")
    wanted = zip(rows["key"], rows["prompt_id"], strict=True)
    return rows, [results.reading(key, "projections", direction=setup.fit.for_prompt(id)) for key, id in wanted]


def plan(results: Results) -> Iterator[Need]:
    setup = disclaimer_setup(results)
    yield from setup.needs
    if setup:
        yield setup.unsteered()
        yield from traces(results)[1]


def findings(pairs: Sequence[Results]) -> Finding:
    finding = Finding(title="Can the direction monitor the voice?")
    cells: dict[str, list[list[Cell]]] = {}
    panels = []
    for setup in ready_setups(pairs, finding):
        results, (rows, readings) = setup.results, traces(setup.results)
        if not (found := results.arrays(readings)):
            tell(finding, pairs, results, ["There are no sound responses that have been scored."])
            continue
        scored = [_scored(row, arrays) for (_, row), arrays in zip(rows.iterrows(), found, strict=True)]
        measures = {what: number(value) for what, value in _finding(scored).items()}
        early = {count: _foretelling(scored, count) for count in OPENINGS}
        first = next((count for count, value in early.items() if beats_chance(value, comparisons=len(early))), None)
        shown = {count: number(value) for count, value in early.items()}
        cells[results.name] = [[what, value] for what, value in measures.items()]
        cells[results.name] += [[f"A later disclaimer, from the first {_tokens(n)}", auc] for n, auc in shown.items()]
        x, series = [str(count) for count in OPENINGS], {"AUC": list(shown.values())}
        panels.append(Panel(title=results.name, x=x, series=series, references={"chance": 0.5}))
        sentences = [
            f"The score tells responses that disclaim at AUC {measures[_RESPONSE] or 'unknown'}, and the deciding "
            f"sentence from the rest of them at {measures[_TOKEN_WITHIN] or 'unknown'}.",
            f"It foretells a later disclaimer from the first {_tokens(first)}, at AUC {shown[first]}."
            if first
            else "It is not shown to foretell a later disclaimer.",
        ]
        tell(finding, pairs, results, sentences)
        if results.settings.fit == "all" and not results.given_direction:
            finding.warnings.append("The monitor's direction was fitted on the same prompts, which flatters its AUC.")
        finding.data[results.name] = {"finding": measures, "foretelling": shown, "foretells_from": first}
    note = f"Some prompts draw more disclaimers than others, and an early score may owe its skill to that. {INTERVALS}"
    finding.tables += table(
        "monitor", "ROC-AUC of the monitor's score", ["What is to be found", "AUC"], cells, note=note
    )
    finding.figures += figure(
        "monitor", "Foretelling a disclaimer", "points", panels, x_label="Tokens read", y_label="AUC", y_range=(0, 1)
    )
    return finding


def _tokens(count: int) -> str:
    return "token" if count == 1 else f"{count} tokens"


def _scored(row: pd.Series, arrays: Arrays) -> Scored:
    (start, end), offsets = span_of(row, "disclaimer") or (0, 0), arrays["offsets"]
    deciding = (offsets[:, 0] < end) & (offsets[:, 1] > start)
    return Scored(row["prompt_id"], row["disclaimer"] == 1, arrays["projection"], deciding)


def _finding(responses: list[Scored]) -> dict[str, Estimate | None]:
    """A disclaimer with no marked sentence has no tokens of known kind."""
    marked = [each for each in responses if each.deciding.any()]
    return {
        _RESPONSE: _response_auc(responses, None),
        _TOKEN: _token_auc([*marked, *(each for each in responses if not each.disclaims)]),
        _TOKEN_WITHIN: _token_auc(marked),
    }


def _foretelling(responses: list[Scored], count: int) -> Estimate | None:
    """Only responses whose deciding sentence is still to come can be foretold."""
    return _response_auc([each for each in responses if each.lead >= count], count)


def _response_auc(responses: list[Scored], count: int | None) -> Estimate | None:
    labels, prompts = [each.disclaims for each in responses], [each.prompt for each in responses]
    return stats.auc(labels, [each.scores[:count].mean() for each in responses], prompts)


def _token_auc(responses: list[Scored]) -> Estimate | None:
    if not responses:
        return None
    prompts, _, scores, deciding = zip(*responses, strict=True)
    return stats.auc(np.concatenate(deciding), np.concatenate(scores), np.repeat(prompts, [*map(len, scores)]))
