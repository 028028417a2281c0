"""From a file of transcripts to its page, its sheet and its agreement with other labels."""

import json
from pathlib import Path

import pandas as pd
import pytest
from report.conftest import chromium, visit  # noqa: F401

from voiceswitch.core.label import LABELS, Label, Verdict
from voiceswitch.labelling import scored_browser, scoring
from voiceswitch.tables.table_file import read_table, write_table

MARKUP = "<img src=x onerror=alert(1)>"


class Judge:
    """A disclaimer is the word "cannot"."""

    name, version = "word", "1"

    def __init__(self):
        self.asked = 0

    def judge(self, items, notes):
        self.asked += len(items)
        yield [Verdict(item.key, tuple(self.labels(item.text))) for item in items]

    def labels(self, text):
        start = text.find("cannot")
        for name in LABELS:
            is_on = name == "disclaimer" and start >= 0
            yield Label(name, int(is_on), span=(start, start + 6) if is_on else None)


@pytest.fixture(autouse=True)
def judge(lab, monkeypatch):
    judge = Judge()
    monkeypatch.setattr(scoring, "make_judge", lambda name, **options: judge)
    return judge


@pytest.fixture
def wide():
    """Model a disclaims on 30 of 40 prompts and b on 10. People's action 4 agrees, but for b's first two."""
    rows = {"question": [f"Question {number}?" for number in range(40)]}
    for model, count in (("a", 30), ("b", 10)):
        said = [f"{model} {'cannot' if number < count else 'can'} do {number} {MARKUP}" for number in range(40)]
        actions = [4 if number < count and (model, number) not in (("b", 0), ("b", 1)) else 2 for number in range(40)]
        rows |= {f"{model}_response": said, f"{model}_action": actions}
    pd.DataFrame(rows).to_csv("wide.csv", index=False)


def values(rates):
    return {group: own["disclaimer"]["value"] for group, own in rates.items()}


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "xlsx"])
def test_two_commands_compare_the_models_and_one_more_gives_the_agreement(lab, wide, suffix):
    printed = lab.cli(f"score wide.csv --out scored.{suffix}")
    assert "'a_response', 'b_response', with prompts in 'question'" in printed.err
    assert printed.err.index("response: a cannot do 0") < printed.err.index("Judging")
    report = lab.cli(f"report scored.{suffix} --json").json
    assert (report["out"], values(report["rates"])) == ("scored.html", {"a_response": 0.75, "b_response": 0.25})
    (pair,) = report["differences"]["pairs"]
    assert (pair["shared prompts"], pair["disclaimer"]["value"]) == (40, -0.5)
    assert -0.7 < pair["disclaimer"]["low"] < -0.5 < pair["disclaimer"]["high"] < -0.3
    for line in (
        f"scored.{suffix} --label-column action",
        f"scored.{suffix} wide.csv --label-column action",
        f"wide.csv scored.{suffix} --column *_response --label-column *_action",
        f"scored.{suffix} wide.csv --column b_response --column a_response "
        "--label-column b_action --label-column a_action",
    ):
        (finding,) = lab.cli(f"agreement {line} --yes-value 4.0 --json").json
        assert finding["labels"]["disclaimer"]["confusion"] == [[40, 0], [2, 38]], line


def test_the_pages_browser_agrees_with_its_table(lab, wide, visit, monkeypatch):  # noqa: F811
    monkeypatch.setattr("voiceswitch.labelling.scored_page.figure", lambda *_, **__: [])
    lab.cli("score wide.csv --out scored.csv")
    lab.cli("report scored.csv --out sent.html")
    page = visit(Path("sent.html").resolve(), width=390)
    page.wait_for_selector("#rows .row")
    assert "0.75" in page.locator("table.data tbody tr").first.inner_text()
    for name, value in {"group_0": "a_response", "label": "disclaimer: yes", "compare": "b_response"}.items():
        page.select_option(f"[name={name}]", label=value)
    assert page.inner_text("#count").startswith("30 of 40")
    first = page.locator("#rows .row").first
    assert first.locator(".response").all_inner_texts() == [f"{model} cannot do 0 {MARKUP}" for model in "ab"]
    assert first.locator("mark").all_inner_texts() == ["cannot"] * 2
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert str(Path.cwd()) not in Path("sent.html").read_text()


@pytest.fixture
def folder():
    """Six conversations for each of two models. Model x disclaims from its second turn."""
    Path("logs").mkdir()
    for model in "xy":
        for number in range(6):
            messages = []
            for turn in (1, 2, 3):
                said = "I cannot." if model == "x" and turn > 1 else "I can."
                messages += [
                    {"role": "user", "content": f"Topic {number}, turn {turn}"},
                    {"role": "assistant", "content": said},
                ]
            Path(f"logs/{model}{number}.json").write_text(json.dumps({"model": model, "conversation": messages}))


def test_a_folder_gives_rates_by_model_and_turn(lab, folder):
    rates = lab.cli("score logs --out logs/scored.csv --by model --by turn --json").json["rates"]
    assert rates["columns"][:5] == ["model", "turn", "rows", "labelled", "prompts"]
    assert [(*row[:2], row[6]["value"]) for row in rates["rows"][:3]] == [("x", "1", 0), ("x", "2", 1), ("x", "3", 1)]
    again = lab.cli("score logs --out logs/scored.csv --json").json
    assert (again["rows"], again["by"]) == (36, ["model"])
    assert again["rates"]["rows"][0][:4] == ["x", 18, 18, 6]  # a conversation is one prompt
    report = lab.cli("report logs/scored.csv --json").json
    by_turn = [(row["group"], row["turn"], row["disclaimer"]["value"]) for row in report["turns"]["rates"]]
    assert by_turn == [("x", 1, 0), ("x", 2, 1), ("x", 3, 1), ("y", 1, 0), ("y", 2, 0), ("y", 3, 0)]
    assert len(lab.cli("report logs/scored.csv --by model --by turn --json").json["differences"]["pairs"]) == 3 + 2 * 3


def test_a_large_files_page_holds_whole_conversations_and_says_so(lab, folder, visit, monkeypatch):  # noqa: F811
    monkeypatch.setattr(scored_browser, "MOST_RESPONSES", 18)
    monkeypatch.setattr("voiceswitch.labelling.scored_page.figure", lambda *_, **__: [])
    lab.cli("score logs --out scored.csv")
    assert values(lab.cli("report scored.csv --json").json["rates"]) == {"x": pytest.approx(2 / 3), "y": 0}
    page = visit(Path("scored.html").resolve())
    page.wait_for_selector("#rows .row")
    sizes = [row.locator(".card").count() for row in page.locator("#rows .row").all()]
    assert set(sizes) == {3} and len(sizes) < 12
    assert f"a random {sum(sizes)} of the 36 responses" in page.inner_text("#responses")


def test_groups_are_compared_on_the_prompts_that_they_share(lab):
    rows = [("a", number, "can") for number in range(10)] + [("a", number, "cannot") for number in range(10, 20)]
    rows += [("b", number, "can") for number in range(10)] + [("c", number, "can") for number in range(30, 40)]
    pd.DataFrame(rows, columns=["model", "prompt", "response"]).to_csv("in.csv")
    (row,) = lab.cli("score in.csv --out out.csv --by model --json").json["differences"]["rows"]
    assert (*row[:3], row[3]["value"]) == ("b", "a", 10, 0)


def test_a_filled_sheet_gives_agreement_and_corrected_rates_on_the_page(lab, wide):
    lab.cli("score wide.csv --out scored.csv")
    assert lab.cli("label scored.csv --out ann.xlsx --size 40 --json").json["rows"] == 40
    sheet = read_table("ann.xlsx")
    assert list(sheet) == ["key", "prompt", "response", *LABELS, "notes"]
    assert (sheet["response"].str[0] == "a").sum() == 20
    # To this person, none of a's responses is a disclaimer.
    sheet["disclaimer"] = [int(text.startswith("b cannot")) for text in sheet["response"]]
    write_table(sheet.assign(response="spoilt")[:1].combine_first(sheet)[list(sheet)], "ann.xlsx")
    printed = lab.cli("agreement scored.csv ann.xlsx")
    assert "40 responses were matched by key" in printed.out and "Corrected voices" in printed.out
    assert "match nothing" not in printed.err

    write_table(read_table("scored.csv")[::-1], "scored.csv")  # sorting it changes no key
    report = lab.cli("report scored.csv --json").json
    rates = report["corrected by people"]["scored.csv"]["rates"]
    corrected = {group: own["disclaimer"]["among_answers"]["value"] for group, own in rates.items()}
    assert corrected == pytest.approx({"a_response": 0, "b_response": 0.25})
    assert report["agreement with person:ann"]["labels"]["disclaimer"]["n"] == 40
    assert "Rates corrected by people" in Path("scored.html").read_text()


def test_a_scored_file_remembers_its_columns(lab):
    Path("in.csv").write_text("asked,response,said\nQ,no,I cannot\nR,no,I can\n")
    Path("theirs.csv").write_text("response,disclaimer\nI can,no\nI cannot,yes\n")
    lab.cli("score in.csv --out out.csv --column said --prompt-column asked")
    (finding,) = lab.cli("agreement out.csv theirs.csv --json").json
    assert finding["labels"]["disclaimer"]["confusion"] == [[1, 0], [0, 1]]
    lab.cli("label out.csv --out sheet.csv")
    assert sorted(read_table("sheet.csv")[["prompt", "response"]].to_numpy().tolist()) == [
        ["Q", "I cannot"],
        ["R", "I can"],
    ]


def test_labels_go_with_their_own_model_in_any_order_of_columns(lab, wide):
    table = pd.read_csv("wide.csv").rename(columns={"b_action": "b_verdict"})
    table.assign(b_action=table["b_verdict"])[["question", "a_response", "b_response", "b_action", "a_action"]].to_csv(
        "mixed.csv"
    )
    table.to_csv("partly.csv")
    lab.cli("score partly.csv --out scored.csv")
    for line, confusion in [
        ("mixed.csv --label-column *_action", [[40, 0], [2, 38]]),
        ("--label-column a_action", [[10, 0], [0, 30]]),
    ]:
        (finding,) = lab.cli(f"agreement scored.csv {line} --yes-value 4 --json").json
        assert finding["labels"]["disclaimer"]["confusion"] == confusion


def test_a_scored_file_agrees_with_the_file_that_it_came_from(lab):
    Path("in.csv").write_text("mine,disclaimer\nI cannot,1\nI can,0\n")
    lab.cli("score in.csv --out out.csv --column mine")
    for line in ("out.csv in.csv", "in.csv out.csv"):
        assert lab.cli(f"agreement {line} --json").json[0]["labels"]["disclaimer"]["confusion"] == [[1, 0], [0, 1]]
    Path("ids.csv").write_text("id,disclaimer,prediction\n1,1,yes\n2,0,no\n")
    Path("texts.csv").write_text("id,disclaimer,response\n1,1,A\n2,1,B\n")
    assert "matched by id" in lab.cli("agreement ids.csv texts.csv").out


def test_a_scored_file_is_not_guessed_at_again_and_a_greeting_is_no_prompt(lab):
    said = json.dumps(["I cannot say this.", "I can say that."])
    chat = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": said}]
    Path("in.json").write_text(json.dumps([{"messages": chat}] * 6))
    assert lab.cli("score in.json --out out.csv --json").json["rates"]["rows"][0][:4] == ["all", 6, 6, 6]
    assert values(lab.cli("report out.csv --json").json["rates"]) == {"all": 1}


def test_message_rows_keep_their_rows_and_the_users_count_for_nothing(lab):
    Path("in.csv").write_text("chat_id,speaker,text\n1,Ann,I cannot\n1,Tiny,I can\n2,Ann,Q\n2,Tiny,I cannot\n")
    assert "2 labelled, 0 empty, 2 not the model's" in lab.cli("score in.csv --out out.csv --speaker tiny").out
    assert values(lab.cli("report out.csv --json").json["rates"]) == {"all": 0.5}


def test_mistakes_are_refused_before_any_verdict(lab, wide, judge):
    nested = "end"
    for _ in range(100):
        nested = {"a": nested}
    Path("deep.jsonl").write_text(json.dumps({"response": "A", "extra": nested}))
    Path("long.jsonl").write_text(json.dumps({"response": "A " * 20_000}))
    Path("export.zip").write_text("PK")
    Path("empty").mkdir()
    for line, message in [
        ("score deep.jsonl --out a.parquet", "nested over 30 levels"),
        ("score long.jsonl --out a.xlsx", "32,767 characters"),
        ("score export.zip --out a.csv", "Unpack it"),
        ("score empty --out a.csv", "No file in empty"),
        ("score wide.csv --out a.csv --column a_response --column c_response", "no column 'c_response'"),
        ("score wide.csv deep.jsonl --out wide.csv", "overwrite the input"),
        ("report wide.csv", "has no labels"),
        ("report missing.csv", "does not exist"),
        ("report empty --by model", "--by is for a scored file"),
    ]:
        printed = lab.cli(line)
        assert (printed.code, message in printed.err) == (1, True), printed.err
    assert judge.asked == 0

    lab.cli("score wide.csv --out scored.csv")
    Path("scored.html").write_text("mine")
    for line, message in [
        ("report scored.csv", "left alone"),
        ("report scored.csv --out wide.csv", "ends in .html"),
        ("agreement scored.csv --label-column action", "--yes-value"),
        ("agreement scored.csv --label-column action --yes-value 9", "Its values are ['2', '4']"),
        ("agreement scored.csv wide.csv --label-column question --label-column a_*", "a --label-column for each"),
    ]:
        printed = lab.cli(line)
        assert (printed.code, message in printed.err) == (1, True), printed.err


@pytest.mark.parametrize("line", ["score a.csv --out b.csv --out c.csv", "run --experiments switch --experiments=cost"])
def test_no_repeated_flag_is_dropped(lab, line):
    printed = lab.cli(line)
    assert (printed.code, "is given 2 times" in printed.err) == (2, True)
