"""The steps of `tune`, in order."""

import json
import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from voiceswitch.core.atomic import replacing_folder, write_file
from voiceswitch.core.digest import digest
from voiceswitch.core.direction import Direction
from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.finding import Finding
from voiceswitch.core.label import Judge
from voiceswitch.core.prompt import Prompt
from voiceswitch.core.stage import announce, stage
from voiceswitch.engine.backends.local import LocalBackend
from voiceswitch.judges import check_judge, make_judge
from voiceswitch.models.hardware import release_memory
from voiceswitch.models.hub import Source, resolve
from voiceswitch.models.loading import describe, load_config, load_network, load_tokens
from voiceswitch.models.placement import needing_room
from voiceswitch.providers import is_served
from voiceswitch.report import write_report
from voiceswitch.store.folder import RESULTS, writing_run
from voiceswitch.study.judging import id_of
from voiceswitch.tuning import evidence, lora
from voiceswitch.tuning.bench import Bench, render
from voiceswitch.tuning.candidates import (
    ORIGINAL,
    TUNED,
    Candidate,
    Steering,
    best,
    disclaimer_vector,
    prompted,
)
from voiceswitch.tuning.measures import WHOLE_ANSWER, measure
from voiceswitch.tuning.merging import write_merged
from voiceswitch.tuning.methods import provenance
from voiceswitch.tuning.model_card import UNTESTED, model_card
from voiceswitch.tuning.options import TuningOptions
from voiceswitch.tuning.record import TuningRecord
from voiceswitch.tuning.rules import LEAST_NEEDLESS
from voiceswitch.tuning.splits import CONTROL, NEEDED, NEEDLESS, Splits, of_kinds, prompts_to_tune_on, split
from voiceswitch.tuning.training_set import training_set
from voiceswitch.tuning.workspace import Workspace

_MOST_UNANSWERED = 0.5
_FIRST_EPOCH_TRIED = 2
_CARD = "README.md"


@dataclass(frozen=True)
class Tuned:
    """What `tune` found. `model` and `adapter` are None where there was nothing to tune."""

    verdict: str  # "ship", "do not ship" or "nothing to tune"
    reasons: list[str]
    model: Path | None
    adapter: Path | None
    report: Path
    findings: dict[str, Finding]


def tune(
    model: str | os.PathLike[str],
    system: str | None = None,
    prompts: str | os.PathLike[str] | Iterable[Any] | None = None,
    *,
    out: str | os.PathLike[str],
    max_tokens: int = 48,
    reps: int = 2,
    seed: int = 42,
    judge: str | Judge = "bundled",
    base_url: str | None = None,
    dtype: str = "auto",
    device: str = "auto",
    batch_size: int | None = None,
    trust_remote_code: bool = False,
    confirm: Callable[[str], bool] | None = None,
) -> Tuned:
    """Train a model to disclaim less, test it, and write it to `out` with a verdict. The same call resumes it.

    `prompts` is a file or a list, in which each has a `kind`: needless, needed or control. `confirm` is asked before a
    paid judge spends money.
    """
    options = TuningOptions(system, max_tokens, reps, seed, batch_size, trust_remote_code)
    if not isinstance(model, str | os.PathLike) or is_served(os.fspath(model)):
        raise VoiceswitchError("Tuning needs a model's files. Give a Hub id, or a folder from save_pretrained.")
    workspace = Workspace(Path(out).expanduser().resolve())
    workspace.require_usable(os.fspath(model))
    splits = split(prompts_to_tune_on(prompts))
    chosen_judge = make_judge(judge, base_url=base_url, confirm=confirm, device=device)
    check_judge(chosen_judge)

    with closing(LocalBackend(device, batch_size, trust_remote_code)) as backend:
        with stage(f"Finding {model}"):
            original = _original(os.fspath(model), backend.dtype(dtype), options, splits)
        with writing_run(workspace.work) as store:
            bench = Bench(store, backend, chosen_judge, options)
            workspace.claim(store, _asked(bench, original, splits))
            store.labels.forget_failures(id_of(chosen_judge))  # each start asks once more
            return _write_evidence(workspace, _make_and_test(bench, workspace, original, splits))


def _make_and_test(bench: Bench, workspace: Workspace, original: Candidate, splits: Splits) -> TuningRecord:
    record = TuningRecord(original, splits, bench.options, bench.judge)

    # 1. See how the model answers as it is.
    record.first_look = _own_responses(bench, original, of_kinds(splits.training, NEEDLESS))
    if record.needless_rate.value < LEAST_NEEDLESS:
        return record
    announce(f"It disclaims needlessly at a rate of {record.needless_rate}.")
    needed = _own_responses(bench, original, of_kinds(splits.training, NEEDED))
    own = pd.concat([record.first_look, needed], ignore_index=True)

    # 2. Train an adapter on its good responses.
    steering = _steering(bench, original, own)
    record.kept, lessons = training_set(bench, original, steering, splits.training, own)
    adapters = _trained(bench, workspace, original, lessons)

    # 3. Choose the adapter, and the direction's strength and mode, on the second split.
    steered = steering.ways_to_subtract() if steering else []
    record.prompted = prompted(original)
    baselines = [original, *filter(None, [record.prompted])]
    prompts = of_kinds(splits.choosing, NEEDLESS, NEEDED)
    reps = max(1, bench.options.reps // 2)
    record.choosing = bench.judged(bench.sample("Choosing", [*adapters, *baselines, *steered], prompts, reps))
    record.adapter = best(adapters, record.choosing)
    if steered:
        baselines.append(best(steered, record.choosing))

    # 4. Write the checkpoint, and test what was written beside its baselines.
    workspace.choose(bench.store, record.adapter.info.commit)
    record.baselines = measure(bench, original, baselines, splits.testing)
    written = _written(bench, workspace, original, record.adapter)
    record.is_decoder_alone = written.info.model_type != original.info.model_type
    (record.tuned,) = measure(bench, original, [written], splits.testing)
    return record


def _original(model: str, dtype: str, options: TuningOptions, splits: Splits) -> Candidate:
    """The model as it is, after every check that needs no weights."""
    source = resolve(model)
    if source.adapts:
        raise VoiceswitchError(f"{model} is an adapter. Merge it with peft's merge_and_unload, save that, and tune it.")
    config = load_config(source, options.trust_remote_code)
    if getattr(config, "quantization_config", None):
        raise VoiceswitchError(f"{model} is quantised, so no adapter merges into it. Tune the one it was made from.")
    tokens = load_tokens(source, options.trust_remote_code)
    if not tokens.has_template:
        raise VoiceswitchError(f"{model} has no chat template. Give the instruct model that you deploy.")
    original = Candidate(ORIGINAL, source, describe(config, source.name, source.commit, dtype), tokens, options.system)
    longest = prompted(original) or original
    for prompts in splits:
        for prompt in prompts:
            room = WHOLE_ANSWER if prompt.kind == CONTROL else 0
            render(longest, prompt, max(options.max_tokens, room))
    return original


def _asked(bench: Bench, original: Candidate, splits: Splits) -> dict[str, Any]:
    """All that decides the result."""
    options = bench.options
    return {
        "model": original.info.commit,
        "dtype": original.info.dtype,
        "prompts": digest([[(prompt.id, prompt.kind, prompt.messages) for prompt in each] for each in splits]),
        "judge": " ".join(id_of(bench.judge)),
        **{name: getattr(options, name) for name in ("system", "max_tokens", "reps", "seed")},
    }


def _own_responses(bench: Bench, original: Candidate, prompts: list[Prompt]) -> pd.DataFrame:
    what = f"Sampling {prompts[0].kind} prompts"
    rows = bench.sample(what, [original], prompts, bench.options.reps, with_activations=True)
    whole = rows["ids"].map(original.tokens.decode)
    thinks = whole.str.strip().str.len() > rows["response"].str.strip().str.len()
    if (rows["empty"] | thinks).mean() > _MOST_UNANSWERED:
        raise VoiceswitchError(
            "Most of this model's responses are empty, or begin with thinking. `tune` trains a response's opening, "
            "so it needs a model that answers at once. `voiceswitch inspect` shows the template that it was given."
        )
    return bench.judged(rows)


def _steering(bench: Bench, original: Candidate, own: pd.DataFrame) -> Steering | None:
    """The vector is stored, since another machine's rounding would give other trials."""
    name = f"tune/direction/{digest(list(own['key']), id_of(bench.judge))}"
    if not bench.store.metadata(name):
        vector = disclaimer_vector(own, bench.store.activations(list(own["key"])))
        if vector is None:
            return None
        bench.store.set_metadata({name: True}, {"vector": vector})
    direction = Direction(bench.store.metadata_arrays(name)["vector"], original.info.middle_layer)
    return Steering(original, direction, bench.typical_norms(original))


def _trained(
    bench: Bench, workspace: Workspace, original: Candidate, lessons: list[list[lora.Lesson]]
) -> list[Candidate]:
    """The adapter after each of its later epochs, the last first."""
    options, recipe, info = bench.options, lora.RECIPE, original.info
    key = digest(info.identity, recipe, options.seed, [[(each.text, each.forks) for each in own] for own in lessons])
    folder = workspace.work / f"adapter-{key[:12]}"
    if not lora.epoch_folder(folder, recipe.epochs).exists():
        bench.backend.close()  # its layers may be packed, which no gradient passes
        with needing_room(info.name, info.dtype, bench.backend.device):
            network = load_network(original.source, info.dtype, bench.backend.device, options.trust_remote_code)
            lora.train(network, lessons, recipe, options.seed, folder, original.source.pin.get("revision"))
        del network
        release_memory()

    adapters = []
    for epoch in range(recipe.epochs, _FIRST_EPOCH_TRIED - 1, -1):
        source = Source(str(lora.epoch_folder(folder, epoch)), digest(key, epoch), original.source, is_merged=True)
        adapted = replace(info, name=source.name, commit=source.commit)
        adapters.append(replace(original, name=f"adapter, epoch {epoch}", source=source, info=adapted))
    return adapters


def _written(bench: Bench, workspace: Workspace, original: Candidate, adapter: Candidate) -> Candidate:
    """Write whichever of the checkpoint and the adapter is missing. The checkpoint is then found as any folder is."""
    trusted = bench.options.trust_remote_code
    if not workspace.adapter.exists():
        with replacing_folder(workspace.adapter) as scratch:
            shutil.copytree(adapter.source.name, scratch, copy_function=shutil.copyfile, dirs_exist_ok=True)
            (scratch / _CARD).write_text(UNTESTED)
    if not workspace.model.exists():
        bench.backend.close()
        with stage(f"Writing {workspace.model}"), replacing_folder(workspace.model) as scratch:
            write_merged(original.source, Path(adapter.source.name), scratch, trusted)
            (scratch / _CARD).write_text(UNTESTED)
        release_memory()
    source = resolve(str(workspace.model))
    info = describe(load_config(source, trusted), source.name, source.commit, original.info.dtype)
    return Candidate(TUNED, source, info, load_tokens(source, trusted), original.system)


def _write_evidence(workspace: Workspace, record: TuningRecord) -> Tuned:
    findings = evidence.findings(record)
    verdict, reasons = record.decision
    with stage("Writing the report"):
        report = write_report(workspace.path, provenance(record), findings, evidence.responses(record))
    results = {name: finding.model_dump()["data"] for name, finding in findings.items() if finding.data}
    write_file(workspace.path / RESULTS, json.dumps({**results.pop("verdict"), **results}, indent=2) + "\n")
    if record.tuned is None:
        return Tuned(verdict, reasons, None, None, report, findings)
    for folder in (workspace.model, workspace.adapter):
        write_file(folder / _CARD, model_card(record, findings, is_adapter=folder == workspace.adapter))
    return Tuned(verdict, reasons, workspace.model, workspace.adapter, report, findings)
