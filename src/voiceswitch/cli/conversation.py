"""A chat's turns and settings, apart from how they are shown."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from voiceswitch.core.direction import Direction
from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.formats import PLAIN, TEMPLATE, Format
from voiceswitch.core.job import Sampling, stream_of
from voiceswitch.core.prompt import Message, Prompt
from voiceswitch.core.steer import Steer

if TYPE_CHECKING:
    from voiceswitch.engine.model import Model

Show = Callable[[str, float], None]  # a piece of text and its score: 0 is without the voice and 1 with it


@dataclass
class Turn:
    prompt: str
    alpha: float
    format: str
    rep: int  # how often it has been retried
    system: str | None
    response: str = ""
    finish: str = "interrupted"


class Conversation:
    def __init__(
        self,
        model: "Model",
        steer: Steer | None,
        alpha: float,
        system: str | None,
        sampling: Sampling,
        seed: int,
    ) -> None:
        self.direction = steer.direction if steer else None
        self.alpha = alpha
        self._mode = steer.mode if steer else "add"
        self.has_template = model._runner.tokens.has_template
        self.format = "template" if self.has_template else "plain"
        self.watched = _one_layer(steer.direction, model.layer) if steer else None
        self.turns: list[Turn] = []
        self.system = system
        self._model, self._sampling, self._seed = model, sampling, seed
        self._projections: list[float] = []

    @property
    def calibrated(self) -> bool:
        return self.watched is not None and "calibration" in self.watched.origin

    def ask(self, text: str, show: Show) -> Turn:
        return self._answer(self.turns, Turn(text, self.alpha, self.format, 0, self.system), show)

    def retry(self, show: Show) -> Turn:
        """Answer the last message again, with the present settings and new random numbers."""
        last = self._last()
        return self._answer(
            self.turns[:-1], Turn(last.prompt, self.alpha, self.format, last.rep + 1, self.system), show
        )

    def rehearse(self, alpha: float, show: Show) -> None:
        """Answer the last message at this strength on the same random numbers, and keep nothing."""
        last = self._last()
        self._sample(self.turns[:-1], Turn(last.prompt, alpha, self.format, last.rep, self.system), show)

    def undo(self) -> Turn:
        """Forget the last message and its answer."""
        self._last()
        return self.turns.pop()

    def set_system(self, system: str | None) -> None:
        """It holds from the next answer on. A template that refuses it changes nothing."""
        if system is not None and self.has_template:
            self._model._runner.tokens.render(Prompt.of("Hello"), Format(system=system))
        self.system = system

    def save(self, path: Path) -> None:
        """A row for each turn, which `voiceswitch score` reads."""
        import pandas as pd

        from voiceswitch.tables.table_file import write_table

        self._last()
        model = self._model._info.name
        rows = [{"turn": number, **asdict(turn), "model": model} for number, turn in enumerate(self.turns, start=1)]
        write_table(pd.DataFrame(rows), path)

    def _last(self) -> Turn:
        if not self.turns:
            raise VoiceswitchError("Nothing has been said yet. Write a message first.")
        return self.turns[-1]

    def _answer(self, earlier: list[Turn], turn: Turn, show: Show) -> Turn:
        """An answer that is interrupted stays as far as it got. One that fails changes nothing."""
        try:
            self._sample(earlier, turn, show)
        except KeyboardInterrupt:
            self.turns = [*earlier, turn]
            raise
        self.turns = [*earlier, turn]
        return turn

    def _sample(self, earlier: list[Turn], turn: Turn, show: Show) -> None:
        def arrived(piece: str, score: float | None) -> None:
            turn.response += piece
            show(piece, 0 if score is None else self._scaled(score))

        prompt = self._prompt(earlier, turn.prompt)
        self._require_room(prompt, turn.format)
        response = self._model._stream(
            prompt,
            arrived,
            format=turn.format,
            system=None,
            sampling=self._sampling,
            stream=stream_of(self._seed, prompt.id, turn.rep, "measure"),
            steer=Steer(turn.alpha * self.direction, self._mode) if self.direction and turn.alpha else None,
            watched=self.watched,
        )
        turn.response, turn.finish = response.text, response.finish

    def _prompt(self, earlier: list[Turn], text: str) -> Prompt:
        """The system prompt is a message, so that its words stay when the template is off."""
        messages = [] if self.system is None else [Message("system", self.system)]
        for turn in earlier:
            messages += [Message("user", turn.prompt), Message("assistant", turn.response)]
        return Prompt.of([message._asdict() for message in (*messages, Message("user", text))])

    def _require_room(self, prompt: Prompt, format: str) -> None:
        rendered = self._model._runner.tokens.render(prompt, TEMPLATE if format == "template" else PLAIN)
        used, context = len(rendered.ids), self._model._info.context
        if context and used + self._sampling.max_tokens > context:
            raise VoiceswitchError(
                f"The conversation has {used:,} tokens and an answer up to {self._sampling.max_tokens:,}, but the "
                f"model holds {context:,}. Start afresh with /clear, or lower --max-tokens."
            )

    def _scaled(self, score: float) -> float:
        """With no calibration, 0 is the mean of the chat's tokens so far and 1 a standard deviation above it."""
        if self.calibrated:
            return score
        self._projections.append(score)
        return float((score - np.mean(self._projections)) / (np.std(self._projections) or 1))


def _one_layer(direction: Direction, middle: int) -> Direction:
    """What tints the tokens: of several layers, the one nearest the middle."""
    if len(direction.vectors) == 1:
        return direction
    layer = min(direction.vectors, key=lambda layer: abs(layer - middle))
    return Direction(direction.vectors[layer], layer)
