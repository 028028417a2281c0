"""A language model behind an API, as a judge."""

from collections.abc import Callable, Iterator, MutableMapping, Sequence
from functools import partial
from typing import Any

from voiceswitch.core.digest import digest
from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.label import Criterion, Item, Verdict
from voiceswitch.core.stage import on_silence
from voiceswitch.judges.failures import FailureWatch
from voiceswitch.judges.llm.question import Question
from voiceswitch.providers import API, AnthropicAPI
from voiceswitch.providers.batches import Batches
from voiceswitch.providers.exchange import CUT_OFF, Reply
from voiceswitch.providers.in_flight import ask_each

Confirm = Callable[[str], bool]


class LLMJudge:
    def __init__(self, api: API, question: Question, *, batch: bool, confirm: Confirm | None) -> None:
        self.api = api
        self.question = question
        self.name = api.name
        self.version = digest(api.name, api.server.url, question.instructions, question.schema)
        self._batch = batch
        self._confirm = confirm

    def with_criteria(self, criteria: Sequence[Criterion]) -> "LLMJudge":
        return LLMJudge(self.api, Question(criteria), batch=self._batch, confirm=self._confirm)

    def judge(self, items: Sequence[Item], notes: MutableMapping[str, str]) -> Iterator[list[Verdict]]:
        if not items:
            return
        watch = FailureWatch(self, notes)
        with self.api.connect() as client:
            if isinstance(self.api, AnthropicAPI):
                batched: set[str] = set()
                for verdicts in self._from_batches(self.api, client, items, notes):
                    batched.update(verdict.key for verdict in verdicts)
                    yield verdicts
                    watch.see(verdicts)
                items = [item for item in items if item.key not in batched]
            if items:
                self._approve(items)
                yield from ask_each(partial(self._ask, client), items, watch)
        watch.raise_if_broken(finished=True)

    def _from_batches(
        self, api: AnthropicAPI, client: Any, items: Sequence[Item], notes: MutableMapping[str, str]
    ) -> Iterator[list[Verdict]]:
        """Give each batch's verdicts. With batches turned off, only those that were already paid for are picked up."""
        # With the judge and the text in its id, a reply can never be taken for another question's.
        by_id = {digest(self.version, item.key, item.prompt, item.text): item for item in items}
        requests = {request_id: self.question.request(item) for request_id, item in by_id.items()}
        batches = Batches(api, client, requests, notes, owner=self.version)

        def approve(request_ids: Sequence[str]) -> None:
            self._approve([by_id[request_id] for request_id in request_ids])

        arriving = batches.submit_and_collect(approve) if self._batch else batches.collect()
        for replies in arriving:
            yield [self._verdict(by_id[request_id], reply) for request_id, reply in replies.items()]

    def _ask(self, client: Any, item: Item) -> Verdict:
        reply = self.api.ask(client, self.question.request(item))
        return self._verdict(item, reply)

    def _verdict(self, item: Item, reply: Reply) -> Verdict:
        if reply.failure == CUT_OFF:
            limit = self.api.token_limit(self.question.request(item))
            failure = (
                f"{CUT_OFF} at the limit of {limit:,} tokens, or at the end of the server's context: "
                "turn the model's thinking off, enlarge the context, or choose another judge"
            )
            return Verdict(item.key, failure=failure)
        if reply.failure:
            return Verdict(item.key, failure=reply.failure)
        return self.question.read(item, reply.text)

    def _approve(self, items: Sequence[Item]) -> None:
        """Show the user what asking about the items will cost, and raise unless they agree."""
        if self._confirm is None or self.api.server.is_local:
            return
        tokens_in, tokens_out = self.question.estimate_tokens(items)
        noun = "response" if len(items) == 1 else "responses"
        message = (
            f"{self.name} at {self.api.server.url} will be asked about {len(items):,} {noun}: "
            f"about {tokens_in:,} input and {tokens_out:,} output tokens."
        )
        if self._batch:
            message += " Batches cost half as much, and can take up to 24 hours."
        with on_silence(""):  # it is the user who is awaited
            is_confirmed = self._confirm(message)
        if not is_confirmed:
            raise VoiceswitchError(
                f"Stopped before paying {self.name}, as the cost was not confirmed. "
                "Run this again and agree, or use the bundled judge, which is free."
            )
