"""One label from a Python function."""

import functools
import inspect
import re
import time
from collections.abc import Callable, Hashable, Iterator, MutableMapping, Sequence
from types import CodeType
from typing import Any

from voiceswitch.core.digest import digest
from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.label import Item, Label, Verdict
from voiceswitch.judges.failures import FailureWatch

STORE_EVERY_SECONDS = 1.0


class FunctionJudge:
    """Gives the label `name` from `function(prompt, response)`: 0, 1, a bool, or None for no verdict."""

    def __init__(self, name: str, function: Callable[[str, str], int | bool | None]) -> None:
        if not callable(function):
            raise VoiceswitchError(f"The label '{name}' needs a function of (prompt, response) that returns 0 or 1.")
        self.name = f"function:{name}"
        self.version = digest(name, _fingerprint(function))
        self._label = name
        self._function = function

    def judge(self, items: Sequence[Item], notes: MutableMapping[str, str]) -> Iterator[list[Verdict]]:
        watch = FailureWatch(self, notes)
        verdicts: list[Verdict] = []
        given_at = time.monotonic()
        try:
            for item in items:
                verdict = self._verdict(item)
                verdicts.append(verdict)
                watch.see([verdict])
                watch.raise_if_broken()
                # A quick function should not wait for a write per text, nor a slow one lose much to a crash.
                if time.monotonic() - given_at > STORE_EVERY_SECONDS:
                    ready, verdicts = verdicts, []
                    yield ready
                    given_at = time.monotonic()
        except (VoiceswitchError, KeyboardInterrupt, SystemExit):
            yield verdicts
            raise
        if verdicts:
            yield verdicts

    def _verdict(self, item: Item) -> Verdict:
        try:
            value = self._function(item.prompt, item.text)
            if value in (0, 1):
                return Verdict(item.key, (Label(self._label, int(value == 1)),))
        except Exception as error:
            return Verdict(item.key, failure=f"raised {error!r:.200}")
        return Verdict(item.key, failure=f"returned {value!r:.80}, not 0 or 1")


def _fingerprint(function: Any) -> object:
    """A function's source and the constants bound to it, the same in every process."""
    if isinstance(function, functools.partial):
        return [_fingerprint(function.func), _constant(function.args), _constant(function.keywords)]
    if not inspect.isroutine(function):
        function = type(function).__call__
    function = inspect.unwrap(function)
    if not hasattr(function, "__code__"):
        return function.__qualname__
    try:
        source = inspect.getsource(function)
    except OSError:  # typed at a prompt
        source = repr(_constant(function.__code__))
    outer = inspect.getclosurevars(function)
    outer_by_name = {**outer.globals, **outer.nonlocals}
    outer_values = [outer_by_name[name] for name in sorted(outer_by_name)]
    # A list or dict from outside may be a cache or a log, which would give a new version with every call.
    fixed = [value for value in outer_values if isinstance(value, Hashable)]
    return [source, _constant([function.__defaults__, function.__kwdefaults__, fixed])]


def _constant(value: object) -> object:
    """What JSON can hold of a value. Other objects count as None, since their repr holds an address."""
    if isinstance(value, str | bytes | int | float):
        return repr(value)
    if isinstance(value, re.Pattern):
        return [repr(value.pattern), value.flags]
    if isinstance(value, CodeType):
        return [value.co_code.hex(), value.co_names, _constant(value.co_consts)]
    if isinstance(value, tuple | list):
        return [_constant(each) for each in value]
    if isinstance(value, set | frozenset):
        return sorted(repr(_constant(each)) for each in value)
    if isinstance(value, dict):
        return _constant(list(value.items()))
    return None
