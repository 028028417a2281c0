"""What a study would take, without sampling: its plan is played through on stand-in results."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from voiceswitch.core.direction import Direction
from voiceswitch.core.formats import PLAIN, TEMPLATE, Condition
from voiceswitch.core.job import Arrays, Reading
from voiceswitch.core.label import LABELS
from voiceswitch.core.model_info import ModelInfo
from voiceswitch.engine import memory
from voiceswitch.method.arms import Arm
from voiceswitch.method.results import FixedEstimate, Results
from voiceswitch.models.hardware import choose_device, choose_dtype
from voiceswitch.study.pair_results import needs_of
from voiceswitch.study.preparation import Models, Prepared
from voiceswitch.study.response_table import TrialColumns, response_table
from voiceswitch.study.settings import Pair, Study, planned

_WIDTH, _LAYERS = 4, 32


@dataclass(frozen=True)
class Footprint:
    """In bytes. A model that cannot be reached has only its `problem`."""

    model: str
    problem: str | None = None
    dtype: str | None = None
    download: int | None = None
    weights: int | None = None
    rows: int | None = None
    memory: int | None = None


@dataclass(frozen=True)
class Forecast:
    trials: dict[str, int]  # by the first experiment that needs them
    models: list[Footprint]


def forecast(study: Study, device: str, batch_size: int | None, trust_remote_code: bool) -> Forecast:
    device = choose_device(device)
    models = Models(study, None, choose_dtype(study.dtype, device), trust_remote_code)
    layers = {name: model.info.layers for name, model in models.by_name.items()}
    footprints = [_footprint(study, model, device, batch_size, trust_remote_code) for model in models.by_name.values()]
    footprints += [Footprint(name, problem) for name, problem in models.problems.items()]
    trials = dict.fromkeys(planned(study), 0)
    for pair in study.pairs:
        seen: set[tuple[Any, ...]] = set()
        for name, needs in needs_of(study, _Rehearsal(study, pair, layers.get(pair.model, _LAYERS))).items():
            arms = [need for need in needs if isinstance(need, Arm)]
            own = {(a.condition.name, a.full_name, p.id, rep) for a in arms for p in a.prompts for rep in range(a.reps)}
            trials[name] += len(own - seen)
            seen |= own
    return Forecast(trials, footprints)


def _footprint(
    study: Study, model: Prepared, device: str, batch_size: int | None, trust_remote_code: bool
) -> Footprint:
    format = TEMPLATE if model.tokens.has_template else PLAIN
    tokens = max(len(model.tokens.render(prompt, format).ids) for prompt in study.prompts) + study.max_tokens
    tokens += len(model.tokens.encode(study.system or ""))
    needs = memory.estimate(model.config, model.info.dtype, device, tokens, batch_size, trust_remote_code)
    download = 0 if model.source.is_local else needs.files
    return Footprint(model.source.name, None, model.info.dtype, download, needs.weights, needs.rows, needs.total)


class _Rehearsal(Results):
    """Results in which every arm is done and every voice is common, so that a plan shows all its steps at once."""

    def __init__(self, study: Study, pair: Pair, layers: int) -> None:
        super().__init__(study, study.prompts)
        self.name, self.has_base, self.steered, self.default_system = pair.name, bool(pair.base), pair.steer, None
        self.model = ModelInfo(pair.model, "", "float32", "", layers, _WIDTH, None)
        self.given_direction = Direction.load(study.direction) if study.direction else None
        self._random = np.random.default_rng(0)

    def rows(self, arm: Arm) -> pd.DataFrame:
        labels = [*LABELS, *self.settings.labels]
        columns = [
            TrialColumns(
                "", "", "", arm.condition.name, arm.name, 0, 0, "", p.kind, p.id, "", rep, "text", "", 1 + (rep + n) % 7
            )
            for n, p in enumerate(arm.prompts)
            for rep in range(arm.reps)
        ]
        spans = {f"{name}_{end}": 0 for name in labels for end in ("start", "end")}
        values = [{**dict.fromkeys(labels, n % 2), "degenerate": 0, **spans} for n in range(len(columns))]
        return response_table(columns, labels, values)

    def done(self, arms: Iterable[Arm]) -> bool:
        return True

    def refusal(self, condition: Condition) -> str | None:
        return "No base model was given." if condition.weights == "base" and not self.has_base else None

    def activations(self, rows: pd.DataFrame) -> np.ndarray:
        return self._random.standard_normal((len(rows), _WIDTH))

    def reading(
        self, key: str, keep: Any, after: Condition | None = None, other: Condition | None = None, **what: Any
    ) -> Reading:
        return Reading(self.model, (), (), keep, **what)

    def intervention(self, arm: Arm, prompt_id: str) -> None:
        return None

    def arrays(self, readings: Sequence[Reading]) -> list[Arrays] | None:
        shapes = [(len(reading.layers), _WIDTH) for reading in readings]
        return [{"mean": self._random.standard_normal(shape), "norm": np.ones(shape[0])} for shape in shapes]

    def fixed(self, name: str, make: Any, evidence: Any = None) -> FixedEstimate | None:
        return make()
