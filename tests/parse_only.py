"""Start each script with its arguments, and stop it as soon as it has parsed them. Bad arguments end this process."""

import argparse
import json
import runpy
import sys
from contextlib import suppress
from pathlib import Path


class Parsed(BaseException):
    pass


def parse_and_stop(parser, parse=argparse.ArgumentParser.parse_args):
    parse(parser)
    raise Parsed


argparse.ArgumentParser.parse_args = parse_and_stop
for script, *arguments in json.loads(sys.argv[1]):
    sys.argv = [script, *arguments]
    sys.path.insert(0, str(Path(script).parent))
    with suppress(Parsed):
        runpy.run_path(script, run_name="__main__")
        sys.exit(f"{script} never read its arguments.")
