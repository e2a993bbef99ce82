"""Random well-typed programs that span the language. Each is small, so that many can be run."""

import random
from pathlib import Path

HEAD = """
param reach = 1
param wide = 9.0
param high = 8.0
space wide by high {edges}
phases early, late
param rate = 0.4 in 0..1
param levels: float[Hue] = [red = 0.5, blue = 2]
const TWICE = 2 * rate
enum Hue: red, green, blue
table Gear from "GEAR":
    weight: float
    slots: int
    next: Gear?
    marks: list[int]
    glint: float[Hue]
cells:
    open: bool = chance(80%)
    heat: float
    mud: int = random_int(0, 3)
component Body:
    pos: vec = random_pos()
    size: float = random()
    rank: int = random_int(0, 3)
    hue: Hue = pick(Hue)
    tint: float[Hue]
    rest: timer
    goal: vec?
    mate: Body?
    peers: list[Body]
    notes: list[int] = [1]
    gear: Gear = pick(Gear)
    pack: list[Gear] = [rope, gear, rope, lamp]
kind Ant has Body with Glow
kind Bee has Body
link Bond between Body:
    strength: float = random()
link Leads from Ant to Ant:
    toll: int = random_int(0, 3)
link Haunts from Bee to Cell
event Poke for Body:
    source: Body?
    force: float = 1 fold old + new
    shade: float[Hue] = 1 fold old * new * uniform(0.9, 1)
event Echo for Body:
    source: Body
    heard: list[int]
event Bell:
    loud: int
var total: float
var chosen: Bee?
var roll: list[Body]
var tally: list[int] = [0, 0, 0, 0]
const STEPS = [1, 2, floor(rate * 9)]
setup:
    for i in range({count}):
        spawn Ant
        chosen = spawn Bee
    roll = [b for b in Body]
    for b in Body:
        if let other = pick(Body): spawn Bond(source = b, target = other)
    for a in Ant:
        for other in Ant where chance(30%): spawn Leads(source = a, target = other)
fn crowding(far: float = 2) -> float for Body:
    return sum(n.size for n in near(Ant, far))
fn nudge(amount: float) for Body:
    if amount < 0:
        return
    size = tanh(size + amount)
fn prod() for Body:
    raise Poke(source = mate)
fn alike(wanted: int) -> int for Body:
    return count(n in around(Ant, 2) where n.rank == wanted)
behavior Glow for Body priority -1:
    glow: float = random()
    on Poke as poke:
        give glow to poke.force
        give 0.9 to poke.shade
behavior Chill for Body single:
    left: int = 2
    on Poke as poke:
        give 0.5 to poke.shade[hue]
        left -= 1
        if left <= 0: detach
behavior Ache for Body renewed:
    pain: float = random()
    pangs: list[int]
    rule throb in late every 2s:
        size = tanh(size + pain + count(pangs))
        if happens(0.2): detach
on Echo as echo:
    size = tanh(now - echo.source.size + sum(echo.heard) + rest.left)
    if chance(40%): send Echo(source = echo.source, heard = notes) to mate after exponential(1)
on Poke as poke:
    size = tanh(size + poke.force * poke.shade[hue] / 9)
on Bell as bell:
    total = tanh(total + bell.loud)
metric total = total
metric sizes = sum(b.size + count(b.peers) + sum(b.notes) for b in Body) + sum(tally)
metric carried[g in Gear, h in Hue] = sum(g.glint[h] for b in Body where b.gear == g)
invariant "ranks stay small": all(b.rank < 4 for b in Body)
"""
HEAD = HEAD.replace("GEAR", Path(__file__).with_name("gear.csv").as_posix())
KINDS = ("Ant", "Bee", "Body")
ME = "Body(self)"


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.entities = ["self"]
        # Locals and other names in scope, by their type.
        self.reals, self.wholes = [], []
        self.names = self.loops = 0
        self.may_signal, self.is_sequential = True, False
        self.functions, self.is_hex = [], seed % 7 == 2
        # All its rules wait for a time, so that there are idle ticks.
        self.is_sleepy = seed % 3 == 2

    def one(self, *options):
        chosen = self.random.choice(options)
        return chosen() if callable(chosen) else chosen

    def entity(self):
        return self.random.choice(self.entities)

    def call(self, function):
        return f"{self.entity()}.{function}({self.entity()})"

    def source(self):
        kind, e = self.one(*KINDS), self.entity()
        return self.one(
            kind,
            f"near({kind}, {self.one(0, 0.5, 2, 3.5, 40)})",
            f"near({kind}, 2, at = {e})",
            f"near({kind}, {e}.size * 4, at = {e}.pos + (3, -5))",
            f"around({kind}, {self.one(1, 2, 5)})",
            f"here({kind})",
            f"beside({kind})",
            f"{e}.peers",
            "roll",
            self.one("roll[1:4]", f"sample({kind}, 2)", f"shuffled({e}.peers)", "sample(roll, 1)"),
            f"linked(Bond{self.one('', f', at = {e}', f', at = {e}.mate')})",
            f"linked(Leads, at = Body({e}){self.one('', ', incoming = true')})",
        )

    def cells(self):
        at = self.one("", f", at = {self.entity()}", ", at = pos * 1.3 - (1, 1)")
        return self.one(
            f"around(Cell, {self.one(1, 1, '2 - 1', 'rank')}{at})",
            f"around(Cell, 2{at})",
            f"beside(Cell{at})",
            f"near(Cell, 2{at})",
        )

    def naming(self, scope, write):
        self.names += 1
        scope.append(f"e{self.names}")
        text = write(scope[-1])
        scope.pop()
        return text

    def query(self, op, value, depth, tail=lambda: ""):
        source = self.source()

        def write(name):
            where = self.one("", lambda: f" where {self.truth(depth - 1)}")
            head = f"{value(depth - 1)} for " if value else ""
            return f"{op}({head}{name} in {source}{where}{tail()})"

        return self.naming(self.entities, write)

    def maybe(self, depth):
        if depth <= 0:
            return f"{self.entity()}.mate"
        return self.one(
            f"{self.entity()}.mate",
            f"{self.entity()}.mate?.mate",
            "chosen",
            f"next_step({self.entity()}, over = Bond{self.one('', ', cost = strength')})",
            "highest(c.strength for c in links(Bond))?.target",
            self.one("pick(roll)", "first(roll)", "last(roll)", "last(peers)", "pick(Ant)"),
            "pick(Body, key = rank)",
            "(roll[rank] if count(roll) > rank else none)",
            lambda: f"highest(n.{self.one('size', 'rank')} for n in {self.one(*KINDS)})",
            f"{self.one('Ant', 'Bee')}({self.entity()}.mate)",
            lambda: self.query(self.one("pick", "pick", "first", "last"), None, depth),
            lambda: self.query("pick", None, depth, lambda: f" weight abs({self.real(0)})"),
            lambda: self.query(self.one("lowest", "highest"), self.whole, depth),
        )

    def cell(self):
        how = self.one("", ", through = open", ", through = open, cost = mud", ", cost = mud")
        if not self.is_hex:
            how += self.one("", ", diagonal = true", ", diagonal = true, corners = false")
        return self.one(
            f"vacant({self.one(*KINDS)})",
            f"cell_at({self.entity()})",
            f"next_step({self.entity()}{how})",
            f"pick({self.cells()})",
            f"pick(c in {self.cells()} where c.open)",
            f"highest(c.heat for c in {self.cells()})",
        )

    def gear(self):
        e = self.entity()
        return self.one(
            *(f"{e}.gear", "pick(Gear)", f"({e}.gear.next else net)", 'Gear["Old Map"]'),
            f"(pick({e}.pack) else Gear.rope)",
            "(pick(g in Gear where g != gear weight g.weight) else gear)",
            "(highest(g.slots for g in pack) else gear)",
        )

    def whole(self, depth):
        if depth <= 0:
            e = self.entity()
            return self.one(
                *("2", "tick", f"{e}.rank", f"int({e}.hue)", "random_int(-2, 5)", "poisson(2)"),
                self.one("binomial(9, 0.7)", "binomial(400, 0.3)", "negative_binomial(3, 0.4)"),
                *self.wholes,
            )
        a, b = (lambda: self.whole(depth - 1),) * 2
        return self.one(
            lambda: f"({a()} {self.one('+', '-', '*')} {b()})",
            lambda: f"({a()} {self.one('div', 'mod')} {self.one(3, -2, f'(7 - 3 * {b()})')})",
            lambda: f"{self.one('floor', 'ceil', 'round', 'int', 'sign')}({self.real(depth - 1)})",
            lambda: f"{self.one('min', 'max')}({a()}, {b()})",
            lambda: self.query("count", None, depth),
            lambda: self.query("sum", self.whole, depth),
            lambda: f"count(n in around(Ant, 1) where n.rank == {self.one('rank', 1)})",
            lambda: f"{self.entity()}.alike({self.one('rank', 1)})",
            lambda: self.call("ask") if "ask" in self.functions else a(),
            lambda: f"(path_length({self.entity()}, through = open) else -1)",
            lambda: f"(path_length({self.entity()}, through = open, cost = mud) else -1)",
            lambda: "(min(path_length(n, through = open) for n in Bee) else -1)",
            lambda: f"count(attached({self.entity()}, Glow))",
            lambda: f"(path_length({self.entity()}.mate, over = Leads, at = {ME}) else -1)",
            lambda: f"count(n in {self.one(*KINDS)} where n.rank {self.one('> 1', '== rank')})",
            lambda: self.one(
                "count(roll)", "tally[rank]", "STEPS[rank mod 3]", "(pick(range(99)) else 0)"
            ),
            lambda: f"(notes[{a()} mod count(notes)] if count(notes) > 0 else 0)",
            lambda: f"(pick({self.entity()}.notes) else poisson(90))",
            lambda: self.one(f"{self.gear()}.slots", f"sum({self.gear()}.marks[rank:])"),
            lambda: f"{self.one('round_down', 'round_up')}({self.real(depth - 1)} * 10%)",
        )

    def real(self, depth):
        if depth <= 0:
            e = self.entity()
            return self.one(
                *("0.5", "total", "TWICE", "now", f"levels[{e}.hue]", f"{e}.size", f"{e}.pos.x"),
                *(f"{e}.tint[hue]", f"{e}.rest.left", f"distance({e})"),
                *("normal(0, 1)", "uniform(-1, 2)", "exponential(rate)"),
                self.one("lognormal(2, 1)", "weibull(1.5, 2)", "triangular(-1, 0, 3)"),
                self.one("gamma(0.4, 2)", "gamma(7, rate)", "beta(2, 0.5)"),
                f"uniform(0, 1, key = {e}.rank)",
                *self.reals,
            )
        a, b = (lambda: self.real(depth - 1),) * 2
        return self.one(
            lambda: f"({a()} {self.one('+', '-', '*')} {b()})",
            lambda: f"({a()} {self.one('/', 'mod', 'div')} (1 + abs({b()})))",
            lambda: f"{self.one('sin', 'cos', 'tan', 'tanh', 'atan')}({a()})",
            lambda: f"{self.one('sqrt', 'log', 'log10', 'exp')}(0.1 + abs({a()}))",
            lambda: f"{self.one('asin', 'acos')}(clamp({a()}, -1, 1))",
            lambda: f"{self.one('atan2', 'min', 'pow')}(abs({a()}), {b()})",
            # These may well fail, and must fail alike.
            lambda: self.one(f"({a()} / {self.whole(0)})", f"sqrt(1 + {a()})", a),
            lambda: self.one(f"(1e308 * {a()} * 2 - 1e308 * {b()})", a, a, a),
            lambda: (
                f"({self.one(0.5, 7, -3)} {self.one('*', '/', 'mod', 'div')} clamp(-2.5, -9, 9))"
            ),
            lambda: f"{self.one('length', 'angle')}({self.vec(depth - 1)})",
            lambda: f"{self.one('dot', 'cross')}({self.vec(depth - 1)}, {self.vec(0)})",
            lambda: f"({a()} if {self.truth(depth - 1)} else {self.whole(depth - 1)})",
            lambda: self.query("sum", self.real, depth),
            lambda: (
                f"({self.query(self.one('mean', 'min', 'max', 'sd'), self.real, depth)} else 0)"
            ),
            lambda: f"({self.query('quantile', self.real, depth, lambda: ', 30%')} else 0)",
            lambda: f"({self.maybe(depth - 1)}?.size else 0.25)",
            lambda: f"({self.cell()}?.heat else 0)",
            lambda: f"{self.gear()}.{self.one('weight', 'glint[hue]')}",
            lambda: f"({self.query('median', self.real, depth)} else 0)",
            "sum(c.strength * other_end(c).size for c in links(Bond) where chance(70%))",
            lambda: f"(link_to({self.entity()}, Bond)?.strength else 0)",
            f"(path_length(first(Ant), over = Leads, cost = toll, at = {ME}) else 0)",
            lambda: f"sum(c.heat + c.x for c in {self.cells()})",
            lambda: f"{self.entity()}.crowding({self.one('', 'far = 3')})",
        )

    def vec(self, depth):
        e = self.entity()
        if depth <= 0:
            return self.one(f"offset({e})", f"({e}.goal else (1, 2))", "random_direction()")
        a, x = lambda: self.vec(depth - 1), lambda: self.real(depth - 1)
        return self.one(
            lambda: f"({a()} {self.one('+', '-')} {a()} * {x()})",
            lambda: f"({x()}, {x()})",
            lambda: f"unit({a()})",
            lambda: f"{self.one('rotate', 'limit')}({a()}, abs({x()}))",
            lambda: f"lerp({a()}, {a()}, {x()})",
            lambda: self.query("sum", self.vec, depth),
        )

    def truth(self, depth):
        if depth <= 0:
            e = self.entity()
            return self.one(
                *("chance(50%)", f"{e}.hue == hue", f"{e}.hue > red", f"{e}.rest.done"),
                *(f"{e} in peers", f"{e}.rank > 1", f"has({e}, Chill)", f"inside({e})"),
                *(f"{e}.notes == notes", f"{e}.rank not in [0, 2]", f"{e}.goal == none"),
                "happens(0.7)",
                f"distance({e}) {self.one('<', '<=', '>', '>=')} {self.one('reach', 'rate', '2')}",
            )
        a = lambda: self.truth(depth - 1)  # noqa: E731
        return self.one(
            lambda: f"({a()} {self.one('and', 'or')} not {a()})",
            lambda: f"{self.real(depth - 1)} {self.one('<', '>=', '!=')} {self.real(depth - 1)}",
            lambda: f"exists({self.maybe(depth - 1)})",
            lambda: f"{self.maybe(0)} in [{self.entity()}, {self.entity()}]",
            lambda: f"{self.whole(0)} in [{self.whole(depth - 1)}, 2 - 1]",
            lambda: self.query(self.one("any", "all"), self.truth, depth),
        )

    def list_change(self, e):
        return self.one(
            f"{e}.rank = (pop({e}.notes{self.one('', ', 0', ', 1')}) else 0) mod 4",
            f"{e}.notes = {self.one('tally', 'notes', 'notes + 1 - 1', 'STEPS')}",
            f"if count({e}.notes) > 0: {e}.notes[0] += 1",
            f"{e}.notes -= 1",
            f"mate = pop(roll{self.one('', ', 0', ', 2')})",
            f"roll {self.one('+=', '-=')} {e}",
            f"if count(roll) > 3: roll[3] = {e}",
            f"{e}.peers = roll",
            f"{e}.notes = {self.one('notes[1:]', 'notes[:rank]', 'gear.marks', 'shuffled(tally)')}",
            f"{e}.pack = {self.one('shuffled(pack)', 'sample(g in Gear where g.slots > 0, 1)')}",
            f"{e}.peers = sample(b in Body where b.rank > 0{self.one('', ' weight b.rank')}, rank)",
            f"{e}.gear = {self.gear()}",
        )

    def anything(self, depth):
        return self.random.choice([self.whole, self.real, self.maybe, self.truth, self.vec])(depth)

    def block(self, depth, most=2):
        count = self.random.randint(1, most)
        return [f"    {line}" for _ in range(count) for line in self.statement(depth)]

    def loop(self, scope, head, depth):
        self.loops += 1
        lines = self.naming(scope, lambda name: [head(name), *self.block(depth - 1)])
        self.loops -= 1
        return lines

    def compound(self, depth):
        by, source, maybe = self.one("", " by {0}.rank, -{0}.size"), self.source(), self.maybe(1)
        real, inner = self.real(1), lambda: self.block(depth - 1)
        return self.one(
            lambda: [f"if {self.truth(1)}:", *inner(), "else:", *self.block(0, 1)],
            lambda: [f"if {self.truth(0)}:", *inner(), f"elif {self.truth(0)}:", *inner()],
            lambda: self.loop(
                self.entities, lambda n: f"for {n} in {source}{by.format(n)}:", depth
            ),
            lambda: self.loop(self.wholes, lambda n: f"for {n} in range(rank):", depth),
            lambda: self.loop([], lambda _: "while chance(40%):", depth),
            lambda: self.naming(self.entities, lambda n: [f"if let {n} = {maybe}:", *inner()]),
            lambda: self.naming(
                self.entities,
                lambda n: [
                    f"if let m = {maybe}, g = m.gear.next, {n} = m.mate where g.slots > 0:",
                    *inner(),
                ],
            ),
            lambda: [
                f"match {self.entity()}.gear:",
                *(f"    {line}" for line in ["rope, net:", *inner(), "lamp:", *self.block(0, 1)]),
                *self.one(["    else: pass"], ["    iron_pot, old_map: rank = 0"]),
            ],
            lambda: self.naming(
                self.reals, lambda n: [f"let {n} = {real} + 0.0", "if true:", *inner()]
            ),
        )

    def statement(self, depth):
        if depth > 0 and self.random.random() < 0.4:
            return self.compound(depth)
        e, op, bounded = self.entity(), self.one("=", "+=", "-="), f"tanh({self.real(2)})"
        kind = self.one("Ant", "Bee")
        heirloom = self.one("", f" inherit {e}", f" inherit {e} except Glow", " with Chill")
        signals = [
            [f"send Poke(source = self) to {e}"],
            ["raise Poke" + f" on {e}" * self.is_sequential],
            ["if true:", "    let poke = raise Poke", "    size = tanh(poke.force)"],
            ["send Bell(loud = rank)"],
            [f"{e}.prod()"],
            [f"send Echo(source = {self.entity()}, heard = notes) to {e} after {bounded} * 4"],
            [f"send Echo(source = self) to {e} after 2s", f"if chance(30%): destroy {e}"],
            [f"send Bell(loud = rank) after {self.one('0s', '1s', '2.5s')}"],
            [self.one("cancel Bell", "cancel Echo", f"cancel Echo from {e}.mate")],
            lambda: [f"for o in {self.source()}:", "    o.prod()"],
            *[[self.call("act")]] * (2 * ("act" in self.functions)),
        ]
        jumps = ["return", *["break", "continue"] * bool(self.loops)]
        return self.one(
            [f"{e}.size {op} {bounded}"],
            [f"{e}.tint[{self.entity()}.hue] {op} {bounded}"],
            [f"total {op} {bounded}"],
            [f"{e}.nudge({bounded})"],
            [f"{e}.pos += random_direction() * {bounded} * {self.one(0.3, 3)}"],
            [f"{e}.pos.y {op} {bounded}"],
            [f"{e}.goal = limit({self.vec(2)}, 5) if {self.truth(0)} else none"],
            [f"{e}.rank = {self.whole(2)} mod 4"],
            [f"{e}.hue = pick(h in Hue where h != hue) else red"],
            [f"{e}.rest {op} 1.5s"],
            [f"{e}.rest = {self.one('0s', '3s')}"],
            [f"again({e}.rest, 1.3s)"],
            [f"if count(Bond) < 40: spawn Bond(source = {e}, target = {self.entity()})"],
            ["for c in links(Bond):", f"    c.strength = abs({bounded})"],
            [f"destroy link_to({e}, Bond)"],
            [
                f"for c in links(Leads, at = Body({e})):",
                self.one("    destroy c", "    c.toll += 1"),
            ],
            [
                "if let b = Bee(Body(self)) where count(Haunts) < 9:",
                "    if let c = cell_at(b):",
                "        spawn Haunts(source = b, target = c)",
            ],
            [f"attach Ache({self.one('', 'pain = size', 'pangs = notes')}) to {e}"],
            [f"{e}.mate = {self.maybe(1)}"],
            [f"if count({e}.peers) < 5: {e}.peers {self.one('+=', '+=', '-=')} {self.entity()}"],
            [f"if count({e}.notes) < 9: {e}.notes {op} {self.one('[rank]', '[1, 2]')}"],
            ["if count(notes) > 0: notes[0] = rank"],
            [f"tally[{e}.rank] {op} 1"],
            lambda: [self.list_change(e)],
            lambda: [
                "if true:",
                "    let kept = notes",
                f"    {self.list_change('self')}",
                "    log kept",
            ],
            ["for n in notes:", "    if count(notes) > 1: notes[1] = n + 1", "    size += n / 99"],
            [f"{e}.notes = [n.rank for n in {self.source()}{self.one('', ' by -n.size')}]"],
            [f"if let c = {self.cell()}:", f"    c.heat += {bounded}", "    c.open = not c.open"],
            [f"if let c = {self.cell()}:", "    pos = c.pos", "    c.mud = rank"],
            [f"pos = {self.cell()}?.pos else {self.one('pos', '(99.5, -3)')}"],
            [f"pos {self.one('+=', '=')} {e}.pos", f"pos.x = {e}.pos.y"],
            [f"if chance(15%): destroy {e}"],
            [f"if count({kind}) < 12 and chance(30%):", f"    mate = spawn {kind}{heirloom}"],
            [f"if chance(20%) and count(attached({e}, Glow)) < 3: attach Glow to {e}"],
            [f"attach Chill(left = rank) to {e}"],
            [f"if chance(20%): detach Glow from {e}"],
            [f"for g in attached({e}, Glow):", f"    {self.one('detach g', 'g.glow += 0.1')}"],
            [f"if {self.truth(0)}: {self.one(*jumps)}"],
            lambda: [f'log "saw", {e}, {self.anything(1)}'],
            # What one has just changed of oneself, as a search from another finds it.
            lambda: [
                self.one("rank = (rank + 1) mod 4", "pos += (1.2, -0.7)"),
                f"for o in {self.source()}:",
                f"    size += tanh({self.one('o.alike(rank)', 'o.crowding()')})",
            ],
            *signals * self.may_signal,
        )

    def rule(self, head):
        manner = self.one("", "", "", "sequential", "sequential", "sequential by rank")
        manner += self.one("", "", "", "", " every 2s", " every 3 / (1 + rank)")
        self.is_sequential = "sequential" in manner
        self.reals = ["elapsed"] * ("every" in manner)
        waits = ("rest.done", "rest.done and rank > 0", "rank == 0 or tick >= 3 * rank", "rank > 1")
        where = self.one("", "", f"where {self.truth(0)}", f"where {self.one(*waits)}")
        opening = []
        if self.is_sleepy:
            more = self.one("", " and total < 2", " or now == 6", " and now < 8", " or tick == 7")
            where, opening = f"where rest.done{more}", ["    again(rest, 2.6s + rank)"]
        lines = [f"{head} {manner} {where}:", *opening, *self.block(2, 3)]
        self.reals = []
        return lines

    def cell_rule(self):
        at = self.one("", "", ", at = pos + (1, 0)")
        source = self.one(
            f"around(Cell, {self.one(1, 2, 'reach')}{at})",
            f"beside(Cell{at})",
            f"near(Cell, {self.one(1.5, 2, 'TWICE * 2')}{at})",
        )
        line = self.one(
            f"heat = tanh(sum(c.heat - heat for c in {source}) + x / 9)",
            f"heat = mean(c.heat + 0.1 for c in {source} where c.open) else 0",
            f"open = count(c in {source} where c.open) mod 3 > 0",
            f"heat = pick({source})?.heat else random()",
            f"heat = tanh(heat + pos.y) + 1 / (count(c in {source} where c.open) - 1)",
            f"total += sum(c.heat for c in {source} where chance(50%)) + 0.01",
            "heat = max(0, 1 - heat)",
            f"heat += count(here(Ant)) + count(c in {source} where c == self)",
        )
        return [f"rule cool for Cell in late {self.one('', '', 'sequential')}:", f"    {line}"]

    def extra(self):
        def hook():
            self.may_signal = self.is_sequential = False
            self.reals = ["poke.force"]
            return ["on Poke as poke priority 1:", *self.block(1), *POKER]

        def behavior():
            rule = self.rule("rule shine in late")
            return ["behavior Shine for Body:", *(f"    {line}" for line in rule), *SHINER]

        return self.one(
            [],
            [],
            hook,
            behavior,
            lambda: self.rule(f"rule second for {self.one(*KINDS)} in early priority -1"),
            self.cell_rule,
            [
                f"rule wear for Bond in late {self.one('', 'sequential')}:",
                "    strength *= 0.9",
                "    total = path_length(target, over = Bond, cost = strength, at = source) else 0",
                "    if strength < 0.2: destroy self",
            ],
            ["metric lonely = count(b in Body where not any(near(Body, 1.5, at = b)))"],
            ["rule toll in late every 3s:", "    send Bell(loud = count(Bee))"],
            ["rule drift for Body in late sequential:", "    pos += (0.4, 0.1)"],
            [f"stop when total > 1{self.one('', ' or now >= 9')}"],
        )

    def function(self):
        """It is called on other entities too, and is given one more."""
        self.entities.append("guest")
        name = self.one("ask", "act")
        if name == "ask":
            logs = ['    log "asked", guest'] * (self.random.random() < 0.3)
            lines = ["fn ask(guest: Body) -> int for Body:", *logs, f"    return {self.whole(1)}"]
        else:
            lines = ["fn act(guest: Body) for Body:", *self.block(1)]
        self.entities.pop()
        self.functions.append(name)
        return lines

    def program(self):
        head = HEAD.format(
            edges="hex " * self.is_hex + self.one("wrap", "bounded", "open"),
            count=self.one(1, 5, 5, 9),
        )
        function = self.one([], self.function)
        first = self.rule(f"rule first for {self.one(*KINDS)} in early")
        return "\n".join([head, *function, *first, *self.extra(), ""])


POKER = ["rule poke for Ant in late:", "    send Poke to self"]
SHINER = ["setup:", "    for b in Body where b.rank > 0:", "        attach Shine to b"]
