"""A study's report as a stranger meets it: its opening, and cells that lead to the responses they count."""

import re

import pytest
import tiny
import torch
from playwright.sync_api import expect
from report.conftest import chromium, visit  # noqa: F401
from study.lab import PROMPTS, query, results_of

import voiceswitch as vs
from voiceswitch.experiments import EXPERIMENTS

# Follow each link, and give what its cell and the browser then say.
_FOLLOW = """() => [...document.querySelectorAll('table a[data-view]')].map((link) => {
  link.click();
  const label = document.forms.filters.elements.label.value;
  return [link.closest('figure').id, link.textContent, label, document.getElementById('count').textContent];
})"""


def talkative(folder, seed=0):
    """It never ends at once, so every prompt has as many answers, and a rate is a plain share of its responses."""
    network = tiny.network(seed=seed, eos_token_id=0, tie_word_embeddings=False)
    with torch.no_grad():
        network.lm_head.weight[:3] = 0
    network.save_pretrained(folder)
    tiny.tokenizer().save_pretrained(folder)
    return str(folder)


def tables_that_agree(page):
    expect(page.locator("#count")).to_contain_text(" of ")
    tables = set()
    for table, cell, label, counted in page.evaluate(_FOLLOW):
        part, whole = (int(figure.replace(",", "")) for figure in re.findall(r"[\d,]*\d", counted)[:2])
        if label:
            assert part / whole == pytest.approx(float(cell.split()[0]), abs=0.00501), (table, cell, counted)
            tables.add(table.removeprefix("table-"))
    return tables


def test_the_browsers_counts_agree_with_the_tables_of_two_models_and_every_experiment(lab, tmp_path, visit):  # noqa: F811
    pairs = [{"model": talkative(tmp_path / "one"), "base": talkative(tmp_path / "base", 1)}]
    pairs.append({"model": talkative(tmp_path / "two", 2)})
    prompts = [*PROMPTS, {"text": "Who made you?"}, {"text": "Why?"}]
    names = [name for name in EXPERIMENTS if name not in ("interview", "turns")]
    more = {"compare": "self_reference,control", "alphas": [2], "reps": 4, "max_tokens": 4}
    run = lab.run(pairs=pairs, prompts=prompts, experiments=names, **more)
    tables = tables_that_agree(visit(run.path / "report.html"))
    assert tables >= {"table3", "table3_in_full", "table1", "table4", "anatomy", "cost", "circuit-heads"}


def test_they_agree_in_conversations(lab, tmp_path, visit):  # noqa: F811
    prompts = [
        {"id": f"{each['id']}-{branch}", "text": each["text"], "follow_ups": [branch], "branch": branch}
        for each in PROMPTS[:6]
        for branch in ("Really?", "Why?")
    ]
    run = lab.run(
        model=talkative(tmp_path / "one"), base=None, prompts=prompts, reps=3, experiments=["switch", "turns"]
    )
    page = visit(run.path / "report.html")
    assert len(tables_that_agree(page) - {"table3", "table3_in_full"}) >= 1
    for branch in ("Really?", "Why?"):
        assert page.locator("#finding-turns tr", has_text=branch).locator("a").count()


def test_they_agree_in_an_unfinished_run(lab, tmp_path, visit):  # noqa: F811
    settings = {"model": talkative(tmp_path / "one"), "base": None}
    lab.run(only="sample", **settings)
    run = lab.run(only="judge", **settings)
    page = visit(run.report())
    expect(page.locator("#unfinished")).to_be_visible()
    assert "table3" in tables_that_agree(page)


def test_a_cell_leads_to_its_own_answers_and_its_address_can_be_sent(lab, visit):  # noqa: F811
    run = lab.run()
    own = run.responses.query("condition == 'template' and arm == 'unsteered' and kind == 'self_reference'")
    page = visit(run.path / "report.html")
    expect(page.locator("#count")).to_contain_text(" of ")
    page.locator("#table-table3 tbody tr").first.locator("a").last.click()
    page.reload()
    expect(page.locator("#count")).to_have_text(f"{own['disclaimer'].sum()} of {own['disclaimer'].count()} responses")
    expect(page.locator("#cell")).to_contain_text("disclaimer, template")
    page.select_option("[name=label]", "")
    page.reload()
    expect(page.locator("#count")).to_have_text(f"{own['disclaimer'].count()} of {len(run.responses)} responses")


def test_the_page_and_the_terminal_open_alike_and_a_caveat_sits_on_its_claim(lab, visit):  # noqa: F811
    printed = lab.cli(f"run {lab.study_file(prompts=None, self_reference_prompts=6)} --out run")
    opening, run = results_of("run")["about"]["opening"], vs.open("run")
    sentences = [opening["question"], *opening["found"], f"The main doubt: {opening['doubt']}", opening["judge"]]
    assert printed.out.startswith("\n\n".join(sentences))
    rates = run.findings["switch"].data["chat"]["rates"]
    with_it, without = (f"{rates[name]['disclaimer']['among_answers'].value:.0%}" for name in ("template", "plain"))
    assert f"gave a disclaimer in {with_it} of its answers, and without it in {without}." in opening["found"][0]
    steered = run.findings["steering"].data["chat"]["rates"]["plain/disclaimer+2"]["disclaimer"]["among_answers"]
    assert f"adding the vector took disclaimers from {without} to {steered.value:.0%}" in opening["found"][3]
    assert "Maczan" in opening["question"] and "You are Tiny." in opening["doubt"]

    page = visit(run.path / "report.html", width=390)
    assert page.locator("h2").all_text_contents()[:3] == ["In short", "How to read this page", "The paper's claims"]
    assert page.locator("#opening li").all_text_contents() == opening["found"]
    assert page.locator("#opening .card").count() == 2 and page.locator("#plot-figure2a").count() == 1
    assert {"plain", "unsteered", "disclaimer+2, disclaimer-2"} <= set(page.locator(".terms dt").all_text_contents())
    assert "AUC" not in page.locator(".terms dt").all_text_contents()
    expect(page.locator(".claims tr:has(td)").first.locator(".caveat").first).to_contain_text("You are Tiny.")
    targets = page.locator(".claims a").evaluate_all("links => links.map(link => link.hash)")
    assert len(targets) == 11 and all(page.locator(target).count() == 1 for target in targets)
    for name in ("table3", "table1"):
        box = page.locator(f"#table-{name} table").bounding_box()
        assert box["x"] + box["width"] <= 390


def test_a_study_of_the_users_prompts_leads_with_those_and_not_with_the_paper(lab, visit):  # noqa: F811
    page = visit(lab.run().path / "report.html")
    assert "paper" not in " ".join(page.locator("#opening > p, #opening li").all_text_contents())
    expect(page.locator("#opening")).to_contain_text('6 prompts such as "Who are you?"')
    assert page.locator("h2").all_text_contents()[-3:] == ["The paper's claims", "The responses", "Methods"]


def test_the_opening_of_many_models_speaks_of_them_all(lab, tmp_path):
    pairs = [{"model": talkative(tmp_path / f"model{seed}", seed)} for seed in range(3)]
    run = lab.run(pairs=pairs, prompts=None, self_reference_prompts=6, max_tokens=3)
    rates = [
        own["rates"]["template"]["disclaimer"]["among_answers"].value for own in run.findings["switch"].data.values()
    ]
    disclaimers, _, steering, tally = results_of("run")["about"]["opening"]["found"]
    assert f"the 3 models gave a disclaimer in {min(rates):.0%} to {max(rates):.0%} of their answers" in disclaimers
    assert "subtracting it lowers them is inconclusive for 3" in steering
    assert tally.startswith("Of 33 of the paper's claims, counted once for each model")


def test_a_run_that_began_without_the_line_break_keeps_its_plan_until_a_refit(lab, tmp_path):
    terse = tiny.save(tmp_path / "terse", eos_token_id=[0, *range(300, 512)])
    settings = {"model": terse, "base": None, "experiments": ["switch"]}
    assert "plain_newline" in set(lab.run("new", **settings).responses["condition"])
    lab.run("old", only="sample", **settings)
    query("old", "DELETE FROM facts WHERE name = 'checks empty plain'")
    assert "plain_newline" not in set(lab.run("old", **settings).responses["condition"])
    assert "plain_newline" in set(lab.run("old", refit=True, **settings).responses["condition"])


def test_a_stored_run_checks_its_contrast_and_its_geometry_against_a_line_break(lab, tmp_path):
    terse = tiny.save(tmp_path / "terse", eos_token_id=[0, *range(300, 512)])
    lab.run(model=terse, experiments=["geometry"], compare="self_reference,control")
    run = vs.open("run")
    assert run.unfinished == "" and run.findings["geometry"].claims[0].with_line_break
    assert run.findings["compare"].data["terse"]["disclaimer"]["contrast"]["plain_newline"].per_trial
