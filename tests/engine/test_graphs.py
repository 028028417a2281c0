"""Steps that are replayed as CUDA graphs. On the CPU, a stand-in replays them."""

import pytest
import tiny
import torch
from engine import families, reference, replay

import voiceswitch as vs
from voiceswitch.engine import graphs
from voiceswitch.engine.batch import Batch
from voiceswitch.engine.caches.fixed_shape import FixedShapeCache
from voiceswitch.engine.hooks import Edits

MIXTURES = ("mixtral", "qwen3_moe")  # whether their experts make the host wait depends on the card and the dtype


@pytest.fixture(params=families.DEVICES)
def device(request):
    with replay.graphs_on(request.param), reference.using_cache("fixed shape"):
        yield request.param


@pytest.fixture
def steps_in_python(monkeypatch):
    """The shape of each step that is not a replay."""
    shapes, step = [], FixedShapeCache._step

    def noting(cache, *shape):
        shapes.append(shape)
        step(cache, *shape)

    monkeypatch.setattr(FixedShapeCache, "_step", noting)
    return shapes


def load(network, **options):
    return vs.load(network, tiny.tokenizer(), **options)


@pytest.mark.filterwarnings("ignore:.*without CUDA graphs")
@pytest.mark.parametrize("family", families.FAST)
def test_replays_match_stock_with_a_vector_for_each_row(family, device):
    network = families.network(family).to(device)
    model = load(network, batch_size=6)
    reference.assert_matches_stock(model, network)
    assert model._runner.graphs or family in MIXTURES


def test_python_runs_only_twice_for_each_shape_and_no_sampled_token_changes(device, steps_in_python):
    network = tiny.network(dtype=torch.float64).to(device)
    model = load(network, batch_size=5)
    trials = reference.mixed_trials(model, temperature=0.8)
    steps_in_python.clear()
    replayed = reference.results(model, trials)
    assert len(steps_in_python) == 2 * len(set(steps_in_python)) < 12  # to run it, and to capture it
    model._runner.graphs = False
    assert replayed == reference.results(model, trials)


def test_each_tokens_activation_is_shown_from_a_replay(device):
    network = tiny.network().to(device)
    model = load(network)
    trial, shown = reference.trial(model, [5, 6, 7], 5, steer=vs.Steer(reference.direction(0, 0))), []
    model._runner.sample([trial], lambda *_: None, watch=(2, lambda row, seen: shown.append((row.tokens[-1], seen))))
    tokens, activations = zip(*shown, strict=True)
    _, expected = reference.forward(network, trial.prompt.ids, tokens, trial.steer)
    torch.testing.assert_close(
        torch.tensor([*map(list, activations)]), torch.tensor(expected[2]).float(), atol=1e-3, rtol=0
    )


def moving_tables(monkeypatch):
    assign = Edits.assign

    def into_new_memory(edits, interventions):
        for tables in edits._tables.values():
            kept.append(dict(tables))  # a real graph would else read memory that has been freed
            tables |= {kind: table.clone() for kind, table in tables.items()}
        assign(edits, interventions)

    kept = []
    monkeypatch.setattr(Edits, "assign", into_new_memory)


def moving_sums(monkeypatch):
    arrange = Batch.arrange

    def into_new_memory(batch, rows):
        kept.append(batch._sums)
        batch._sums = batch._sums.clone()
        arrange(batch, rows)

    kept = []
    monkeypatch.setattr(Batch, "arrange", into_new_memory)


@pytest.mark.parametrize("fault", [moving_tables, moving_sums])
def test_a_replay_that_misses_new_vectors_or_sums_is_found_on_loading(fault, device, monkeypatch):
    fault(monkeypatch)
    network = tiny.network().to(device)
    with pytest.warns(vs.VoiceswitchWarning, match="without CUDA graphs, because a replay differs"):
        model = load(network, batch_size=4)
    reference.assert_matches_stock(model, network)


def test_a_model_whose_step_waits_for_the_device_goes_on_without_graphs(device):
    network = tiny.network().to(device)
    mlp = network.model.layers[1].mlp
    mlp.forward = lambda hidden, stock=mlp.forward: stock(hidden) if hidden.isfinite().all() else hidden
    with pytest.warns(vs.VoiceswitchWarning, match="cannot be captured .called a synchronizing"):
        model = load(network)
    reference.assert_matches_stock(model, network)


def test_a_users_own_hook_is_called_at_every_step(device):
    network = tiny.network(eos_token_id=None).to(device)
    model, calls = load(network), []
    network.lm_head.register_forward_hook(lambda *_: calls.append(None))
    with pytest.warns(vs.VoiceswitchWarning, match="hooks of its own"):
        (response,) = model.generate("Hi", max_tokens=9, temperature=0)
    assert len(calls) > len(response.token_ids) == 9


def test_running_out_of_memory_in_a_capture_halves_the_batch_and_keeps_graphs(device, monkeypatch):
    network = tiny.network().to(device)
    model = load(network)
    step, seen = FixedShapeCache._step, []

    def too_wide_to_capture(cache, rows, length):
        seen.append(rows)
        step(cache, rows, length)
        if seen.count(rows) == 2 and rows > 8:
            raise torch.OutOfMemoryError("CUDA out of memory.")

    monkeypatch.setattr(FixedShapeCache, "_step", too_wide_to_capture)
    reference.assert_matches_stock(model, network)
    assert seen[:3] == [12, 12, 6] and model._runner.graphs


def test_graphs_are_off_unless_asked_for(device, monkeypatch):
    monkeypatch.delenv(graphs.SWITCH)
    assert not load(tiny.network().to(device))._runner.graphs


def test_asking_for_graphs_in_vain_is_answered(monkeypatch):
    monkeypatch.setenv(graphs.SWITCH, "1")
    with pytest.warns(vs.VoiceswitchWarning, match="does not lie on one CUDA device"):
        assert load(tiny.network()).generate("Hi", max_tokens=2)
    monkeypatch.setenv(graphs.SWITCH, "yes")
    with pytest.raises(vs.VoiceswitchError, match="Set it to 1"):
        load(tiny.network())
