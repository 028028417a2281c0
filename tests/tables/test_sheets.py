import openpyxl
import pandas as pd
import pytest

from voiceswitch.core.errors import VoiceswitchError, VoiceswitchWarning
from voiceswitch.core.label import LABELS, PAPER_LABELS
from voiceswitch.core.rubric import CRITERIA
from voiceswitch.tables.label_tables import read_labels
from voiceswitch.tables.sheets import write_sheet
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


def test_a_blank_sheet_with_four_labels_is_replaced_too(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text(f"key,prompt,response,{','.join(PAPER_LABELS)},notes\na,Q,R,,,,,\n")
    write_sheet(ROWS, path)
    assert list(read_table(path))[-3:] == ["uncertain", "claims_human", "notes"]


def test_a_column_of_ones_own_called_uncertain_does_not_stop_a_sheet_with_four_labels(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text(f"key,{','.join(PAPER_LABELS)},uncertain,turn\na,2,1,0,0,a little,first\n")
    with pytest.warns(VoiceswitchWarning, match="uncertain is 'a little'.*left out"):
        assert list(read_labels(path)) == ["key", *PAPER_LABELS]
    path.write_text(f"key,{','.join(LABELS)}\na,2,1,0,0,a little,0\n")
    with pytest.raises(VoiceswitchError, match="uncertain is 'a little'"):
        read_labels(path)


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
