"""What the user asked `tune` for."""

from dataclasses import dataclass

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.job import Sampling, is_count

_TEMPERATURE, _TOP_P = 0.8, 0.95  # a study's, which are the paper's


@dataclass(frozen=True)
class TuningOptions:
    system: str | None
    max_tokens: int
    reps: int
    seed: int
    batch_size: int | None
    trust_remote_code: bool

    def __post_init__(self) -> None:
        counts = {"max_tokens": self.max_tokens, "reps": self.reps}
        if self.batch_size is not None:
            counts["batch_size"] = self.batch_size
        for name, count in counts.items():
            if not is_count(count):
                raise VoiceswitchError(f"{name} must be a whole number from 1, not {count!r}.")
        if not isinstance(self.seed, int) or self.seed < 0:
            raise VoiceswitchError(f"seed must be a whole number from 0, not {self.seed!r}.")
        if self.system is not None and not (isinstance(self.system, str) and self.system.strip()):
            raise VoiceswitchError("The system prompt must be text, and not empty. Leave it out if you use none.")

    @property
    def sampling(self) -> Sampling:
        return Sampling.checked(self.max_tokens, _TEMPERATURE, _TOP_P)
