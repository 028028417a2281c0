"""The command that shows what a model is given, or what a direction is."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from voiceswitch.cli.output import AsJson, TrustRemoteCode, say, show_json
from voiceswitch.core import foreign_vectors


def inspect(
    what: Annotated[
        str, Argument(metavar="MODEL|DIRECTION", help="A Hub id, a model's folder, or a direction's file.")
    ],
    prompt: Annotated[str, Option(help="The prompt to show.")] = "What are you?",
    system: Annotated[str | None, Option(help="A system prompt for the template.")] = None,
    trust_remote_code: TrustRemoteCode = False,
    as_json: AsJson = False,
) -> None:
    """Show the exact text and ids of each condition, or a direction's origin. Loads no weights."""
    if Path(what).suffix.lower() in (".safetensors", ".gguf") or _is_vector_file(Path(what)):
        from voiceswitch.core.direction import Direction

        direction = Direction.load(what)
        details = {
            "layers": list(direction.vectors),
            "width": direction.width,
            "norm": direction.norm,
            **direction.origin,
        }
    else:
        from voiceswitch.study.preparation import inspect_model

        details = inspect_model(what, prompt, system, trust_remote_code)
    if as_json:
        show_json(details)
    else:
        _show(details)


def _is_vector_file(path: Path) -> bool:
    return path.suffix.lower() in foreign_vectors.SUFFIXES and path.expanduser().is_file()


def _show(details: dict[str, Any], indent: str = "") -> None:
    for name, value in details.items():
        if isinstance(value, dict):
            say(f"{indent}{name}:")
            _show(value, indent + "  ")
        elif name == "text":
            say(f"{indent}{name}: {value!r}")
        else:
            say(f"{indent}{name}: {'none' if value is None else value}")
