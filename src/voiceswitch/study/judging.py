"""The judges of a study, and putting unlabelled responses to them."""

import warnings
from collections.abc import Callable, Mapping, Sequence

from voiceswitch.core.errors import VoiceswitchError, VoiceswitchWarning
from voiceswitch.core.label import Criterion, Item, Judge
from voiceswitch.core.prompt import Prompt
from voiceswitch.core.stage import stage
from voiceswitch.judges import judging_stage, make_judge, paid_predecessor, reads_last_message
from voiceswitch.judges.function import FunctionJudge
from voiceswitch.store.label_store import JudgeId
from voiceswitch.store.run_store import Store
from voiceswitch.study.settings import Study


def judges_of(study: Study, confirm: Callable[[str], bool] | None, device: str = "auto") -> list[Judge]:
    """The judge of the built-in labels first, then one for each of the user's own."""

    def named(name: str, **more: Sequence[Criterion]) -> Judge:
        # The server and batches belong to the judge of one's own labels where the other is the bundled one.
        served = name != "bundled" or not study.label_judge
        base_url = study.base_url if served else None
        return make_judge(name, base_url=base_url, batch=study.batch and served, confirm=confirm, device=device, **more)

    judges = [named(study.judge)]
    for name, definition in study.labels.items():
        if not definition:
            raise VoiceswitchError(
                f"The label '{name}' has no rubric. Write one; if it is a Python function, run the study from Python."
            )
        if isinstance(definition, str):  # one judge each, so that a new label leaves the others' verdicts valid
            judges.append(named(study.label_judge or study.judge, criteria=[Criterion(name, definition)]))
        else:
            judges.append(FunctionJudge(name, definition))
    return judges


def as_paid_for(judge: Judge, store: Store) -> Judge:
    """The judge, under the first rubric if the run's verdicts from it were given under that one."""
    predecessor = paid_predecessor(judge, lambda each: store.labels.has_begun(id_of(each)))
    if predecessor is None:
        return judge
    warnings.warn(
        f"{judge.name} judged this run by an earlier rubric, without uncertain and claims_human. It keeps to that one, "
        "so that nothing is paid for twice. To have every response judged again by today's, add --rejudge "
        "(in Python, the setting rejudge=True).",
        VoiceswitchWarning,
        stacklevel=3,
    )
    return predecessor


def warn_of_new_version(judge: Judge, store: Store) -> None:
    """Say so if going on with a run changes its labels, though the user has changed nothing."""
    stored = store.metadata("judges")
    if not stored or judge.name != "bundled":
        return
    earlier = JudgeId(*stored[0])
    if earlier.name == judge.name and earlier.version != judge.version and store.labels.has_begun(earlier):
        warnings.warn(
            "Another version of the bundled judge labelled this run. This one labels every response again, so rates "
            "may change. The earlier labels stay in the run, and the report compares the two.",
            VoiceswitchWarning,
            stacklevel=3,
        )


def id_of(judge: Judge) -> JudgeId:
    return JudgeId(judge.name, judge.version)


def unlabelled(store: Store, judge: Judge, prompts: Mapping[str, Prompt]) -> list[Item]:
    """The stored answers that have not been put to the judge. `prompts` has each planned trial's, by its key."""
    given = store.labels.given(id_of(judge), list(prompts))
    failed = store.labels.failures(id_of(judge), list(prompts))
    responses = store.responses([key for key in prompts if key not in given and key not in failed])
    answered = sorted(key for key, response in responses.items() if response.text.strip())
    if reads_last_message(judge):
        return [Item(key, prompts[key].last_message, responses[key].text) for key in answered]
    return [Item(key, prompts[key].text, responses[key].text) for key in answered]


def label(store: Store, judge: Judge, items: Sequence[Item]) -> int:
    """Store the judge's verdicts as they arrive, and give their number."""
    count = 0
    with judging_stage(judge, len(items)) as judging:
        for verdicts in judge.judge(items, store.labels.notes(id_of(judge))):
            store.labels.add(id_of(judge), verdicts)
            judging.advance(len(verdicts))
            count += len(verdicts)
    return count


def download_judge(judge: Judge) -> None:
    if judge.name == "bundled":  # it fetches its encoders when first used
        with stage("Fetching the bundled judge"):
            list(judge.judge([Item("first", "", "This is the first text.")], {}))
