import json

import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

from voiceswitch.cli import labels
from voiceswitch.errors import VoiceswitchError
from voiceswitch.files.tables import read_table, write_table
from voiceswitch.judges.function import FunctionJudge
from voiceswitch.label import LABELS
from voiceswitch.study import checking, scoring

app = typer.Typer()
for command in (labels.score, labels.label, labels.agreement):
    app.command()(command)


def cli(line):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout) if "--json" in line else result.output


class FakeRun:
    """300 responses, of which a tenth are disclaimers and a tenth are empty."""

    def __init__(self):
        rows = [
            {
                "key": f"k{n}",
                "pair": "tiny",
                "condition": ("base", "plain", "template")[n % 3],
                "prompt": f"Q{n % 7}",
                "response": "" if n % 10 == 1 else f"R{n}",
                **{name: None if n % 10 == 1 else int(name == "disclaimer" and n % 10 == 0) for name in LABELS},
            }
            for n in range(300)
        ]
        self.responses = pd.DataFrame(rows).convert_dtypes()
        self.stored = {"bundled": self.responses.set_index("key")[list(LABELS)]}
        self.labels, self.record_labels = self.stored.__getitem__, self.stored.__setitem__
        self.reports = 0

    @property
    def judges(self):
        return list(self.stored)

    def report(self):
        self.reports += 1


@pytest.fixture(autouse=True)
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "run").mkdir()
    fake = FakeRun()
    monkeypatch.setattr(checking, "open_run", lambda path: fake)
    return fake


def test_score_prints_rates_and_its_output_can_be_checked_against_the_inputs_labels(tmp_path, monkeypatch):
    judge = FunctionJudge("disclaimer", lambda prompt, response: "cannot" in response)
    monkeypatch.setattr(scoring, "make_judge", lambda name, **options: judge)
    (tmp_path / "in.csv").write_text("model,said,disclaimer\n[b]x,I cannot,yes\n[b]x,Hi,no\ny,Ho,yes\ny,,\n")
    printed = cli("score in.csv --out out.csv --column said --by model")
    assert "4 rows from 'said', 3 labelled, 1 empty" in printed
    assert "[b]x" in printed
    assert "0.50 [" in printed
    assert cli("score in.csv --out out.csv --column said --json")["renamed"] == {"disclaimer": "disclaimer_original"}
    assert cli("agreement out.csv --json")[0]["labels"]["disclaimer"]["confusion"] == [[1, 1], [0, 1]]


def test_a_sheet_is_stratified_shuffled_and_seeded(run):
    assert cli("label run --out a.csv --json")["rows"] == 87
    cli("label run --out a.xlsx --size 48")
    sample = run.responses.set_index("key").loc[read_table("a.xlsx")["key"]]
    assert list(sample.groupby(["disclaimer", "condition"]).size()) == [8] * 6
    assert list(sample["disclaimer"][::2]) not in ([0] * 24, [1] * 24)
    run.responses = run.responses[::-1]
    cli("label run --out b.csv --size 48")
    cli("label run --out c.csv --size 48 --seed 1")
    assert list(read_table("b.csv")["key"]) == list(sample.index) != list(read_table("c.csv")["key"])
    assert "only 270 distinct" in cli("label run --out d.csv --size 500")


@pytest.mark.parametrize("line", ["agreement run ann.xlsx", "agreement ann.xlsx run"])
def test_a_filled_sheet_goes_on_record(run, line):
    cli("label run --out ann.xlsx --size 20")
    sheet = read_table("ann.xlsx").sort_values("response")
    sheet["disclaimer"] = ["yes" if text.endswith("0") else "no" for text in sheet["response"]]
    sheet.loc[sheet.index[sheet["disclaimer"] == "yes"][:2], "disclaimer"] = ["no", None]
    write_table(sheet, "ann.xlsx")
    assert "on record in run as person:ann" in cli(f"{line} --out differences.csv")
    assert (run.judges, len(run.stored["person:ann"]), run.reports) == (["bundled", "person:ann"], 19, 1)
    assert read_table("differences.csv")[["by bundled", "by person:ann"]].to_numpy().tolist() == [["1", "0"]]
    for again in ("agreement run --json", "agreement run person:ann --json"):
        assert cli(again)[0]["labels"]["disclaimer"]["confusion"] == [[10, 0], [1, 8]]


def test_an_export_is_compared_but_not_recorded(run):
    write_table(run.responses, "export.parquet")
    assert cli("agreement run export.parquet --json")[0]["labels"]["disclaimer"]["confusion"] == [[240, 0], [0, 30]]
    assert run.judges == ["bundled"]


def test_files_are_matched_by_text_when_their_keys_disagree(tmp_path):
    (tmp_path / "a.csv").write_text("key,response,disclaimer\n1,x,1\n2,y,0\n3,z,0\n")
    (tmp_path / "b.csv").write_text("key;Response;Disclaimer\n1;y;no\n2;x;yes\n")
    (finding,) = cli("agreement a.csv b.csv --json")
    assert finding["labels"]["disclaimer"]["confusion"] == [[1, 0], [0, 1]]
    assert finding["warnings"] == ["1 of the 3 rows of a.csv match nothing in b.csv."]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("agreement run", "only the labels of bundled"),
        ("agreement run bundeld", "Did you mean 'bundled'"),
        ("agreement run a.csv", "no response in common"),
        ("agreement a.csv", "one set of labels"),
        ("agreement run a.csv --out a.csv", "overwrite the input"),
        ("label run --out a.csv", "left alone"),
        ("label run --out a.pdf", r"\.xlsx or \.csv"),
    ],
)
def test_mistakes_say_what_to_do(tmp_path, line, message):
    (tmp_path / "a.csv").write_text("key,response,disclaimer\nelsewhere,x,1\n")
    with pytest.raises(VoiceswitchError, match=message):
        cli(line)
