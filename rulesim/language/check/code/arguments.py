"""Matches the arguments of a call to the names of its parameters."""

from collections.abc import Sequence

from rulesim.diagnostics import Code, InputError, counted, unknown
from rulesim.language.check.context import input_error
from rulesim.language.syntax import nodes as s


def bind(call: s.Call, needed: Sequence[str], optional: Sequence[str] = ()) -> dict[str, s.Expr]:
    """Return a call's arguments by the names of their parameters, in the order written."""
    names = [*needed, *optional]
    usage = f"write `{call.name.text}({', '.join([*needed, *(f'{n} = …' for n in optional)])})`"
    bound: dict[str, s.Expr] = {}
    for rank, argument in enumerate(call.arguments):
        if argument.name is None and rank >= len(names):
            message = (
                f"`{call.name.text}` takes {counted(len(names), 'argument')}, not "
                f"{len(call.arguments)}"
            )
            raise input_error(Code.ARGUMENTS, message, argument.span, help=usage)
        name = argument.name.text if argument.name else names[rank]
        if argument.name and name not in names:
            message = f"`{call.name.text}` has no argument named `{name}`"
            raise InputError(
                unknown(
                    Code.ARGUMENTS, message, name, argument.name.span, names, "its arguments are"
                )
            )
        if name in bound:
            raise input_error(Code.ARGUMENTS, f"`{name}` is given twice", argument.span)
        bound[name] = argument.value
    if missing := [name for name in needed if name not in bound]:
        message = (
            f"`{call.name.text}` needs a value for {' and '.join(f'`{name}`' for name in missing)}"
        )
        raise input_error(Code.ARGUMENTS, message, call.span, help=usage)
    return bound
