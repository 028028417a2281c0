"""Each row's knockout, as a change to the attention mask."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from voiceswitch.core.interventions.knockout import NEVER, Knockout
from voiceswitch.models.hardware import send


class Blinds:
    """A knockout, or none, for each row of a batch. `later` are others that `assign` may give a row.

    The tables never move, so a CUDA graph that reads them sees whatever has been assigned since.
    """

    def __init__(
        self, knockouts: Sequence[Knockout | None], device: torch.device, later: Iterable[Knockout | None] = ()
    ) -> None:
        known = [each for each in (*knockouts, *later) if each]
        self._layers: set[int] = set()
        if not known:
            return
        shape = np.max([each.table.shape for each in known], axis=0)
        longest = max(len(each.hidden) for each in known)
        self._layers = {layer for each in known for layer in np.flatnonzero(each.table.any(1)).tolist()}
        self._heads = torch.zeros(len(knockouts), *shape, dtype=torch.bool, device=device)
        self._hidden = torch.zeros(len(knockouts), longest, dtype=torch.long, device=device)
        self.assign(knockouts)

    def assign(self, knockouts: Sequence[Knockout | None]) -> None:
        """Give the first rows these knockouts, and the others none."""
        if not self._layers:
            return
        heads, hidden = np.zeros(self._heads.shape, bool), np.full(self._hidden.shape, NEVER)
        for row, knockout in enumerate(knockouts):
            if knockout:
                layers, numbers = knockout.table.shape
                heads[row, :layers, :numbers] = knockout.table
                hidden[row, : len(knockout.hidden)] = knockout.hidden
        self._heads.copy_(send(torch.from_numpy(heads), self._heads.device))
        self._hidden.copy_(send(torch.from_numpy(hidden), self._hidden.device))

    def touches(self, layer: int) -> bool:
        return layer in self._layers

    def masked(self, mask: Tensor, layer: int, query: Tensor, positions: Tensor) -> Tensor:
        """The mask with what each head of the first rows cannot see.

        `query` comes from `by_key_head`. `positions` are its tokens', as (rows or 1, steps).
        """
        if not self.touches(layer):
            return mask
        rows, key_heads, queries, _ = query.shape
        length, heads = mask.shape[-1], key_heads * queries // positions.shape[1]
        hidden = _resized(self._hidden[:rows].to(mask.device), length, NEVER)
        is_blind = _resized(self._heads[:rows, layer].to(mask.device), heads, 0)
        is_unseen = positions[:, :, None] >= hidden[:, None]
        is_cut = is_blind[:, :, None, None] & is_unseen[:, None]
        return torch.where(is_cut.view(rows, key_heads, queries, length), -torch.inf, mask)


def _resized(table: Tensor, width: int, filling: int) -> Tensor:
    kept = table[:, :width]
    return pad(kept, (0, width - kept.shape[1]), value=filling)
