"""The study: plan, do what is missing, judge what is unlabelled, and plan again."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Literal

from voiceswitch.core.errors import VoiceswitchError, VoiceswitchWarning, suggest
from voiceswitch.core.label import Judge
from voiceswitch.core.stage import stage
from voiceswitch.judges import check_judge
from voiceswitch.store.folder import is_run, refuse_reports_place, require_run_or_empty, writing_run
from voiceswitch.store.run_store import Store
from voiceswitch.study.judging import as_paid_for, download_judge, judges_of, warn_of_new_version
from voiceswitch.study.own_experiments import all_experiments
from voiceswitch.study.pair_results import is_described
from voiceswitch.study.rehearsal import require_abilities
from voiceswitch.study.run import Run, progress
from voiceswitch.study.settings import PairSettings, Study
from voiceswitch.study.steps import Sampler, Steps
from voiceswitch.study.study_file import study_and_folder, write_study_file

STAGES = ("download", "sample", "judge")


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

    `study` may be a study file or a run's folder. `confirm` is shown an estimate before a paid model or judge is used,
    and answers whether to go on.
    """
    study, folder = study_and_folder(study, out)
    judges = judges_of(study, confirm, "auto" if ray else device)  # with Ray, `device` is the workers'
    _check_request(study, folder, judges, only)

    with ExitStack() as lock:
        store = lock.enter_context(writing_run(folder)) if is_run(folder) else None
        if store and not study.rejudge:
            judges[0] = as_paid_for(judges[0], store)
        if store:
            warn_of_new_version(judges[0], store)
        # 1. Find the models, and check that they and the back end will do.
        with _sampler(study, folder, store, only, ray, device, batch_size, trust_remote_code, confirm) as sampler:
            # 2. Store the settings and the plan. A new folder is made only now, so that a misspelt model leaves none.
            store = store or lock.enter_context(writing_run(folder))
            steps = Steps(study, store, judges, sampler, only)
            with stage("Planning"):
                steps.begin(refit)
            write_study_file(study, folder)
            # 3. Do the work.
            if sampler and only == "download":
                sampler.models.download()
                download_judge(judges[0])
            else:
                for pair in study.pairs:
                    _carry_out(steps, pair)
        # 4. Report, with the models gone from memory.
        steps.conclude()
        return _reported(Run(folder), only)


def _carry_out(steps: Steps, pair: PairSettings) -> None:
    """A round's labels give the directions that the next round steers with."""
    judged = False
    while True:
        with stage(f"Fitting and planning for {pair.name}", announced=judged):
            planned = steps.plan(pair)
        sampled = steps.sample(pair, planned.jobs)
        judged = steps.judge(planned)
        if not sampled and not judged:
            steps.require_answers(pair, planned)
            return


def _check_request(study: Study, folder: Path, judges: list[Judge], only: str | None) -> None:
    """Refuse now whatever can be refused without looking up a model."""
    if only not in (None, *STAGES):
        raise VoiceswitchError(f"There is no stage '{only}'. {suggest(str(only), STAGES)}")
    require_run_or_empty(folder)
    if study.direction:
        refuse_reports_place(Path(study.direction), folder)
        if Path(study.direction) == folder.resolve():
            raise VoiceswitchError(f"{folder} would lose the direction that it is to give. Choose another --out.")
    all_experiments(study)  # refuses one whose code is missing
    if only in (None, "judge"):
        for judge in judges:
            check_judge(judge)


@contextmanager
def _sampler(
    study: Study,
    folder: Path,
    store: Store | None,
    only: str | None,
    ray: str | None,
    device: str,
    batch_size: int | None,
    trust_remote_code: bool,
    confirm: Callable[[str], bool] | None,
) -> Iterator[Sampler | None]:
    """Judging alone needs none, and so does without torch's import, a GPU and the studied models."""
    if only == "judge":
        if store is None or not all(is_described(store, study, pair) for pair in study.pairs):
            raise VoiceswitchError(f"{folder} has nothing to judge for these models yet. Run with --only sample first.")
        yield None
        return
    with ExitStack() as stack:
        with stage("Finding and checking the models"):
            from voiceswitch.engine import backends
            from voiceswitch.study.preparation import Models

            cluster = None if only == "download" else ray
            backend = backends.open_backend(cluster, device, batch_size, trust_remote_code)
            stack.callback(backend.close)
            models = Models(study, store, backend.dtype(study.dtype), trust_remote_code, confirm)
            sampler = Sampler(models, backend)
            for pair in study.pairs:
                names = {"instruct": pair.model, "base": pair.base or pair.model}
                require_abilities(study, pair, {weights: sampler.backend_of(name) for weights, name in names.items()})
        if models.problems:
            raise VoiceswitchError("\n".join(models.problems.values()))
        if only != "download":
            models.ask_servers()
        yield sampler


def _reported(finished: Run, only: str | None) -> Run:
    """A single stage writes a report only if it was the last."""
    if only is None or not finished.unfinished:
        with stage("Writing the report"):
            finished.report()
    if failed_verdicts := progress(finished).failed_verdicts:
        warnings.warn(failed_verdicts, VoiceswitchWarning, stacklevel=3)
    return finished
