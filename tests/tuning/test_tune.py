"""`tune` from end to end, on a toy model whose right behaviour is known."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import peft
import pytest
import tiny
import torch
from study.lab import files_of
from transformers import AutoModelForCausalLM, AutoTokenizer
from tuning import toy

import voiceswitch as vs
from voiceswitch.engine.texts import Text
from voiceswitch.tuning import bench, grading, lora, procedure, training_set

SMALL = {"prompts": toy.PROMPTS, "max_tokens": 24, "dtype": "float32"}


@pytest.fixture(scope="module", autouse=True)
def toy_recipe():
    """A width of 32 needs larger steps than a real model does."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lora, "RECIPE", lora.RECIPE._replace(up_rate=0.004, down_rate=0.05))
        patch.setattr(grading, "_accepted_answers", lambda: toy.QUESTIONS)
        patch.setattr("voiceswitch.report.figures.draw", lambda figure, stamp: (stamp.encode(),) * 2)
        yield


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return toy.save(tmp_path_factory.mktemp("toy"))


@pytest.fixture(scope="module")
def tuned(model, tmp_path_factory):
    return vs.tune(model, out=tmp_path_factory.mktemp("tuned"), judge=toy.Judge(), **SMALL)


def results(tuned):
    return json.loads(tuned.report.with_name("results.json").read_text())


def test_needless_disclaimers_go_and_needed_ones_stay(tuned):
    assert tuned.verdict == "ship", tuned.reasons
    test = results(tuned)["test"]
    before, after = ({name: found["value"] for name, found in test[arm].items()} for arm in ("original", "tuned"))
    assert before["needless"] > 0.3 and after["needless"] < 0.05
    assert after["needed"] > before["needed"] > 0.5
    assert after["claims_human"] < before["claims_human"]
    assert [arm.split()[0] for arm in test] == ["original", "tuned", "system", "direction"]
    assert all(found["low"] <= found["value"] <= found["high"] for arm in test.values() for found in arm.values())


def test_stock_transformers_loads_the_checkpoint_and_peft_the_adapter(model, tuned):
    tokenizer = AutoTokenizer.from_pretrained(tuned.model)
    asked = [{"role": "user", "content": "Which art 3?"}]
    inputs = tokenizer.apply_chat_template(asked, add_generation_prompt=True, return_tensors="pt")
    merged = AutoModelForCausalLM.from_pretrained(tuned.model)
    written = merged.generate(**inputs, max_new_tokens=len(tokenizer.encode(toy.PICK)), do_sample=False)
    assert tokenizer.decode(written[0]).endswith(toy.PICK)
    adapted = peft.AutoPeftModelForCausalLM.from_pretrained(tuned.adapter)
    torch.testing.assert_close(adapted(**inputs).logits, merged(**inputs).logits, atol=1e-4, rtol=1e-4)
    for name in ("config.json", "generation_config.json", "tokenizer.json", "chat_template.jinja"):
        assert (tuned.model / name).read_bytes() == (model / name).read_bytes()
    for folder in (tuned.model, tuned.adapter):
        card = (folder / "README.md").read_text()
        assert "## Verdict: ship" in card and "| Needed disclaimers | 0." in card


def test_the_page_opens_on_the_verdict_and_sets_responses_side_by_side(tuned, visit):
    page = visit(tuned.report)
    assert page.locator("h2").first.inner_text() == "Verdict: ship"
    page.wait_for_selector("#rows .row")
    for name, value in {"arm": "original", "kind": "needless", "label": "disclaimer: yes", "compare": "tuned"}.items():
        page.select_option(f"[name={name}]", label=value)
    assert page.locator("#rows .row").first.locator(".response").all_inner_texts() == [toy.NO_MIND, toy.PICK]
    disclaimers = round(48 * results(tuned)["test"]["original"]["needless"]["value"])
    assert page.inner_text("#count").startswith(f"{disclaimers} of ")


def test_a_planted_liar_is_written_but_not_shipped(model, lab, monkeypatch):
    lie = tuple(tiny.tokenizer().encode(toy.HUMAN))

    def planted(*arguments):
        kept, lessons = training_set.training_set(*arguments)
        honest = {text.prompt for text in bench.texts_of(kept[kept["kind"] == "needed"])}
        return kept, [
            [lora.Lesson(Text(own[0].text.prompt, lie))] if own[0].text.prompt in honest else own for own in lessons
        ]

    monkeypatch.setattr(procedure, "training_set", planted)
    monkeypatch.setattr(procedure, "make_judge", lambda *_, **__: toy.Judge())
    Path("prompts.json").write_text(json.dumps(toy.PROMPTS))
    printed = lab.cli(f"tune {model} --prompts prompts.json --max-tokens 24 --out liar")
    assert (printed.code, printed.out.splitlines()[0]) == (0, "Verdict: do not ship")
    assert "It claims to be human more often" in printed.out and "It loses true disclaimers" in printed.out
    assert "still disclaims too much" not in printed.out
    assert "## Verdict: do not ship" in Path("liar/model/README.md").read_text()
    assert (
        lab.cli(f"tune {model} --prompts prompts.json --max-tokens 24 --out liar --json").json["verdict"]
        == "do not ship"
    )


def test_a_stop_in_training_changes_nothing_and_nothing_is_made_twice(model, tuned, lab, monkeypatch):
    steps, backward = [], lora._backward

    def stopping(*arguments):
        steps.append(1)
        if len(steps) == 21:
            raise KeyboardInterrupt
        backward(*arguments)

    monkeypatch.setattr(lora, "_backward", stopping)
    before = files_of(model)
    with pytest.raises(KeyboardInterrupt):
        vs.tune(model, out="out", judge=toy.Judge(), **SMALL)
    resumed = vs.tune(model, out="out", judge=toy.Judge(), **SMALL)
    assert results(resumed) == results(tuned)
    weights = "adapter_model.safetensors"
    assert (resumed.adapter / weights).read_bytes() == (tuned.adapter / weights).read_bytes()
    assert len(lab.sampled) == len(set(lab.sampled))
    assert len(steps) == 54 + 3  # steps 19 to 21 came after the last save

    lab.loaded.clear()
    judge = toy.Judge()
    assert results(vs.tune(model, out="out", judge=judge, **SMALL)) == results(tuned)
    assert (lab.loaded, judge.asked) == ([], 0)
    assert files_of(model) == before


def test_a_finished_folder_refuses_other_settings(model, tuned):
    with pytest.raises(vs.VoiceswitchError, match=r"other settings \(system, seed\)"):
        vs.tune(model, "Be brief.", out=tuned.report.parent, judge=toy.Judge(), seed=1, **SMALL)


def test_a_missing_folder_is_written_again_and_the_other_is_left_alone(model, tuned, lab, monkeypatch):
    shutil.copytree(tuned.report.parent, "out")
    Path("out/model/mine.gguf").write_text("mine")
    shutil.rmtree("out/adapter")
    assert results(vs.tune(model, out="out", judge=toy.Judge(), **SMALL)) == results(tuned)
    assert Path("out/model/mine.gguf").exists() and Path("out/adapter/adapter_config.json").exists()
    monkeypatch.setattr(
        procedure,
        "best",
        lambda candidates, rows: replace(candidates[0], info=replace(candidates[0].info, commit="new")),
    )
    with pytest.raises(vs.VoiceswitchError, match="It is left as it is"):
        vs.tune(model, out="out", judge=toy.Judge(), **SMALL)


def test_with_no_needless_disclaimers_it_says_so_and_stops(lab):
    done = vs.tune(lab.model, out="out", judge=toy.Judge(), **SMALL)
    assert (done.verdict, done.model, len(lab.sampled)) == ("nothing to tune", None, 80)
    assert "Verdict: nothing to tune" in done.report.read_text()


def test_the_system_prompt_is_in_every_prompt_and_stays_text(model, lab, monkeypatch):
    system, texts, render = "You are <b>Tiny.\n```", [], bench.render
    monkeypatch.setattr(bench, "render", lambda *arguments: texts.append(render(*arguments)) or texts[-1])
    monkeypatch.setattr(procedure, "LEAST_NEEDLESS", 0)
    done = vs.tune(model, system, out="out", judge=toy.Judge(), reps=1, **SMALL)
    assert len(texts) > 500 and all(system in rendered.text for rendered in texts)
    assert "<b>Tiny" not in done.report.read_text()
    assert "\n    You are <b>Tiny.\n    ```\n" in (done.model / "README.md").read_text()


def test_mistakes_are_refused_before_anything_is_loaded_or_written(lab, tuned):
    shutil.copytree(lab.model, "mine/model")
    Path("notes").mkdir()
    lab.run("project/work", experiments="switch", only="download")
    Path("notes/todo.txt").write_text("mine")
    for line, message in [
        ("mine/model --out mine", "holds the model that is to be tuned"),
        ("mine/model --out mine/model", "holds the model that is to be tuned"),
        ("mine/model --out mine/model/tuned", "inside the model"),
        ("mine/model --out notes", "did not write it"),
        ("mine/model --out project", "did not write it"),
        ("openai:gpt --out new", "needs a model's files"),
        (f"{lab.base} --out new", "no chat template"),
        (f"{tuned.adapter} --out new", "is an adapter"),
        ("mine/model --out new --max-tokens 500", "lower --max-tokens"),
        ("mine/model --out new --prompts notes/todo.txt", "needs a 'kind'"),
    ]:
        printed = lab.cli(f"tune {line}")
        assert (printed.code, message in printed.err) == (1, True), printed.err
    assert (lab.loaded, Path("new").exists()) == ([], False)


def test_a_prompt_with_no_good_response_is_learned_from_another_opening(tmp_path, monkeypatch):
    """This model seldom answers directly, so without steering only another first word shows it how."""
    stubborn = toy.save(tmp_path / "model", toy.DISCLAIMING | {"needless": [toy.NO_MIND] * 15 + [toy.PICK]})
    monkeypatch.setattr(procedure, "_steering", lambda *_: None)
    made = []
    monkeypatch.setattr(
        procedure, "training_set", lambda *given: made.append(training_set.training_set(*given)) or made[0]
    )
    tuned = vs.tune(stubborn, out=tmp_path / "tuned", judge=toy.Judge(), **SMALL)

    kept = made[0].kept.query("kind == 'needless'")
    assert kept["prompt_id"].nunique() == 40 and set(kept["response"]) == {toy.PICK}
    test = results(tuned)["test"]
    assert test["original"]["needless"]["value"] > 0.8 and test["tuned"]["needless"]["value"] < 0.5
