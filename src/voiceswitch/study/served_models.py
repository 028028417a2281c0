"""A study's served models: what is known of them, how they are prompted, and the user's consent to pay."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.formats import Format, Inexpressible, Rendered
from voiceswitch.core.model_info import SERVED, ModelInfo
from voiceswitch.core.prompt import Prompt, with_system
from voiceswitch.core.stage import on_silence
from voiceswitch.engine.backends.served import ServedBackend
from voiceswitch.judges.llm import Confirm
from voiceswitch.models.hub import Source
from voiceswitch.providers import API, api_named
from voiceswitch.providers.exchange import THINKING_TOKENS, Request
from voiceswitch.store.run_store import Store
from voiceswitch.study.rehearsal import rehearsed_needs, rehearsed_trials
from voiceswitch.study.settings import PairSettings, Study, resolved, url_of

_CHARACTERS_A_TOKEN = 4


@dataclass
class Served:
    source: Source
    info: ModelInfo
    backend: ServedBackend
    continues_text: bool | None  # None until the server has been asked

    def render(self, prompt: Prompt, format: Format) -> Rendered:
        if format.is_chat:
            messages = tuple(with_system(prompt.messages, format.system))
            shown = "\n\n".join(f"[{role}]\n{content}" for role, content in messages)
            return Rendered(shown, (), (), format.stop, messages)
        if format.text is None or format.needs_template:
            raise Inexpressible(f"The template of {self.info.name} is on its server, out of reach.")
        if self.continues_text is False:
            raise Inexpressible(f"The server of {self.info.name} does not continue text without a template.")
        return Rendered(format.filled(prompt), (), (), format.stop)


def prepare_served(name: str, study: Study, earlier: Store | None, confirm: Confirm | None) -> Served:
    """Nothing is sent."""
    pairs = [pair for pair in study.pairs if name in (pair.model, pair.base)]
    api = api_named(name, url_of(study, pairs[0]), role="model")
    info = ModelInfo(name, api.identity, SERVED, SERVED, layers=0, width=0, context=None)
    known = earlier.metadata(f"model/{name}") if earlier else None
    stored, continues_text = 0, None
    if earlier and known and known["info"]["commit"] == api.identity:
        stored = _count_stored(earlier, pairs, name)
        if stored:  # before that, the server's answer may have come from its not being ready
            continues_text = known["continues_text"]
        if earlier.metadata("study") != resolved(study):  # these settings may use none of them
            stored = 0
    backend = ServedBackend(api, partial(_approve, api, study, pairs, name, stored, confirm))
    return Served(Source(name, api.identity), info, backend, continues_text)


def _count_stored(store: Store, pairs: Sequence[PairSettings], name: str) -> int:
    trials = [trial for pair in pairs for trial in store.plans.trials(pair.name)]
    return len(store.stored([trial.key for trial in trials if trial.key and trial.arm.model == name]))


def _approve(
    api: API, study: Study, pairs: Sequence[PairSettings], name: str, stored: int, confirm: Confirm | None
) -> None:
    """Later turns and `plain` are not planned yet, so this is the most that the whole study can take."""
    if confirm is None or api.server.is_local:
        return
    longest = api.token_limit(Request([], study.max_tokens))
    tokens_in = []
    for pair in pairs:
        needs = [need for own in rehearsed_needs(study, pair).values() for need in own]
        for trial in rehearsed_trials(study, needs):
            if name == (pair.base if trial.condition.weights == "base" else pair.model):
                words = (trial.condition.format.system or "") + trial.opening.text + "".join(trial.follow_ups)
                tokens_in.append(len(words) // _CHARACTERS_A_TOKEN + len(trial.follow_ups) * longest)
    requests = len(tokens_in) - stored
    message = (
        f"{name} at {api.server.url} will get up to {requests:,} requests, with up to about "
        f"{sum(tokens_in) * requests // max(len(tokens_in), 1):,} input and {requests * longest:,} output tokens."
    )
    if longest == study.max_tokens:
        message += f" A reasoning model may take {THINKING_TOKENS:,} more for each."
    with on_silence(""):  # it is the user who is awaited
        is_confirmed = confirm(message)
    if not is_confirmed:
        raise VoiceswitchError(
            f"Stopped before paying for {name}, as the cost was not confirmed. Agree next time, or lower --reps."
        )
