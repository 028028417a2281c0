"""A study's models before their weights are loaded: which version, how they are prompted, and whether they will do."""

import warnings
from dataclasses import asdict, dataclass, replace
from itertools import filterfalse
from pathlib import Path
from typing import Any

from voiceswitch.core.direction import Direction
from voiceswitch.core.errors import VoiceswitchError, VoiceswitchWarning
from voiceswitch.core.follow_ups import as_transcript, require_room_to_end, shortest_ending
from voiceswitch.core.formats import PLAIN, Format, Inexpressible, Rendered
from voiceswitch.core.model_info import ModelInfo
from voiceswitch.core.prompt import Prompt
from voiceswitch.core.spans import Spans
from voiceswitch.core.steer import Steer, checked_steer
from voiceswitch.judges.llm import Confirm
from voiceswitch.models.downloading import download_whole
from voiceswitch.models.hardware import choose_device, choose_dtype
from voiceswitch.models.hub import Source, resolve
from voiceswitch.models.loading import describe, load_config, load_tokens
from voiceswitch.models.tokens import Tokens
from voiceswitch.providers import is_served
from voiceswitch.store.run_store import Store
from voiceswitch.study.corrections import warn_of_corrections
from voiceswitch.study.given import find_direction
from voiceswitch.study.served_models import prepare_served
from voiceswitch.study.settings import PairSettings, Study, model_names


@dataclass(frozen=True)
class Prepared:
    source: Source
    config: Any
    info: ModelInfo
    tokens: Tokens


def prepare(source: Source, dtype: str, trust_remote_code: bool) -> Prepared:
    config = load_config(source, trust_remote_code)
    info = describe(config, source.name, source.commit, dtype, source.aliases)
    return Prepared(source, config, info, load_tokens(source, trust_remote_code))


class Models:
    """Checks every model at once, so that the last one's missing access is not found hours in."""

    def __init__(
        self, study: Study, earlier: Store | None, dtype: str, trust_remote_code: bool, confirm: Confirm | None = None
    ) -> None:
        self._study = study
        self.by_name: dict[str, Prepared] = {}
        self.served = {
            name: prepare_served(name, study, earlier, confirm) for name in model_names(study) if is_served(name)
        }
        self.problems: dict[str, str] = {}  # of the models that cannot be reached
        known_commits = earlier.metadata_under("commit/") if earlier else []  # a folder may have moved
        for name in filterfalse(is_served, model_names(study)):
            commit = earlier.metadata(f"commit/{name}") if earlier else None
            known = earlier.metadata(f"model/{name}") if earlier else None
            own_dtype = known["info"]["dtype"] if known and study.dtype == "auto" else dtype
            try:
                self.by_name[name] = prepare(resolve(name, commit, known_commits), own_dtype, trust_remote_code)
            except VoiceswitchError as error:
                self.problems[name] = str(error)
        self.given = _given(study, study.direction) if study.direction else None
        for pair in study.pairs:
            if not self.problems.keys() & {pair.model, pair.base}:
                self._check(study, pair)

    def ask_servers(self) -> None:
        """Check every key first, so that nothing is paid for a study that cannot be finished."""
        for model in self.served.values():
            model.backend.api.check()
        for model in self.served.values():
            if model.continues_text is None:
                model.continues_text = model.backend.continues_text()
        for pair in self._study.pairs:
            if pair.base in self.served and not self.served[pair.base].continues_text:
                raise VoiceswitchError(f"The server of {pair.base} does not continue text, so it cannot be a base.")

    def record(self, store: Store, *, commits_only: bool = False) -> None:
        """A machine that only downloads must not decide the dtype for the one that samples."""
        format = Format(system=self._study.system)
        for pair in self._study.pairs:
            if model := self.by_name.get(pair.model):
                warn_of_corrections(store, pair.name, model.info.commit, model.tokens, self._study.prompts[0], format)
        for name, served in self.served.items():
            if not commits_only:
                record = {"info": _stored_info(served.info), "continues_text": served.continues_text}
                store.set_metadata({f"model/{name}": {**record, "default_system": None}})
        for name, model in self.by_name.items():
            store.set_metadata({f"commit/{name}": model.source.commit})
            if not commits_only:
                info = _stored_info(model.info)
                store.set_metadata({f"model/{name}": {"info": info, "default_system": model.tokens.default_system}})
        if self.given:
            vectors = {str(layer): vector for layer, vector in self.given.vectors.items()}
            store.set_metadata({"given": dict(self.given.origin)}, vectors)

    def download(self) -> None:
        for model in self.by_name.values():
            download_whole(model.source)

    def render(self, pair: PairSettings, weights: str, prompt: Prompt, format: Format) -> Rendered:
        name = pair.base if weights == "base" and pair.base else pair.model
        if name == pair.model or not format.needs_template:
            return (self.served.get(name) or self.by_name[name].tokens).render(prompt, format)
        if self.served.keys() & {pair.model, name}:
            raise Inexpressible("A served model cannot lend its template, or borrow one.")
        instruct, base = self.by_name[pair.model].tokens, self.by_name[name].tokens
        rendered = instruct.render(prompt, format)  # never a template that the base model happens to ship
        if not base.spells_alike(instruct, rendered.ids + rendered.stop_ids):
            raise Inexpressible(f"{base.name} lacks tokens that the template of {instruct.name} uses.")
        return replace(rendered, stop_ids=tuple(sorted({*rendered.stop_ids, *base.stop_ids})))

    def spans(self, pair: PairSettings, prompt: Prompt, format: Format) -> Spans:
        return self.by_name[pair.model].tokens.spans(prompt, format.system)

    def _check(self, study: Study, pair: PairSettings) -> None:
        if base := self.by_name.get(pair.base or ""):
            self._require_room(base, PLAIN)
        if pair.is_served:
            return
        info = self.by_name[pair.model].info
        if isinstance(study.layer, int) and study.layer >= info.layers:
            raise VoiceswitchError(f"{info.name} has layers 0 to {info.layers - 1}, so it has no layer {study.layer}.")
        if self.given and pair.steer:
            checked_steer(Steer(self.given, force=study.force), info)
        self._require_room(self.by_name[pair.model], Format(system=study.system))
        if base and base.info.commit == info.commit:
            raise VoiceswitchError(f"{info.name} is given as its own base. Name the model that it was tuned from.")

    def _require_room(self, model: Prepared, format: Format) -> None:
        max_tokens = self._study.max_tokens
        for prompt in self._study.prompts:
            shortest = model.tokens.render(*as_transcript(shortest_ending(prompt), format))
            if prompt.follow_ups:
                require_room_to_end(model.info, prompt, shortest, max_tokens)
            else:
                model.info.require_room(prompt.id, len(shortest.ids), max_tokens)


def _given(study: Study, source: str | Path) -> Direction:
    steered = next((pair.model for pair in study.pairs if pair.steer and not pair.is_served), None)
    found = find_direction(source, steered)
    if found.mode != "add" and found.mode != study.mode:
        message = f"{source} was tested in the mode '{found.mode}', and this study uses '{study.mode}'. See --mode."
        warnings.warn(message, VoiceswitchWarning, stacklevel=2)
    return found.direction


def _stored_info(info: ModelInfo) -> dict[str, Any]:
    """A folder's aliases follow from its other files, which are no part of the model."""
    return {name: value for name, value in asdict(info).items() if name != "aliases"}


def inspect_model(name: str, text: str, system: str | None, trust_remote_code: bool) -> dict[str, Any]:
    model = prepare(resolve(name), choose_dtype("auto", choose_device()), trust_remote_code)
    tokens, conditions = model.tokens, dict[str, Any]()
    for condition, format in {"template": Format(system=system), "plain": PLAIN}.items():
        try:
            rendered = tokens.render(Prompt.of(text), format)
            conditions[condition] = {"text": rendered.text, "ids": list(rendered.ids)}
        except Inexpressible as reason:
            conditions[condition] = {"unavailable": str(reason)}
    return {
        **_stored_info(model.info),
        "layer": model.info.middle_layer,
        "default_system": tokens.default_system,
        "stop_tokens": {str(id): tokens.tokenizer.convert_ids_to_tokens(id) for id in tokens.stop_ids},
        "stop_texts": list(tokens.stop_texts),
        "conditions": conditions,
    }
