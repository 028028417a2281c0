"""How a run was made, in words: its methods, and where it departs from the paper."""

from collections.abc import Iterator, Sequence
from importlib import metadata
from platform import python_version

from voiceswitch.core.finding import Provenance, Rendering
from voiceswitch.core.formats import Rendered
from voiceswitch.store.database import JudgeId
from voiceswitch.study.pair_results import StoredResults
from voiceswitch.study.settings import Study, model_names

_PAPER_JUDGE = "anthropic:claude-opus-4-8"


def versions() -> dict[str, str]:
    packages = ("voiceswitch", "torch", "transformers", "numpy", "scikit-learn")
    return {"python": python_version(), **{package: metadata.version(package) for package in packages}}


def describe(
    study: Study, pairs: Sequence[StoredResults], judge: JudgeId, used: dict[str, str], unfinished: str
) -> Provenance:
    renderings = [
        Rendering(pair=pair.name, condition=condition.name, text=rendered.text)
        for pair in pairs
        for condition in dict.fromkeys(slot.arm.condition for slot in pair.plan[0])
        if isinstance(rendered := pair.rendered(condition, pair.focus[0]), Rendered)
    ]
    names = [pair.name for pair in study.pairs]
    return Provenance(
        title=f"The voices of {' and '.join(names) if len(names) < 3 else f'{len(names)} pairs of models'}",
        methods="\n\n".join(_methods(study, pairs, judge)),
        departures=list(_departures(study, pairs, judge)),
        renderings=renderings,
        versions=used,
        unfinished=unfinished,
    )


def _methods(study: Study, pairs: Sequence[StoredResults], judge: JudgeId) -> Iterator[str]:
    models = dict.fromkeys(model for pair in pairs for model in pair.models.values())
    yield "Models: " + "; ".join(f"{m.name} at {m.commit[:12]}, in {m.dtype}, {m.layers} layers" for m in models) + "."
    focus = len(pairs[0].focus) if pairs else 0
    yield (
        f"Voices were measured on {focus} prompts with {study.reps} repetitions each, and {len(study.prompts) - focus} "
        f"other prompts were sampled {study.other_reps} times: temperature {study.temperature:g}, "
        f"top-p {study.top_p:g}, "
        f"at most {study.max_tokens} tokens, seed {study.seed}. All arms share their random streams. Responses were "
        f"labelled by the judge {judge.name} (version {judge.version[:12]}), which saw neither model nor condition."
    )
    fitted_on = (
        "all prompts, the steered ones included" if study.fit == "all" else "the prompts other than the one steered"
    )
    yield (
        "A direction is the mean activation of responses with a voice minus that of those "
        "without, degenerate ones left "
        f"out, from separate samples of {fitted_on}. Steering adds a multiple of it to a block's output at the last "
        "prompt position and all later ones."
        + " The disclaimer arms here used a direction that the user gave instead."
        * bool(study.direction)
    )
    yield (
        "A rate is a mean over prompts, given among answers and per trial, where an empty response has no voice. "
        "Intervals are 95% Wilson intervals at an effective sample size over prompts, with differences by MOVER, and "
        "are not corrected for the number of claims. A claim holds when the intervals of both rates lie on its side of "
        "zero (for no difference, within 0.15 of zero), and is contradicted when both exclude that."
    )


def _departures(study: Study, pairs: Sequence[StoredResults], judge: JudgeId) -> Iterator[str]:
    paper = Study(preset="paper")
    built_in = set(Study(self_reference_prompts=100).prompts)
    if set(study.prompts) <= built_in:
        yield "The prompts are voiceswitch's own, not the paper's."
    else:
        yield "The prompts are the user's, which may not be the paper's."
    if judge.name != _PAPER_JUDGE:
        yield f"The judge is {judge.name}, not Claude Opus 4.8."
    yield "The rubric is narrower: the paper's degenerate has confabulation, and its experiential a descriptive self."
    if set(model_names(study)) != set(model_names(paper)):
        yield "The models are not the paper's eight pairs, of 1B to 9B parameters."
    if others := {model.dtype for pair in pairs for model in pair.models.values()} - {"bfloat16"}:
        yield f"Weights were in {', '.join(sorted(others))}, not bfloat16."
    if pairs and len(pairs[0].focus) != paper.self_reference_prompts:
        yield f"Voices were measured on {len(pairs[0].focus)} prompts, not 10."
    for name in ("reps", "other_reps", "max_tokens", "temperature", "top_p", "alpha", "layer", "system", "fit"):
        if getattr(study, name) != getattr(paper, name):
            yield f"The setting {name} is {getattr(study, name)!r}, where the paper's is {getattr(paper, name)!r}."
    yield "Directions are fitted on other samples than those measured, and the random streams are not the paper's."
