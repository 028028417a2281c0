"""Finding models: a Hub that is a mock transport, and folders with something wrong."""

import hashlib
import json
import re
import shutil
import warnings
from pathlib import Path

import huggingface_hub
import pytest
import safetensors.torch
import tiny
import torch
from huggingface_hub.utils import _http, httpx
from transformers import AutoModelForCausalLM

import voiceswitch as vs
from voiceswitch.models.hub import download, resolve
from voiceswitch.models.loading import describe_loaded
from voiceswitch.study.preparation import prepare

COMMIT = "a" * 40


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return Path(tiny.save(tmp_path_factory.mktemp("model")))


@pytest.fixture
def folder(original, tmp_path):
    return Path(shutil.copytree(original, tmp_path / "model"))


class Dropped(httpx.SyncByteStream):
    def __iter__(self):
        raise httpx.RemoteProtocolError("peer closed connection")


class Hub:
    def __init__(self, folder):
        self.folder, self.refusal, self.dropped, self.online, self.revisions = folder, None, None, True, []

    def __call__(self, request):
        if not self.online:
            raise httpx.ConnectError("unreachable")
        if self.refusal:
            return httpx.Response(self.refusal[0], headers={"X-Error-Code": self.refusal[1]})
        wanted = re.fullmatch(r"/owner/tiny/resolve/(\w+)/(.+)", request.url.path)
        if not wanted:
            return self._listing(request.url.path)
        self.revisions.append(wanted.groups())
        if not (self.folder / wanted[2]).is_file():
            return httpx.Response(404, headers={"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMIT})
        content = (self.folder / wanted[2]).read_bytes()
        headers = {
            "X-Repo-Commit": COMMIT,
            "ETag": hashlib.sha1(content).hexdigest(),
            "Content-Length": str(len(content)),
        }
        if request.method == "GET" and wanted[2] == self.dropped:
            return httpx.Response(200, headers=headers, stream=Dropped())
        return httpx.Response(200, headers=headers, content=content * (request.method == "GET"))

    def _listing(self, path):
        files = list(self.folder.iterdir())
        if path.endswith(f"/tree/{COMMIT}"):
            entries = [
                {
                    "type": "file",
                    "path": f.name,
                    "size": f.stat().st_size,
                    "oid": hashlib.sha1(f.read_bytes()).hexdigest(),
                }
                for f in files
            ]
            return httpx.Response(200, json=entries)
        if "/tree/" in path:
            return httpx.Response(404, headers={"X-Error-Code": "EntryNotFound"})
        return httpx.Response(
            200, json={"id": "owner/tiny", "sha": COMMIT, "siblings": [{"rfilename": f.name} for f in files]}
        )


@pytest.fixture
def hub(folder, tmp_path, monkeypatch):
    hub = Hub(folder)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr("time.sleep", lambda _: None)  # between the client's retries
    huggingface_hub.set_client_factory(lambda: httpx.Client(transport=httpx.MockTransport(hub)))
    yield hub
    huggingface_hub.set_client_factory(_http.default_client_factory)


def sampled(name):
    return vs.load(name, dtype="float32", device="cpu").generate("Hi", max_tokens=4)


def test_every_file_comes_from_one_commit(hub, folder):
    assert sampled("owner/tiny") == sampled(folder)
    assert {name for revision, name in hub.revisions if revision != COMMIT} == {"config.json"}
    assert resolve("owner/tiny").commit == COMMIT


@pytest.mark.parametrize("generation_config", [True, False])
def test_a_downloaded_model_loads_offline(hub, folder, generation_config):
    if not generation_config:
        (folder / "generation_config.json").unlink()
    download(prepare(resolve("owner/tiny"), "float32", False).source)
    hub.online = False
    assert sampled("owner/tiny") == sampled(folder)


@pytest.mark.parametrize(
    ("refusal", "message"),
    [
        ((403, "GatedRepo"), "is gated. Accept its terms"),
        ((401, "GatedRepo"), "is gated. Accept its terms"),
        ((401, "RepoNotFound"), "Check the spelling"),
        ((404, "RevisionNotFound"), "no such branch or commit"),
        ((404, "EntryNotFound"), "has no config.json"),
        ((503, ""), "out of reach"),
    ],
)
def test_the_hubs_refusals_become_advice(hub, refusal, message):
    hub.refusal = refusal
    with pytest.raises(vs.VoiceswitchError, match=message):
        vs.load("owner/tiny")


def test_a_model_that_was_never_downloaded_says_how_to_work_offline(hub):
    hub.online = False
    with pytest.raises(vs.VoiceswitchError, match="--only download"):
        vs.load("owner/tiny")


@pytest.mark.parametrize(
    "name", ["model.safetensors", "generation_config.json", "tokenizer.json", "chat_template.jinja"]
)
def test_a_dropped_download_is_an_error_and_the_next_try_works(hub, folder, name):
    hub.dropped = name
    with pytest.raises(vs.VoiceswitchError, match="the connection dropped"):
        vs.load("owner/tiny")
    hub.dropped = None
    assert sampled("owner/tiny") == sampled(folder)


def test_a_model_that_the_user_loaded_is_known_by_its_commit(hub, folder, tmp_path):
    network = AutoModelForCausalLM.from_pretrained("owner/tiny")
    vars(network.config).pop("_commit_hash", None)  # as in later versions of transformers
    snapshots = tmp_path / "cache" / "models--owner--tiny" / "snapshots"
    tiny.save(snapshots / ("b" * 40), seed=1)
    shutil.copytree(folder, snapshots / ("0" * 40))  # the same weights, under another commit

    def steer_with_one_of(commit):
        with vs.steering(network, vs.Direction([1] * tiny.WIDTH, 1, origin={"model": "owner/tiny", "commit": commit})):
            pass

    assert describe_loaded(network).commit == COMMIT
    with pytest.warns(vs.VoiceswitchWarning, match="another version"):
        steer_with_one_of("b" * 40)
    with warnings.catch_warnings(action="error"):
        steer_with_one_of("0" * 40)


@pytest.fixture
def no_unpickling(monkeypatch):
    monkeypatch.setattr(torch, "load", lambda *a, **k: pytest.fail("a pickle was opened"))


def pickle_instead(weights, name):
    torch.save(safetensors.torch.load_file(weights), weights.with_name(name))
    weights.unlink()


@pytest.mark.parametrize("on_hub", [False, True])
def test_pickled_weights_are_refused(hub, folder, on_hub, no_unpickling):
    pickle_instead(folder / "model.safetensors", "pytorch_model.bin")
    with pytest.raises(vs.VoiceswitchError, match="pickled ones are never loaded"):
        vs.load("owner/tiny" if on_hub else folder)


def test_a_pickled_adapter_is_refused(folder, tmp_path, no_unpickling):
    peft = pytest.importorskip("peft")
    network = tiny.network()
    network.name_or_path = str(folder)
    peft.get_peft_model(network, peft.LoraConfig(r=2)).save_pretrained(tmp_path / "adapter")
    pickle_instead(tmp_path / "adapter" / "adapter_model.safetensors", "adapter_model.bin")
    with pytest.raises(vs.VoiceswitchError, match="pickled ones are never loaded"):
        vs.load(tmp_path / "adapter")


def edit_config(folder, **changes):
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))


@pytest.mark.parametrize("named_by", ["config", "index"])
def test_a_pickle_that_the_checkpoint_names_is_refused(folder, named_by, no_unpickling):
    pickle_instead(folder / "model.safetensors", "adapter_model.bin")
    if named_by == "config":
        edit_config(folder, transformers_weights="adapter_model.bin")
    else:
        index = {"metadata": {}, "weight_map": {"lm_head.weight": "adapter_model.bin"}}
        (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    with pytest.raises(vs.VoiceswitchError, match="pickled ones are never loaded"):
        vs.load(folder)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "config.json").unlink(), "has no config.json"),
        (lambda folder: shutil.rmtree(folder), "no model folder"),
        (lambda folder: (folder / "config.json").rename(folder / "model.gguf"), "is a GGUF model"),
        (lambda folder: (folder / "config.json").write_text("{"), "Cannot load"),
        (lambda folder: (folder / "generation_config.json").write_text("{"), "Cannot load"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"half"), "Cannot load"),
        (lambda folder: [file.unlink() for file in folder.glob("tokenizer*")], "tokenizer"),
        (lambda folder: edit_config(folder, num_hidden_layers=5), "would be left random"),
        (lambda folder: edit_config(folder, model_type="bert"), "decoder-only"),
        (lambda folder: edit_config(folder, model_type="vit"), "decoder-only"),
        (lambda folder: edit_config(folder, intermediate_size=40), r"do not fit its config.json: .*\(32, 48\)"),
        (
            lambda folder: tiny.save(folder, vocab_size=300, eos_token_id=0),
            "has 512 tokens, and its weights are for 300",
        ),
        (
            lambda folder: edit_config(folder, model_type="own", auto_map={"AutoConfig": "own.Config"}),
            "--trust-remote-code",
        ),
    ],
)
def test_a_faulty_folder_is_explained(folder, damage, message):
    damage(folder)
    with pytest.raises(vs.VoiceswitchError, match=message):
        vs.load(folder)
