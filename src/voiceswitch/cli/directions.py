"""The commands that make a direction from labelled examples, and take one to llama.cpp."""

import math
import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from voiceswitch.cli.output import AsJson, Device, TrustRemoteCode, say, show_json, warn, warn_of_subtracting
from voiceswitch.core.errors import VoiceswitchError
from voiceswitch.core.stage import stage

Dtype = Annotated[str, Option(help="auto, float32, bfloat16, float16 or float64.")]


def fit(
    model: Annotated[str, Argument(help="A Hub id or a model's folder.")],
    file: Annotated[Path, Argument(help="A table of prompts, responses and labels, such as `score` writes.")],
    out: Annotated[Path, Option(help="Where to write the direction: a .safetensors file.")],
    label: Annotated[str, Option(help="The column that says which responses have the voice.")] = "disclaimer",
    column: Annotated[str | None, Option(help="The column of responses, if its name is not a usual one.")] = None,
    prompt_column: Annotated[str | None, Option(help="The column of prompts, likewise.")] = None,
    layer: Annotated[int | None, Option(min=0, help="The layer to read, from 0. Default: the middle one.")] = None,
    format: Annotated[str, Option(help="How the model is given each prompt: template or plain.")] = "template",
    system: Annotated[str | None, Option(help="A system prompt for the template.")] = None,
    dtype: Dtype = "auto",
    device: Device = "auto",
    trust_remote_code: TrustRemoteCode = False,
    as_json: AsJson = False,
) -> None:
    """Estimate a direction from your own labelled responses, with no sampling."""
    from voiceswitch.labelling.examples import fit_examples, usable_examples
    from voiceswitch.models.model_files import is_model_file

    _check_out(out, ".safetensors", file)
    folder = Path(model).expanduser().resolve()
    if out.resolve().parent == folder and is_model_file(folder, out.name):
        raise VoiceswitchError(f"{out} would be taken for one of the model's weights. Give it another name.")
    rows = usable_examples(file, label, column, prompt_column)
    with stage(f"Finding {model}"):
        from voiceswitch.engine.backends.local import load_aloud
        from voiceswitch.engine.model import Model
        from voiceswitch.models.hardware import choose_device, choose_dtype
        from voiceswitch.models.hub import resolve

        device = choose_device(device)
        dtype = choose_dtype(dtype.removeprefix("torch."), device)
        source = resolve(model)
    loaded = Model(load_aloud(source, dtype, device, None, trust_remote_code))
    direction = fit_examples(loaded, rows, label, layer, format, system, stage)
    direction.save(out)
    origin = direction.origin
    if as_json:
        show_json({"out": str(out), "layer": direction.layer, "norm": direction.norm, **origin})
        return
    say(
        f"Wrote {out}: layer {direction.layer}, from {origin['examples_with']:,} responses with '{label}' and "
        f"{origin['examples_without']:,} without."
    )
    say(f"Try it: {shlex.join(['voiceswitch', 'chat', model, '--direction', str(out), '--alpha', '2'])}")


def export_direction(source: Path, out: Path, alpha: float, as_json: bool, mode: str | None = None) -> None:
    from voiceswitch.core.control_vector import write_control_vector
    from voiceswitch.study.given import find_direction

    _check_out(out, ".gguf", source)
    if not alpha or not math.isfinite(alpha):
        raise VoiceswitchError(
            f"--alpha {alpha:g} gives no usable vector. Try 2 for more of the voice, or -2 for less."
        )
    found = find_direction(source)
    _require_fixed_vector(source, mode or found.mode)
    direction = alpha * found.direction
    write_control_vector(
        out, direction.vectors, {key: value for key, value in direction.origin.items() if key != "mode"}
    )
    strength, voice = direction.origin["strength"], direction.origin.get("voice")
    if voice:
        pushes = f"{'towards' if strength > 0 else 'away from'} the {voice} voice"
    else:
        pushes = f"{'along' if alpha > 0 else 'against'} the direction in {source}"
    layers = list(direction.vectors)
    command = f"llama-server --model MODEL.gguf --control-vector {shlex.quote(str(out))}"
    warn_of_subtracting(found.direction, alpha)
    if "," in str(out):
        warn("llama.cpp reads a comma as the end of a file's name. Rename the file before you use it.")
    if as_json:
        show_json({"out": str(out), "layers": layers, "strength": strength, "pushes": pushes, "command": command})
        return
    say(f"Wrote {out}. It pushes {pushes}, at strength {strength:+g}. Use it with:\n\n  {command}\n")
    say(f"MODEL.gguf must be made from {direction.origin.get('model') or 'the same model'}: llama.cpp does not check.")
    say("llama.cpp steers the prompt too, so choose the strength with Steer(..., positions='all').")


def _require_fixed_vector(source: Path, mode: str) -> None:
    if mode != "add":
        raise VoiceswitchError(
            f"A control vector cannot hold the mode '{mode}': llama.cpp adds the same vector at every token. To export "
            f"the direction of {source} all the same, give --mode add, and check its strength in that mode."
        )


def _check_out(out: Path, suffix: str, source: Path) -> None:
    if out.suffix.lower() != suffix or out.is_dir():
        raise VoiceswitchError(f"Cannot write this direction to {out}. Give --out a file that ends in {suffix}.")
    if out.exists() and source.exists() and out.samefile(source):
        raise VoiceswitchError(f"Writing {out} would overwrite the input. Choose another name.")
