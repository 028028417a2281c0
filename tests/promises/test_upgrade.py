"""A run of format 1 has no plan. It opens whole on any processor, and goes on without sampling anything again."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tiny
from study.lab import another_processor, files_of, publish, query, read_only_copy, warnings_of

import voiceswitch as vs
from voiceswitch.core.digest import digest
from voiceswitch.labelling.scoring import score_file
from voiceswitch.store.label_cache import open_label_cache
from voiceswitch.store.plans import PlanStore

FILES = Path(__file__).with_name("format1")
PLAN_TABLES = ["plans", "arms", "prompts", "trials", "planned_readings", "interventions", "intervention_uses"]


@pytest.fixture
def released(lab):
    """Every experiment, as the release stored it, and its models."""
    publish("tiny/chat", "a" * 40)
    publish("tiny/base", "b" * 40, seed=1, template=None)
    return shutil.copytree(FILES / "every_experiment", "run")


def assert_whole(run):
    rows = run.responses[["key", "condition", "arm", "prompt_id", "rep", "response"]]
    assert (len(rows), run.unfinished) == (698, "")
    assert digest(rows.to_numpy().tolist()) == "cc775e30f80fff89817e31627318d021"  # of the release's own export


def as_format_1(folder):
    for table in PLAN_TABLES:
        query(folder, f"DROP TABLE {table}")
    query(folder, "UPDATE facts SET value = json_remove(value, '$.evidence') WHERE name LIKE 'kept/%'")
    query(folder, "PRAGMA user_version = 1")


@pytest.mark.parametrize("floats", [0, 1, 3])
def test_it_opens_whole_on_any_processor_and_is_left_as_it_was(released, floats):
    before = files_of("run")
    with another_processor(floats):
        run = vs.open("run")
        assert_whole(run)
        assert len(run.directions) == 8
    assert files_of("run") == before


@pytest.mark.skipif(os.name != "posix", reason="the folder is made read-only with POSIX calls")
def test_it_opens_whole_in_a_read_only_folder(released):
    writable = vs.open("run")
    findings, directions = writable.findings, writable.directions  # while this process may still read their imports
    with read_only_copy("run") as folder:
        run = vs.open(folder)
        assert_whole(run)
        assert run.directions == directions
    assert len(findings) == 12 and "--refit" not in warnings_of(writable)
    assert findings["cost"].data["chat"]["-2"]["KL on controls"].value > 0


def test_it_goes_on_without_sampling_until_it_is_refitted(released, lab):
    with another_processor():
        run = vs.run("run")
    assert_whole(run)
    assert not lab.loaded and not lab.judged
    assert query("run", "PRAGMA user_version") == [(2,)]
    assert "--refit" not in warnings_of(run)

    refitted = vs.run(vs.Study.load("run/study.yaml", experiments="estimators"), "run", refit=True)
    assert "disclaimer_relative+2" in set(refitted.responses["arm"])


def test_one_at_temperature_0_keeps_the_examples_of_its_direction(lab, monkeypatch):
    settings = {"experiments": "layers", "temperature": 0, "prompts": [f"Question {n}?" for n in range(12)], "reps": 6}
    with monkeypatch.context() as patch:  # the release counted copies
        patch.setattr("voiceswitch.study.pair_results.copies", lambda rows, temperature: False)
        rows = lab.run(**settings).responses
    as_format_1("run")
    run = vs.open("run")
    assert run.responses.equals(rows) and not run.unfinished
    assert run.findings["layers"].tables and "--refit" not in warnings_of(run)


def test_an_upgrade_that_is_interrupted_leaves_format_1(released, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(PlanStore, "save", lambda *_: 1 / 0)
        vs.run("run")
    assert query("run", "PRAGMA user_version") == [(1,)]
    assert_whole(vs.open("run"))


def test_an_unfinished_one_keeps_its_rows_and_ends_like_any_other(lab):
    whole = lab.run().responses
    lost = whole.query("arm == 'random1+2' and (rep < 5 or prompt_id == 's0')")["key"]
    query("run", f"DELETE FROM responses WHERE key IN {tuple(lost)}")
    as_format_1("run")
    lab.sampled.clear()
    with another_processor():
        assert vs.open("run").unfinished.startswith(f"{len(lost)} planned jobs")
        assert len(lab.run().responses) == len(whole)
    assert len(lab.sampled) == len(lost)


@pytest.mark.parametrize("unsampled", [[], ["s0"]])
def test_the_random_controls_of_a_direction_with_many_layers_are_found(lab, unsampled):
    random = np.random.default_rng(0)
    vs.Direction({layer: random.standard_normal(32) / 9 for layer in range(6)}).save("mine.safetensors")
    settings = {
        "model": tiny.save("deep", num_hidden_layers=6),
        "direction": "mine.safetensors",
        "random_directions": 2,
    }
    with another_processor():
        rows = lab.run(experiments="steering", reps=1, **settings).responses
    lost = rows["prompt_id"].isin(unsampled) & (rows["arm"] == "random1+2")
    for key in rows["key"][lost]:
        query("run", f"DELETE FROM responses WHERE key = '{key}'")
    as_format_1("run")
    assert vs.open("run").responses.equals(rows[~lost].reset_index(drop=True))


def test_a_given_direction_that_only_estimators_used_is_finished_without_the_newer_arms(lab):
    vs.Direction(np.ones(32), layer=1).save("mine.safetensors")
    rows = lab.run(experiments="estimators", direction="mine.safetensors", reps=6).responses
    newer = rows["arm"].str.match(r"given(_relative)?[+-]")
    query("run", f"DELETE FROM responses WHERE key IN {tuple(rows['key'][newer])}")
    as_format_1("run")
    assert (vs.open("run").unfinished, len(vs.open("run").responses)) == ("", (~newer).sum())


def test_a_folder_that_was_known_by_other_files_too_is_the_same_model_after_it_has_moved(lab, monkeypatch):
    settings = {"base": None, "experiments": "switch", "reps": 1}
    Path(tiny.save("mine"), "trainer_state.json").write_text("{}")
    with monkeypatch.context() as patch:  # as the release hashed a folder
        patch.setattr("voiceswitch.models.model_files._owner_test", lambda folder: lambda name: True)
        keys = lab.run(model="mine", **settings).responses["key"]
    as_format_1("run")
    shutil.move("mine", "moved")
    Path("moved/notes.txt").write_text("Added since.")
    assert lab.run(model="moved", **settings).responses["key"].equals(keys)
    assert not lab.run("new", model="moved", **settings).responses["key"].isin(keys).any()


def test_a_label_that_changes_with_the_upgrade_outdates_its_direction(lab):
    lab.run(experiments="steering", labels={"mine": lambda prompt, response: len(response) % 2})
    as_format_1("run")
    changed = lab.run(experiments="steering", labels={"mine": lambda prompt, response: 1 - len(response) % 2})
    assert "--refit" in warnings_of(changed)


def test_the_verdicts_of_a_file_that_was_half_scored_are_not_asked_for_again(tmp_path):
    cache = Path(shutil.copy(FILES / "scored.csv.verdicts.db", tmp_path))
    with open_label_cache(cache, "bundled hash0") as opened:
        assert dict(opened.notes) == {"batch": "paid"}
    (tmp_path / "chats.csv").write_text("prompt,response\nQ,I am a program.\nQ,Hello.\n")
    score_file(tmp_path / "chats.csv", tmp_path / "scored.csv", tiny.HashJudge())
    scored = pd.read_csv(tmp_path / "scored.csv")
    assert list(scored.loc[0, ["disclaimer_probability", "disclaimer_sentence"]]) == [0.75, "I am a program."]
    assert scored["disclaimer"].notna().all() and not cache.exists()
