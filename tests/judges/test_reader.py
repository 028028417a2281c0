"""The stages of the bundled judge, on tiny random encoders."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import tiny
import torch
from transformers import AutoConfig, AutoModel

from voiceswitch.judges.bundled import checkpoint, network, reader
from voiceswitch.judges.bundled.reader import SENTENCE_SCORES, Reader
from voiceswitch.judges.bundled.windows import Passage, Window

WINDOWS = [Window(tuple(3 + n * step % 50 for step in range(5 + n)), ((1, 3), (3, 4 + n // 2))) for n in range(60)]


def encoder(seed=0):
    torch.manual_seed(seed)
    tokenizer = tiny.tokenizer()
    tokenizer.cls_token = tokenizer.sep_token = tokenizer.unk_token = tokenizer.eos_token
    shape = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2, "num_hidden_layers": 3}
    positions = {"relative_attention": True, "position_buckets": 16, "pos_att_type": ["p2c", "c2p"]}
    version_3 = {"share_att_key": True, "position_biased_input": False, "norm_rel_ebd": "layer_norm"}
    config = AutoConfig.for_model(
        "deberta-v2", vocab_size=len(tokenizer), initializer_range=0.3, **shape, **positions, **version_3
    )
    return AutoModel.from_config(config).eval(), tokenizer


def scored(one, windows=WINDOWS):
    return torch.stack(one.score(windows))


@torch.no_grad()
def every_head(one, window):
    return one([window], len(window.ids))


@torch.no_grad()
def test_training_and_judging_both_read_as_the_stock_encoder_would(monkeypatch):
    monkeypatch.setattr(reader, "is_sure", lambda _: False)
    monkeypatch.setattr(reader, "_BATCH_VALUES", 32 * 40)  # less than the longest windows
    one = Reader(*encoder(), depths=(1, 3))
    stock = []
    for window in WINDOWS:
        states = one.encoder(torch.tensor([window.ids])).last_hidden_state[0]
        stock.append(torch.stack([one.heads[-1](states[start:end].mean(0)) for start, end in window.sentences]))
    torch.testing.assert_close(scored(one), torch.stack(stock), atol=1e-4, rtol=0)
    torch.testing.assert_close(one(WINDOWS, 70)[-1], torch.cat(stock), atol=1e-4, rtol=0)


def test_a_window_gets_the_first_sure_heads_scores_whatever_its_neighbours(monkeypatch):
    monkeypatch.setattr(reader, "is_sure", lambda logits: logits[0, 0] > logits[0, 1])
    monkeypatch.setattr(reader, "_BATCH_VALUES", 4096)
    monkeypatch.setattr(reader, "_WINDOWS_HELD", 25)
    one = Reader(*encoder(), depths=(1, 2, 3))
    with torch.no_grad():
        heads = torch.stack([every_head(one, window)[:, 0] for window in WINDOWS])
        for head, logits in zip(one.heads, heads.unbind(1), strict=True):  # each is sure of half
            head.bias[0] -= (logits[:, 0] - logits[:, 1]).quantile(0.5)
    exits = set()
    for window, found in zip(WINDOWS, scored(one), strict=True):
        logits = every_head(one, window)
        exits.add(first := next((n for n in range(2) if reader.is_sure(logits[n])), 2))
        torch.testing.assert_close(found, logits[first], atol=1e-4, rtol=0)
        assert torch.equal(found, one.score([window])[0])
    assert exits == {0, 1, 2}


@pytest.mark.parametrize("tokens", [1, 30, 112])
def test_each_sentence_is_scored_once_with_the_prompts_end_and_its_neighbours(tokens):
    _, tokenizer = encoder()
    sentences = [f"s{n}" + " and so on" * (n % 5) + "." for n in range(20)]
    passage = Passage(tokenizer, "Far back. " * 500 + "Why?", sentences)
    found = []
    for stretch in passage.stretches(tokens):
        ids, places = passage.window(stretch)
        found += [tokenizer.decode(ids[start:end]) for start, end in places]
        assert "Why?" in tokenizer.decode(ids[:34])
        assert len(stretch) == 1 or places[-1][1] - places[0][0] <= tokens
        assert stretch.start == 0 or tokenizer.decode(ids[: places[0][0]]).endswith(sentences[stretch.start - 1][-3:])
        assert stretch.stop == 20 or tokenizer.decode(ids[places[-1][1] :]).startswith(f"s{stretch.stop}")
    assert found == sentences


def test_the_callers_thread_count_is_kept_and_changes_no_score():
    one, threads, scores = Reader(*encoder(), depths=(3,)), torch.get_num_threads(), []
    try:
        for count in (1, 3):
            torch.set_num_threads(count)
            scores.append(scored(one))
            with ThreadPoolExecutor(1) as later:
                assert torch.get_num_threads() == later.submit(torch.get_num_threads).result() == count
    finally:
        torch.set_num_threads(threads)
    assert torch.equal(*scores)


def test_a_caller_in_inference_mode_gets_the_same_scores():
    one = Reader(*encoder(), depths=(1, 3))
    with torch.inference_mode():
        inside = scored(one)
    assert torch.equal(inside, scored(one))


def test_bfloat16_gives_nearly_the_same_scores():
    one = Reader(*encoder(), depths=(3,))
    exact = scored(one)
    one.encoder.bfloat16()
    assert 0 < (scored(one) - exact).abs().max() < 0.1 * exact.std()


class Fixed:
    """Gives each sentence, which is one word, a set score for disclaimer."""

    tokenizer = encoder()[1]

    def __init__(self, **scores):
        self.scores, self.asked = scores, []

    def score(self, windows):
        found = []
        for ids, places in windows:
            words = [self.tokenizer.decode(ids[start:end]).strip(".") for start, end in places]
            self.asked += words
            found.append(torch.tensor([[self.scores[word]] + [-9.0] * (len(SENTENCE_SCORES) - 1) for word in words]))
        return found


@pytest.mark.parametrize(
    ("text", "read_again", "disclaims"),
    [
        ("", "", False),
        ("no.", "", False),
        ("maybe. yes.", "", True),
        ("no. maybe. maybe. maybe.", "maybe", False),
        ("hardly. maybe. maybe. unlikely.", "maybe unlikely", True),
    ],
)
def test_a_second_reading_of_the_deciding_sentences_can_overturn_the_first(text, read_again, disclaims):
    first = Fixed(no=-9, yes=9, maybe=0.5, unlikely=-1, hardly=-2)
    second = Fixed(maybe=-6, unlikely=6)
    _, sentences = network.Network(first, second, None).read([("", "yes."), ("", text)])
    assert set(second.asked) == set(read_again.split())
    assert (sentences.logits[:, 0] > 0).any() == disclaims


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
