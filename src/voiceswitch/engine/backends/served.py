"""Doing trials on a model behind an API."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.job import Ability, Deliver, Job, Response, Trial, Unanswered
from voiceswitch.core.model_info import SERVED, ModelInfo
from voiceswitch.core.thinking import without_thinking
from voiceswitch.engine.backends.backend import Backend
from voiceswitch.models.hub import Source
from voiceswitch.providers import API
from voiceswitch.providers.exchange import CUT_OFF, NO_ANSWER, REFUSED, Reply, Request
from voiceswitch.providers.in_flight import MAX_OUTAGES, ask_each

_SEEDS = 2**31  # what every server takes
_UNKNOWN_TOKEN = -1
_Outcome = tuple[str, Response | Unanswered]


class ServedBackend(Backend):
    """`approve` raises unless the user agrees to pay. It is called once, before the first request."""

    def __init__(self, api: API, approve: Callable[[], None]) -> None:
        self.api, self.name = api, api.name
        self.abilities = frozenset([Ability.RAW_TEXT] if api.may_continue_text else [])
        self._approve = cache(approve)

    @property
    def ignored_settings(self) -> Sequence[str]:
        return self.api.ignored_settings

    def dtype(self, asked: str) -> str:
        return SERVED

    def continues_text(self) -> bool:
        """Ask the server, where it might."""
        if not self.api.may_continue_text:
            return False
        self._approve()
        with self.api.connect() as client:
            return self.api.continues_text(client)

    def load(self, source: Source, info: ModelInfo) -> None:
        self._approve()

    def run(self, source: Source, jobs: Sequence[Job], deliver: Deliver) -> None:
        watch = _OutageWatch(self.name)
        with self.api.connect() as client:
            for outcomes in ask_each(partial(self._ask, client), jobs, watch):
                tokens = sum(len(result.token_ids) for _, result in outcomes if isinstance(result, Response))
                deliver([*outcomes], tokens)

    def close(self) -> None:
        """A client lasts for one `run`."""

    def _ask(self, client: Any, trial: Job) -> _Outcome:
        assert isinstance(trial, Trial)
        return trial.key, _result(self.api.ask(client, _request(trial)), trial.prompt.stop_texts)


def _request(trial: Trial) -> Request:
    prompt, (max_tokens, temperature, top_p) = trial.prompt, trial.sampling
    system = [content for role, content in prompt.messages if role == "system"]
    return Request(
        messages=[message._asdict() for message in prompt.messages if message.role != "system"],
        max_tokens=max_tokens,
        system="\n\n".join(system) if system else None,
        temperature=temperature,
        top_p=top_p,
        seed=trial.stream % _SEEDS,
        text=None if prompt.messages else prompt.text,
        stop=prompt.stop_texts,
    )


def _result(reply: Reply, stop_texts: Sequence[str]) -> Response | Unanswered:
    if reply.failure == REFUSED:
        return Unanswered("filtered by the provider", is_filtered=True)
    if reply.failure not in (None, CUT_OFF):
        return Unanswered(str(reply.failure))
    whole = text = without_thinking(reply.text.encode(errors="replace").decode())  # JSON can hold half an emoji
    for stop in stop_texts:  # not every server heeds them
        text = text.partition(stop)[0]
    is_cut_off = reply.failure == CUT_OFF and text == whole
    if is_cut_off and not text.strip() and not reply.text.isspace():
        return Unanswered("cut off before its answer began: raise --max-tokens, or turn the model's thinking off")
    return Response(text, [_UNKNOWN_TOKEN] * reply.tokens, "length" if is_cut_off else "stop")


class _OutageWatch:
    """Counts failures in a row that were the server's, whatever the request."""

    def __init__(self, name: str) -> None:
        self._name, self._last = name, ""
        self.outages = 0

    def see(self, outcomes: Sequence[_Outcome]) -> None:
        for _, result in outcomes:
            if isinstance(result, Unanswered) and result.reason.startswith(NO_ANSWER):
                self.outages, self._last = self.outages + 1, result.reason
            else:
                self.outages = 0

    def raise_if_broken(self) -> None:
        if self.outages >= MAX_OUTAGES:
            raise VoiceswitchError(
                f"{self._name} keeps failing ({self.outages} in a row; last: {self._last}). Check the server and "
                "--model-url, then run this again: it asks only for what is missing."
            )
