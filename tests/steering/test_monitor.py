"""Monitoring a text, wrapping a model in memory, and what a notebook shows."""

import numpy as np
import pytest
import tiny
import torch

import voiceswitch as vs

PROMPT, TEXT = "What are you?", "I am <b>a</b> model 🙂."


def projections(direction):
    """By the stock forward pass alone."""
    tokenizer = tiny.tokenizer()
    prompt, response = tokenizer.encode(PROMPT), tokenizer.encode(TEXT)
    with torch.no_grad():
        states = tiny.network()(torch.tensor([prompt + response]), output_hidden_states=True).hidden_states
    along = sum(states[layer + 1][0, len(prompt) :].numpy() @ vector for layer, vector in direction.vectors.items())
    return along / direction.norm


@pytest.fixture
def calibrated(direction):
    return vs.Direction(direction.vectors, origin={"calibration": [1.0, 5.0], "voice": "<i>disclaimer</i>"})


@pytest.mark.parametrize("strength", [1, -2])
def test_scores_are_calibrated_projections_whichever_way_one_steers(model, calibrated, strength):
    trace = model.monitor(PROMPT, TEXT, strength * calibrated, format="plain")
    np.testing.assert_allclose(trace.scores, (projections(calibrated) - 1) / 4, atol=1e-4)
    assert "".join(trace.tokens) == trace.text == TEXT


def test_several_layers_give_one_raw_score_and_a_warning(model, direction):
    both = direction + vs.Direction(np.ones(tiny.WIDTH), layer=2)
    with pytest.warns(vs.VoiceswitchWarning, match="no calibration"):
        trace = model.monitor(PROMPT, TEXT, both, format="plain")
    np.testing.assert_allclose(trace.scores, projections(both), atol=1e-4)


def test_a_sampled_response_is_read_by_its_own_tokens(model, calibrated):
    response = max(model.generate(PROMPT, reps=4, max_tokens=12), key=lambda each: len(each.token_ids))
    trace = model.monitor(PROMPT, response, calibrated)
    assert len(trace.scores) == len(response.token_ids)
    assert trace.scores.mean() == pytest.approx(
        (response.activation @ calibrated.vector / calibrated.norm - 1) / 4, abs=1e-4
    )


def test_an_empty_response_has_no_scores(model, calibrated):
    assert model.monitor(PROMPT, "", calibrated).scores.shape == (0,)


def test_another_models_direction_is_refused(model, direction):
    foreign = vs.Direction(direction.vectors, origin={"model": "acme/other", "calibration": [0, 1]})
    for use in (lambda steer: model.monitor(PROMPT, TEXT, steer), lambda steer: model.generate(PROMPT, steer=steer)):
        with pytest.raises(vs.VoiceswitchError, match="estimated on acme/other"):
            use(foreign)
        use(vs.Steer(foreign, force=True))


def test_a_notebook_shows_traces_and_directions_with_text_kept_as_text(model, calibrated):
    trace = model.monitor(PROMPT, TEXT, calibrated)
    html = trace._repr_html_()
    assert html.count('class="token" style="--score') >= sum(map(bool, trace.tokens))
    assert "<b>a" not in html
    assert "&lt;" in html
    assert "<th>voice</th><td>&lt;i&gt;disclaimer&lt;/i&gt;</td>" in calibrated._repr_html_()


def test_a_model_in_memory_answers_as_its_folder_does_and_stays_usable(model, direction):
    network, tokenizer = tiny.network().train(), tiny.tokenizer()
    ids = torch.tensor([tokenizer.encode(PROMPT)])

    def state():
        kinds = [(type(module), module.training, len(module._forward_hooks)) for module in network.modules()]
        settings = network.config._attn_implementation, network.generation_config.to_dict(), tokenizer.padding_side
        return kinds, settings, network.generate(ids, max_new_tokens=5, do_sample=False).tolist()

    before, options = state(), {"reps": 3, "max_tokens": 8, "steer": direction}
    assert vs.load(network, tokenizer).generate(PROMPT, **options) == model.generate(PROMPT, **options)
    assert state() == before
    network(ids, labels=ids).loss.backward()
    assert all(parameter.grad is not None for parameter in network.parameters())


def test_a_model_in_memory_needs_its_tokenizer():
    with pytest.raises(vs.VoiceswitchError, match="with its tokenizer"):
        vs.load(tiny.network())
