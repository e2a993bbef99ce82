"""Warns of params, behaviors, hooks and pooled metrics that nothing uses."""

from rulesim.diagnostics import Code, Diagnostic
from rulesim.language.check.lints.timing import tied_to_ticks
from rulesim.language.ir.model import CheckedModel
from rulesim.language.syntax.linker import is_in_library


def unused(model: CheckedModel, also_used: set[object]) -> list[Diagnostic]:
    """Return those warnings, and those of `timing.py`, except for any in the standard library.

    `also_used` are the behaviors that a scenario attaches.
    """
    used = model.used | also_used
    found = [
        Diagnostic(
            Code.UNUSED,
            f"nothing reads the param `{param.name}`",
            param.span,
            help="use it, or remove it",
        )
        for param in model.params.values()
        if param not in used
    ]
    found += [
        Diagnostic(
            Code.UNUSED,
            f"nothing attaches the behavior `{behavior}`",
            behavior.span,
            help="`attach` it, or name it after `with` or in a scenario",
        )
        for behavior in model.behaviors
        if behavior not in used
    ]
    found += [
        Diagnostic(
            Code.UNUSED,
            f"nothing raises or sends `{hook.event}`, so this hook never runs",
            hook.span,
        )
        for hook in model.hooks
        if hook.event not in used
    ]
    found += [
        Diagnostic(
            Code.UNUSED,
            f"nothing raises or sends `{pool.event}`, so `{pool.name}` has no values",
            pool.routine.span,
        )
        for pool in model.pools.values()
        if pool.event and pool.event not in used
    ]
    found += [
        Diagnostic(
            Code.UNUSED,
            f"nothing raises or sends `{event}`, so the event that this waits for never arrives",
            event.awaited,
        )
        for event in model.events
        if event.awaited and event not in used
    ]
    found += tied_to_ticks(model)
    return [w for w in found if w.span and not is_in_library(w.span)]
