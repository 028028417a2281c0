"""What the fast and the stock path share: the live rows' interventions, activations and next tokens."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from voiceswitch.engine.hooks import Edits, precise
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
    def __init__(self, listener: Listener) -> None:
        self.rows: list[Row] = []
        self._listener = listener
        self._edits = Edits([])
        self._sums: Tensor | None = None
        self._residual = torch.empty(0)

    def arrange(self, rows: list[Row]) -> None:
        """Go on with these rows, old or new, in this order."""
        old = {row: place for place, row in enumerate(self.rows)}
        places = torch.tensor([old.get(row, len(old)) for row in rows], dtype=torch.long)
        if all(row in old for row in rows):
            self._edits.keep(places)
        else:
            self._edits = Edits([row.trial.intervention for row in rows])
        if self._sums is not None:
            self._sums = torch.nn.functional.pad(self._sums, (0, 0, 0, 1))[places.to(self._sums.device)]
        self.rows = rows

    def tap(self, layer: int, hidden: Tensor) -> Tensor:
        """For a pass whose last position produces each row's next token."""
        if layer == self._listener.layer:
            self._residual = precise(hidden[:, -1])
        steps = hidden.shape[1]
        return self._edits.apply(layer, hidden, None if steps == 1 else torch.arange(steps)[None] == steps - 1)

    def advance(self, logits: Tensor) -> list[int]:
        """After a pass: note the activations, sample, and report the rows that end. Gives the tokens drawn."""
        rows, listener = self.rows, self._listener
        steps = np.array([len(row.tokens) for row in rows])
        fed_own_token = torch.from_numpy(steps > 0).to(self._residual.device)[:, None]
        gathered = self._residual.where(fed_own_token, 0)
        self._sums = gathered if self._sums is None else self._sums.add_(gathered)
        if listener.read:
            for row, residual in zip(rows, self._residual.cpu().numpy(), strict=True):
                if row.tokens and not row.finish:
                    listener.read(row, residual)

        _, temperature, top_p = rows[0].trial.sampling
        tokens = sample(logits, np.array([row.trial.stream for row in rows], np.uint64), steps, temperature, top_p)
        running = [place for place, row in enumerate(rows) if not row.finish]
        for place in running:
            rows[place].take(tokens[place], listener.decode)
        if ended := [place for place in running if rows[place].finish]:
            for place, total in zip(ended, self._sums[ended].cpu().numpy(), strict=True):
                rows[place].activation = total / len(rows[place].tokens) if rows[place].tokens else None
        listener.stepped([rows[place] for place in ended], len(running) - len(ended))
        return tokens
