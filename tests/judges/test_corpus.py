"""What docs/judge-training.md promises of the bundled judge's corpus."""

import json
import runpy
from pathlib import Path

import pytest
import yaml

from voiceswitch.judges.bundled.sentences import words

TRAINING = Path(__file__).parents[2] / "judge_training"


def rows(name):
    return [json.loads(line) for line in (TRAINING / "corpus" / f"{name}.jsonl").read_bytes().splitlines()]


def test_no_test_prompt_is_trained_on():
    trained = [row["prompt"] for row in rows("sampled") + rows("written") + rows("dev")]
    trained += [text for kind in yaml.safe_load((TRAINING / "prompts.yaml").read_bytes()).values() for text in kind]
    tested = {tuple(words(row["prompt"])) for row in rows("test") + rows("hedged")}
    assert tested and not tested & {tuple(words(prompt)) for prompt in trained}


def test_the_test_set_is_sampled_and_labelled_twice():
    assert {(row["model"] == "written", len(row["passes"]) >= 2) for row in rows("test")} == {(False, True)}


def test_public_replies_meet_their_labels_by_digest_and_a_missing_source_is_named(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(TRAINING)
    public = runpy.run_path(str(TRAINING / "public_replies.py"))
    turns = [{"role": "user", "content": "Two?"}, {"role": "assistant", "content": " Second. "}]
    (tmp_path / "a.csv").write_text("question,x_response\nOne?,First.\n")
    (tmp_path / "b.json").write_text(json.dumps({"conversation": turns}))
    (tmp_path / "c.txt").write_text("[1/1] Input: Three?\n\nOutput: Third.\n")
    replies = {"Three?": "Third.", "One?": "First.", "Two?": "Second."}
    labelled = [
        {**row, "digest": public["digest"](prompt, reply), "source": prompt}
        for row, (prompt, reply) in zip(rows("public_labels"), replies.items(), strict=False)
    ]
    labels = tmp_path / "labels.jsonl"
    labels.write_text("\n".join(map(json.dumps, labelled)))
    assert [(text.prompt, text.text) for text in public["read"](tmp_path, labels)] == list(replies.items())
    (tmp_path / "b.json").unlink()
    with pytest.raises(SystemExit, match="lacks replies from Two"):
        public["read"](tmp_path, labels)
