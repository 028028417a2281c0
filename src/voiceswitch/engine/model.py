"""The model as Python users hold it."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral
from typing import Any, cast

import numpy as np

from voiceswitch.core.direction import Direction
from voiceswitch.core.errors import VoiceswitchError, VoiceswitchWarning, suggest
from voiceswitch.core.formats import BUILT_IN_FORMATS, Format, Rendered
from voiceswitch.core.interventions import Intervention
from voiceswitch.core.job import Reading, Response, Sampling, Trial, is_count, stream_of
from voiceswitch.core.model_info import ModelInfo
from voiceswitch.core.prompt import Prompt, PromptLike
from voiceswitch.core.steer import Steer, checked_steer, intervention_of
from voiceswitch.core.trace import Trace, calibrated
from voiceswitch.engine.norms import typical_norms
from voiceswitch.engine.runner import Runner
from voiceswitch.engine.scheduler import Row
from voiceswitch.engine.streaming import AnswerStream
from voiceswitch.models.hardware import choose_device, choose_dtype
from voiceswitch.models.hub import resolve
from voiceswitch.models.loading import describe_loaded, end_ids
from voiceswitch.models.tokens import Tokens


def load(
    model: Any,
    tokenizer: Any = None,
    *,
    dtype: str = "auto",
    device: str = "auto",
    batch_size: int | None = None,
    trust_remote_code: bool = False,
) -> "Model":
    """Load a Hub id or a folder, or wrap a transformers model and its tokenizer, which stay usable as they were."""
    if batch_size is not None and not is_count(batch_size):
        raise VoiceswitchError("batch_size must be a whole number from 1. Leave it out to have it chosen for you.")
    if isinstance(model, str | os.PathLike):
        if tokenizer is not None:
            raise VoiceswitchError("A named model brings its own tokenizer. To use another, load the model yourself.")
        device = choose_device(str(device))
        dtype = choose_dtype(str(dtype).removeprefix("torch."), device)
        source = resolve(os.fspath(model))
        return Model(Runner.load(source, dtype, device, rows=batch_size, trust_remote_code=trust_remote_code))
    if tokenizer is None or not hasattr(model, "generate"):
        raise VoiceswitchError("Give a Hub id, a folder, or a transformers model with its tokenizer.")
    if (dtype, device) != ("auto", "auto"):
        raise VoiceswitchError("A model in memory keeps its dtype and device. Move it yourself with .to(...).")
    info = describe_loaded(model)
    ends = end_ids(model.config.get_text_config(), model.generation_config)
    tokens = Tokens(info.name or "this model", tokenizer, ends, len(model.get_input_embeddings().weight))
    return Model(Runner(model, tokens, info, rows=batch_size))


class Model:
    """Made by `voiceswitch.load`."""

    def __init__(self, runner: Runner) -> None:
        self._runner, self._info = runner, runner.info

    @property
    def layer(self) -> int:
        """The middle layer, where a response's activation is read."""
        return self._info.middle_layer

    def __repr__(self) -> str:
        path = "stock" if self._runner.objection else "fast"
        return f"Model({self._info.name!r}, {self._info.dtype}, {self._info.layers} layers, {path} path)"

    def generate(
        self,
        prompts: PromptLike | Iterable[PromptLike],
        *,
        format: str = "template",
        reps: int = 1,
        max_tokens: int = 256,
        temperature: float = 0.8,
        top_p: float = 0.95,
        steer: Direction | Steer | None = None,
        system: str | None = None,
        seed: int = 42,
    ) -> list[Response]:
        """Responses prompt by prompt, repetitions together. Temperature 0 is greedy."""
        if not is_count(reps):
            raise VoiceswitchError("reps must be a whole number from 1.")
        sampling = Sampling.checked(max_tokens, temperature, top_p)
        intervention = None if steer is None else self._intervention(checked_steer(steer, self._info))
        trials = []
        repeats: dict[str, int] = {}
        for prompt in _prompts(prompts):
            rendered = self._render(prompt, format, system, max_tokens)
            first = repeats.get(prompt.id, 0)  # a prompt that is given twice gets fresh repetitions
            repeats[prompt.id] = first + reps
            for rep in range(first, first + reps):
                stream = stream_of(seed, prompt.id, rep, "measure")
                trials.append(Trial(self._info, rendered, sampling, stream, intervention))
        found: dict[str, Any] = {}
        self._runner.sample(trials, lambda done, _: found.update(done))
        return [found[trial.key] for trial in trials]

    def monitor(
        self,
        prompt: PromptLike,
        response: str | Response,
        direction: Direction | Steer,
        *,
        format: str = "template",
        system: str | None = None,
    ) -> Trace:
        """A score for each token of the response: 0 at the mean of responses without the voice, 1 at that with it."""
        direction = checked_steer(direction, self._info).direction
        if "calibration" not in direction.origin:
            warnings.warn("This direction has no calibration: scores are raw projections.", VoiceswitchWarning, 2)
        tokens = self._runner.tokens
        ids = self._ids(response)
        rendered = self._render(Prompt.of(prompt), format, system, len(ids))
        if not ids:
            return Trace("", [], np.empty(0))
        arrays = self._read([Reading(self._info, rendered.ids, ids, "projections", direction=direction)])[0]
        offsets = [(start, end) for start, end in arrays["offsets"].tolist()]
        return Trace(tokens.answer(rendered.ids, ids), offsets, calibrated(arrays["projection"], direction))

    def activations(
        self,
        prompt: PromptLike,
        response: str | Response,
        layers: int | Iterable[int] | None = None,
        *,
        format: str = "template",
        system: str | None = None,
    ) -> np.ndarray:
        """Each block's output at each token of the response, as layers x tokens x width. By default, all layers."""
        chosen = _layers(layers, self._info)
        ids = self._ids(response)
        rendered = self._render(Prompt.of(prompt), format, system, len(ids))
        if not ids:
            return np.empty((len(chosen), 0, self._info.width), np.float32)
        return self._read([Reading(self._info, rendered.ids, ids, "activations", chosen)])[0]["activations"]

    def _ids(self, response: str | Response) -> tuple[int, ...]:
        if not isinstance(response, str | Response):
            raise VoiceswitchError(f"A response is text, or one item of what `generate` gives, not {response!r:.60}.")
        return tuple(self._runner.tokens.encode(response) if isinstance(response, str) else response.token_ids)

    def _stream(
        self,
        prompt: Prompt,
        show: Callable[[str, float | None], None],
        *,
        format: str,
        system: str | None,
        sampling: Sampling,
        stream: int,
        steer: Steer | None,
        watched: Direction | None,
    ) -> Response:
        """Sample one response, and show each piece of its text with its score on a direction of one layer."""
        rendered = self._render(prompt, format, system, sampling.max_tokens)
        answer = AnswerStream(show, rendered.stop_texts)

        def read(row: Row, activation: np.ndarray) -> None:
            score = None
            if watched:
                projection = activation @ watched.vector / (watched.norm or 1)
                score = float(calibrated(projection, watched))
            answer.add(self._runner.tokens.answer(rendered.ids, row.tokens), score)

        intervention = self._intervention(steer) if steer else None
        trial = Trial(self._info, rendered, sampling, stream, intervention)
        layer = watched.layer if watched else 0
        found: dict[str, Any] = {}
        self._runner.sample([trial], lambda done, _: found.update(done), watch=(layer, read))
        answer.finish(found[trial.key].text)
        return found[trial.key]

    def _intervention(self, steer: Steer) -> Intervention:
        return intervention_of(steer, lambda: typical_norms(self._runner.network))

    def _read(self, readings: list[Reading]) -> list[dict[str, np.ndarray]]:
        found: dict[str, Any] = {}
        self._runner.read(readings, lambda done, _: found.update(done))
        return [found[reading.key] for reading in readings]

    def _render(self, prompt: Prompt, format: str, system: str | None, response_tokens: int) -> Rendered:
        rendered = self._runner.tokens.render(prompt, _format(format, system))
        self._info.require_room(prompt.id, len(rendered.ids), response_tokens)
        return rendered


def _format(name: str, system: str | None) -> Format:
    if name not in BUILT_IN_FORMATS:
        raise VoiceswitchError(f"Unknown format {name!r}. {suggest(str(name), BUILT_IN_FORMATS)}")
    if name == "template":
        return Format(system=system)
    if system is not None:
        raise VoiceswitchError(
            f"The {name} format has no system prompt of yours. Put those words in the prompt itself."
        )
    return BUILT_IN_FORMATS[name]


def _layers(given: int | Iterable[int] | None, info: ModelInfo) -> tuple[int, ...]:
    if given is None:
        return tuple(range(info.layers))
    chosen = list(given) if isinstance(given, Iterable) else [given]
    if not chosen or not all(isinstance(layer, Integral) and 0 <= layer < info.layers for layer in chosen):
        raise VoiceswitchError(f"layers must be whole numbers from 0 to {info.layers - 1}, not {given!r}.")
    return tuple(map(int, chosen))


def _prompts(given: PromptLike | Iterable[PromptLike]) -> list[Prompt]:
    """One prompt or many: a list of messages is one conversation."""
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        return [Prompt.of(cast(PromptLike, given))]
    listed = list(given)
    if listed and all(isinstance(item, Mapping) for item in listed):
        return [Prompt.of(cast(PromptLike, listed))]
    return [Prompt.of(cast(PromptLike, item)) for item in listed]
