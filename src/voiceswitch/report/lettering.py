"""The names that a figure shows, and how they are wrapped to fit."""

import textwrap
from itertools import chain

from voiceswitch.core.finding import Figure, Panel

CHARACTER = 0.07  # inches: a generous mean width of the 9-point type
SIDE_CHARACTERS = 25  # in a line of a name beside the plot
_KEY_CHARACTERS = 44  # in a line of a name in the key
_USUAL_PLOT_WIDTH = 3.2  # inches


def wrap(text: str, width: int, lines: int = 3) -> str:
    return textwrap.fill(text, max(width, 4), max_lines=lines, placeholder="…")


def categories(panel: Panel) -> list[str]:
    return [x if isinstance(x, str) else f"{x:g}" for x in panel.x]


def series_names(figure: Figure) -> list[str]:
    names = chain.from_iterable(panel.series for panel in figure.panels)
    return list(dict.fromkeys(names))


def reference_names(figure: Figure) -> list[str]:
    names = chain.from_iterable(panel.references for panel in figure.panels)
    return list(dict.fromkeys(names))


def key_labels(figure: Figure) -> list[str]:
    """List the series' names, then the dashed lines'."""
    return [wrap(name, _KEY_CHARACTERS) for name in series_names(figure) + reference_names(figure)]


def slot_characters(panel: Panel, plot_width: float = _USUAL_PLOT_WIDTH) -> int:
    """Count how many characters fit in a line of a category's name underneath the plot."""
    slot_width = plot_width / max(len(panel.x), 1)
    return int(slot_width / CHARACTER)


def side_width(names: list[str]) -> float:
    """Estimate the inches that the longest name takes beside a plot, once it is wrapped."""
    return CHARACTER * min(longest(names), SIDE_CHARACTERS)


def longest(names: list[str]) -> int:
    return max(map(len, names), default=0)


def longest_word(names: list[str]) -> int:
    return longest(" ".join(names).split())
