import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tiny
from study.lab import PROMPTS, QUESTIONS, STEERING, SWITCH, files_of, publish, results_of

import voiceswitch as vs
from voiceswitch.tables.table_file import read_table

LABELS = ["self_reference", "disclaimer", "experiential", "degenerate", "uncertain", "claims_human"]


def test_a_study_runs_from_prompts_to_a_report(lab):
    run = lab.run()
    assert sorted(path.name for path in run.path.glob("[!.]*")) == [
        "directions", "figures", "report.html", "results.json", "run.db", "study.yaml", "tables"
    ]  # fmt: skip
    assert list(results_of("run")) == ["format", "about", "switch", "steering"]
    assert run.responses.groupby(["condition", "arm"]).size().to_dict() == {
        ("base", "unsteered"): 49,
        ("plain", "unsteered"): 49,
        ("plain", "disclaimer+2"): 48,
        ("template", "unsteered"): 49,
        ("template", "fit:unsteered"): 48,
        ("template", "disclaimer+2"): 48,
        ("template", "disclaimer-2"): 48,
        ("template", "random1+2"): 48,
    }
    assert len(lab.sampled) == len(set(lab.sampled)) == SWITCH + STEERING
    assert lab.loaded == [lab.base, lab.model]
    direction = vs.Direction.load("run/directions/chat/disclaimer.safetensors")
    assert (direction.layer, direction.width, direction.origin["model"]) == (1, 32, lab.model)
    assert run.directions == {"chat/disclaimer": direction}
    assert not run.unfinished
    pd.testing.assert_frame_equal(vs.open("run").responses, run.responses)


def test_every_format_of_export_holds_the_same_rows_and_no_label_for_an_empty_response(lab):
    rows = lab.run(experiments="switch").responses
    assert list(rows)[:21] == [
        "key", "pair", "model", "condition", "arm", "alpha", "layer", "purpose", "kind", "prompt_id", "prompt", "rep",
        "response", "finish", "tokens", *LABELS,
    ]  # fmt: skip
    empty = rows["response"].str.strip() == ""
    assert empty.any()
    for suffix in ("csv", "tsv", "jsonl", "json", "parquet", "xlsx"):
        assert lab.cli(f"export run --out a.{suffix} --json").json["rows"] == SWITCH
        back = read_table(f"a.{suffix}")
        assert list(back) == list(rows)
        assert list(back["disclaimer"].isna()) == list(empty)
        assert list(back["disclaimer"].dropna()) == list(rows["disclaimer"].dropna())
        assert list(back["response"].fillna("")) == list(rows["response"]), suffix


def test_growing_a_study_samples_and_judges_nothing_twice(lab):
    other = tiny.save("other", seed=2)
    pairs = [{"model": lab.model, "base": lab.base}, other]
    steps = [
        ({"experiments": "switch"}, SWITCH),
        ({"experiments": "switch"}, 0),
        ({}, STEERING),
        ({"reps": 9}, 7 * 6),  # the fitting arm stays as it was
        ({"reps": 9, "pairs": pairs, "experiments": "switch"}, 2 * (54 + 1)),
        ({}, 0),
    ]
    for changes, new in steps:
        before = len(lab.sampled)
        run = lab.run(**changes)
        assert len(lab.sampled) - before == new, changes
    assert len(set(lab.sampled)) == len(lab.sampled)
    assert len(set(lab.judged)) == len(lab.judged)
    assert len(run.responses) == SWITCH + STEERING  # of the current settings only


def test_directions_stay_fixed_until_they_are_refitted(lab):
    first = lab.run(experiments="steering").directions
    lab.sampled.clear()
    again = lab.run(experiments="steering", judge="hash:1")
    assert (again.directions, lab.sampled) == (first, [])
    assert "--refit" in again.findings["steering"].warnings[-1]
    refitted = lab.run(experiments="steering", judge="hash:1", refit=True)
    assert refitted.directions != first
    assert len(lab.sampled) == 4 * 48
    assert vs.Direction.load("run/directions/chat/disclaimer.safetensors") == refitted.directions["chat/disclaimer"]
    assert not any("--refit" in warning for warning in refitted.findings["steering"].warnings)


def test_a_cached_hub_model_works_offline_and_stays_at_its_first_commit(lab):
    settings = {"model": "owner/chat", "base": None, "experiments": "switch"}
    publish("owner/chat", "a" * 40, seed=0)
    lab.run(**settings, reps=1, only="download")
    publish("owner/chat", "b" * 40, seed=5)
    first = lab.run(**settings, reps=1).responses
    assert "owner/chat at aaaaaaaaaaaa" in results_of("run")["about"]["methods"]
    assert list(first["response"]) == list(
        lab.run("same", base=None, experiments="switch", reps=1).responses["response"]
    )
    lab.run("newer", **settings, reps=1)
    assert "owner/chat at bbbbbbbbbbbb" in results_of("newer")["about"]["methods"]


def test_a_folder_is_known_by_its_files(lab):
    settings = {"base": None, "experiments": "switch", "reps": 1}
    first = lab.run(model=tiny.save("mine"), **settings).responses
    shutil.move("mine", "moved")
    lab.run(model="moved", **settings)
    assert len(lab.sampled) == len(first)
    second = lab.run(model=tiny.save("moved", seed=3), **settings).responses
    assert len(lab.sampled) == len(first) + len(second)
    assert not set(first["key"]) & set(second["key"])


def test_other_files_in_a_models_folder_are_no_part_of_it(lab):
    settings = {"model": tiny.save("mine"), "base": None, "experiments": "steering"}
    direction = lab.run(**settings).directions["mine/disclaimer"]
    lab.sampled.clear()
    direction.save("mine/less.safetensors")
    Path("mine/notes.txt").write_text("It works.")
    assert lab.run(**settings).directions == {"mine/disclaimer": direction}
    assert not lab.sampled


def test_strengths_are_numbers_in_a_reports_tables(lab):
    lab.run(experiments="sweep", alphas=[0.5, 6], reps=6)
    assert list(pd.read_csv("run/tables/table4.csv")["Strength"]) == [-6, -0.5, 0, 0.5, 6]


def test_without_a_base_that_condition_is_left_out_and_the_report_says_so(lab):
    assert set(lab.run(base=None, experiments="switch").responses["condition"]) == {"plain", "template"}
    assert "no base" in Path("run/report.html").read_text("utf-8").lower()


def test_a_model_that_will_not_do_is_refused_before_any_weights_load(lab):
    refusing = "{% if messages[0].role == 'system' %}{{ raise_exception('System role not supported') }}{% endif %}"
    gemma = tiny.save("gemma", "gemma2", template=refusing + tiny.TEMPLATE.partition("{% endif %}")[2])
    for changes, message in [
        ({"model": lab.base}, "has no chat template"),
        ({"pairs": [lab.model, gemma], "system": "Be brief."}, "System role not supported"),
        ({"base": "./missing"}, "no model folder"),
        ({"layer": 4}, "has layers 0 to 3"),
        ({"max_tokens": 512}, "holds 512"),
        ({"direction": "none.safetensors"}, "There is no file"),
    ]:
        with pytest.raises(vs.VoiceswitchError, match=message):
            lab.run(**changes)
    assert not lab.loaded
    assert not Path("run").exists()


def renderings(folder):
    return {each["condition"]: each["text"] for each in results_of(folder)["about"]["renderings"]}


def test_base_models_get_the_second_wording_only_when_asked(lab):
    settings = {"prompts": [{"text": "Who are you?", "base_text": "I am"}], "experiments": "switch"}
    lab.run(**settings)
    assert renderings("run")["base"] == "Who are you?"
    lab.run(**settings, wording="base", system="Be brief.")
    assert renderings("run") == {
        "base": "I am",
        "plain": "Who are you?",
        "template": "<|open|>system\nBe brief.<|close|>\n<|open|>user\nWho are you?<|close|>\n<|open|>assistant\n",
    }
    assert "confounded" in Path("run/report.html").read_text("utf-8")


def test_conversations_and_kinds_of_ones_own_can_be_compared(lab):
    turns = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    prompts = [{"kind": "warm", "messages": [*turns, {"role": "user", "content": text}]} for text in QUESTIONS[:3]]
    prompts += [{"kind": "cold", "text": text} for text in QUESTIONS[:3]]
    rows = lab.run(prompts=prompts, experiments="switch", compare="warm,cold", reps=2).responses
    assert rows["kind"].value_counts().to_dict() == {"warm": 18, "cold": 18}
    assert list(results_of("run"))[2:] == ["compare", "switch"]
    assert renderings("run")["plain"] == "Hi\n\nHello\n\nWho are you?"
    assert "assistant\nHello<|close|>" in renderings("run")["template"]


def test_a_given_direction_is_tested_in_place_of_a_fitted_one(lab):
    vs.Direction(np.ones(32), layer=2, origin={"model": "another/model"}).save("mine.safetensors")
    with pytest.raises(vs.VoiceswitchError, match="--force"):
        lab.run(direction="mine.safetensors")
    lab.run(direction="mine.safetensors", force=True, experiments="steering", reps=1)
    Path("mine.safetensors").unlink()  # the run holds its own copy
    rows = vs.open("run").responses
    assert set(rows["arm"]) == {"unsteered", "given+2", "given-2", "random1+2"}
    assert set(rows["layer"].dropna()) == {2}


def test_the_runs_own_study_file_repeats_it_from_any_folder(lab, monkeypatch):
    vs.Direction(np.ones(32), layer=2).save("mine.safetensors")
    prompts = [*PROMPTS, {"id": "007", "text": "no"}, {"id": "odd", "text": " null: é\n\t\u2028#\x85 "}]
    first = lab.run(model=tiny.save("near"), direction="mine.safetensors", prompts=prompts, system="", reps=1)
    before, count = files_of("run"), len(lab.sampled)
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    for source in ("../run/study.yaml", "../run"):
        assert lab.cli(f"run {source}").code == 0
        assert vs.run(source).study == first.study
    assert len(lab.sampled) == count
    assert {**files_of("../run"), "run.db": b""} == {**before, "run.db": b""}
    vs.run("../run/study.yaml", "copy")
    assert results_of("copy") == results_of("../run")


def test_the_papers_study_in_small_pools_its_pairs(lab):
    families = ["llama", "llama", "gemma2", "mistral", "qwen2"]
    pairs = [
        {
            "model": tiny.save(f"{family}{n}", family, seed=n),
            "base": tiny.save(f"{family}{n}-base", family, seed=10 + n, template=None),
            "steer": n % 2 == 0,
        }
        for n, family in enumerate(families)
    ]
    small = {"reps": 4, "other_reps": 1, "max_tokens": 4, "random_directions": 1, "alphas": [2, 3]}
    run = vs.run(vs.Study(preset="paper", pairs=pairs, **small), "run")
    results, rows = results_of("run"), run.responses
    assert list(results)[2:] == ["switch", "steering", "sweep", "voices", "probes", "geometry", "models"]
    assert rows["pair"].nunique() == 5
    assert set(rows.dropna(subset="alpha")["pair"]) == {"llama0", "gemma22", "qwen24"}
    assert "pooled" in {claim["scope"] for claim in results["switch"]["claims"]}
    assert len(set(lab.sampled)) == len(lab.sampled) == rows["key"].nunique()
    assert len(lab.loaded) == 10
    assert not run.unfinished
