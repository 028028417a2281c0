from pathlib import Path

from promises.surface import surface


def test_the_public_names_and_flags_are_those_on_the_list():
    """A line may be added to the list. None may be changed or taken away."""
    assert surface() == Path(__file__).with_name("surface.txt").read_text().splitlines()
