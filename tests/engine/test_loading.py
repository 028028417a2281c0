"""What transformers is asked for when weights load, and what it would have kept quiet about."""

import json

import pytest
import tiny
import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast

import voiceswitch as vs
from voiceswitch.models import placement
from voiceswitch.models.hub import resolve
from voiceswitch.models.loading import load_network, load_tokens


@pytest.fixture
def folder(tmp_path):
    tiny.save(tmp_path)
    return tmp_path


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def test_weights_go_straight_to_their_device_and_no_code_is_fetched(folder, monkeypatch):
    asked, original = {}, AutoModelForCausalLM.from_pretrained

    def noting(name, **options):
        asked.update(options)
        return original(name, **options | {"device_map": "cpu"})

    monkeypatch.setattr(AutoModelForCausalLM, "from_pretrained", noting)
    load_network(resolve(str(folder)), "float32", "cuda:1")
    assert asked["device_map"] == {"": "cuda:1"} and asked["use_kernels"] is False


def test_spread_offers_the_gpus_and_not_the_hosts_memory(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(placement, "free_memory", lambda device: 10 + device.index)
    assert placement.device_options("spread")["max_memory"] == {0: 10, 1: 11}


@pytest.mark.parametrize("room", [1_000, 170_000])
def test_spread_leaves_no_layer_on_the_disk(folder, monkeypatch, room):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    assert vs.load(folder, dtype="float32", device="spread").generate("Hi", max_tokens=1)
    monkeypatch.setattr(placement, "free_memory", lambda _: room)
    with pytest.raises(vs.VoiceswitchError, match=r"does not fit .* in float32.*--dtype bfloat16"):
        vs.load(folder, dtype="float32", device="spread")


@pytest.mark.parametrize("error", [torch.OutOfMemoryError("CUDA"), RuntimeError("mmap: Cannot allocate memory (12)")])
def test_running_out_of_memory_while_loading_is_not_blamed_on_the_files(folder, monkeypatch, error):
    def failing(*_, **__):
        raise error

    monkeypatch.setattr(AutoModelForCausalLM, "from_pretrained", failing)
    with pytest.raises(vs.VoiceswitchError, match=r"does not fit on cuda in float32.*--dtype.*--device spread"):
        load_network(resolve(str(folder)), "float32", "cuda")


def test_weights_that_the_configuration_leaves_out_draw_a_warning(folder):
    edit(folder / "config.json", num_hidden_layers=3)
    with pytest.warns(vs.VoiceswitchWarning, match=r"are not used, such as model.layers.3"):
        vs.load(folder)


def test_a_template_that_only_the_processor_has_is_used(tmp_path):
    tiny.save(tmp_path, template=None)
    (tmp_path / "chat_template.json").write_text(json.dumps({"chat_template": tiny.TEMPLATE}))
    assert load_tokens(resolve(str(tmp_path))).default_system == "You are Tiny."
    (tmp_path / "chat_template.json").write_text("[]")
    with pytest.raises(vs.VoiceswitchError, match="holds no template"):
        vs.load(tmp_path)


def test_an_added_token_with_no_weights_is_refused_only_in_a_prompt():
    tokenizer = tiny.tokenizer(tiny.TEMPLATE.replace("<|open|>", "<|new|>"))
    tokenizer.add_tokens(["<|new|>"], special_tokens=True)
    model = vs.load(tiny.network(), tokenizer)
    assert model.generate("Hi", format="plain", max_tokens=1)
    with pytest.raises(vs.VoiceswitchError, match=r"writes <\|new\|>, but the weights are for its first 512"):
        model.generate("Hi")


def test_a_tokenizer_far_smaller_than_the_weights_draws_a_warning():
    with pytest.warns(vs.VoiceswitchWarning, match="has 512 tokens, and its weights are for 2,000"):
        vs.load(tiny.network(vocab_size=2000), tiny.tokenizer())


def test_mistrals_faulty_pattern_is_mended_and_anothers_is_warned_of(tmp_path):
    size = 100_010  # transformers looks only at vocabularies this large
    tiny.network("mistral").config.save_pretrained(tmp_path)
    edit(tmp_path / "config.json", transformers_version="4.50.0", vocab_size=size + 2)
    core = Tokenizer(models.WordLevel({str(id): id for id in range(size)}, unk_token="0"))
    core.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit()])
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=core)
    tokenizer.save_pretrained(tmp_path)
    with pytest.warns(vs.VoiceswitchWarning, match="fix_mistral_regex"):
        assert load_tokens(resolve(str(tmp_path))).encode("12") == [12]
    tokenizer.add_tokens(["[INST]"], special_tokens=True)
    tokenizer.save_pretrained(tmp_path)
    assert load_tokens(resolve(str(tmp_path))).encode("12") == [1, 2]
