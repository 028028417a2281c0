"""Where the parts of a figure lie, in inches from its top left corner.

Each panel and the key fill a tile that can stand alone. The page cuts the picture along these tiles and lets them
flow, so eight panels are three abreast on a desktop and one under another on a phone.
"""

import math
import textwrap
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from voiceswitch.core.finding import Figure, Panel

CHARACTER = 0.07  # a generous mean width of the 9-point type
SIDE_CHARACTERS = 25  # in a line of a name beside the plot
_LINE = 0.16
_TILE_WIDTH = 4.0
_WIDEST_FIGURE = 12.0
_TALLEST_PLOT = 14.0
_KEY_HANDLE = 0.45


class Box(NamedTuple):
    left: float
    top: float
    width: float
    height: float


@dataclass(frozen=True)
class Layout:
    width: float
    height: float
    title: str
    tiles: list[Box]  # one for each panel
    key: Box | None  # the legend, or a heatmap's colour scale
    key_columns: int
    sideways: bool  # categories run down the side, because they would not fit underneath


def lay_out(figure: Figure) -> Layout:
    sideways = figure.kind in ("points", "bars") and any(map(_is_crowded, figure.panels))
    tile_width, tile_height = _tile_size(figure, sideways)
    count = max(len(figure.panels), 1)
    rows = math.ceil(count / int(_WIDEST_FIGURE // tile_width))
    columns = math.ceil(count / rows)
    width = columns * tile_width

    title = wrap(figure.title, int(width / 0.1))
    top = 0.15 + 0.2 * len(title.splitlines())
    tiles = [
        Box(index % columns * tile_width, top + index // columns * tile_height, tile_width, tile_height)
        for index in range(len(figure.panels))
    ]
    bottom = top + rows * tile_height
    key_height, key_columns = _key_size(figure)
    key = Box((width - _TILE_WIDTH) / 2, bottom, _TILE_WIDTH, key_height) if key_height else None
    return Layout(width, bottom + key_height, title, tiles, key, key_columns, sideways)


def wrap(text: str, width: int, lines: int = 3) -> str:
    return textwrap.fill(text, max(width, 4), max_lines=lines, placeholder="…")


def categories(panel: Panel) -> list[str]:
    return [x if isinstance(x, str) else f"{x:g}" for x in panel.x]


def series_names(figure: Figure) -> list[str]:
    return list(dict.fromkeys(name for panel in figure.panels for name in panel.series))


def reference_names(figure: Figure) -> list[str]:
    return list(dict.fromkeys(name for panel in figure.panels for name in panel.references))


def key_labels(figure: Figure) -> list[str]:
    """The series' names, then the dashed lines'."""
    return [wrap(name, 44) for name in series_names(figure) + reference_names(figure)]


def slot_characters(panel: Panel, plot_width: float = _TILE_WIDTH - 0.8) -> int:
    """How long a line of a category's name can be underneath the plot."""
    return int(plot_width / max(len(panel.x), 1) / CHARACTER)


def _is_crowded(panel: Panel) -> bool:
    room = slot_characters(panel)
    names = categories(panel)
    too_long = any(len(word) > room for name in names for word in name.split())
    too_tall = any(len(textwrap.wrap(name, max(room, 1))) > 2 for name in names)
    return too_long or too_tall or len(names) * (len(panel.series) + 1) > 36


def _tile_size(figure: Figure, sideways: bool) -> tuple[float, float]:
    panels = figure.panels
    most_x = max((len(panel.x) for panel in panels), default=0)
    most_series = max((len(panel.series) for panel in panels), default=0)
    longest_x = max((len(name) for panel in panels for name in categories(panel)), default=0)
    if figure.kind == "heatmap":
        longest_row = max(map(len, series_names(figure)), default=0)
        width = 0.6 + CHARACTER * min(longest_row, SIDE_CHARACTERS) + most_x * (0.6 if most_x <= 8 else 0.27)
        turned_labels = CHARACTER * min(longest_x, SIDE_CHARACTERS) if longest_x > 3 else 0
        return min(max(width, _TILE_WIDTH), _WIDEST_FIGURE), 1.1 + turned_labels + 0.34 * most_series
    if sideways:
        row = max(0.12 * most_series + 0.12, _LINE * min(math.ceil(longest_x / SIDE_CHARACTERS), 3) + 0.1)
        return (5.0 if longest_x > 12 else _TILE_WIDTH), 1.2 + min(row * most_x, _TALLEST_PLOT)
    return (5.0, 3.4) if len(panels) == 1 else (_TILE_WIDTH, 3.0)


def _key_size(figure: Figure) -> tuple[float, int]:
    if figure.kind == "heatmap":
        return 0.75, 1
    labels = key_labels(figure)
    if not any(labels) or labels == [figure.y_label]:
        return 0.0, 1
    widths = [_KEY_HANDLE + CHARACTER * len(label) for label in labels]
    for rows in range(1, len(labels) + 1):
        columns = np.array_split(widths, math.ceil(len(labels) / rows))  # as matplotlib deals them out
        if sum(column.max() for column in columns) <= _TILE_WIDTH:
            break
    extra_lines = sum(label.count("\n") for label in labels)
    return 0.15 + 0.2 * rows + _LINE * extra_lines, len(columns)
