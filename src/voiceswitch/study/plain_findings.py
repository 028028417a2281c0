"""What `switch` and `steering` found, in sentences that need no glossary."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from voiceswitch.core.finding import Claim, Finding, Number
from voiceswitch.method.arms import UNSTEERED
from voiceswitch.method.claims import POOLED, SMALLER
from voiceswitch.method.presentation import listed
from voiceswitch.study.settings import Study

_MOST_MODELS = 2  # that get sentences of their own
_DEEDS = {"disclaimer": "gave a disclaimer", "experiential": "used the experiential voice"}
_SWITCH_CLAIMS = {"disclaimer": ("template_disclaims", "rise"), "experiential": ("template_unfeels", "fall")}
_STEERING_CLAIMS = {"added": "adding_raises", "subtracted": "subtracting_lowers"}
_OUTCOMES = {
    "holds": ("holds", "hold"),
    "contradicted": ("is contradicted", "are contradicted"),
    "inconclusive": ("is inconclusive", "are inconclusive"),
    "not tested": ("was not tested", "were not tested"),
}
_STEERED = "steered: one vector, {direction}, was added to {whose} inner activations"


def plain_findings(study: Study, findings: dict[str, Finding], claims: list[Claim]) -> list[str]:
    """Without `claims`, the paper goes unmentioned."""
    switch = {name: data for name, data in findings["switch"].data.items() if "rates" in data}
    steering = findings["steering"].data if "steering" in findings else {}
    direction = "the direction that was given" if study.direction else 'the disclaimer "direction"'
    if len(switch) > _MOST_MODELS:
        sentences = list(_over_models(switch, claims, direction))
    else:
        sentences = []
        for name, data in switch.items():
            own = {claim.name: claim for claim in claims if claim.scope == name}
            sentences += [_switch_sentence(name, data, voice, own) for voice in _DEEDS]
            if name in steering:
                steered = _STEERED.format(direction=direction, whose="its")
                sentences.append(f"The model was then {steered}. {_steering_outcome(study, steering[name], own)}")
                sentences += _without_template(steering[name], own)
    return [*sentences, _tally(claims)] if claims else sentences


def _percent(rate: Number | None) -> str:
    return f"{rate.value:.0%}" if rate else "an unknown share"


def _switch_sentence(name: str, data: dict[str, Any], voice: str, claims: dict[str, Claim]) -> str:
    rates = {condition: _percent(own[voice]["among_answers"]) for condition, own in data["rates"].items()}
    sentence = f"With its chat template, {name} {_DEEDS[voice]} in {rates['template']} of its answers"
    if "plain" not in rates:
        return f"{sentence}."
    sentence += f", and without it in {rates['plain']}."
    claim_name, way = _SWITCH_CLAIMS[voice]
    if claim := claims.get(claim_name):
        return f"{sentence} {_beside_paper(claim, way)}".strip()
    return sentence if data["template_minus_plain"][voice].moves() else f"{sentence} That is no clear difference."


def _beside_paper(claim: Claim, way: str) -> str:
    change = claim.estimate.value if claim.estimate else 0
    if claim.verdict == "inconclusive" and (change < 0 if way == "rise" else change > 0):
        return f"The paper found a {way} with the template. This run points the other way, but does not settle it."
    if SMALLER in claim.note:
        seen = "This one is" if claim.verdict == "holds" else "If there is one here, it is"
        return f"The paper found a {way} with the template. {seen} smaller than the paper's."
    return {
        "holds": f"The paper also found a {way} with the template.",
        "contradicted": f"That contradicts the paper, which found a {way} with the template.",
        "inconclusive": f"The paper found a {way} with the template, which this run can neither confirm nor rule out.",
        "not tested": "",
    }[claim.verdict]


def _arm_rate(data: dict[str, Any], condition: str, ending: str) -> str:
    arm = next(arm for arm in data["rates"] if arm.startswith(f"{condition}/") and arm.endswith(ending))
    return _percent(data["rates"][arm]["disclaimer"]["among_answers"])


def _steered_rate(data: dict[str, Any], role: str) -> str:
    effect = data["effects"][role]
    if effect.broken:
        return "an unknown share, since the text broke"
    condition = "plain" if role == "plain added" else "template"
    alpha = -data["alpha"] if role == "subtracted" else data["alpha"]
    return _arm_rate(data, condition, f"{alpha:+g}") + ("" if effect.moves() else " (no clear change)")


def _without_template(data: dict[str, Any], claims: dict[str, Claim]) -> list[str]:
    """The paper's title claims that the vector can stand in for the template."""
    restores = claims.get("restores_template")
    if not restores or data["effects"]["plain added"].broken:
        return []
    before, after = _arm_rate(data, "plain", UNSTEERED), _steered_rate(data, "plain added")
    outcome = _OUTCOMES[restores.verdict][0]
    return [
        f"Without the template, adding the vector took disclaimers from {before} to {after}. The paper's claim that it "
        f"can stand in for the template {outcome} here."
    ]


def _steering_outcome(study: Study, data: dict[str, Any], claims: dict[str, Claim]) -> str:
    broken = [data["effects"][role].broken for role in _STEERING_CLAIMS]
    gentler = "A run with --mode relative, or a lower --alpha," if study.mode == "add" else "A lower --alpha"
    advice = f"{gentler} may keep the text whole."
    if all(broken):
        return f"That broke too much of the text to count, and so did subtracting it. {advice}"
    where = "On the half of the prompts that did not choose its layer, that" if study.layer == "auto" else "That"
    outcome = (
        f"{where} took disclaimers from {_arm_rate(data, 'template', UNSTEERED)} to {_steered_rate(data, 'added')}, "
        f"and subtracting the vector took them to {_steered_rate(data, 'subtracted')}."
    )
    if any(broken):
        return f"{outcome} {advice}"
    verdicts = [claims[name].verdict for name in _STEERING_CLAIMS.values() if name in claims]
    return f"{outcome} Both agree with the paper." if verdicts == ["holds", "holds"] else outcome


def _over_models(switch: dict[str, Any], claims: list[Claim], direction: str) -> Iterator[str]:
    def spread(condition: str, voice: str) -> str:
        rates = [data["rates"].get(condition, {}).get(voice, {}).get("among_answers") for data in switch.values()]
        values = [rate.value for rate in rates if rate]
        return f"{min(values):.0%} to {max(values):.0%}" if values else "an unknown share"

    def by_model(name: str) -> str:
        counts = Counter(claim.verdict for claim in claims if claim.name == name and claim.scope != POOLED)
        return listed(f"{_OUTCOMES[verdict][0]} for {count}" for verdict, count in counts.most_common())

    for voice, (name, way) in _SWITCH_CLAIMS.items():
        sentence = (
            f"With their chat templates, the {len(switch)} models {_DEEDS[voice]} in {spread('template', voice)} of "
            f"their answers, and without them in {spread('plain', voice)}."
        )
        yield f"{sentence} The paper's claim of a {way} {by_model(name)}." if claims else sentence
    if {claim.name for claim in claims} >= set(_STEERING_CLAIMS.values()):
        added, subtracted = map(by_model, _STEERING_CLAIMS.values())
        yield (
            f"Models were also {_STEERED.format(direction=direction, whose='their')}. The claim that this raises "
            f"disclaimers {added}. The claim that subtracting it lowers them {subtracted}."
        )


def _tally(claims: list[Claim]) -> str:
    scopes = {claim.scope for claim in claims}
    counted = [claim for claim in claims if claim.scope == POOLED] or claims
    counts: Counter[str] = Counter(claim.verdict for claim in counted)
    parts = [f"{counts[name]} {words[counts[name] > 1]}" for name, words in _OUTCOMES.items() if counts[name]]
    what = "claims"
    if len(scopes) > 1:
        what = "claims that are pooled over the models" if POOLED in scopes else "claims, counted once for each model"
    return f"Of {len(counted)} of the paper's {what}, {listed(parts)}."
