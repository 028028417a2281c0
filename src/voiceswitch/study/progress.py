"""How far a run has come: the responses that it holds, and what its stored plan still lacks."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import pandas as pd

from voiceswitch.store.label_store import JudgeId
from voiceswitch.store.plans import Plan
from voiceswitch.store.run_store import Store
from voiceswitch.study.own_experiments import stored_findings
from voiceswitch.study.response_table import exported, gather, label_names, with_last_messages
from voiceswitch.study.settings import Study, own_experiments


class Progress(NamedTuple):
    responses: pd.DataFrame
    unfinished: str  # what is lacking, or nothing
    next_stage: Literal["sample", "judge"] | None
    failed_verdicts: str  # a warning, or nothing

    @property
    def has_only_failures(self) -> bool:
        """Whether verdicts have failed, and the study's judge has given no label at all."""
        return bool(self.failed_verdicts and self.responses["disclaimer"].isna().all())


def progress_of(study: Study, store: Store, plans: Mapping[str, Plan], judges: Sequence[JudgeId]) -> Progress:
    tables = []
    failures: dict[str, str] = {}
    to_run = to_judge = 0
    for pair, plan in plans.items():
        gathered = gather(store, pair, plan.trials, judges, study)
        tables.append(gathered.rows)
        failures |= gathered.failures
        to_run += gathered.unsampled + len(plan.readings) - len(store.stored(plan.readings))
        to_judge += gathered.unjudged
    responses = with_last_messages(exported(tables, label_names(study)), study.prompts)
    failed_verdicts = _failure_warning(failures, responses)

    lacking = []
    if len(plans) < len(study.pairs):
        lacking.append("Some models have not been started.")
    if to_run:
        lacking.append(f"{to_run:,} planned jobs have not been run.")
    only_judging_is_next = to_judge and not lacking
    if to_judge:
        lacking.append("Some responses have not been judged.")
    if not lacking and not all(plan.outline.settled for plan in plans.values()):
        lacking.append("Its next step has not been planned yet.")
    if not lacking and len(stored_findings(store, study)) < len(own_experiments(study)):
        lacking.append("Your own experiment has not given its findings yet.")
    if not lacking:
        return Progress(responses, "", None, failed_verdicts)
    command = "script" if own_experiments(study) else "`voiceswitch run`"
    unfinished = " ".join([*lacking, f"The same {command} goes on from here."])
    return Progress(responses, unfinished, "judge" if only_judging_is_next else "sample", failed_verdicts)


def _failure_warning(failures: Mapping[str, str], responses: pd.DataFrame) -> str:
    if not failures:
        return ""
    answers = responses.loc[responses["response"].str.strip() != "", "key"].nunique()
    ((commonest, _),) = Counter(failures.values()).most_common(1)
    return (
        f"{len(failures):,} of {answers:,} answers lack labels, because their verdicts failed (most often: "
        f"{commonest}). Rates and directions rest on the others. The same command asks for these again."
    )
