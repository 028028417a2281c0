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
from voiceswitch.report.layout import CHARACTER, Box, Layout, key_labels, lay_out, wrap

_DPI = 200
_PADDING = 0.1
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
    **{f"{axis}tick.labelsize": 8.5 for axis in "xy"},
    **{f"{axis}tick.color": panels.INK for axis in "xy"},
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
}


def draw(figure: Figure, stamp: str) -> tuple[bytes, bytes]:
    """The PNG and the PDF, each with `stamp` in its metadata."""
    png, pdf = io.BytesIO(), io.BytesIO()
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        # A letter that the font lacks is drawn as a box, which says as much as one warning for each would.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        picture = compose(figure)
        picture.savefig(png, format="png", metadata={"Comment": stamp})
        picture.savefig(pdf, format="pdf", metadata={"Keywords": stamp, "CreationDate": None})
    return png.getvalue(), pdf.getvalue()


def compose(figure: Figure) -> matplotlib.figure.Figure:
    layout = lay_out(figure)
    picture = matplotlib.figure.Figure((layout.width, layout.height), dpi=_DPI)
    FigureCanvasAgg(picture)
    picture.text(0.5, 1 - _PADDING / layout.height, layout.title, size=11, weight="bold", ha="center", va="top")
    low, high = _value_range(figure)
    scale = Normalize(-max(-low, high), max(-low, high))

    plots = [picture.add_axes(_fractions(tile, layout)) for tile in layout.tiles]
    for axes, panel, tile in zip(plots, figure.panels, layout.tiles, strict=True):
        if figure.kind == "heatmap":
            panels.draw_heatmap(axes, panel, scale, tile.width)
        elif figure.kind == "lines":
            panels.draw_lines(axes, panel, figure)
        else:
            panels.draw_categories(axes, panel, figure, layout.sideways)
        if figure.kind != "heatmap":
            _draw_value_axis(axes, panel, figure, (low, high), layout.sideways)
        below, beside = (figure.y_label, figure.x_label) if layout.sideways else (figure.x_label, figure.y_label)
        plot_width = tile.width - (2.2 if layout.sideways or figure.kind == "heatmap" else 1)
        axes.set_xlabel(wrap(below, int(plot_width / CHARACTER)))
        axes.set_ylabel(wrap(beside, int((tile.height - 0.7) / CHARACTER)))
        axes.set_title(wrap(panel.title, int(plot_width / 0.08)))
    _fit_to_tiles(plots, layout)

    if layout.key and figure.kind == "heatmap":
        strip = Box(layout.key.left + 0.6, layout.key.top + 0.05, layout.key.width - 1.2, 0.12)
        colours = ScalarMappable(scale, panels.DIVERGING)
        bar = picture.colorbar(colours, cax=picture.add_axes(_fractions(strip, layout)), orientation="horizontal")
        bar.set_label(wrap(figure.value_label, 54, lines=2))
        bar.ax.locator_params(axis="x", nbins=5)
        bar.ax.spines[:].set_visible(False)
    elif layout.key:
        picture.legend(
            _key_handles(figure),
            key_labels(figure),
            loc="center",
            bbox_to_anchor=_fractions(layout.key, layout),
            ncols=layout.key_columns,
            frameon=False,
            columnspacing=1.2,
            handletextpad=0.5,
            borderpad=0,
        )
    return picture


def _value_range(figure: Figure) -> tuple[float, float]:
    """One range for all panels. It is wider than `y_range` where that would hide an estimate or its interval."""
    numbers = [number for panel in figure.panels for series in panel.series.values() for number in series]
    table = panels.estimates(numbers)
    shown = [*(table[0] if figure.kind == "heatmap" else table.flat), *(figure.y_range or ())]
    shown += [value for panel in figure.panels for value in panel.references.values()]
    if figure.kind == "bars":
        shown.append(0.0)
    finite = [float(value) for value in shown if np.isfinite(value)] or [0.0]
    low, high = min(finite), max(finite)
    return (low, high) if low < high else (min(low, 0.0), max(high, 0.0) + 1)


def _draw_value_axis(axes: Axes, panel: Panel, figure: Figure, limits: tuple[float, float], sideways: bool) -> None:
    low, high = limits
    margin = 0.04 * (high - low)
    start = 0 if figure.kind == "bars" and low == 0 else low - margin
    axes.set(**{"xlim" if sideways else "ylim": (start, high + margin)})
    axis = axes.xaxis if sideways else axes.yaxis
    axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))
    axis.grid(True)
    axes.spines["bottom" if sideways else "left"].set_visible(False)
    rule = axes.axvline if sideways else axes.axhline
    if low < 0 < high and 0 not in panel.references.values():
        rule(0, color=panels.MUTED, linewidth=0.8, zorder=1)
    styles = panels.reference_styles(figure)
    for name, value in panel.references.items():
        rule(value, zorder=1.5, **styles[name])


def _key_handles(figure: Figure) -> list[Artist]:
    series: list[Artist] = [
        Patch(color=style["color"])
        if figure.kind == "bars"
        else Line2D([], [], linestyle="-" if figure.kind == "lines" else "none", **style)
        for style in panels.series_styles(figure).values()
    ]
    return series + [Line2D([], [], **style) for style in panels.reference_styles(figure).values()]


def _fit_to_tiles(plots: list[Axes], layout: Layout) -> None:
    """Shrink all plots alike, until every label is inside its tile. Labels move as plots shrink, hence twice."""
    for _ in range(2 if plots else 0):
        overhangs = [np.subtract((axes.get_tightbbox() or axes.bbox).extents, axes.bbox.extents) for axes in plots]
        left, bottom, right, top = np.abs(overhangs).max(axis=0) / _DPI + _PADDING
        for axes, tile in zip(plots, layout.tiles, strict=True):
            width, height = max(tile.width - left - right, 0.5), max(tile.height - top - bottom, 0.25)
            axes.set_position(_fractions(Box(tile.left + left, tile.top + top, width, height), layout))


def _fractions(box: Box, layout: Layout) -> tuple[float, float, float, float]:
    """The box as matplotlib counts: in shares of the picture, from the bottom left."""
    bottom = layout.height - box.top - box.height
    return box.left / layout.width, bottom / layout.height, box.width / layout.width, box.height / layout.height
