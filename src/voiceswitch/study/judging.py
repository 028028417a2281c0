"""The judges of a study, and putting unlabelled responses to them."""

from collections.abc import Callable, Sequence

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.label import Criterion, Item, Judge
from voiceswitch.core.stage import stage
from voiceswitch.judges import judging_stage, make_judge
from voiceswitch.judges.function import FunctionJudge
from voiceswitch.store.label_store import JudgeId
from voiceswitch.store.plans import PlannedTrial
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


def id_of(judge: Judge) -> JudgeId:
    return JudgeId(judge.name, judge.version)


def unlabelled(store: Store, judge: Judge, trials: Sequence[PlannedTrial]) -> list[Item]:
    """The stored answers that have not been put to the judge."""
    prompts = {trial.key: trial.prompt.text for trial in trials if trial.key}
    given = store.labels.given(id_of(judge), list(prompts))
    failed = store.labels.failures(id_of(judge), list(prompts))
    responses = store.responses([key for key in prompts if key not in given and key not in failed])
    answered = sorted(key for key, response in responses.items() if response.text.strip())
    return [Item(key, prompts[key], responses[key].text) for key in answered]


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
