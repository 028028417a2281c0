"""Where the parts of a figure lie, in inches from its top left corner.

Each panel and the key fill a tile that can stand alone. The page cuts the picture along these tiles and lets them
flow, so eight panels are three abreast on a desktop and one under another on a phone.
"""

import math
import textwrap
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from voiceswitch.core.finding import Figure, Panel
from voiceswitch.report.lettering import (
    CHARACTER,
    SIDE_CHARACTERS,
    categories,
    key_labels,
    longest,
    longest_word,
    series_names,
    side_width,
    slot_characters,
    wrap,
)

_LINE = 0.16
_TITLE_CHARACTER = 0.1
_TILE_WIDTH = 4.0
_WIDE_TILE_WIDTH = 5.0
_WIDEST_FIGURE = 12.0
_TALLEST_PLOT = 14.0
_KEY_HANDLE = 0.45
_COLOUR_SCALE_HEIGHT = 0.75
_MOST_MARKS = 36  # points or bars, and the gaps between their groups, across one plot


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
    """Place the title, then the panels in rows that are as even as they can be, then the key."""
    sideways = figure.kind in ("points", "bars") and any(_is_crowded(panel) for panel in figure.panels)
    tile_width, tile_height = _tile_size(figure, sideways)
    count = max(len(figure.panels), 1)
    most_abreast = int(_WIDEST_FIGURE // tile_width)
    rows = math.ceil(count / most_abreast)
    columns = math.ceil(count / rows)
    width = columns * tile_width

    title = wrap(figure.title, int(width / _TITLE_CHARACTER))
    top = 0.15 + 0.2 * len(title.splitlines())
    tiles = []
    for index in range(len(figure.panels)):
        row, column = divmod(index, columns)
        tiles.append(Box(column * tile_width, top + row * tile_height, tile_width, tile_height))

    bottom = top + rows * tile_height
    key_height, key_columns = _key_size(figure)
    key = Box((width - _TILE_WIDTH) / 2, bottom, _TILE_WIDTH, key_height) if key_height else None
    return Layout(width, bottom + key_height, title, tiles, key, key_columns, sideways)


def _is_crowded(panel: Panel) -> bool:
    """Tell whether the panel's categories would not fit side by side."""
    room = slot_characters(panel)
    names = categories(panel)
    too_long = longest_word(names) > room
    too_tall = any(len(textwrap.wrap(name, max(room, 1))) > 2 for name in names)
    too_many = len(names) * (len(panel.series) + 1) > _MOST_MARKS
    return too_long or too_tall or too_many


def _tile_size(figure: Figure, sideways: bool) -> tuple[float, float]:
    """Choose one width and height that suit every panel."""
    most_categories = max((len(panel.x) for panel in figure.panels), default=0)
    most_series = max((len(panel.series) for panel in figure.panels), default=0)
    names = list(chain.from_iterable(categories(panel) for panel in figure.panels))

    if figure.kind == "heatmap":
        cell_width = 0.6 if most_categories <= 8 else 0.27  # the wider ones have room for a number
        wanted_width = 0.6 + side_width(series_names(figure)) + most_categories * cell_width
        width = min(max(wanted_width, _TILE_WIDTH), _WIDEST_FIGURE)
        turned_names_height = side_width(names) if longest(names) > 3 else 0
        return width, 1.1 + turned_names_height + 0.34 * most_series
    if sideways:
        name_lines = min(math.ceil(longest(names) / SIDE_CHARACTERS), 3)
        row_height = max(0.12 * most_series + 0.12, _LINE * name_lines + 0.1)
        width = _WIDE_TILE_WIDTH if longest(names) > 12 else _TILE_WIDTH
        return width, 1.2 + min(row_height * most_categories, _TALLEST_PLOT)
    if len(figure.panels) == 1:
        return _WIDE_TILE_WIDTH, 3.4
    return _TILE_WIDTH, 3.0


def _key_size(figure: Figure) -> tuple[float, int]:
    """Give the key's height, which is 0 if it would say nothing new, and its number of columns."""
    if figure.kind == "heatmap":
        return _COLOUR_SCALE_HEIGHT, 1
    labels = key_labels(figure)
    if not any(labels) or labels == [figure.y_label]:
        return 0.0, 1
    widths = [_KEY_HANDLE + CHARACTER * len(label) for label in labels]
    # Take the fewest rows with which the key is no wider than a tile.
    for rows in range(1, len(labels) + 1):
        columns = np.array_split(widths, math.ceil(len(labels) / rows))  # as matplotlib deals them out
        if sum(column.max() for column in columns) <= _TILE_WIDTH:
            break
    extra_lines = sum(label.count("\n") for label in labels)
    return 0.15 + 0.2 * rows + _LINE * extra_lines, len(columns)
