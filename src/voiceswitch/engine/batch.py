"""What the fast and the stock path share: the live rows' interventions, activations and next tokens."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from voiceswitch.engine.hooks import Edits, Site, precise
from voiceswitch.engine.sampler import sample
from voiceswitch.engine.scheduler import Row


@dataclass
class Listener:
    """What a path needs from its caller, and tells it."""

    layer: int  # where activations are read
    decode: Callable[[Sequence[int]], str]
    stepped: Callable[[list[Row], int], None]  # the rows that have just finished, and how many tokens were sampled
    read: Callable[[Row, np.ndarray], None] | None = None  # a row's newest token has this activation


class Batch:
    """The rows of the passes under way. Hook `sites` with `hook`, and call `advance` after each pass."""

    def __init__(self, listener: Listener) -> None:
        self.rows: list[Row] = []
        self._listener = listener
        self._read_at = Site(listener.layer)
        self._edits = Edits([])
        self._activations = torch.empty(0)  # of the last pass
        self._sums: Tensor | None = None  # of each row's activations, over its response so far

    @property
    def sites(self) -> set[Site]:
        return {self._read_at, *self._edits.sites}

    def arrange(self, rows: list[Row], padding: int = 0) -> None:
        """Go on with these rows, old or new, in this order. In a pass, `padding` rows of no meaning follow them."""
        old_places = {row: place for place, row in enumerate(self.rows)}
        nowhere = len(old_places)
        places = [old_places.get(row, nowhere) for row in rows]
        if nowhere in places:
            interventions = [row.trial.intervention for row in rows]
            self._edits = Edits(interventions + [None] * padding)
        else:
            self._edits.keep(torch.tensor(places + [0] * padding))  # any intervention will do for the padding
        if self._sums is not None:
            with_zero_row = torch.nn.functional.pad(self._sums, (0, 0, 0, 1))  # where new rows start from
            self._sums = with_zero_row[places]
        self.rows = list(rows)

    def hook(self, site: Site, output: Tensor) -> Tensor:
        """Note the activations and steer, in a pass whose last position produces each row's next token."""
        if site == self._read_at:
            self._activations = precise(output[: len(self.rows), -1])
        positions = output.shape[1]
        if positions == 1:
            return self._edits.apply(site, output)
        is_last = torch.arange(positions) == positions - 1
        return self._edits.apply(site, output, is_last[None])

    def advance(self, logits: Tensor) -> list[int]:
        """After a pass: note the activations, sample, and report the rows that end. Gives the tokens drawn."""
        steps = np.array([len(row.tokens) for row in self.rows])
        sums = self._add_activations(fed_own_token=steps > 0)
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
            for row, total in zip(finished, sums[ended].cpu().numpy(), strict=True):
                row.activation = total / len(row.tokens) if row.tokens else None
        self._listener.stepped(finished, sampled)
        return tokens

    def _add_activations(self, fed_own_token: np.ndarray) -> Tensor:
        """Add the last pass to each row's sum, unless it was fed its prompt's last token. Gives the sums."""
        counted = torch.from_numpy(fed_own_token).to(self._activations.device)
        activations = self._activations.where(counted[:, None], 0)
        self._sums = activations if self._sums is None else self._sums.add_(activations)
        return self._sums

    def _show_activations(self) -> None:
        if not self._listener.read:
            return
        for row, activation in zip(self.rows, self._activations.cpu().numpy(), strict=True):
            if row.tokens and not row.finish:
                self._listener.read(row, activation)
