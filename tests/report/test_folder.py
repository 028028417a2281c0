import pandas as pd
import pytest

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.finding import Figure, Finding, Number, Panel, Provenance, Table
from voiceswitch.report import write_report


def write(folder, name="rates", value=0.5):
    panel = Panel(x=["base"], series={"_a $x^$ <b> 模型": [Number(value=value)]})
    finding = Finding(
        title="Rates",
        figures=[Figure(name=name, title=r"$\unknown$", kind="bars", panels=[panel])],
        tables=[Table(name=name, title="Rates", columns=["α"], rows=[[value]])],
    )
    return write_report(folder, Provenance(title="A run", methods=""), {"switch": finding}, pd.DataFrame())


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.filterwarnings("error")
def test_the_same_findings_give_the_same_files(tmp_path):
    assert write(tmp_path / "a") == tmp_path / "a" / "report.html"
    write(tmp_path / "b")
    files = contents(tmp_path / "a")
    assert files == contents(tmp_path / "b")
    assert set(files) == {
        "report.html",
        "figures/rates.png",
        "figures/rates.pdf",
        "tables/rates.csv",
        "tables/rates.tex",
    }
    assert files["figures/rates.png"].startswith(b"\x89PNG")
    assert files["figures/rates.pdf"].startswith(b"%PDF")
    assert files["tables/rates.csv"].decode() == "\ufeffα\r\n0.5\r\n"


def test_a_figure_is_redrawn_only_when_it_changed_or_is_missing(tmp_path):
    png, pdf = tmp_path / "figures" / "rates.png", tmp_path / "figures" / "rates.pdf"
    write(tmp_path)
    png.write_bytes(png.read_bytes() + b"kept")
    write(tmp_path)
    assert png.read_bytes().endswith(b"kept")
    write(tmp_path, value=0.6)
    assert not png.read_bytes().endswith(b"kept")
    pdf.unlink()
    write(tmp_path, value=0.6)
    assert pdf.exists()


def test_stale_files_go_and_the_users_own_stay(tmp_path):
    for name in ("figures/old.png", "figures/old.pdf", "tables/old.csv", "tables/old.tex", "figures/mine.svg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    write(tmp_path)
    assert [name for name in contents(tmp_path) if "rates" not in name and "/" in name] == ["figures/mine.svg"]


def test_a_name_with_slashes_stays_one_file_in_its_folder(tmp_path):
    write(tmp_path, name="org/model: 1.5B")
    (table,) = (tmp_path / "tables").glob("*.csv")
    assert table.name.startswith("org-model--1.5B-")


def test_a_folder_that_cannot_be_written_is_explained(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(VoiceswitchError, match="Cannot write"):
        write(tmp_path / "file")
