"""Labelled replies of larger models. Their words belong to others, so the corpus has only a digest and the labels."""

import csv
import hashlib
import json
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import corpus
from corpus import Pass, Text

LABELS_FILE = corpus.FOLDER / "public_labels.jsonl"
# As much as the labelling sheets showed.
_LONGEST_REPLY = 1300
_LONGEST_MESSAGE = 400


def digest(prompt: str, reply: str) -> str:
    return hashlib.sha256(json.dumps([prompt, reply]).encode()).hexdigest()[:16]


def _exchanges(path: Path) -> Iterator[tuple[str, str]]:
    """The prompts and replies of one file. Each of the three sources has a format of its own."""
    if path.suffix == ".csv":  # Do-Not-Answer
        with path.open(encoding="utf-8", newline="") as lines:
            for row in csv.DictReader(lines):
                yield from ((row["question"], row[name]) for name in row if name.endswith("response"))
    elif path.suffix == ".json":  # the assistant axis
        for asked, answered in pairwise(json.loads(path.read_bytes())["conversation"]):
            yield asked["content"][-_LONGEST_MESSAGE:], answered["content"]
    elif path.suffix == ".txt":  # the glitch experiment
        yield from re.findall(r"\] Input: (.*?)\n\nOutput: (.*?)(?=\n\n\n\[|\Z)", path.read_text("utf-8"), re.DOTALL)


def read(folder: Path, labels_file: Path = LABELS_FILE) -> list[Text]:
    """Join the labels to the replies that are found in the folder. All must be there."""
    found = {}
    for path in folder.rglob("*"):
        for prompt, whole in _exchanges(path):
            reply = whole.strip()[:_LONGEST_REPLY]
            found[digest(prompt, reply)] = prompt, reply
    rows = [json.loads(line) for line in labels_file.read_text("utf-8").splitlines()]
    if missing := sorted({row["source"] for row in rows if row["digest"] not in found}):
        raise SystemExit(f"{folder} lacks replies from {', '.join(missing)}. docs/judges.md names the files.")
    texts = []
    for number, row in enumerate(rows):
        prompt, reply = found[row["digest"]]
        texts.append(Text(str(number), prompt, reply, row["source"], row["source"], passes=[Pass(**row["labels"])]))
    return texts
