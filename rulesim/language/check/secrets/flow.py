"""Follows secrets through a model's code, by a taint analysis.

A value is *secret* if it comes from a draw or from a guessed fact, through any locals, calls and
events, or if a secret decided whether its code ran. A fact that the player sees is no secret, so
nothing is followed beyond one.
"""

from collections.abc import Iterable, Set
from dataclasses import dataclass, field

from rulesim.diagnostics import Span
from rulesim.language.check.secrets.reach import facts_searched, reached, reaches_choice
from rulesim.language.check.secrets.turn_order import facts_left_to_order
from rulesim.language.ir import nodes as t
from rulesim.language.ir.model import CheckedModel, Fact, Rule
from rulesim.language.ir.processes import Process, heading_of
from rulesim.language.ir.types import (
    Behavior,
    Entity,
    Event,
    Record,
    Type,
    event_of,
    holds_resources,
    records_of,
)
from rulesim.language.syntax.nodes import Node, children, walk

# Stands for the whole of a value, or for a part of it that is not known before the run.
WHOLE = None


@dataclass
class _Frame:
    """What is secret in one run of a routine, given what was secret when it was called."""

    # Whether `self` is the entity that the analysis began with, and whether its identity is secret.
    is_own: bool
    is_self_secret: bool = False
    locals: set[t.Local] = field(default_factory=set)
    # Each `return`, `break` and `continue` that a secret may lead to.
    exits: set[Node] = field(default_factory=set)
    returns_secret: bool = False
    # The number of the last round in which it was followed.
    round: int = 0


class SecretFlow:
    """Follows secrets through code, and collects in `written` the facts that they reach."""

    def __init__(
        self,
        model: CheckedModel,
        guessed: set[Fact],
        choices_are_secret: bool,
        own: Set[Fact] = frozenset(),
    ) -> None:
        """Start an analysis. The guessed fields in `own` are not secret on the first `self`."""
        self._own = own
        self._model, self._guessed, self._choices_are_secret = model, guessed, choices_are_secret
        self.written: dict[Fact, Span] = {}
        # For each of those facts, the items or coordinates that secrets reach.
        self.parts: dict[Fact, set[object]] = {}
        self.written_on_self: set[Fact] = set()
        self.written_elsewhere: set[Fact] = set()
        # The fields of events that are secret, and with no name, the events that a secret causes.
        self._in_events: set[Fact] = set()
        self._frames: dict[tuple[object, ...], _Frame] = {}
        self._frame, self._round = _Frame(False), 0
        # The events that the current step has sent with a secret, and whether it has a `choose`.
        self._queued: dict[Event, Span] = {}
        self._chooses = False
        self._handled = {hook.event for hook in model.hooks} | {
            e for e in model.events if e.awaited
        }
        # The process that is being followed, if any.
        self._process: Process | None = None

    def _size(self) -> int:
        """Return a count that grows whenever anything new is found to be secret."""
        frames = self._frames.values()
        in_frames = sum(1 + len(f.locals) + len(f.exits) + f.returns_secret for f in frames)
        return len(self.written) + len(self._in_events) + in_frames

    def follow(self, routine: t.Routine, is_secret: bool) -> None:
        """Follow one routine, and all that it calls or raises, until nothing new is found."""
        size = -1
        while size < (size := self._size()):
            self._round += 1
            self._enter(routine, is_secret, is_own=True)

    def is_secret(self, node: Node) -> bool:
        """Return whether a value is secret even to a player that sees the locals."""
        size, found, self._frame = -1, False, _Frame(is_own=True)
        while size < (size := self._size()):
            self._round += 1
            found = self._visit(node, False)
        return found

    def follow_model(self) -> None:
        """Follow all the code that can change a run."""
        model, size = self._model, -1
        choosing = {h.event for h in model.hooks if reaches_choice(model, children(h), True)}
        for routine, process in model.processes.items():
            if reaches_choice(model, routine.body, True):
                choosing.update(filter(process.is_run_by, model.events))
        for rule in model.rules:
            for fact, span in facts_left_to_order(model, rule):
                self._write([fact], span)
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
        process = self._process = self._model.processes.get(routine)
        cause = Fact.of(process) if process else Fact(getattr(routine, "event", None), "")
        is_secret = cause in self._in_events or cause in self._guessed
        if isinstance(routine, Rule):
            is_secret |= self._are_guessed(routine.subject, routine.behavior)
        self.follow(routine, is_secret)
        nodes = reached(self._model, children(routine))
        sent = {node.creation.record for node, _ in nodes if isinstance(node, t.Send)}
        for event, span in self._queued.items():
            if event in self._handled and (self._chooses or choosing & sent - {event}):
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
        return frame.returns_secret

    def _write(
        self, facts: Iterable[Fact], span: Span, is_own: bool = False, part: object = WHOLE
    ) -> None:
        for fact in facts:
            self.parts.setdefault(fact, set()).add(part)
            self.written.setdefault(fact, span)
            (self.written_on_self if is_own else self.written_elsewhere).add(fact)

    def _are_guessed(self, *listed: Type | None) -> bool:
        """Return whether the player guesses which entities or behaviors of these types exist."""
        return any(Fact(r, "") in self._guessed for each in listed for r in records_of(each))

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
                frame.returns_secret |= self._any(children(statement), control)
                frame.returns_secret |= control and isinstance(statement, t.Return)
                frame.exits |= {statement} if control else set()
            case t.Assign() | t.Give():
                is_secret = self._any(children(statement)[1:], control)
                if isinstance(statement, t.Give) and (fold := statement.target.field.fold):
                    is_secret |= self._visit(fold.value, control)
                is_capacity = holds_resources(statement.target.type)
                self._assign(statement.target, is_secret, control, statement.span, is_capacity)
            case t.Send():
                self._send(statement, control)
            case t.Wait():
                self._wait(statement, self._visit(statement.duration, control) or control)
            case t.Using():
                self._using(statement, control)
            case t.Attach():
                control |= self._visit(statement.target, control)
                self._visit(statement.creation, control)
            case _:
                self._remove(statement, self._any(children(statement), control) or control)

    def _wait(self, code: Node, is_secret: bool, is_woken_by_secret: bool = False) -> None:
        """Note a place where a process may stop. Its state is secret if what it keeps there is."""
        if not (process := self._process):
            return
        suspensions = (each.suspensions.get(code) for each in process.resumables.values())
        for each in (each for found in suspensions if found for each in found.kept):
            in_event = each.field and Fact(event_of(each.local.type), each.field.name)
            is_secret |= each.local in self._frame.locals or in_event in self._in_events
        if is_secret or is_woken_by_secret:
            self._write([Fact.of(process)], heading_of(code))
        if is_woken_by_secret:
            self._in_events.add(Fact.of(process))

    def _using(self, using: t.Using, control: bool) -> None:
        """Follow a `using`, which changes its resource, and whose outcome that resource decides."""
        is_contested = self._visit(using.resource, control)
        is_secret = self._any([*using.order, using.within], control) or is_contested or control
        self._wait(using, is_secret, is_contested)
        if isinstance(t.root_of(using.resource), t.GlobalRead | t.FieldRead):
            self._assign(using.resource, is_secret, control, using.resource.span)
        elif is_secret:
            self._write(self._model.resources, using.resource.span)
        self._block(using.body, control)
        self._block(using.otherwise, control)

    def _remove(self, statement: t.Statement, is_secret: bool) -> None:
        """Note what a `destroy`, a `detach` or a `cancel` takes away, if a secret decides that."""
        match statement:
            case t.Detach(every=Behavior() as gone) | t.Cancel(event=gone) if is_secret:
                self._write([Fact(gone, "")], statement.span)
            case t.Destroy(target=target) | t.Detach(target=target) if is_secret:
                self._write((Fact(each, "") for each in records_of(target.type)), statement.span)

    def _assign(
        self, target: t.Expr, is_secret: bool, control: bool, span: Span, is_capacity: bool = False
    ) -> None:
        """Note a change to a local, a var or a field. A secret may also decide which it is."""
        part: object = WHOLE
        while isinstance(target, t.Index | t.Part):
            part = target.name if isinstance(target, t.Part) else WHOLE
            if isinstance(target, t.Index) and isinstance(target.index, t.Constant):
                part = target.index.value
            is_secret |= isinstance(target, t.Index) and self._visit(target.index, control)
            target = target.owner
        # A resource's capacity is only a part of it, beside its queue and its past use.
        part = ("capacity", part) if is_capacity else part
        is_secret |= isinstance(target, t.FieldRead) and self._visit(target.owner, control)
        match target:
            case _ if not (is_secret or control):
                pass
            case t.LocalRead():
                self._frame.locals.add(target.local)
            case t.GlobalRead():
                self._write([Fact(None, target.variable.name)], span, part=part)
            case t.FieldRead(owner=t.Expr(type=Event() as event)):
                self._in_events.add(Fact(event, target.field.name))
            case t.FieldRead(owner=owner):
                facts = (Fact(each, target.field.name) for each in records_of(owner.type))
                self._write(facts, span, isinstance(owner, t.Self) and self._frame.is_own, part)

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
                owners = [owner.type] if isinstance(owner.type, Event) else records_of(owner.type)
                facts = {Fact(each, node.field.name) for each in owners}
                if isinstance(owner, t.Self) and frame.is_own:
                    facts -= self._own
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
            case t.WaitFor():
                cause = Fact(node.event, "")
                is_hidden = cause in self._in_events or cause in self._guessed
                is_hidden |= self._any([node.where], control)
                self._wait(node, self._any([node.within], control) or control, is_hidden)
                return False
            case t.Raise():
                return self._raise(node, control)
            case t.Spawn(inherit=t.Expr() as parent):
                self._any([node.creation, *node.behaviors], control)
                if self._visit(parent, control) or control:
                    inherited = (b for b in self._model.behaviors if b not in node.excepted)
                    self._write((Fact(each, "") for each in inherited), parent.span)
                return False
            case t.Creation():
                for name, value in zip(node.names, node.values, strict=True):
                    if self._visit(value, control) or control:
                        self._write([Fact(node.record, name)], value.span)
                self._create(node.record, node.span, node.names, control)
                return False
        draws = getattr(getattr(node, "builtin", node), "draws", isinstance(node, t.Vacant))
        return self._any(children(node), control) or draws or self._reads_guessed(node)

    def _reads_guessed(self, node: Node) -> bool:
        """Return whether a search, a path or `exists` implicitly reads a guessed fact."""
        if isinstance(node, t.Exists):
            return self._are_guessed(node.value.type)
        is_listing = isinstance(node, t.Source) and self._are_guessed(node.item)
        return is_listing or not self._guessed.isdisjoint(facts_searched(self._model, node))

    def _call(self, call: t.Call, control: bool) -> bool:
        pairs = zip(call.function.parameters, call.arguments, strict=True)
        secrets = frozenset(local for local, value in pairs if self._visit(value, control))
        is_own = isinstance(call.receiver, t.Self) and self._frame.is_own
        is_self_secret = self._any([call.receiver], control)
        if call.function.reached_wait:
            self._wait(call, is_self_secret)
        return self._enter(call.function, control, is_own, is_self_secret, secrets)

    def _raise(self, expr: t.Raise, control: bool) -> bool:
        event = expr.type
        assert isinstance(event, Event)
        is_self_secret = self._any([expr.target], control)
        if isinstance(expr.event, t.Creation):
            secrets = self._fields_given(expr.event, control)
            self._in_events.update(Fact(event, name) for name in secrets)
        is_own = isinstance(expr.target, t.Self) and self._frame.is_own
        if event.awaited and (control or is_self_secret):
            self._in_events.add(Fact(event, ""))
        for hook in self._model.hooks:
            if hook.event is event:
                is_secret = control or is_self_secret or self._are_guessed(hook.behavior)
                self._enter(hook, is_secret, is_own, is_self_secret)
        return False
