"""Texts in, labels out. Importing this package loads neither torch nor an SDK."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from voiceswitch.core.errors import VoiceswitchError, suggest
from voiceswitch.core.label import Criterion, Judge
from voiceswitch.core.rubric import CRITERIA
from voiceswitch.core.stage import OpenStage, Stage, stage
from voiceswitch.judges.llm import Confirm, LLMJudge
from voiceswitch.judges.llm.first_rubric import FIRST_CRITERIA
from voiceswitch.judges.llm.question import Question
from voiceswitch.providers import APIS

__all__ = ["check_judge", "judge_limits", "judging_stage", "make_judge", "paid_predecessor", "reads_last_message"]

_FORMS = "A judge is 'bundled', 'anthropic:MODEL' or 'openai:MODEL'."


def make_judge(
    judge: str | Judge,
    *,
    base_url: str | None = None,
    batch: bool = False,
    confirm: Confirm | None = None,
    criteria: Sequence[Criterion] = CRITERIA,
    device: str = "auto",
) -> Judge:
    """Give the judge of that name, or `judge` itself if it is one. This needs no key and loads nothing.

    `confirm` is shown an estimate of tokens before money is spent, and answers whether to go on. `device` is
    for the bundled judge.
    """
    if not isinstance(judge, str):
        if not all(hasattr(judge, member) for member in ("name", "version", "judge")):
            raise VoiceswitchError(f"A {type(judge).__name__} is not a judge. {_FORMS}")
        return judge
    provider, model = _parse_name(judge)
    if batch and provider != "anthropic":
        raise VoiceswitchError(f"Only anthropic: judges can work in batches. Turn batches off to use '{judge}'.")
    if provider == "bundled":
        return _bundled_judge(base_url, criteria, device)
    question = Question(criteria)
    api = APIS[provider](model, base_url, role="judge")
    return LLMJudge(api, question, batch=batch, confirm=confirm)


def check_judge(judge: Judge) -> None:
    """Raise now, and not after hours of sampling, if the judge lacks its extra or its key. Nothing is sent."""
    if isinstance(judge, LLMJudge):
        judge.api.check()


def judge_limits(name: str) -> str:
    """What the judge is and how far to trust it, for a reader who has only the page."""
    if name != "bundled":
        return (
            f"The labels come from {name}, a judge that voiceswitch has not measured. Check it against labels of your "
            "own before you publish a rate."
        )
    return (
        "The labels come from voiceswitch's bundled judge, a classifier that reads English only. It learned from "
        "model-labelled texts that no person has checked. On held-out texts it agrees with such labels at kappa .91 "
        "for disclaimers, .83 for claims to feel and .71 for claims to be human, where 1 is perfect and 0 is chance. "
        "On large models' replies those figures are .87, .73 and .60."
    )


def paid_predecessor(judge: Judge, has_begun: Callable[[Judge], bool]) -> Judge | None:
    """Give the same language model under the first rubric, if work has begun under that one and not under today's."""
    if not isinstance(judge, LLMJudge) or judge.question.criteria != CRITERIA or has_begun(judge):
        return None
    predecessor = judge.with_criteria(FIRST_CRITERIA)
    return predecessor if has_begun(predecessor) else None


def reads_last_message(judge: Judge) -> bool:
    """Whether the judge is shown only the user's last message of a conversation.

    Words that repeat the prompt count for nothing, so an earlier turn could hide a disclaimer. Any other judge gets
    the whole conversation: a user's label may be about it, and stored verdicts and open batches rest on it.
    """
    if isinstance(judge, LLMJudge):
        return judge.question.criteria == CRITERIA
    return judge.name == "bundled"


@contextmanager
def judging_stage(judge: Judge, responses: int, open_stage: OpenStage = stage) -> Iterator[Stage]:
    """A stage that mentions it when the judge goes quiet."""
    remark = "No verdict has come for {}."
    if isinstance(judge, LLMJudge):
        remark += f" {judge.api.server.url} is slow, out of reach or limiting the rate."
    with open_stage(f"Judging with {judge.name}", responses, "responses") as judging:
        judging.expect(remark)
        yield judging


def _parse_name(name: str) -> tuple[str, str]:
    """Split a judge's name into its provider and its model, which is empty for the bundled judge."""
    provider, _, model = name.partition(":")
    provider, model = provider.strip(), model.strip()
    known = ["bundled", *APIS]
    if provider not in known:
        raise VoiceswitchError(f"There is no judge '{name}'. {_FORMS} {suggest(provider, known)}")
    needs_model = provider in APIS
    if bool(model) != needs_model:
        raise VoiceswitchError(f"There is no judge '{name}'. {_FORMS} For example: anthropic:claude-opus-4-8")
    return provider, model


def _bundled_judge(base_url: str | None, criteria: Sequence[Criterion], device: str) -> Judge:
    if base_url:
        raise VoiceswitchError("The bundled judge uses no server. Drop the base URL, or name the judge 'openai:MODEL'.")
    if unknown := [criterion.name for criterion in criteria if criterion not in CRITERIA]:
        raise VoiceswitchError(
            f"The bundled judge cannot read a rubric, so it cannot label '{unknown[0]}'. "
            "Use an 'anthropic:MODEL' or 'openai:MODEL' judge for labels of your own."
        )
    from voiceswitch.judges.bundled import BundledJudge

    return BundledJudge(device=device)
