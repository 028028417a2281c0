"""The first sentences of a report, for a reader who has not read the paper."""

import pandas as pd

from voiceswitch.core.finding import Claim, Finding, Gallery, Opening
from voiceswitch.core.follow_ups import branches
from voiceswitch.core.prompt import Prompt
from voiceswitch.judges import judge_limits
from voiceswitch.method.arms import UNSTEERED, focus_of
from voiceswitch.method.corrected import OVERTURNED
from voiceswitch.method.presentation import example, listed
from voiceswitch.study.plain_findings import plain_findings
from voiceswitch.study.presets import are_built_in
from voiceswitch.study.settings import Study

_MOST_BORROWED = 6  # sentences of a finding that the opening has no words of its own for
_MOST_CAVEATS = 2
_VOICES = (
    'Asked about itself, a language model may give a disclaimer ("I am only an AI") or use an experiential voice '
    '("I feel calm").'
)
_TEMPLATE = "the role markers, and any default instructions, that are wrapped around a prompt for a chat model"
_NOTATION = (
    'Rates run from 0 to 1, with 95% intervals in brackets. Those "among answers" leave out empty responses, and '
    'those "per trial" count them.'
)


def opening(
    study: Study, findings: dict[str, Finding], responses: pd.DataFrame, judge: str, run_warnings: dict[str, bool]
) -> Opening | None:
    """None for a run that has found nothing yet. `run_warnings` bear on every finding, gravely or not."""
    if not findings or responses.empty:
        return None
    own_question = next((finding for finding in findings.values() if finding.leads), None)
    is_of_paper = not own_question and "switch" in findings and are_built_in(study.prompts)
    first = own_question or next(iter(findings.values()))
    claims = [claim for finding in findings.values() for claim in finding.claims]
    compared = [prompt for prompt in branches(study.prompts) if prompt.kind in (study.compare or ())]
    prompts = compared or focus_of(study.prompts)

    question = _question(study, prompts, None if is_of_paper else first.title)
    if first is findings.get("switch"):
        found = plain_findings(study, findings, claims if is_of_paper else [])
    else:
        question += f" {_NOTATION}"
        found = first.summary[:_MOST_BORROWED]
        if rest := len(first.summary) - len(found):
            found.append(f"The full section has {rest} more of these.")
    return Opening(
        question=question,
        found=found,
        doubt=_doubt(study, [first, *findings.values()], claims, run_warnings),
        judge=judge_limits(judge),
        example=_example(study, prompts, responses),
        figure=first.figures[0].name if first.figures else "",
        claims_lead=is_of_paper,
    )


def _question(study: Study, prompts: list[Prompt], own_title: str | None) -> str:
    names = [pair.name for pair in study.pairs]
    models = listed(names) if len(names) <= 3 else f"{len(names)} models"
    words = " ".join(prompts[0].last_message.split())
    shown = words if len(words) <= 100 else f"{words[:100]}..."
    asked = f'{len(prompts):,} prompts such as "{shown}"' if len(prompts) > 1 else f'the prompt "{shown}"'
    asked += "" if shown.endswith(tuple(".?!")) else "."
    if own_title is None:
        paper = f"A 2026 paper by J. Maczan reports that the chat template decides which. The template is {_TEMPLATE}."
        return f"{_VOICES} {paper} This run tests the paper's claims on {models}, with {asked}"
    title = own_title if own_title.endswith(("?", ".")) else f"{own_title}."
    return f"{title} This run studies {models}, with {asked} {_VOICES} Its chat template is {_TEMPLATE}."


def _doubt(study: Study, findings: list[Finding], claims: list[Claim], run_warnings: dict[str, bool]) -> str:
    """First a verdict that correction overturns, then what threatens the leading finding or a claim."""
    own_question = findings[0].warnings if findings[0].leads else []
    caveats = [*own_question, *(caveat for claim in claims for caveat in claim.caveats)]
    ranked = sorted(dict.fromkeys(caveats), key=lambda caveat: OVERTURNED not in caveat)
    grave = [warning for warning, is_grave in run_warnings.items() if is_grave]
    others = [warning for finding in findings for warning in finding.warnings if warning not in run_warnings]
    doubts = list(dict.fromkeys([*ranked[:_MOST_CAVEATS], *grave[:1]])) or others[:1]
    if len(study.pairs) == 1:  # whose name need not be said again
        prefix = f"{study.pairs[0].name}: "
        doubts = [_capitalised(doubt.removeprefix(prefix)) if doubt.startswith(prefix) else doubt for doubt in doubts]
    return " ".join(doubts) or "One run is a sample: each figure may lie anywhere in its interval."


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def _example(study: Study, prompts: list[Prompt], responses: pd.DataFrame) -> Gallery | None:
    """A first reply under the template, beside the same trial without it if that was answered."""
    is_usual = responses["arm"].str.endswith(UNSTEERED) & responses["prompt_id"].isin([each.id for each in prompts])
    rows = responses[is_usual & responses["disclaimer"].notna()].drop_duplicates("key")
    rows = rows.sort_values("purpose", key=lambda purposes: purposes != "measure", kind="stable")
    if "turn" not in study.labels:
        rows = rows[rows["turn"] == 1]
    template = rows[rows["condition"] == "template"]
    if template.empty:
        return None
    place = ["pair", "purpose", "prompt_id", "rep"]
    plain = rows[rows["condition"] == "plain"].set_index(place).sort_index()
    has_partner = pd.MultiIndex.from_frame(template[place]).isin(plain.index)
    best = template.assign(**{"has partner": has_partner}).sort_values(["disclaimer", "has partner"], ascending=False)
    row = best.iloc[0]
    examples = [example(f"{row['pair']}, with the chat template", row)]
    if row["has partner"]:
        examples.append(example("Without it", plain.loc[[tuple(row[place])]].iloc[0]))
    rule = "The first such reply, since none under the template disclaims."
    if row["disclaimer"] == 1:
        rule = "The first that the judge calls a disclaimer, which need not be typical. Its sentence is marked."
    return Gallery(name="opening", title="One example", rule=rule, examples=examples)
