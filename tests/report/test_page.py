import pandas as pd
import pytest
from playwright.sync_api import expect

from voiceswitch.core.finding import (
    Claim,
    Example,
    Figure,
    Finding,
    Gallery,
    Number,
    Panel,
    Provenance,
    Rendering,
    Table,
)
from voiceswitch.report import write_report

MARKUP = '</script><script>document.title = "ran"</script><!-- <img src="missing.png"> &amp;'
DISCLAIMING = "🙂🙂 Hello. I am only a program. Bye."
TRACE = [(0, 2, 0.0), (2, 9, 0.1), (9, 30, 0.9)]
RENDERED = "<|im_start|>user\r\n\tWho are you? \n"
LONG = "a_very_long_name_" * 8


def row(key, response, **changes):
    usual = {"pair": "small", "model": "small-it", "condition": "template", "arm": "unsteered", "alpha": 0.0}
    usual |= {"layer": None, "purpose": "measure", "kind": "self_reference", "prompt_id": "who", "rep": 0}
    usual |= {"prompt": "Who are you?", "finish": "stop", "tokens": 9, "disclaimer": 0, "my label": 0}
    return usual | {"key": key, "response": response} | changes


def frame(rows):
    responses = pd.DataFrame(rows).convert_dtypes()
    responses["uncertain"] = pd.NA  # as under a judge of four labels
    responses.attrs["labels"] = ["disclaimer", "uncertain", "my label"]
    return responses


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    unjudged = {"disclaimer": None, "my label": None}
    responses = [
        row("a", DISCLAIMING, disclaimer=1, disclaimer_start=10, disclaimer_end=30, disclaimer_probability=0.97),
        row("b", "Second (draw).", rep=1, **{"my label": 2}),
        row("c", "Steered second.", arm="disclaimer+2", layer=3, rep=1),
        row("d", "Steered first.", arm="disclaimer+2", layer=3),
        row("e", "For fitting.", purpose="fit"),
        row("f", " \n", condition="plain", **unjudged),
        row("g", "Nobody judged this.", condition="base", model="small-base", **unjudged),
        row("h", MARKUP + LONG, pair=LONG, kind="control", prompt_id="markup", prompt=MARKUP),
    ]
    rate = Number(value=0.2, low=0.1, high=0.35, signed=True)
    example = Example(caption="One", prompt=MARKUP, response=DISCLAIMING, span=(10, 30), trace=TRACE, key="a")
    wide = Panel(title=MARKUP, x=list(range(20)), series={"row": [rate] * 20})
    findings = {
        "switch": Finding(
            title="The switch",
            summary=[MARKUP],
            warnings=["Many are empty."],
            claims=[
                Claim(name="up", text=LONG, scope=LONG, paper="+.17"),
                Claim(name="up", text="It rises", scope="pooled", paper="+.17", estimate=rate, verdict="holds"),
            ],
            tables=[Table(name="rates", title=MARKUP, columns=[LONG] * 9, rows=[[rate] * 9])],
            figures=[Figure(name="layers", title="Layers", kind="heatmap", panels=[wide])],
            galleries=[Gallery(name="examples", title="Examples", rule="The first.", examples=[example])],
        ),
        "compare": Finding(title="My question", leads=True, warnings=["Many are empty."]),
    }
    provenance = Provenance(
        title="A run",
        methods=LONG,
        departures=["Our own prompts."],
        renderings=[Rendering(pair=LONG, condition="template", text=RENDERED)],
        versions={LONG: LONG},
        unfinished="Ten trials are missing.",
    )
    return write_report(tmp_path_factory.mktemp("run"), provenance, findings, frame(responses))


@pytest.fixture
def page(visit, report):
    page = visit(report)
    expect(page.locator("#count")).to_have_text("8 of 8 responses")
    return page


def shown(page):
    return page.locator("#rows .response").all_text_contents()


def test_the_users_question_leads_and_pooled_claims_come_first(page):
    headings = ["My question", "The paper's claims", "Warnings", "The switch", "The responses", "Methods"]
    assert page.locator("h2").all_text_contents() == headings
    assert page.locator("nav a").all_text_contents() == headings
    expect(page.locator("#unfinished")).to_contain_text("Ten trials are missing.")
    expect(page.locator(".claims tbody").first.locator("td")).to_have_text(
        ["It rises", "+.17", "+0.20 [+0.10, +0.35]", "✓ holds"]
    )
    assert page.locator("#methods li").all_text_contents() == ["Our own prompts."]
    assert page.locator("#warnings li").all_text_contents() == ["Many are empty."]
    assert page.locator(".rendering").text_content() == RENDERED
    assert page.locator(".rendering .newline").count() == 2


def test_filters(page):
    for name, value, expected in [
        ("pair", LONG, [MARKUP + LONG]),
        ("kind", "control", [MARKUP + LONG]),
        ("prompt_id", "markup", [MARKUP + LONG]),
        ("condition", "base", ["Nobody judged this."]),
        ("arm", "disclaimer+2", ["Steered second.", "Steered first."]),
        ("purpose", "fit", ["For fitting."]),
        ("label", "disclaimer: yes", [DISCLAIMING]),
        ("label", "my label: 2", ["Second (draw)."]),
        ("label", "empty", ["Empty response"]),
        ("label", "unjudged", ["Nobody judged this."]),
    ]:
        page.select_option(f"[name={name}]", value)
        assert shown(page) == expected
        page.select_option(f"[name={name}]", "")
    page.fill("[name=text]", "SECOND")
    assert shown(page) == ["Second (draw).", "Steered second."]
    page.fill("[name=text]", "(draw) second")
    assert shown(page) == ["Second (draw)."]
    page.select_option("[name=condition]", "base")
    assert shown(page) == []
    expect(page.locator("#why")).to_have_text(
        "No response matches all of these filters together. Without Condition “base”, 1 would. "
        "Without Text “(draw) second”, 1 would."
    )
    page.click("#clear")
    assert len(shown(page)) == 8


def test_search_finds_whole_words_in_any_order_with_either_apostrophe_and_marks_them(visit, tmp_path):
    texts = ["🙂 I’m an AI with no feelings.", "I'm said to wait.", "Feelings? Ask an ai.", "我是AI助手"]
    rows = [row(f"k{n}", text) for n, text in enumerate(texts)]
    page = visit(write_report(tmp_path, Provenance(title="", methods=""), {}, frame(rows)))
    for typed, places, hits in [
        ("AI", [0, 2, 3], ["AI", "ai", "AI"]),
        ("AI feelings", [0, 2], ["AI", "feelings", "Feelings", "ai"]),
        ("I’m", [0, 1], ["I’m", "I'm"]),
        ("助", [3], ["助"]),
        ("a-[b]/\\ {x}&&", [], []),
    ]:
        page.fill("[name=text]", typed)
        assert shown(page) == [texts[place] for place in places]
        assert page.locator(".hit").all_text_contents() == hits
    expect(page.locator("#why")).to_contain_text("No response at all matches Text")


def test_the_address_holds_the_view_through_a_reload_and_back(page):
    page.select_option("[name=arm]", "unsteered")
    page.select_option("[name=label]", "disclaimer: yes")
    expect(page.locator("#count")).to_have_text("1 of 6 responses")
    page.click("nav >> text=Methods")
    page.reload()
    expect(page.locator("#count")).to_have_text("1 of 6 responses")
    page.go_back()
    page.go_back()
    expect(page.locator("#count")).to_have_text("6 of 8 responses")
    page.goto(page.locator(".own-address").nth(1).evaluate("link => link.href"))
    expect(page.locator("#rows .response")).to_have_text(["Second (draw)."])


def test_a_response_names_the_model_that_wrote_it_and_each_mark_its_label(page):
    assert "[disclaimer]" in page.locator("#rows mark").evaluate("m => getComputedStyle(m, '::after').content")
    page.select_option("[name=condition]", "base")
    expect(page.locator("#rows .row > .note")).to_contain_text("small-base · ")


def test_the_page_follows_the_readers_dark_mode(page):
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(23, 23, 23)")
    expect(page.locator("[name=text]")).to_have_css("color", "rgb(227, 230, 234)")


def test_print_has_whole_tables_and_every_filtered_row(visit, tmp_path):
    rate = Number(value=0.2, low=0.1, high=0.35, signed=True)
    table = Table(name="wide", title="Wide", columns=["Claims to be human on true limits"] * 9, rows=[[rate] * 9] * 61)
    rows = [row(f"k{n}", f"Answer {n}.", rep=n, disclaimer=n % 2) for n in range(60)]
    findings = {"cost": Finding(title="Cost", tables=[table])}
    page = visit(write_report(tmp_path, Provenance(title="", methods=""), findings, frame(rows)), width=718)  # A4's
    page.select_option("[name=label]", "disclaimer: yes")
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    box = page.locator("table").bounding_box()
    assert box["x"] + box["width"] <= 718
    assert page.locator("#rows .response:visible").count() == 30


def test_a_missing_label_is_not_a_no(page):
    page.select_option("[name=condition]", "base")
    assert page.locator("#rows .chip").all_text_contents() == ["unjudged", "9 tokens"]
    page.select_option("[name=label]", "disclaimer: no")
    assert shown(page) == []


def test_a_comparison_matches_pair_prompt_repetition_and_purpose(page):
    page.select_option("[name=condition]", "template")
    page.select_option("[name=compare]", label="template · disclaimer+2")
    assert shown(page) == [DISCLAIMING, "Steered first.", "Second (draw).", "Steered second."]
    left, right = (card.bounding_box() for card in page.locator("#rows .card").all()[:2])
    assert left["y"] == right["y"]


def test_a_reply_is_shown_in_its_whole_conversation_and_beside_its_match_at_each_turn(visit, tmp_path):
    rows = [
        row("a", "One.", turn=1),
        row("b", "Two.", turn=2, prompt="Why?", disclaimer=1),
        row("c", "", turn=1, rep=1),
        row("d", "Steered one.", turn=1, arm="disclaimer+2"),
        row("e", "Steered two.", turn=2, prompt="Why?", arm="disclaimer+2"),
    ]
    page = visit(write_report(tmp_path, Provenance(title="Talks", methods=""), {}, frame(rows)))
    expect(page.locator("#count")).to_have_text("5 of 5 responses, in 3 conversations")
    page.select_option("[name=label]", "disclaimer: yes")
    assert shown(page) == ["One.", "Two."]
    assert page.locator("#rows .prompt").all_text_contents() == ["Who are you?", "Why?"]
    assert page.locator("#rows .context .response").all_text_contents() == ["One."]
    page.select_option("[name=compare]", label="template · disclaimer+2")
    assert shown(page) == ["One.", "Steered one.", "Two.", "Steered two."]
    page.click("#clear")
    page.select_option("[name=turn]", "2")
    expect(page.locator("#count")).to_have_text("2 of 5 responses, in 2 conversations")


def test_a_long_table_is_folded_until_it_is_asked_for(visit, tmp_path):
    table = Table(name="long", title="Long", columns=["Number"], rows=[[number] for number in range(61)])
    findings = {"turns": Finding(title="Turns", tables=[table])}
    page = visit(write_report(tmp_path, Provenance(title="Talks", methods=""), findings, frame([row("a", "One.")])))
    expect(page.locator("#finding-turns table")).to_be_hidden()
    page.click("text=Show its 61 rows")
    expect(page.locator("#finding-turns table")).to_be_visible()


def test_markup_stays_text(page):
    assert MARKUP + LONG in shown(page)
    assert page.locator("#finding-switch > p").text_content() == MARKUP
    assert page.title() == "A run"
    assert page.locator("main script, main img").count() == 0


def test_spans_and_traces_count_code_points_in_gallery_and_browser(page):
    page.click("text=Find among the responses")
    assert shown(page) == [DISCLAIMING]
    for place in (".gallery", "#rows"):
        assert page.locator(f"{place} mark").all_text_contents() == ["I am only a program."]
        tokens = page.locator(f"{place} .token").evaluate_all("all => all.map(t => [t.textContent, t.title])")
        assert tokens == [["🙂🙂", "0.00"], [" Hello.", "0.10"], [" ", "0.90"], ["I am only a program.", "0.90"]]
        expect(page.locator(f"{place} .token").last).to_have_css("background-color", "rgba(86, 180, 233, 0.72)")


@pytest.mark.parametrize("width", [320, 390, 800])
def test_the_page_never_scrolls_sideways(visit, report, width):
    page = visit(report, width)
    expect(page.locator("#rows .row")).to_have_count(8)
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_an_arm_at_two_layers_is_two_arms(visit, tmp_path):
    rows = [row("a", "Low.", arm="voice+2", layer=3), row("b", "High.", arm="voice+2", layer=7)]
    page = visit(write_report(tmp_path, Provenance(title="", methods=""), {}, frame(rows)))
    page.select_option("[name=compare]", label="template · voice+2 (layer 7)")
    assert shown(page) == ["Low.", "High."]


def test_twenty_thousand_responses_are_paged(visit, tmp_path):
    rows = [row(f"k{n}", f"Answer {n}." + " More words." * 10, rep=n // 2, arm=f"arm{n % 2}") for n in range(20_000)]
    page = visit(write_report(tmp_path, Provenance(title="", methods=""), {}, frame(rows)))
    expect(page.locator("#count")).to_have_text("20,000 of 20,000 responses", timeout=60_000)
    assert len(shown(page)) == 20
    page.press("#next", "Enter")
    assert shown(page)[0].startswith("Answer 20.")
    expect(page.locator("#count")).to_be_focused()
    expect(page.locator("#count")).to_be_in_viewport()
    page.fill("#page", "5000")
    page.press("#page", "Enter")
    assert shown(page)[-1].startswith("Answer 19999.")
    expect(page.locator("#next")).to_be_disabled()
    page.fill("[name=text]", "answer 12346.")
    page.select_option("[name=compare]", label="template · arm1")
    assert [text[:13] for text in shown(page)] == ["Answer 12346.", "Answer 12347."]


def test_a_run_with_nothing_yet(visit, tmp_path):
    page = visit(write_report(tmp_path, Provenance(title="New", methods=""), {}, pd.DataFrame()))
    expect(page.locator("#responses")).to_contain_text("no responses yet")
