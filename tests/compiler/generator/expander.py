"""Fills the holes of a template from the lists, with what is in scope where it stands."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace

from generator import lists, process_lists
from generator.cast import EntityType
from rulesim.language.ir.builtins import BUILTINS
from rulesim.language.ir.types import POSITION

HOLE = re.compile(r"\{(\w+?)(2?)\}")
CHOICE = re.compile("«([^«»]*)»")
# Loops inside this many others would make a program slow.
MOST_LOOPS = 2
BUILT_IN = [each for overloads in BUILTINS.values() for each in overloads]

EXPRESSIONS = lists.EXPRESSIONS | process_lists.EXPRESSIONS
ASSIGNABLE = [name for name, field in lists.FIELDS.items() if field.value]
# The holes that are filled anew wherever they stand in one template.
UNREPEATED = {"block", "statement", "idiom", "decision", "waiting", "request"}


class Unfit(Exception):
    """The template cannot be written here."""


@dataclass(frozen=True)
class Scope:
    subject: EntityType | None = None
    in_behavior: bool = False
    # Each is a name and what it holds: an `EntityType`, the name of a field, `counter`, `behavior`,
    # `event`, or `job` for an event that is also a `Job`. The innermost come last.
    locals: tuple = ()
    # The locals that can be assigned to.
    variables: frozenset = frozenset()
    # The type of entity that a template's `KIND` stands for.
    wanted: EntityType | None = None
    # The functions and events that would call back to this code.
    banned: frozenset = frozenset()
    # It is the body of a recursive function, whose calls must lower `level` so as to end.
    is_recursive: bool = False
    is_sequential: bool = False
    can_choose: bool = False
    has_elapsed: bool = False
    can_wait: bool = False
    # It is a rule's own code, which no event can lead back to.
    is_rule: bool = False
    can_return: bool = True
    # What follows `return`, in a function with a result.
    result: str = ""
    can_break: bool = False
    loops: int = 0
    # How much deeper expressions and blocks may nest.
    depth: int = 2
    nesting: int = 2

    def binding(self, name, what):
        return replace(self, locals=(*self.locals, (name, what)))


class Expander:
    """A method that takes only a scope is a hole. One that also returns a scope declares a name."""

    def __init__(self, random, cast, has_processes):
        self.random, self.cast, self.has_processes = random, cast, has_processes
        self._names = 0
        self._subsets = {}
        # A fault ends the run, so most programs should have none.
        self._banned = {"risky"} if random.random() < 0.7 else set()
        self._banned |= {"Bond", "Cell"} - cast.types.keys()
        # Who `ask` and `act` are for.
        self.owner = random.choice([None, cast.usual_type(), cast.usual_type()])
        self._fields = ["size", "rank", *random.sample(ASSIGNABLE, 2)]

    def fill(self, template, scope):
        while CHOICE.search(template):
            template = CHOICE.sub(lambda m: self.random.choice(m[1].split("|")), template)
        words = set(re.findall(r"\w+", template))
        if words & scope.banned or words & self._banned:
            raise Unfit
        template = template.replace("KIND", getattr(scope.wanted, "name", ""))
        template, filled = template.replace("PEER", self.cast.peer.name), {}
        for hole in HOLE.finditer(template):
            if hole[1].endswith(("binding", "local", "_loop")):
                filled[hole[0]], scope = getattr(self, hole[1])(scope)

        def filling(hole):
            name = hole[1]
            if name in EXPRESSIONS:
                return self._expression(name, scope)
            if name in UNREPEATED or hole[0] not in filled:
                filled[hole[0]] = self._hole(name, scope)
            line = template[: hole.start()].rpartition("\n")[2]
            return filled[hole[0]].replace("\n", "\n" + " " * (len(line) - len(line.lstrip())))

        # A template that loops with `while` or `for` may be left with `break`.
        if template.startswith(("for", "while")):
            scope = replace(scope, can_break=True)
        # No player may choose in a loop whose items could come from a draw, even through a call.
        if template.startswith("for") and scope.can_wait and scope.can_choose:
            scope = replace(
                scope, can_choose=False, banned=scope.banned | set(process_lists.FUNCTIONS)
            )
        return HOLE.sub(filling, template)

    def _hole(self, name, scope):
        if name in lists.FIELDS:
            return self._holder(name, scope)
        if name.removeprefix("own_") in lists.FIELDS:
            return self._own(name.removeprefix("own_"), scope)
        if name.startswith("builtin_"):
            result = name.removeprefix("builtin_")
            return self.call_of(
                self._choose([b for b in BUILT_IN if str(b.result) == result]), scope
            )
        return getattr(self, name)(scope)

    def first_fit(self, templates, scope):
        for template in self.random.sample(templates, len(templates)):
            with suppress(Unfit):
                return self.fill(template, scope)
        raise Unfit

    def _one_of(self, ways, scope, may_nest, share=0.7):
        """Each program keeps to a few compound ways, so that those meet each other often."""
        key = tuple(ways.compound)
        if key not in self._subsets:
            self._subsets[key] = self.random.sample(key, min(len(key), 2 + len(key) // 6))
        if may_nest and self.random.random() < share:
            with suppress(Unfit):
                return self.first_fit(self._subsets[key], scope)
        return self.first_fit(ways.simple, scope)

    def _expression(self, name, scope):
        inner = replace(scope, depth=scope.depth - 1)
        if name in process_lists.USAGES and self._turns_to_processes(0.1) and scope.depth >= 0:
            return self.first_fit(process_lists.USAGES[name], inner)
        # A name such as `maybe_int` only passes the choice on, and so takes no depth.
        if name.startswith("maybe_"):
            return self._one_of(EXPRESSIONS[name], scope, may_nest=True)
        return self._one_of(EXPRESSIONS[name], inner, may_nest=scope.depth > 0)

    def _for_type(self, table, type, scope):
        found = [table[trait] for trait in self.cast.traits(type) if trait in table]
        ways = lists.Ways(
            [each for some in found for each in some.simple],
            [each for some in found for each in some.compound],
        )
        inner = replace(scope, wanted=type, depth=scope.depth - 1)
        return self._one_of(ways, inner, scope.depth >= 0, share=0.4)

    def _choose(self, options):
        if not options:
            raise Unfit
        return self.random.choice(options)

    def _likely(self, options):
        """The last, which is the innermost, as often as all the others."""
        return options[-1] if options and self.random.random() < 0.5 else self._choose(options)

    def _type(self, accepts):
        usual = self.cast.usual_type()
        return self._choose([t for t in (usual, usual, *self.cast.types.values()) if accepts(t)])

    # Names

    def new(self, scope):
        self._names += 1
        return f"v{self._names}"

    def it(self, scope):
        return scope.locals[-1][0]

    def _locals(self, what, scope):
        return [name for name, held in scope.locals if held == what]

    def counter(self, scope):
        return self._choose(self._locals("counter", scope))

    def event(self, scope):
        return self._choose(self._locals("event", scope))

    def behavior(self, scope):
        return self._choose(self._locals("behavior", scope) + ([""] if scope.in_behavior else []))

    def elapsed(self, scope):
        return self._choose(["elapsed"] if scope.has_elapsed else [])

    def _own(self, field, scope):
        if scope.in_behavior and self.random.random() < 0.7:
            return f"own_{field}"
        return field if scope.subject else f"all_{field}"

    def _holder(self, field, scope):
        prefixes = {"behavior": "own_"} | ({"event": "its_"} if field in ASSIGNABLE else {})
        options = [f"all_{field}", self._own(field, scope), self._own(field, scope)]
        options += [f"{name}.{field}" for name, _ in self._entities(scope, derived_only=True)]
        for name, held in scope.locals:
            if held == field and (name in scope.variables or scope.depth < Scope.depth):
                options.append(name)
            elif isinstance(held, EntityType) or held in prefixes:
                options.append(f"{name}.{prefixes.get(held, '')}{field}")
        return self._likely(options) if scope.locals else self._choose(options)

    # Entities

    def _entities(self, scope, derived_only=False):
        named = [("self", scope.subject)] if scope.subject else []
        named += [each for each in scope.locals if isinstance(each[1], EntityType)]
        derived = [
            (f"{name}.{end}", type)
            for name, link in named
            if link.name == "Bond"
            for end, type in zip(("source", "target"), self.cast.ends, strict=True)
        ]
        cell, cast = self.cast.types.get("Cell"), self.cast
        if cell and scope.subject and scope.subject.is_movable and cast.edges != "open":
            derived.append(("cell", cell))
        return derived if derived_only else derived + named

    def _entity(self, scope, accepts):
        return self._likely([name for name, type in self._entities(scope) if accepts(type)])

    def _maybe(self, scope, accepts):
        return self._for_type(lists.OPTIONAL_ENTITIES, self._type(accepts), scope)

    def entity(self, scope):
        return self._entity(scope, lambda type: True)

    def maybe_entity(self, scope):
        return self._maybe(scope, lambda type: True)

    def wanted(self, scope):
        return self._entity(scope, scope.wanted.__eq__)

    def overlapping(self, scope):
        wanted = scope.wanted
        hole = self.random.choice([self._entity, self._maybe])
        return hole(scope, lambda type: type != wanted and type.kinds & wanted.kinds)

    def peer(self, scope):
        return self._entity(scope, self.cast.peer.__eq__)

    def a_peer(self, scope):
        return self._entity(scope, lambda type: type.is_a(self.cast.peer))

    def maybe_a_peer(self, scope):
        return self._maybe(scope, lambda type: type.is_a(self.cast.peer))

    def host(self, scope):
        return self._entity(scope, self.cast.can_hold_behaviors)

    def hearer(self, scope):
        return self._entity(scope, lambda type: type.is_a(self.cast.hearer))

    def maybe_hearer(self, scope):
        return self._maybe(scope, lambda type: type.is_a(self.cast.hearer))

    def mortal(self, scope):
        return self._entity(scope, lambda type: type.is_mortal)

    def maybe_mortal(self, scope):
        return self._maybe(scope, lambda type: type.is_mortal)

    def movable(self, scope):
        return self._entity(scope, lambda type: type.is_movable)

    def placed(self, scope):
        return self._entity(scope, lambda type: type.has_position)

    def maybe_placed(self, scope):
        return self._maybe(scope, lambda type: type.has_position)

    def maybe_grid_cell(self, scope):
        return self._maybe(scope, lambda type: type.name == "Cell")

    def grid_cell(self, scope):
        return self._entity(scope, lambda type: type.name == "Cell")

    def movable_type(self, scope):
        return self._type(lambda type: type.is_movable).name

    def kind(self, scope):
        return self._choose(self.cast.kinds).name

    def peer_kind(self, scope):
        return self._choose([each for each in self.cast.kinds if each.is_a(self.cast.peer)]).name

    # Space

    def place(self, scope):
        if not self.cast.has_space:
            raise Unfit
        options = ["{placed}", "{placed}", "{placed}.pos + (3, -5)", "«(1, 2)|random_pos()»"]
        return self.first_fit(options, scope)

    def _is_from_self(self, scope):
        return scope.subject and scope.subject.has_position and self.random.random() < 0.75

    def at(self, scope):
        return "" if self._is_from_self(scope) else f", at = {self.place(scope)}"

    def and_place(self, scope):
        return "" if self._is_from_self(scope) else f", {self.place(scope)}"

    def open_terrain(self, scope):
        if "Cell" not in self.cast.types:
            raise Unfit
        steps = "" if self.cast.is_hex else "«|, diagonal = true«|, corners = false»»"
        return self.fill(f"«|, through = keen»{steps}", scope)

    def terrain(self, scope):
        return self.open_terrain(scope) + self.fill("«|, cost = rank»", scope)

    def fused_sums(self, scope):
        """Two queries over one search, which may share a loop."""
        if scope.loops >= MOST_LOOPS:
            raise Unfit
        source, name = self._nearby(self._type(lambda t: t.has_position), scope), self.new(scope)
        return f"(sum({name}.size for {name} in {source}) / (1 + count({source})))"

    # Links

    def _from(self, end, scope):
        """Where to follow a link from, so as to start at that end."""
        type = self.cast.ends[end]
        incoming = ", incoming = true" if end and self.cast.is_one_way else ""
        if scope.subject and scope.subject.kinds & type.kinds and self.random.random() < 0.7:
            return incoming
        hole = self.random.choice(
            [self._entity, self._maybe] if scope.depth >= 0 else [self._entity]
        )
        return f", at = {hole(scope, lambda each: each.kinds & type.kinds)}{incoming}"

    def from_end(self, scope):
        return self._from(self.random.randrange(2), scope)

    def to_end(self, scope):
        return self._from(
            self._choose([1 - i for i in (0, 1) if self.cast.ends[i] == scope.wanted]), scope
        )

    def far_end(self, scope):
        name = self.new(scope)
        return self.fill(f"first([other_end({name}) for {name} in links(Bond{{to_end}})])", scope)

    def link_ends(self, scope):
        other = self._entity(scope, self.cast.ends[1].__eq__)
        return f"{other}, Bond{self._from(0, scope)}"

    def route_end(self, scope):
        return self._choose([""] if scope.wanted == self.cast.ends[0] else [])

    def link_goal(self, scope):
        if len(set(self.cast.ends)) != 1:
            raise Unfit
        goal = self._maybe(replace(scope, depth=-1), self.cast.ends[0].__eq__)
        return f"{goal}, over = Bond{self._from(0, scope)}"

    def linking(self, scope):
        """The rest of an `if` that spawns a link."""
        a, b = self.new(scope), self.new(scope)
        source, target = (self._maybe(scope, end.__eq__) for end in self.cast.ends)
        with suppress(Unfit):
            a_or_self = self._entity(scope, lambda type: type.is_a(self.cast.ends[0]))
            return f"\n    if let {b} = {target}: spawn Bond(source = {a_or_self}, target = {b})"
        return (
            f"\n    if let {a} = {source}, {b} = {target}: spawn Bond(source = {a}, target = {b})"
        )

    # Loops and locals

    def _nearby(self, type, scope):
        return self.first_fit(lists.SOURCES["placed"].simple, replace(scope, wanted=type))

    def wanted_source(self, scope):
        if scope.loops >= MOST_LOOPS:
            raise Unfit
        return self._for_type(lists.SOURCES, scope.wanted, scope)

    def source(self, scope):
        return self.wanted_source(replace(scope, wanted=self.cast.usual_type()))

    def _loop(self, source, item, scope, may_filter=True):
        if scope.loops >= MOST_LOOPS:
            raise Unfit
        name = self.new(scope)
        inner = replace(scope.binding(name, item), loops=scope.loops + 1)
        where = self.fill(
            "«| where {bool}»" if may_filter else "", replace(inner, depth=scope.depth - 1)
        )
        return f"{name} in {source}{where}", inner

    def wanted_loop(self, scope):
        return self._loop(self.wanted_source(scope), scope.wanted, scope)

    def unfiltered_loop(self, scope):
        return self._loop(self.wanted_source(scope), scope.wanted, scope, False)

    def peer_loop(self, scope):
        return self.wanted_loop(replace(scope, wanted=self.cast.peer))

    def any_loop(self, scope):
        if self.random.random() < 0.7:
            return self.wanted_loop(replace(scope, wanted=self.cast.usual_type()))
        template, item = self.random.choice(lists.OTHER_SOURCES)
        return self._loop(self.fill(template, replace(scope, depth=scope.depth - 1)), item, scope)

    def entity_loop(self, scope, accepts=lambda type: True):
        """It has no `where`, so that the template can give one. Nor have the next four."""
        type = self._type(accepts)
        return self._loop(self.wanted_source(replace(scope, wanted=type)), type, scope, False)

    def placed_loop(self, scope):
        return self.entity_loop(scope, lambda type: type.has_position)

    def nearby_loop(self, scope):
        type = self._type(lambda type: type.has_position)
        return self._loop(self._nearby(type, scope), type, scope, False)

    def square_loop(self, scope):
        type = self._type(lambda type: type.has_position)
        source = self.fill("around(KIND, {reach}{at})", replace(scope, wanted=type))
        return self._loop(source, type, scope, False)

    def whole_loop(self, scope):
        type = self.cast.usual_type()
        return self._loop(type.name, type, scope, False)

    def binding(self, scope):
        type, name = self.cast.usual_type(), self.new(scope)
        return f"{name} = {self._maybe(scope, type.__eq__)}", scope.binding(name, type)

    def any_local(self, scope):
        return self.local(scope, ASSIGNABLE)

    def local(self, scope, fields=()):
        field, name = self.random.choice(fields or self._fields), self.new(scope)
        text = self.fill(f"{name}: {lists.FIELDS[field].type} = {lists.FIELDS[field].value}", scope)
        return text, replace(scope.binding(name, field), variables=scope.variables | {name})

    # Calls

    def call_of(self, builtin, scope):
        """A call of a built-in function, mostly with arguments that it accepts."""
        if builtin.uses_space and not self.cast.has_space:
            raise Unfit
        is_tame = (builtin.needs or builtin.partial) and self.random.random() < 0.9
        arguments = []
        for rank, type in enumerate(builtin.parameters.values()):
            # Tame ones are in rising order, and the floats lie between 0 and 1.
            tame = {
                "float": f"{(rank + 1) / 4} + tanh({{float}}) / 9",
                "int": f"{rank * 3} + {{int}} mod 3",
            }
            any_value = "{place}" if type is POSITION else f"{{{type}}}"
            arguments.append(
                self.fill(tame.get(str(type), any_value) if is_tame else any_value, scope)
            )
        return f"{builtin.name}({', '.join(arguments)})"

    def receiver(self, scope):
        if self.owner is None:
            return ""
        return f"{self._entity(scope, lambda type: type.is_a(self.owner))}.".removeprefix("self.")

    def arguments(self, scope):
        if scope.is_recursive:
            # A function's body starts with one loop. In another, its calls must end sooner.
            level = f"level = level - {scope.loops}"
            return self.fill(f"{{mate}}, {{notes}}, {level}", replace(scope, depth=0))
        return self.fill("{mate}, {notes}«|, level = {rank}»", replace(scope, depth=0))

    def _given(self, prefix, scope):
        field = self.random.choice(self._fields)
        return self.fill(
            f"«|({prefix}{field} = {lists.FIELDS[field].value})»", replace(scope, depth=1)
        )

    def given(self, scope):
        return self._given("", scope)

    def own_given(self, scope):
        return self._given("own_", scope)

    def event_given(self, scope):
        return self._given("its_", scope)

    def heirloom(self, scope):
        if not all(map(self.cast.can_hold_behaviors, self.cast.kinds)):
            return ""
        options = ["", " with Chill", " inherit {host}", " inherit {host} except Glow"]
        return self.first_fit(options, scope)

    def raised_on(self, scope):
        if scope.is_sequential and self.random.random() < 0.5:
            return f" on {self.hearer(scope)}"
        return self._choose([""] if scope.subject and scope.subject.is_a(self.cast.hearer) else [])

    def sequentially(self, scope):
        return self._choose([""] if scope.is_sequential else [])

    # Processes

    def _turns_to_processes(self, share):
        return self.has_processes and self.random.random() < share

    def shown(self, scope):
        """The innermost local, or a field of it if it cannot be logged whole."""
        name, held = scope.locals[-1]
        return f"{name}.own_rank" if held == "behavior" else name

    def job(self, scope):
        return self._choose(self._locals("job", scope))

    def delay(self, scope):
        """Only a rule sends at once. A hook that did could start a chain without end."""
        return self.fill("«|| after {pause}»" if scope.is_rule else " after «0.5s|1s»", scope)

    def request(self, scope):
        return self.fill("{resource}«|| by {sort_key}»", scope)

    def awaited(self, scope):
        is_hearer = scope.subject and scope.subject.is_a(self.cast.hearer)
        return self._choose(["Bell", "Shift", *(["Poke", "Poke", "Job"] if is_hearer else [])])

    def listening(self, scope):
        name = self.new(scope)
        inner = replace(scope.binding(name, "event"), depth=1)
        where = self.fill(self.random.choice(["", f" as {name} where {{bool}}"]), inner)
        return f"wait for {self.awaited(scope)}{where}"

    def event_binding(self, scope):
        name = self.new(scope)
        return f"{name} = {self.listening(scope)}", scope.binding(name, "event")

    def timed_binding(self, scope):
        text, inner = self.event_binding(scope)
        return f"{text} within {self._expression('patience', scope)}", inner

    def _wait(self, scope):
        """A statement that waits. Unlike other lists, each program draws on all of this one."""
        inner = replace(scope, depth=Scope.depth, nesting=scope.nesting - 1)
        is_compound = scope.nesting > 0 and self.random.random() < 0.75
        ways = process_lists.WAITS
        return self.first_fit(ways.compound if is_compound else ways.simple, inner)

    def waiting(self, scope):
        """A block that waits, perhaps with another statement before or after the wait."""
        lines = [self._wait(scope)]
        if self.random.random() < 0.4:
            plain = replace(scope, nesting=min(scope.nesting, 1))
            lines.insert(self.random.randrange(2), self.statement(plain))
        return "\n".join(lines)

    def stir(self, scope):
        events = [each for each in process_lists.STIRS if each not in scope.banned]
        inner = replace(scope, wanted=self.cast.hearer)
        lines = [self.first_fit(process_lists.STIRS[each], inner) for each in events]
        return "\n".join([*lines, self.first_fit(process_lists.CONTROLS, scope)])

    # Statements

    def assignment(self, scope):
        field = self.random.choice(self._fields)
        return f"{self._holder(field, scope)} = {self.fill(lists.FIELDS[field].value, scope)}"

    def jump(self, scope):
        jumps = [f"return {scope.result}".rstrip()] if scope.can_return else []
        return self._choose(jumps + (["break", "continue"] if scope.can_break else []))

    def statement(self, scope):
        if scope.can_wait and self.random.random() < 0.2:
            return self._wait(scope)
        inner = replace(scope, depth=Scope.depth, nesting=scope.nesting - 1)
        if self._turns_to_processes(0.3):
            return self.first_fit(process_lists.CONTROLS, inner)
        if scope.nesting <= 0:
            inner = replace(inner, banned=scope.banned | {"block", "loop_block", "statement"})
        return self._one_of(lists.STATEMENTS, inner, may_nest=True, share=0.75)

    def idiom(self, scope):
        return self.first_fit(lists.IDIOMS, scope)

    def decision(self, scope):
        """Not in a loop, since a step's searches take the square of their number."""
        return self.first_fit(
            lists.DECISIONS if scope.can_choose and not scope.loops else [], scope
        )

    def block(self, scope):
        return "\n".join(self.statement(scope) for _ in range(self.random.choice([1, 1, 2])))

    def loop_block(self, scope):
        return self.block(replace(scope, loops=scope.loops + 1))
