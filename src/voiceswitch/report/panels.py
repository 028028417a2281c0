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
from voiceswitch.report.lettering import (
    SIDE_CHARACTERS,
    categories,
    longest_word,
    reference_names,
    series_names,
    side_width,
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
    """Give each series one look for every panel, which differs from the others in shape as well as colour."""
    looks = zip(series_names(figure), cycle(_COLOURS), cycle(_MARKERS))
    return {name: {"color": colour, "marker": marker, "markersize": 4.5} for name, colour, marker in looks}


def reference_styles(figure: Figure) -> dict[str, Style]:
    looks = zip(reference_names(figure), cycle(_DASHES))
    return {name: {"color": INK, "linewidth": 1, "dashes": dashes} for name, dashes in looks}


def estimates(numbers: Sequence[Number | None]) -> np.ndarray:
    """Make three rows, of values, lows and highs, with NaN for whatever is missing."""
    triples = [(None, None, None) if number is None else (number.value, number.low, number.high) for number in numbers]
    table = np.array(triples, dtype=float).reshape(-1, 3).T
    return np.where(np.isfinite(table), table, np.nan)


def draw_categories(axes: Axes, panel: Panel, figure: Figure, sideways: bool) -> None:
    """Draw points or bars with whiskers, each series a step aside from the last."""
    styles = series_styles(figure)
    has_bars = figure.kind == "bars"
    draw_bars = axes.barh if sideways else axes.bar
    draw_whiskers = axes.hlines if sideways else axes.vlines
    count = max(len(panel.series), 1)
    widest_step = 0.5 if has_bars else 0.2
    step = min(0.8 / count, widest_step)
    gap_rotation = 0 if sideways or count == 1 else 90

    for index, (name, numbers) in enumerate(panel.series.items()):
        values, lows, highs = estimates(numbers)
        offset = (index - (count - 1) / 2) * step
        places = np.arange(len(values)) + offset
        colour = styles[name]["color"]
        if has_bars:
            draw_bars(places, values, step * 0.86, color=colour, edgecolor=colour)  # the edge keeps a zero visible
        elif sideways:
            axes.plot(values, places, linestyle="none", **styles[name])
        else:
            axes.plot(places, values, linestyle="none", **styles[name])
        draw_whiskers(places, lows, highs, color=INK if has_bars else colour, linewidth=1.2)
        for place in places[np.isnan(values)]:
            _mark_gap(axes, place, colour, sideways=sideways, rotation=gap_rotation)
    _draw_category_axis(axes, panel, sideways)


def _draw_category_axis(axes: Axes, panel: Panel, sideways: bool) -> None:
    room = SIDE_CHARACTERS if sideways else slot_characters(panel)
    names = [wrap(name, room) for name in categories(panel)]
    end = max(len(names), 1) - 0.5
    if not sideways:
        axes.set_xticks(range(len(names)), names)
        axes.set_xlim(-0.5, end)
        return
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(end, -0.5)  # the first at the top
    if len(panel.series) > 1:  # stripes show which marks belong to one name
        for row in range(1, len(names), 2):
            axes.axhspan(row - 0.5, row + 0.5, color="#f5f6f8", linewidth=0, zorder=0)


def draw_lines(axes: Axes, panel: Panel, figure: Figure) -> None:
    """Draw each series as a line in a band, in order of x. A missing value breaks the line."""
    styles = series_styles(figure)
    places = np.arange(len(panel.x)) if _has_names(panel) else np.array(panel.x, dtype=float)
    order = np.argsort(places)
    x = places[order]
    band_opacity = 0.16 if len(panel.series) <= 3 else 0.08
    gap_rotation = 90 if len(x) > 12 else 0
    gaps_marked = np.zeros(len(x), dtype=int)

    for name, numbers in panel.series.items():
        values, lows, highs = estimates(numbers)[:, order]
        colour = styles[name]["color"]
        axes.fill_between(x, lows, highs, color=colour, alpha=band_opacity, linewidth=0)
        # A band needs two neighbours, so a lone estimate gets a whisker.
        alone = _stands_alone(~np.isnan(lows))
        axes.vlines(x[alone], lows[alone], highs[alone], color=colour, linewidth=1.2)
        (line,) = axes.plot(x, values, linewidth=1.5, **styles[name])
        if len(x) > 16:
            line.set_markersize(3)
        for index in np.flatnonzero(np.isnan(values)):
            _mark_gap(axes, x[index], colour, rotation=gap_rotation, above=gaps_marked[index])
            gaps_marked[index] += 1
    _draw_line_axis(axes, panel, places)


def _has_names(panel: Panel) -> bool:
    return any(isinstance(x, str) for x in panel.x)


def _stands_alone(known: np.ndarray) -> np.ndarray:
    """Tell which of the known values have no known neighbour."""
    padded = np.pad(known, 1)
    before, after = padded[:-2], padded[2:]
    return known & ~before & ~after


def _draw_line_axis(axes: Axes, panel: Panel, places: np.ndarray) -> None:
    """Put a tick at each x if there is room for all, and otherwise at round numbers."""
    axes.update_datalim([(place, 0) for place in places], updatey=False)  # a gap at either end stays in view
    axes.autoscale(axis="x")
    names = categories(panel)
    are_well_apart = len(places) > 0 and np.all(np.diff(np.sort(places)) >= np.ptp(places) / 12)
    if _has_names(panel):
        axes.set_xticks(places, [wrap(name, slot_characters(panel)) for name in names])
    elif are_well_apart:
        axes.set_xticks(places, [_with_minus_sign(name) for name in names])
    else:
        are_whole = bool(np.all(places % 1 == 0))
        axes.xaxis.set_major_locator(MaxNLocator(7, integer=are_whole, steps=[1, 2, 5, 10]))


def draw_heatmap(axes: Axes, panel: Panel, scale: Normalize, tile_width: float) -> None:
    """Draw a row of cells for each series, with their numbers in them if there is room."""
    if not panel.series or not panel.x:
        return
    values = np.array([estimates(numbers)[0] for numbers in panel.series.values()])
    axes.pcolormesh(np.ma.masked_invalid(values), cmap=DIVERGING, norm=scale, edgecolors="white", linewidth=0.5)
    rows = [wrap(name, SIDE_CHARACTERS, lines=2) for name in panel.series]
    room = slot_characters(panel, tile_width - 0.5 - side_width(rows))
    for row, column in np.ndindex(values.shape):
        value = values[row, column]
        if math.isnan(value):
            text = "n/a"
        elif room >= len("-0.00"):
            text = _with_minus_sign(f"{value:z.2f}")
        else:
            continue
        is_dark = abs(scale(value) - 0.5) > 0.3
        colour = "white" if is_dark else INK
        axes.text(column + 0.5, row + 0.5, text, ha="center", va="center_baseline", size=7.5, color=colour)

    names = categories(panel)
    centres = np.arange(len(names)) + 0.5
    if longest_word(names) > room:
        labels = [wrap(name, SIDE_CHARACTERS, lines=2) for name in names]
        axes.set_xticks(centres, labels, rotation=45, ha="right", rotation_mode="anchor")
    else:
        axes.set_xticks(centres, [wrap(name, room) for name in names])
    axes.set_yticks(np.arange(len(rows)) + 0.5, rows)
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)


def _with_minus_sign(number: str) -> str:
    return number.replace("-", "−")


def _mark_gap(axes: Axes, place: float, colour: str, *, sideways: bool = False, rotation: int, above: int = 0) -> None:
    """Write n/a at the foot of the plot where a value is missing, over the `above` marks that are there already."""
    position: Style
    if sideways:
        position = {"xy": (0, place), "xycoords": ("axes fraction", "data"), "xytext": (12, 0)}
        position |= {"ha": "left", "va": "center"}
    else:
        mark_height = 13 if rotation else 8
        position = {"xy": (place, 0), "xycoords": ("data", "axes fraction"), "xytext": (0, 7 + above * mark_height)}
        position |= {"ha": "center", "va": "bottom"}
    axes.annotate(
        "n/a", **position, textcoords="offset points", rotation=rotation, color=colour, size=7.5, in_layout=False
    )
