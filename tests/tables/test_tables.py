import json

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.tables.table_file import TableFile, check_output, read_table, write_chunks, write_table

SUFFIXES = [".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx"]
AWKWARD = [
    "NA",
    "null",
    "007",
    "=1+1",
    "'=1",
    "+1",
    "- a",
    "-2",
    "'-2",
    "@a",
    "\ta",
    "#N/A",
    'a,"b";\r\nc',
    "_x0041_\x1b",
]
CLEAN = {"id": ["007", "8"], "response": ["Yes, I am; no.", "NA"]}
seeded = settings(derandomize=True, database=None, deadline=None)


def read(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(folder / name).to_dict("list")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_text_and_labels_come_back_unchanged(tmp_path, suffix):
    labels = pd.array([1, None] * 7, dtype="Int64")
    write_table(pd.DataFrame({"response": AWKWARD, "disclaimer": labels}), tmp_path / f"a{suffix}")
    table = read_table(tmp_path / f"a{suffix}")
    assert list(table["response"]) == AWKWARD
    assert table["disclaimer"].array.equals(labels)


@pytest.mark.parametrize("suffix", SUFFIXES)
@settings(seeded, max_examples=20)
@given(texts=st.lists(st.text() | st.text(",;\t|\"'\r\n =-@_x0"), min_size=1, max_size=5))
def test_any_text_comes_back_unchanged(tmp_path_factory, suffix, texts):
    path = tmp_path_factory.getbasetemp() / f"any{suffix}"
    write_table(pd.DataFrame({"id": range(len(texts)), "response": texts}), path)
    assert [text or "" for text in read_table(path)["response"]] == texts


@pytest.mark.filterwarnings("ignore::voiceswitch.core.errors.VoiceswitchWarning")
@pytest.mark.parametrize("suffix", SUFFIXES)
@settings(seeded, max_examples=40)
@given(content=st.binary(max_size=40) | st.text('{}[]":,;\n\r a1', max_size=30).map(str.encode))
def test_any_bytes_give_a_table_or_a_message(tmp_path_factory, suffix, content):
    try:
        read(tmp_path_factory.getbasetemp(), f"bytes{suffix}", content)
    except VoiceswitchError as error:
        assert f"bytes{suffix}" in str(error)


def test_csv_has_whole_labels_empty_gaps_and_no_formulas(tmp_path):
    frame = pd.DataFrame({"response": ["=A1", "b"], "alpha": [-2.5, None], "disclaimer": pd.array([1, None], "Int64")})
    write_table(frame, tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == "response,alpha,disclaimer\n'=A1,-2.5,1\nb,,\n"


def test_a_formula_behind_spaces_is_guarded_and_comes_back(tmp_path):
    texts = [" =A1", "' =A1", " plain", "+4915112345"]
    write_table(pd.DataFrame({"response": texts}), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text().splitlines()[1:] == ["' =A1", "'' =A1", " plain", "'+4915112345"]
    assert list(read_table(tmp_path / "a.csv")["response"]) == texts


def test_workbook_holds_no_formula(tmp_path):
    write_table(pd.DataFrame({"=name": ["=A1"]}), tmp_path / "a.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "a.xlsx").active
    assert [(cell.value, cell.data_type) for (cell,) in sheet] == [("=name", "s"), ("=A1", "s")]


def test_text_too_long_for_a_workbook_is_refused_and_leaves_nothing(tmp_path):
    with pytest.raises(VoiceswitchError, match="32,767"):
        write_table(pd.DataFrame({"response": ["x" * 40_000]}), tmp_path / "a.xlsx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "content",
    [
        'id;response\r\n007;"Yes, I am; no."\r\n8;NA\r\n',
        '```csv\nid,response\n007,"Yes, I am; no."\n8,NA\n```\n',
        'sep=;\nid;response\n007;"Yes, I am; no."\n8;NA',
        "id\tresponse\n007\tYes, I am; no.\n8\tNA\n".encode("utf-16"),
        '\ufeffResponses,,\nSaved by me\n,,\n id ,response,\n007,"Yes, I am; no.",\n,,\n\n8,NA,\n',
        'id, response\n007, "Yes, I am; no."\n8, NA\n',
    ],
)
def test_csv_as_spreadsheets_save_it(tmp_path, content):
    assert read(tmp_path, "a.csv", content) == CLEAN


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.csv", 'response\nWell, no.\n""\nOne, two; three\n', {"response": ["Well, no.", "", "One, two; three"]}),
        ("a.csv", ",said\n0,hello\n", {"column 1": ["0"], "said": ["hello"]}),
        ("a.csv", "Title\nwho;said;when\nme;text;now\n", {"who": ["me"], "said": ["text"], "when": ["now"]}),
        ("a.tsv", 'id\ttext\n1\t"Hi," I said\n', {"id": ["1"], "text": ['"Hi," I said']}),
        ("a.txt", "one, two\r\n\r\n three\n", {"text": ["one, two", "three"]}),
        ("a.jsonl", '{"a": 1}\n\n{"b": "x"}', {"a": [1, None], "b": [None, "x"]}),
    ],
)
def test_other_layouts(tmp_path, name, content, expected):
    assert read(tmp_path, name, content) == expected


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
def test_json_layouts(tmp_path, name):
    frame = pd.DataFrame(CLEAN)
    records = frame.to_dict("records")
    for document in (records, {"version": 1, "data": records}, CLEAN, frame.to_dict()):
        assert read(tmp_path, name, json.dumps(document, indent=1)) == CLEAN
    assert read(tmp_path, name, "\n".join(map(json.dumps, records))) == CLEAN


def test_workbook_with_a_cover_a_title_and_text_saved_as_a_formula(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet()
    for row in (["My data"], [], [None, "id", "response"], [None, "007", "== Title =="], [], [None, 8, "NA"]):
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    assert read_table(tmp_path / "a.xlsx").to_dict("list") == {"id": ["007", 8], "response": ["== Title ==", "NA"]}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", 'id,response\n1,"two\nlines"\n2,Well, no\n', "line 4: ' no' stands under no column"),
        ("a.csv", 'id,response\n1,fine\n2,"open\n3,lost\n', "line 3: the quotation marks"),
        ("a.tsv", 'id\ttext\n1\t"two\nlines"\n2\t"open\n', "line 4: the quotation marks"),
        ("a.csv", "text,text\na,b\n", "line 1: two columns are called 'text'"),
        ("a.jsonl", '{"a": 1}\n{"a": ', "line 2: not valid JSON"),
        ("a.jsonl", '{"a": 1, "a": 2}', "line 1: 'a' is given twice"),
        pytest.param("a.json", "[" * 100_000, "nested too deeply", id="deep"),
        ("a.xlsx", "id,response", "not a readable workbook"),
        ("a.pkl", "", "Cannot tell the format"),
    ],
)
def test_faults_name_the_place_and_the_cause(tmp_path, name, content, message):
    with pytest.raises(VoiceswitchError, match=message):
        read(tmp_path, name, content)


def test_chunks_all_have_a_key_that_comes_last(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"a": 1}\n{"a": 2}\n{"b": 3}\n')
    chunks = [chunk.to_dict("list") for chunk in TableFile(tmp_path / "a.jsonl").chunks(2)]
    assert chunks == [{"a": [1, 2], "b": [None, None]}, {"a": [None], "b": [3]}]


def test_parquet_types_suit_every_chunk(tmp_path):
    rows = [{"late": None, "mixed": 1, "nested": {"a": 1}, "bare": {}}, {"late": 2, "mixed": "x", "nested": {"b": "y"}}]
    write_chunks([pd.DataFrame([row], columns=list(rows[0]), dtype=object) for row in rows], tmp_path / "a.parquet")
    assert pq.read_table(tmp_path / "a.parquet").to_pydict() == {
        "late": [None, 2],
        "mixed": ["1", "x"],
        "nested": [{"a": 1, "b": None}, {"a": None, "b": "y"}],
        "bare": ["{}", None],
    }


def test_parquet_keeps_its_types(tmp_path):
    table = pa.table({"id": [2**60 + 1, None], "small": pa.array([1, 2], pa.int8()), "tags": [[1, None], None]})
    pq.write_table(table, tmp_path / "a.parquet")
    write_chunks(TableFile(tmp_path / "a.parquet").chunks(1), tmp_path / "b.parquet")
    assert pq.read_table(tmp_path / "b.parquet").equals(table)
    write_chunks(TableFile(tmp_path / "a.parquet").chunks(), tmp_path / "b.jsonl")
    assert read_table(tmp_path / "b.jsonl").to_dict("list") == table.to_pydict()


def test_outputs_that_are_refused_up_front(tmp_path):
    (tmp_path / "a.csv").touch()
    (tmp_path / "sub").mkdir()
    with pytest.raises(VoiceswitchError, match="overwrite the input"):
        check_output(tmp_path / "sub" / ".." / "a.csv", tmp_path / "a.csv")
    with pytest.raises(VoiceswitchError, match="which format"):
        check_output(tmp_path / "a.xls")
    with pytest.raises(VoiceswitchError, match="is a folder"):
        check_output(tmp_path / "sub")
