"""The command that talks to a model."""

import math
from pathlib import Path
from typing import Annotated, get_args

from typer import Argument, Option

from voiceswitch.cli.directions import Dtype
from voiceswitch.cli.output import Device, Force, Mode, TrustRemoteCode
from voiceswitch.core.errors import VoiceswitchError, suggest
from voiceswitch.core.stage import announce


def chat(
    model: Annotated[str, Argument(help="A Hub id or a model's folder.")],
    direction: Annotated[
        Path | None, Option(help="A direction (.safetensors or .gguf) or a run's folder: it tints and steers.")
    ] = None,
    alpha: Annotated[float, Option(help="The strength to start with: 2 for more of the voice, -2 for less.")] = 0,
    mode: Mode = None,
    system: Annotated[str | None, Option(help="A system prompt.")] = None,
    force: Force = False,
    max_tokens: Annotated[int, Option(help="The longest answer.")] = 256,
    temperature: Annotated[float, Option(help="0 is greedy.")] = 0.8,
    top_p: Annotated[float, Option(help="The share of probability to sample from.")] = 0.95,
    seed: Annotated[int, Option(help="The same seed and the same words give the same conversation.")] = 42,
    dtype: Dtype = "auto",
    device: Device = "auto",
    trust_remote_code: TrustRemoteCode = False,
) -> None:
    """Talk to a model, watch a direction token by token, and steer along it. Piped, it reads a message a line."""
    from voiceswitch.core.job import Sampling
    from voiceswitch.core.steer import Steer, checked_steer
    from voiceswitch.method.parameters import StudyMode

    sampling = Sampling.checked(max_tokens, temperature, top_p)
    if not math.isfinite(alpha) or (alpha and direction is None):
        raise VoiceswitchError("--alpha needs a number, such as -2, and a --direction to steer along.")
    if mode not in (None, *get_args(StudyMode)):
        raise VoiceswitchError(f"Unknown steering mode {mode!r}. {suggest(str(mode), get_args(StudyMode))}")
    announce(f"Finding {model}.")
    from voiceswitch.models.hub import resolve
    from voiceswitch.study.given import find_direction

    source = resolve(model)
    found = find_direction(direction, source.name) if direction else None
    steer = Steer(found.direction, mode or found.mode, force=force) if found else None

    from voiceswitch.cli.chat_loop import ChatLoop
    from voiceswitch.cli.conversation import Conversation
    from voiceswitch.core.formats import Format
    from voiceswitch.core.prompt import Prompt
    from voiceswitch.engine.backends.local import load_aloud
    from voiceswitch.engine.model import Model
    from voiceswitch.models.hardware import choose_device, choose_dtype
    from voiceswitch.models.loading import describe, load_config, load_tokens

    device = choose_device(device)
    dtype = choose_dtype(dtype, device)
    if steer:  # before the weights, which may be a long download
        info = describe(load_config(source, trust_remote_code), source.name, source.commit, dtype, source.aliases)
        checked_steer(steer, info)
    tokens = load_tokens(source, trust_remote_code)
    if system is not None and tokens.has_template:
        tokens.render(Prompt.of("Hello"), Format(system=system))  # some templates refuse a system prompt
    loaded = Model(load_aloud(source, dtype, device, None, trust_remote_code))
    ChatLoop(Conversation(loaded, steer, alpha, system, sampling, seed)).run()
