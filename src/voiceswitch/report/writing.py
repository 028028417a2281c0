"""The files that a report leaves in a run's folder."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from voiceswitch.core.atomic import write_file
from voiceswitch.core.digest import digest
from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.finding import Figure, Finding, Provenance, Table
from voiceswitch.report.page import page_html
from voiceswitch.report.tables import table_csv, table_tex

if TYPE_CHECKING:
    from pandas import DataFrame

_DRAWING_CODE = ("layout.py", "lettering.py", "figures.py", "panels.py")


def write_report(folder: Path, provenance: Provenance, findings: dict[str, Finding], responses: "DataFrame") -> Path:
    """Write `report.html`, `figures/` and `tables/` in `folder`, and give the page's path."""
    figures: dict[str, Figure] = {}
    tables: dict[str, Table] = {}
    for finding in findings.values():
        figures |= {_stem(figure.name): figure for figure in finding.figures}
        tables |= {_stem(table.name): table for table in finding.tables}
    _remove_stale(folder / "figures", {".png", ".pdf"}, set(figures))
    _remove_stale(folder / "tables", {".csv", ".tex"}, set(tables))

    for stem, table in tables.items():
        # Without a byte-order mark, Excel reads UTF-8 as the local code page.
        write_file(folder / "tables" / f"{stem}.csv", table_csv(table).encode("utf-8-sig", "replace"))
        write_file(folder / "tables" / f"{stem}.tex", table_tex(table).encode(errors="replace"))
    images = {figure.name: _write_figure(folder / "figures", stem, figure) for stem, figure in figures.items()}

    path = folder / "report.html"
    write_file(path, page_html(provenance, findings, images, responses).encode(errors="replace"))
    return path


def write_page(path: Path, provenance: Provenance, findings: dict[str, Finding], responses: "DataFrame") -> None:
    """Write the page alone."""
    from voiceswitch.report.figures import draw  # matplotlib takes a second to import

    images = {figure.name: draw(figure, "")[0] for finding in findings.values() for figure in finding.figures}
    write_file(path, page_html(provenance, findings, images, responses).encode(errors="replace"))


def is_our_page(path: Path) -> bool:
    with path.open("rb") as page:
        return b'<body class="voiceswitch">' in page.read(100_000)


def _stem(name: str) -> str:
    """Make a file name that any system takes, from a name that may hold a model's id, slash and all."""
    plain = re.sub(r"[^\w+.-]", "-", name)[:100].strip(".")
    if name and plain == name:
        return name
    return f"{plain}-{digest(name)[:6]}"  # two names must not come out the same


def _remove_stale(folder: Path, suffixes: set[str], current: set[str]) -> None:
    for path in folder.glob("*"):
        if path.suffix in suffixes and path.stem not in current and path.is_file():
            try:
                path.unlink(missing_ok=True)
            except OSError as error:
                raise VoiceswitchError(
                    f"Cannot remove the outdated {path}: {error.strerror}. Close it, or delete it yourself."
                ) from error


def _write_figure(folder: Path, stem: str, figure: Figure) -> bytes:
    """Give the PNG, drawing anew only if the files there were made from other numbers or by other code."""
    code = [Path(__file__).with_name(name).read_text("utf-8") for name in _DRAWING_CODE]
    stamp = digest(figure.model_dump(), code)
    paths = [folder / f"{stem}.png", folder / f"{stem}.pdf"]
    is_current = all(path.is_file() and stamp.encode() in path.read_bytes() for path in paths)
    if not is_current:
        from voiceswitch.report.figures import draw  # matplotlib takes a second to import

        for path, content in zip(paths, draw(figure, stamp), strict=True):
            write_file(path, content)
    return paths[0].read_bytes()
