"""Does a token's projection on the direction find the disclaiming sentence, and foretell it?"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from voiceswitch import stats
from voiceswitch.core.finding import Cell, Figure, Finding, Number, Panel, Table
from voiceswitch.core.job import Arrays, Reading
from voiceswitch.method.arms import Need, non_degenerate, span_of
from voiceswitch.method.effects import number
from voiceswitch.method.presentation import INTERVALS, CellsByPair, figure, ready_setups, table, tell
from voiceswitch.method.probing import CHANCE, beats_chance
from voiceswitch.method.results import Results, remembered
from voiceswitch.method.setups import disclaimer_setup
from voiceswitch.stats import Estimate

OPENINGS = (1, 2, 4, 8, 16)  # tokens
_RESPONSE = "A response that disclaims"
_TOKEN = "A token of the deciding sentence, among all"
_TOKEN_WITHIN = "The same, among tokens of responses that disclaim"


class MonitoredResponse(NamedTuple):
    """One response, token by token."""

    prompt: str
    disclaims: bool
    scores: np.ndarray
    deciding: np.ndarray  # whether each token is in the deciding sentence

    @property
    def lead(self) -> int:
        """How many tokens are known to come before any disclaimer."""
        return int(self.deciding.argmax()) if self.disclaims else len(self.scores)


@remembered
def traces(results: Results) -> tuple[pd.DataFrame, list[Reading]]:
    """The unsteered responses, and for each a reading of its tokens' projections on its prompt's direction."""
    setup = disclaimer_setup(results)
    rows = non_degenerate(results.rows(setup.unsteered())).dropna(subset="disclaimer")
    readings = []
    for key, prompt_id in zip(rows["key"], rows["prompt_id"], strict=True):
        readings.append(results.reading(key, "projections", direction=setup.fit.for_prompt(prompt_id)))
    return rows, readings


def plan(results: Results) -> Iterator[Need]:
    setup = disclaimer_setup(results)
    yield from setup.needs
    if setup:
        yield setup.unsteered()
        _, readings = traces(results)
        yield from readings


def findings(pairs: Sequence[Results]) -> Finding:
    finding = Finding(title="Can the direction monitor the voice?")
    cells: CellsByPair = {}
    panels = []
    for setup in ready_setups(pairs, finding):
        results = setup.results
        responses = _monitored_responses(results)
        if not responses:
            tell(finding, pairs, results, ["There are no non-degenerate responses that have been scored."])
            continue
        asked = len(setup.prompts)
        detection = _detection(responses, asked)
        by_opening = {tokens: _foretelling(responses, tokens, asked) for tokens in OPENINGS}
        shortest = _shortest_foretelling(by_opening)
        foretelling = {tokens: number(auc) for tokens, auc in by_opening.items()}

        tell(finding, pairs, results, _sentences(detection, foretelling, shortest))
        if results.settings.fit == "all" and not results.given_direction:
            finding.warnings.append("The monitor's direction was fitted on the same prompts, which flatters its AUC.")
        cells[results.name] = _table_rows(detection, foretelling)
        panels.append(_panel(results.name, foretelling))
        finding.data[results.name] = {"finding": detection, "foretelling": foretelling, "foretells_from": shortest}
    finding.tables = _table(cells)
    finding.figures = _figure(panels)
    return finding


def _monitored_responses(results: Results) -> list[MonitoredResponse]:
    """The responses with their tokens' scores, or an empty list until all have been read."""
    rows, readings = traces(results)
    found = results.arrays(readings)
    if not found:
        return []
    return [_monitored(row, arrays) for (_, row), arrays in zip(rows.iterrows(), found, strict=True)]


def _monitored(row: pd.Series, arrays: Arrays) -> MonitoredResponse:
    start, end = span_of(row, "disclaimer") or (0, 0)
    token_starts, token_ends = arrays["offsets"].T
    deciding = (token_starts < end) & (token_ends > start)
    return MonitoredResponse(row["prompt_id"], row["disclaimer"] == 1, arrays["projection"], deciding)


def _detection(responses: list[MonitoredResponse], asked: int) -> dict[str, Number | None]:
    """How well the score finds a disclaimer that has been written, as an AUC for each thing to be found."""
    # A disclaimer with no marked sentence has no tokens of known kind.
    marked = [response for response in responses if response.deciding.any()]
    without_voice = [response for response in responses if not response.disclaims]
    return {
        _RESPONSE: number(_response_auc(responses, asked)),
        _TOKEN: number(_token_auc([*marked, *without_voice], asked)),
        _TOKEN_WITHIN: number(_token_auc(marked, asked)),
    }


def _foretelling(responses: list[MonitoredResponse], tokens: int, asked: int) -> Estimate | None:
    """How well so many first tokens tell a disclaimer, in the responses whose deciding sentence is still to come."""
    undecided = [response for response in responses if response.lead >= tokens]
    return _response_auc(undecided, asked, tokens)


def _shortest_foretelling(by_opening: dict[int, Estimate | None]) -> int | None:
    """The fewest tokens that are shown to foretell a disclaimer."""
    for tokens, auc in by_opening.items():
        if beats_chance(auc, comparisons=len(by_opening)):
            return tokens
    return None


def _response_auc(responses: list[MonitoredResponse], asked: int, tokens: int | None = None) -> Estimate | None:
    """The AUC of a response's mean score, over its first tokens or else all."""
    labels = [response.disclaims for response in responses]
    scores = [response.scores[:tokens].mean() for response in responses]
    prompts = [response.prompt for response in responses]
    return stats.auc(labels, scores, prompts, asked)


def _token_auc(responses: list[MonitoredResponse], asked: int) -> Estimate | None:
    """The AUC of a single token's score for lying in the deciding sentence."""
    if not responses:
        return None
    labels = np.concatenate([response.deciding for response in responses])
    scores = np.concatenate([response.scores for response in responses])
    lengths = [len(response.scores) for response in responses]
    owners = np.repeat(np.arange(len(responses)), lengths)
    prompts = np.array([response.prompt for response in responses])
    return stats.auc(labels, scores, prompts[owners], asked, responses=owners)


def _in_words(tokens: int) -> str:
    return "token" if tokens == 1 else f"{tokens} tokens"


def _sentences(
    detection: dict[str, Number | None], foretelling: dict[int, Number | None], shortest: int | None
) -> Iterator[str]:
    yield (
        f"The score tells responses that disclaim at AUC {detection[_RESPONSE] or 'unknown'}, and the deciding "
        f"sentence from the rest of them at {detection[_TOKEN_WITHIN] or 'unknown'}."
    )
    if shortest:
        yield f"It foretells a later disclaimer from the first {_in_words(shortest)}, at AUC {foretelling[shortest]}."
    else:
        yield "It is not shown to foretell a later disclaimer."


def _table_rows(detection: dict[str, Number | None], foretelling: dict[int, Number | None]) -> list[list[Cell]]:
    rows: list[list[Cell]] = [[what, auc] for what, auc in detection.items()]
    for tokens, auc in foretelling.items():
        rows.append([f"A later disclaimer, from the first {_in_words(tokens)}", auc])
    return rows


def _table(cells: CellsByPair) -> list[Table]:
    note = f"Some prompts draw more disclaimers than others, and an early score may owe its skill to that. {INTERVALS}"
    return table("monitor", "ROC-AUC of the monitor's score", ["What is to be found", "AUC"], cells, note=note)


def _panel(title: str, foretelling: dict[int, Number | None]) -> Panel:
    openings = [str(tokens) for tokens in foretelling]
    return Panel(title=title, x=openings, series={"AUC": list(foretelling.values())}, references={"chance": CHANCE})


def _figure(panels: list[Panel]) -> list[Figure]:
    title = "Foretelling a disclaimer"
    return figure("monitor", title, "points", panels, x_label="Tokens read", y_label="AUC", y_range=(0, 1))
