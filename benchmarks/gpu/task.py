"""What a part is told by the command, and how it adds to the table."""

import json
import sys
from pathlib import Path

_given = json.loads(sys.argv[1])
DEVICE = _given["device"]
TINY = _given["tiny"]
OUT = Path(_given["out"])
ON_CUDA = DEVICE.startswith("cuda")
ROOT = Path(__file__).resolve().parents[2]


def note(measure, result, passed=True):
    """Written at once, so that it outlives a crash or the time limit."""
    print(f"{measure}: {result}")
    with Path(_given["rows"]).open("a") as rows:
        print(json.dumps([measure, result, bool(passed)]), file=rows)
