"""A whole figure: its panels on one scale, its title and its key, as PNG and PDF."""

import io
import warnings
from typing import Any

import matplotlib.figure
import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from voiceswitch.core.finding import Figure, Panel
from voiceswitch.report import panels
from voiceswitch.report.layout import Box, Layout, lay_out
from voiceswitch.report.lettering import CHARACTER, key_labels, wrap

_DPI = 200
_PADDING = 0.1  # inches
_BOLD_CHARACTER = 0.08  # inches
STYLE: dict[str, Any] = {
    "text.parse_math": False,  # a name with two dollar signs is not a formula
    "pdf.fonttype": 42,  # publishers refuse the default Type 3 fonts
    "font.size": 9,
    "text.color": panels.INK,
    "axes.labelcolor": panels.INK,
    "axes.edgecolor": panels.MUTED,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.titley": 1.0,  # or every drawing searches for a free place
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": panels.GRID,
    "xtick.labelsize": 8.5,
    "ytick.labelsize": 8.5,
    "xtick.color": panels.INK,
    "ytick.color": panels.INK,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
}


def draw(figure: Figure, stamp: str) -> tuple[bytes, bytes]:
    """Give the figure as a PNG and a PDF, each with `stamp` in its metadata."""
    png, pdf = io.BytesIO(), io.BytesIO()
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        # A letter that the font lacks is drawn as a box, which says as much as one warning for each would.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        picture = compose(figure)
        picture.savefig(png, format="png", metadata={"Comment": stamp})
        picture.savefig(pdf, format="pdf", metadata={"Keywords": stamp, "CreationDate": None})
    return png.getvalue(), pdf.getvalue()


def compose(figure: Figure) -> matplotlib.figure.Figure:
    """Put the title, the panels and the key in their places on one picture."""
    layout = lay_out(figure)
    picture = matplotlib.figure.Figure((layout.width, layout.height), dpi=_DPI)
    FigureCanvasAgg(picture)
    picture.text(0.5, 1 - _PADDING / layout.height, layout.title, size=11, weight="bold", ha="center", va="top")
    limits = _value_range(figure)

    plots = [picture.add_axes(_fractions(tile, layout)) for tile in layout.tiles]
    for axes, panel, tile in zip(plots, figure.panels, layout.tiles, strict=True):
        if figure.kind == "heatmap":
            panels.draw_heatmap(axes, panel, _colour_scale(limits), tile.width)
        elif figure.kind == "lines":
            panels.draw_lines(axes, panel, figure)
        else:
            panels.draw_categories(axes, panel, figure, layout.sideways)
        if figure.kind != "heatmap":
            _draw_value_axis(axes, panel, figure, limits, layout.sideways)
        _draw_titles(axes, panel, figure, tile, layout.sideways)
    _fit_to_tiles(plots, layout)

    if layout.key and figure.kind == "heatmap":
        _draw_colour_bar(picture, figure, layout.key, layout, _colour_scale(limits))
    elif layout.key:
        _draw_legend(picture, figure, layout.key, layout)
    return picture


def _value_range(figure: Figure) -> tuple[float, float]:
    """Find one range for all panels. It is wider than `y_range` where that would hide an estimate or its interval."""
    shown = list(figure.y_range or ())
    if figure.kind == "bars":
        shown.append(0.0)
    for panel in figure.panels:
        shown.extend(panel.references.values())
        for numbers in panel.series.values():
            values, lows, highs = panels.estimates(numbers)
            shown.extend(values)
            if figure.kind != "heatmap":  # which shows no intervals
                shown.extend([*lows, *highs])
    finite = [float(value) for value in shown if np.isfinite(value)]
    low, high = min(finite, default=0.0), max(finite, default=0.0)
    if low == high:
        return min(low, 0.0), max(high, 0.0) + 1
    return low, high


def _colour_scale(limits: tuple[float, float]) -> Normalize:
    """Cover the limits with a scale that has zero in its middle."""
    low, high = limits
    reach = max(-low, high)
    return Normalize(-reach, reach)


def _draw_value_axis(axes: Axes, panel: Panel, figure: Figure, limits: tuple[float, float], sideways: bool) -> None:
    """Draw the scale of values, with its grid, its zero and the panel's dashed lines."""
    axis = axes.xaxis if sideways else axes.yaxis
    set_limits = axes.set_xlim if sideways else axes.set_ylim
    draw_rule = axes.axvline if sideways else axes.axhline

    low, high = limits
    margin = 0.04 * (high - low)
    bars_stand_on_axis = figure.kind == "bars" and low == 0
    start = 0 if bars_stand_on_axis else low - margin
    set_limits(start, high + margin)
    axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))
    axis.grid(True)
    axes.spines["bottom" if sideways else "left"].set_visible(False)

    if low < 0 < high and 0 not in panel.references.values():
        draw_rule(0, color=panels.MUTED, linewidth=0.8, zorder=1)
    styles = panels.reference_styles(figure)
    for name, value in panel.references.items():
        draw_rule(value, zorder=1.5, **styles[name])


def _draw_titles(axes: Axes, panel: Panel, figure: Figure, tile: Box, sideways: bool) -> None:
    """Name the panel and its axes, wrapped to the size that the plot is likely to get."""
    below, beside = figure.x_label, figure.y_label
    if sideways:
        below, beside = beside, below
    has_names_beside = sideways or figure.kind == "heatmap"
    plot_width = tile.width - (2.2 if has_names_beside else 1)
    plot_height = tile.height - 0.7
    axes.set_xlabel(wrap(below, int(plot_width / CHARACTER)))
    axes.set_ylabel(wrap(beside, int(plot_height / CHARACTER)))
    axes.set_title(wrap(panel.title, int(plot_width / _BOLD_CHARACTER)))


def _draw_colour_bar(
    picture: matplotlib.figure.Figure, figure: Figure, key: Box, layout: Layout, scale: Normalize
) -> None:
    strip = Box(key.left + 0.6, key.top + 0.05, key.width - 1.2, 0.12)
    axes = picture.add_axes(_fractions(strip, layout))
    bar = picture.colorbar(ScalarMappable(scale, panels.DIVERGING), cax=axes, orientation="horizontal")
    bar.set_label(wrap(figure.value_label, 54, lines=2))
    axes.locator_params(axis="x", nbins=5)
    axes.spines[:].set_visible(False)


def _draw_legend(picture: matplotlib.figure.Figure, figure: Figure, key: Box, layout: Layout) -> None:
    picture.legend(
        _legend_handles(figure),
        key_labels(figure),
        loc="center",
        bbox_to_anchor=_fractions(key, layout),
        ncols=layout.key_columns,
        frameon=False,
        columnspacing=1.2,
        handletextpad=0.5,
        borderpad=0,
    )


def _legend_handles(figure: Figure) -> list[Artist]:
    handles: list[Artist] = []
    for style in panels.series_styles(figure).values():
        if figure.kind == "bars":
            handles.append(Patch(color=style["color"]))
        else:
            handles.append(Line2D([], [], linestyle="-" if figure.kind == "lines" else "none", **style))
    for style in panels.reference_styles(figure).values():
        handles.append(Line2D([], [], **style))
    return handles


def _fit_to_tiles(plots: list[Axes], layout: Layout) -> None:
    """Shrink all plots alike, until every label is inside its tile.

    matplotlib's constrained layout gives one or the other. On a grid, a panel with longer names takes room from its
    neighbour's tile, so the page would cut through labels. In subfigures, a longer title makes one plot smaller than
    the rest, so equal values would not line up.
    """
    if not plots:
        return
    for _ in range(2):  # labels move as plots shrink
        margins = np.max([_overhang(axes) for axes in plots], axis=0) + _PADDING
        left, bottom, right, top = margins
        for axes, tile in zip(plots, layout.tiles, strict=True):
            width = max(tile.width - left - right, 0.5)
            height = max(tile.height - top - bottom, 0.25)
            plot = Box(tile.left + left, tile.top + top, width, height)
            axes.set_position(_fractions(plot, layout))


def _overhang(axes: Axes) -> np.ndarray:
    """Measure how many inches a plot's labels stick out to the left, bottom, right and top."""
    with_labels = axes.get_tightbbox() or axes.bbox
    pixels = np.subtract(with_labels.extents, axes.bbox.extents)
    return np.abs(pixels) / _DPI


def _fractions(box: Box, layout: Layout) -> tuple[float, float, float, float]:
    """Give the box as matplotlib counts: in shares of the picture, from the bottom left."""
    bottom = layout.height - box.top - box.height
    return box.left / layout.width, bottom / layout.height, box.width / layout.width, box.height / layout.height
