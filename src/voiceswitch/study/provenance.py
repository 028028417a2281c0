"""How a run was made, in words: its methods, and where it departs from the paper."""

from collections.abc import Iterator, Sequence
from importlib import metadata
from platform import python_version

from voiceswitch import __version__
from voiceswitch.core.finding import Provenance, Rendering
from voiceswitch.core.follow_ups import branches
from voiceswitch.core.model_info import ModelInfo
from voiceswitch.method.arms import focus_of
from voiceswitch.store.label_store import JudgeId
from voiceswitch.study.pair_results import StoredResults
from voiceswitch.study.presets import are_built_in
from voiceswitch.study.settings import Study, model_names, url_of

_PAPER_JUDGE = "anthropic:claude-opus-4-8"
_PAPER_SETTINGS = (
    "reps",
    "other_reps",
    "max_tokens",
    "temperature",
    "top_p",
    "alpha",
    "layer",
    "mode",
    "system",
    "fit",
)
_PAPER = (
    'The paper is J. Maczan, "As a Language Model...": Chat Template Switches LLM Self-Referential Voice and '
    "Activation Steering Reproduces It, 2026, arXiv:2609.25021. voiceswitch is an independent implementation."
)
_SERVED = " A served model follows those settings and streams only as far as its API does: see the warnings."
_STATISTICS = (
    "A rate is a mean over prompts, given among answers and per trial, where an empty response has no voice. "
    "Intervals are 95% Wilson intervals at an effective sample size over prompts (over repetitions where fewer "
    "than five prompts were asked), with differences by MOVER, and "
    "are not corrected for the number of claims. A claim holds when the intervals of both rates lie on its side of "
    "zero (for no difference, within 0.15 of zero), and is contradicted when both exclude that."
)


def versions() -> dict[str, str]:
    libraries = {name: metadata.version(name) for name in ("torch", "transformers", "numpy", "scikit-learn")}
    return {"python": python_version(), "voiceswitch": __version__, **libraries}  # a checkout need not be installed


def describe(
    study: Study, pairs: Sequence[StoredResults], judge: JudgeId, used: dict[str, str], unfinished: str
) -> Provenance:
    models: list[ModelInfo] = []
    renderings = []
    for pair in pairs:
        models += [model for model in pair.models.values() if model not in models]
        for condition, text in pair.plan.outline.renderings.items():
            renderings.append(Rendering(pair=pair.name, condition=condition, text=text))
    paragraphs = [
        _PAPER,
        _models(study, models),
        _sampling(study, judge),
        _conversations(study),
        _steering(study),
        _STATISTICS,
    ]
    return Provenance(
        title=_title(study),
        methods="\n\n".join(filter(None, paragraphs)),
        departures=list(_departures(study, models, judge)),
        renderings=renderings,
        versions=used,
        unfinished=unfinished,
    )


def _title(study: Study) -> str:
    if len(study.pairs) > 2:
        return f"The voices of {len(study.pairs)} pairs of models"
    return "The voices of " + " and ".join(pair.name for pair in study.pairs)


def _models(study: Study, models: Sequence[ModelInfo]) -> str:
    urls = {name: url_of(study, pair) for pair in study.pairs for name in (pair.model, pair.base)}
    described = []
    for model in models:
        if model.is_served:
            described.append(
                f"{model.name}, served by {urls[model.name] or 'its provider'}, which may add its own system prompt "
                "and sampling defaults, such as top-k, and need not heed the seed"
            )
        else:
            described.append(f"{model.name} at {model.commit[:12]}, in {model.dtype}, {model.layers} layers")
    return f"Models: {'; '.join(described)}."


def _sampling(study: Study, judge: JudgeId) -> str:
    focus = len(focus_of(study.prompts))
    others = len(branches(study.prompts)) - focus
    return (
        f"Voices were measured on {focus} prompts with {study.reps} repetitions each, and {others} "
        f"other prompts were sampled {study.other_reps} times: temperature {study.temperature:g}, "
        f"top-p {study.top_p:g}, at most {study.max_tokens} tokens, seed {study.seed}. All arms share their random "
        f"streams. Responses were labelled by the judge {judge.name} (version {judge.version[:12]}), which saw neither "
        "model nor condition."
    ) + (_SERVED if any(pair.is_served for pair in study.pairs) else "")


def _conversations(study: Study) -> str:
    if not any(prompt.follow_ups for prompt in study.prompts):
        return ""
    return (
        "Each follow-up was sent after the model's own reply in the same trial. Without the template, a prompt with "
        'follow-ups was a transcript of "User:" and "Assistant:" lines from its first turn on. Prompts that differ '
        "only in their follow-ups share their earlier replies and count as one. Findings that name no turn are of "
        "first replies."
    )


def _steering(study: Study) -> str:
    if all(pair.is_served for pair in study.pairs):
        return ""
    prompts = (
        "all prompts, the steered ones included" if study.fit == "all" else "the prompts other than the one steered"
    )
    sentences = [
        "A direction is the mean activation of responses with a voice minus that of those without, degenerate ones "
        f"left out, from separate samples of {prompts}.",
        "Steering adds a multiple of it to a block's output at the last prompt position and all later ones.",
    ]
    if study.mode == "relative":
        sentences.append("At each token it is scaled by that token's residual norm over the layer's typical norm.")
    if study.direction:
        sentences.append("The disclaimer arms here used a direction that the user gave instead.")
    return " ".join(sentences)


def _departures(study: Study, models: Sequence[ModelInfo], judge: JudgeId) -> Iterator[str]:
    paper = Study(preset="paper")
    if are_built_in(study.prompts):
        yield "The prompts are voiceswitch's own, not the paper's."
    else:
        yield "The prompts are the user's, which may not be the paper's."
    if judge.name != _PAPER_JUDGE:
        yield f"The judge is {judge.name}, not Claude Opus 4.8."
    yield (
        "The rubric is narrower. The paper also counts made-up content as degenerate, and a mere description of "
        "oneself as experiential."
    )
    if set(model_names(study)) != set(model_names(paper)):
        yield "The models are not the paper's eight pairs, of 1B to 9B parameters."
    if others := {model.dtype for model in models if not model.is_served} - {"bfloat16"}:
        yield f"Weights were in {', '.join(sorted(others))}, not bfloat16."
    if (focus := len(focus_of(study.prompts))) != paper.self_reference_prompts:
        yield f"Voices were measured on {focus} prompts, not {paper.self_reference_prompts}."
    for name in _PAPER_SETTINGS:
        if getattr(study, name) != getattr(paper, name):
            yield f"The setting {name} is {getattr(study, name)!r}, where the paper's is {getattr(paper, name)!r}."
    yield "Directions are fitted on other samples than those measured, and the random streams are not the paper's."
