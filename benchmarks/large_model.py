"""Writes a long model: a party's fight, with many relics, statuses and abilities, no two alike."""

import random

ELEMENTS = ["physical", "fire", "ice", "poison"]
CORE = """\
enum Side: party, horde
enum Element: physical, fire, ice, poison
enum Ability: {abilities}
param horde_hp = 100.0 in 10..
param crit = 10% in 0..1

kind Unit:
    side: Side
    max_hp: float = 100
    hp: float = max_hp
    power: float = 8
    armor: int = 2
    mana: int = 3
    resist: float[Element]
    known: list[Ability]
    ready: timer[Ability]

event Strike for Unit:
    target: Unit
    flat: float = 0 fold old + new
    more: float = 1 fold old * new
event Hurt for Unit:
    amount: float
    element: Element
    blocked: float = 0 fold old + new
event Turn for Unit
var dealt: float[Element]
var casts: int[Ability]

on Hurt for Unit priority 10 as h:
    let taken = max(0, h.amount - h.blocked - armor * 0.3) * (1 - resist[h.element])
    hp -= taken
    dealt[h.element] += taken

fn strike(foe: Unit, base: float, element: Element) for Unit:
    let s = raise Strike(target = foe)
    let amount = (base + s.flat) * s.more * (2 if chance(crit) else 1)
    send Hurt(amount = amount, element = element) to foe

rule act for Unit sequential where hp > 0:
    raise Turn
    mana += 1
    if let foe = pick(u in Unit where u.side != side and u.hp > 0):
        if let a = highest(appeal(a, foe) for a in known where ready[a].done and mana > 1):
            casts[a] += 1
            cast(a, foe)
        else:
            strike(foe, power, physical)

rule die for Unit priority 9 where hp <= 0:
    destroy self

setup:
    for side in Side:
        for i in range(4):
            let most = horde_hp if side == horde else 100
            let u = spawn Unit(side = side, max_hp = most, known = sample(Ability, 3))
            for k in range(3):
                equip(u, random_int(0, {last}))

metric won = not any(u in Unit where u.side == horde)
metric lost = not any(u in Unit where u.side == party)
metric dealt[e in Element] = dealt[e]
metric turns = tick
stop when won or lost
"""


class _Writer:
    """The writer of `count` parts, each with a relic, a status and an ability."""

    def __init__(self, count: int) -> None:
        luck = random.Random(1)
        self.count, self.choice, self.between = count, luck.choice, luck.randint

    def condition(self) -> str:
        between = self.between
        return self.choice(
            [
                f"hp < max_hp * {between(2, 8)}0%",
                f"chance({between(10, 60)}%)",
                f"mana > {between(1, 6)}",
                f"tick mod {between(2, 5)} == 0",
                f"count(u in Unit where u.side == side) > {between(1, 3)}",
                f"armor < {between(2, 9)}",
            ]
        )

    def action(self, who: str) -> str:
        between, element = self.between, self.choice(ELEMENTS)
        return self.choice(
            [
                f"{who}.hp -= uniform(1, {between(2, 6)})",
                f"attach Status{between(0, self.count - 1)}(left = {between(1, 3)}) to {who}",
                f"hp = min(max_hp, hp + {between(1, 4)})",
                f"mana += {between(1, 2)}",
                f"{who}.armor = max(0, {who}.armor - 1)",
                f"send Hurt(amount = power * {between(2, 9)}0%, element = {element}) to {who}",
                f"armor = min(armor + 1, {between(3, 8)})",
            ]
        )

    def relic(self, i: int) -> str:
        heal = f"""on Turn:
        if let ally = lowest(u.hp for u in Unit where u.side == side) where {self.condition()}:
            ally.hp = min(ally.max_hp, ally.hp + {self.between(1, 3)})"""
        block = f"""on Hurt as h where h.element == {self.choice(ELEMENTS)}:
        give h.amount * relic{i}_power to h.blocked
        charges += 1"""
        return f"""
## Relic {i}.
param relic{i}_power = {self.between(5, 40)}% in 0..
behavior Relic{i} for Unit:
    charges: int = {self.between(2, 6)}
    on Strike as s where {self.condition()}:
        give 1 + relic{i}_power to s.more
        if charges > 0 and {self.condition()}:
            charges -= 1
            {self.action("s.target")}
    {self.choice([heal, block])}
"""

    def status(self, i: int) -> str:
        hurt = f"send Hurt(amount = strength, element = {self.choice(ELEMENTS)}) to self"
        weaken = "on Strike as s:\n        give -strength to s.flat"
        expose = "on Hurt as h:\n        give -strength / 2 to h.blocked"
        return f"""
behavior Status{i} for Unit{self.choice(["", " single", " renewed"])}:
    left: int = 2
    strength: float = {self.between(1, 4)}
    rule wear priority 1:
        {self.choice([hurt, "hp -= strength", "mana = max(0, mana - 1)"])}
        left -= 1
        if left <= 0:
            detach
    {self.choice([weaken, expose])}
"""

    def ability(self, i: int) -> str:
        between, element = self.between, self.choice(ELEMENTS)
        head, strike = self.choice(
            [
                ("for u in Unit where u.side != side and u.hp > 0", "u, amount / 3"),
                (f"for hit in range({between(2, 3)})", "foe, amount / 2"),
                ("if let weak = lowest(u.hp for u in Unit where u.side != side)", "weak, amount"),
            ]
        )
        return f"""
## Ability {i}.
param ability{i}_damage = {between(6, 16)}.0 in 0..
param ability{i}_cooldown = {between(2, 5)}s in 0..
fn cast{i}(foe: Unit) for Unit:
    mana -= {between(1, 2)}
    ready[ability{i}] = ability{i}_cooldown
    let amount = ability{i}_damage * (1 + power / {between(20, 60)})
    if {self.condition()}:
        amount *= 1.{between(1, 5)}
        {self.action("foe")}
    {head}:
        strike({strike}, {element})
    if {self.condition()}:
        attach Status{i}() to foe

fn appeal{i}(foe: Unit) -> float for Unit:
    let worth = ability{i}_damage * (1 - foe.resist[{self.choice(ELEMENTS)}])
    if has(foe, Status{i}):
        worth *= {between(4, 9)}0%
    return worth + ({between(1, 9)} if foe.hp < {between(10, 50)} else 0)
"""

    def test_or_metric(self, i: int) -> str:
        if i % 4 == 0:
            return f"""
test "ability {i} hurts":
    let a = spawn Unit(side = party)
    let b = spawn Unit(side = horde)
    a.cast{i}(b)
    expect b.hp < 100
"""
        return f"""
var procs{i}: int
on Turn for Unit where has(Status{i}) and {self.condition()}:
    procs{i} += 1
metric procs{i} = procs{i}
"""


def large_model(lines: int) -> str:
    """Return rules of about this many lines."""
    count = max(2, round((lines - 95) / 55))
    writer, each = _Writer(count), range(count)
    parts = writer.relic, writer.status, writer.ability, writer.test_or_metric
    return "".join(
        [
            CORE.format(abilities=", ".join(f"ability{i}" for i in each), last=count - 1),
            *(part(i) for i in each for part in parts),
            "\nfn cast(a: Ability, foe: Unit) for Unit:\n    match a:\n",
            *(f"        ability{i}: cast{i}(foe)\n" for i in each),
            "\nfn appeal(a: Ability, foe: Unit) -> float for Unit:\n    match a:\n",
            *(f"        ability{i}: return appeal{i}(foe)\n" for i in each),
            "\nfn equip(u: Unit, which: int):\n    match which:\n",
            *(f"        {i}: attach Relic{i}() to u\n" for i in each),
            "        else: pass\n",
        ]
    )
