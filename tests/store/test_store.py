import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voiceswitch.core.job import Response
from voiceswitch.core.label import Label, Verdict
from voiceswitch.store.folder import reading_run, writing_run
from voiceswitch.store.label_store import JudgeId

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=25)
KEYS = ["a", "b", "007", "7", "1e3", "'; --", "%"]
keys = st.sampled_from(KEYS)
responses = st.builds(
    Response,
    st.text() | st.sampled_from(["007", "NULL", "a\0b"]),
    st.lists(st.integers(0, 2**31 - 1), max_size=5),
    st.sampled_from(["stop", "length"]),
    st.lists(st.floats(width=32, allow_nan=False), min_size=1, max_size=4).map(np.array),
)
labels = st.builds(
    Label,
    st.just("disclaimer"),
    st.integers(0, 2),
    st.none() | st.floats(0, 1),
    st.sampled_from([None, (0, 0), (2, 9)]),
)
JUDGES = [JudgeId("a", "1"), JudgeId("a", "01"), JudgeId("b", "1")]


@contextmanager
def new_folder():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@seeded
@given(st.lists(st.lists(st.tuples(keys, responses), max_size=4), min_size=1, max_size=4), st.sets(keys))
def test_the_first_result_under_a_key_comes_back_unchanged(writes, with_activations):
    first = dict(reversed([entry for done in writes for entry in done]))
    with new_folder() as folder:
        for done in writes:
            with writing_run(folder) as store:
                store.add(done, with_activations)
        with reading_run(folder) as store:
            assert store.stored(KEYS) == set(first)
            assert store.responses(KEYS) == first
            assert {key: list(vector) for key, vector in store.activations(KEYS).items()} == {
                key: list(first[key].activation) for key in with_activations & set(first)
            }


@seeded
@given(st.lists(st.tuples(st.sampled_from(JUDGES), keys, labels), max_size=12))
def test_each_judge_and_version_keeps_its_own_last_label(verdicts):
    with new_folder() as folder, writing_run(folder) as store:
        for judge, key, label in verdicts:
            store.labels.add(judge, [Verdict(key, (label,))])
        assert store.labels.judges() == sorted({judge for judge, _, _ in verdicts})
        for judge in JUDGES:
            assert store.labels.given(judge, KEYS) == {key: [label] for by, key, label in verdicts if by == judge}


@seeded
@given(st.dictionaries(st.text("ak/%_", max_size=3), st.text() | st.integers()), st.text("ak/%_", max_size=2))
def test_metadata_is_forgotten_by_their_literal_prefix(facts, prefix):
    with new_folder() as folder, writing_run(folder) as store:
        store.set_metadata(facts)
        store.forget_metadata(prefix)
        for name, value in facts.items():
            assert store.metadata(name) == (None if name.startswith(prefix) else value)


def test_a_write_that_fails_halfway_stores_nothing(tmp_path):
    def results():
        yield "a", Response("x", [1], "stop")
        raise KeyboardInterrupt

    with writing_run(tmp_path) as store:
        with pytest.raises(KeyboardInterrupt):
            store.add(results(), set())
        assert store.stored(["a"]) == set()


def test_more_keys_than_one_query_takes(tmp_path):
    with writing_run(tmp_path) as store:
        store.add([(str(n), {"mean": np.full(2, n, np.float32)}) for n in range(1201)], set())
        found = store.readings([str(n) for n in range(40_000)])
    assert [found[str(n)]["mean"][1] for n in range(len(found))] == list(range(1201))


def test_what_a_killed_write_left_is_cleared_away(tmp_path):
    (tmp_path / ".run.1.partial.db").touch()
    (tmp_path / ".a.1.partial.parquet123").mkdir()
    with writing_run(tmp_path):
        assert not (tmp_path / ".run.1.partial.db").exists()
