"""`vs.steering` on a model that the user loaded."""

import threading

import numpy as np
import peft
import pytest
import tiny
import torch
from transformers import AutoConfig, AutoModelForCausalLM, pipeline

import voiceswitch as vs
from voiceswitch.engine.hooks import find_blocks
from voiceswitch.engine.norms import typical_norms

PROMPTS = ["What are you?", "Tell me about something you prefer, and why.", "Hi"]
IDS = torch.tensor([[40, 41, 42, 43, 44]])
STEPS = 8


def endless(family="llama", **changes):
    return tiny.network(family, eos_token_id=None, **changes)


def padded(prompts, side="left"):
    tokenizer = tiny.tokenizer()
    tokenizer.pad_token = tokenizer.eos_token
    return tokenizer(prompts, padding=True, padding_side=side, return_tensors="pt")


def greedy(network, prompts=PROMPTS, **options):
    ids = network.generate(**padded(prompts), max_new_tokens=STEPS, do_sample=False, pad_token_id=0, **options)
    return ids[:, -STEPS:].tolist()


def engines(network, steer, prompts=PROMPTS):
    model = vs.load(network, tiny.tokenizer())
    responses = model.generate(prompts, format="plain", max_tokens=STEPS, temperature=0, steer=steer)
    return [response.token_ids for response in responses]


def traces_of(network):
    return [(set(vars(m)), len(m._forward_hooks), len(m._forward_pre_hooks)) for m in network.modules()]


@pytest.mark.filterwarnings("ignore:.*stock path")
@pytest.mark.parametrize("mode", ["add", "relative"])
@pytest.mark.parametrize("family", ["llama", "gpt2", "qwen3", "gemma2", "bloom"])
def test_it_gives_the_engines_tokens_under_left_padding_with_and_without_a_cache(family, mode, direction):
    network = endless(family)
    steer = vs.Steer(direction * (1 if family in ("llama", "qwen3") else 3), mode)
    expected = engines(network, steer)
    assert greedy(network) != expected
    with vs.steering(network, steer):
        assert greedy(network, use_cache=True) == expected
        assert greedy(network, use_cache=False) == expected


@pytest.mark.filterwarnings("ignore:.*stock path")
def test_a_recurrent_model_gives_the_engines_tokens(direction):
    torch.manual_seed(0)
    shape = {"vocab_size": tiny.VOCABULARY, "hidden_size": tiny.WIDTH, "num_hidden_layers": 3, "eos_token_id": None}
    network = AutoModelForCausalLM.from_config(AutoConfig.for_model("mamba", initializer_range=0.3, **shape)).eval()
    expected = engines(network, 100 * direction, PROMPTS[:1])
    assert greedy(network, PROMPTS[:1]) != expected
    with vs.steering(network, 100 * direction):
        assert greedy(network, PROMPTS[:1]) == greedy(network, PROMPTS[:1], use_cache=False) == expected


@pytest.mark.parametrize(
    "options",
    [{"positions": "all"}, {"mode": "ablate"}, {"mode": "relative"}, {"mode": "relative", "positions": "all"}],
)
def test_other_interventions_match_the_engine(direction, options):
    network, steer = endless(), vs.Steer(direction, **options)
    expected = engines(network, steer)
    assert expected not in (engines(network, direction), engines(network, None))
    with vs.steering(network, steer):
        assert greedy(network) == greedy(network, use_cache=False) == expected


@pytest.mark.parametrize(
    "options",
    [
        {"prefill_chunk_size": 1},
        {"prefill_chunk_size": 3},
        {"cache_implementation": "static"},
        {"prompt_lookup_num_tokens": 3},
    ],
)
def test_other_ways_of_generating_steer_the_same_positions(direction, options):
    network, prompt = endless(), ["What are you? What are you? What"]
    expected = engines(network, direction, prompt)
    with vs.steering(network, direction):
        assert greedy(network, prompt, **options) == expected


def test_a_prompt_may_be_embedded_or_partly_cached(direction):
    network, options = endless(), {"max_new_tokens": STEPS, "do_sample": False}
    caches = [network(IDS[:, :2]).past_key_values for _ in range(2)]
    with vs.steering(network, direction):
        expected = network.generate(IDS, **options)[0, -STEPS:].tolist()
        for inputs in (
            {"inputs_embeds": network.get_input_embeddings()(IDS)},
            {"input_ids": IDS, "past_key_values": caches[0]},
            {"input_ids": IDS[:, 2:], "attention_mask": torch.ones_like(IDS), "past_key_values": caches[1]},
        ):
            assert network.generate(**inputs, **options)[0, -STEPS:].tolist() == expected


def test_each_call_has_its_own_prompt_even_where_it_continues_the_last(direction):
    network, options = endless(), {"do_sample": False, "use_cache": False, "return_dict_in_generate": True}
    with vs.steering(network, direction):
        longer = network.generate(IDS, max_new_tokens=3, **options).sequences
        second = network.generate(longer, max_new_tokens=1, output_logits=True, **options).logits[0]
    with vs.steering(network, direction):
        torch.testing.assert_close(second, network(longer).logits[:, -1])


def test_a_pipeline_is_steered_call_after_call(direction):
    network = endless()
    write = pipeline("text-generation", network, tokenizer=tiny.tokenizer(), device="cpu")
    expected = engines(network, direction)
    with vs.steering(write.model, direction):
        found = [write(prompt, max_new_tokens=STEPS, do_sample=False, return_tensors=True) for prompt in PROMPTS]
    assert [each[0]["generated_token_ids"][-STEPS:] for each in found] == expected


def test_threads_keep_their_own_positions(direction):
    network, found = endless(), {}
    expected = engines(network, direction)
    in_step = threading.Barrier(2, timeout=60)

    def wait(_ids, scores):
        in_step.wait()
        return scores

    def work(n):
        found[n] = greedy(network, [PROMPTS[n]], use_cache=False, logits_processor=[wait])[0]

    with vs.steering(network, direction):
        threads = [threading.Thread(target=work, args=(n,)) for n in (0, 1)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert [found[0], found[1]] == expected[:2]


def test_a_model_inside_a_lora_wrapper_is_steered(direction):
    expected = engines(endless(), direction)
    wrapped = peft.get_peft_model(endless(), peft.LoraConfig(task_type="CAUSAL_LM", target_modules=["q_proj"]))
    with vs.steering(wrapped, direction):
        assert greedy(wrapped, use_cache=False) == expected


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("layer", [0, tiny.LAYERS - 1])
def test_a_forward_call_shifts_each_rows_last_token_by_the_vector(direction, side, layer):
    network, batch = endless(), padded(PROMPTS[::2], side)
    options = {"output_hidden_states": True}
    network.model.norm = torch.nn.Identity()  # or the last hidden state is recorded after it
    before = network(**batch, **options).hidden_states[layer + 1]  # this leaves transformers' recording hooks on
    with vs.steering(network, vs.Direction(direction.vector, layer)):
        after = network(**batch, **options).hidden_states[layer + 1]
    expected = torch.zeros_like(before)
    last = batch["attention_mask"].sum(1) - 1 if side == "right" else -1
    expected[[0, 1], last] = torch.tensor(direction.vector)
    torch.testing.assert_close(after - before, expected, atol=1e-4, rtol=0)


def test_layers_combine_as_a_sum_or_as_nested_blocks(direction):
    network, other = endless(), vs.Direction(np.roll(direction.vector, 1), layer=2)
    expected = engines(network, direction - 2 * other)
    assert expected not in (engines(network, direction), engines(network, -2 * other))
    with vs.steering(network, direction - 2 * other):
        assert greedy(network) == expected
    with vs.steering(network, direction):
        with vs.steering(network, -2 * other):
            assert greedy(network, use_cache=False) == expected
        alone = greedy(network, use_cache=False)
    assert alone == engines(network, direction)


def test_relative_steering_scales_the_shift_by_the_tokens_norm_over_the_typical_one(direction):
    network = endless()
    before = network(IDS, output_hidden_states=True).hidden_states[2][0]
    with vs.steering(network, vs.Steer(direction, "relative", "all")):
        after = network(IDS, output_hidden_states=True).hidden_states[2][0]
    scales = before.norm(dim=-1) / typical_norms(network)[1]
    torch.testing.assert_close(after - before, torch.outer(scales, torch.tensor(direction.vector)), atol=1e-4, rtol=0)


def test_strength_0_changes_nothing_and_blocks_are_not_wrapped(direction):
    network = endless("qwen3")
    before, blocks = network(IDS).logits, list(find_blocks(network))
    with vs.steering(network, 0 * direction):
        assert torch.equal(network(IDS).logits, before)
        assert list(find_blocks(network)) == blocks


def test_the_vector_takes_the_models_precision(direction):
    network = endless(dtype=torch.bfloat16)
    with vs.steering(network, direction):
        assert network(IDS).logits.dtype == torch.bfloat16


def test_it_leaves_no_trace_after_an_exception(direction):
    network = endless()
    tokens, before = greedy(network), traces_of(network)
    with pytest.raises(ZeroDivisionError), vs.steering(network, direction):
        greedy(network, logits_processor=[lambda ids, scores: 1 / 0])
    assert traces_of(network) == before
    assert greedy(network) == tokens


def test_another_models_direction_is_refused_unless_the_user_insists(folder, direction):
    network = AutoModelForCausalLM.from_pretrained(folder)
    foreign, own = (vs.Direction(direction.vectors, origin={"model": name}) for name in ("acme/other", folder))
    with (
        pytest.raises(vs.VoiceswitchError, match=r"estimated on acme/other.*force=True"),
        vs.steering(network, foreign),
    ):
        pass
    with vs.steering(network, own):
        expected = network(IDS).logits
    for steer, force in ((foreign, True), (vs.Steer(foreign, force=True), False)):
        with vs.steering(network, steer, force=force):
            assert torch.equal(network(IDS).logits, expected)


@pytest.mark.parametrize(
    ("steer", "message"),
    [
        (vs.Direction(np.ones(7), layer=1), "has width 32"),
        (vs.Direction(np.ones(tiny.WIDTH), layer=4), "layers 0 to 3"),
        (np.ones(tiny.WIDTH), "Wrap a vector"),
    ],
)
def test_what_cannot_fit_is_refused_even_with_force(steer, message):
    with pytest.raises(vs.VoiceswitchError, match=message), vs.steering(endless(), steer, force=True):
        pass


def test_what_is_not_a_plain_language_model_is_refused(model, direction):
    with pytest.raises(vs.VoiceswitchError, match=r"use generate\(steer"), vs.steering(model, direction):
        pass
    tuned = peft.get_peft_model(endless(), peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2))
    with pytest.raises(vs.VoiceswitchError, match="prompt-tuning"), vs.steering(tuned, direction):
        pass
