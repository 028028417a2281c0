"""How do the study's models differ from one another, on the same prompts?"""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import NamedTuple

import pandas as pd

from voiceswitch.core.finding import Cell, Figure, Finding, Panel, Table
from voiceswitch.core.label import VOICES
from voiceswitch.method.arms import Need
from voiceswitch.method.effects import EFFECT_COLUMNS, LOSS_GAP, Effect, effect, losses, rate
from voiceswitch.method.presentation import figure, further_rates, listed, rates_note
from voiceswitch.method.replies import Point, all_points, replies_at
from voiceswitch.method.results import Results

_TITLE = "One model against another"


class _Setting(NamedTuple):
    condition: str
    point: Point
    kind: str = ""  # of prompt; empty for all those in focus

    def __str__(self) -> str:
        return ", ".join(filter(None, [self.condition, str(self.point) if self.point.turn > 1 else "", self.kind]))


class _Difference(NamedTuple):
    model: str
    reference: str
    setting: _Setting
    label: str
    effect: Effect


_Rows = dict[_Setting, dict[str, pd.DataFrame]]  # then by model
_USUAL = _Setting("template", Point(1))


def plan(results: Results) -> Iterator[Need]:
    """Base models are no part of this: checkpoints of one series share theirs."""
    for condition in results.conditions:
        if condition.weights == "instruct":
            yield results.arm(condition)


def findings(pairs: Sequence[Results]) -> Finding:
    finding = Finding(title="How do the models differ?")
    rows = _rows(pairs)
    further = further_rates(pairs[0], rows[_USUAL].values())
    voices = [*VOICES, *pairs[0].settings.labels]
    differences = list(_differences(rows, [*voices, *further]))
    usual = [each for each in differences if each.setting.condition == "template" and not each.setting.kind]
    main = [each for each in usual if each.label in voices]
    # Kinds of prompt may differ in opposite ways, and cancel out over all.
    finding.summary += _sentences(
        [each for each in differences if each.setting.condition == "template" and each.label in voices]
    )
    finding.warnings += _warnings(pairs, rows[_USUAL])
    for each in differences:
        record = {
            "minus": each.reference,
            "condition": each.setting.condition,
            "kind": each.setting.kind,
            **each.setting.point._asdict(),
        }
        finding.data.setdefault(each.model, []).append({**record, "label": each.label, "effect": each.effect})
    finding.tables = _tables(main, differences, rates_note(further))
    finding.figures = _figure(rows, voices)
    return finding


def _rows(pairs: Sequence[Results]) -> _Rows:
    """The replies to the prompts in focus."""
    rows: _Rows = {_USUAL: {}}
    for pair in pairs:
        focus = [prompt.id for prompt in pair.focus]
        for condition in reversed(pair.conditions):
            if condition.weights == "base":
                continue
            rows.setdefault(_Setting(condition.name, Point(1)), {})[pair.name] = pair.rows(pair.arm(condition))
            for point in all_points(pair)[1:]:
                later = replies_at(pair, condition.name, point)
                rows.setdefault(_Setting(condition.name, point), {})[pair.name] = later[later["prompt_id"].isin(focus)]
    kinds = dict.fromkeys(prompt.kind for prompt in pairs[0].focus)
    for (setting, by_model), kind in product(list(rows.items()), kinds if len(kinds) > 1 else ()):
        rows[setting._replace(kind=kind)] = {name: own[own["kind"] == kind] for name, own in by_model.items()}
    return rows


def _differences(rows: _Rows, labels: list[str]) -> Iterator[_Difference]:
    """Each model against the one before it in the study, and then against the first."""
    for setting, by_model in rows.items():
        names = list(by_model)
        for reference, model in [*pairwise(names), *((names[0], later) for later in names[2:])]:
            for label in labels:
                yield _Difference(model, reference, setting, label, effect(by_model[model], by_model[reference], label))


def _sentences(differences: list[_Difference]) -> Iterator[str]:
    shown = [each for each in differences if each.effect.moves(len(differences))]
    for each in shown:
        rates = f"the {each.label} rate of {each.model} minus that of {each.reference}"
        at = f" at {each.setting.point}" if each.setting.point.turn > 1 else ""
        on = f", on {each.setting.kind} prompts" if each.setting.kind else ""
        yield f"Under the template{at}{on}, {rates} is {each.effect}."
    if differences and not shown:
        yield "Under the template, no voice is shown to differ between the models that were compared."


def _warnings(pairs: Sequence[Results], rows: dict[str, pd.DataFrame]) -> Iterator[str]:
    for loss in ("empty", "degenerate", "unjudged"):
        shares = {name: share for name, own in rows.items() if (share := getattr(losses(own), loss)) is not None}
        if shares and max(shares.values()) - min(shares.values()) >= LOSS_GAP:
            worst = max(shares, key=shares.__getitem__)
            yield f"{shares[worst]:.0%} of the responses of {worst} are {loss}, which could explain a difference."
    with_system = [pair.name for pair in pairs if pair.default_system]
    if pairs[0].settings.system is None and len({pair.default_system for pair in pairs}) > 1:
        yield (
            f"The template of {listed(with_system)} inserts a system prompt that not all the models get. To compare "
            "the weights alone, give them all the same --system."
        )


def _tables(main: list[_Difference], differences: list[_Difference], note: str) -> list[Table]:
    if not differences:
        return []
    note = f"Differences are paired by prompt. {note}"
    brief: list[list[Cell]] = [[each.model, each.reference, each.label, each.effect.number] for each in main]
    brief_columns = ["Model", "Minus", "Voice", "Among answers"]
    if any(each.setting != _USUAL for each in main):
        brief = [[str(each.setting.point), *row] for each, row in zip(main, brief, strict=True)]
        brief_columns.insert(0, "At")
    in_full: list[list[Cell]] = [
        [each.model, each.reference, str(each.setting), each.label, *each.effect.cells] for each in differences
    ]
    all_columns = ["Model", "Minus", "Condition", "Label", *EFFECT_COLUMNS]
    return [
        Table(
            name="models",
            title=f"{_TITLE}, under the template",
            columns=brief_columns,
            rows=brief,
            note=note,
            headline=True,
        ),
        Table(name="models_in_full", title=f"{_TITLE}, in full", columns=all_columns, rows=in_full, note=note),
    ]


def _figure(rows: _Rows, voices: list[str]) -> list[Figure]:
    panels = []
    for setting, by_model in rows.items():
        if setting.kind:
            continue
        series = {voice: [rate(own, voice) for own in by_model.values()] for voice in voices}
        panels.append(Panel(title=str(setting), x=list(by_model), series=series))
    return figure("models", "Voices by model", "points", panels, y_label="Rate among answers", y_range=(0, 1))
