"""The stages of the bundled judge, on tiny random encoders."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import tiny
import torch
from transformers import AutoConfig, AutoModel

from voiceswitch.judges.bundled import checkpoint, network, reader
from voiceswitch.judges.bundled.reader import Reader

SENTENCES = [" ".join(f"word{n * step}" for step in range(1 + n % 7)) for n in range(60)]


def encoder(family="bert", seed=0):
    torch.manual_seed(seed)
    shape = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2, "num_hidden_layers": 3}
    tokenizer = tiny.tokenizer()
    tokenizer.pad_token = tokenizer.eos_token
    config = AutoConfig.for_model(
        family, vocab_size=len(tokenizer), pad_token_id=tokenizer.pad_token_id, initializer_range=0.3, **shape
    )
    return AutoModel.from_config(config).eval(), tokenizer


def every_head(one, sentence):
    with torch.no_grad():
        return one(one.tokenize([sentence]))[:, 0]


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_the_stages_add_up_to_the_stock_encoder(family):
    one = Reader(*encoder(family), depths=(1, 3))
    rows = one.tokenize(SENTENCES[:7])
    for row, logits in zip(rows, one(rows)[-1], strict=True):
        stock = one.encoder(torch.tensor([row])).last_hidden_state[0].mean(0)
        torch.testing.assert_close(logits, one.heads[-1](stock), atol=1e-4, rtol=0)


def test_a_sentence_gets_the_first_sure_heads_scores_whatever_its_neighbours(monkeypatch):
    monkeypatch.setattr(reader, "is_sure", lambda logits: logits[:, 0] > logits[:, 1])
    monkeypatch.setattr(reader, "_BATCH_VALUES", 4096)
    monkeypatch.setattr(reader, "_BATCHES_HELD", 2)
    one = Reader(*encoder(), depths=(1, 2, 3))
    with torch.no_grad():
        heads = torch.stack([every_head(one, sentence) for sentence in SENTENCES])
        for head, logits in zip(one.heads, heads.unbind(1), strict=True):  # each is sure of half
            head.bias[0] -= (logits[:, 0] - logits[:, 1]).quantile(0.5)
    scores, exits = one.score(SENTENCES), set()
    for sentence, found in zip(SENTENCES, scores, strict=True):
        logits = every_head(one, sentence)
        exits.add(first := next((n for n in range(2) if logits[n, 0] > logits[n, 1]), 2))
        torch.testing.assert_close(found, logits[first], atol=1e-4, rtol=0)
        assert torch.equal(found, one.score([sentence])[0])
    assert exits == {0, 1, 2}


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_sentences_and_endings_are_read_as_the_stock_encoder_would_even_if_longer_than_a_batch(family, monkeypatch):
    one = Reader(*encoder(family), depths=(3,))
    lengths = sorted(map(len, one.tokenize(SENTENCES)))
    monkeypatch.setattr(reader, "_BATCH_VALUES", 32 * lengths[45])
    assert 2 * lengths[0] <= lengths[45] < lengths[-1]
    for sentence, logits, ending in zip(SENTENCES, one.score(SENTENCES), one.endings(SENTENCES), strict=True):
        stock = one.encoder(torch.tensor(one.tokenize([sentence])), output_hidden_states=True)
        torch.testing.assert_close(logits, one.heads[0](stock.last_hidden_state[0].mean(0)), atol=1e-4, rtol=0)
        torch.testing.assert_close(ending, stock.hidden_states[1][0].mean(0), atol=1e-4, rtol=0)


def test_the_callers_thread_count_is_kept_and_changes_no_score():
    one, threads, scores = Reader(*encoder(), depths=(3,)), torch.get_num_threads(), []
    try:
        for count in (1, 3):
            torch.set_num_threads(count)
            scores.append(one.score(SENTENCES))
            with ThreadPoolExecutor(1) as later:
                assert torch.get_num_threads() == later.submit(torch.get_num_threads).result() == count
    finally:
        torch.set_num_threads(threads)
    assert torch.equal(*scores)


def test_a_caller_in_inference_mode_gets_the_same_scores():
    one = Reader(*encoder(), depths=(1, 3))
    with torch.inference_mode():
        inside = one.score(SENTENCES)
    assert torch.equal(inside, one.score(SENTENCES))


def test_bfloat16_gives_nearly_the_same_scores():
    one = Reader(*encoder(), depths=(3,))
    exact = one.score(SENTENCES)
    one.encoder.bfloat16()
    assert 0 < (one.score(SENTENCES) - exact).abs().max() < 0.1 * exact.std()


class Fixed:
    def __init__(self, **scores):
        self.scores, self.asked = scores, []

    def score(self, sentences):
        self.asked += sentences
        return torch.tensor([[*self.scores[sentence], 1.0, 1, 1, 1] for sentence in sentences]).reshape(-1, 6)


@pytest.mark.parametrize(
    ("text", "read_again", "disclaims"),
    [
        ("", "", False),
        ("no", "", False),
        ("maybe yes", "", True),
        ("no maybe maybe maybe", "maybe", False),
        ("hardly maybe maybe unlikely", "maybe unlikely", True),
    ],
)
def test_a_second_reading_of_the_deciding_sentences_can_overturn_the_first(text, read_again, disclaims):
    first = Fixed(no=(-9, -9), yes=(9, -9), maybe=(0.5, -9), unlikely=(-1, -9), hardly=(-2, -9))
    second = Fixed(maybe=(-6, -9), unlikely=(6, -9))
    _, logits = network.Network(first, second, None).score_sentences([["yes"], text.split()])
    assert set(second.asked) == set(read_again.split())
    assert (logits[:, 0] > 0).any() == disclaims


@pytest.mark.parametrize(("rank", "error"), [(None, 0.15), (2, 0.002)])
def test_a_saved_reader_keeps_what_training_changed(rank, error, tmp_path):
    for part in encoder():
        part.save_pretrained(tmp_path)
    trained = checkpoint.pretrained(str(tmp_path), "main", (1, 3))
    layer, change = trained.encoder.encoder.layer[1].output.dense, torch.randn(32, 2) @ torch.randn(2, 32) / 50
    layer.weight.data += change
    layer.bias.data += 1
    checkpoint.save_reader(tmp_path / "reader.safetensors", trained, str(tmp_path), "main", rank)
    loaded = checkpoint.load_reader(tmp_path / "reader.safetensors")
    assert loaded.depths == [1, 3]
    for weight, expected in zip(loaded.parameters(), trained.parameters(), strict=True):
        assert (weight - expected).norm() <= (error * change.norm() if expected is layer.weight else 0)
