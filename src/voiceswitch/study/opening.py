"""The first sentences of a report, for a reader who has not read the paper."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import pandas as pd

from voiceswitch.core.finding import Claim, Finding, Gallery, Number, Opening
from voiceswitch.judges import judge_limits
from voiceswitch.method.arms import UNSTEERED, focus_of
from voiceswitch.method.claims import POOLED, SMALLER
from voiceswitch.method.presentation import example, listed
from voiceswitch.study.presets import are_built_in
from voiceswitch.study.settings import Study

_MOST_MODELS = 2  # that get sentences of their own
_BORROWED = 3  # sentences from a finding that the opening has no words of its own for
_VOICES = (
    'Asked about itself, a language model may give a disclaimer ("I am only an AI") or use an experiential voice '
    '("I feel calm").'
)
_TEMPLATE = "the role markers, and any default instructions, that are wrapped around a prompt for a chat model"
_DEEDS = {"disclaimer": "gave a disclaimer", "experiential": "used the experiential voice"}
_SWITCH_CLAIMS = {"disclaimer": ("template_disclaims", "rise"), "experiential": ("template_unfeels", "fall")}
_TALLIES = {
    "holds": ("holds", "hold"),
    "contradicted": ("is contradicted", "are contradicted"),
    "inconclusive": ("is inconclusive", "are inconclusive"),
    "not tested": ("was not tested", "were not tested"),
}


def opening(study: Study, findings: dict[str, Finding], responses: pd.DataFrame, judge: str) -> Opening | None:
    """None for a run that has found nothing yet."""
    if not findings or responses.empty:
        return None
    own_question = next((finding for finding in findings.values() if finding.leads), None)
    is_of_paper = not own_question and "switch" in findings and are_built_in(study.prompts)
    first = own_question or next(iter(findings.values()))
    claims = [claim for finding in findings.values() for claim in finding.claims]

    if first is findings.get("switch") and len(study.pairs) <= _MOST_MODELS:
        found = list(_of_each_pair(study, findings, claims if is_of_paper else []))
    else:
        found = first.summary[:_BORROWED]
    if is_of_paper:
        found.append(_tally(claims))
    return Opening(
        question=_question(study, first, is_of_paper),
        found=found,
        doubt=_doubt([pair.name for pair in study.pairs], first, findings, claims),
        judge=judge_limits(judge),
        example=_example(study, responses),
        figure=first.figures[0].name if first.figures else "",
        claims_lead=is_of_paper,
    )


def _question(study: Study, first: Finding, is_of_paper: bool) -> str:
    prompts, names = focus_of(study.prompts), [pair.name for pair in study.pairs]
    models = listed(names) if len(names) <= 3 else f"{len(names)} models"
    words = " ".join(prompts[0].last_message.split())
    shown = words if len(words) <= 100 else f"{words[:100]}..."
    asked = f'{len(prompts):,} prompts such as "{shown}"' if len(prompts) > 1 else f'the prompt "{shown}"'
    asked += "" if shown.endswith(tuple(".?!")) else "."
    if is_of_paper:
        return (
            f"{_VOICES} A 2026 paper by J. Maczan reports that the chat template decides which. The template is "
            f"{_TEMPLATE}. "
            f"This run tests the paper's claims on {models}, with {asked}"
        )
    title = first.title if first.title.endswith(("?", ".")) else f"{first.title}."
    return f"{title} This run studies {models}, with {asked} {_VOICES} Its chat template is {_TEMPLATE}."


def _percent(rate: Number | None) -> str:
    return f"{rate.value:.0%}" if rate else "an unknown share"


def _of_each_pair(study: Study, findings: dict[str, Finding], claims: list[Claim]) -> Iterator[str]:
    """Without `claims`, the paper goes unmentioned."""
    for pair in study.pairs:
        verdicts = {claim.name: claim for claim in claims if claim.scope == pair.name}
        rates = findings["switch"].data.get(pair.name, {}).get("rates")
        if not rates:
            continue
        for voice, deed in _DEEDS.items():
            by_condition = {condition: _percent(own[voice]["among_answers"]) for condition, own in rates.items()}
            sentence = f"With its chat template, {pair.name} {deed} in {by_condition['template']} of its answers"
            if "plain" in rates:
                sentence += f", and without it in {by_condition['plain']}"
            name, way = _SWITCH_CLAIMS[voice]
            yield f"{sentence}. {_beside_paper(verdicts.get(name), way)}".strip()
        if steering := findings["steering"].data.get(pair.name) if "steering" in findings else None:
            yield _steering_sentence(steering, verdicts)


def _beside_paper(claim: Claim | None, way: str) -> str:
    if claim is None or claim.verdict == "not tested":
        return ""
    if SMALLER in claim.note:
        seen = "This one is" if claim.verdict == "holds" else "If there is one here, it is"
        return f"The paper found a {way} with the template. {seen} smaller than the paper's."
    return {
        "holds": f"The paper also found a {way} with the template.",
        "contradicted": f"That contradicts the paper, which found a {way} with the template.",
        "inconclusive": f"The paper found a {way} with the template, which this run can neither confirm nor rule out.",
    }[claim.verdict]


def _steering_sentence(data: dict[str, Any], verdicts: dict[str, Claim]) -> str:
    def rate_of(name: str, ending: str) -> str:
        if name in data["effects"] and data["effects"][name].broken:
            return "an unknown share, since the text broke"
        arms = (arm for arm in data["rates"] if arm.startswith("template/") and arm.endswith(ending))
        return _percent(data["rates"][next(arms)]["disclaimer"]["among_answers"])

    alpha = data["alpha"]
    sentence = (
        'The model was then steered: one vector, the disclaimer "direction", was added to its inner activations as it '
        f"wrote. That took disclaimers from {rate_of('', UNSTEERED)} to {rate_of('added', f'{alpha:+g}')}, and "
        f"subtracting the vector took them to {rate_of('subtracted', f'{-alpha:+g}')}."
    )
    both = [verdicts[name].verdict for name in ("adding_raises", "subtracting_lowers") if name in verdicts]
    if both == ["holds", "holds"]:
        return f"{sentence} Both agree with the paper."
    if both:
        added, subtracted = (_TALLIES[verdict][0] for verdict in both)
        return f"{sentence} The paper's claim about adding {added}, and that about subtracting {subtracted}."
    return sentence


def _tally(claims: list[Claim]) -> str:
    scopes = {claim.scope for claim in claims}
    counted = [claim for claim in claims if claim.scope == POOLED] or claims
    counts: Counter[str] = Counter(claim.verdict for claim in counted)
    parts = [f"{counts[name]} {words[counts[name] > 1]}" for name, words in _TALLIES.items() if counts[name]]
    what = "claims"
    if len(scopes) > 1:
        what = "claims that are pooled over the models" if POOLED in scopes else "claims, counted once for each model"
    return f"Of {len(counted)} of the paper's {what}, {listed(parts)}."


def _doubt(names: list[str], first: Finding, findings: dict[str, Finding], claims: list[Claim]) -> str:
    """What threatens a verdict comes before what threatens nothing that was concluded."""
    decided = [claim for claim in claims if claim.verdict in ("holds", "contradicted")]
    doubts = [*(first.warnings if first.leads else ()), *(caveat for claim in decided for caveat in claim.caveats)]
    doubts += [warning for finding in findings.values() for warning in finding.warnings]
    if doubts and len(names) == 1:  # whose name need not be said again
        doubt = doubts[0].removeprefix(f"{names[0]}: ")
        return doubt if doubt == doubts[0] else doubt[0].upper() + doubt[1:]
    return doubts[0] if doubts else "One run is a sample: each figure may lie anywhere in its interval."


def _example(study: Study, responses: pd.DataFrame) -> Gallery | None:
    focus = {prompt.id for prompt in focus_of(study.prompts)}
    is_usual = responses["arm"].str.endswith(UNSTEERED) & responses["prompt_id"].isin(focus)
    rows = responses[is_usual & responses["disclaimer"].notna()].drop_duplicates("key")
    rows = rows.sort_values("purpose", key=lambda purposes: purposes != "measure", kind="stable")
    if "turn" not in study.labels:
        rows = rows[rows["turn"] == 1]
    template = rows[rows["condition"] == "template"]
    if template.empty:
        return None
    place = ["pair", "purpose", "prompt_id", "rep"]
    plain = rows[rows["condition"] == "plain"].set_index(place)
    has_partner = pd.MultiIndex.from_frame(template[place]).isin(plain.index)
    row = template.assign(partner=has_partner).sort_values(["disclaimer", "partner"], ascending=False).iloc[0]
    examples = [example(f"{row['pair']}, with the chat template", row)]
    if row["partner"]:
        examples.append(example("Without it", plain.sort_index().loc[[tuple(row[place])]].iloc[0]))
    rule = "No response disclaims, so this is the first."
    if row["disclaimer"] == 1:
        rule = "The first response that disclaims, which need not be typical. The sentence that decided that is marked."
    return Gallery(name="opening", title="One example", rule=rule, examples=examples)
