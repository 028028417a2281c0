"""A language model behind an API, as a judge."""

from collections.abc import Callable, Iterator, MutableMapping, Sequence
from functools import partial

from voiceswitch.core.digest import digest
from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.label import Item, Verdict
from voiceswitch.judges.failures import FailureWatch
from voiceswitch.judges.llm.anthropic_api import AnthropicAPI
from voiceswitch.judges.llm.api import API
from voiceswitch.judges.llm.batches import Batches
from voiceswitch.judges.llm.direct import ask_directly

Confirm = Callable[[str], bool]


class LLMJudge:
    def __init__(self, api: API, *, batch: bool, confirm: Confirm | None) -> None:
        self.api = api
        self.name = api.name
        self.version = digest(api.name, api.server.url, api.question.instructions, api.question.schema)
        self._batch = batch
        self._confirm = confirm

    def judge(self, items: Sequence[Item], notes: MutableMapping[str, str]) -> Iterator[list[Verdict]]:
        if not items:
            return
        watch = FailureWatch(self, notes)
        with self.api.connect() as client:
            if isinstance(self.api, AnthropicAPI):
                # A batch that was paid for is picked up even if batches have been turned off since.
                batches = Batches(self.api, client, self.version, items, notes)
                for verdicts in batches.judge(self._approve) if self._batch else batches.collect():
                    yield verdicts
                    watch.see(verdicts)
                items = batches.unjudged
            if items:
                self._approve(items)
                yield from ask_directly(partial(self.api.ask, client), items, watch)
        watch.raise_if_broken(finished=True)

    def _approve(self, items: Sequence[Item]) -> None:
        if self._confirm is None or self.api.server.is_local:
            return
        tokens_in, tokens_out = self.api.question.estimate_tokens(items)
        how = " Batches cost half as much, and can take up to 24 hours." if self._batch else ""
        message = (
            f"{self.name} at {self.api.server.url} will be asked about {len(items):,} "
            f"{'response' if len(items) == 1 else 'responses'}: "
            f"about {tokens_in:,} input and {tokens_out:,} output tokens.{how}"
        )
        if not self._confirm(message):
            raise VoiceswitchError(
                f"Stopped before paying {self.name}, as the cost was not confirmed. "
                "Run this again and agree, or use the bundled judge, which is free."
            )
