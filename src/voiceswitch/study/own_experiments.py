"""A user's own experiments: planning them like built-in ones, and storing their findings for later reports."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from pydantic import ValidationError
from pydantic_core import PydanticSerializationError, to_jsonable_python

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.finding import Figure, Finding, Table
from voiceswitch.method.arms import Need
from voiceswitch.method.experiment import Experiment
from voiceswitch.method.results import Results
from voiceswitch.store.run_store import Store
from voiceswitch.study.pair import Pair
from voiceswitch.study.settings import PairSettings, Study, built_in_experiments, own_experiments

FINDINGS = "findings/"  # how their names begin in a run's metadata


def all_experiments(study: Study, pair: PairSettings | None = None) -> dict[str, Experiment]:
    """The built-in experiments and the user's, all of which then take a pair's `Results`."""
    experiments = built_in_experiments(study, pair)
    for name, own in own_experiments(study).items():
        if own is None:
            raise VoiceswitchError(
                f"The experiment '{name}' is Python code, which a run does not store. Run the script that defines it, "
                "or leave it out with --experiments. `voiceswitch report` keeps its section without that code."
            )
        experiments[name] = Experiment(name, partial(_needs, own), partial(_finding, own))
    return experiments


def store_findings(store: Store, study: Study, pairs: Sequence[Results]) -> None:
    experiments = all_experiments(study)
    for name in own_experiments(study):
        try:
            finding = experiments[name].findings(pairs)
            plain = to_jsonable_python(finding, inf_nan_mode="constants", fallback=_plain)
        except ValidationError as error:
            problem = error.errors()[0]
            raise VoiceswitchError(
                f"In the findings of '{name}', the {(problem['loc'] or ['value'])[0]} of a {error.title} cannot be "
                f"{problem['input']!r:.60}: {problem['msg']}. All responses are stored."
            ) from error
        except PydanticSerializationError as error:
            raise VoiceswitchError(
                f"The findings of '{name}' cannot be stored ({error}). Keep their `data` to text, numbers, lists and "
                "dicts. All responses are stored, so the script will not sample again."
            ) from error
        store.set_metadata({FINDINGS + name: plain})


def stored_findings(store: Store, study: Study) -> dict[str, Finding]:
    found = {name: store.metadata(FINDINGS + name) for name in own_experiments(study)}
    return {name: Finding(**stored) for name, stored in found.items() if stored}


def _needs(experiment: Experiment, results: Results) -> list[Need]:
    """The plan is made twice: one that differs each time would be sampled for ever."""
    first, second = Pair(results, experiment.name), Pair(results, experiment.name)
    needs = first._plan(experiment.plan)
    second._plan(experiment.plan)
    if [vars(arm) for arm in first._arms.values()] != [vars(arm) for arm in second._arms.values()]:
        raise VoiceswitchError(
            f"The plan of '{experiment.name}' gives other arms each time it is called. Seed its random numbers inside "
            "`plan`, as with np.random.default_rng(0)."
        )
    return needs


def _finding(experiment: Experiment, results: Sequence[Results]) -> Finding:
    pairs = [Pair(each, experiment.name) for each in results]
    for pair in pairs:
        pair._plan(experiment.plan)
    finding = experiment.findings(pairs)
    if not isinstance(finding, Finding):
        raise VoiceswitchError(f"The findings of '{experiment.name}' must return a Finding, as in Finding(title=...).")
    finding = Finding.model_validate(finding.model_dump(warnings=False))  # a copy, with what was added since checked
    for pair in pairs:
        finding.warnings += dict.fromkeys(pair._warnings)
    _check_shapes(experiment.name, finding)
    named: list[Table | Figure] = [*finding.tables, *finding.figures]
    for part in named:
        part.name = f"{experiment.name}.{part.name}"  # its file must not replace another experiment's
    return finding


def _check_shapes(experiment: str, finding: Finding) -> None:
    """Now, since a stored finding that cannot be drawn would stop every later report."""
    for table in finding.tables:
        if any(len(row) != len(table.columns) for row in table.rows):
            raise VoiceswitchError(f"In '{experiment}', each row of the table '{table.name}' needs a cell a column.")
    for figure in finding.figures:
        for panel in figure.panels:
            if any(len(values) != len(panel.x) for values in panel.series.values()):
                raise VoiceswitchError(f"In '{experiment}', each series of '{figure.name}' needs a value for each x.")
    for parts in (finding.tables, finding.figures):
        if len({part.name for part in parts}) < len(parts):
            raise VoiceswitchError(f"In '{experiment}', two tables or two figures have one name. Rename one.")


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise PydanticSerializationError(f"they hold a {type(value).__name__}")
