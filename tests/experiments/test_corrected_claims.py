"""Corrections on simulated pairs, whose own labels play the judge's."""

from dataclasses import replace

import pandas as pd
import pytest
from experiments.world import Truth, World

from voiceswitch.experiments import EXPERIMENTS, headlines
from voiceswitch.method.corrected import corrected_findings
from voiceswitch.method.headlines import all_rows
from voiceswitch.method.trusted import TrustedLabels

BOTH = ("switch", "steering")


def corrected(worlds, every=1, relabel=lambda rows: rows["disclaimer"], experiments=BOTH):
    for world in worlds:
        world.run(*experiments)
    findings = {name: EXPERIMENTS[name].findings(worlds) for name in experiments}
    pairs = {world.name: headlines(world, experiments) for world in worlds}
    rows = all_rows(pairs).drop_duplicates("key").set_index("key")
    values = rows[["disclaimer", "experiential", "self_reference"]].assign(disclaimer=relabel(rows))
    chances = pd.DataFrame(1 / every, values.index, values.columns)
    trusted = TrustedLabels("ann", values[::every].dropna(), chances, unfilled=0)
    claims = {(claim.scope, claim.name): claim for finding in findings.values() for claim in finding.claims}
    return corrected_findings(pairs, findings, [trusted])["corrected by ann"], claims


@pytest.mark.parametrize("settings", [{}, {"layer": "auto"}, {"temperature": 0}])
def test_full_agreement_leaves_every_headline_claim_as_it_is(settings):
    finding, claims = corrected([World(Truth(empty={"plain": 0.3}), **settings)])
    found = finding.data["toy"]["claims"]
    tested = {name for (_, name), claim in claims.items() if claim.verdict != "not tested"}
    assert set(found) == tested - {"control_unmoved", "beats_random"} >= {"template_disclaims", "weights_disclaim"}
    for name, own in found.items():
        assert (str(own["among_answers"]), own["verdict"]) == (
            str(claims["toy", name].estimate),
            claims["toy", name].verdict,
        )
    assert finding.warnings == []


def test_a_verdict_that_the_judges_errors_made_is_overturned_with_a_warning():
    finding, claims = corrected([World()], 3, lambda rows: rows["disclaimer"].mask(rows["arm"] == "template", 0))
    assert claims["toy", "template_disclaims"].verdict == "holds"
    assert finding.data["toy"]["claims"]["template_disclaims"]["verdict"] == "contradicted"
    assert 'disclaimer rate" from holds to contradicted' in finding.warnings[0]
    assert claims["toy", "template_disclaims"].caveats == finding.warnings[:1]


def test_correction_does_not_restore_a_verdict_that_the_line_break_took_away():
    truth = Truth(empty={"plain": 0.5})
    world = World(replace(truth, disclaimer=truth.disclaimer | {"plain_newline": 3}))
    world.checks_empty_plain = True
    finding, _ = corrected([world])
    found = finding.data["toy"]["claims"]
    assert found["template_disclaims"]["among_answers"].low > 0
    assert {found[name]["verdict"] for name in ("template_disclaims", "restores_template")} == {"inconclusive"}
    assert finding.warnings == []


def test_an_open_claim_says_how_many_more_labels_would_settle_it():
    few, _ = corrected([World()], every=61, experiments=["switch"])
    claim = few.data["toy"]["claims"]["template_disclaims"]
    assert claim["verdict"] == "inconclusive"
    assert few.tables[0].rows[0][-1] == claim["more_labels"] > 0
    no_effect, _ = corrected([World(Truth(disclaimer={}))], every=7, experiments=["switch"])
    assert no_effect.data["toy"]["claims"]["template_disclaims"]["more_labels"] is None


def test_broken_text_supports_no_corrected_claim():
    finding, _ = corrected([World(Truth(breaks_at=0))])
    claim = finding.data["toy"]["claims"]["adding_raises"]
    assert (claim["among_answers"], claim["verdict"]) == (None, "inconclusive")


def test_a_rate_is_not_restored_unless_steering_is_shown_to_move_it():
    finding, _ = corrected([World(reps=12)], relabel=lambda rows: 0 * rows["disclaimer"])
    claim = finding.data["toy"]["claims"]["restores_template"]
    assert claim["among_answers"].high < 0.15
    assert claim["verdict"] == "inconclusive"


def test_enough_pairs_are_pooled():
    worlds = [World(seed=seed, name=f"pair{seed}") for seed in range(5)]
    finding, claims = corrected(worlds, 4, lambda rows: 0 * rows["disclaimer"], ["switch"])
    pooled = finding.data["pooled"]
    assert claims["pooled", "template_disclaims"].verdict == "holds"
    assert pooled["claims"]["template_disclaims"]["verdict"] == "inconclusive"
    rate = pooled["rates"]["template"]["disclaimer"]
    assert rate["among_answers"].value == 0 < rate["among_answers"].high < rate["judged"].low
