import matplotlib.style
import numpy as np
import pytest

from voiceswitch.core.finding import Figure, Number, Panel
from voiceswitch.report.figures import STYLE, compose
from voiceswitch.report.layout import lay_out

KINDS = ["points", "bars", "lines", "heatmap"]


@pytest.fixture(autouse=True)
def style():
    with matplotlib.style.context(["default", STYLE]):
        yield


def figure(kind, *panels, **settings):
    return Figure(name="f", title="A figure", kind=kind, panels=list(panels), **settings)


def rate(value):
    return Number(value=value, low=value - 0.1, high=value + 0.1)


def assert_inside_tiles(picture, layout):
    for part, box in zip(picture.axes + picture.legends, [*layout.tiles, layout.key], strict=True):
        left, bottom, right, top = part.get_tightbbox().extents / picture.dpi
        assert box.left <= left < right <= box.left + box.width
        assert box.top <= layout.height - top < layout.height - bottom <= box.top + box.height


@pytest.mark.parametrize("kind", KINDS)
def test_missing_values_are_marked(kind):
    panel = Panel(x=[1, 2, 3], series={"a": [rate(0.5), None, Number(value=float("nan"))]})
    axes = compose(figure(kind, panel)).axes[0]
    assert [text.get_text() for text in axes.texts].count("n/a") == 2


@pytest.mark.parametrize("kind", KINDS)
def test_a_figure_with_nothing_to_show_still_draws(kind):
    for panels in ([], [Panel(x=[], series={})], [Panel(x=[1], series={"a": [None]})]):
        compose(figure(kind, *panels)).draw_without_rendering()


def test_points_and_whiskers_lie_at_their_numbers():
    panel = Panel(x=["base", "plain"], series={"a": [rate(0.2), rate(0.4)], "b": [rate(0.6), rate(0.8)]})
    axes = compose(figure("points", panel)).axes[0]
    np.testing.assert_allclose(axes.lines[1].get_xydata(), [[0.1, 0.6], [1.1, 0.8]])
    np.testing.assert_allclose(axes.collections[0].get_segments()[0], [[-0.1, 0.1], [-0.1, 0.3]])


def test_lines_run_in_order_of_x_and_break_at_a_gap():
    panel = Panel(x=[2, -2, 0], series={"a": [rate(0.7), rate(0.3), None]})
    axes = compose(figure("lines", panel)).axes[0]
    np.testing.assert_allclose(axes.lines[0].get_xydata(), [[-2, 0.3], [0, np.nan], [2, 0.7]])


def test_a_heatmap_is_centred_on_zero_with_series_as_rows():
    panel = Panel(x=[0, 1], series={"top": [rate(0.1), rate(0.4)], "bottom": [rate(-0.2), rate(0.0)]})
    mesh = compose(figure("heatmap", panel)).axes[0].collections[0]
    assert mesh.get_clim() == (-0.4, 0.4)
    assert mesh.get_array().tolist() == [[0.1, 0.4], [-0.2, 0.0]]


def test_panels_share_a_scale_that_hides_nothing_and_a_series_keeps_its_colour():
    first = Panel(x=["x"], series={"a": [rate(0.5)], "_b": [rate(0.5)]}, references={"template": 0.4})
    picture = compose(figure("points", first, Panel(x=["x"], series={"_b": [rate(1.9)]}), y_range=(0, 1)))
    left, right = picture.axes
    assert left.get_ylim() == right.get_ylim() == pytest.approx((-0.08, 2.08))
    assert left.lines[0].get_color() != left.lines[1].get_color() == right.lines[0].get_color()
    assert [text.get_text() for text in picture.legends[0].texts] == ["a", "_b", "template"]


@pytest.mark.parametrize("kind", KINDS)
def test_long_names_stay_inside_the_tiles_that_the_page_cuts(kind):
    x = [1, 2, 3, 4, 5] if kind == "lines" else [f"template without its default system prompt {n}" for n in range(5)]
    series = {f"Mistral-7B-Instruct-v0.{n}": [rate(0.5)] * 5 for n in range(8)}
    panel = Panel(title="meta-llama/Llama-3.2-1B-Instruct, with a system prompt", x=x, series=series)
    spec = figure(kind, panel, panel, x_label="Condition", y_label="Disclaimer rate on self-reference prompts")
    assert_inside_tiles(compose(spec), lay_out(spec))


def test_unlike_panels_get_plots_of_one_size_each_inside_its_tile():
    series = {"a": [rate(0.5)] * 2}
    short = Panel(title="gpt2", x=["base", "plain"], series=series)
    long = Panel(title="meta-llama/Llama-3.2-1B-Instruct, with a system prompt", x=["a" * 25, "plain"], series=series)
    spec = figure("points", short, long)
    picture = compose(spec)
    assert_inside_tiles(picture, lay_out(spec))
    left, right = picture.axes
    np.testing.assert_allclose(left.bbox.size, right.bbox.size)
