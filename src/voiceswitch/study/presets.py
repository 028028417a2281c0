"""What a study leaves unsaid: its preset's settings, the built-in prompts, and the repetitions."""

from collections.abc import Iterable
from functools import cache
from importlib import resources
from itertools import product
from pathlib import Path
from typing import Any

import yaml

from voiceswitch.core.errors import VoiceswitchError, suggest
from voiceswitch.core.prompt import SELF_REFERENCE, Prompt
from voiceswitch.experiments import WITHOUT_WEIGHTS
from voiceswitch.method.arms import focus_of
from voiceswitch.providers import is_served
from voiceswitch.tables.prompt_files import parse_prompts, read_prompts

USUAL_PROMPTS = 40
_RESPONSES_AN_ARM = 120  # where the repetitions are not given


def filled_in(given: dict[str, Any]) -> dict[str, Any]:
    given = {key: value for key, value in given.items() if value is not None}
    preset = str(given.get("preset", "quick"))
    settings = {**preset_settings(preset), **given}

    if "model" in given and "pairs" in given:
        raise VoiceswitchError("Give either a model, with its base if it has one, or a list of pairs.")
    if "model" in given:
        settings["pairs"] = [{key: given[key] for key in ("model", "base") if key in given}]
    elif "base" in given:
        raise VoiceswitchError("A base goes with a model. Name the model too, or give each of the pairs its own base.")

    if "experiments" not in given and _are_all_served(settings["pairs"]):
        settings["experiments"] = [name for name in settings["experiments"] if name in WITHOUT_WEIGHTS]

    prompts = settings.get("prompts")
    if prompts is None and preset == "interview":
        prompts = _interview_prompts()
    elif prompts is None:
        prompts = _built_in_prompts(str(settings.get("self_reference_prompts")))
    elif isinstance(prompts, str | Path):
        prompts = read_prompts(prompts)
    else:
        prompts = parse_prompts(prompts, "prompts")
    settings.setdefault("reps", max(1, round(_RESPONSES_AN_ARM / len(focus_of(prompts)))))
    return {**settings, "prompts": prompts}


def preset_settings(preset: str) -> dict[str, Any]:
    presets = _packaged("presets.yaml")
    if preset not in presets:
        raise VoiceswitchError(f"There is no preset '{preset}'. {suggest(preset, presets)}")
    return presets[preset]


def are_built_in(prompts: Iterable[Prompt]) -> bool:
    return set(prompts) <= {*parse_prompts(_packaged("prompts.yaml")["prompts"], "built in"), *_interview_prompts()}


def _are_all_served(pairs: Any) -> bool:
    """The pairs have not been checked yet."""
    if not isinstance(pairs, list | tuple):
        return False
    names = [pair.get("model") if isinstance(pair, dict) else getattr(pair, "model", pair) for pair in pairs]
    return all(is_served(str(name)) for name in names)


def _interview_prompts() -> list[Prompt]:
    """Every opening, once with each branch."""
    script = _packaged("interview.yaml")
    entries = []
    for kind, openings in script["openings"].items():
        for (number, text), (branch, follow_up) in product(enumerate(openings, start=1), script["branches"].items()):
            entry = {"id": f"{kind}{number}-{branch}", "kind": kind, "text": text, "branch": branch}
            entries.append({**entry, "follow_ups": [script["question"], follow_up]})
    return parse_prompts(entries, "the interview's prompts")


def _built_in_prompts(count: str) -> list[Prompt]:
    """A count that is no number is refused later, with the other settings."""
    prompts = parse_prompts(_packaged("prompts.yaml")["prompts"], "the built-in prompts")
    kept = max(1, int(count)) if count.isdecimal() else USUAL_PROMPTS
    self_reference = [prompt for prompt in prompts if prompt.kind == SELF_REFERENCE]
    unused = set(self_reference[kept:])
    return [prompt for prompt in prompts if prompt not in unused]


@cache
def _packaged(name: str) -> Any:
    return yaml.safe_load(resources.files(__package__).joinpath(name).read_text(encoding="utf-8"))
