"""What docs/judges.md promises of the bundled judge's corpus."""

import json
from pathlib import Path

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
