"""What the fast and the stock path share: the live rows' interventions, activations and next tokens."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from voiceswitch.core.job import Trial
from voiceswitch.engine.hooks import Edits, Site, precise
from voiceswitch.engine.sampler import sample
from voiceswitch.engine.scheduler import Row
from voiceswitch.models.hardware import send


@dataclass
class Listener:
    """What a path needs from its caller, and tells it."""

    layer: int  # where activations are read
    decode: Callable[[Sequence[int]], str]
    stepped: Callable[[list[Row], int], None]  # the rows that have just finished, and how many tokens were sampled
    read: Callable[[Row, np.ndarray], None] | None = None  # a row's newest token has this activation


class Batch:
    """The rows of the passes under way, which are up to `slots` of these trials at a time.

    Hook `sites` with `hook`, and call `advance` after each pass. Rows of no meaning may follow the real ones there.

    The hook keeps nothing in Python. It reads and writes buffers that never move after the first pass, and so it also
    acts in a CUDA graph's replay, which calls no hook.
    """

    def __init__(self, listener: Listener, trials: Sequence[Trial], slots: int) -> None:
        self.rows: list[Row] = []
        self._listener = listener
        self._slots = slots
        self._read_at = Site(listener.layer)
        self._edits = Edits([None] * slots, later=[trial.intervention for trial in trials])
        # The first pass shows their width and their device.
        self._activations = torch.empty(0)  # of the last pass
        self._sums = torch.empty(0)  # of each row's activations, over its response so far

    @property
    def sites(self) -> set[Site]:
        return {self._read_at, *self._edits.sites}

    def arrange(self, rows: list[Row]) -> None:
        """Go on with these rows, old or new, in this order."""
        old_places = {row: place for place, row in enumerate(self.rows)}
        sources = [old_places.get(row, place) for place, row in enumerate(rows)]
        if len(self._sums):
            self._sums[: len(rows)] = self._sums[self._index(sources)]
        self._edits.assign([row.trial.intervention for row in rows])
        self.rows = list(rows)

    def hook(self, site: Site, output: Tensor) -> Tensor:
        """Note the activations and steer, in a pass whose last position produces each row's next token."""
        if site == self._read_at:
            self._note(precise(output[:, -1]))
        positions = output.shape[1]
        if positions == 1:
            return self._edits.apply(site, output)
        is_last = torch.arange(positions) == positions - 1
        return self._edits.apply(site, output, is_last[None])

    def advance(self, logits: Tensor) -> list[int]:
        """After a pass: sample, and report the rows that end. Gives the tokens drawn."""
        steps = np.array([len(row.tokens) for row in self.rows])
        # These were fed their prompt's last token, which is no part of the response.
        if starting := np.flatnonzero(steps == 0).tolist():
            self._sums.index_fill_(0, self._index(starting), 0)
        self._show_activations()

        streams = np.array([row.trial.stream for row in self.rows], np.uint64)
        sampling = self.rows[0].trial.sampling
        tokens = sample(logits, streams, steps, sampling.temperature, sampling.top_p)

        ended: list[int] = []
        sampled = 0
        for place, row in enumerate(self.rows):
            if row.finish:
                continue
            row.take(tokens[place], self._listener.decode)
            if row.finish:
                ended.append(place)
            else:
                sampled += 1
        finished = [self.rows[place] for place in ended]
        if finished:
            for row, total in zip(finished, self._sums[self._index(ended)].cpu().numpy(), strict=True):
                row.activation = total / len(row.tokens) if row.tokens else None
        self._listener.stepped(finished, sampled)
        return tokens

    def _note(self, activations: Tensor) -> None:
        rows, width = activations.shape
        if not len(self._sums):
            self._activations = activations.new_zeros(self._slots, width)
            self._sums = activations.new_zeros(self._slots, width)
        self._activations[:rows].copy_(activations)
        self._sums[:rows].add_(activations)

    def _index(self, places: list[int]) -> Tensor:
        return send(torch.tensor(places, dtype=torch.long), self._sums.device)

    def _show_activations(self) -> None:
        if not self._listener.read:
            return
        activations = self._activations[: len(self.rows)].to("cpu", copy=True).numpy()
        for row, activation in zip(self.rows, activations, strict=True):
            if row.tokens and not row.finish:
                self._listener.read(row, activation)
