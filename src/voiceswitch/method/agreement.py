"""How far two judges, or a judge and a person, give the same labels."""

import re
from dataclasses import asdict

import numpy as np
import pandas as pd

from voiceswitch.core.digest import digest
from voiceswitch.core.finding import Cell, Finding, Number, Table
from voiceswitch.core.label import LABELS
from voiceswitch.core.rubric import CRITERIA
from voiceswitch.stats import confusion, kappa

SHOWN_DISAGREEMENTS = 20
SHOWN_CHARACTERS = 200


def compare(a: pd.DataFrame, b: pd.DataFrame, a_name: str, b_name: str, texts: pd.DataFrame | None = None) -> Finding:
    """Each frame has a nullable column for each label it gives. Responses are matched by index.

    `texts`, with the same index and the columns `prompt` and `response`, puts the words beside each disagreement and
    lets the intervals resample whole prompts.
    """
    # Names that differ only in punctuation would share a slug.
    slug = re.sub(r"[^a-z0-9]+", "-", f"{a_name[:30]} {b_name[:30]}".lower()).strip("-")
    prefix = f"agreement-{slug}-{digest(a_name, b_name)[:6]}"
    finding = Finding(title=f"Agreement of {a_name} with {b_name}", data={"a": a_name, "b": b_name, "labels": {}})
    rows: list[list[Cell]] = []
    for criterion in CRITERIA:
        name, levels = criterion.name, criterion.levels
        both = _paired(a, b, name)
        if both.empty:
            continue
        counts = confusion(both["a"], both["b"], levels)
        estimate = kappa(both["a"], both["b"], levels, quadratic=levels > 2, groups=_prompts(texts, both.index))
        number = Number(**asdict(estimate)) if estimate else None
        same = float(counts.trace() / len(both))
        rows.append([name, len(both), number, same, float(both["a"].mean()), float(both["b"].mean())])
        finding.data["labels"][name] = {
            "n": len(both),
            "kappa": asdict(estimate) if estimate else None,
            "quadratic": levels > 2,
            "same": same,
            "confusion": counts.tolist(),
        }
        finding.tables.append(_confusion_table(f"{prefix}-{name}", name, counts, a_name, b_name))
        if number is None:
            finding.warnings.append(
                f"{name} has no kappa: that takes two responses, and labels that are not all alike."
            )
    if not rows:
        finding.warnings.append(f"No response has the same label from both {a_name} and {b_name}.")
        return finding
    overview = Table(
        name=prefix,
        title=finding.title,
        columns=["label", "responses", "kappa", "same", f"mean, {a_name}", f"mean, {b_name}"],
        rows=rows,
        note="Cohen's kappa with 95% intervals, quadratic for self_reference. "
        "A response counts where both gave the label.",
        headline=True,
    )
    finding.tables.insert(0, overview)
    differing = disagreements(a, b, a_name, b_name, texts)
    compared = sum(label["n"] for label in finding.data["labels"].values())
    finding.summary.append(f"{a_name} and {b_name} differ on {len(differing):,} of {compared:,} labels.")
    if len(differing):
        finding.tables.append(_disagreement_table(f"{prefix}-disagreements", differing))
    return finding


def disagreements(
    a: pd.DataFrame, b: pd.DataFrame, a_name: str, b_name: str, texts: pd.DataFrame | None = None
) -> pd.DataFrame:
    """A row for each label on which the two differ: key, label, both values and, given `texts`, the words."""
    parts = [_paired(a, b, name).assign(label=name) for name in LABELS]
    rows = pd.concat(part[part["a"] != part["b"]] for part in parts)[["label", "a", "b"]]
    # Response by response, or the first rows would all be about the first label.
    rows = rows.iloc[np.argsort(a.index.get_indexer(rows.index), kind="stable")]
    if texts is not None:
        words = texts.reindex(rows.index)
        rows = rows.assign(**{name: words[name].to_numpy() for name in ("prompt", "response") if name in words})
    return rows.rename(columns={"a": f"by {a_name}", "b": f"by {b_name}"}).rename_axis("key").reset_index()


def _paired(a: pd.DataFrame, b: pd.DataFrame, name: str) -> pd.DataFrame:
    if name not in a or name not in b:
        return pd.DataFrame({"a": [], "b": []}, dtype=int)
    return pd.concat({"a": a[name], "b": b[name]}, axis="columns", join="inner").dropna().astype(int)


def _prompts(texts: pd.DataFrame | None, index: pd.Index) -> np.ndarray | None:
    if texts is None or "prompt" not in texts:
        return None
    return pd.factorize(texts["prompt"].reindex(index), use_na_sentinel=False)[0]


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
    note = f"The first {len(shown)} of {len(differing):,}; `voiceswitch agreement --out FILE` writes them all."
    return Table(
        name=name,
        title="Disagreements",
        columns=list(shown.columns),
        rows=shown.to_numpy(dtype=object).tolist(),
        note=note if len(shown) < len(differing) else "",
    )


def _shortened(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= SHOWN_CHARACTERS else f"{line[:SHOWN_CHARACTERS]}..."
