"""Noticing that a stored run read its model's chat format in a way that has since been corrected.

A run keeps the renderings and the responses that it stored, so that it opens whole and its arms stay comparable.
"""

import warnings

from voiceswitch.core.errors import VoiceswitchWarning
from voiceswitch.core.formats import Format
from voiceswitch.core.prompt import Prompt
from voiceswitch.models.tokens import Tokens
from voiceswitch.store.run_store import Store
from voiceswitch.study.pair_results import rendering_name

_RESPONSES_CHECKED = 20


def warn_of_corrections(store: Store, pair: str, commit: str, tokens: Tokens, prompt: Prompt, format: Format) -> None:
    """Compare what the run holds for one prompt under the template with what would be stored today."""
    stored = store.metadata(rendering_name(commit, commit, format, prompt))
    if not isinstance(stored, dict):
        return
    today = tokens.render(prompt, format)
    if tuple(stored["ids"]) != today.ids:
        fault = "its prompts are not what the model's template and tokenizer give"
    elif (tuple(stored["stop_ids"]), tuple(stored["stop_texts"])) != (today.stop_ids, today.stop_texts):
        fault = "its responses may not stop at the end of the model's turn"
    elif _holds_thinking(store, pair, tokens, prompt, today.ids):
        fault = "its responses hold the model's thinking, which is judged with them"
    else:
        return
    warnings.warn(
        f"An earlier voiceswitch began this run of {tokens.name}, and {fault}. What is stored stays as it is. "
        "For corrected results, run the study into a new folder with --out.",
        VoiceswitchWarning,
        stacklevel=2,
    )


def _holds_thinking(store: Store, pair: str, tokens: Tokens, prompt: Prompt, ids: tuple[int, ...]) -> bool:
    keys = []
    for trial in store.plans.trials(pair):
        if trial.key and trial.turn == 1 and trial.arm.condition == "template" and trial.prompt.id == prompt.id:
            keys.append(trial.key)
    responses = store.responses(keys[:_RESPONSES_CHECKED]).values()
    return any(len(tokens.answer(ids, response.token_ids)) < len(response.text) for response in responses)
