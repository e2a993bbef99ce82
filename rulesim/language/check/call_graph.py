"""Checks what depends on who calls whom: recursion, the depth of calls, and effects.

A *routine* is any piece of code: a rule, a hook, a function or a default. Raising an event counts
as a call of its hooks. An *effect* is a change to the world, and a *simultaneous* rule is one in
which all entities act at once. A *cycle* is a group of routines that can all reach each other. Only
functions may form one.
"""

from collections.abc import Callable, Iterator

from rulesim.diagnostics import Code, Diagnostic, Span
from rulesim.language.ir import nodes as t
from rulesim.language.ir.model import CheckedModel, Hook
from rulesim.language.ir.types import Entity, Event
from rulesim.language.syntax import nodes as s

# Each call nests a few frames of Python, in the compiler and in the closure engine. A recursive
# call nests none, so a whole cycle counts as one call.
MAX_CALL_DEPTH = 40
# Two calls at each of 40 levels would run for hours, without a loop that could be stopped.
MAX_CALLS = 1_000_000

Edges = list[tuple[t.Routine, Span]]


def check_effects(model: CheckedModel, routines: list[t.Routine]) -> list[Diagnostic]:
    """Return the errors in the call graph, and the effects in code that may not have any.

    Also mark the functions and the calls that are recursive, and the routines that can wait.
    """
    graph = _CallGraph(model, routines)
    found = graph.errors
    effects = graph.spread(lambda routine: routine.effect)
    for routine in routines:
        for function, span, context in routine.pure_calls:
            if effect := effects[function]:
                message = f"{context} cannot call `{function.title}`, which changes the world"
                related = [(effect, "it changes the world here")]
                help = "call it in a statement of its own, such as `let x = …`"
                if "condition" in context:
                    help += ", or as the whole condition of an `if`"
                found.append(Diagnostic(Code.EFFECT, message, span, related=related, help=help))
    raises = graph.spread(lambda routine: routine.raises_on_another)
    found += _misplaced_choices(model, graph)
    graph.mark_waits()
    for rule in model.rules:
        if not rule.is_simultaneous:
            continue
        if raised := raises[rule]:
            found.append(
                Diagnostic(
                    Code.EFFECT,
                    "in a simultaneous rule, an entity can raise an event only on itself",
                    raised,
                    related=[(rule.span, "reached from this rule")],
                    help="`send` the event instead, or make the rule `sequential`",
                )
            )
        found += [error for routine in graph.reached(rule) for error in _newborn_reads(routine)]
    return found


def _misplaced_choices(model: CheckedModel, graph: "_CallGraph") -> list[Diagnostic]:
    """Return an error for each simultaneous rule and each `guess` that reaches a `choose`."""
    choices = graph.spread(lambda routine: next(iter(routine.choices), None))
    refusals: dict[t.Routine, tuple[str, str]] = {
        rule: ("a simultaneous rule", "make the rule `sequential`, so that its entities take turns")
        for rule in model.rules
        if rule.is_simultaneous
    }
    refusals |= {
        p.guess: ("a `guess`", "use `pick` to take one at random") for p in model.players if p.guess
    }
    return [
        Diagnostic(
            Code.EFFECT,
            f"{what} cannot use `choose`",
            choice,
            related=[(routine.span, "reached from here")],
            help=help,
        )
        for routine, (what, help) in refusals.items()
        if (choice := choices[routine])
    ]


def _newborn_reads(routine: t.Routine) -> list[Diagnostic]:
    """Return an error for each read of an entity that the routine has just spawned."""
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
            f"`{node.owner.local.name}` cannot be read yet: in a simultaneous rule, `spawn` is "
            "deferred until the rule ends",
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
        self.errors: list[Diagnostic] = []
        self.hooks: dict[Event, list[Hook]] = {}
        for hook in model.hooks:
            self.hooks.setdefault(hook.event, []).append(hook)
        self.edges: dict[t.Routine, Edges] = {}
        self.depths: dict[t.Routine, int] = {}
        # How many calls each makes, with those of all that it calls. Recursive calls count against
        # the limit on loop turns instead.
        self.totals: dict[t.Routine, int] = {}
        # Each is a cycle, or one routine that is in none. Callees come before their callers.
        self.components = list(self._components(routines))
        for component in self.components:
            self._check_cycle(component)
            self._measure(component)

    def _hooks(self, event: Event, entity: Entity | None) -> list[Hook]:
        """Return the hooks that may run when an event is raised on an entity of this type."""
        kinds: list[Entity | None] = [*entity.kinds] if entity else [None]
        return [h for h in self.hooks.get(event, ()) if any(map(h.serves, kinds))]

    def _components(self, routines: list[t.Routine]) -> Iterator[list[t.Routine]]:
        """Fill in `edges`, and yield the strongly connected components, by Tarjan's algorithm."""
        # Tarjan's stack of routines that are in no component yet, and the low-link of each.
        waiting: list[t.Routine] = []
        earliest: dict[t.Routine, int] = {}
        # The chain of calls: each routine, its place in `waiting`, and its remaining edges.
        path: list[tuple[t.Routine, int, Iterator[tuple[t.Routine, Span]]]] = []

        def enter(routine: t.Routine) -> None:
            self.edges[routine] = routine.calls + [
                (h, span) for event, on, span in routine.raises for h in self._hooks(event, on)
            ]
            earliest[routine] = len(waiting)
            path.append((routine, len(waiting), iter(self.edges[routine])))
            waiting.append(routine)

        for start in routines:
            if start not in self.edges:
                enter(start)
            while path:
                routine, place, edges = path[-1]
                if callee := next((each for each, _ in edges if each not in self.edges), None):
                    enter(callee)
                    continue
                path.pop()
                reached = (earliest[each] for each, _ in self.edges[routine] if each in earliest)
                earliest[routine] = min([place, *reached])
                if earliest[routine] == place:
                    yield waiting[place:]
                    while len(waiting) > place:
                        del earliest[waiting.pop()]

    def _check_cycle(self, component: list[t.Routine]) -> None:
        """Mark a component's functions and calls as recursive if they are. A hook may not be."""
        first = component[0]
        if len(component) == 1 and all(callee is not first for callee, _ in self.edges[first]):
            return
        if hook := next((each for each in component if isinstance(each, Hook)), None):
            self.errors.append(_circular(*self._shortest_cycle(hook)))
            return
        functions = (each for each in component if isinstance(each, t.Function))
        cycle = tuple(sorted(functions, key=lambda each: each.title))
        for function in cycle:
            function.cycle = cycle
        for node in (node for each in cycle for part in each.body for node in s.walk(part)):
            if isinstance(node, t.Call):
                node.is_recursive = node.function.cycle is cycle

    def _shortest_cycle(self, start: t.Routine) -> tuple[list[t.Routine], Span]:
        """Return the shortest chain of calls from a routine back to it, and where it closes."""
        callers: dict[t.Routine, tuple[t.Routine, Span]] = {}
        for routine in self.reached(start):
            for callee, span in self.edges[routine]:
                callers.setdefault(callee, (routine, span))
        last, span = callers[start]
        cycle = [last]
        while cycle[-1] is not start:
            cycle.append(callers[cycle[-1]][0])
        return cycle[::-1], span

    def _measure(self, component: list[t.Routine]) -> None:
        """Compute how deep a component's calls nest and how many they are, and check both."""
        # Only the routines of earlier components have a depth yet.
        leaving = {
            routine: [edge for edge in self.edges[routine] if edge[0] in self.depths]
            for routine in component
        }
        depth = 1 + max((self.depths[c] for edges in leaving.values() for c, _ in edges), default=0)
        for routine, edges in leaving.items():
            inner = [self.totals[callee] for callee, _ in edges]
            self.depths[routine] = depth
            self.totals[routine] = min(len(inner) + sum(inner), MAX_CALLS + 1)
            if self.totals[routine] > MAX_CALLS >= max(inner, default=0):
                self.errors.append(_too_large(routine))
            too_deep = [span for callee, span in edges if self.depths[callee] == MAX_CALL_DEPTH]
            if too_deep and not any(error.code is Code.LIMIT for error in self.errors):
                message = f"calls nest more than {MAX_CALL_DEPTH} deep here"
                self.errors.append(Diagnostic(Code.LIMIT, message, too_deep[0]))

    def spread(self, own: Callable[[t.Routine], Span | None]) -> dict[t.Routine, Span | None]:
        """Return, for each routine, the span that `own` finds in it or in any routine it calls."""
        found: dict[t.Routine, Span | None] = {}
        for component in self.components:
            for routine in component:
                found[routine] = own(routine) or next(
                    filter(None, (found.get(c) for c, _ in self.edges[routine])), None
                )
            # Each routine of a cycle reaches all the others.
            shared = next(filter(None, map(found.get, component)), None)
            found |= {routine: found[routine] or shared for routine in component}
        return found

    def mark_waits(self) -> None:
        """Set each routine's `reached_wait`. Waits in the hooks of its `raise`s do not count."""
        for component in self.components:
            for routine in component:
                called = (callee.reached_wait for callee, _ in routine.calls)
                routine.reached_wait = routine.wait or next(filter(None, called), None)

    def reached(self, start: t.Routine) -> list[t.Routine]:
        """Return a routine and all that it calls, directly or not."""
        reached, seen = [start], {start}
        for routine in reached:
            new = {callee: None for callee, _ in self.edges.get(routine, []) if callee not in seen}
            reached += new
            seen.update(new)
        return reached


def _too_large(routine: t.Routine) -> Diagnostic:
    message = (
        f"`{routine.title}` would make more than {MAX_CALLS:,} calls, counting those of the "
        "functions that it calls"
    )
    help = "if a result is used several times, compute it once and store it in a local or a var"
    return Diagnostic(Code.LIMIT, message, routine.span, help=help)


def _circular(cycle: list[t.Routine], span: Span) -> Diagnostic:
    notes = [" → ".join(routine.title for routine in [*cycle, cycle[0]])] if len(cycle) > 1 else []
    return Diagnostic(
        Code.CYCLE,
        "a hook cannot raise its own event again",
        span,
        notes=notes,
        help="`send` the event instead, so that it is queued and handled later",
    )
