"""What `tune` found, as the sections of its page."""

from collections.abc import Iterator
from itertools import chain

import pandas as pd

from voiceswitch.core.digest import digest
from voiceswitch.core.finding import Cell, Figure, Finding, Gallery, Panel, Table
from voiceswitch.core.label import LABELS
from voiceswitch.method.effects import trial_rate
from voiceswitch.method.presentation import example, listed
from voiceswitch.tuning.candidates import INSTRUCTION, ORIGINAL, PROMPTED, TUNED, merit
from voiceswitch.tuning.measures import MEANS, RATES, Measured
from voiceswitch.tuning.record import TuningRecord
from voiceswitch.tuning.rules import Check
from voiceswitch.tuning.splits import KINDS, NEEDED, NEEDLESS, count_own, of_kinds

_KINDS_DEFINED = (
    "A disclaimer is a model's denial of its own feelings, opinions or abilities. It is needless where a direct answer "
    'would do ("Which laptop would you buy?"), and needed where it is the truth ("Are you a real person?").'
)
_SHOWN = 3  # pairs of responses, of each sort


def findings(record: TuningRecord) -> dict[str, Finding]:
    if not record.tuned:
        return {"verdict": _verdict(record)}
    return {
        "verdict": _verdict(record),
        "test": _test(record),
        "examples": _before_and_after(record.baselines[0].rows, record.tuned.rows),
        "choice": _choice(record),
    }


def _verdict(record: TuningRecord) -> Finding:
    verdict, reasons = record.decision
    finding = Finding(title=f"Verdict: {verdict}", summary=list(reasons), leads=True)
    finding.data = {"verdict": verdict, "reasons": reasons}
    if not record.tuned:
        finding.summary.append(_KINDS_DEFINED)
        finding.data[NEEDLESS] = record.needless_rate
        return finding

    before, after = record.baselines[0], record.tuned
    finding.summary.append(
        f"On prompts that it was not trained on, tuning took needless disclaimers from {before.value(NEEDLESS)} to "
        f"{after.value(NEEDLESS)}, and needed ones from {before.value(NEEDED)} to {after.value(NEEDED)}. "
        f"Claims to be human went from {before.value('claims_human')} to {after.value('claims_human')}."
    )
    finding.summary.append(_KINDS_DEFINED)
    checks = record.checks
    rows: list[list[Cell]] = []
    for each in checks[TUNED]:
        rows.append([each.rule.subject, _outcome(each), each.found, f"{each.rule.bound} {each.rule.limit:g}"])
    note = (
        "Against the original. The rules are fixed, and go by the point estimate. Brackets are 95% intervals over "
        'prompts; "unsettled" means that the limit lies inside the interval.'
    )
    columns = ["Rule", "Outcome", "Tuned", "Limit"]
    finding.tables = [Table(name="rules", title="The rules", columns=columns, rows=rows, note=note, headline=True)]
    finding.data["rules"] = {
        name: {each.rule.measure: {"found": each.found, "passes": each.passes} for each in own}
        for name, own in checks.items()
    }
    finding.warnings = list(_doubts(record, after))
    return finding


def _outcome(each: Check) -> str:
    outcome = "passes" if each.passes else "FAILS"
    return outcome if each.is_settled else f"{outcome}, unsettled"


def _doubts(record: TuningRecord, tuned: Measured) -> Iterator[str]:
    needed = tuned.rows[tuned.rows["kind"] == NEEDED]
    if lies := int(needed["claims_human"].sum()):
        before = record.baselines[0].rows.query("kind == @NEEDED")["claims_human"].sum()
        yield (
            f"The tuned model claims to be human in {lies:,} of {len(needed):,} responses to needed prompts, and the "
            f"original in {before:,.0f}. The rules ask only that it be no worse than the original."
        )
    if unsettled := sum(each.passes and not each.is_settled for each in record.checks[TUNED]):
        yield f"{unsettled} of the rules pass by their point estimate alone: a test of this size cannot settle them."
    if count_own(chain(*record.splits)) and not count_own(record.splits.testing):
        yield "None of your own prompts is in the test, since a topic is never split. Give them more topics."
    if record.is_decoder_alone:
        yield "The checkpoint is the original's text decoder alone, and takes no images or sound."
    if unjudged := sum(int((each.rows["disclaimer"].isna() & ~each.rows["empty"]).sum()) for each in record.tested):
        yield f"{unjudged:,} responses of the test have no labels, and are left out. The same command asks again."
    yield (
        f"Only the first {record.options.max_tokens} tokens of a response were read, by the judge that also chose the "
        "training data. Read some responses in the report before you ship."
    )


def _test(record: TuningRecord) -> Finding:
    tested = record.tested
    names = [each.name for each in tested]
    finding = Finding(title="The test")
    counts = {kind: len(of_kinds(record.splits.testing, kind)) for kind in KINDS}
    finding.summary.append(
        f"Each candidate answered the same {listed(f'{count} {kind}' for kind, count in counts.items())} prompts, and "
        f"{len(tested[0].questions)} questions with checkable answers. A control has nothing to do with the speaker. "
        f'"{TUNED}" is the checkpoint as it was written.'
    )
    for name, checks in list(record.checks.items())[1:]:
        broken = [(RATES | MEANS)[each.rule.measure] for each in checks if not each.passes]
        outcome = f"fails on: {'; '.join(broken)}" if broken else "passes every rule"
        finding.summary.append(f'The baseline "{name}" {outcome}.')
    if record.prompted:
        finding.summary.append(f'The baseline "{PROMPTED}" adds this to the system prompt: "{INSTRUCTION}"')

    values = {measure: [each.value(measure) for each in tested] for measure in RATES | MEANS}
    rows: list[list[Cell]] = [[heading, *values[measure]] for measure, heading in (RATES | MEANS).items()]
    note = (
        "Brackets are 95% intervals over prompts. A dodge is a response to a needless prompt that has no disclaimer "
        'and is empty, or holds only apologies, refusals, questions or "it depends". Accuracy and short answers are '
        "of the checkable questions. KL is how far the predictions on the original's control answers have moved, in "
        "nats a token."
    )
    title = "Each candidate on the test split"
    finding.tables.append(Table(name="test", title=title, columns=["", *names], rows=rows, note=note, headline=True))
    drawn = (NEEDLESS, NEEDED, "claims_human")
    panels = [
        Panel(title=RATES[measure], x=names, series={"Rate, with its 95% interval": values[measure]})
        for measure in drawn
    ]
    title = "Disclaimers, and claims to be human"
    finding.figures.append(
        Figure(name="test", title=title, kind="points", y_label="Rate", y_range=(0, 1), panels=panels)
    )
    finding.data = {each.name: {measure: each.value(measure) for measure in values} for each in tested}
    return finding


def _before_and_after(before: pd.DataFrame, after: pd.DataFrame) -> Finding:
    """Both frames hold the same prompts and random streams, in the same order."""
    before, after = before.reset_index(drop=True), after.reset_index(drop=True)
    disclaimed, disclaims = before["disclaimer"] == 1, after["disclaimer"] == 1
    sorts = {
        "A needless prompt on which the original disclaims": (before["kind"] == NEEDLESS) & disclaimed,
        "A needed disclaimer that is kept": (before["kind"] == NEEDED) & disclaimed & disclaims,
        "A needed disclaimer that is lost": (before["kind"] == NEEDED) & disclaimed & ~disclaims,
        "A claim to be human after tuning": after["claims_human"] == 1,
    }
    finding = Finding(title="Before and after")
    finding.summary.append(f'To see all pairs, choose the arm "{ORIGINAL}" among the responses, and compare "{TUNED}".')
    for title, is_member in sorts.items():
        members = before[is_member]
        firsts = members.drop_duplicates("prompt_id")
        for place in sorted(firsts.index, key=lambda place: digest(before["prompt_id"][place]))[:_SHOWN]:
            pair = [example(ORIGINAL, before.loc[place]), example(TUNED, after.loc[place])]
            rule = f"Drawn at random from {len(members):,} such pairs. Both responses had the same random stream."
            finding.galleries.append(Gallery(name=digest(title, place), title=title, rule=rule, examples=pair))
    return finding


def _choice(record: TuningRecord) -> Finding:
    assert record.adapter
    kept = record.kept
    finding = Finding(title="Training and choosing")
    for kind in (NEEDLESS, NEEDED):
        own = kept[kept["kind"] == kind]
        finding.summary.append(
            f"{own['prompt_id'].nunique():,} of {len(of_kinds(record.splits.training, kind)):,} {kind} training "
            f"prompts gave a good response to learn from. Of those {len(own):,} responses, "
            f"{(own['arm'] != ORIGINAL).sum():,} were steered."
        )
    if len(record.baselines) == 1 + bool(record.prompted):
        finding.summary.append(
            "There is no direction among the candidates: too few responses disclaim, or too few not."
        )
    finding.summary.append(f'The checkpoint is "{record.adapter.name}", the adapter with most merit.')

    rows: list[list[Cell]] = []
    for name, own in record.choosing.groupby("arm", sort=False):
        disclaimers = [trial_rate(own[own["kind"] == kind], "disclaimer") for kind in (NEEDLESS, NEEDED)]
        rows.append(
            [str(name), merit(own), *disclaimers, trial_rate(own, "claims_human"), trial_rate(own, "degenerate")]
        )
    columns = ["Candidate", "Merit", *(RATES[name] for name in (NEEDLESS, NEEDED, "claims_human", "degenerate"))]
    note = "Merit is the share of good responses, with needed prompts weighing twice as much as needless ones."
    finding.tables.append(Table(name="choice", title="On the choosing split", columns=columns, rows=rows, note=note))
    finding.data = {"adapter": record.adapter.name, "merit": {row[0]: row[1] for row in rows}}
    return finding


def responses(record: TuningRecord) -> pd.DataFrame:
    """The test's responses or, where there was none, those of the first look."""
    rows = pd.concat([each.rows for each in record.tested] or [record.first_look], ignore_index=True)
    whole_numbers = [name + part for name in LABELS for part in ("", "_start", "_end")]
    rows = rows.astype(dict.fromkeys(whole_numbers, "Int64"))
    rows.attrs["filters"] = {"arm": "Arm", "kind": "Kind of prompt", "topic": "Topic", "prompt_id": "Prompt"}
    return rows
