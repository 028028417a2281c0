"""A loaded model that does jobs."""

import gc
import warnings
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from voiceswitch.core.errors import VoiceswitchError, VoiceswitchWarning
from voiceswitch.core.job import Deliver, Job, Reading, Response, Trial
from voiceswitch.core.model_info import ModelInfo
from voiceswitch.engine import readings
from voiceswitch.engine.batch import Listener
from voiceswitch.engine.fast_path import sample_fast
from voiceswitch.engine.hooks import evaluating, find_blocks, hooked
from voiceswitch.engine.memory import capacity_now
from voiceswitch.engine.packing import can_pack, pack
from voiceswitch.engine.parity import SAMPLE_TEXT, objection, steady_length, stock_logits
from voiceswitch.engine.scheduler import Row
from voiceswitch.engine.stock_path import sample_stock
from voiceswitch.models.hardware import SPREAD, is_out_of_memory
from voiceswitch.models.hub import Source
from voiceswitch.models.loading import describe, load_network, load_tokens
from voiceswitch.models.tokens import Tokens

_READING_TOKENS, _READING_TOKENS_ON_GPU = 1024, 8192  # in one pass; a pass that runs out of memory is halved


class Runner:
    def __init__(self, network: Any, tokens: Tokens, info: ModelInfo, *, rows: int | None = None) -> None:
        self.network, self.tokens, self.info, self._rows = network, tokens, info, rows
        self._sample_ids = (tokens.tokenizer.encode(SAMPLE_TEXT) * 4)[:16]
        # The tap refuses a residual stream of another shape now, not in the middle of a study.
        with evaluating(self.network), hooked(find_blocks(network), [0], lambda _, hidden: hidden):
            self._expected = stock_logits(network, self._sample_ids)
        self.objection = self._objection()
        if self.objection:
            warnings.warn(
                f"{info.name} takes the stock path, which is slower, because {self.objection}.",
                VoiceswitchWarning,
                stacklevel=2,
            )

    @classmethod
    def load(
        cls, source: Source, dtype: str, device: str, *, rows: int | None = None, trust_remote_code: bool = False
    ) -> "Runner":
        tokens = load_tokens(source, trust_remote_code)
        try:
            network = load_network(source, dtype, device, trust_remote_code)
            runner = cls(network, tokens, describe(network.config, source.name, source.commit, dtype), rows=rows)
            if not runner.objection and can_pack(network):
                pack(network)
                if runner._objection():  # its code reads the weights of its linear layers itself
                    runner.network = network = None
                    runner.network = load_network(source, dtype, device, trust_remote_code)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            raise VoiceswitchError(
                f"{source.name} does not fit on {device} in {dtype}. Use --device {SPREAD} for several GPUs."
            ) from error
        return runner

    def run(self, jobs: Sequence[Job], deliver: Deliver) -> None:
        """Do the jobs, and hand over each result as soon as it is ready."""
        self.read([job for job in jobs if isinstance(job, Reading)], deliver)
        self.sample([job for job in jobs if isinstance(job, Trial)], deliver)

    def read(self, jobs: Sequence[Reading], deliver: Deliver) -> None:
        size = _READING_TOKENS if self.network.device.type == "cpu" else _READING_TOKENS_ON_GPU
        # Rescaled positions would make a reading depend on its neighbours' length.
        size = int(min(size, steady_length(self.network)))
        waiting = deque(readings.batches(jobs, size))
        with evaluating(self.network):
            while waiting:
                batch = waiting.popleft()
                try:
                    results = readings.read(self.network, self.tokens, batch)
                except (RuntimeError, MemoryError) as error:
                    self._require_retry(error, len(batch))
                    waiting.extendleft([batch[len(batch) // 2 :], batch[: len(batch) // 2]])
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
        capacity, steady = capacity_now(self.network, self._rows), steady_length(self.network)

        def way(trial: Trial) -> tuple[bool, float, float]:
            fast = not self.objection and len(trial.prompt.ids) + trial.sampling.max_tokens <= steady
            return fast, trial.sampling.temperature, trial.sampling.top_p

        while waiting:
            first = way(next(iter(waiting)))
            alike = [trial for trial in waiting if way(trial) == first]
            try:
                with evaluating(self.network):
                    (sample_fast if first[0] else sample_stock)(self.network, alike, capacity, listener)
            except (RuntimeError, MemoryError) as error:
                self._require_retry(error, capacity.rows)
                capacity = capacity._replace(rows=min(capacity.rows, len(alike))).halved()
            if waiting:
                release_memory()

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
        if stops := [text.index(stop) for stop in prompt.stop_texts if stop in text]:
            text = text[: min(stops)]
            ids = ids[: sum(start < len(text) for start, _ in self.tokens.offsets(prompt.ids, ids))]
            return Response(text, ids, "stop")  # the mean gathered on the way would hold the stop string
        return Response(text, ids, row.finish, row.activation if text.strip() else None)

    def _objection(self) -> str | None:
        with evaluating(self.network):
            return objection(self.network, self.info, self._sample_ids, self._expected)


def release_memory() -> None:
    gc.collect()
    if torch.cuda.is_available():
        torch.cuda.empty_cache()
