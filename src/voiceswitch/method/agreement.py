"""How far two judges, or a judge and a person, give the same labels."""

import re
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from voiceswitch.core.digest import digest
from voiceswitch.core.finding import Cell, Finding, Table
from voiceswitch.core.label import LABELS, Criterion
from voiceswitch.core.rubric import CRITERIA
from voiceswitch.method.effects import number
from voiceswitch.stats import Estimate, confusion, kappa

SHOWN_DISAGREEMENTS = 20
SHOWN_CHARACTERS = 200


@dataclass(frozen=True)
class _LabelAgreement:
    """How two raters agree on one label, over the responses where both gave it."""

    label: str
    counts: np.ndarray  # the first rater in rows, the second in columns
    kappa: Estimate | None
    quadratic: bool
    mean_a: float
    mean_b: float

    @property
    def responses(self) -> int:
        return int(self.counts.sum())

    @property
    def same(self) -> float:
        return float(self.counts.trace() / self.responses)

    def cells(self) -> list[Cell]:
        return [self.label, self.responses, number(self.kappa), self.same, self.mean_a, self.mean_b]

    def data(self) -> dict[str, Any]:
        return {
            "n": self.responses,
            "kappa": asdict(self.kappa) if self.kappa else None,
            "quadratic": self.quadratic,
            "same": self.same,
            "confusion": self.counts.tolist(),
        }


def compare(a: pd.DataFrame, b: pd.DataFrame, a_name: str, b_name: str, texts: pd.DataFrame | None = None) -> Finding:
    """Kappa and a confusion table for each label, and the first disagreements.

    Each frame has a nullable column for each label it gives. Responses are matched by index. `texts`, with the same
    index and the columns `prompt` and `response`, puts the words beside each disagreement and lets the intervals
    resample whole prompts.
    """
    measured = [_agreement_on(criterion, a, b, texts) for criterion in CRITERIA]
    agreements = [each for each in measured if each]
    data = {"a": a_name, "b": b_name, "labels": {each.label: each.data() for each in agreements}}
    finding = Finding(title=f"Agreement of {a_name} with {b_name}", data=data)
    if not agreements:
        finding.warnings.append(f"No response has the same label from both {a_name} and {b_name}.")
        return finding

    prefix = _table_prefix(a_name, b_name)
    overview = Table(
        name=prefix,
        title=finding.title,
        columns=["label", "responses", "kappa", "same", f"mean, {a_name}", f"mean, {b_name}"],
        rows=[each.cells() for each in agreements],
        note="Cohen's kappa with 95% intervals, quadratic for self_reference. "
        "A response counts where both gave the label.",
        headline=True,
    )
    finding.tables.append(overview)
    for each in agreements:
        finding.tables.append(_confusion_table(f"{prefix}-{each.label}", each.label, each.counts, a_name, b_name))
        if each.kappa is None:
            finding.warnings.append(
                f"{each.label} has no kappa: that takes two responses, and labels that are not all alike."
            )

    differing = disagreements(a, b, a_name, b_name, texts)
    compared = sum(each.responses for each in agreements)
    finding.summary.append(f"{a_name} and {b_name} differ on {len(differing):,} of {compared:,} labels.")
    if len(differing):
        finding.tables.append(_disagreement_table(f"{prefix}-disagreements", differing))
    return finding


def disagreements(
    a: pd.DataFrame, b: pd.DataFrame, a_name: str, b_name: str, texts: pd.DataFrame | None = None
) -> pd.DataFrame:
    """A row for each label on which the two differ: key, label, both values and, given `texts`, the words."""
    by_label = []
    for label in LABELS:
        both = _side_by_side(a, b, label).dropna().astype(int)
        by_label.append(both[both["a"] != both["b"]].assign(label=label))
    rows = pd.concat(by_label)[["label", "a", "b"]]
    # Response by response, or the first rows would all be about the first label.
    places = a.index.get_indexer(rows.index)
    rows = rows.iloc[np.argsort(places, kind="stable")]
    if texts is not None:
        words = texts.reindex(rows.index)
        for column in ("prompt", "response"):
            if column in words:
                rows[column] = words[column].to_numpy()
    rows = rows.rename(columns={"a": f"by {a_name}", "b": f"by {b_name}"})
    return rows.rename_axis("key").reset_index()


def _agreement_on(
    criterion: Criterion, a: pd.DataFrame, b: pd.DataFrame, texts: pd.DataFrame | None
) -> _LabelAgreement | None:
    """None if no response has this label from both."""
    shared = _side_by_side(a, b, criterion.name)
    both = shared.dropna()
    if both.empty:
        return None
    quadratic = criterion.levels > 2
    # Responses that lack a label stay in, so that losing labels cannot change the interval's unit.
    prompts = _prompts(texts, shared.index)
    return _LabelAgreement(
        label=criterion.name,
        counts=confusion(both["a"], both["b"], criterion.levels),
        kappa=kappa(shared["a"], shared["b"], criterion.levels, quadratic, groups=prompts),
        quadratic=quadratic,
        mean_a=float(both["a"].mean()),
        mean_b=float(both["b"].mean()),
    )


def _side_by_side(a: pd.DataFrame, b: pd.DataFrame, label: str) -> pd.DataFrame:
    """Both raters' values for the responses that both frames hold, with NaN for a missing one."""
    if label not in a or label not in b:
        return pd.DataFrame({"a": [], "b": []}, dtype=float)
    return pd.concat({"a": a[label], "b": b[label]}, axis="columns", join="inner").astype("Float64").astype(float)


def _prompts(texts: pd.DataFrame | None, index: pd.Index) -> np.ndarray | None:
    """A number for each response's prompt, where prompts are known."""
    if texts is None or "prompt" not in texts:
        return None
    codes, _ = pd.factorize(texts["prompt"].reindex(index), use_na_sentinel=False)
    return codes


def _table_prefix(a_name: str, b_name: str) -> str:
    """The start of the tables' file names. It ends in a digest, since names may differ in punctuation alone."""
    both = f"{a_name[:30]} {b_name[:30]}".lower()
    slug = re.sub(r"[^a-z0-9]+", "-", both).strip("-")
    return f"agreement-{slug}-{digest(a_name, b_name)[:6]}"


def _confusion_table(name: str, label: str, counts: np.ndarray, a_name: str, b_name: str) -> Table:
    return Table(
        name=name,
        title=f"{label}: {a_name} in rows, {b_name} in columns",
        columns=[a_name, *map(str, range(len(counts)))],
        rows=[[str(level), *row] for level, row in enumerate(counts.tolist())],
    )


def _disagreement_table(name: str, differing: pd.DataFrame) -> Table:
    shown = differing.head(SHOWN_DISAGREEMENTS)
    if "response" in shown:
        shown = shown.drop(columns=["key", "prompt"], errors="ignore")
        shown = shown.assign(response=[_shortened(str(text)) for text in shown["response"]])
    note = ""
    if len(shown) < len(differing):
        note = f"The first {len(shown)} of {len(differing):,}; `voiceswitch agreement --out FILE` writes them all."
    rows = shown.to_numpy(dtype=object).tolist()
    return Table(name=name, title="Disagreements", columns=list(shown.columns), rows=rows, note=note)


def _shortened(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= SHOWN_CHARACTERS else f"{line[:SHOWN_CHARACTERS]}..."
