"""What a study would take, without sampling: its trials, and each model's download and memory."""

from dataclasses import dataclass

from voiceswitch.core.follow_ups import as_transcript, shortest_ending
from voiceswitch.core.formats import PLAIN, TEMPLATE
from voiceswitch.core.prompt import Prompt
from voiceswitch.engine import memory
from voiceswitch.models.hardware import choose_device, choose_dtype
from voiceswitch.study.preparation import Models, Prepared
from voiceswitch.study.rehearsal import USUAL_LAYERS, RehearsedTrial, rehearsed_needs, rehearsed_trials
from voiceswitch.study.settings import Study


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
    footprints = [_footprint(study, model, device, batch_size, trust_remote_code) for model in models.by_name.values()]
    footprints += [Footprint(name, problem) for name, problem in models.problems.items()]
    return Forecast(_count_trials(study, models), footprints)


def _count_trials(study: Study, models: Models) -> dict[str, int]:
    counts: dict[str, int] = {}
    for pair in study.pairs:
        model = models.by_name.get(pair.model)
        seen: set[RehearsedTrial] = set()
        for experiment, needs in rehearsed_needs(study, pair, model.info.layers if model else USUAL_LAYERS).items():
            new = rehearsed_trials(study, needs) - seen
            counts[experiment] = counts.get(experiment, 0) + len(new)
            seen |= new
    return counts


def _footprint(
    study: Study, model: Prepared, device: str, batch_size: int | None, trust_remote_code: bool
) -> Footprint:
    format = TEMPLATE if model.tokens.has_template else PLAIN

    def longest(prompt: Prompt) -> int:
        ending = model.tokens.render(*as_transcript(shortest_ending(prompt), format))
        return len(ending.ids) + len(prompt.follow_ups) * study.max_tokens

    longest_prompt = max(map(longest, study.prompts))
    tokens = len(model.tokens.encode(study.system or "")) + longest_prompt + study.max_tokens
    needs = memory.estimate(model.config, model.info.dtype, device, tokens, batch_size, trust_remote_code)
    download = 0 if model.source.is_local else needs.files
    return Footprint(model.source.name, None, model.info.dtype, download, needs.weights, needs.rows, needs.total)
