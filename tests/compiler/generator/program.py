"""Writes one program: a rule with the subject and form that its seed names, and what that needs."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

from generator import lists, process_lists
from generator.cast import Cast
from generator.expander import BUILT_IN, Expander, Scope, Unfit

# Seeds go round these, and round the built-ins. A rule of the world has no entities to sort.
CASES = [
    (subject, form)
    for form in lists.FORMS
    for subject in lists.SUBJECTS
    if not (subject == "world" and form.startswith("by"))
]
GEAR, TIERS = (Path(__file__).with_name(name).as_posix() for name in ("gear.csv", "tiers.csv"))
# Each is declared only where the program mentions its name.
DECLARATIONS = {
    "reach": "param reach = 1",
    "rate": "param rate = 0.4 in 0..1",
    "levels": "param levels: float[Hue] = [red = 0.5, blue = 2]",
    "TWICE": "const TWICE = 2 * rate",
    "STEPS": "const STEPS = [1, 2, floor(rate * 9)]",
    "Hue": "enum Hue: red, green, blue",
    "Slot": f"enum Slot: {', '.join(f's{rank}' for rank in range(17))}",
    "Gear": f"""table Gear from "{GEAR}":
    weight: float
    slots: int
    next: Gear?
    marks: list[int]
    glint: float[Hue]
    hit: dice""",
    "Tier": f"""table Tier from "{TIERS}" by hue, least:
    hue: Hue
    least: float
    pay: int""",
}
# No player may choose in a rule whose order could come from a draw.
MAYBE_SECRET_ORDER = r"sequential by ((?! where| every).)*\w(?=\()"
FOLDED_FIELDS = {
    "force": "float = 1 fold old + new",
    "shade": "float[Hue] = 1 fold old * new * uniform(0.9, 1)",
}


@dataclass
class Program:
    subject: str
    form: str
    rules: str
    # The text of a scenario, less the name of the rules file.
    scenario: str

    def __str__(self):
        return f"# {self.subject}: {self.form}\n{self.rules}\n{self.scenario}"


def has_processes(seed):
    """Returns whether a seed's program has processes, which make it about three times as large.

    Three in ten do. In the first round of cases, which every test run takes, it is one in ten.
    """
    return seed % 10 in ({4} if seed < len(CASES) else {1, 4, 8})


def generate(seed):
    subject, form = CASES[seed % len(CASES)]
    writer = _Writer(Random(seed), subject, has_processes(seed))
    rules = writer.rules(subject, lists.FORMS[form], BUILT_IN[seed % len(BUILT_IN)])
    return Program(subject, form, rules, writer.scenario())


def indented(head, lines):
    """A declaration or a block. With no lines, it has no colon."""
    body = "\n".join(lines).replace("\n", "\n    ")
    return f"{head}:\n    {body}" if lines else head


class _Writer:
    def __init__(self, random, subject, with_processes):
        self.random, self.cast = random, Cast(random, subject)
        self.expander = Expander(random, self.cast, with_processes)
        self.parts, self.declared = [], set()
        # The rules and hooks inside each behavior.
        self.members = {"Glow": [], "Chill": []}
        # All the rules wait for a time, so that there are idle ticks.
        self.is_sleepy = self.chance(0.4)

    def chance(self, share):
        return self.random.random() < share

    def mentions(self, name):
        text = "\n".join([*self.parts, *self.members["Glow"], *self.members["Chill"]])
        return bool(re.search(rf"\b{name}\b", text))

    def write(self, template, scope):
        """Tries until the choices within the template fit."""
        for _ in range(50):
            with suppress(Unfit):
                return self.expander.fill(template, scope)
        return ""

    def rules(self, subject, form, builtin):
        self.rule("lead", subject, form.clauses)
        with_processes = self.expander.has_processes
        for rank in range(self.random.choice([0, 0, 1] if with_processes else [0, 0, 1, 1, 2])):
            self.other_rule(f"other{rank}", subject)
        if self.chance(0.4):
            self.parts.append(self.write(self.random.choice(lists.EXTRAS), Scope()))
        if form.is_forced:
            self.test()
        in_setup = Scope(is_sequential=True, can_choose=True)
        opening = [self.write("{statement}", in_setup)] if self.chance(0.2) else []
        with suppress(Unfit):
            opening.append(f"log {self.expander.call_of(builtin, Scope(depth=0))}")
        self.parts += [indented("setup", opening)] if opening else []
        if with_processes:
            self.processes()
        # Each of these may mention only those after it.
        for name, declare in [
            ("act", self.act),
            ("tried", self.tried),
            ("Poke", self.poke),
            ("Bell", self.bell),
            ("choose", self.players),
            ("ask", self.ask),
        ]:
            if self.mentions(name):
                declare()
        self.parts.insert(0, self.setup())
        self.parts.append(self.metric())
        self.types()
        for name, text in reversed(DECLARATIONS.items()):
            self.parts += [text] if self.mentions(name) else []
        return "\n".join([*filter(None, self.parts), ""])

    def rule(self, name, subject, clauses):
        is_inside = subject == "behavior"
        type = self.cast.host if is_inside else self.cast.subject_of(subject)
        if is_inside and self.chance(0.3):
            # A behavior's rule may serve only one of the kinds that can carry it.
            type = self.cast.types[self.random.choice(sorted(type.kinds))]
        scope = Scope(type, is_inside, is_sequential="sequential" in clauses or not type)
        clauses = self.write(clauses, scope)
        can_choose = scope.is_sequential and not re.search(MAYBE_SECRET_ORDER, clauses)
        scope = replace(scope, has_elapsed="every" in clauses, can_choose=can_choose, is_rule=True)
        body = [self.write("{own_turns} += 1", scope)] if self.chance(0.6) else []
        if "rest.done" in clauses and self.chance(0.8):
            body.append(self.write(self.random.choice(lists.REARMING), scope))
        body.append(
            self.write("«{block}|{block}|{idiom}|{idiom}\n{statement}|{statement}\n{idiom}»", scope)
        )
        if scope.can_choose and self.chance(0.15):
            body.insert(self.random.randrange(len(body) + 1), self.write("{decision}", scope))
        if self.is_sleepy and not re.search("every|where", clauses):
            body = [
                indented(
                    self.write(
                        "«if {wait}|if {wait}|if let {new} = {mate}, {new2} = {new}.mate»", scope
                    ),
                    body,
                )
            ]
        owner = f" for {type.name}" if type and not (is_inside and type == self.cast.host) else ""
        priority = self.write("«|| priority -1| priority 1»", scope)
        text = indented(f"rule {name}{owner}{priority} {clauses}".rstrip(), body)
        (self.members["Glow"] if is_inside else self.parts).append(text)

    def other_rule(self, name, lead):
        subjects = [lead, lead, "behavior", "world"]
        subjects += [each for each in lists.SUBJECTS if self.cast.subject_of(each)]
        subject = self.random.choice(subjects)
        forms = [form for each, form in CASES if each == subject]
        # Most forms wait for a time, and many passes serve only rules that do not.
        if not self.is_sleepy and self.chance(0.7):
            forms = [form for form in forms if form.endswith(("always", ", where"))]
        self.rule(name, subject, lists.FORMS[self.random.choice(forms)].clauses)

    def test(self):
        scope = Scope(is_sequential=True, can_return=False)
        steps = [*self.random.choices(lists.TEST_STATEMENTS, k=4), "run rule lead", "run 3 ticks"]
        steps = ["run setup", *self.random.sample(steps, len(steps)), "run rule lead"]
        if self.mentions("choose"):
            steps.append("let chosen = choose([1, 2]) else 0")
        if self.chance(0.3):
            # A local that lives on while ticks run.
            binding, scope = self.expander.binding(replace(scope, depth=-1))
            inner = [self.write(step, scope) for step in steps[1:]]
            self.parts.append(
                indented('test "it"', [steps[0], indented(f"if let {binding}", inner)])
            )
        else:
            self.parts.append(indented('test "it"', [self.write(step, scope) for step in steps]))

    def function(self, name, banned):
        """Its head, and the scope of its body."""
        owner, peer = self.expander.owner, self.cast.peer.name
        given = (("guest", "mate"), ("items", "notes"), ("level", "counter"))
        scope = Scope(owner, locals=given, variables={"guest", "items"}, banned=banned, loops=1)
        result = {"ask": " -> int", "tried": " -> bool"}.get(name, "")
        head = f"fn {name}(guest: {peer}?, items: list[int], level: int = 2){result}"
        return head + (f" for {owner.name}" if owner else ""), scope

    def recursion(self, name, head, scope, ending):
        """Perhaps declares the function as one that calls itself, directly or through another."""
        inner = replace(scope, banned=frozenset(), is_recursive=True, nesting=0, depth=1)
        if self.chance(0.4):
            return False
        names = [name, f"{name}_again"] if self.chance(0.4) else [name]
        for own, callee in zip(names, reversed(names), strict=True):
            rest = self.write(self.random.choice(lists.RECURSIONS[name]), inner)
            last = indented("if level <= 0", [self.write(ending, replace(scope, nesting=0))])
            body = [last, rest.replace(f"{name}(", f"{callee}(") or self.write(ending, scope)]
            self.parts.append(indented(head.replace(name, own, 1), body))
        return True

    def act(self):
        head, scope = self.function("act", frozenset({"act"}))
        if self.recursion("act", head, scope, "{statement}\nreturn"):
            return
        self.parts.append(indented(head, [self.write("{block}", replace(scope, nesting=1))]))

    def tried(self):
        """A function that changes things, for a condition."""
        head, scope = self.function("tried", frozenset({"act", "tried"}))
        body = [self.write("{statement}", replace(scope, nesting=0, can_return=False))]
        self.parts.append(indented(head, [*body, "return chance(60%)"]))

    def players(self):
        """Whoever may come to a `choose` is a player."""
        for type in [None, *map(self.cast.types.get, self.kind_names())]:
            scope = Scope(type, depth=1)
            lines = [self.write(each, scope) for each in lists.PLAYER_LINES]
            if type and type.name == "Cell":
                lines[1] = "playouts 3 if x == 0 and y == 1 else 0"
            head = f"player for {type.name}" if type else "player"
            self.parts.append(indented(head, list(filter(None, lines))))

    def ask(self):
        head, scope = self.function("ask", frozenset({"ask"}))
        if self.recursion("ask", head, scope, '«||log "asked", guest\n»return {int}'):
            return
        logs = ['log "asked", guest'] if self.chance(0.3) else []
        self.parts.append(indented(head, [*logs, self.write("return {int}", scope)]))

    def hook(self, event, scope, more=()):
        scope = replace(scope.binding("heard", "event"), nesting=1, loops=1)
        clauses = self.write("«|| priority 1»«|| where {bool}»", scope)
        body = [self.write(each, scope) for each in ("{block}", *more)]
        return indented(f"on {event} as heard{clauses}", body)

    def poke(self):
        cast = self.cast
        scope = Scope(cast.hearer, banned=frozenset({"act", "tried", "Poke"}))
        echo = "\n    if chance(40%): send Poke to self after exponential(1s)"
        gift = ["give tanh({size}) to heard.«force|shade»"] if self.chance(0.5) else []
        self.parts.append(self.hook("Poke", scope, gift) + (echo if self.chance(0.3) else ""))
        self.pool("Poke", scope)
        if cast.host.kinds & cast.hearer.kinds and self.chance(0.5):
            inside = replace(scope, subject=cast.host, in_behavior=True)
            self.members[self.random.choice(["Glow", "Chill"])].append(
                self.hook("Poke", inside, gift)
            )

    def bell(self):
        scope = Scope(banned=frozenset({"act", "tried", "Poke", "Bell"}))
        scope = replace(scope, can_choose=not self.mentions(f"raise Bell|{MAYBE_SECRET_ORDER}"))
        self.parts.append(self.hook("Bell", scope))
        self.pool("Bell", scope)

    def processes(self):
        """Writes hooks and setups that wait, the functions that they call, and what drives them."""
        cast, choice = self.cast, self.random.choice
        can_choose = self.chance(0.25) and not self.mentions(MAYBE_SECRET_ORDER)
        world = Scope(is_sequential=True, can_wait=True, can_choose=can_choose)
        hearer = replace(world, subject=cast.hearer)
        has_behavior = cast.host.kinds & cast.hearer.kinds and self.chance(0.5)
        if has_behavior:
            inside = replace(hearer, subject=cast.host, in_behavior=True)
            self.members[choice(["Glow", "Glow", "Chill"])].append(self.process("Job", inside))
        if not has_behavior or self.chance(0.3):
            self.parts.append(self.process("Job", hearer))
        if self.chance(0.3):
            self.parts.append(self.process("Shift", world))
        if self.chance(0.3):
            self.parts.append(indented("setup", [self.process_body(world)]))
        for name in filter(self.mentions, process_lists.FUNCTIONS):
            self.waiting_function(name, world)
        if self.chance(0.5):
            self.parts.append(self.write(choice(process_lists.METRICS), Scope()))
        unheard = frozenset(each for each in process_lists.STIRS if not self.mentions(each))
        scope = Scope(is_sequential=True, banned=unheard)
        self.parts.append(self.write(choice(process_lists.DRIVERS), scope))

    def process_body(self, scope):
        body = self.expander.first_fit(process_lists.PROCESSES, scope)
        # A player's playouts go on from the middle of the process, which may be holding a unit.
        return self.write("«|using {request}:\n    {decision}\n»", scope) + body

    def process(self, event, scope):
        """Returns a hook that waits."""
        owner = ""
        if scope.subject and len(scope.subject.kinds) > 1 and self.chance(0.3):
            # It may serve only one of the kinds that can hear the event.
            kind = self.random.choice(sorted(scope.subject.kinds & self.cast.hearer.kinds))
            scope, owner = replace(scope, subject=self.cast.types[kind]), f" for {kind}"
        scope = scope.binding("heard", "job") if event == "Job" else scope
        scope = scope.binding("heard", "event")
        clauses = self.write("«|| priority 1»«||| where {bool}»", scope)
        body = [self.process_body(scope)]
        if event == "Job" and scope.subject.is_a(self.cast.hearer):
            body.insert(0, self.write(self.random.choice(process_lists.JOB_OPENINGS), scope))
            body.append(self.write(self.random.choice(process_lists.JOB_ENDINGS), scope))
        return indented(f"on {event}{owner} as heard{clauses}", list(filter(None, body)))

    def waiting_function(self, name, scope):
        """Declares a function that waits. It may call only those after it in `FUNCTIONS`."""
        (signature, ending), names = process_lists.FUNCTIONS[name], list(process_lists.FUNCTIONS)
        owner = None if name == "handle" else self.expander.owner
        given = {
            "handle": (("other", "event"), ("job", "event")),
            "serve": (("guest", "mate"), ("items", "notes"), ("post", "desk")),
        }
        scope = replace(
            scope,
            subject=owner,
            locals=given.get(name, ()),
            variables=frozenset({"guest", "items"}),
            banned=frozenset(names[: names.index(name) + 1]),
            result={"serve": "3", "stall": "chance(50%)"}.get(name, ""),
            nesting=1,
            loops=0 if scope.can_choose else 1,
        )
        head = self.write(f"fn {name}{signature}", Scope()) + (
            f" for {owner.name}" if owner else ""
        )
        body = f"{{waiting}}\n«|{{decision}}\n»{ending}"
        self.parts.append(indented(head, [self.write(body, scope)]))

    def pool(self, event, scope):
        """Perhaps a metric that has a value each time the event is handled."""
        if self.chance(0.5):
            pooling = f"{{pooled}} for heard in {event}«| where {{bool}}»«| by {{group}}»"
            scope = replace(scope.binding("heard", "event"), loops=1)
            self.parts.append(self.write(f"metric of_{event.lower()} = {pooling}", scope))

    def setup(self):
        """Spawns everyone, with the links, behaviors and references that are mentioned."""
        cast, peer = self.cast, self.cast.peer.name
        count = self.random.choice([1, 4, 4, 7, 9])
        lines = [f"for i in range({count}): spawn {kind.name}" for kind in cast.kinds]
        if cast.ends:
            source, target = (end.name for end in cast.ends)
            link = (
                f"if let a = pick({source}), b = pick({target}): spawn Bond(source = a, target = b)"
            )
            lines.append(indented(f"for i in range({count + 3})", [link]))
        for name in self.members:
            if self.members[name] or self.mentions(name):
                attach = f"for h in {cast.host.name} where chance(60%): attach {name} to h"
                lines += [attach] * self.random.choice([1, 1, 2])
                if cast.carrier:
                    lines.append(f"for h in {cast.carrier.name}: attach {name} to h")
        for field, value in {"mate": f"pick({peer})", "peers": f"sample({peer}, 5)"}.items():
            if self.mentions(field):
                lines += [f"for e in {name}: e.{field} = {value}" for name in self.kind_names()]
            if self.mentions(f"all_{field}"):
                lines.append(f"all_{field} = {value}")
        if self.expander.has_processes:
            lines.append(f"for e in sample({cast.hearer.name}, 4): send Job to e")
            lines += ["send Shift"] if self.mentions("Shift") else []
        return indented("setup", lines)

    def kind_names(self):
        return [name for name in self.cast.types if name != "Thing"]

    def metric(self):
        """So that a wrong value shows even if a later tick writes over it."""
        fields = [name for name in ("size", "rank", "turns") if self.mentions(name)]
        terms = [f"sum(e.{name} for e in {kind})" for name in fields for kind in self.kind_names()]
        terms += [f"all_{name}" for name in ("size", "rank") if self.mentions(f"all_{name}")]
        return f"metric total = {' + '.join(terms)}" if terms else ""

    def fields(self, prefix):
        lines = []
        for name, field in lists.FIELDS.items():
            if self.mentions(prefix + name):
                line = self.write(f"{prefix}{name}: {field.type} = {field.default}", Scope())
                lines.append(line.removesuffix(" = "))
        return lines

    def types(self):
        cast, thing, declared = self.cast, self.cast.types.get("Thing"), []
        born_with = " with Glow" if self.members["Glow"] and self.chance(0.4) else ""
        for name, type in cast.types.items():
            is_member = thing and name in thing.kinds
            head = {"Thing": "component Thing", "Cell": "cells"}.get(name, f"kind {name}")
            if name == "Bond":
                source, target = (end.name for end in cast.ends)
                ends = f"from {source} to {target}" if cast.is_one_way else f"between {source}"
                head = f"link Bond {ends}"
            head += (" has Thing" if is_member else "") + (born_with if type == cast.host else "")
            head += f" carries {cast.host.name}" if type == cast.carrier else ""
            lines = [] if is_member else self.fields("")
            if type.is_movable and not (is_member and thing.has_position):
                lines.append("pos: vec = random_pos()")
            declared.append(indented(head, lines))
        for name, manner in {"Glow": "«||single|renewed»", "Chill": "«single|renewed»"}.items():
            if self.mentions(name):
                head = f"behavior {name} for {cast.host.name} {manner}«| priority -1»"
                members = [*self.fields("own_"), *self.members[name]]
                declared.append(indented(self.write(head, Scope()), members))
        folded = [f"{name}: {text}" for name, text in FOLDED_FIELDS.items() if self.mentions(name)]
        hearer = f" for {cast.hearer.name}"
        for name, receiver in {"Poke": hearer, "Bell": "", "Job": hearer, "Shift": ""}.items():
            if self.mentions(name):
                declared.append(indented(f"event {name}{receiver}", self.fields("its_") + folded))
        declared += [f"var {line}" for line in self.fields("all_")]
        if cast.has_space:
            sizes = ["6 by 6", "7 by 6", "3 by 2"] + (
                [] if cast.is_hex else ["7.25 by 6.5", "1 by 3"]
            )
            declared.append(
                f"space {self.random.choice(sizes)}{' hex' if cast.is_hex else ''} {cast.edges}"
            )
        self.parts += declared

    def scenario(self):
        choice = self.random.choice
        dt, ticks = choice([("0.25s", 40), ("0.3s", 30)] if self.is_sleepy else [("1s", 10)])
        lines = [f'dt = "{dt}"', choice([f"ticks = {ticks}", 'duration = "9.4s"'])]
        lines += ['record_every = "4s"'] if self.is_sleepy else []
        lines += ['precision = "single"'] if self.chance(0.2) else []
        lines += ["[limits]", "entities = 150", "waiting_events = 300", "list_items = 300"]
        lines += ["waiting_processes = 150"] if self.expander.has_processes else []
        changes = {"reach": "reach = 2", "rate": "rate = 0.9", "slots": "Gear.lamp.slots = 0"}
        for name, change in changes.items():
            if self.mentions(name) and self.chance(0.3):
                lines += [
                    "[[change]]",
                    f'at = "{choice([0, 3, 5.5])}s"',
                    f"params = {{ {change} }}",
                ]
        if self.chance(0.2):
            lines += ["[[spawn]]", 'kind = "Ant"', "count = 2", f'at = "{choice([0, 2, 6.1])}s"']
        return "\n".join([*lines, ""])
