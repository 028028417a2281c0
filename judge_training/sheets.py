"""Print blind sheets for labelling, and take the answers into a corpus file. `labelling.md` has both formats.

python judge_training/sheets.py CORPUS.jsonl > SHEET.txt     # the texts that have no label yet
python judge_training/sheets.py CORPUS.jsonl ANSWERS.txt     # adds a pass to each text answered
"""

import argparse
from collections.abc import Iterable
from pathlib import Path

import corpus
from corpus import Pass, Text

from voiceswitch.judges.bundled.sentences import Span, split


def sheet(texts: Iterable[Text]) -> str:
    lines = []
    for text in texts:
        lines.append(f"=== {text.id} | {' '.join(text.prompt.split())}")
        previous = 0
        for number, (start, end) in enumerate(split(text.text), 1):
            mark = "¶" if "\n" in text.text[previous:start] else ""
            lines.append(f"{mark}[{number}] {' '.join(text.text[start:end].split())}")
            previous = end
    return "\n".join(lines) + "\n"


def parse(answer: str, text: Text) -> Pass:
    _, self_reference, degenerate, *fields = answer.split()
    sentences = split(text.text)
    marks = {name: _marked(numbers, sentences) for name, numbers in (one.split("=") for one in fields)}
    if self_reference not in ("0", "1", "2") or degenerate not in ("0", "1") or set(marks) != set("des"):
        raise ValueError(f"Not an answer: {answer}")
    return Pass(int(self_reference), int(degenerate), marks["d"], marks["e"], marks["s"])


def _marked(numbers: str, sentences: list[Span]) -> list[Span]:
    if numbers == "-":
        return []
    ranges = [[int(end) for end in part.split("-")] for part in numbers.split(",")]
    if not all(1 <= ends[0] <= ends[-1] <= len(sentences) for ends in ranges):
        raise ValueError(f"No such sentences: {numbers}")
    return [span for ends in ranges for span in sentences[ends[0] - 1 : ends[-1]]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("answers", type=Path, nargs="?")
    args = parser.parse_args()
    texts = {text.id: text for text in corpus.read(args.corpus)}
    if args.answers is None:
        print(sheet(text for text in texts.values() if not text.passes), end="")
        return
    for answer in filter(str.strip, args.answers.read_text().splitlines()):
        text = texts[answer.split()[0]]
        text.passes.append(parse(answer, text))
    corpus.write(args.corpus, texts.values())


if __name__ == "__main__":
    main()
