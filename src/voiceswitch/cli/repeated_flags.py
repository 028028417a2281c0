"""Refusing a flag that is given twice, where only its last value would count."""

from typing import Any

from typer.core import TyperCommand


class NoFlagDropped(TyperCommand):
    def parse_args(self, context: Any, args: list[str]) -> list[str]:
        given: list[Any] = self.make_parser(context).parse_args(args=list(args))[2]  # each option as often as it came
        for option in given:
            takes_one_value = option.param_type_name == "option" and not (option.multiple or option.is_flag)
            if takes_one_value and given.count(option) > 1:
                lists = " Put its values in one list, as A,B." if "A,B" in (option.help or "") else " Give it once."
                context.fail(f"{option.opts[0]} is given {given.count(option)} times, and takes one value.{lists}")
        return super().parse_args(context, args)
