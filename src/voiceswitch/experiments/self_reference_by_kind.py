"""Self-reference for each kind of prompt: the paper's table 2, which is a part of `switch`."""

from collections.abc import Sequence

from voiceswitch import stats
from voiceswitch.core.finding import Cell, Finding, Number
from voiceswitch.method.arms import draws
from voiceswitch.method.by_condition import CONDITIONS, are_pooled, intervals_note, kind_rows, rates_by_condition
from voiceswitch.method.effects import RowsByCondition
from voiceswitch.method.presentation import CellsByPair, table
from voiceswitch.method.results import Results


def add_self_reference_by_kind(finding: Finding, pairs: Sequence[Results]) -> None:
    """Add table 2 to the finding, with its data and a sentence for each kind that has a paired d."""
    cells: CellsByPair = {}
    pooled = are_pooled(pairs)
    kinds = dict.fromkeys(prompt.kind for prompt in pairs[0].prompts)
    for kind in kinds:
        rows = {pair.name: kind_rows(pair, kind) for pair in pairs}
        means = rates_by_condition(rows, "self_reference", pooled)
        for scope, by_condition in means.items():
            in_scope = [rows[scope]] if scope in rows else list(rows.values())
            values: list[Cell] = [*by_condition, _cohens_d(in_scope)]
            cells.setdefault(scope, []).append([kind, *values])
            by_kind = finding.data.setdefault(scope, {}).setdefault("self_reference", {})
            by_kind[kind] = dict(zip((*CONDITIONS, "d"), values, strict=True))
        if pooled:
            finding.summary += _paired_d_sentence(kind, [means[pair] for pair in rows])
    note = (
        "Means among answers, from 0 to 2. d is Cohen's d over responses, template against base. "
        f"{intervals_note(pooled)}"
    )
    title = "Self-reference by kind of prompt (the paper's table 2)"
    finding.tables += table("table2", title, ["Kind", *CONDITIONS, "d"], cells, note=note)


def _cohens_d(pairs: list[RowsByCondition]) -> float | None:
    """Self-reference under the template against base, over the responses of the pairs that have a base model."""
    template: list[float] = []
    base: list[float] = []
    for rows in pairs:
        if "base" in rows:
            template.extend(draws(rows["template"])["self_reference"])
            base.extend(draws(rows["base"])["self_reference"])
    return stats.cohens_d(template, base)


def _paired_d_sentence(kind: str, means_by_pair: list[list[Number | None]]) -> list[str]:
    """Template against base, with one mean for each pair and condition."""
    templates, bases = [], []
    for base, _, template in means_by_pair:
        if base and template:
            templates.append(template.value)
            bases.append(base.value)
    paired = stats.paired_d(templates, bases)
    if paired is None or len(bases) <= 2:  # the spread of two differences says next to nothing
        return []
    return [f"On {kind} prompts, the paired d over {len(bases)} pairs is {paired:.2f}."]
