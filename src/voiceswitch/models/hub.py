"""Finding a model: a name becomes one fixed version of its files, or a message that says what to do."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

from huggingface_hub import (
    _CACHED_NO_EXIST,
    constants,
    errors,
    hf_hub_download,
    snapshot_download,
    try_to_load_from_cache,
)
from huggingface_hub.utils import httpx  # whichever client this version of the Hub's library uses

from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.models.model_files import ADAPTER_CONFIG, FILE_TYPES, digest_folder

_NOT_NEEDED = ["*/*", "consolidated*"]  # other runtimes' copies of the same weights
_GGUF = (
    "{name} is a GGUF model, whose activations transformers cannot steer. Give the checkpoint it was made from "
    "(a Hub id or a folder of safetensors), then export the direction with `voiceswitch export`."
)


@dataclass(frozen=True)
class Source:
    """One version of a model's files. An adapter also has the model that it adapts.

    `aliases` are other commits that stored runs and directions may know the same files by: see `digest_folder`.
    """

    name: str
    revision: str
    adapts: "Source | None" = None
    aliases: tuple[str, ...] = field(default=(), compare=False)
    is_merged: bool = False  # whether the adapter is folded into the weights on loading, which allows the fast path

    @property
    def commit(self) -> str:
        return f"{self.revision}+{self.adapts.commit}" if self.adapts else self.revision

    @property
    def commits(self) -> tuple[str, ...]:
        return self.commit, *self.aliases

    @property
    def is_local(self) -> bool:
        return Path(self.name).is_absolute()

    @property
    def pin(self) -> dict[str, str]:
        """Keywords for `from_pretrained` that select this version."""
        return {} if self.is_local else {"revision": self.revision}


def resolve(name: str, commit: str | None = None, known: Iterable[str] = ()) -> Source:
    """The model's files now, or those of an earlier `Source.commit`. `NAME@REVISION` selects a branch or a commit.

    `known` are commits that a run has stored. The first of `commit` and these that fits the files becomes their
    commit, so that what is stored under it is found again.
    """
    source = _find(name, commit or "")
    for stored in (commit, *known):
        if stored and stored in source.commits:
            return _known_as(source, stored)
    return source


def _find(name: str, commit: str) -> Source:
    revision, _, base_commit = commit.partition("+")
    aliases: tuple[str, ...] = ()
    path = Path(name).expanduser()
    if name.lower().endswith(".gguf"):
        raise VoiceswitchError(_GGUF.format(name=name))
    if path.is_dir():
        name = str(path.resolve())
        config = _local_config(path)
        with explained(name):
            revision, aliases = digest_folder(path)
    elif path.exists() or path.is_absolute() or name.startswith((".", "~")):
        raise VoiceswitchError(f"There is no model folder at {name}. Give the folder that holds config.json.")
    else:
        name, _, asked = name.partition("@")
        config = _hub_config(name, revision or asked or None)
        revision = config.parent.name  # the cache names a snapshot by its commit
    if config.name != ADAPTER_CONFIG:
        return Source(name, revision, aliases=aliases)

    base = _find(_base_name(name, config), base_commit)
    _, *combined = ("+".join(pair) for pair in product((revision, *aliases), base.commits))
    return Source(name, revision, base, tuple(combined))


def _base_name(adapter: str, config: Path) -> str:
    with explained(adapter):
        base = json.loads(config.read_bytes()).get("base_model_name_or_path")
    if not base:
        raise VoiceswitchError(f"{config} does not name the model that it adapts. Set base_model_name_or_path there.")
    return base


def _known_as(source: Source, commit: str) -> Source:
    """The same files, with one of their `commits` as the commit and the others as aliases."""
    revision, _, base_commit = commit.partition("+")
    base = _known_as(source.adapts, base_commit) if source.adapts else None
    aliases = tuple(other for other in source.commits if other != commit)
    return Source(source.name, revision, base, aliases)


def download(source: Source, tqdm_class: type | None = None) -> None:
    if source.adapts:
        download(source.adapts, tqdm_class)
    if not source.is_local:
        with explained(source.name):
            snapshot_download(
                source.name,
                revision=source.revision,
                allow_patterns=list(FILE_TYPES),
                ignore_patterns=_NOT_NEEDED,
                tqdm_class=tqdm_class,
                local_files_only=constants.HF_HUB_OFFLINE,  # or version 1 asks the Hub for a commit's files
            )


def find_file(source: Source, name: str, *, cached_will_do: bool = False) -> Path | None:
    """One of a model's files, or None if it has no such file. With `cached_will_do`, also if the Hub cannot say."""
    if source.is_local:
        path = Path(source.name, name)
        return path if path.is_file() else None
    with explained(source.name):
        if try_to_load_from_cache(source.name, name, revision=source.revision) is _CACHED_NO_EXIST:
            return None
        try:
            return Path(hf_hub_download(source.name, name, revision=source.revision))
        except errors.EntryNotFoundError as error:
            if isinstance(error, errors.LocalEntryNotFoundError) and not cached_will_do:
                raise
            return None


def _local_config(folder: Path) -> Path:
    for name in (ADAPTER_CONFIG, "config.json"):
        if (folder / name).is_file():
            return folder / name
    if any(folder.glob("*.gguf")):
        raise VoiceswitchError(_GGUF.format(name=folder))
    raise VoiceswitchError(f"{folder} has no config.json. Give a folder that save_pretrained wrote, or a Hub id.")


def _hub_config(name: str, revision: str | None) -> Path:
    with explained(name):
        try:
            return Path(hf_hub_download(name, "config.json", revision=revision))
        except errors.EntryNotFoundError as missing:
            try:
                return Path(hf_hub_download(name, ADAPTER_CONFIG, revision=revision))
            except errors.EntryNotFoundError:
                if isinstance(missing, errors.RemoteEntryNotFoundError) and "gguf" not in name.lower():
                    raise VoiceswitchError(f"{name} has no config.json. Give a model for transformers.") from missing
                raise missing from missing.__cause__


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Turn whatever the Hub, the disk or transformers raises about a model's files into advice."""
    try:
        yield
    except VoiceswitchError:
        raise
    except Exception as error:
        raise VoiceswitchError(_advice(name, error)) from error


def causes(error: BaseException) -> list[BaseException]:
    """An error, the one that led to it, and so on."""
    chain: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and link not in chain:
        chain.append(link)
        link = link.__cause__ or link.__context__
    return chain


def _advice(name: str, error: BaseException) -> str:
    chain = causes(error)  # transformers wraps the Hub's errors in OSError

    def caused_by(*kinds: type[BaseException]) -> bool:
        return any(isinstance(link, kinds) for link in chain)

    statuses = {link.response.status_code for link in chain if isinstance(link, errors.HfHubHTTPError)}
    first_line = (str(error).strip().splitlines() or [type(error).__name__])[0]
    if caused_by(errors.GatedRepoError):  # before RepositoryNotFoundError, which it extends
        return f"{name} is gated. Accept its terms at https://huggingface.co/{name}, then run `hf auth login`."
    if "gguf" in name.lower() and not Path(name).is_dir():
        return _GGUF.format(name=name)
    if caused_by(errors.RevisionNotFoundError):
        return f"{name} has no such branch or commit. Check it on https://huggingface.co/{name}."
    if caused_by(errors.RepositoryNotFoundError, errors.HFValidationError) or statuses & {401, 403}:
        return (
            f"{name} is not a folder here, nor a model on the Hub that you can read. Check the spelling "
            "(owner/name); for a private or gated model, run `hf auth login`."
        )
    if caused_by(errors.LocalEntryNotFoundError, errors.OfflineModeIsEnabled, httpx.TransportError):
        return (
            f"Cannot download {name}: the Hub is out of reach or the connection dropped. Run the same command again "
            "when online; `--only download` fetches everything for an offline machine."
        )
    if "trust_remote_code" in str(error):
        return f"{name} needs its own Python code to load. If you trust it, add --trust-remote-code."
    if "safetensors" in str(error) and isinstance(error, OSError):
        return f"{name} lacks weights in safetensors format, and pickled ones are never loaded. ({first_line})"
    return f"Cannot load {name}: {first_line} Check that it is a complete causal language model for transformers."
