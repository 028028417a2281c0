"""Attention knockout and the readings of heads, against stock eager attention with a hand-made mask."""

import copy
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import numpy as np
import pytest
import tiny
import torch
from engine import families, reference, replay
from engine.test_scheduling import passes

import voiceswitch as vs
from voiceswitch.core.interventions.knockout import NEVER, Head, Knockout, hiding
from voiceswitch.core.job import Reading

pytestmark = pytest.mark.filterwarnings("ignore:.*stock path")
HEADS = tiny.SHAPE["num_attention_heads"]
EVERY_HEAD = tuple(Head(layer, number) for layer in range(tiny.LAYERS) for number in range(HEADS))
PROMPT, RESPONSE = tuple(range(20, 32)), (7, 8, 9, 10)


def attention_of(block):
    return getattr(block, "self_attn", None) or block.attn


def eager(network):
    network = copy.deepcopy(network)
    network.set_attn_implementation("eager")
    return network


@contextmanager
def masked_by_hand(network, heads, span, prompt_length):
    """`span` is one run of positions. Those after it cannot see it, and neither can the prompt's last token."""

    def hook_for(layer):
        def hook(_module, arguments, options):
            stock = options["attention_mask"]
            mask = stock.expand(1, HEADS, -1, -1).clone()
            for head in heads:
                for query in range(mask.shape[2]):
                    for key in span:
                        is_blind = query > max(span) or query >= prompt_length - 1
                        if head.layer == layer and is_blind and key != query:
                            mask[0, head.number, query, key] = torch.finfo(mask.dtype).min
            return arguments, options | {"attention_mask": mask}

        return hook

    with ExitStack() as hooks:
        for layer, block in enumerate(reference.blocks_of(network)):
            hooks.enter_context(attention_of(block).register_forward_pre_hook(hook_for(layer), with_kwargs=True))
        yield


def cases():
    """Prompts, heads and spans. Heads 0 and 1 share their keys, and some spans lie across a window's edge."""
    longer = PROMPT + tuple(range(40, 49))
    return [
        (PROMPT, EVERY_HEAD, range(6, 10)),
        (PROMPT, (), range(1, 4)),
        (PROMPT, (Head(0, 1), Head(1, 2), Head(3, 0)), range(7, 11)),
        (PROMPT, EVERY_HEAD[4:12], range(9, 12)),
        (longer, EVERY_HEAD, range(6, 10)),
        (longer, EVERY_HEAD[::3], range(1, 19)),
    ]


def knocked_out(model, prompt, heads, span, max_tokens=8, **more):
    trial = reference.trial(model, prompt, max_tokens, **more)
    return replace(trial, knockout=Knockout(heads, hiding(span, len(prompt))))


def assert_matches_mask(model, network):
    steers = reference.every_steer()
    mixed = [(*case, steers[number]) for number, case in enumerate(cases())]
    trials = [knocked_out(model, *case, 36 - 6 * n, steer=steer) for n, (*case, steer) in enumerate(mixed)]
    untouched = reference.mixed_trials(model)[:4]
    *responses, _, _, _, _ = found = reference.results(model, trials + untouched)
    for (prompt, heads, span, _), trial, response in zip(mixed, trials, responses, strict=True):
        with masked_by_hand(network, heads, span, len(prompt)):
            reference.assert_greedy(network, trial, response)
    for trial, response in zip(untouched, found[len(trials) :], strict=True):
        reference.assert_greedy(network, trial, response)
    with pytest.raises(AssertionError):
        reference.assert_greedy(network, trials[0], responses[0])


@pytest.mark.parametrize("family", families.FAST)
def test_a_knockout_matches_eager_attention_with_a_hand_made_mask(family, each_cache):
    network = families.network(family)
    assert_matches_mask(vs.load(network, tiny.tokenizer(), batch_size=7), eager(network))


@pytest.mark.parametrize("device", families.DEVICES)
def test_a_replayed_graph_follows_each_new_rows_knockout(device):
    network = families.network("qwen2").to(device)
    with replay.graphs_on(device):
        model = vs.load(network, tiny.tokenizer(), batch_size=3)
        assert_matches_mask(model, eager(network))
        assert model._runner.graphs


@pytest.mark.parametrize("family", ["llama", "qwen2"])
def test_rows_that_share_a_long_knocked_out_start_are_right(family, each_cache, monkeypatch):
    monkeypatch.setattr("voiceswitch.engine.caches.held_prefixes._COST", 0)
    network, start = families.network(family), tuple(range(100, 180))
    model, stock = vs.load(network, tiny.tokenizer()), eager(network)
    mixed = [((*start, *[last] * 3), heads) for last in range(4) for heads in (EVERY_HEAD, EVERY_HEAD[1::2])]
    trials = [knocked_out(model, prompt, heads, range(5, 60), 4) for prompt, heads in mixed]
    for (prompt, heads), trial, response in zip(mixed, trials, reference.results(model, trials), strict=True):
        with masked_by_hand(stock, heads, range(5, 60), len(prompt)):
            reference.assert_greedy(stock, trial, response)


@pytest.mark.parametrize("knockout", [Knockout((), hiding(range(1, 5), 19)), Knockout(EVERY_HEAD, ())])
def test_an_empty_knockout_changes_no_token(knockout, each_cache):
    model = vs.load(tiny.network(dtype=torch.float64), tiny.tokenizer())
    trials = reference.mixed_trials(model, temperature=0.8)
    assert reference.results(model, [replace(each, knockout=knockout) for each in trials]) == reference.results(
        model, trials
    )


def test_different_knockouts_share_their_steps(each_cache):
    network = tiny.network()
    model = vs.load(network, tiny.tokenizer())
    with passes(network) as shapes:
        reference.results(model, [knocked_out(model, *case, 5) for case in cases()])
    assert [rows for rows, steps in shapes if steps == 1] == [len(cases())] * 6


def test_the_sink_stays_visible_and_each_run_is_hidden_from_what_follows_it():
    assert hiding([0, 1, 2, 5, 7, 8, 9], prompt_length=10) == (NEVER, 3, 3, NEVER, NEVER, 6, NEVER, 9, 9, 10)


def test_the_stock_path_says_why_it_takes_no_knockout():
    model = vs.load(families.network("lfm2"), tiny.tokenizer())
    (found,) = reference.results(model, [Reading(model._info, PROMPT, RESPONSE, "attribution", hidden=((),))])
    assert "layers of another kind" in found["objection"].tobytes().decode()
    with pytest.raises(vs.VoiceswitchError, match="takes no attention knockout, because it has layers"):
        reference.results(model, [knocked_out(model, *cases()[0])])


def log_probabilities(network, prompt, steer=None):
    return reference.forward(network, prompt, RESPONSE, steer)[0][:-1].log_softmax(-1)


def likelihood(network, prompt):
    return float(log_probabilities(network, prompt)[range(len(RESPONSE)), RESPONSE].sum())


@pytest.mark.parametrize("family", ["llama", "gemma2", "gpt2"])
@pytest.mark.parametrize("steer", reference.every_steer()[:5:2])
def test_likelihood_and_divergence_are_read_under_a_knockout(family, steer):
    network = families.network(family)
    model, stock = vs.load(network, tiny.tokenizer()), eager(network)
    asked = [
        Reading(model._info, prompt, RESPONSE, "likelihood", knockout=Knockout(heads, hiding(span, len(prompt))))
        for prompt, heads, span in cases()[:5]
    ]
    steered = [replace(each, keep="divergence", intervention=reference.intervention(model, steer)) for each in asked]
    found = zip(cases()[:5], reference.results(model, asked), reference.results(model, steered), strict=True)
    for (prompt, heads, span), own, divergence in found:
        before = log_probabilities(stock, prompt)
        with masked_by_hand(stock, heads, span, len(prompt)):
            assert own["log_probability"][0] == pytest.approx(likelihood(stock, prompt), abs=1e-3)
            after = log_probabilities(stock, prompt, steer)
        kl = torch.nn.functional.kl_div(after, before, log_target=True, reduction="batchmean")
        assert divergence["kl"][0] == pytest.approx(float(kl), rel=1e-2, abs=1e-5)


def projection_of(block):
    attention = attention_of(block)
    return getattr(attention, "o_proj", None) or attention.c_proj


@contextmanager
def head_outputs(network, change):
    """Pass the input of each attention's last projection, as (positions, heads, width), through `change`."""

    def hook_for(layer):
        return lambda _, inputs: change(layer, inputs[0][0].unflatten(-1, (HEADS, -1))).flatten(-2)[None]

    with ExitStack() as hooks:
        for layer, block in enumerate(reference.blocks_of(network)):
            hooks.enter_context(projection_of(block).register_forward_pre_hook(hook_for(layer)))
        yield


def outputs_of(network, prompt):
    seen = {}
    with head_outputs(network, seen.setdefault):
        likelihood(network, prompt)
    return seen


@pytest.mark.parametrize("family", families.FAST)
def test_an_attribution_is_the_slope_on_the_way_to_the_knockout(family, tmp_path):
    network, step = families.network(family), 1e-3
    model = vs.load(families.saved(network, tmp_path), dtype="float32", device="cpu")
    stock, spans = eager(network).double(), [range(7, 10), range(0)]
    if "moe" in family or family == "mixtral":
        stock.set_experts_implementation("eager")  # the grouped kernel has no float64
    prompts = [PROMPT, (*PROMPT, 50, 51)]
    asked = [
        Reading(model._info, each, RESPONSE, "attribution", hidden=tuple(hiding(span, len(each)) for span in spans))
        for each in prompts
    ]
    for prompt, found in zip(prompts, reference.results(model, asked), strict=True):
        assert found["attribution"].shape == (2, tiny.LAYERS, HEADS) and not found["attribution"][1].any()
        for head in (Head(0, 1), Head(2, 2), Head(3, 3)):
            with masked_by_hand(stock, [head], spans[0], len(prompt)):
                blind = outputs_of(stock, prompt)[head.layer]
            ends = []
            for share in (step, -step):

                def part_way(layer, output, head=head, blind=blind, share=share):
                    return output + share * (blind - output) if layer == head.layer else output

                with head_outputs(stock, part_way):
                    ends.append(likelihood(stock, prompt))
            assert found["attribution"][0][head] == pytest.approx((ends[0] - ends[1]) / 2 / step, rel=0.02, abs=3e-3)


@pytest.mark.parametrize("device", families.DEVICES)
def test_attribution_leaves_a_users_model_as_it_was_and_needs_no_trainable_weight(device):
    trainable, frozen = tiny.network(), tiny.network().requires_grad_(False).to(device)
    found = []
    for network in (trainable, frozen):
        model = vs.load(network, tiny.tokenizer())
        reading = Reading(model._info, PROMPT, RESPONSE, "attribution", hidden=(hiding([3, 4], len(PROMPT)),))
        found += reference.results(model, [reading])
    np.testing.assert_allclose(found[0]["attribution"], found[1]["attribution"], atol=1e-3)
    assert found[0]["attribution"].any() and all(weight.grad is None for weight in trainable.parameters())


@pytest.mark.parametrize("family", families.FAST)
def test_the_writes_of_heads_and_mlps_add_up_to_each_blocks_change(family, tmp_path):
    network, direction = families.network(family), reference.direction(0, 1)
    model = vs.load(families.saved(network, tmp_path), dtype="float32", device="cpu")
    asked = [Reading(model._info, each, RESPONSE, "writes", direction=direction) for each in (PROMPT, PROMPT[:5])]
    for reading, found in zip(asked, reference.results(model, asked), strict=True):
        unit = direction.vector / direction.norm
        along = reference.forward(network, reading.prompt, RESPONSE)[1].mean(1) @ unit
        np.testing.assert_allclose((found["heads"].sum(1) + found["mlps"])[1:], np.diff(along), atol=2e-3)
        if family == "llama":
            output = outputs_of(network, reading.prompt)[2][len(reading.prompt) :, 3].mean(0)
            weight = projection_of(reference.blocks_of(network)[2]).weight.detach()[:, -len(output) :]
            assert found["heads"][2, 3] == pytest.approx(float((weight @ output).numpy() @ unit), abs=1e-4)


def test_a_block_that_scales_its_parts_gives_no_writes():
    model = vs.load(tiny.network("granite", residual_multiplier=0.3), tiny.tokenizer())
    reading = Reading(model._info, PROMPT, RESPONSE, "writes", direction=reference.direction(0, 1))
    assert "fast path" in repr(model) and reference.results(model, [reading]) == [{}]
