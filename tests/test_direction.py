import copy
import json

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import tiny
import torch
from typer.testing import CliRunner

import voiceswitch as vs
from voiceswitch import Direction, Steer, VoiceswitchError, VoiceswitchWarning
from voiceswitch.cli import app
from voiceswitch.core.model_info import ModelInfo
from voiceswitch.core.steer import checked_steer, intervention_of

ORIGIN = {"model": "owner/tiny", "commit": "abc", "voice": "disclaimer"}
A = Direction([3, 4], layer=1, origin=ORIGIN)
MODEL = ModelInfo("owner/tiny", "abc", "float32", "llama", 4, 2, None)


def test_arithmetic():
    b = Direction({1: [1, 1], 2: [0, 2]})
    assert (A.layer, A.width, A.norm) == (1, 2, 5)
    assert 2 * A == A * 2 == np.float32(2) * A == A + A == Direction([6, 8], layer=1)
    assert (-A).vector.tolist() == [-3, -4]
    assert A + b == Direction({1: [4, 5], 2: [0, 2]})
    assert (A - b).vectors[2].tolist() == [0, -2]
    assert (-2 * (3 * A)).origin == {**ORIGIN, "strength": -6}
    assert (A + b).origin == {"model": "owner/tiny", "commit": "abc"}


def test_arithmetic_that_means_nothing_is_refused():
    for other in (Direction([1, 2, 3], layer=1), Direction([1, 2], layer=1, origin={"model": "other"})):
        with pytest.raises(VoiceswitchError, match="different models"):
            A + other
    with pytest.raises(VoiceswitchError, match="finite"):
        A * float("nan")
    for wrong in (lambda: A * A, lambda: A + 1, lambda: A - 1, lambda: A * np.ones(2)):
        with pytest.raises(TypeError):
            wrong()


def test_tensors_of_any_precision_are_taken():
    assert Direction(torch.tensor([3, 4], dtype=torch.bfloat16, requires_grad=True), layer=np.int64(1)) == A


def test_a_direction_cannot_be_changed():
    given = np.array([3, 4], np.float32)
    direction = Direction(given, layer=1)
    given[0] = 0
    assert direction == A
    for each in (direction, copy.deepcopy(direction)):
        with pytest.raises(ValueError, match="read-only"):
            each.vector[0] = 0


@pytest.mark.parametrize(
    ("vectors", "layer"),
    [
        ([1, 2], None),
        ({1: [1, 2]}, 1),
        ({}, None),
        ([1, 2], -1),
        ([1, 2], 1.5),
        ([], 1),
        ([[1, 2]], 1),
        ([1, np.nan], 1),
        ("text", 1),
        ({1: [1], 2: [1, 2]}, None),
    ],
)
def test_bad_vectors_and_layers_are_refused(vectors, layer):
    with pytest.raises(VoiceswitchError):
        Direction(vectors, layer)


@pytest.mark.parametrize("origin", [{"model": 7}, {"strength": "high"}, "owner/tiny"])
def test_a_bad_origin_is_refused(origin):
    with pytest.raises(VoiceswitchError, match="origin"):
        Direction([1, 2], layer=1, origin=origin)


def test_an_origin_that_no_file_can_hold_is_refused(tmp_path):
    with pytest.raises(VoiceswitchError, match="origin cannot be saved"):
        Direction([1, 2], layer=1, origin={"when": object()}).save(tmp_path / "a.safetensors")


def test_a_file_keeps_vectors_and_origin(tmp_path):
    direction = Direction({2: [0.1, 0.2], 10: [3, 4]}, origin=ORIGIN | {"examples": np.int64(12)})
    direction.save(tmp_path / "new" / "a.safetensors")
    loaded = Direction.load(str(tmp_path / "new" / "a.safetensors"))
    assert loaded == direction and list(loaded.vectors) == [2, 10] and loaded.origin == ORIGIN | {"examples": 12}


def test_the_home_folder_is_found_both_ways(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    A.save("~/a.safetensors")
    assert Direction.load("~/a.safetensors") == A


def file_of(about, name="layer.1", vector=(3, 4)):
    return safetensors.numpy.save({name: np.array(vector, np.float32)}, about and {"voiceswitch": json.dumps(about)})


GOOD = {"format": 1, "origin": {}}


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"not a direction",
        file_of(GOOD)[:-3],
        file_of(None),
        file_of([1]),
        file_of(GOOD, name="weight"),
        file_of(GOOD, vector=(1, np.nan)),
        file_of({"format": 1, "origin": {"model": 7}}),
    ],
    ids=range(8),
)
def test_a_damaged_file_is_named(content, tmp_path):
    (tmp_path / "a.safetensors").write_bytes(content)
    with pytest.raises(VoiceswitchError, match=r"a\.safetensors is not a direction file, or is damaged"):
        Direction.load(tmp_path / "a.safetensors")


def test_missing_newer_and_misnamed_files(tmp_path):
    with pytest.raises(VoiceswitchError, match="There is no file"):
        Direction.load(tmp_path / "a.safetensors")
    (tmp_path / "a.safetensors").write_bytes(file_of({"format": 2}))
    with pytest.raises(VoiceswitchError, match="newer voiceswitch"):
        Direction.load(tmp_path / "a.safetensors")
    with pytest.raises(VoiceswitchError, match="voiceswitch export"):
        A.save(tmp_path / "a.gguf")


def test_an_origin_stays_text_in_a_notebook():
    assert "<b>" not in Direction([1], layer=0, origin={"<b>": "<b>"})._repr_html_()


def test_a_steers_key_holds_all_that_acts_and_nothing_else():
    steers = [Steer(A), Steer(2 * A), Steer(A, "ablate"), Steer(A, positions="all"), Steer(Direction([3, 4], layer=2))]
    assert len({intervention_of(steer, None).key for steer in steers}) == 5
    assert (
        intervention_of(Steer(Direction([3, 4], layer=1), force=True), None).key == intervention_of(steers[0], None).key
    )


@pytest.mark.parametrize("options", [{"mode": "subtract"}, {"positions": "last"}])
def test_unknown_ways_to_steer_are_refused(options):
    with pytest.raises(VoiceswitchError, match="Unknown"):
        Steer(A, **options)


def test_a_direction_is_checked_against_the_model():
    def of(**origin):
        return Direction([3, 4], layer=1, origin=origin)

    assert checked_steer(A, MODEL) == checked_steer(of(model="moved", commit="abc"), MODEL) == Steer(A)
    assert checked_steer(Steer(of(model="other"), force=True), MODEL).direction == A
    with pytest.raises(VoiceswitchError, match="was estimated on other"):
        checked_steer(of(model="other"), MODEL)
    with pytest.warns(VoiceswitchWarning, match="another version"):
        checked_steer(of(model="Owner/Tiny", commit="old"), MODEL)
    for misfit in (Direction([1, 2, 3], layer=1), Direction([1, 2], layer=4)):
        with pytest.raises(VoiceswitchError, match="does not fit"):
            checked_steer(Steer(misfit, force=True), MODEL)


@pytest.mark.parametrize("name", ["a.pt", "a.npy", "a.safetensors"])
def test_another_tools_vector_is_shown_the_way_in(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    array = np.array([3, 4], np.float32)
    torch.save(torch.from_numpy(array), "a.pt")
    np.save("a.npy", array)
    safetensors.numpy.save_file({"vector": array}, "a.safetensors")
    model = tiny.save("model")
    for command in (
        ["inspect", name],
        ["export", name, "--out", "a.gguf"],
        ["chat", model, "--direction", name],
        ["run", model, "--direction", name, "--out", "run"],
        ["run", model, "--direction", name, "--dry-run"],
    ):
        with pytest.raises(VoiceswitchError, match=r"(?s)vs.Direction\(array, layer=N\).*row N is layer N - 1") as told:
            CliRunner().invoke(app, command, catch_exceptions=False)

    code = "\n".join(line.strip() for line in str(told.value).splitlines()[1:3])
    exec(code, {"numpy": np, "torch": torch, "safetensors": safetensors, "vs": vs, "N": 2})
    assert Direction.load("direction.safetensors") == Direction(array, 2)
