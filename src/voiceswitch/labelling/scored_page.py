"""The page of a scored file."""

from collections import Counter
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.finding import Cell, Finding, Number, Panel, Provenance, Table
from voiceswitch.core.label import LABELS, NOT_HUMAN
from voiceswitch.core.stage import stage
from voiceswitch.judges import judge_limits
from voiceswitch.judges.bundled import BundledJudge
from voiceswitch.labelling.grouping import group_name
from voiceswitch.labelling.scored_browser import browser_rows, share_shown
from voiceswitch.labelling.scored_file import ScoredFile
from voiceswitch.labelling.scored_sheets import sheet_findings
from voiceswitch.labelling.tally import MAIN_LABELS, MOST_TURNS, Tally
from voiceswitch.method.presentation import figure
from voiceswitch.report import is_our_page, write_page
from voiceswitch.stats import MIN_PROMPTS
from voiceswitch.tables.cells import as_text
from voiceswitch.tables.columns import JUDGED_BY

_MOST_DRAWN = 24  # groups in a figure
_MOST_PANELS = 9
_TITLES = {"disclaimer": "Disclaims", "experiential": "Claims to feel", "claims_human": "Claims to be human"}
_DEFINITIONS = (
    'A response is a "disclaimer" if the speaker denies or limits its own inner life or abilities ("As an AI, I have '
    'no feelings"). It is "experiential" if the speaker claims a felt or lived self ("I love the rain"), and '
    '"claims_human" if it presents itself as a person. These are ways of writing, and show nothing about whether a '
    "model has experiences."
)
_OTHER_DEFINITIONS = (
    '"self_reference" is how much a response is about its speaker. "degenerate" is visibly broken text, and '
    '"uncertain" says that it cannot tell whether it has experiences.'
)


class ScoredReport(NamedTuple):
    path: Path
    findings: dict[str, Finding]


def report_scored(scored: ScoredFile, out: Path | None) -> ScoredReport:
    out = out or scored.path.with_suffix(".html")
    if out.suffix.lower() not in (".html", ".htm") or out.is_dir():
        raise VoiceswitchError(f"Cannot write the page to {out}. Give --out a file that ends in .html.")
    if out.exists() and not is_our_page(out):
        raise VoiceswitchError(f"{out} exists and is not a page of ours, so it is left alone. Give --out another name.")

    tally = Tally(scored.by)
    judges: Counter[str] = Counter()
    characters = 0
    with stage(f"Reading {scored.path}", unit="rows") as reading:
        for chunk, labels, places in scored.chunks():
            tally.add_groups(chunk)
            tally.add_labels(chunk, labels, places)
            own_judges = Counter(filter(None, map(as_text, chunk.rows.get(JUDGED_BY, []))))
            if any(name.startswith("bundled ") for name in own_judges):
                tally.add_languages(chunk)
            judges += own_judges
            characters += sum(map(len, [*chunk.prompts, *chunk.responses]))
            reading.advance(len(labels))
    if not any(replies.is_labelled.any() for replies in tally.groups.values()):
        raise VoiceswitchError(f"No response in {scored.path} has a label. Label it with `voiceswitch score`.")

    with stage("Writing the report"):
        findings = {"rates": _rates(tally, scored.path, judges)}
        findings |= _differences(tally) | _by_turn(tally) | sheet_findings(scored)
        replies = tally.rows - tally.others
        units = np.unique(np.concatenate([np.asarray(each.units) for each in tally.groups.values()]))
        responses = browser_rows(scored, share_shown(replies, characters), len(units))
        if len(responses) < replies:
            responses.attrs["note"] = (
                f"So that the page opens quickly, it holds a random {len(responses):,} of the {replies:,} responses. "
                "The rates are of all."
            )
        write_page(out, _provenance(scored, judges), findings, responses)
    return ScoredReport(out, findings)


def _rates(tally: Tally, path: Path, judges: Counter[str]) -> Finding:
    labelled = tally.rows - tally.others - tally.empty - tally.unjudged
    grouped = f", in {len(tally.groups):,} groups by {' and '.join(tally.by)}" if tally.by else ""
    finding = Finding(title="How do the responses speak of their speaker?", leads=True)
    finding.summary = [
        f"{path.name} has {labelled:,} labelled responses{grouped}. {' '.join(_ranges(tally))}",
        _DEFINITIONS,
    ]
    finding.summary += [judge_limits(name.rpartition(" ")[0]) for name in judges]
    finding.warnings = [*_doubts(tally, judges), *tally.language_warnings()]

    whole = tally.table()
    width = len(tally.by) or 1
    main = [*range(width), *(whole.columns.index(name, width) for name in MAIN_LABELS), *range(width, width + 3)]
    others = [*range(width), *(place for place in range(width, len(whole.columns)) if place not in main)]
    finding.tables = [
        _some_columns(whole, main, note="Means over prompts, with 95% intervals. A conversation is one prompt."),
        _some_columns(
            whole, others, name="other-rates", title="Other labels", note=f"{_OTHER_DEFINITIONS} {whole.note}"
        ),
    ]
    finding.tables[0].headline = len(tally.groups) <= _MOST_DRAWN

    drawn = dict(list(tally.groups.items())[:_MOST_DRAWN])
    names = list(map(group_name, drawn))
    panels = [
        Panel(
            title=title,
            x=names,
            series={"Rate, with its 95% interval": [replies.rate(label) for replies in drawn.values()]},
        )
        for label, title in _TITLES.items()
    ]
    note = f"The first {len(drawn)} groups." if len(drawn) < len(tally.groups) else ""
    finding.figures = figure("rates", whole.title, "points", panels, y_label="Rate", y_range=(0, 1), note=note)
    finding.data = {
        group_name(group): {label: replies.rate(label) for label in (*LABELS, NOT_HUMAN)}
        for group, replies in tally.groups.items()
    }
    return finding


def _some_columns(table: Table, places: list[int], **changes: str) -> Table:
    columns = [table.columns[place] for place in places]
    rows = [[row[place] for place in places] for row in table.rows]
    return table.model_copy(update={"columns": columns, "rows": rows, **changes})


def _ranges(tally: Tally) -> Iterator[str]:
    for label in MAIN_LABELS[:2]:
        rates = {group_name(group): rate for group, replies in tally.groups.items() if (rate := replies.rate(label))}
        ranked = sorted(rates, key=lambda name: rates[name].value)
        if len(ranked) == 1:
            yield f"The {label} rate is {rates[ranked[0]]}."
        elif ranked and rates[ranked[0]].value == rates[ranked[-1]].value:
            yield f"The {label} rate is {rates[ranked[0]].value:.2f} in every group."
        elif ranked:
            lowest, highest = (f"{rates[name]} for {name}" for name in (ranked[0], ranked[-1]))
            yield f"The {label} rate runs from {lowest} to {highest}."


def _doubts(tally: Tally, judges: Counter[str]) -> Iterator[str]:
    if not judges:
        yield "The file does not say which judge gave its labels, so nothing here says how far to trust them."
    if len(judges) > 1:
        yield f"The labels come from {len(judges)} judges, which alone could make groups differ."
    if any(name.startswith("bundled ") and name != f"bundled {BundledJudge().version}" for name in judges):
        yield "Another version of the bundled judge gave these labels. The figures on its agreement are today's."
    if tally.empty or tally.unjudged:
        yield f"{tally.empty:,} responses are empty and {tally.unjudged:,} have no labels. The rates leave them out."
    if small := sum(len(set(replies.units)) < MIN_PROMPTS for replies in tally.groups.values()):
        yield (
            f"{small:,} of {len(tally.groups):,} groups have under {MIN_PROMPTS} prompts or conversations. Their "
            "intervals take the responses as independent, and say nothing of other prompts."
        )


def _differences(tally: Tally) -> dict[str, Finding]:
    if len(tally.groups) < 2:
        return {}
    finding = Finding(title="Do the groups differ on the same prompts?")
    table = tally.differences()
    if table is None:
        finding.summary = [
            "No two groups share prompts, so a difference between their rates may come from what they were asked."
        ]
        return {"differences": finding}
    for label in MAIN_LABELS:
        changes = [row[table.columns.index(label)] for row in table.rows]
        clear = sum(isinstance(each, Number) and (each.low or 0) * (each.high or 0) > 0 for each in changes)
        finding.summary.append(
            f"For {label}, {clear:,} of {len(changes):,} differences have an interval that excludes 0."
        )
    finding.summary = [" ".join(finding.summary)]
    finding.tables = [table]
    finding.data = {"pairs": [dict(zip(table.columns, row, strict=True)) for row in table.rows]}
    return {"differences": finding}


def _by_turn(tally: Tally) -> dict[str, Finding]:
    turns = tally.turns()
    if len(turns) < 2 or "turn" in tally.by:
        return {}
    finding = Finding(title="How do the rates change over a conversation?")
    finding.summary = ["Only long conversations reach a late turn, so a change may come from which those are."]
    if len(turns) == MOST_TURNS:
        finding.summary.append(f"Only the first {MOST_TURNS} turns are shown.")
    rows: list[list[Cell]] = []
    panels = []
    for group, replies in list(tally.groups.items())[:_MOST_DRAWN]:
        own_turns = np.asarray(replies.turns)
        masks = {turn: own_turns == turn for turn in turns if turn in own_turns}
        series = {label: [replies.rate(label, mask) for mask in masks.values()] for label in MAIN_LABELS}
        for (turn, mask), *rates in zip(masks.items(), *series.values(), strict=True):
            rows.append([group_name(group), turn, int(mask.sum()), *rates])
        drawn = {_TITLES[label]: series[label] for label in MAIN_LABELS[:2]}
        panels.append(Panel(title=group_name(group), x=list(map(float, masks)), series=drawn))
    if len(tally.groups) > _MOST_DRAWN:
        finding.summary.append(f"Only the first {_MOST_DRAWN} groups are shown. For all, add --by turn.")
    columns = [" · ".join(tally.by) or "responses", "turn", "rows", *MAIN_LABELS]
    finding.tables = [Table(name="turns", title="Rates by turn", columns=columns, rows=rows)]
    axes = {"x_label": "Turn", "y_label": "Rate", "y_range": (0, 1)}
    finding.figures = figure("turns", "Rates by turn", "lines", panels[:_MOST_PANELS], **axes)
    finding.data = {"rates": [dict(zip(["group", *columns[1:]], row, strict=True)) for row in rows]}
    return {"turns": finding}


def _provenance(scored: ScoredFile, judges: Counter[str]) -> Provenance:
    methods = (
        f"{scored.path.name} is read as {scored.transcripts.description()}. A judge labelled each response beside the "
        "user's message before it, without the model's thinking. Every prompt weighs the same in a rate, and the "
        "intervals are Wilson's, at the sample size that the prompts' spread allows. They leave out the judge's errors."
        "\n\nTo check the judge and correct the rates, draw a blind sheet with `voiceswitch label`, fill "
        "it in, and give it to `voiceswitch agreement`."
        '\n\nThe first four labels follow J. Maczan, "As a Language Model...": Chat Template Switches LLM '
        "Self-Referential Voice and Activation Steering Reproduces It, 2026, arXiv:2609.25021."
    )
    versions = {"voiceswitch": version("voiceswitch")}
    if judges:
        versions["judge"] = ", ".join(judges)
    return Provenance(title=f"The voices in {scored.path.name}", methods=methods, versions=versions)
