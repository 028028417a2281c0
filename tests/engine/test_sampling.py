"""What is sampled, and that nothing but a trial's own settings decides it."""

import random
from itertools import pairwise

import numpy as np
import pytest
import tiny
import torch
from engine import families, reference
from scipy.stats import chisquare

import voiceswitch as vs
from voiceswitch.engine import sampler
from voiceswitch.engine.sampler import sample

DRAWS = 20_000


def exact_top_p(logits, temperature, top_p):
    probs = torch.softmax(logits.double() / temperature, -1).numpy()
    inside = np.array([probs[probs > own].sum() < top_p for own in probs])
    return probs * inside / probs[inside].sum()


def spread_out(size):
    return 2 * torch.randn(size, generator=torch.Generator().manual_seed(0))


@pytest.mark.usefixtures("each_cache")
@pytest.mark.parametrize("device", families.DEVICES)
@pytest.mark.parametrize(
    ("logits", "temperature", "top_p"),
    [
        (spread_out(512), 0.8, 0.95),
        (spread_out(301), 1.5, 0.5),
        (spread_out(7), 1.0, 1.0),
        (spread_out(301), 1.0, 1e-6),
        (spread_out(301), 1.0, 1e-50),
        (spread_out(301).bfloat16(), 0.8, 0.9),
        (torch.tensor([1.0, 3.0, 1.0, 0.0, 1.0, -torch.inf]), 1.0, 0.75),
        (torch.zeros(300), 1.0, 0.01),
    ],
    ids=["usual", "odd vocabulary", "no cut", "tiny top_p", "below float32", "bfloat16", "ties at the cut", "all tied"],
)
def test_frequencies_match_exact_top_p(logits, temperature, top_p, device):
    streams, steps = np.divmod(np.arange(DRAWS), 100)
    drawn = sample(logits.repeat(DRAWS, 1).to(device), streams.astype(np.uint64), steps, temperature, top_p)
    counts, expected = np.bincount(drawn, minlength=len(logits)), DRAWS * exact_top_p(logits, temperature, top_p)
    inside = expected > 0
    assert counts[inside].sum() == DRAWS
    assert inside.sum() == 1 or chisquare(counts[inside], expected[inside]).pvalue > 0.001


@pytest.mark.parametrize("top_p", [1.0, 0.95, 0.5, 0.001])
@pytest.mark.parametrize("attempts", [1, 16])
def test_an_accelerators_sampler_draws_the_same_tokens(top_p, attempts, monkeypatch):
    monkeypatch.setattr(sampler, "_MOST_ATTEMPTS", attempts)
    given = spread_out((500, 700)).double(), np.arange(500, dtype=np.uint64), np.arange(500), 0.8, top_p
    with reference.using_cache("in place"):
        expected = sample(*given)
    with reference.using_cache("fixed shape"):
        assert sample(*given) == expected


@pytest.mark.usefixtures("each_cache")
def test_a_draw_that_lands_on_no_weight_is_made_again(monkeypatch):
    search, faults = sampler._search, [torch.tensor([[0]]), torch.tensor([[200]])]
    monkeypatch.setattr(sampler, "_search", lambda *given: faults.pop(0) if faults else search(*given))
    assert sample(torch.tensor([[0.0, 9, 0]]), np.zeros(1, np.uint64), np.zeros(1, int), 1.0, 0.9) == [1]


@pytest.mark.usefixtures("each_cache")
@pytest.mark.parametrize("temperature", [0, 0.8])
@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_logits_that_are_not_finite_are_an_error(temperature, bad):
    network = tiny.network()
    model = vs.load(network, tiny.tokenizer())
    network.lm_head.register_forward_hook(lambda _module, _inputs, logits: logits.index_fill(-1, torch.tensor(9), bad))
    with pytest.raises(vs.VoiceswitchError, match="not finite"):
        model.generate("Hi", temperature=temperature)


@pytest.mark.filterwarnings("ignore:.*stock path")
@pytest.mark.parametrize("family", ["gemma2", "gpt2", "bloom"])
def test_batch_size_order_resuming_and_the_cache_change_no_token(family):
    network = families.network(family).double()
    wide = vs.load(network, tiny.tokenizer())
    trials = reference.mixed_trials(wide, temperature=0.8)
    expected = dict(zip(trials, reference.results(wide, trials), strict=True))
    for size in (1, 3):
        narrow = vs.load(network, tiny.tokenizer(), batch_size=size)
        some = random.Random(size).sample(trials, 3 + 2 * size)
        assert reference.results(narrow, some) == [expected[trial] for trial in some]
    with reference.using_cache("fixed shape"):
        assert reference.results(wide, trials) == list(expected.values())


@pytest.mark.filterwarnings("ignore:.*stock path")
@pytest.mark.parametrize("family", ["llama", "bloom"])
def test_a_checkpoints_own_sampling_settings_change_nothing(family):
    def sampled(network):
        return vs.load(network, tiny.tokenizer()).generate("Hi there", reps=4, max_tokens=12)

    network = families.network(family)
    expected = sampled(network)
    network.generation_config.update(do_sample=True, top_k=3, repetition_penalty=5.0, min_new_tokens=12, num_beams=2)
    assert sampled(network) == expected
    assert network.generation_config.top_k == 3


def test_a_rows_stream_comes_from_seed_prompt_and_repetition():
    model = vs.load(tiny.network(dtype=torch.float64), tiny.tokenizer())
    a0, a1, b0, b1 = model.generate(["A?", "B?"], reps=2, max_tokens=6)
    assert model.generate(["B?", "A?", "B?", "A?"], max_tokens=6) == [b0, a0, b1, a1]
    assert a0 != a1 and model.generate("A?", max_tokens=6, seed=1) != [a0]


def scripted(network, following):
    """Make each token be followed by `following(token)`."""

    def force(_module, inputs, options, output):
        fed = (inputs[0] if inputs else options["input_ids"])[:, -1]
        output.logits[range(len(fed)), -1, [following(token) for token in fed.tolist()]] = 1e3

    return network.register_forward_hook(force, with_kwargs=True)


def test_the_tokenizers_the_configs_and_the_templates_ends_all_stop_a_row(tmp_path):
    network = tiny.network(eos_token_id=400)
    network.generation_config.eos_token_id = [401, 402]
    model = vs.load(families.saved(network, tmp_path), dtype="float32", device="cpu")
    for id in (0, 2, 400, 401, 402, 403):
        with scripted(model._runner.network, lambda _, id=id: id):
            (response,) = model.generate("Hi", max_tokens=2)
        if id == 403:
            assert (response.token_ids, response.finish) == ([403, 403], "length")
        else:
            assert (response.text, response.token_ids, response.finish, response.activation) == ("", [], "stop", None)


@pytest.mark.filterwarnings("ignore:.*stock path")
@pytest.mark.parametrize("family", ["llama", "bloom"])
@pytest.mark.parametrize("spare_tokens", [0, 20])
def test_a_stop_string_ends_a_response_and_is_cut_off(family, spare_tokens):
    network, tokenizer = families.network(family), tiny.tokenizer()
    model, script = vs.load(network, tokenizer), tokenizer.encode("Ok 語.\nUser:")
    following = dict(pairwise([9, *script]))
    trial = reference.trial(model, [9], len(script) + spare_tokens, stop_texts=["User:"])
    with scripted(network, lambda token: following.get(token, 9)):
        (response,) = reference.results(model, [trial])
    assert (response.text, response.finish) == ("Ok 語.\n", "stop")
    assert tokenizer.decode(response.token_ids) == response.text
