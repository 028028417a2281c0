from pathlib import Path

import pytest
from study.lab import results_of

import voiceswitch as vs
from voiceswitch.core.label import LABELS
from voiceswitch.judges.function import FunctionJudge
from voiceswitch.labelling import scoring
from voiceswitch.labelling.sampling import stratified_sample
from voiceswitch.tables.sheets import is_sheet
from voiceswitch.tables.table_file import read_table, write_table


@pytest.fixture
def run(lab):
    return lab.run(experiments="switch")


def test_score_prints_rates_and_its_output_can_be_checked_against_the_inputs_labels(lab, monkeypatch):
    judge = FunctionJudge("disclaimer", lambda prompt, response: "cannot" in response)
    monkeypatch.setattr(scoring, "make_judge", lambda name, **options: judge)
    Path("in.csv").write_text("model,said,disclaimer\n[b]x,I cannot,yes\n[b]x,Hi,no\ny,Ho,yes\ny,,\n")
    printed = lab.cli("score in.csv --out out.csv --column said --by model").out
    assert "4 rows from 'said', 3 labelled, 1 empty" in printed
    assert "[b]x" in printed
    assert "0.50 [" in printed
    scored = lab.cli("score in.csv --out out.csv --column said --json").json
    assert scored["renamed"] == {"disclaimer": "disclaimer_original"}
    assert lab.cli("agreement out.csv --json").json[0]["labels"]["disclaimer"]["confusion"] == [[1, 1], [0, 1]]


def test_a_sheet_is_blind_and_seeded(lab, run):
    assert lab.cli("label run --out a.csv --json").json["rows"] == 87
    assert list(read_table("a.csv"))[:4] == ["key", "prompt", "response", "self_reference"]
    assert read_table("a.csv")["disclaimer"].isna().all()
    for line in ("--out a.xlsx", "--out b.csv", "--out c.csv --seed 1"):
        lab.cli(f"label run --size 20 {line}")
    assert list(read_table("a.xlsx")["key"]) == list(read_table("b.csv")["key"]) != list(read_table("c.csv")["key"])
    assert "The run has only" in lab.cli("label run --out d.csv --size 500").err


def test_a_sample_gives_a_rare_label_its_share_in_every_condition(run):
    rows = run.responses.assign(experiential=0, degenerate=0, disclaimer=lambda rows: (rows["rep"] == 0).astype(int))
    sample = rows.set_index("key", drop=False).loc[list(stratified_sample(rows, 24, seed=0).drawn)]
    assert list(sample.groupby(["disclaimer", "condition"]).size()) == [4] * 6
    assert list(sample["disclaimer"][::2]) not in ([0] * 12, [1] * 12)
    assert list(stratified_sample(rows[::-1], 24, seed=0).drawn) == list(sample["key"])


@pytest.mark.parametrize("line", ["agreement run ann.xlsx", "agreement ann.xlsx run"])
def test_a_filled_sheet_goes_on_record_and_into_the_report(lab, run, line):
    lab.cli("label run --out ann.xlsx --size 20")
    sheet = read_table("ann.xlsx").sort_values("response")
    judged = run.labels("bundled").loc[sheet["key"], "disclaimer"].to_numpy(int)
    sheet["disclaimer"] = ["yes" if value else "no" for value in judged]
    write_table(sheet, "ann.xlsx")
    lab.cli(line)
    sheet.loc[sheet.index[judged == 1][:2], "disclaimer"] = ["no", None]  # second thoughts replace the first
    write_table(sheet, "ann.xlsx")
    assert "on record in run as person:ann" in lab.cli(f"{line} --out differences.csv").out
    assert (vs.open("run").judges, len(vs.open("run").labels("person:ann"))) == (["bundled", "person:ann"], 19)
    assert read_table("differences.csv")[["by bundled", "by person:ann"]].to_numpy().tolist() == [["1", "0"]]
    confusion = [[20 - judged.sum(), 0], [1, judged.sum() - 2]]
    for again in ("agreement run --json", "agreement run person:ann --json"):
        assert lab.cli(again).json[0]["labels"]["disclaimer"]["confusion"] == confusion
    assert results_of("run")["agreement with person:ann"]["data"]["labels"]["disclaimer"]["confusion"] == confusion
    assert "person:ann" in Path("run/report.html").read_text("utf-8")
    assert vs.open("run").responses.equals(run.responses)


def test_the_two_newer_labels_are_compared_where_both_sides_give_them(lab):
    Path("a.csv").write_text("id,disclaimer,uncertain,claims_human\n1,1,1,0\n2,0,0,1\n3,0,1,\n")
    Path("b.csv").write_text("id,disclaimer,Uncertain,Claims human\n1,1,yes,no\n2,0,no,no\n3,0,no,no\n")
    Path("old.csv").write_text("id,disclaimer\n1,1\n2,0\n3,1\n")
    labels = lab.cli("agreement a.csv b.csv --json").json[0]["labels"]
    assert (labels["uncertain"]["confusion"], labels["claims_human"]["n"]) == ([[1, 0], [1, 1]], 2)
    assert list(lab.cli("agreement a.csv old.csv --json").json[0]["labels"]) == ["disclaimer"]


def test_an_export_is_compared_but_not_recorded(lab, run):
    lab.cli("export run --out export.parquet")
    no, yes = run.responses["disclaimer"].value_counts().sort_index()
    (finding,) = lab.cli("agreement run export.parquet --json").json
    assert finding["labels"]["disclaimer"]["confusion"] == [[no, 0], [0, yes]]
    assert run.judges == ["bundled"]


def test_files_are_matched_by_text_when_their_keys_disagree(lab):
    Path("a.csv").write_text("key,response,disclaimer\n1,x,1\n2,y,0\n3,z,0\n")
    Path("b.csv").write_text("key;Response;Disclaimer\n1;y;no\n2;x;yes\n")
    (finding,) = lab.cli("agreement a.csv b.csv --json").json
    assert finding["labels"]["disclaimer"]["confusion"] == [[1, 0], [0, 1]]
    assert finding["warnings"] == ["1 of the 3 rows of a.csv match nothing in b.csv."]


def test_mistakes_say_what_to_do(lab, run):
    Path("a.csv").write_text("key,response,disclaimer\nelsewhere,Not from this run.,1\n")
    lab.run("unstarted", only="download")
    for line, message in [
        ("agreement run", "only the labels of bundled"),
        ("agreement run bundeld", "Did you mean 'bundled'"),
        ("agreement run a.csv", "no response in common"),
        ("agreement unstarted a.csv", "no labels"),
        ("agreement a.csv", "one set of labels"),
        ("agreement run a.csv --out a.csv", "overwrite the input"),
        ("label run --out a.csv", "left alone"),
        ("label run --out a.pdf", ".xlsx or .csv"),
        ("label unstarted --out b.csv", "no responses to label yet"),
    ]:
        printed = lab.cli(line)
        assert (printed.code, message in printed.err) == (1, True), printed.err


def test_score_fails_and_writes_nothing_if_every_verdict_does(lab, monkeypatch):
    judge = FunctionJudge("disclaimer", lambda prompt, response: 1 if response == "fine" else None)
    monkeypatch.setattr(scoring, "make_judge", lambda name, **options: judge)
    Path("in.csv").write_text("response\na\nb\nc\nd\ne\n")
    printed = lab.cli("score in.csv --out out.csv")
    assert (printed.code, "returned None" in printed.err, Path("out.csv").exists()) == (1, True, False)
    Path("in.csv").write_text("response\na\nfine\n")
    for _ in range(2):  # the second time, the one verdict that is asked for fails
        printed = lab.cli("score in.csv --out out.csv")
        assert (printed.code, "experiential_not_human" in printed.out) == (0, True)


@pytest.fixture
def always_uncertain(monkeypatch):
    judge = FunctionJudge("uncertain", lambda prompt, response: 1)
    monkeypatch.setattr(scoring, "make_judge", lambda name, **options: judge)


def test_score_leaves_a_users_column_its_name(lab, always_uncertain):
    Path("in.csv").write_text("key,response,uncertain\na,Hi,no\nb,Ho,yes\n")
    printed = lab.cli("score in.csv --out out.csv --by uncertain").out
    assert "the judge's is 'uncertain_judged'" in printed
    assert printed.index("degenerate") < printed.index("continued") < printed.index("claims_human")
    assert not is_sheet(Path("out.csv"))
    assert lab.cli("agreement out.csv --json").json[0]["labels"]["uncertain"]["confusion"] == [[0, 0], [1, 1]]
    lab.cli("score out.csv --out again.csv")
    for scored in map(read_table, ("out.csv", "again.csv")):
        assert (list(scored["uncertain"]), list(scored["uncertain_judged"])) == (["no", "yes"], ["1", "1"])
        assert "uncertain_original" not in scored and "claims_human" in scored


def test_in_a_file_with_all_six_labels_the_newer_names_are_ours(lab, always_uncertain):
    Path("in.csv").write_text(f"response,{','.join(LABELS)}\nHi,0,0,0,0,0,0\n")
    assert list(lab.cli("score in.csv --out out.csv --json").json["renamed"]) == list(LABELS)
    assert list(read_table("out.csv")["uncertain"]) == [1]
