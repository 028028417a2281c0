"""A loaded model that does jobs."""

import warnings
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from voiceswitch.core.errors import VoiceswitchError, VoiceswitchWarning
from voiceswitch.core.job import OF_HEADS, Deliver, Job, Reading, Response, Trial
from voiceswitch.core.model_info import ModelInfo
from voiceswitch.engine import readings
from voiceswitch.engine.batch import Listener
from voiceswitch.engine.caches.captured import CannotCapture
from voiceswitch.engine.fast_path import sample_fast
from voiceswitch.engine.graphs import graphs_asked_for, objection_to_graphs
from voiceswitch.engine.hooks import evaluating
from voiceswitch.engine.memory import capacity_now
from voiceswitch.engine.packing import can_pack, pack
from voiceswitch.engine.parity import ParityCheck, steady_length
from voiceswitch.engine.scheduler import Row, full_length
from voiceswitch.engine.stock_path import sample_stock
from voiceswitch.models.hardware import is_out_of_memory, release_memory, work_sizes
from voiceswitch.models.hub import Source
from voiceswitch.models.loading import describe, load_network, load_tokens
from voiceswitch.models.placement import needing_room
from voiceswitch.models.tokens import Tokens

_RESCALED = "it rescales the positions of a text this long"


class _Way(NamedTuple):
    """What trials must have in common to share a batch."""

    fast: bool
    temperature: float
    top_p: float


class Runner:
    """`objection` says why the model takes the stock path, and is None on the fast path.

    `graphs` says whether the fast path replays its steps as CUDA graphs.
    """

    def __init__(self, network: Any, tokens: Tokens, info: ModelInfo, *, rows: int | None = None) -> None:
        self.network = network
        self.tokens = tokens
        self.info = info
        self._rows = rows
        self._parity = ParityCheck(network, tokens.tokenizer, info)
        self.objection = self._parity.objection(network)
        if self.objection:
            warnings.warn(
                f"{info.name} takes the stock path, which is slower, because {self.objection}.",
                VoiceswitchWarning,
                stacklevel=2,
            )
        self.graphs = graphs_asked_for() and not self.objection
        if self.graphs and (reason := objection_to_graphs(network, info)):
            self._give_up_graphs(reason)

    @classmethod
    def load(
        cls, source: Source, dtype: str, device: str, *, rows: int | None = None, trust_remote_code: bool = False
    ) -> "Runner":
        """Load a model's files, and pack its layers where that is quicker."""
        tokens = load_tokens(source, trust_remote_code)
        with needing_room(source.name, dtype, device):  # the checks and packing need room too
            network = load_network(source, dtype, device, trust_remote_code)
            info = describe(network.config, source.name, source.commit, dtype, source.aliases)
            runner = cls(network, tokens, info, rows=rows)
            if not runner.objection and can_pack(network):
                pack(network)
                if runner._parity.objection(network):  # its code reads the weights of its linear layers itself
                    runner.network = network = None  # so that two copies are never in memory
                    runner.network = load_network(source, dtype, device, trust_remote_code)
        return runner

    def run(self, jobs: Sequence[Job], deliver: Deliver) -> None:
        """Do the jobs, and hand over each result as soon as it is ready."""
        self.read([job for job in jobs if isinstance(job, Reading)], deliver)
        self.sample([job for job in jobs if isinstance(job, Trial)], deliver)

    def read(self, jobs: Sequence[Reading], deliver: Deliver) -> None:
        size = work_sizes(self.network.device.type).reading_tokens
        # Rescaled positions would make a reading depend on its neighbours' length.
        size = int(min(size, steady_length(self.network)))
        refused = {job: reason for job in jobs if (reason := self._objection_to_reading(job))}
        if refused:
            deliver(
                [(job.key, {"objection": np.frombuffer(why.encode(), np.uint8)}) for job, why in refused.items()], 0
            )
        waiting = deque(readings.batches([job for job in jobs if job not in refused], size))
        with evaluating(self.network):
            while waiting:
                batch = waiting.popleft()
                try:
                    results = readings.read(self.network, self.tokens, batch)
                except (RuntimeError, MemoryError) as error:
                    self._require_retry(error, len(batch))
                    half = len(batch) // 2
                    waiting.extendleft([batch[half:], batch[:half]])
                else:
                    deliver([(reading.key, arrays) for reading, arrays in zip(batch, results, strict=True)], 0)

    def sample(
        self,
        trials: Sequence[Trial],
        deliver: Deliver,
        watch: tuple[int, Callable[[Row, np.ndarray], None]] | None = None,
    ) -> None:
        """`watch` is a layer to read instead of the middle one, and what to call with each token's activation there."""
        waiting = dict.fromkeys(trials)

        def stepped(finished: list[Row], sampled: int) -> None:
            deliver([(row.trial.key, self._response(row)) for row in finished], sampled)
            for row in finished:
                del waiting[row.trial]

        layer, read = watch or (self.info.middle_layer, None)
        listener = Listener(layer, self.tokens.decode, stepped, read)
        capacity = capacity_now(self.network, self._rows)
        steady = steady_length(self.network)

        def way_of(trial: Trial) -> _Way:
            fast = not self.objection and full_length(trial) <= steady
            if trial.knockout and not fast:
                why = self.objection or _RESCALED
                raise VoiceswitchError(f"{self.info.name} takes no attention knockout, because {why}.")
            return _Way(fast, trial.sampling.temperature, trial.sampling.top_p)

        while waiting:
            way = way_of(next(iter(waiting)))
            alike = [trial for trial in waiting if way_of(trial) == way]
            path = partial(sample_fast, graphs=self.graphs) if way.fast else sample_stock
            try:
                with evaluating(self.network):
                    path(self.network, alike, capacity, listener)
            except CannotCapture as reason:
                self._give_up_graphs(str(reason))
            except (RuntimeError, MemoryError) as error:
                self._require_retry(error, capacity.rows)
                rows_tried = min(capacity.rows, len(alike))
                capacity = capacity._replace(rows=rows_tried).halved()
            if waiting:
                release_memory()

    def _objection_to_reading(self, reading: Reading) -> str | None:
        if reading.keep not in OF_HEADS and not reading.knockout:
            return None
        is_too_long = len(reading.prompt) + len(reading.response) > steady_length(self.network)
        return self.objection or (_RESCALED if is_too_long else None)

    def _give_up_graphs(self, reason: str) -> None:
        self.graphs = False
        warnings.warn(f"{self.info.name} goes on without CUDA graphs, because {reason}.", VoiceswitchWarning, 3)

    def _require_retry(self, error: BaseException, rows: int) -> None:
        """Raise, unless fewer rows could put the error right."""
        if not is_out_of_memory(error):
            raise error
        if rows == 1:
            raise VoiceswitchError(
                f"{self.info.name} runs out of memory with one row. Lower --max-tokens, or use a larger device."
            ) from None

    def _response(self, row: Row) -> Response:
        assert row.finish
        prompt, ids = row.trial.prompt, row.tokens
        text = self.tokens.answer(prompt.ids, ids)
        stops = [text.index(stop) for stop in prompt.stop_texts if stop in text]
        if stops:
            text = text[: min(stops)]
            starts = [start for start, _ in self.tokens.offsets(prompt.ids, ids)]
            kept = bisect_left(starts, len(text))
            # The mean gathered on the way holds the stop string. A template's responses are fitted on, and need one.
            needs_mean = self.tokens.stop_texts and text.strip() and not row.trial.knockout
            mean = readings.sampled_mean(self.network, row.trial, ids[:kept]) if needs_mean else None
            return Response(text, ids[:kept], "stop", mean)
        activation = row.activation if text.strip() else None
        return Response(text, ids, row.finish, activation)
