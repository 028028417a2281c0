import json

import gguf
import numpy as np
import pytest
import tiny
from typer.testing import CliRunner

import voiceswitch as vs
from voiceswitch.cli import app

ORIGIN = {"model": "acme/small", "model_type": "llama", "voice": "disclaimer", "calibration": [0.5, 2.0]}


@pytest.fixture(autouse=True)
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    vs.Direction({1: [1, 2, 3], 3: [0, -1, 0.5]}, origin=ORIGIN).save("d.safetensors")


def cli(*words):
    result = CliRunner().invoke(app, list(words), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def write_foreign(path, tensors, architecture="controlvector"):
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_string(f"{architecture}.model_hint", "mistral")
    for name, tensor in tensors.items():
        writer.add_tensor(name, tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def test_the_file_has_llama_cpps_layout_with_the_strength_baked_in():
    printed = cli("export", "d.safetensors", "--out", "my vector.gguf", "--alpha", "-2")
    assert "pushes away from the disclaimer voice, at strength -2" in printed
    assert "llama-server --model MODEL.gguf --control-vector 'my vector.gguf'" in printed
    reader = gguf.GGUFReader("my vector.gguf")
    keys = "general.architecture", "controlvector.model_hint", "controlvector.layer_count"
    assert [reader.fields[key].contents() for key in keys] == ["controlvector", "llama", 2]
    assert [(tensor.name, tensor.tensor_type.name, tensor.data.tolist()) for tensor in reader.tensors] == [
        ("direction.1", "F32", [-2, -4, -6]),
        ("direction.3", "F32", [0, 2, -1]),
    ]


def test_it_loads_again_with_its_origin_and_remembers_its_sign():
    cli("export", "d.safetensors", "--out", "less.gguf", "--alpha", "-2")
    assert vs.Direction.load("less.gguf").origin == {**ORIGIN, "strength": -2}
    again = json.loads(cli("export", "less.gguf", "--out", "more.gguf", "--alpha", "-0.5", "--json"))
    assert (again["strength"], again["pushes"]) == (1, "towards the disclaimer voice")
    assert vs.Direction.load("more.gguf") == vs.Direction.load("d.safetensors")


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_other_tools_vectors_load(dtype):
    write_foreign("theirs.gguf", {"direction.12": np.array([1, 2], dtype), "direction.2": np.array([3, 4], dtype)})
    direction = vs.Direction.load("theirs.gguf")
    assert direction == vs.Direction({2: [3, 4], 12: [1, 2]})
    assert direction.origin == {"model_type": "mistral"}
    assert "along the direction in theirs.gguf, at strength +1" in cli("export", "theirs.gguf", "--out", "ours.gguf")


def test_a_whole_model_is_refused_as_a_direction_and_as_a_model():
    write_foreign("model.gguf", {"token_embd.weight": np.ones((512, 64), np.float32)}, "llama")
    for load in (vs.Direction.load, vs.load):
        with pytest.raises(vs.VoiceswitchError, match="checkpoint it was made from"):
            load("model.gguf")


def test_a_file_cut_off_anywhere_is_refused_or_whole(tmp_path):
    cli("export", "d.safetensors", "--out", "d.gguf")
    content = (tmp_path / "d.gguf").read_bytes().rstrip(b"\0")
    for length in range(0, len(content), 7):
        (tmp_path / "cut.gguf").write_bytes(content[:length])
        with pytest.raises(vs.VoiceswitchError, match="damaged"):
            vs.Direction.load("cut.gguf")


@pytest.mark.parametrize("tensors", [{}, {"other": np.ones(2, np.float32)}, {"direction.1": np.ones(2, np.int8)}])
def test_other_contents_are_refused(tensors):
    write_foreign("odd.gguf", tensors)
    with pytest.raises(vs.VoiceswitchError, match="not a control vector"):
        vs.Direction.load("odd.gguf")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("d.gguf --out ./d.gguf --alpha 2", "would overwrite the input"),
        ("d.safetensors --out d.safetensors", "ends in .gguf"),
        ("d.safetensors --out new.gguf --alpha 0", "no usable vector"),
        ("d.safetensors --out new.gguf --alpha nan", "no usable vector"),
        ("first.safetensors --out new.gguf", "cannot steer layer 0"),
        ("absent.safetensors --out new.gguf", "There is no file"),
    ],
)
def test_a_refused_export_changes_no_file(tmp_path, line, message):
    cli("export", "d.safetensors", "--out", "d.gguf")
    vs.Direction([1, 2], layer=0).save("first.safetensors")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(vs.VoiceswitchError, match=message):
        cli("export", *line.split())
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_name_that_llama_cpp_would_split_gets_a_warning():
    assert "comma" in cli("export", "d.safetensors", "--out", "a,b.gguf")


def test_a_runs_direction_goes_to_a_file_the_chat_a_notebook_and_back_into_a_run(folder, monkeypatch):
    monkeypatch.setattr("voiceswitch.study.judging.make_judge", lambda *a, **k: tiny.HashJudge())
    size = {"model": folder, "self_reference_prompts": 6, "reps": 8, "max_tokens": 6, "dtype": "float32"}
    run = vs.run(vs.Study(experiments=["monitor"], **size), "run")
    assert "<h3>Can the direction monitor the voice?</h3>" in run._repr_html_()
    cli("export", "run", "--out", "run.gguf")
    assert vs.Direction.load("run.gguf") in run.directions.values()

    def chat(direction):
        words = ["chat", folder, "--direction", direction, "--alpha", "9", "--max-tokens", "6"]
        return CliRunner().invoke(app, words, input="Hi\nHo\n", catch_exceptions=False).stdout

    assert chat("run") == chat("run.gguf") != "\n\n"
    tested = vs.run(vs.Study(experiments=["steering"], direction="run.gguf", **size), "again")
    assert "given+2" in set(tested.responses["arm"])
