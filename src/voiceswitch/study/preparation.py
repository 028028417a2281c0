"""A study's models before their weights are loaded: which version, how they are prompted, and whether they will do."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from voiceswitch.core.direction import Direction
from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.formats import PLAIN, Format, Inexpressible, Rendered
from voiceswitch.core.model_info import ModelInfo
from voiceswitch.core.prompt import Prompt
from voiceswitch.core.steer import Steer, checked_steer
from voiceswitch.models.hardware import choose_device, choose_dtype
from voiceswitch.models.hub import Source, resolve
from voiceswitch.models.loading import describe, load_config, load_tokens
from voiceswitch.models.tokens import Tokens
from voiceswitch.store.database import Store
from voiceswitch.study.settings import Pair, Study, model_names


@dataclass(frozen=True)
class Prepared:
    source: Source
    config: Any
    info: ModelInfo
    tokens: Tokens


def prepare(name: str, dtype: str, commit: str | None = None, trust_remote_code: bool = False) -> Prepared:
    source = resolve(name, commit)
    config = load_config(source, trust_remote_code)
    return Prepared(
        source, config, describe(config, source.name, source.commit, dtype), load_tokens(source, trust_remote_code)
    )


class Models:
    """Checks every model at once, so that the last one's missing access is not found hours in."""

    def __init__(self, study: Study, earlier: Store | None, dtype: str, trust_remote_code: bool) -> None:
        self.by_name: dict[str, Prepared] = {}
        self.problems: dict[str, str] = {}  # of the models that cannot be reached
        for name in model_names(study):
            commit, known = (earlier.metadata(f"{kind}/{name}") if earlier else None for kind in ("commit", "model"))
            own_dtype = known["info"]["dtype"] if known and study.dtype == "auto" else dtype
            try:
                self.by_name[name] = prepare(name, own_dtype, commit, trust_remote_code)
            except VoiceswitchError as error:
                self.problems[name] = str(error)
        self.given = Direction.load(study.direction) if study.direction else None
        for pair in study.pairs:
            if not self.problems.keys() & {pair.model, pair.base}:
                self._check(study, pair)

    def record(self, store: Store, *, commits_only: bool = False) -> None:
        """A machine that only downloads must not decide the dtype for the one that samples."""
        facts: dict[str, Any] = {f"commit/{name}": model.source.commit for name, model in self.by_name.items()}
        for name, model in () if commits_only else self.by_name.items():
            facts[f"model/{name}"] = {"info": asdict(model.info), "default_system": model.tokens.default_system}
        store.set_metadata(facts)
        if self.given:
            store.set_metadata({"given": dict(self.given.origin)}, {str(n): v for n, v in self.given.vectors.items()})

    def source_of(self, info: ModelInfo) -> Source:
        return next(model.source for model in self.by_name.values() if model.info == info)

    def render(self, pair: Pair, weights: str, prompt: Prompt, format: Format) -> Rendered:
        instruct = self.by_name[pair.model].tokens
        if weights == "instruct" or not pair.base:
            return instruct.render(prompt, format)
        base = self.by_name[pair.base].tokens
        if not format.needs_template:
            return base.render(prompt, format)
        rendered = instruct.render(prompt, format)  # never a template that the base model happens to ship
        if not base.spells_alike(instruct, rendered.ids + rendered.stop_ids):
            raise Inexpressible(f"{base.name} lacks tokens that the template of {instruct.name} uses.")
        return replace(rendered, stop_ids=tuple(sorted({*rendered.stop_ids, *base.stop_ids})))

    def _check(self, study: Study, pair: Pair) -> None:
        info = self.by_name[pair.model].info
        if isinstance(study.layer, int) and study.layer >= info.layers:
            raise VoiceswitchError(f"{info.name} has layers 0 to {info.layers - 1}, so it has no layer {study.layer}.")
        if self.given and pair.steer:
            checked_steer(Steer(self.given, force=study.force), info)
        for prompt in study.prompts:
            rendered = self.render(pair, "instruct", prompt, Format(system=study.system))
            info.require_room(prompt.id, len(rendered.ids), study.max_tokens)
            if pair.base:
                rendered = self.render(pair, "base", prompt, PLAIN)
                self.by_name[pair.base].info.require_room(prompt.id, len(rendered.ids), study.max_tokens)
        if pair.base and self.by_name[pair.base].info.commit == info.commit:
            raise VoiceswitchError(f"{info.name} is given as its own base. Name the model that it was tuned from.")


def inspect_model(name: str, text: str, system: str | None, trust_remote_code: bool) -> dict[str, Any]:
    model = prepare(name, choose_dtype("auto", choose_device()), trust_remote_code=trust_remote_code)
    tokens, conditions = model.tokens, dict[str, Any]()
    for condition, format in {"template": Format(system=system), "plain": PLAIN}.items():
        try:
            rendered = tokens.render(Prompt.of(text), format)
            conditions[condition] = {"text": rendered.text, "ids": list(rendered.ids)}
        except Inexpressible as reason:
            conditions[condition] = {"unavailable": str(reason)}
    return {
        **asdict(model.info),
        "layer": model.info.middle_layer,
        "default_system": tokens.default_system,
        "stop_tokens": {str(id): tokens.tokenizer.convert_ids_to_tokens(id) for id in tokens.stop_ids},
        "conditions": conditions,
    }
