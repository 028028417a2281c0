"""Counting a run's responses that the bundled judge cannot read."""

from collections.abc import Iterator

import pandas as pd

from voiceswitch.judges.bundled.language import foreign_warning, is_english
from voiceswitch.method.effects import LOSS_GAP

_NAMED_ARMS = 10


def language_warnings(responses: pd.DataFrame) -> Iterator[tuple[str, bool]]:
    """One for each pair with answers in another language than English, and whether they are enough to move a rate.

    It names the arms where most of them are.
    """
    answers = responses[responses["response"].str.strip() != ""]
    foreign = {text for text in set(answers["response"]) if is_english(text) is False}
    for pair, own in answers.groupby("pair", sort=False):
        is_foreign = own["response"].isin(foreign)
        arms = is_foreign.groupby(own["condition"] + " " + own["arm"]).agg(["sum", "size", "mean"])
        arms = arms[arms["sum"] > 0].sort_values("mean", ascending=False, kind="stable")
        if arms.empty:
            continue
        counts = [f"{arm}, {count:,} of {size:,}" for arm, count, size, _ in arms[:_NAMED_ARMS].itertuples()]
        if len(arms) > _NAMED_ARMS:
            counts.append(f"no greater share in {len(arms) - _NAMED_ARMS} more")
        warning = f"{foreign_warning(int(is_foreign.sum()), len(own), str(pair))} By arm: {'; '.join(counts)}."
        yield warning, bool(arms["mean"].max() >= LOSS_GAP)
