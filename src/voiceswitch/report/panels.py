"""Drawing one panel of each kind."""

import math
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator

from voiceswitch.core.finding import Figure, Number, Panel
from voiceswitch.report.layout import (
    CHARACTER,
    SIDE_CHARACTERS,
    categories,
    reference_names,
    series_names,
    slot_characters,
    wrap,
)

INK = "#24292f"
MUTED = "#6a727c"
GRID = "#e6e8eb"
DIVERGING = colormaps["RdBu_r"].with_extremes(bad="#dcdfe3")
# Okabe and Ito's colour-blind safe set, with wine for its yellow, which is faint on white.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555", "#882255")
_MARKERS = "osD^vPX*"
_DASHES = ((5, 2.5), (1.2, 1.8), (6, 2, 1.2, 2), (2.5, 2.5), (10, 3))

Style = dict[str, Any]


def series_styles(figure: Figure) -> dict[str, Style]:
    """A series looks the same in every panel, and differs from the others in shape as well as colour."""
    looks = zip(series_names(figure), cycle(_COLOURS), cycle(_MARKERS))
    return {name: {"color": colour, "marker": marker, "markersize": 4.5} for name, colour, marker in looks}


def reference_styles(figure: Figure) -> dict[str, Style]:
    looks = zip(reference_names(figure), cycle(_DASHES))
    return {name: {"color": INK, "linewidth": 1, "dashes": dashes} for name, dashes in looks}


def estimates(numbers: Sequence[Number | None]) -> np.ndarray:
    """Rows of values, lows and highs, with NaN for whatever is missing."""
    triples = [(None,) * 3 if number is None else (number.value, number.low, number.high) for number in numbers]
    table = np.array(triples, dtype=float).reshape(-1, 3).T
    return np.where(np.isfinite(table), table, np.nan)


def draw_categories(axes: Axes, panel: Panel, figure: Figure, sideways: bool) -> None:
    """Points or bars with whiskers, each series a step aside from the last."""
    styles = series_styles(figure)
    count = max(len(panel.series), 1)
    step = min(0.8 / count, 0.5 if figure.kind == "bars" else 0.2)
    for index, (name, numbers) in enumerate(panel.series.items()):
        values, lows, highs = estimates(numbers)
        places = np.arange(len(values)) + (index - (count - 1) / 2) * step
        colour = styles[name]["color"]
        if figure.kind == "bars":
            # The edge keeps a bar of zero visible.
            (axes.barh if sideways else axes.bar)(places, values, step * 0.86, color=colour, edgecolor=colour)
        else:
            axes.plot(*((values, places) if sideways else (places, values)), linestyle="none", **styles[name])
        whiskers = axes.hlines if sideways else axes.vlines
        whiskers(places, lows, highs, color=INK if figure.kind == "bars" else colour, linewidth=1.2)
        for place in places[np.isnan(values)]:
            _mark_gap(axes, place, colour, sideways=sideways, rotation=0 if sideways or count == 1 else 90)

    end = max(len(panel.x), 1) - 0.5
    names = [wrap(name, SIDE_CHARACTERS if sideways else slot_characters(panel)) for name in categories(panel)]
    (axes.yaxis if sideways else axes.xaxis).set_ticks(range(len(names)), names)
    axes.set(**({"ylim": (end, -0.5)} if sideways else {"xlim": (-0.5, end)}))
    if sideways and count > 1:
        for row in range(1, len(names), 2):
            axes.axhspan(row - 0.5, row + 0.5, color="#f5f6f8", linewidth=0, zorder=0)


def draw_lines(axes: Axes, panel: Panel, figure: Figure) -> None:
    styles = series_styles(figure)
    named = any(isinstance(x, str) for x in panel.x)
    given = np.arange(len(panel.x)) if named else np.array(panel.x, dtype=float)
    order = np.argsort(given)
    x = given[order]
    gaps = np.zeros(len(x), dtype=int)
    for name, numbers in panel.series.items():
        values, lows, highs = estimates(numbers)[:, order]
        colour = styles[name]["color"]
        axes.fill_between(x, lows, highs, color=colour, alpha=0.16 if len(panel.series) <= 3 else 0.08, linewidth=0)
        # A band needs two neighbours, so a lone estimate gets a whisker.
        known = np.pad(~np.isnan(lows), 1)
        alone = known[1:-1] & ~known[:-2] & ~known[2:]
        axes.vlines(x[alone], lows[alone], highs[alone], color=colour, linewidth=1.2)
        (line,) = axes.plot(x, values, linewidth=1.5, **styles[name])
        if len(x) > 16:
            line.set_markersize(3)
        for index in np.flatnonzero(np.isnan(values)):
            _mark_gap(axes, x[index], colour, rotation=90 if len(x) > 12 else 0, above=gaps[index])
            gaps[index] += 1

    axes.update_datalim([(place, 0) for place in x], updatey=False)  # a gap at either end stays in view
    axes.autoscale(axis="x")
    if named:
        axes.set_xticks(given, [wrap(name, slot_characters(panel)) for name in categories(panel)])
    elif len(x) and np.all(np.diff(x) >= np.ptp(x) / 12):
        axes.set_xticks(given, [name.replace("-", "−") for name in categories(panel)])
    else:
        axes.xaxis.set_major_locator(MaxNLocator(7, integer=bool(np.all(x % 1 == 0)), steps=[1, 2, 5, 10]))


def draw_heatmap(axes: Axes, panel: Panel, scale: Normalize, width: float) -> None:
    if not panel.series or not panel.x:
        return
    values = np.array([estimates(numbers)[0] for numbers in panel.series.values()])
    axes.pcolormesh(np.ma.masked_invalid(values), cmap=DIVERGING, norm=scale, edgecolors="white", linewidth=0.5)
    rows = [wrap(name, SIDE_CHARACTERS, lines=2) for name in panel.series]
    room = slot_characters(panel, width - 0.5 - CHARACTER * min(max(map(len, rows)), SIDE_CHARACTERS))
    for row, column in np.ndindex(values.shape):
        value = values[row, column]
        if math.isnan(value) or room >= 5:
            text = "n/a" if math.isnan(value) else format(value, "z.2f").replace("-", "−")
            colour = "white" if abs(scale(value) - 0.5) > 0.3 else INK
            axes.text(column + 0.5, row + 0.5, text, ha="center", va="center_baseline", size=7.5, color=colour)

    names = categories(panel)
    if any(len(word) > room for name in names for word in name.split()):
        turned: Style = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        axes.set_xticks(np.arange(len(names)) + 0.5, [wrap(name, SIDE_CHARACTERS, lines=2) for name in names], **turned)
    else:
        axes.set_xticks(np.arange(len(names)) + 0.5, [wrap(name, room) for name in names])
    axes.set_yticks(np.arange(len(rows)) + 0.5, rows)
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)


def _mark_gap(axes: Axes, place: float, colour: str, *, sideways: bool = False, rotation: int, above: int = 0) -> None:
    axes.annotate(
        "n/a",
        (0, place) if sideways else (place, 0),
        xycoords=("axes fraction", "data") if sideways else ("data", "axes fraction"),
        xytext=(12, 0) if sideways else (0, 7 + above * (13 if rotation else 8)),
        textcoords="offset points",
        ha="left" if sideways else "center",
        va="center" if sideways else "bottom",
        rotation=rotation,
        color=colour,
        size=7.5,
        in_layout=False,
    )
