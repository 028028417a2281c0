"""Lists the public names, signatures, commands and flags. To add one, write this script's output to surface.txt."""

import inspect
from functools import cached_property

import typer

import voiceswitch as vs
from voiceswitch.cli import app


def signature(function):
    found = inspect.signature(function)
    kept = [each.replace(annotation=each.empty) for each in found.parameters.values() if each.name != "self"]
    return str(inspect.Signature(kept))


def python_names():
    for name in vs.__all__:
        thing = getattr(vs, name)
        if not inspect.isclass(thing):
            yield f"{name}{signature(thing)}"
            continue
        yield name + (signature(thing) if name in ("Direction", "Steer") else "")  # the ones that users make
        ours = [each for each in thing.__mro__ if each.__module__.startswith("voiceswitch")]
        members = {key: value for each in ours for key, value in vars(each).items()}
        fields = [key for each in ours for key in inspect.get_annotations(each)]
        for member in sorted({*members, *fields} - {"model_config"}):
            if not member.startswith("_"):
                value = members.get(member)
                is_method = inspect.isroutine(value) and not isinstance(value, cached_property)
                yield f"{name}.{member}" + (signature(getattr(thing, member)) if is_method else "")


def commands():
    top = typer.main.get_command(app)
    for name, command in {"": top, **top.commands}.items():
        for parameter in command.params:
            word = parameter.opts[0] if parameter.param_type_name == "option" else parameter.name.upper()
            yield " ".join(filter(None, ["voiceswitch", name, word if parameter.required else f"[{word}]"]))


def surface():
    return [*python_names(), *commands()]


if __name__ == "__main__":
    print(*surface(), sep="\n")
