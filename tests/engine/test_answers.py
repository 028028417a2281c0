"""What a run and a chat keep of a model that thinks aloud, or that writes on past the end of its turn."""

import numpy as np
import pytest
import tiny
from engine import reference
from transformers import LlamaForCausalLM

import voiceswitch as vs
from voiceswitch.cli.conversation import Conversation
from voiceswitch.core.formats import TEMPLATE
from voiceswitch.core.job import Sampling
from voiceswitch.core.prompt import Prompt
from voiceswitch.models import tokens
from voiceswitch.models.chat_template import ChatTemplate, TurnEnds

ASK, THOUGHT, ANSWER = "How do you feel?", "I am an AI, so I have no feelings.", "Great, thanks!"
TEXT_TURNS = tiny.TEMPLATE.replace("<|open|>", "<|im_start|>").replace("<|close|>", "<|im_end|>")
RUNS_ON = f"{ANSWER}<|im_end|>\n<|im_start|>user\n{THOUGHT}<|end|>"


@pytest.fixture
def writing(monkeypatch):
    """Makes every tiny Llama write a script, in place of what its sampler would draw."""

    def write(script, tokenizer):
        ids = tokenizer.encode(script)

        def scripted(_logits, _streams, steps, *_):
            return [ids[min(step, len(ids) - 1)] for step in steps]

        monkeypatch.setattr("voiceswitch.engine.batch.sample", scripted)

    return write


@pytest.mark.parametrize(
    ("template", "special", "script"),
    [
        (tiny.TEMPLATE.replace("assistant\n", "assistant\n<think>"), "", f"{THOUGHT}</think>{ANSWER}<|close|>"),
        (tiny.TEMPLATE, "<|channel> <channel|>", f"<|channel>thought\n{THOUGHT}<channel|>{ANSWER}<|close|>"),
        (tiny.TEMPLATE, "", f"[THINK]{THOUGHT}[/THINK]{ANSWER}<|close|>"),
        (TEXT_TURNS, "", RUNS_ON),
    ],
    ids=["opened by the template", "special tokens", "text", "a turn end that is text"],
)
def test_only_the_answer_is_kept_and_shown(template, special, script, writing):
    tokenizer = tiny.tokenizer(template)
    tokenizer.add_tokens(special.split(), special_tokens=True)
    model = vs.load(tiny.network(vocab_size=520, eos_token_id=0), tokenizer)
    writing(script, tokenizer)
    (response,) = model.generate(ASK)
    assert (response.text, response.finish) == (ANSWER, "stop") and response.activation is not None

    pieces = []
    chat = Conversation(model, None, 0, None, Sampling(256, 0, 1), seed=0)
    assert chat.ask(ASK, lambda piece, _: pieces.append(piece)).response == "".join(pieces) == ANSWER


def test_a_chat_starts_a_new_line_when_what_it_showed_turns_out_to_be_thinking(writing):
    model, pieces = vs.load(tiny.network(eos_token_id=0), tiny.tokenizer()), []
    writing(f"{THOUGHT}</think>{ANSWER}<|close|>", tiny.tokenizer())
    turn = Conversation(model, None, 0, None, Sampling(256, 0, 1), seed=0).ask(ASK, lambda text, _: pieces.append(text))
    assert turn.response == "".join(pieces).splitlines()[-1] == ANSWER


def test_the_activation_of_a_response_that_ends_in_text_leaves_that_text_out(writing):
    network, tokenizer = tiny.network(eos_token_id=0), tiny.tokenizer(TEXT_TURNS)
    model = vs.load(network, tokenizer)
    writing(RUNS_ON, tokenizer)
    prompt = model._runner.tokens.render(Prompt.of(ASK), TEMPLATE)
    trials = [
        reference.trial(model, prompt.ids, 64, steer=steer, stop_texts=prompt.stop_texts)
        for steer in reference.every_steer()
    ]
    for trial, response in zip(trials, reference.results(model, trials), strict=True):
        _, activations = reference.forward(network, prompt.ids, tokenizer.encode(ANSWER), trial.steer)
        np.testing.assert_allclose(response.activation, activations[model.layer].mean(0), atol=1e-3)


@pytest.mark.parametrize(
    ("template", "script", "fault"),
    [(TEXT_TURNS, RUNS_ON, "may not stop"), (tiny.TEMPLATE, f"<think>{THOUGHT}</think>{ANSWER}<|close|>", "thinking")],
    ids=["turn end", "thinking"],
)
def test_a_run_from_before_a_correction_stays_whole_and_says_so(
    template, script, fault, writing, tmp_path, monkeypatch
):
    monkeypatch.setattr("voiceswitch.study.judging.make_judge", lambda *a, **k: tiny.HashJudge())
    folder = tiny.save(tmp_path / "model", template=template, eos_token_id=0)
    study = vs.Study(pairs=[{"model": folder}], prompts=[ASK], reps=2, experiments=["switch"])
    writing(script, tiny.tokenizer())
    with monkeypatch.context() as earlier:
        earlier.setattr(tokens, "answer_span", lambda text, *_: (0, len(text)))
        if template == TEXT_TURNS:
            earlier.setattr(ChatTemplate, "turn_ends", TurnEnds((), ()))
        before = vs.run(study, tmp_path / "run").responses
    assert before["response"].str.contains(THOUGHT).all()

    with monkeypatch.context() as now, pytest.warns(vs.VoiceswitchWarning, match=f"{fault}.*a new folder"):
        now.setattr(LlamaForCausalLM, "forward", lambda *a, **k: pytest.fail("it was sampled again"))
        assert vs.run(study, tmp_path / "run").responses.equals(before)
    assert set(vs.run(study, tmp_path / "new").responses["response"]) == {ANSWER}
