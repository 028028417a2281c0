"""The judges of a study, and putting unlabelled responses to them."""

from collections.abc import Callable, Sequence

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.label import Criterion, Item, Judge
from voiceswitch.core.terminal import progress_bar
from voiceswitch.judges import make_judge
from voiceswitch.judges.function import FunctionJudge
from voiceswitch.store.database import JudgeId, Store
from voiceswitch.study.pair_results import Slot
from voiceswitch.study.settings import Study


def judges_of(study: Study, confirm: Callable[[str], bool] | None) -> list[Judge]:
    """The judge of the four labels first, then those of the user's own."""

    def named(name: str, **more: Sequence[Criterion]) -> Judge:
        # The server and batches belong to the judge of one's own labels where the other is the bundled one.
        served = name != "bundled" or not study.label_judge
        return make_judge(
            name, base_url=study.base_url if served else None, batch=study.batch and served, confirm=confirm, **more
        )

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


def unlabelled(store: Store, judge: Judge, slots: Sequence[Slot]) -> list[Item]:
    prompts = {slot.trial.key: slot.prompt.text for slot in slots if slot.trial}
    seen = store.labels(id_of(judge), list(prompts)).keys() | store.failures(id_of(judge), list(prompts)).keys()
    responses = store.responses([key for key in prompts if key not in seen])
    return [
        Item(key, prompts[key], response.text) for key, response in sorted(responses.items()) if response.text.strip()
    ]


def label(store: Store, judge: Judge, items: Sequence[Item]) -> None:
    with progress_bar(f"Judging with {judge.name}", len(items)) as advance:
        for verdicts in judge.judge(items, store.notes(f"{judge.name} {judge.version}")):
            store.add_verdicts(id_of(judge), verdicts)
            advance(len(verdicts))
