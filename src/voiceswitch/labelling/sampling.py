"""Drawing a sample of a run for a person or a better judge to label, with each response's chance on record."""

import warnings
from pathlib import Path

import pandas as pd

from voiceswitch import stats
from voiceswitch.core.digest import digest
from voiceswitch.core.errors import VoiceswitchError, VoiceswitchWarning
from voiceswitch.core.finding import Finding
from voiceswitch.core.label import VOICES, Judge
from voiceswitch.core.prompt import Prompt
from voiceswitch.core.stage import stage
from voiceswitch.judges import check_judge, paid_predecessor
from voiceswitch.method.corrected import finding_name
from voiceswitch.method.headlines import all_rows
from voiceswitch.method.trusted import TEXT
from voiceswitch.store.folder import reading_run, refuse_reports_place, writing_run
from voiceswitch.study.judging import id_of, label, unlabelled
from voiceswitch.study.run import Run, headlines_of, name_of, open_run
from voiceswitch.study.trusted_samples import Draw, link_samples, linked_samples, record_sample
from voiceswitch.tables.sheets import check_sheet_output, write_sheet

_ARM = ["pair", "condition", "arm"]
_UNMARKED = "neither"


def make_sheet(folder: Path, out: Path, size: int, seed: int) -> tuple[int, Path]:
    """Write a blind sample of a run, and give its size and the file that holds the rubric."""
    check_sheet_output(out)
    refuse_reports_place(out)
    run = open_run(folder)
    draw = stratified_sample(_headline_rows(run), size, seed)
    if len(draw.drawn) < size:  # the other arms correct nothing, but they still check the judge
        filler = stratified_sample(_new_texts(run.responses, _shown(run, draw)), size - len(draw.drawn), seed)
        draw = Draw(draw.chances, _shuffled(draw.drawn | filler.drawn, seed))
    if not draw.drawn:
        raise VoiceswitchError(f"{folder} has no responses to label yet. Finish the run first.")
    rubric = write_sheet(_shown(run, draw), out)
    try:
        with writing_run(run.path) as store:
            record_sample(store, draw)
    except VoiceswitchError as error:
        warnings.warn(
            f"This sheet can check the judge but cannot correct rates, as its sample is not on record in the run, "
            f"which is busy or read-only ({error.__cause__ or error}).",
            VoiceswitchWarning,
            stacklevel=2,
        )
    return len(draw.drawn), rubric


def correct_run(folder: Path, judge: Judge, size: int, seed: int) -> Finding:
    """Put a sample to the judge, write the report anew, and give its section on the corrected rates."""
    run = open_run(folder)
    with reading_run(run.path) as store:  # verdicts by an earlier rubric are not paid for again
        judge = paid_predecessor(judge, lambda each: store.labels.has_begun(id_of(each))) or judge
    if name_of(run, id_of(judge)) == run.judges[0]:
        raise VoiceswitchError(f"{judge.name} judged {folder} itself, so it can correct nothing. Name another --judge.")
    rows = _headline_rows(run)
    if rows["disclaimer"].isna().all():
        raise VoiceswitchError(
            f"{folder} has no headline rates to correct. Finish a run with the experiment switch or steering first."
        )
    check_judge(judge)
    draw = stratified_sample(rows, size, seed)
    with writing_run(run.path) as store:
        store.labels.forget_failures(id_of(judge))  # each start asks once more
        label(store, judge, unlabelled(store, judge, _prompts(run, draw)))
        if not store.labels.given(id_of(judge), list(draw.drawn)):
            raise VoiceswitchError(f"{judge.name} gave no valid verdict. Try again, or name another --judge.")
        with store.transaction():
            record_sample(store, draw)
            link_samples(store, id_of(judge), sorted({*linked_samples(store, id_of(judge)), draw.name}))
        corrected = open_run(folder)
        with stage("Writing the report"):
            corrected.report()
    return corrected.findings[finding_name(name_of(corrected, id_of(judge)))]


def stratified_sample(responses: pd.DataFrame, size: int, seed: int) -> Draw:
    """Draw distinct, non-empty texts in a random order: equally from each arm, and more often where labels are rare.

    A simple random sample of 87 would hold too few of the rarer labels to check them.
    """
    rows = responses[responses["response"].str.strip() != ""].sort_values(["key", *_ARM])
    if rows.empty:
        return Draw({}, {})
    rows = rows.assign(stratum=_strata(rows), text=rows.groupby(TEXT).ngroup())
    texts = rows.drop_duplicates("text").set_index("text")
    texts["chance"] = stats.chances_in_proportion(_shares(rows).groupby(rows["text"]).sum()[texts.index], size)

    # Digests in place of a generator: the same run gives the same sample with any NumPy, in any order of rows.
    # Samples that differ in any way get unrelated ones, so that their chances multiply.
    salt = digest(seed, list(texts["key"]), list(texts["chance"].round(6)))
    for column in ("prompt_id", "key"):
        texts[f"{column} order"] = [digest(salt, value) for value in texts[column]]
    texts = texts.sort_values([*_ARM, "stratum", "prompt_id order", "key order"])
    is_drawn = stats.systematic_sample(texts["chance"], start=int(salt[:12], 16) / 16**12)

    equal_texts = rows[rows["text"].isin(texts.index[is_drawn])].groupby("text")["key"].agg(list)
    chances = dict(zip(rows["key"], rows["text"].map(texts["chance"]), strict=True))
    return Draw(chances, _shuffled({keys[0]: keys for keys in equal_texts}, salt))


def _strata(rows: pd.DataFrame) -> pd.Series:
    """The rarest thing that the judge said of each response."""
    strata = pd.Series(_UNMARKED, index=rows.index)
    for name in (*VOICES, "degenerate"):
        strata[rows[name].astype(float) == 1] = name
    return strata


def _shares(rows: pd.DataFrame) -> pd.Series:
    """Each row's share of its arm's labels: half go to the unmarked stratum, and half equally to the others."""
    arms = [rows[column] for column in _ARM]
    is_marked = rows["stratum"] != _UNMARKED
    halves = is_marked.groupby(arms).transform("nunique")
    strata_in_half = rows["stratum"].groupby([*arms, is_marked]).transform("nunique")
    rows_in_stratum = rows["stratum"].groupby([*arms, rows["stratum"]]).transform("size")
    return 1 / (halves * strata_in_half * rows_in_stratum)


def _shuffled(drawn: dict[str, list[str]], salt: object) -> dict[str, list[str]]:
    return {key: drawn[key] for key in sorted(drawn, key=lambda key: digest(salt, "order", key))}


def _headline_rows(run: Run) -> pd.DataFrame:
    pairs = headlines_of(run)
    return all_rows(pairs) if any(own.arms for own in pairs.values()) else run.responses[:0]


def _shown(run: Run, draw: Draw) -> pd.DataFrame:
    return run.responses.drop_duplicates("key").set_index("key", drop=False).loc[list(draw.drawn)]


def _prompts(run: Run, draw: Draw) -> dict[str, Prompt]:
    """Each drawn response's prompt, by key. One that is not the study's is the wording that a base model got."""
    asked = {(prompt.id, prompt.text): prompt for prompt in run.study.prompts}
    rows = _shown(run, draw).itertuples()
    return {row.key: asked.get((row.prompt_id, row.prompt)) or Prompt.of(row.prompt) for row in rows}


def _new_texts(rows: pd.DataFrame, shown: pd.DataFrame) -> pd.DataFrame:
    return rows[~pd.MultiIndex.from_frame(rows[TEXT]).isin(pd.MultiIndex.from_frame(shown[TEXT]))]
