"""Random well-typed programs that span the language."""

import random

HEAD = """
space 9 by 7 {edges}
enum Hue: red, green, blue
cells:
    open: bool = chance(80%)
    heat: float
component Body:
    pos: vec = random_pos()
    size: float = random()
    rank: int = random_int(0, 3)
    hue: Hue = pick(Hue)
    tint: float[Hue]
    rest: timer
    mate: Body?
    peers: list[Body]
    notes: list[int]
kind Ant has Body with Glow
kind Bee has Body
event Poke for Body:
    source: Body?
    force: float = 1 fold old + new
var total: float
var chosen: Bee?
setup:
    for i in range(9):
        spawn Ant
        chosen = spawn Bee
metric total = total
metric sizes = sum(b.size + count(b.peers) + sum(b.notes) for b in Body)
"""


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.entities = ["self"]
        self.names = 0
        self.may_signal = True

    def one(self, *options):
        chosen = self.random.choice(options)
        return chosen() if callable(chosen) else chosen

    def entity(self):
        return self.random.choice(self.entities)

    def source(self):
        kind = self.one("Ant", "Bee", "Body")
        return self.one(
            kind,
            f"near({kind}, {self.one(0.5, 2, 3.5)})",
            f"near({kind}, 2, at = {self.entity()})",
            f"around({kind}, {self.one(1, 2)})",
            f"here({kind})",
            f"beside({kind})",
            f"{self.entity()}.peers",
        )

    def with_item(self, write):
        self.names += 1
        name, source = f"e{self.names}", self.source()
        self.entities.append(name)
        text = write(name, source)
        self.entities.pop()
        return text

    def query(self, op, value, depth):
        def write(name, source):
            where = self.one("", lambda: f" where {self.truth(depth - 1)}")
            return f"{op}({f'{value(depth - 1)} for ' if value else ''}{name} in {source}{where})"

        return self.with_item(write)

    def maybe(self, depth):
        if depth <= 0:
            return f"{self.entity()}.mate"
        return self.one(
            f"{self.entity()}.mate",
            "chosen",
            lambda: self.query("pick", None, depth),
            lambda: self.query(self.one("lowest", "highest"), self.whole, depth),
        )

    def whole(self, depth):
        if depth <= 0:
            return self.one("2", "tick", f"{self.entity()}.rank", "random_int(-2, 5)", "poisson(2)")
        a, b = (lambda: self.whole(depth - 1),) * 2
        return self.one(
            lambda: f"({a()} {self.one('+', '-')} {b()})",
            lambda: f"({a()} {self.one('div', 'mod')} {self.one(3, -2)})",
            lambda: f"floor({self.real(depth - 1)})",
            lambda: self.query("count", None, depth),
            lambda: f"count(n in around(Ant, 1) where n.rank == {self.one('rank', 1)})",
            lambda: f"(path_length({self.entity()}, through = open) else -1)",
            lambda: "(min(path_length(n, through = open) for n in Bee) else -1)",
            lambda: f"count(attached({self.entity()}, Glow))",
        )

    def real(self, depth):
        if depth <= 0:
            e = self.entity()
            return self.one(
                "0.5",
                "total",
                f"{e}.size",
                f"{e}.tint[hue]",
                f"{e}.rest.left",
                "normal(0, 1)",
                f"distance({e})",
            )
        a, b = (lambda: self.real(depth - 1),) * 2
        return self.one(
            lambda: f"({a()} {self.one('+', '-', '*')} {b()})",
            lambda: f"({a()} {self.one('/', 'mod', 'div')} (1 + abs({b()})))",
            lambda: f"{self.one('sin', 'tanh', 'atan')}({a()})",
            lambda: f"({a()} if {self.truth(depth - 1)} else {self.whole(depth - 1)})",
            lambda: self.query("sum", self.real, depth),
            lambda: f"({self.query(self.one('mean', 'min', 'max'), self.real, depth)} else 0)",
            lambda: f"({self.maybe(depth - 1)}?.size else 0.25)",
            lambda: f"(cell_at({self.entity()})?.heat else 0)",
            lambda: f"{self.entity()}.crowding()",
        )

    def truth(self, depth):
        if depth <= 0:
            e = self.entity()
            return self.one(
                "chance(50%)", f"{e}.hue == hue", f"{e}.rest.done", f"{e} in peers", f"{e}.rank > 1"
            )
        return self.one(
            lambda: (
                f"({self.truth(depth - 1)} {self.one('and', 'or')} not {self.truth(depth - 1)})"
            ),
            lambda: f"{self.real(depth - 1)} < {self.real(depth - 1)}",
            lambda: f"exists({self.maybe(depth - 1)})",
            lambda: self.query("any", self.truth, depth),
        )

    def block(self, depth):
        lines = [line for _ in range(self.random.randint(1, 3)) for line in self.statement(depth)]
        return [f"    {line}" for line in lines]

    def statement(self, depth):
        if depth > 0 and self.random.random() < 0.4:
            by = self.one("", " by {0}.rank")
            maybe = self.maybe(1)
            return self.one(
                lambda: [f"if {self.truth(1)}:", *self.block(depth - 1), "else:", *self.block(0)],
                lambda: self.with_item(
                    lambda n, s: [f"for {n} in {s}{by.format(n)}:", *self.block(depth - 1)]
                ),
                lambda: self.with_item(
                    lambda n, _: [f"if let {n} = {maybe}:", *self.block(depth - 1)]
                ),
            )
        e, op, bounded = self.entity(), self.one("=", "+=", "-="), f"tanh({self.real(2)})"
        kind = self.one("Ant", "Bee")
        signals = [[f"send Poke(source = self) to {e}"], ["raise Poke"]] * self.may_signal
        return self.one(
            [f"{e}.size {op} {bounded}"],
            [f"{e}.tint[{self.entity()}.hue] {op} {bounded}"],
            [f"total {op} {bounded}"],
            [f"{e}.pos += random_direction() * {bounded} * 3"],
            [f"{e}.rank = {self.whole(2)} mod 4"],
            [f"{e}.rest = 2s"],
            [f"{e}.mate = {self.maybe(1)}"],
            [f"if count({e}.peers) < 5: {e}.peers {self.one('+=', '+=', '-=')} {self.entity()}"],
            [f"if count({e}.notes) < 9: {e}.notes {self.one('+=', '-=')} rank"],
            ["if let c = vacant(Ant):", f"    c.heat += {bounded}", "    c.open = not c.open"],
            [f"if chance(15%): destroy {e}"],
            [
                f"if count({kind}) < 12 and chance(30%):",
                f"    mate = spawn {kind}{self.one('', f' inherit {e}')}",
            ],
            [f"if chance(20%) and count(attached({e}, Glow)) < 3: attach Glow to {e}"],
            [f"if chance(20%): detach Glow from {e}"],
            *signals,
        )

    def program(self):
        lines = [HEAD.format(edges=self.one("wrap", "bounded", "open"))]
        lines += [
            "fn crowding() -> float for Body:",
            "    return sum(n.size for n in near(Ant, 2))",
        ]
        for rank in range(3):
            manner = self.one("", "", "sequential", "sequential by rank", "every 2s")
            where = self.one("", lambda: f"where {self.truth(0)}")
            lines += [
                f"rule r{rank} for {self.one('Ant', 'Bee', 'Body')} {manner} {where}:",
                *self.block(2),
            ]
        self.may_signal = False
        lines += ["on Poke as poke:", "    size += poke.force / 9", *self.block(1)]
        lines += [
            "behavior Glow for Body priority -1:",
            "    glow: float = random()",
            "    on Poke as poke:",
            "        give glow to poke.force",
        ]
        lines += [
            f"    rule shine {self.one('', 'sequential')}:",
            "        glow += size",
            *(f"    {line}" for line in self.block(1)),
        ]
        return "\n".join(lines)
