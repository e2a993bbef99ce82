"""Checks that a player cannot peek: it `sees` or guesses each fact that chance has a part in.

A *fact* is a var, a field, or which entities, behaviors or waiting events of a type there are.
This is a taint analysis. A value is *secret* if it comes from a draw or from a guessed fact,
through any locals, calls and events, or if a secret decided whether its code ran. A fact that the
player sees is no secret, so nothing is followed beyond one.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from rulesim.diagnostics import Code, Diagnostic, InputError, Span, listed
from rulesim.language.check.context import mistake
from rulesim.language.ir import nodes as t
from rulesim.language.ir import types
from rulesim.language.ir.model import CheckedModel, Fact, Player, Rule
from rulesim.language.ir.types import Behavior, Entity, Event, Record, Type
from rulesim.language.syntax.nodes import Node, children, walk

# A message points at where this many facts get their values.
_MOST_PLACES = 4


def all_facts(model: CheckedModel) -> list[Fact]:
    """Return every fact of a model: the vars, and then each type with its fields."""
    records: list[Record] = [*model.kinds, *model.behaviors]
    return [
        *(Fact(None, name) for name in model.vars),
        *(Fact(record, name) for record in records for name in ("", *record.fields)),
        *(Fact(event, "") for event in model.events),
    ]


def check_secrets(model: CheckedModel, player: Player, seen: dict[Fact, bool]) -> list[int]:
    """Note on a player what it guesses, and raise if it neither sees nor guesses some secret.

    `seen` says of each fact whether `sees` names that very field, and not just its type or `all`.
    Return the ranks of the statements of `guess` that must be run for the other entities too.
    """
    fields_seen = {fact for fact in seen if seen[fact]}
    for_others = _note_guessed(model, player, player.guess, fields_seen) if player.guess else []
    # The world is the only chooser unless entities are players too, and it knows its own choices.
    makes_every_choice = [each.subject for each in model.players] == [None]
    flow = _Flow(model, player.guessed, choices_are_secret=not makes_every_choice)
    flow.follow_model()
    named = seen.keys() | player.guessed
    # To see or guess any field of a type is to account for which of that type there are.
    named |= {Fact(each.owner, "") for each in named}
    if missing := [each for each in all_facts(model) if each in flow.written and each not in named]:
        raise InputError(_peeking(model, player, missing, flow.written))
    return for_others


def _peeking(
    model: CheckedModel, player: Player, missing: list[Fact], places: dict[Fact, Span]
) -> Diagnostic:
    """Return the mistake that lists the facts which a player would know by accident."""
    # A field goes by its bare name, unless something else has that name too.
    others = {each.name for each in all_facts(model) if each not in missing}
    names = {f: str(f) if not f.name or f.name in others else f.name for f in missing}
    spelt = list(dict.fromkeys(names.values()))
    return Diagnostic(
        Code.PEEKING,
        "this player would know what chance or another's choice has put in "
        + listed((f"`{name}`" for name in spelt), len(spelt)),
        player.span,
        related=[(places[f], f"`{names[f]}` gets it here") for f in missing[:_MOST_PLACES]],
        notes=["a field that a player sees, it sees on every entity, unless `guess` assigns it"],
        help=f"name what it may know, as in `sees {', '.join(spelt)}`, and deal the rest again "
        "under `guess:`",
    )


def _note_guessed(
    model: CheckedModel, player: Player, guess: t.Function, seen: set[Fact]
) -> list[int]:
    """Work out which facts a guess assigns, and on whom. Return as `check_secrets` does."""

    def writes_of(body: list[t.Statement]) -> _Flow:
        flow = _Flow(model, set(), choices_are_secret=False)
        flow.follow(replace(guess, body=body), is_secret=True)
        return flow

    whole = writes_of(guess.body)
    player.guessed = set(whole.written)
    only_own = player.guessed - whole.written_elsewhere
    player.seen_on_self, player.seen_on_others = whole.written_elsewhere & seen, only_own & seen
    player.seen_on_self -= whole.written_on_self
    if not (unseen := only_own - seen):
        return []
    # A player that does not know its own deck's order does not know the others' either.
    kept: list[int] = []
    lost: set[t.Local] = set()
    for rank, statement in enumerate(guess.body):
        uses = {each.local for each in walk(statement) if isinstance(each, t.LocalRead)}
        if writes_of([statement]).written.keys() <= unseen and not uses & lost:
            kept.append(rank)
        else:
            lost |= {statement.local} if isinstance(statement, t.Let) else set()
            for fact in sorted(unseen.intersection(writes_of([statement]).written), key=str):
                raise mistake(
                    Code.PEEKING,
                    f"this deals `{fact.name}` again only for the player itself, which would "
                    f"know that of every other `{player.subject}`",
                    whole.written[fact],
                    help=f"if it may know those, add `sees {fact.name}`; otherwise assign it in "
                    f"a loop over `{player.subject}`",
                )
    return kept


def _records(type: Type) -> list[Record]:
    """Return the kinds, the behavior or the event that a value of this type can refer to."""
    inner = types.required(type)
    if isinstance(inner, Entity):
        return list(inner.kinds)
    return [inner] if isinstance(inner, Record) else []


@dataclass
class _Frame:
    """What is secret in one run of a routine, given what was secret when it was called."""

    # Whether `self` is the entity that the analysis began with, and whether which it is is secret.
    is_own: bool
    is_self_secret: bool = False
    locals: set[t.Local] = field(default_factory=set)
    # Each `return`, `break` and `continue` that a secret may lead to.
    exits: set[Node] = field(default_factory=set)
    gives_secret: bool = False
    # The number of the last round in which it was followed.
    round: int = 0


class _Flow:
    """Follows secrets through code, and collects in `written` the facts that they reach."""

    def __init__(self, model: CheckedModel, guessed: set[Fact], choices_are_secret: bool) -> None:
        self._model, self._guessed, self._choices_are_secret = model, guessed, choices_are_secret
        self.written: dict[Fact, Span] = {}
        self.written_on_self: set[Fact] = set()
        self.written_elsewhere: set[Fact] = set()
        # The fields of events that are secret, and with no name, the events that a secret causes.
        self._in_events: set[Fact] = set()
        self._frames: dict[tuple[object, ...], _Frame] = {}
        self._frame, self._round = _Frame(False), 0
        # The events that the current step has sent with a secret, and whether it has a `choose`.
        self._queued: dict[Event, Span] = {}
        self._chooses = False
        self._heard = {hook.event for hook in model.hooks}

    def _size(self) -> int:
        """Return a count that grows whenever anything new is found to be secret."""
        frames = self._frames.values()
        in_frames = sum(1 + len(f.locals) + len(f.exits) + f.gives_secret for f in frames)
        return len(self.written) + len(self._in_events) + in_frames

    def follow(self, routine: t.Routine, is_secret: bool) -> None:
        """Follow one routine, and all that it calls or raises, until nothing new is found."""
        size = -1
        while size < (size := self._size()):
            self._round += 1
            self._enter(routine, is_secret, is_own=True)

    def follow_model(self) -> None:
        """Follow all the code that can change a run."""
        model, size = self._model, -1
        choosing = {hook.event for hook in model.hooks if _reaches_choice(hook)}
        while size < (size := self._size()):
            self._round += 1
            for name, variable in model.vars.items():
                if variable.value and self._visit(variable.value, False):
                    self._write([Fact(None, name)], variable.value.span)
            for kind in model.kinds:
                self._create(kind, kind.span, (), False)
            for routine in (*model.setups, *model.rules, *model.hooks):
                self._follow_step(routine, choosing)

    def _follow_step(self, routine: t.Routine, choosing: set[Event]) -> None:
        """Follow a rule, a setup or a hook, and find the secrets in its queue at a decision.

        `choosing` are the events whose hooks may choose.
        """
        self._queued, self._chooses = {}, False
        cause = Fact(getattr(routine, "event", None), "")
        is_secret = cause in self._in_events or cause in self._guessed or _has_lucky_order(routine)
        if isinstance(routine, Rule):
            is_secret |= self._are_guessed(routine.subject, routine.behavior)
        self.follow(routine, is_secret)
        sent = {n.creation.record for n in _reached(routine) if isinstance(n, t.Send)}
        for event, span in self._queued.items():
            if event in self._heard and (self._chooses or choosing & sent - {event}):
                self._write([Fact(event, "")], span)

    def _enter(
        self,
        routine: t.Routine,
        is_secret: bool,
        is_own: bool,
        is_self_secret: bool = False,
        secrets: frozenset[t.Local] = frozenset(),
    ) -> bool:
        """Follow a routine's clauses and body, and return whether its result is secret."""
        key = routine, is_secret, is_own, is_self_secret, secrets
        frame = self._frames.setdefault(key, _Frame(is_own, is_self_secret, set(secrets)))
        if frame.round < self._round:
            outer, self._frame, frame.round = self._frame, frame, self._round
            clauses = [each for each in children(routine) if not isinstance(each, t.Statement)]
            self._block(routine.body, self._any(clauses, is_secret) or is_secret)
            self._frame = outer
        return frame.gives_secret

    def _write(self, facts: Iterable[Fact], span: Span, is_own: bool = False) -> None:
        for fact in facts:
            self.written.setdefault(fact, span)
            (self.written_on_self if is_own else self.written_elsewhere).add(fact)

    def _are_guessed(self, *listed: Type | None) -> bool:
        """Return whether it is guessed which entities or behaviors of these types there are."""
        return any(Fact(r, "") in self._guessed for each in listed if each for r in _records(each))

    def _any(self, nodes: Iterable[Node | None], control: bool) -> bool:
        """Visit all these nodes, and return whether any is secret."""
        found = [self._visit(node, control) for node in nodes if node]
        return any(found)

    def _block(self, body: list[t.Statement], control: bool) -> None:
        """Visit statements. `control` is whether a secret decided that they run."""
        for statement in body:
            self._statement(statement, control)
            control = control or self._may_skip_rest(statement)

    def _may_skip_rest(self, node: Node) -> bool:
        """Return whether a secret may make a statement leave the block that it stands in."""
        exits = self._frame.exits
        if isinstance(node, t.While | t.For):
            return any(isinstance(each, t.Return) and each in exits for each in walk(node))
        return bool(exits) and (node in exits or any(map(self._may_skip_rest, children(node))))

    def _bind(self, local: t.Local | None, is_secret: bool) -> bool:
        if local and is_secret:
            self._frame.locals.add(local)
        return is_secret

    def _test(self, branch: t.Branch, control: bool) -> bool:
        """Visit the head of a branch, and return whether a secret decides if it is taken."""
        is_secret = False
        for each in (*branch.earlier, branch):
            is_secret |= self._bind(each.variable, self._visit(each.condition, control | is_secret))
        return self._any([branch.where], control | is_secret) or is_secret

    def _statement(self, statement: t.Statement, control: bool) -> None:
        frame = self._frame
        match statement:
            case t.Let():
                self._bind(statement.local, self._visit(statement.value, control))
            case t.If():
                for branch in statement.branches:
                    control |= self._test(branch, control)
                    self._block(branch.body, control)
                self._block(statement.otherwise, control)
            case t.While() | t.For():
                control |= any(each in frame.exits for each in walk(statement))
                if isinstance(statement, t.While):
                    body = statement.branch.body
                    control |= self._test(statement.branch, control)
                    self._test(statement.branch, control)
                else:
                    body = statement.body
                    control |= self._any([statement.loop, *statement.order], control)
                self._block(body, control)
            case t.Return() | t.Jump(word="break" | "continue"):
                frame.gives_secret |= self._any(children(statement), control)
                frame.gives_secret |= control and isinstance(statement, t.Return)
                frame.exits |= {statement} if control else set()
            case t.Assign() | t.Give():
                is_secret = self._any(children(statement)[1:], control)
                if isinstance(statement, t.Give) and (fold := statement.target.field.fold):
                    is_secret |= self._visit(fold.value, control)
                self._assign(statement.target, is_secret, control, statement.span)
            case t.Send():
                self._send(statement, control)
            case t.Attach():
                control |= self._visit(statement.target, control)
                self._visit(statement.creation, control)
            case _:
                self._remove(statement, self._any(children(statement), control) or control)

    def _remove(self, statement: t.Statement, is_secret: bool) -> None:
        """Note what a `destroy`, a `detach` or a `cancel` takes away, if a secret decides that."""
        match statement:
            case t.Detach(every=Behavior() as gone) | t.Cancel(event=gone) if is_secret:
                self._write([Fact(gone, "")], statement.span)
            case t.Destroy(target=target) | t.Detach(target=target) if is_secret:
                self._write((Fact(each, "") for each in _records(target.type)), statement.span)

    def _assign(self, target: t.Expr, is_secret: bool, control: bool, span: Span) -> None:
        """Note a change to a local, a var or a field. A secret may also decide which it is."""
        while isinstance(target, t.Index | t.Part):
            is_secret |= isinstance(target, t.Index) and self._visit(target.index, control)
            target = target.owner
        is_secret |= isinstance(target, t.FieldRead) and self._visit(target.owner, control)
        match target:
            case _ if not (is_secret or control):
                pass
            case t.LocalRead():
                self._frame.locals.add(target.local)
            case t.GlobalRead():
                self._write([Fact(None, target.variable.name)], span)
            case t.FieldRead(owner=t.Expr(type=Event() as event)):
                self._in_events.add(Fact(event, target.field.name))
            case t.FieldRead(owner=owner):
                facts = (Fact(each, target.field.name) for each in _records(owner.type))
                self._write(facts, span, isinstance(owner, t.Self) and self._frame.is_own)

    def _send(self, send: t.Send, control: bool) -> None:
        event = send.creation.record
        assert isinstance(event, Event)
        control |= self._any([send.target, send.delay], control)
        secrets = self._fields_given(send.creation, control)
        if send.delay and (control or secrets):
            self._write([Fact(event, "")], send.span)
        elif control or secrets:
            self._queued.setdefault(event, send.span)
            self._in_events.update(Fact(event, name) for name in secrets)
            self._in_events.update([Fact(event, "")] if control else [])

    def _fields_given(self, creation: t.Creation, control: bool) -> list[str]:
        """Return the fields of a new record that get secrets, from their values or defaults."""
        given = dict(zip(creation.names, creation.values, strict=True))
        fields = creation.record.fields.values()
        return [f.name for f in fields if self._any([given.get(f.name, f.default)], control)]

    def _create(self, record: Record, span: Span, given: Iterable[str], control: bool) -> None:
        """Note the secrets in a new entity or behavior, whose fields `given` are set already."""
        defaults = {n: f.default for n, f in record.fields.items() if f.default and n not in given}
        for name, default in defaults.items():
            if self._visit(default, False):
                self._write([Fact(record, name)], default.span)
        if control:
            self._write([Fact(record, "")], span)
        self._any(record.behaviors if isinstance(record, Entity) else (), control)

    def _visit(self, node: Node, control: bool) -> bool:
        """Visit an expression or a part of one, and return whether its value is secret."""
        frame = self._frame
        match node:
            case t.LocalRead():
                return node.local in frame.locals
            case t.Self():
                return frame.is_self_secret
            case t.GlobalRead():
                return Fact(None, node.variable.name) in self._guessed
            case t.FieldRead(owner=owner):
                facts = {Fact(each, node.field.name) for each in _records(owner.type)}
                is_secret = bool(facts & self._guessed or facts & self._in_events)
                return self._visit(owner, control) or is_secret
            case t.Loop():
                is_secret = self._bind(node.variable, self._visit(node.source, control))
                return self._any([node.where], control) or is_secret
            case t.Source():
                return self._any(children(node), control) or self._reads_guessed(node)
            case (
                t.Unwrap(value=first)
                | t.Conditional(condition=first)
                | t.Binary(op="and" | "or", left=first)
            ):
                is_secret = self._bind(getattr(node, "local", None), self._visit(first, control))
                return self._any(children(node)[1:], control | is_secret) or is_secret
            case t.Pop():
                self._assign(node.target, self._any([node.index], control), control, node.span)
                return self._any(children(node), control)
            case t.Choose():
                self._chooses = True
                parts = [*children(node.query), node.may_decline]
                return self._any(parts, control) or self._choices_are_secret
            case t.Call():
                return self._call(node, control)
            case t.Raise():
                return self._raise(node, control)
            case t.Creation():
                for name, value in zip(node.names, node.values, strict=True):
                    if self._visit(value, control) or control:
                        self._write([Fact(node.record, name)], value.span)
                self._create(node.record, node.span, node.names, control)
                return False
        draws = getattr(getattr(node, "builtin", node), "draws", isinstance(node, t.Vacant))
        return self._any(children(node), control) or draws or self._reads_guessed(node)

    def _reads_guessed(self, node: Node) -> bool:
        """Return whether a search, a path or `exists` reads something guessed, unnamed."""
        fields: list[Fact] = []
        match node:
            case t.Nearby():
                fields = [Fact(each, "pos") for each in _records(node.item)]
            case t.Route(terrain=terrain):
                read = filter(None, [terrain.through, terrain.cost])
                fields = [Fact(self._model.cell, each.name) for each in read]
            case t.Linked(link=link) | t.LinkRoute(link=link):
                fields = [Fact(link, name) for name in ("", *link.fields)]
            case t.Exists():
                return self._are_guessed(node.value.type)
        is_listing = isinstance(node, t.Source) and self._are_guessed(node.item)
        return is_listing or not self._guessed.isdisjoint(fields)

    def _call(self, call: t.Call, control: bool) -> bool:
        pairs = zip(call.function.parameters, call.arguments, strict=True)
        secrets = frozenset(local for local, value in pairs if self._visit(value, control))
        is_own = isinstance(call.receiver, t.Self) and self._frame.is_own
        is_self_secret = self._any([call.receiver], control)
        return self._enter(call.function, control, is_own, is_self_secret, secrets)

    def _raise(self, expr: t.Raise, control: bool) -> bool:
        event = expr.type
        assert isinstance(event, Event)
        is_self_secret = self._any([expr.target], control)
        if isinstance(expr.event, t.Creation):
            secrets = self._fields_given(expr.event, control)
            self._in_events.update(Fact(event, name) for name in secrets)
        is_own = isinstance(expr.target, t.Self) and self._frame.is_own
        for hook in self._model.hooks:
            if hook.event is event:
                is_secret = control or is_self_secret or self._are_guessed(hook.behavior)
                self._enter(hook, is_secret, is_own, is_self_secret)
        return False


def _reached(routine: t.Routine) -> list[Node]:
    """Return the nodes of a routine, and of the functions that it calls at any depth."""
    routines = [routine]
    for each in routines:
        routines += [callee for callee in dict(each.calls) if callee not in routines]
    return [node for each in routines for part in children(each) for node in walk(part)]


def _reaches_choice(routine: t.Routine) -> bool:
    return any(isinstance(node, t.Choose) for node in _reached(routine))


def _has_lucky_order(routine: t.Routine) -> bool:
    """Return whether a rule's turns come in a random order, and change more than their entity."""
    if not (isinstance(routine, Rule) and routine.subject and routine.sequential) or routine.order:
        return False
    roots = (t.root_of(n.target) for n in _reached(routine) if isinstance(n, t.Assign | t.Pop))
    return any(
        isinstance(root, t.GlobalRead)
        or (isinstance(root, t.FieldRead) and not isinstance(root.owner, t.Self))
        for root in roots
    )
