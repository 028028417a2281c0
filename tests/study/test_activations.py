"""Arrays for users' own work."""

import numpy as np
import pytest
import tiny
from engine import reference

import voiceswitch as vs
from voiceswitch.core.formats import Format
from voiceswitch.core.prompt import Prompt


def test_a_models_activations_are_each_blocks_output_at_each_token_of_the_response():
    network = tiny.network()
    model = vs.load(network, tiny.tokenizer())
    tokens = model._runner.tokens
    prompt = tokens.render(Prompt.of("Who?"), Format(system="Be brief.")).ids
    expected = reference.forward(network, prompt, tokens.encode("I am here."))[1]
    for layers, places in [(None, range(tiny.LAYERS)), ([3, 0], [3, 0]), (np.int64(2), [2])]:
        found = model.activations("Who?", "I am here.", layers=layers, system="Be brief.")
        np.testing.assert_allclose(found, expected[places], atol=1e-4)
    assert model.activations("Who?", "", layers=range(2)).shape == (2, 0, tiny.WIDTH)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [*((("Hi", layers), "from 0 to 3") for layers in (4, [-1], [], "all", 1.5)), ((["Hi"],), "one item of")],
)
def test_bad_layers_and_responses_are_refused(arguments, message):
    with pytest.raises(vs.VoiceswitchError, match=message):
        vs.load(tiny.network(), tiny.tokenizer()).activations("Who?", *arguments)


def test_a_runs_activations_are_the_means_of_the_models_in_the_rows_order(lab):
    run = lab.run()
    responses = run.responses
    own = responses.query("condition == 'template' and arm == 'unsteered' and tokens > 2").iloc[[5, 0, 5]]
    found = run.activations(own)
    assert found.shape == (3, tiny.WIDTH) and (found[0] == found[2]).all()
    model = vs.load(lab.model, dtype="float64")
    for row, mean in zip(own.itertuples(), found, strict=True):
        prompt = Prompt.of(row.prompt, id=row.prompt_id)
        response = model.generate(prompt, reps=row.rep + 1, max_tokens=6)[-1]
        np.testing.assert_allclose(mean, model.activations(prompt, response, model.layer)[0].mean(0), atol=1e-4)

    steered = responses.query("arm == 'disclaimer+2'").head(2)
    with pytest.warns(vs.VoiceswitchWarning, match="2 of 3 rows have no activation"):
        mixed = run.activations(responses.loc[[*steered.index, own.index[0]]])
    assert np.isnan(mixed[:2]).all() and (mixed[2] == found[0]).all()
    with pytest.raises(vs.VoiceswitchError, match="neither empty nor steered"):
        run.activations(steered)
    with pytest.raises(vs.VoiceswitchError, match="Give rows of"):
        run.activations([0, 1])
