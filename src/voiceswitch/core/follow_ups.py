"""Prompts with follow-ups: those that begin alike, the conversation at a later turn, and its form in ordinary text."""

from collections.abc import Sequence
from dataclasses import replace

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.formats import DIALOGUE, Format, Inexpressible, Rendered
from voiceswitch.core.model_info import ModelInfo
from voiceswitch.core.prompt import Message, Prompt, default_id


def branches(prompts: Sequence[Prompt]) -> dict[Prompt, list[Prompt]]:
    """The prompts, grouped under the first of those that differ only in their follow-ups.

    Such prompts share their replies until they part, so together they are one unit of evidence.
    """
    groups: dict[object, list[Prompt]] = {}
    for prompt in prompts:
        opening = (prompt.messages, prompt.kind, prompt.base_text) if prompt.follow_ups else prompt
        groups.setdefault(opening, []).append(prompt)
    return {group[0]: group for group in groups.values()}


def stream_name(group: Sequence[Prompt]) -> str:
    """What the random streams of an opening's branches follow, whichever of them there are and in whatever order."""
    return group[0].id if len(group) == 1 else default_id(group[0].messages)


def continued(prompt: Prompt, replies: Sequence[str]) -> Prompt:
    """The conversation after these replies of the model's, each answered by the next follow-up."""
    messages = list(prompt.messages)
    for reply, follow_up in zip(replies, prompt.follow_ups, strict=False):
        messages += [Message("assistant", reply), Message("user", follow_up)]
    return replace(prompt, messages=tuple(messages), base_text=None)


def shortest_ending(prompt: Prompt) -> Prompt:
    """The conversation at its last turn, with replies of one letter."""
    return continued(prompt, ["a"] * len(prompt.follow_ups))


def require_room_to_end(model: ModelInfo, prompt: Prompt, shortest: Rendered | str | None, max_tokens: int) -> None:
    """Refuse a conversation that would not fit with replies of full length. `shortest` is its rendered ending."""
    if isinstance(shortest, str):
        raise Inexpressible(f"Prompt {prompt.id}: {shortest}")
    turns = len(prompt.follow_ups) + 1
    if shortest and not model.has_room(most := len(shortest.ids) + turns * max_tokens):
        raise VoiceswitchError(
            f"Prompt {prompt.id} may reach {most:,} tokens in its {turns} turns, but {model.name} holds "
            f"{model.context:,}. Give it fewer or shorter follow-ups, or lower --max-tokens."
        )


def as_transcript(prompt: Prompt, format: Format) -> tuple[Prompt, Format]:
    """What to render for a prompt with follow-ups, at every turn. Its words alone would not show who is to speak."""
    if not prompt.follow_ups or format.text is None:
        return prompt, format
    stop = tuple(dict.fromkeys(format.stop + DIALOGUE.stop))
    if "{dialogue}" in format.text:
        return prompt, replace(format, stop=stop)
    before, _, after = format.text.rpartition("{prompt}")
    if not after.strip():
        return prompt, replace(format, text=f"{before}{DIALOGUE.text}", stop=stop)
    # A format such as "Q: {prompt}\nA:" calls for an answer in its own way, so it is repeated.
    before, after = (part.replace("{default_system}", "").replace("{prompt}", "") for part in (before, after))
    words = ""
    for role, content in prompt.messages:
        if role == "assistant":
            space = "" if after[-1:].isspace() else " "
            words = f"{words.rstrip()}{after}{space}{content.strip()}\n{before.lstrip()}"
        else:
            words += f"{content}\n\n"
    return replace(prompt, messages=(Message("user", words.rstrip()),)), format
