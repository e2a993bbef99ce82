"""Checks what depends on who calls whom: recursion, the depth of calls, and effects.

A *routine* is any piece of code: a rule, a hook, a function or a default. Raising an event counts
as a call of its hooks. An *effect* is a change to the world, and a *plain* rule is one in which all
entities act at once.
"""

from collections.abc import Callable

from rulesim.diagnostics import Code, Diagnostic, Span
from rulesim.language.ir import nodes as t
from rulesim.language.ir.model import CheckedModel, Hook
from rulesim.language.ir.types import Entity, Event
from rulesim.language.syntax import nodes as s

# Each call nests a few frames of Python, in the compiler and in the closure engine.
MAX_CALL_DEPTH = 40
# Two calls at each of 40 levels would run for hours, without a loop that could be stopped.
MAX_CALLS = 1_000_000

Edges = list[tuple[t.Routine, Span]]


def check_effects(model: CheckedModel, routines: list[t.Routine]) -> list[Diagnostic]:
    """Return the mistakes in the call graph, and the effects that reach where none may be."""
    graph = _CallGraph(model, routines)
    found = graph.mistakes
    effects = graph.spread(lambda routine: routine.effect)
    for routine in routines:
        for function, span, context in routine.pure_calls:
            if effect := effects[function]:
                found.append(
                    Diagnostic(
                        Code.EFFECT,
                        f"{context} cannot call `{function.title}`, which changes the world",
                        span,
                        related=[(effect, "it does so here")],
                        help="call it in a statement of its own, such as `let x = …`",
                    )
                )
    raises = graph.spread(lambda routine: routine.raises_on_another)
    found += _misplaced_choices(model, graph)
    for rule in model.rules:
        if not rule.is_plain:
            continue
        if raised := raises[rule]:
            found.append(
                Diagnostic(
                    Code.EFFECT,
                    "in a plain rule, an entity can raise an event only on itself",
                    raised,
                    related=[(rule.span, "reached from this rule")],
                    help="`send` it, or make the rule `sequential`",
                )
            )
        found += [mistake for routine in graph.reached(rule) for mistake in _newborn_reads(routine)]
    return found


def _misplaced_choices(model: CheckedModel, graph: "_CallGraph") -> list[Diagnostic]:
    """Return a mistake for each plain rule and each `guess` that reaches a `choose`."""
    choices = graph.spread(lambda routine: next(iter(routine.choices), None))
    refusals: dict[t.Routine, tuple[str, str]] = {
        rule: ("a plain rule acts on all at once, so it", "make the rule `sequential`")
        for rule in model.rules
        if rule.is_plain
    }
    refusals |= {p.guess: ("a guess", "deal with `pick`") for p in model.players if p.guess}
    return [
        Diagnostic(
            Code.EFFECT,
            f"{what} cannot `choose`",
            choice,
            related=[(routine.span, "reached from here")],
            help=help,
        )
        for routine, (what, help) in refusals.items()
        if (choice := choices[routine])
    ]


def _newborn_reads(routine: t.Routine) -> list[Diagnostic]:
    """Return a mistake for each read of an entity that the routine has just spawned."""
    nodes = [node for statement in routine.body for node in s.walk(statement)]
    written = {part for node in nodes if isinstance(node, t.Assign) for part in s.walk(node.target)}
    reassigned = {
        part.local
        for node in nodes
        if isinstance(node, t.Assign) and isinstance(part := node.target, t.LocalRead)
    }
    return [
        Diagnostic(
            Code.EFFECT,
            f"`{node.owner.local.name}` cannot be read yet: a plain rule's spawns are born "
            "when it ends",
            node.span,
            help="keep the value in a local before the `spawn`, or make the rule `sequential`",
        )
        for node in nodes
        if isinstance(node, t.FieldRead) and node not in written
        if isinstance(node.owner, t.LocalRead)
        and node.owner.local.newborn
        and node.owner.local not in reassigned
    ]


class _CallGraph:
    """The graph of calls between routines. Making it finds cycles, and calls that nest too deep."""

    def __init__(self, model: CheckedModel, routines: list[t.Routine]) -> None:
        self.model = model
        self.mistakes: list[Diagnostic] = []
        # Callees come before their callers.
        self.edges: dict[t.Routine, Edges] = {}
        self.depths: dict[t.Routine, int] = {}
        # How many calls each makes, with those of all that it calls.
        self.totals: dict[t.Routine, int] = {}
        self.hooks: dict[Event, list[Hook]] = {}
        for hook in model.hooks:
            self.hooks.setdefault(hook.event, []).append(hook)
        for routine in routines:
            self._visit(routine, [], routine.span)

    def _hooks(self, event: Event, entity: Entity | None) -> list[Hook]:
        """Return the hooks that may run when an event is raised on an entity of this type."""
        kinds: list[Entity | None] = [*entity.kinds] if entity else [None]
        return [h for h in self.hooks.get(event, ()) if any(map(h.serves, kinds))]

    def _visit(self, routine: t.Routine, path: list[t.Routine], called_at: Span) -> None:
        """Add a routine and all that it calls, depth first. `path` is the chain of its callers."""
        if routine in path:
            circle = path[path.index(routine) :]
            self.mistakes.append(_circular(circle, called_at))
            return
        if routine not in self.edges and len(path) <= MAX_CALL_DEPTH:
            edges = list(routine.calls)
            edges += [
                (h, span) for event, on, span in routine.raises for h in self._hooks(event, on)
            ]
            for callee, span in edges:
                self._visit(callee, [*path, routine], span)
            self.edges[routine] = edges
            self.depths[routine] = 1 + max((self.depths.get(c, 0) for c, _ in edges), default=0)
            inner = [self.totals.get(callee, 0) for callee, _ in edges]
            self.totals[routine] = len(inner) + sum(inner)
            if self.totals[routine] > MAX_CALLS >= max(inner, default=0):
                self.mistakes.append(_too_large(routine))
        too_deep = len(path) + self.depths.get(routine, 1) > MAX_CALL_DEPTH
        if too_deep and not any(mistake.code is Code.LIMIT for mistake in self.mistakes):
            self.mistakes.append(
                Diagnostic(
                    Code.LIMIT, f"calls nest more than {MAX_CALL_DEPTH} deep here", called_at
                )
            )

    def spread(self, own: Callable[[t.Routine], Span | None]) -> dict[t.Routine, Span | None]:
        """Return, for each routine, the place that `own` finds in it or in what it calls."""
        found: dict[t.Routine, Span | None] = {}
        for routine, edges in self.edges.items():
            found[routine] = own(routine) or next(
                filter(None, (found.get(c) for c, _ in edges)), None
            )
        return found

    def reached(self, start: t.Routine) -> list[t.Routine]:
        """Return a routine and all that it calls, directly or not."""
        reached, seen = [start], {start}
        for routine in reached:
            new = {callee: None for callee, _ in self.edges.get(routine, []) if callee not in seen}
            reached += new
            seen.update(new)
        return reached


def _too_large(routine: t.Routine) -> Diagnostic:
    message = f"written out in full, `{routine.title}` would make more than {MAX_CALLS:,} calls"
    help = "work out once, with `let` or a `var`, what is used several times"
    return Diagnostic(Code.LIMIT, message, routine.span, help=help)


def _circular(circle: list[t.Routine], span: Span) -> Diagnostic:
    notes = (
        [" → ".join(routine.title for routine in [*circle, circle[0]])] if len(circle) > 1 else []
    )
    if any(isinstance(routine, Hook) for routine in circle):
        return Diagnostic(
            Code.CYCLE,
            "a hook cannot raise its own event again",
            span,
            notes=notes,
            help="`send` it, so that it waits its turn",
        )
    return Diagnostic(
        Code.CYCLE, f"`{circle[0].title}` cannot call itself", span, notes=notes, help="use a loop"
    )
