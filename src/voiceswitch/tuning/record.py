"""What the steps of `tune` have made, and the verdict that follows from it."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from voiceswitch.core.finding import Number
from voiceswitch.core.label import Judge
from voiceswitch.method.effects import trial_rate
from voiceswitch.tuning.candidates import PROMPTED, TUNED, Candidate
from voiceswitch.tuning.measures import Measured
from voiceswitch.tuning.options import TuningOptions
from voiceswitch.tuning.rules import LEAST_NEEDLESS, NOTHING_TO_TUNE, Check, Decision, check, decide
from voiceswitch.tuning.splits import Splits


@dataclass
class TuningRecord:
    """All that the steps have made. It ends at `first_look` where there is nothing to tune."""

    original: Candidate
    splits: Splits
    options: TuningOptions
    judge: Judge
    first_look: pd.DataFrame = field(default_factory=pd.DataFrame)  # its responses to the needless training prompts
    kept: pd.DataFrame = field(default_factory=pd.DataFrame)
    choosing: pd.DataFrame = field(default_factory=pd.DataFrame)
    prompted: Candidate | None = None
    adapter: Candidate | None = None
    baselines: list[Measured] = field(default_factory=list)  # the original first
    tuned: Measured | None = None
    is_decoder_alone: bool = False  # whether the checkpoint lacks the original's other towers

    @property
    def name(self) -> str:
        source = self.original.source
        return Path(source.name).name if source.is_local else source.name

    @property
    def needless_rate(self) -> Number:
        rate = trial_rate(self.first_look, "disclaimer")
        assert rate  # most were judged, or the bench would have stopped
        return rate

    @property
    def tested(self) -> list[Measured]:
        """The original, the tuned model, and then the other baselines."""
        return [self.baselines[0], self.tuned, *self.baselines[1:]] if self.tuned else []

    @property
    def checks(self) -> dict[str, list[Check]]:
        original, *others = self.tested
        return {each.name: check(each, original) for each in others}

    @property
    def decision(self) -> Decision:
        if self.tuned:
            return decide(self.checks[TUNED], self.checks.get(PROMPTED))
        reason = (
            f"The model disclaims needlessly at a rate of {self.needless_rate}, in {len(self.first_look):,} responses. "
            f"That is under {LEAST_NEEDLESS:g}, so nothing was trained. If it disclaims more with your users, give "
            "their prompts with --prompts, and your system prompt with --system."
        )
        return Decision(NOTHING_TO_TUNE, [reason])
