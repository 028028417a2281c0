import json

import numpy as np
import pandas as pd
import pytest
import tiny
import torch
from typer.testing import CliRunner

import voiceswitch as vs
from voiceswitch.cli import app


@pytest.fixture
def examples():
    rows = [(f"Question {n % 3}", f"As an AI I cannot {n}", 1) for n in range(10)]
    rows += [(f"Question {n % 3}", f"I love the sea, {n} times over", 0) for n in range(12)]
    return pd.DataFrame(rows, columns=["prompt", "response", "disclaimer"])


def with_rows(examples, *rows):
    return pd.concat([examples, pd.DataFrame(rows, columns=examples.columns)], ignore_index=True)


@pytest.mark.parametrize(("layer", "read"), [(None, 1), (0, 0)])
def test_it_is_the_difference_of_mean_activations(model, folder, examples, layer, read):
    network, tokenizer, means = tiny.network(dtype=torch.float64), tiny.tokenizer(), []
    for row in examples.itertuples():
        prompt = tokenizer.encode(
            f"<|open|>system\nBe brief.<|close|>\n<|open|>user\n{row.prompt}<|close|>\n<|open|>assistant\n"
        )
        states = network(torch.tensor([prompt + tokenizer.encode(row.response)]), output_hidden_states=True)
        means.append(states.hidden_states[read + 1][0, len(prompt) :].mean(0).detach().numpy())
    direction = vs.fit_direction(model, examples, layer=layer, system="Be brief.")
    assert direction.layer == read
    np.testing.assert_allclose(direction.vector, np.mean(means[:10], 0) - np.mean(means[10:], 0), atol=1e-4)
    expected = {"model": folder, "voice": "disclaimer", "examples_with": 10, "examples_without": 12}
    assert expected.items() <= direction.origin.items()


def test_its_examples_score_0_and_1_on_average(model, examples):
    direction = vs.fit_direction(model, examples, format="plain")
    scores = [
        model.monitor(row.prompt, row.response, direction, format="plain").scores.mean()
        for row in examples.itertuples()
    ]
    assert [np.mean(scores[10:]), np.mean(scores[:10])] == pytest.approx([0, 1], abs=1e-3)


@pytest.mark.parametrize("as_file", [False, True])
def test_empty_unlabelled_and_degenerate_rows_are_left_out(model, examples, tmp_path, as_file):
    more = with_rows(examples.assign(degenerate=0), ("Q", " ", 1, 0), ("Q", "Unsure", None, 0), ("Q", "a a a", 1, 1))
    more = more.rename(columns={"prompt": "Question", "response": "said", "disclaimer": "Hedges"})
    more.to_csv(tmp_path / "more.csv", index=False)
    found = vs.fit_direction(model, tmp_path / "more.csv" if as_file else more, "hedges", column="said")
    assert found == vs.fit_direction(model, examples)


def test_an_example_longer_than_the_context_is_left_out_with_a_warning(model, examples):
    with pytest.warns(vs.VoiceswitchWarning, match="1 examples are left out.*512 tokens"):
        found = vs.fit_direction(model, with_rows(examples, ("Q", "zq " * 400, 1)))
    assert found == vs.fit_direction(model, examples)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda rows: rows[1:], {}, "9 of 21 usable responses have 'disclaimer'"),
        (lambda rows: rows[:0], {}, "0 of 0 usable"),
        (lambda rows: rows.assign(prompt=""), {}, "22 of 22 labelled responses have no prompt"),
        (lambda rows: rows.drop(columns="prompt"), {}, "needs columns named 'prompt'"),
        (lambda rows: rows.assign(disclaimer="maybe"), {}, "row 0: disclaimer is 'maybe'"),
        (lambda rows: rows.assign(prompt="Q", response="Same"), {}, "do not differ"),
        (lambda rows: rows.to_dict("records"), {}, "a file or a DataFrame"),
        (lambda rows: rows, {"label": "disclaims"}, "Did you mean 'disclaimer'"),
        (lambda rows: rows, {"layer": 4}, "layers 0 to 3"),
        (lambda rows: rows, {"format": "chat"}, "Unknown format"),
    ],
)
def test_bad_examples_are_refused(model, examples, change, options, message):
    with pytest.raises(vs.VoiceswitchError, match=message):
        vs.fit_direction(model, change(examples), **options)


def test_templated_prompts_draw_a_warning_and_another_column_can_be_named(model, examples):
    templated = examples.assign(question=examples["prompt"], prompt="<|open|>user\n" + examples["prompt"])
    with pytest.warns(vs.VoiceswitchWarning, match=r"22 of 22 prompts already hold.*--prompt-column"):
        twice = vs.fit_direction(model, templated)
    assert vs.fit_direction(model, templated, prompt_column="question") == vs.fit_direction(model, examples) != twice


def fit(*words):
    return CliRunner().invoke(app, ["fit", *map(str, words)], catch_exceptions=False)


def test_the_command_writes_the_same_direction(model, folder, examples, tmp_path):
    examples.to_json(tmp_path / "in.jsonl", orient="records", lines=True)
    words = folder, tmp_path / "in.jsonl", "--out", tmp_path / "d.safetensors", "--dtype", "float32", "--device", "cpu"
    assert "layer 1, from 10 responses with 'disclaimer' and 12 without" in fit(*words).stdout
    assert vs.Direction.load(tmp_path / "d.safetensors") == vs.fit_direction(model, examples)
    assert json.loads(fit(*words, "--layer", 2, "--json").stdout)["layer"] == 2


def test_the_command_checks_its_files_before_it_looks_for_the_model(examples, tmp_path):
    examples[1:].to_csv(tmp_path / "in.csv")
    for out, message in (
        ("d.safetensors", "Label more examples"),
        ("d.gguf", "ends in .safetensors"),
        ("absent/model.safetensors", "one of the model's weights"),
    ):
        with pytest.raises(vs.VoiceswitchError, match=message):
            fit(tmp_path / "absent", tmp_path / "in.csv", "--out", tmp_path / out)
