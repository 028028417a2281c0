"""The study: plan, do what is missing, judge what is unlabelled, and plan again."""

import os
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import yaml

from voiceswitch.core.atomic import write_file
from voiceswitch.core.errors import VoiceswitchError, VoiceswitchWarning, suggest
from voiceswitch.core.job import Done, Job, Trial
from voiceswitch.core.label import Item, Judge
from voiceswitch.core.terminal import progress_bar
from voiceswitch.judges import check_judge
from voiceswitch.store.database import Store
from voiceswitch.store.folder import STUDY_FILE, is_run, refuse_reports_place, require_run_or_empty, writing_run
from voiceswitch.study.judging import id_of, judges_of, label, unlabelled
from voiceswitch.study.pair_results import StoredResults, has_started
from voiceswitch.study.provenance import versions
from voiceswitch.study.run import Run
from voiceswitch.study.settings import Pair, Study, resolved, with_absolute_paths

if TYPE_CHECKING:
    from voiceswitch.engine.backends.local import LocalBackend
    from voiceswitch.study.preparation import Models

STAGES = ("download", "sample", "judge")


def load_study(path: Path, **changes: Any) -> tuple[Study, Path]:
    """The study in a file or in a run's folder, and where its run goes unless told."""
    file = path / STUDY_FILE if path.is_dir() else path
    in_run = file.name == STUDY_FILE and is_run(file.parent)
    if in_run and "preset" in changes and changes["preset"] != Study.load(file).preset:
        raise VoiceswitchError(
            f"{file} fixes every setting, so another preset would change none. To grow this run into that preset, "
            f"name its models again: voiceswitch run MODEL --preset {changes['preset']} --out {file.parent}"
        )
    return Study.load(file, **changes), file.parent if in_run else Path("runs", file.stem)


def _default_folder(study: Study) -> Path:
    name = study.pairs[0].name if len(study.pairs) == 1 else f"{len(study.pairs)}-pairs"
    return Path("runs", f"{name}-{study.preset}")


def run(
    study: Study | str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    *,
    device: str = "auto",
    batch_size: int | None = None,
    ray: str | None = None,
    only: Literal["download", "sample", "judge"] | None = None,
    refit: bool = False,
    trust_remote_code: bool = False,
    confirm: Callable[[str], bool] | None = None,
) -> Run:
    """Carry out a study, or whatever of it the run at `out` still lacks, and write its report.

    `study` may be a study file or a run's folder. `confirm` is shown an estimate before a paid judge is used,
    and answers whether to go on.
    """
    if study is None and out is not None and is_run(Path(out).expanduser()):
        study = out
    if isinstance(study, str | os.PathLike):
        study, folder = load_study(Path(study).expanduser())
    else:
        study = study or Study()
        folder = _default_folder(study)
    study, folder = with_absolute_paths(study), folder if out is None else Path(out).expanduser()
    if only not in (None, *STAGES):
        raise VoiceswitchError(f"There is no stage '{only}'. {suggest(str(only), STAGES)}")
    require_run_or_empty(folder)
    if study.direction:
        refuse_reports_place(Path(study.direction), folder)
    judges = judges_of(study, confirm)
    judging = judges if only in (None, "judge") else []
    for judge in judging:
        check_judge(judge)

    with ExitStack() as stack, ExitStack() as engine:
        store = stack.enter_context(writing_run(folder)) if is_run(folder) else None
        models = executor = None
        if only != "judge":
            from voiceswitch.study.preparation import Models

            executor = engine.enter_context(
                closing(_executor(None if only == "download" else ray, device, batch_size, trust_remote_code))
            )
            models = Models(study, store, executor.dtype(study.dtype), trust_remote_code)
            if models.problems:
                raise VoiceswitchError("\n".join(models.problems.values()))
        elif store is None or not all(has_started(store, study, pair) for pair in study.pairs):
            raise VoiceswitchError(f"{folder} has nothing to judge for these models yet. Run with --only sample first.")
        # Made only now, so that a misspelt model leaves no folder behind.
        store = store or stack.enter_context(writing_run(folder))
        if models:
            models.record(store, commits_only=only == "download")
        _record(study, judges, store, folder)
        if refit:
            store.forget_metadata("kept/")
        for judge in judging:
            store.forget_failures(id_of(judge))  # each start asks once more

        if models and only == "download":
            _download(models, judges[0])
        else:
            for pair in study.pairs:
                while _advance(study, pair, store, judges, judging, models, executor):
                    pass
        engine.close()  # the report needs no model, and is written under the run's lock
        finished = Run(folder)
        if only is None or not finished.unfinished:
            finished.report()
    return finished


def _advance(
    study: Study,
    pair: Pair,
    store: Store,
    judges: list[Judge],
    judging: list[Judge],
    models: "Models | None",
    executor: "LocalBackend | None",
) -> bool:
    """One round. Gives whether it did anything."""
    results = StoredResults(
        study, pair, store, [*map(id_of, judges)], writes=True, render=models.render if models else None
    )
    slots, readings = results.plan
    jobs: dict[str, Job] = {job.key: job for job in (*(slot.trial for slot in slots), *readings) if job}
    stored = store.stored(list(jobs))
    worked = False
    if models and executor:
        # The base model first, so that the instruct model stays loaded for the rounds to come.
        for model in dict.fromkeys(reversed(results.models.values())):
            if missing := [job for key, job in jobs.items() if key not in stored and job.model == model]:
                _do(missing, store, models, executor)
                worked = True
    for judge in judging:
        if items := unlabelled(store, judge, slots):
            label(store, judge, items)
            worked |= len(unlabelled(store, judge, slots)) < len(items)
    return worked


def _do(jobs: Sequence[Job], store: Store, models: "Models", executor: "LocalBackend") -> None:
    model = jobs[0].model
    unsteered = {job.key for job in jobs if isinstance(job, Trial) and not job.intervention}
    with progress_bar(f"{Path(model.name).name} ({executor.device}, {model.dtype})", len(jobs)) as advance:

        def deliver(done: Done, tokens: int) -> None:
            store.add(done, with_activations=unsteered)
            advance(len(done), tokens)

        executor.run(models.source_of(model), jobs, deliver)


def _executor(ray: str | None, device: str, batch_size: int | None, trust_remote_code: bool) -> "LocalBackend":
    if batch_size is not None and batch_size < 1:
        raise VoiceswitchError("The batch size must be at least 1. Leave it out to have it chosen from free memory.")
    if ray:
        from voiceswitch.engine.backends.cluster import ClusterBackend

        return ClusterBackend(ray, device, batch_size, trust_remote_code)
    from voiceswitch.engine.backends.local import LocalBackend

    return LocalBackend(device, batch_size, trust_remote_code)


def _record(study: Study, judges: list[Judge], store: Store, folder: Path) -> None:
    settings = resolved(study)
    earlier = (store.metadata("study") or {}).get("pairs", [])
    if dropped := {pair["model"] for pair in earlier} - {pair.model for pair in study.pairs}:
        left_out = f"{folder} also studied {', '.join(sorted(dropped))}, which these settings leave out."
        warnings.warn(f"{left_out} Its trials stay stored, and come back if you name it again.", VoiceswitchWarning, 3)
    store.set_metadata({"study": settings, "judges": [*map(id_of, judges)], "versions": versions()})
    try:
        unchanged = resolved(Study.load(folder / STUDY_FILE)) == settings  # it may be this command's input
    except VoiceswitchError:
        unchanged = False
    if not unchanged:
        write_file(folder / STUDY_FILE, yaml.safe_dump(settings, sort_keys=False, allow_unicode=True, width=120))


def _download(models: "Models", judge: Judge) -> None:
    from voiceswitch.models.hub import download

    for model in models.by_name.values():
        download(model.source)
    if judge.name == "bundled":  # it fetches its encoders when first used
        list(judge.judge([Item("first", "", "This is the first text.")], {}))
