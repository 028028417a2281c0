"""Warnings about a study's models: what their servers left undone, and who is related to whom."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from voiceswitch import stats
from voiceswitch.method.presentation import listed
from voiceswitch.store.run_store import Store
from voiceswitch.study.pair_results import StoredResults
from voiceswitch.study.settings import Study, experiments_left_out, model_names

IGNORED = "ignored/"  # in a run's metadata, before a served model's commit: the settings that it did not take
_FAMILIES = {
    "Claude": r"claude|^anthropic:(opus|sonnet|haiku)",
    "GPT": r"gpt-?([3-9]|oss)|chatgpt|[:/]o\d\b",
    "Gemini": r"gemini|gemma",
    "Llama": r"(?<!o)llama",
    "Qwen": r"qwen|qwq",
    "Mistral": r"mistral|mixtral|ministral|magistral",
    "DeepSeek": r"deepseek",
    "OLMo": r"olmo",
    "SmolLM": r"smollm",
    "Phi": r"\bphi-?\d",
    "Grok": r"grok",
}


def cautions(study: Study, store: Store, pairs: Sequence[StoredResults]) -> Iterator[str]:
    yield from _left_out(study)
    for pair in pairs:
        yield from _unanswered(pair)
        for model in pair.models.values():
            if ignored := store.metadata(IGNORED + model.commit):
                yield f"{model.name} did not follow these settings: {listed(ignored)}."
    yield from _own_family(study)
    yield from _alike(pairs)


def _left_out(study: Study) -> Iterator[str]:
    for pair in study.pairs:
        if left_out := experiments_left_out(study, pair):
            yield f"{pair.model} is served, so what needs its activations is left out: {listed(left_out)}."


def _unanswered(pair: StoredResults) -> Iterator[str]:
    if not any(model.is_served for model in pair.models.values()):
        return
    unanswered = {trial.key: (trial.arm.condition, why) for trial, why in pair.gather(pair.plan.trials).unanswered}
    if not unanswered:
        return
    conditions = Counter(condition for condition, _ in unanswered.values())
    ((commonest, _),) = Counter(why for _, why in unanswered.values()).most_common(1)
    counts = listed(f"{count:,} under {condition}" for condition, count in conditions.items())
    yield (
        f"{pair.name}: some requests got no reply, {counts} (most often: {commonest}). They and their later turns are "
        "missing from the rates. The same command asks again for those that failed, but not for filtered ones."
    )


def _own_family(study: Study) -> Iterator[str]:
    for judge in dict.fromkeys(filter(None, (study.judge, study.label_judge))):
        for model in model_names(study):
            if judge != "bundled" and (judge == model or _families(judge) & _families(model)):
                yield (
                    f"The judge {judge} is of the same family as {model}, and may share its idea of what counts as "
                    "a voice. Check the result with a judge from another family."
                )


def _families(name: str) -> set[str]:
    return {family for family, pattern in _FAMILIES.items() if re.search(pattern, name, re.IGNORECASE)}


def _alike(pairs: Sequence[StoredResults]) -> Iterator[str]:
    if len(pairs) < stats.MIN_MODELS:
        return
    if pairs[0].is_in_series:
        yield "These models are taken as a series and not as an independent sample, so nothing is pooled over them."
        return
    by_shape: dict[tuple[str, int, int], list[str]] = {}
    for pair in pairs:
        if not pair.model.is_served:
            by_shape.setdefault((pair.model.model_type, pair.model.layers, pair.model.width), []).append(pair.name)
    for names in by_shape.values():
        if len(names) > 1:
            yield (
                f"{listed(names)} have the same architecture and size. If they are checkpoints of one model, add "
                "`models` to the experiments, so that they are not pooled as if they were independent."
            )
