"""Anthropic's Message Batches, each paid for once however often the process is killed.

The API has no idempotency key. So a batch is noted before it is created and again, with its id, after; a note
without an id means "look for it on the server before sending it again".
"""

import json
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from itertools import takewhile
from typing import Any

from voiceswitch.core.digest import digest
from voiceswitch.core.errors import VoiceswitchError, VoiceswitchWarning
from voiceswitch.core.stage import on_silence
from voiceswitch.providers.anthropic_api import AnthropicAPI
from voiceswitch.providers.api import lacks_credit
from voiceswitch.providers.exchange import Reply, Request

# Well under the API's 100,000 requests and 256 MB.
MAX_REQUESTS = 10_000
MAX_BYTES = 100_000_000
FIRST_POLL_SECONDS = 1.0
MAX_POLL_SECONDS = 60.0
SETTLE_SECONDS = 30.0  # for a batch that was being created to show in the list, or for a rate limit to lift
ATTEMPTS = 3


@dataclass
class _Note:
    name: str
    request_ids: list[str]  # those whose replies have not been given yet
    earlier_batches: list[str]  # the server's newest just before: ours, if it exists, is listed ahead of them
    batch_id: str | None = None


def _was_unpaid(result: Any) -> bool:
    return result is not None and result.type == "errored" and lacks_credit(result.error.to_dict(warnings=False))


class Batches:
    """The batches that hold, or will hold, some requests.

    A request's id must stay the same after a restart, and change with its content. `notes` must be durable as soon as
    it is written. Only the notes of the same `owner` are read.
    """

    def __init__(
        self,
        api: AnthropicAPI,
        client: Any,
        requests: Mapping[str, Request],
        notes: MutableMapping[str, str],
        *,
        owner: str,
    ) -> None:
        self._api = api
        self._client = client
        self._pending = dict(requests)
        self._notes = notes
        self._prefix = f"batch:{owner}:"
        self._last_error = ""
        self._lost: set[str] = set()
        self._sent_now: set[str] = set()  # the names of notes

    def submit_and_collect(self, approve: Callable[[Sequence[str]], None]) -> Iterator[dict[str, Reply]]:
        """Submit the requests that no batch holds, then wait for all. `approve` sees their ids first, and may raise."""
        approved: set[str] = set()
        for _ in range(ATTEMPTS):
            new = self._unsubmitted()
            if unapproved := [request_id for request_id in new if request_id not in approved]:
                approve(unapproved)
                approved.update(unapproved)
            with self._explaining_errors():
                for entries in self._split(new):
                    self._submit(entries)
            yield from self.collect()
            if not self._pending:
                return
        raise VoiceswitchError(
            f"{self._api.server.url} did not take the batch ({self._last_error}). Try again later, or turn batches off."
        )

    def collect(self) -> Iterator[dict[str, Reply]]:
        """Wait for each noted batch that holds any of the requests, and give its replies by id. A lost one has none."""
        for note in self._read_notes():
            wanted = [request_id for request_id in note.request_ids if request_id in self._pending]
            if not wanted:
                continue
            with self._explaining_errors():
                results = self._results(note.batch_id) if note.batch_id else self._search(note)
            if results is None:
                self._give_up(note)
                continue
            answered = [request_id for request_id in wanted if not _was_unpaid(results.get(request_id))]
            for request_id in answered:
                del self._pending[request_id]
            yield {request_id: self._reply(results.get(request_id)) for request_id in answered}
            # Only now has the caller stored them. The batch's other results stay on offer for a later call.
            note.request_ids = sorted(set(note.request_ids).difference(wanted))
            self._write(note)
            # Since an earlier start's batch, credit may have been added: its unpaid requests are just asked again.
            if len(answered) < len(wanted) and note.name in self._sent_now:
                raise self._api.no_credit()

    def _unsubmitted(self) -> list[str]:
        held: set[str] = set()
        for note in self._read_notes():
            held.update(note.request_ids)
        return [request_id for request_id in self._pending if request_id not in held]

    def _give_up(self, note: _Note) -> None:
        if note.batch_id is None:
            del self._notes[note.name]
            return
        # The note stays, since the batch may only be hidden from today's key.
        self._lost.add(note.batch_id)
        message = (
            f"The server has no results for batch {note.batch_id}, so its requests must be sent again. "
            "If it was sent with another workspace's key, stop and use that key."
        )
        warnings.warn(message, VoiceswitchWarning, stacklevel=2)

    def _split(self, request_ids: list[str]) -> Iterator[list[dict[str, Any]]]:
        """Give the requests as the API takes them, in lists that each fit in one batch."""
        entries: list[dict[str, Any]] = []
        total_bytes = 0
        for request_id in request_ids:
            entry = {"custom_id": request_id, "params": self._api.parameters(self._pending[request_id])}
            size = len(json.dumps(entry))
            is_full = len(entries) == MAX_REQUESTS or total_bytes + size > MAX_BYTES
            if entries and is_full:
                yield entries
                entries, total_bytes = [], 0
            entries.append(entry)
            total_bytes += size
        if entries:
            yield entries

    def _submit(self, entries: list[dict[str, Any]]) -> None:
        request_ids = [entry["custom_id"] for entry in entries]
        earlier = [batch.id for batch in self._client.messages.batches.list(limit=20).data]
        note = _Note(self._prefix + digest(request_ids), request_ids, earlier)
        self._sent_now.add(note.name)
        self._write(note)
        try:
            # The SDK's own retries could create, and bill, the batch several times.
            once = self._client.with_options(max_retries=0, timeout=600.0)
            note.batch_id = once.messages.batches.create(requests=entries).id
        except self._api.sdk.APIError as error:
            self._last_error = self._api.describe(error)
            status = getattr(error, "status_code", 500)
            if status >= 500 or status in (408, 409):
                return  # it may exist all the same, so the note stays
            del self._notes[note.name]
            if status != 429 or lacks_credit(error.body):
                raise
            time.sleep(SETTLE_SECONDS)
        else:
            self._write(note)

    def _search(self, note: _Note) -> dict[str, Any] | None:
        """Find the results of a batch whose id was never noted. None if it was never created.

        A batch shows what it holds only once it has ended, so every newer one of the right size is waited for.
        """
        ruled_out = {other.batch_id for other in self._read_notes()}
        for pause in (0.0, SETTLE_SECONDS):
            time.sleep(pause)
            newest_first = self._client.messages.batches.list(limit=100)
            newer = list(takewhile(lambda batch: batch.id not in note.earlier_batches, newest_first))
            for batch in reversed(newer):
                size = sum(batch.request_counts.to_dict().values())
                if batch.id in ruled_out or size != len(note.request_ids):
                    continue
                results = self._results(batch.id)
                if results and results.keys() <= set(note.request_ids):
                    note.batch_id = batch.id
                    self._write(note)
                    return results
                ruled_out.add(batch.id)
        return None

    def _results(self, batch_id: str) -> dict[str, Any] | None:
        """Wait for the batch to end, and give its results by id. None if it was deleted, or is too old to have any."""
        batches = self._client.messages.batches
        pause = FIRST_POLL_SECONDS
        remark = f"Waiting for batch {batch_id} for {{}} now. It can take 24 hours, and stopping does not lose it."
        try:
            with on_silence(remark):
                while (batch := batches.retrieve(batch_id)).processing_status != "ended":
                    time.sleep(pause)
                    pause = min(2 * pause, MAX_POLL_SECONDS)
            if batch.archived_at:
                return None
            return {line.custom_id: line.result for line in batches.results(batch_id)}
        except self._api.sdk.NotFoundError:
            return None

    def _reply(self, result: Any) -> Reply:
        if result is None:
            return Reply(failure="missing from its batch")
        if result.type == "succeeded":
            return self._api.read(result.message)
        failure = f"{result.type} in its batch"
        if result.type == "errored":
            failure += f": {result.error.error.message}"
        return Reply(failure=self._api.server.quote(failure))

    def _read_notes(self) -> list[_Note]:
        texts = [text for name, text in self._notes.items() if name.startswith(self._prefix)]
        notes = [_Note(**json.loads(text)) for text in texts]
        return [note for note in notes if note.batch_id not in self._lost]

    def _write(self, note: _Note) -> None:
        if note.request_ids:
            self._notes[note.name] = json.dumps(asdict(note))
        else:
            del self._notes[note.name]

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        import httpx2  # the SDK's own dependency, whose errors it lets through when a download breaks off

        try:
            yield
        except (self._api.sdk.AnthropicError, httpx2.HTTPError, json.JSONDecodeError) as error:
            self._api.raise_if_hopeless(error)
            raise VoiceswitchError(
                f"The {self._api.role}'s batch could not be sent or fetched ({self._api.describe(error)}). "
                "Run this again: a batch that was sent is picked up, not paid for twice."
            ) from None
