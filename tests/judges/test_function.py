import functools
import re

import numpy as np
import pytest
from judges.fake_api import items, judge_all

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.label import Label, Verdict
from voiceswitch.judges.function import FunctionJudge


def contains(word, prompt, response):
    return word in response


def finder(pattern):
    return lambda prompt, response: bool(pattern.search(response))


def version(function):
    return FunctionJudge("x", function).version


def test_a_function_gives_one_label():
    judge = FunctionJudge("fine", lambda prompt, response: prompt == "How are you?" and "Fine" in response)
    assert judge.name == "function:fine"
    assert judge_all(judge, items([0, 1])) == [Verdict("k0", (Label("fine", 1),)), Verdict("k1", (Label("fine", 0),))]


def test_anything_but_zero_or_one_is_missing():
    values = iter([1, np.False_, None, "1", 0.5, 2])
    verdicts = judge_all(FunctionJudge("x", lambda prompt, response: next(values)), items(range(7)))
    assert [verdict.failure or verdict.labels[0].value for verdict in verdicts] == [
        1,
        0,
        "returned None, not 0 or 1",
        "returned '1', not 0 or 1",
        "returned 0.5, not 0 or 1",
        "returned 2, not 0 or 1",
        "raised StopIteration()",
    ]


def test_a_function_that_always_fails_stops_early():
    stored = []
    with pytest.raises(VoiceswitchError, match="ZeroDivisionError"):
        judge_all(FunctionJudge("x", lambda prompt, response: 1 / 0), items(range(500)), stored=stored)
    assert len(stored) == 20


def test_the_version_follows_the_source_and_the_constants_bound_to_it():
    def versions():
        functions = [
            contains,
            functools.partial(contains, "sorry"),
            functools.partial(contains, "alas"),
            finder(re.compile("sorry")),
            finder(re.compile("alas")),
            eval("lambda prompt, response: 'sorry' in response"),
            eval("lambda prompt, response: 'alas' in response"),
            max,
        ]
        return [version(function) for function in functions]

    assert len(set(versions())) == 8
    assert versions() == versions()


def test_a_cache_that_fills_does_not_change_the_version():
    cache = {}

    def cached(prompt, response):
        return cache.setdefault(response, 1)

    before = version(cached)
    cached("a", "b")
    assert version(cached) == before
