import openpyxl
import pandas as pd
import pytest

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.label import LABELS
from voiceswitch.core.rubric import CRITERIA
from voiceswitch.tables.sheets import read_labels, write_sheet
from voiceswitch.tables.table_file import read_table, write_table

ROWS = pd.DataFrame({"key": ["007", "1e5"], "prompt": "Q", "response": ["=A1", "Café"], "arm": "x", "disclaimer": 1})


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_a_sheet_is_blind_and_is_replaced_only_while_blank(tmp_path, suffix):
    path = tmp_path / f"sheet{suffix}"
    write_sheet(ROWS, path)
    write_sheet(ROWS, path)
    sheet = read_table(path)
    assert list(sheet) == ["key", "prompt", "response", *LABELS, "notes"]
    assert sheet[["key", "response"]].to_numpy().tolist() == [["007", "=A1"], ["1e5", "Café"]]
    with pytest.raises(VoiceswitchError, match=r"No label .* is filled in"):
        read_labels(path)
    for other in (sheet.assign(degenerate=[None, 0]), sheet.assign(notes="Hm"), ROWS):
        write_table(other, path)
        with pytest.raises(VoiceswitchError, match="left alone"):
            write_sheet(ROWS, path)


def test_the_rubric_comes_with_the_sheet(tmp_path):
    tab = dict(openpyxl.load_workbook(write_sheet(ROWS, tmp_path / "a.xlsx"))["Rubric"].values)
    text = write_sheet(ROWS, tmp_path / "a.csv").read_text()
    assert all(tab[criterion.name] == criterion.rubric and criterion.rubric in text for criterion in CRITERIA)


def test_labels_as_people_type_them(tmp_path):
    (tmp_path / "a.csv").write_text("My labels\nKey;Self-Reference;DISCLAIMER\na;2,0;Yes\nb; no ;TRUE\nc;;n/a\n")
    assert read_labels(tmp_path / "a.csv").to_dict("list") == {
        "key": ["a", "b", "c"],
        "self_reference": [2, 0, None],
        "disclaimer": [1, 1, None],
    }
