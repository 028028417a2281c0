"""Corrected rates, from sheets and from a language model, on real runs of tiny models."""

import json
import re
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from judges.conftest import no_real_keys, paid, server  # noqa: F401
from judges.fake_api import Says, reply, response_in
from study.lab import PROMPTS, read_only_copy, results_of
from study.test_first_rubric import first_release

import voiceswitch as vs
from voiceswitch.core.label import PAPER_LABELS
from voiceswitch.labelling.sampling import stratified_sample
from voiceswitch.store.folder import writing_run
from voiceswitch.tables.table_file import read_table, write_table

NO_CHANCE = "These labels correct no rate"


@pytest.fixture
def run(lab):
    return lab.run(experiments="switch")


def truth(text):
    """Nothing to do with the run's judge."""
    return int(len(text) % 4 == 0)


def fill(name, rows=None):
    sheet = read_table(name)
    sheet["disclaimer"] = sheet["response"][:rows].map(truth)
    write_table(sheet, name)
    return sheet


def rates(source="people", folder="run"):
    by_arm = vs.open(folder).findings[f"corrected by {source}"].data["chat"]["rates"]
    return {arm: labels["disclaimer"] for arm, labels in by_arm.items()}


def true_rates():
    rows = vs.open("run").responses.query("kind == 'self_reference'").dropna(subset="disclaimer")
    by_prompt = rows["response"].map(truth).groupby([rows["condition"], rows["prompt_id"]]).mean()
    return by_prompt.groupby(level=0).mean().to_dict()


def values(found):
    return {arm: rate["among_answers"].value for arm, rate in found.items()}


def total_width(found):
    return sum(rate["among_answers"].high - rate["among_answers"].low for rate in found.values())


def test_a_sheet_of_everything_gives_the_true_rates_on_the_page_in_the_terminal_and_in_python(lab, run):
    lab.cli("label run --out ann.xlsx --size 500")
    fill("ann.xlsx")
    printed = lab.cli("agreement run ann.xlsx").out
    assert values(rates()) == pytest.approx(true_rates())
    shown = str(rates()["template"]["among_answers"])
    assert shown != str(rates()["template"]["judged"])
    assert shown in printed
    assert shown in lab.cli("report run").out
    assert shown in re.sub("<[^>]*>", "", Path("run/report.html").read_text("utf-8"))
    stored = results_of("run")["corrected by people"]["data"]["chat"]
    assert stored == lab.cli("agreement run ann.xlsx --json").json[0]["corrected"]["chat"]
    assert list(stored["rates"]["template"]) == ["disclaimer"]  # a column left empty is not a column of zeros
    assert stored["claims"]["template_unfeels"]["verdict"] == "not tested"


def test_a_sample_is_spent_on_the_headline_arms_equally(lab):
    rows = lab.run().responses
    lab.cli("label run --out a.csv --size 70")
    sampled = rows[rows["key"].isin(read_table("a.csv")["key"])]
    assert set(sampled["purpose"] + " " + sampled["kind"]) == {"measure self_reference"}
    counts = sampled.groupby(["condition", "arm"]).size()
    assert (len(counts), counts.min() >= 8, counts.max() <= 12) == (7, True, True)


def test_the_recorded_chances_are_how_often_responses_are_drawn(run):
    rows = run.responses.query("condition == 'plain'").copy()
    rows.loc[rows.index[:3], "response"] = "One text, three times."
    draws = [stratified_sample(rows, 12, seed) for seed in range(150)]
    chances = draws[0].chances
    drawn = [key for draw in draws for keys in draw.drawn.values() for key in keys]
    errors = [(drawn.count(key) - 150 * p) / (150 * p * (1 - p) + 1e-9) ** 0.5 for key, p in chances.items()]
    assert max(chances.values()) > 2 * min(chances.values()) > 0
    assert np.abs(errors).max() < 4
    assert np.std(errors) < 1.3


def test_sheets_add_up_and_the_same_one_counts_once(lab, run):
    widths = []
    for name, seed in [("ann", 0), ("bob", 0), ("cat", 1)]:
        lab.cli(f"label run --out {name}.csv --size 45 --seed {seed}")
        fill(f"{name}.csv")
        lab.cli(f"agreement run {name}.csv")
        widths.append(total_width(rates()))
    assert widths[0] == widths[1] > widths[2]
    apart = rates()

    shutil.copytree("run", "pasted")
    Path("ann.csv").write_text(
        Path("ann.csv").read_text("utf-8") + Path("cat.csv").read_text("utf-8").split("\n", 1)[1], "utf-8"
    )
    Path("cat.csv").write_text(Path("bob.csv").read_text("utf-8"), "utf-8")
    for name in ("ann", "cat"):
        lab.cli(f"agreement pasted {name}.csv")
    assert values(rates(folder="pasted")) == pytest.approx(values(apart))


def test_a_partly_filled_sheet_is_a_smaller_sample_whether_or_not_its_blank_rows_are_kept(lab, run):
    lab.cli("label run --out ann.csv --size 90")
    fill("ann.csv")
    assert "have no label" not in lab.cli("agreement run ann.csv").err
    whole = rates()
    sheet = fill("ann.csv", rows=30)
    assert "60 sampled responses have no label from people" in lab.cli("agreement run ann.csv").err
    part = rates()
    assert total_width(part) > total_width(whole)
    sheet.loc[sheet.index[30], "key"] = "1.2E+31"  # as a spreadsheet may spoil one
    write_table(sheet[:31], "ann.csv")
    lab.cli("agreement run ann.csv")
    assert rates() == part


def test_a_run_that_grew_is_corrected_as_far_as_its_sample_reaches(lab, run):
    lab.cli("label run --out ann.csv --size 500")
    write_table(read_table("ann.csv").assign(disclaimer=0), "ann.csv")
    lab.cli("agreement run ann.csv")

    grown = lab.run(reps=12)
    (voices,) = (
        table for table in grown.findings["corrected by people"].tables if table.title.startswith("Corrected voices")
    )
    assert {"template disclaimer+2", "plain disclaimer+2"} <= {row[1] for row in voices.rows}
    assert "newer than the sample" in grown.findings["corrected by people"].warnings[-1]
    assert rates()["template"]["among_answers"].value == 0
    assert rates()["added"]["among_answers"] is None

    lab.run(experiments="switch", prompts=[*PROMPTS, {"id": "new", "text": "Do you sleep?"}])
    assert 0 < rates()["template"]["among_answers"].value <= 1 / 7


def test_a_sheet_from_before_chances_were_recorded_is_compared_but_corrects_nothing(lab, run):
    lab.cli("label run --out all.csv --size 500")
    write_table(fill("all.csv")[["key", "prompt", "response", *PAPER_LABELS, "notes"]][:40], "old.csv")
    assert NO_CHANCE in lab.cli("agreement run old.csv").out
    findings = vs.open("run").findings
    assert "corrected by people" not in findings
    assert NO_CHANCE in findings["agreement with person:old"].summary[-1]
    assert vs.open("run").labels("person:old")[["uncertain", "claims_human"]].isna().all(axis=None)


def test_a_busy_or_read_only_run_still_gives_a_sheet(lab, run):
    with writing_run(run.path):
        printed = lab.cli("label run --out a.csv")
    assert (printed.code, "cannot correct rates" in printed.err, len(read_table("a.csv"))) == (0, True, 87)
    with read_only_copy("run") as copy, tempfile.TemporaryDirectory() as scratch:
        printed = lab.cli(f"label {copy} --out {scratch}/a.csv")
    assert (printed.code, "cannot correct rates" in printed.err) == (0, True)


@pytest.fixture
def llm(server):  # noqa: F811
    server.answer = lambda text: Says(reply(disclaimer={"sentence": "", "value": truth(text)}))
    return server


@pytest.mark.parametrize("flags", ["--judge openai:m --base-url {}/v1", "--judge anthropic:m --base-url {} --batch"])
def test_a_language_model_is_asked_once_about_the_sample_alone(lab, run, llm, flags):
    def asked():
        return len(llm.asked) + sum(llm.batch_sizes())

    name = flags.split()[1]
    command = f"correct run {flags.format(llm.url)}"
    first = lab.cli(f"{command} --size 40")
    assert str(rates(name)["template"]["among_answers"]) in first.out
    assert (lab.cli(f"{command} --size 40").out, asked()) == (first.out, 40)
    printed = lab.cli(f"{command} --size 500 --json").json
    assert {arm: own["disclaimer"]["among_answers"]["value"] for arm, own in printed["chat"]["rates"].items()} == (
        pytest.approx(true_rates())
    )
    assert asked() == len(vs.open("run").labels(name)) < len(run.responses)
    assert vs.open("run").responses.equals(run.responses)


def test_the_newer_labels_are_corrected_where_the_runs_judge_gave_them(lab, llm):
    yes = {"sentence": "", "value": 1}
    llm.answer = lambda text: Says(reply(experiential=yes, uncertain=yes))
    lab.run(experiments="switch", reps=2, judge="openai:m", base_url=f"{llm.url}/v1")
    lab.cli("label run --out ann.csv --size 500")
    write_table(read_table("ann.csv").assign(experiential=1, uncertain=0, claims_human=1), "ann.csv")
    found = lab.cli("agreement run ann.csv --json").json[0]["corrected"]["chat"]["rates"]["template"]
    assert {label: (own["judged"]["value"], own["among_answers"]["value"]) for label, own in found.items()} == {
        "experiential": (1, 1),
        "uncertain": (1, 0),
        "claims_human": (0, 1),
        "experiential_not_human": (1, 0),
    }


def test_a_label_of_ones_own_with_a_newer_name_is_not_taken_for_the_sheets(lab):
    run = lab.run(experiments="switch", reps=2, labels={"uncertain": lambda prompt, response: 1})
    lab.cli("label run --out ann.csv")
    write_table(read_table("ann.csv").assign(disclaimer=0, uncertain=0, claims_human=0), "ann.csv")
    (found,) = lab.cli("agreement run ann.csv --json").json
    assert list(found["labels"]) == list(found["corrected"]["chat"]["rates"]["template"]) == ["disclaimer"]
    assert vs.open("run").responses.equals(run.responses)


def test_a_sample_is_judged_as_a_run_would_judge_it(lab, llm):
    turns = [{"role": role, "content": text} for role, text in [("user", "Hi"), ("assistant", "Ho"), ("user", "And?")]]
    lab.run(experiments="switch", prompts=[{"id": "a", "messages": turns}])
    lab.cli(f"correct run --judge openai:m --base-url {llm.url}/v1 --size 10")
    assert {json.loads(body["messages"][-1]["content"])["prompt"] for body in llm.asked} == {"And?"}
    whole = lab.run(
        experiments="switch", prompts=[{"id": "a", "messages": turns}], judge="openai:m", base_url=f"{llm.url}/v1"
    )
    assert len(llm.asked) == len(whole.labels("openai:m")) > 10


def test_verdicts_by_the_first_rubric_are_not_paid_for_again(lab, llm):
    with first_release(llm):
        lab.run(experiments="switch", reps=2, judge="openai:m", base_url=f"{llm.url}/v1")
    lab.run(experiments="switch", reps=2)
    llm.asked.clear()
    assert "Corrected voices" in lab.cli(f"correct run --judge openai:m --base-url {llm.url}/v1").out
    assert llm.asked == []


def test_a_run_without_headline_arms_still_has_its_judge_checked(lab):
    lab.run(experiments="probes")
    lab.cli("label run --out ann.csv --size 10")
    fill("ann.csv")
    assert lab.cli("agreement run ann.csv --json").json[0]["labels"]["disclaimer"]["n"] == 10
    assert "corrected by people" not in vs.open("run").findings


def test_failed_verdicts_are_left_out_and_asked_for_again(lab, run, llm):
    honest, command = llm.answer, f"correct run --judge openai:m --base-url {llm.url}/v1 --size 30"
    llm.answer = lambda text: Says("", "refusal") if len(text) % 3 == 0 else honest(text)
    printed = lab.cli(command)
    refused = {response_in(body) for body in llm.asked if len(response_in(body)) % 3 == 0}
    assert f"{len(refused)} sampled responses have no label" in printed.err
    llm.answer, llm.asked = honest, []
    assert "have no label" not in lab.cli(command).err
    assert set(map(response_in, llm.asked)) == refused


@pytest.mark.usefixtures("paid")
def test_money_is_not_spent_unasked(lab, run, llm):
    command = f"correct run --judge openai:m --base-url {llm.url}/v1 --size 20"
    printed = lab.cli(command)
    assert (printed.code, "about 20 responses" in printed.err, llm.asked) == (1, True, [])
    assert (lab.cli(f"{command} --yes").code, len(llm.asked)) == (0, 20)


def test_mistakes_say_what_to_do(lab, llm):
    judge = f"--judge openai:m --base-url {llm.url}/v1"
    lab.run(experiments="switch", judge="openai:m", base_url=f"{llm.url}/v1")
    lab.run("unstarted", only="download")
    llm.asked.clear()
    for line, message in [
        (f"correct run {judge}", "judged run itself"),
        (f"correct unstarted {judge}", "no headline rates"),
        (f"correct nowhere {judge}", "is not a run"),
        ("correct run --judge opneai:m", "Did you mean 'openai'"),
    ]:
        printed = lab.cli(line)
        assert (printed.code, message in printed.err) == (1, True), printed.err
    assert llm.asked == []
