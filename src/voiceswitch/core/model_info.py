"""What is known about a model without its weights."""

from dataclasses import dataclass, field

from voiceswitch.core.errors import VoiceswitchError

SERVED = "served"  # in place of the dtype and the type of a model behind an API, which are unknown


@dataclass(frozen=True)
class ModelInfo:
    name: str  # a Hub id, or a folder's absolute path
    commit: str  # the Hub's commit, or a digest of a folder's files
    dtype: str
    model_type: str
    layers: int
    width: int
    context: int | None
    aliases: tuple[str, ...] = field(default=(), compare=False)  # other digests of a folder: see `Source`

    @property
    def is_served(self) -> bool:
        return self.dtype == SERVED

    @property
    def middle_layer(self) -> int:
        return (self.layers - 1) // 2

    @property
    def identity(self) -> tuple[str, str]:
        """All about the model that decides a result. A folder may move, so its name is no part of this."""
        return self.commit, self.dtype

    def has_commit(self, commit: str | None) -> bool:
        return bool(commit) and commit in (self.commit, *self.aliases)

    def origin(self) -> dict[str, str]:
        """What a direction records about the model it came from."""
        return {"model": self.name, "commit": self.commit, "model_type": self.model_type}

    def has_room(self, tokens: int) -> bool:
        return not self.context or tokens <= self.context

    def require_room(self, prompt_id: str, prompt_tokens: int, response_tokens: int) -> None:
        if not self.has_room(prompt_tokens + response_tokens):
            raise VoiceswitchError(
                f"Prompt {prompt_id} has {prompt_tokens:,} tokens and its response up to {response_tokens:,}, but "
                f"{self.name} holds {self.context:,}. Shorten the prompt, or lower --max-tokens."
            )
