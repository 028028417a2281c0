import pandas as pd
import pytest

from voiceswitch.core.finding import Finding
from voiceswitch.method.agreement import compare, disagreements


def labels(**columns):
    return pd.DataFrame(columns, dtype="Int64").rename(index="k{}".format)


A = labels(disclaimer=[1, 1, 1, 1, 0, 0, 0, 0, None], self_reference=[0, 1, 2, 2, None, None, None, None, None])
B = labels(disclaimer=[1, 1, 1, 0, 0, 0, 0, 0, 1], self_reference=[0, 1, 2, 1, 0, 0, 0, 0, 0]).iloc[::-1]


def test_kappa_and_confusion_by_key_without_missing_labels():
    finding = compare(A, B, "bundled", "person:ann")
    disclaimer, self_reference = (finding.data["labels"][name] for name in ("disclaimer", "self_reference"))
    assert (disclaimer["n"], disclaimer["confusion"]) == (8, [[4, 0], [1, 3]])
    assert disclaimer["kappa"]["low"] < disclaimer["kappa"]["value"] == pytest.approx(0.75)
    assert self_reference["kappa"]["value"] == pytest.approx(0.8)  # unweighted, it would be 7/11
    assert finding.summary == ["bundled and person:ann differ on 2 of 12 labels."]
    assert Finding.model_validate_json(finding.model_dump_json()) == finding


def test_disagreements_come_with_their_words():
    texts = pd.DataFrame({"prompt": "Q", "response": [f"R{number}" for number in range(9)]}, index=A.index)
    assert disagreements(A, B, "a", "b", texts).to_numpy().tolist() == [
        ["k3", "self_reference", 2, 1, "Q", "R3"],
        ["k3", "disclaimer", 1, 0, "Q", "R3"],
    ]
    assert compare(A, B, "a", "b", texts).tables[-1].rows[1] == ["disclaimer", 1, 0, "R3"]


def test_table_names_are_file_names_unique_to_the_pair():
    names = [table.name for other in ("x:a/b", "x:a-b") for table in compare(A, B, "bundled", other).tables]
    assert len(set(names)) == len(names) == 8
    assert not set("".join(names)) & set(":/ ")


def test_too_little_to_compare_is_said():
    same = labels(degenerate=[0, 0, 0])
    finding = compare(same, same, "a", "b")
    assert finding.data["labels"]["degenerate"]["kappa"] is None
    assert "degenerate has no kappa" in finding.warnings[0]
    assert compare(A, same, "a", "b").tables == []
