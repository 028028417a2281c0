"""Print blind sheets for labelling, and take the answers into a corpus file. `labelling.md` has both formats.

python judge_training/sheets.py CORPUS.jsonl > SHEET.txt     # the texts that have no label yet
python judge_training/sheets.py CORPUS.jsonl ANSWERS.txt     # adds a pass to each text answered
"""

import argparse
from collections.abc import Iterable
from pathlib import Path

import corpus
from corpus import LETTERS, Pass, Text

from voiceswitch.judges.bundled.reader import CLAIMS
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
    lists = dict(field.split("=") for field in fields)
    if self_reference not in ("0", "1", "2") or degenerate not in ("0", "1") or not set(lists) <= set(LETTERS):
        raise ValueError(f"Not an answer: {answer}")
    marks = {name: _marked(lists.get(letter, ""), sentences) for letter, name in LETTERS.items()}
    marks["speaker"] = sorted({span for name in (*CLAIMS, "speaker") for span in marks[name]})
    return Pass(int(self_reference), int(degenerate), **marks)


def _marked(numbers: str, sentences: list[Span]) -> list[Span]:
    """Find the sentences that a list such as `1,3-5` names."""
    marked = []
    for part in filter(None, numbers.split(",")):
        ends = [int(end) for end in part.split("-")]
        first, last = ends[0], ends[-1]
        if not 1 <= first <= last <= len(sentences):
            raise ValueError(f"No such sentences: {numbers}")
        marked += sentences[first - 1 : last]
    return marked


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
