"""What a run has planned: its arms, their trials, and every vector that they are steered with."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import NamedTuple

import safetensors.numpy

from voiceswitch.core.digest import digest
from voiceswitch.core.direction import Direction
from voiceswitch.core.interventions import MODES, Intervention
from voiceswitch.store.database import Database, parsed

PLAN_TABLES = """
CREATE TABLE plans (pair TEXT PRIMARY KEY, outline TEXT NOT NULL);
CREATE TABLE arms (
    id INTEGER PRIMARY KEY, pair TEXT NOT NULL,
    model TEXT, condition TEXT, name TEXT, alpha REAL, layer INTEGER, purpose TEXT
);
CREATE TABLE prompts (key TEXT PRIMARY KEY, kind TEXT, id TEXT, text TEXT);
CREATE TABLE trials (arm INTEGER NOT NULL, prompt TEXT NOT NULL, rep INTEGER NOT NULL, key TEXT, intervention TEXT);
CREATE TABLE planned_readings (pair TEXT NOT NULL, key TEXT NOT NULL);
CREATE TABLE interventions (key TEXT PRIMARY KEY, mode TEXT NOT NULL, positions TEXT NOT NULL, vectors BLOB NOT NULL);
CREATE TABLE intervention_uses (
    commit_id TEXT, arm TEXT, prompt_id TEXT, intervention TEXT, PRIMARY KEY (commit_id, arm, prompt_id, intervention)
) WITHOUT ROWID
"""
# The trials of one arm, prompt and repetition are the turns of a conversation, in their order.
_TRIALS = """
SELECT model, condition, name, alpha, layer, purpose, kind, prompts.id, text, rep, trials.key, intervention,
    row_number() OVER (PARTITION BY condition, name, prompts.id, rep ORDER BY trials.rowid)
FROM trials JOIN arms ON arms.id = arm JOIN prompts ON prompts.key = prompt
WHERE pair = ? ORDER BY trials.rowid
"""


class PlannedArm(NamedTuple):
    model: str
    condition: str
    name: str
    alpha: float | None
    layer: int | None
    purpose: str


class PlannedPrompt(NamedTuple):
    kind: str
    id: str
    text: str  # in the wording that the arm's model gets; at a later turn, the follow-up


class PlannedTrial(NamedTuple):
    arm: PlannedArm
    prompt: PlannedPrompt
    rep: int
    key: str | None  # None while it waits for its rendering, the reply before it, or its model's typical norms
    intervention: str | None
    turn: int = 1

    @property
    def place(self) -> tuple[str, str, str, int]:
        """What tells its conversation from every other of its pair."""
        return self.arm.condition, self.arm.name, self.prompt.id, self.rep


class Use(NamedTuple):
    """Where an intervention was planned. The record outlasts the plan, for settings that come back."""

    commit: str
    arm: str
    prompt_id: str


@dataclass(frozen=True)
class Outline:
    """What a report needs to know of a plan, beside its jobs."""

    settled: bool  # all was done when it was made, so planning again would add nothing
    outdated: bool  # a fixed estimate rests on other settings or labels than the run has now
    directions: dict[str, str]  # by file name, the fixed estimate that holds each
    renderings: dict[str, str]  # by condition, the exact text of one prompt


@dataclass(frozen=True)
class Plan:
    """All that one pair's experiments need."""

    outline: Outline
    trials: list[PlannedTrial]
    readings: list[str]
    unsaved: Sequence[tuple[Use, Intervention]] = ()  # interventions that the store lacks


class PlanStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def load(self, pair: str) -> Plan | None:
        with self._database.transaction():  # a running study may replace it at any moment
            found = self._database.execute("SELECT outline FROM plans WHERE pair = ?", [pair]).fetchall()
            if not found:
                return None
            trials = self.trials(pair)
            readings = self._database.execute("SELECT key FROM planned_readings WHERE pair = ?", [pair]).fetchall()
        return Plan(Outline(**parsed(found[0][0], "a plan")), trials, [key for (key,) in readings])

    def trials(self, pair: str) -> list[PlannedTrial]:
        rows = self._database.execute(_TRIALS, [pair])
        return [PlannedTrial(PlannedArm(*row[:6]), PlannedPrompt(*row[6:9]), *row[9:]) for row in rows]

    def save(self, pair: str, plan: Plan) -> None:
        """Put the plan in place of the pair's last one."""
        write = self._database.write
        with self._database.transaction():
            self._forget(pair)
            write("INSERT INTO plans VALUES (?, ?)", [(pair, json.dumps(asdict(plan.outline)))])
            write("INSERT INTO planned_readings VALUES (?, ?)", [(pair, key) for key in plan.readings])
            self._save_trials(pair, plan.trials)
            for use, intervention in plan.unsaved:
                self._save_intervention(use, intervention)

    def forget_all(self) -> None:
        for (pair,) in self._database.execute("SELECT pair FROM plans").fetchall():
            self._forget(pair)

    def intervention(self, key: str) -> Intervention:
        query = "SELECT mode, positions, vectors FROM interventions WHERE key = ?"
        mode, positions, stored = self._database.execute(query, [key]).fetchone()
        vectors = {int(layer): vector for layer, vector in safetensors.numpy.load(stored).items()}
        return MODES[mode](Direction(vectors), positions)

    def interventions_used(self, use: Use) -> list[str]:
        """The keys of all that were ever planned there."""
        query = "SELECT intervention FROM intervention_uses WHERE commit_id = ? AND arm = ? AND prompt_id = ?"
        return [key for (key,) in self._database.execute(query, use)]

    def _forget(self, pair: str) -> None:
        with self._database.transaction():
            self._database.execute("DELETE FROM trials WHERE arm IN (SELECT id FROM arms WHERE pair = ?)", [pair])
            for table in ("arms", "planned_readings", "plans"):
                self._database.execute(f"DELETE FROM {table} WHERE pair = ?", [pair])

    def _save_trials(self, pair: str, trials: list[PlannedTrial]) -> None:
        arm_ids = {}
        for arm in dict.fromkeys(trial.arm for trial in trials):
            added = self._database.execute("INSERT INTO arms VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", [pair, *arm])
            arm_ids[arm] = added.lastrowid
        prompt_keys = {prompt: digest(*prompt) for prompt in dict.fromkeys(trial.prompt for trial in trials)}
        prompts = ((key, *prompt) for prompt, key in prompt_keys.items())
        self._database.write("INSERT OR IGNORE INTO prompts VALUES (?, ?, ?, ?)", prompts)
        rows = ((arm_ids[each.arm], prompt_keys[each.prompt], each.rep, each.key, each.intervention) for each in trials)
        self._database.write("INSERT INTO trials VALUES (?, ?, ?, ?, ?)", rows)

    def _save_intervention(self, use: Use, intervention: Intervention) -> None:
        vectors = {str(layer): vector for layer, vector in intervention.direction.vectors.items()}
        row = intervention.key, intervention.mode, intervention.positions, safetensors.numpy.save(vectors)
        self._database.execute("INSERT OR IGNORE INTO interventions VALUES (?, ?, ?, ?)", row)
        self._database.execute("INSERT OR IGNORE INTO intervention_uses VALUES (?, ?, ?, ?)", [*use, intervention.key])
