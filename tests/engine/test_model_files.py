"""A folder is known by the model's own files, and still answers to the digests that version 0.1 gave it."""

import hashlib
import json
import os
import shutil
import warnings
from pathlib import Path

import pytest
import tiny
from engine import reference
from engine.test_hub import edit_config

import voiceswitch as vs
from voiceswitch.core.digest import digest
from voiceswitch.models.hub import resolve
from voiceswitch.models.model_files import is_model_file

OTHERS = ["disclaimer.safetensors", "notes.txt", "results.json", "analyse.py", "report.jinja", "params.json"]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return Path(tiny.save(tmp_path_factory.mktemp("model")))


@pytest.fixture
def folder(original, tmp_path):
    return Path(shutil.copytree(original, tmp_path / "model"))


@pytest.fixture
def adapter(folder, tmp_path):
    adapter = tmp_path / "adapter"
    adapter.mkdir()
    (adapter / "adapter_config.json").write_text(json.dumps({"base_model_name_or_path": str(folder)}))
    (adapter / "adapter_model.safetensors").write_text("weights")
    return adapter


def commit_of(folder):
    return resolve(str(folder)).commit


def released_digest(folder):
    endings = (".json", ".safetensors", ".jinja", ".txt", ".model", ".tiktoken", ".py")
    files = [path for path in folder.iterdir() if path.name.endswith(endings)]
    return digest({path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in files})


def test_a_folder_is_known_by_its_files_and_not_its_place(folder, original):
    assert commit_of(folder) == commit_of(original)
    (folder / "chat_template.jinja").write_text("{{ messages }}")
    assert commit_of(folder) != commit_of(original)


@pytest.mark.parametrize("shard_size", ["1GB", "50KB"])
def test_a_folder_of_only_the_models_files_keeps_its_released_digest(shard_size, tmp_path):
    tiny.network().save_pretrained(tmp_path, max_shard_size=shard_size)
    tiny.tokenizer().save_pretrained(tmp_path)
    for name in ("vocab.json", "merges.txt", "special_tokens_map.json", "tokenizer.model", "preprocessor_config.json"):
        (tmp_path / name).write_text(name)
    source = resolve(str(tmp_path))
    assert (source.commit, source.aliases) == (released_digest(tmp_path), ())
    assert all(is_model_file(tmp_path, path.name) for path in tmp_path.iterdir())
    assert is_model_file(tmp_path, "model.safetensors")  # it would be loaded in place of any shards


@pytest.mark.parametrize("name", [*OTHERS, "model-00001-of-00002.safetensors", "README.md"])
def test_another_file_makes_no_new_model(folder, original, name):
    assert not is_model_file(folder, name)
    (folder / name).write_text("something")
    assert commit_of(folder) == commit_of(original)


def test_weights_that_the_configuration_names_count(folder):
    edit_config(folder, transformers_weights="mine.safetensors")
    assert is_model_file(folder, "mine.safetensors")


@pytest.mark.parametrize("declared_in", ["config.json", "tokenizer_config.json"])
def test_code_counts_where_the_model_declares_some(folder, declared_in):
    (folder / declared_in).write_text(json.dumps({"auto_map": {"AutoConfig": "own.Config"}}))
    before = commit_of(folder)
    (folder / "helpers.py").write_text("")
    assert before != commit_of(folder) == released_digest(folder)


def test_any_earlier_set_of_a_few_other_files_is_an_alias(folder):
    (folder / "notes.txt").write_text("first")
    (folder / "results.json").write_text("{}")
    stored = released_digest(folder)
    (folder / "older.safetensors").write_text("copied with its date")
    os.utime(folder / "older.safetensors", (0, 0))
    source = resolve(str(folder))
    assert {stored, released_digest(folder)} <= set(source.aliases)
    assert len(set(source.commits)) == 8


def test_of_many_other_files_those_of_each_moment_are_an_alias(folder):
    stored = []
    for moment in range(30):
        path = folder / f"result{moment * 7 % 30}.json"
        path.write_text(str(moment))
        os.utime(path, (moment, moment))
        stored.append(released_digest(folder))
    assert list(resolve(str(folder)).aliases) == stored


def test_a_stored_alias_becomes_the_commit_until_the_model_changes(folder):
    own = commit_of(folder)
    (folder / "notes.txt").write_text("first")
    stored = released_digest(folder)
    (folder / "results.json").write_text("{}")
    for source in (resolve(str(folder), known=["another model", stored, own]), resolve(str(folder), stored)):
        assert source.commit == stored
        assert own in source.aliases and stored not in source.aliases
    assert resolve(str(folder), known=[own, stored]).commit == own
    edit_config(folder, rms_norm_eps=0.1)
    assert resolve(str(folder), stored, [stored, own]).commit not in (stored, own)


def test_an_adapters_aliases_are_combined_with_its_bases(folder, adapter):
    def released():
        return f"{released_digest(adapter)}+{released_digest(folder)}"

    stored = [released()]
    for place in (folder, adapter):
        (place / "notes.txt").write_text("first")
        stored.append(released())
    assert commit_of(adapter) == stored[0]
    for commit in stored:
        source = resolve(str(adapter), known=[commit])
        assert (source.commit, source.adapts.name) == (commit, str(folder))
        assert len(set(source.commits)) == 4


def test_a_direction_that_knows_the_model_by_an_alias_draws_no_warning(folder):
    (folder / "notes.txt").write_text("first")
    origin = {"model": str(folder), "commit": released_digest(folder)}
    direction = vs.Direction(reference.direction(0, 1).vectors, origin=origin)
    direction.save(folder / "disclaimer.safetensors")
    with warnings.catch_warnings():
        warnings.simplefilter("error", vs.VoiceswitchWarning)
        assert vs.load(folder, device="cpu").generate("Hi", max_tokens=1, steer=direction)
