"""Random scenarios, edits and fork times, with what an unbroken run gives by plain arithmetic."""

import copy
import math
import random
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

import tomli_w

RULES = """
enum Element: fire, ice
table Card from "cards.csv":
    cost: int
param rate = {rate}
param most = {most}
param armor: int[Element] = {armor}
kind Unit:
    step: int = rate
    hp: int = 50
    spot: vec
    luck: float = random()
var total: int
rule add:
    total += rate + 3 * armor[fire] + 7 * armor[ice] + sum(c.cost for c in Card)
    total += sum(u.step for u in Unit)
rule wear for Unit:
    hp -= 1
    spot += (1, 1)
var till: resource = 1
var paid: int
fn pay(share: int):
    using till:
        let price = rate
        wait 0.137s * (4 + price)
        paid += share * price + armor[fire]
setup:
    while true: pay(1)
setup:
    while true: pay(10)
stop when total >= most
metric total = total
metric rate = rate
metric health = sum(u.hp for u in Unit)
metric place = sum(u.spot.x + 2 * u.spot.y for u in Unit)
metric paid = paid
"""
METRICS = "total", "rate", "health", "place", "paid"
# A time at the till is a multiple of this, so that none ends exactly at a tick.
TILL_STEP = Fraction(137, 1000)
PARAMS = "rate", "most", "armor.fire", "armor.ice", "Card.a.cost", "Card.b.cost"
FIELDS = "step", "hp", "spot.x"


@dataclass
class Spec:
    """A scenario with its rules and its sheet."""

    dt: Fraction
    ticks: int
    record_every: int
    defaults: dict
    params: dict = field(default_factory=dict)
    # Each has `at`, `fields`, and either a `name` or a `count`.
    spawns: list = field(default_factory=list)
    # Each has `at`, and `params` with one name.
    changes: list = field(default_factory=list)

    def tick_of(self, event):
        return math.ceil(event["at"] / self.dt)

    def write(self, folder):
        (folder := Path(folder)).mkdir()
        values = self.defaults

        def timed(event):
            return event | {"at": f"{event['at']}s"}

        document = {
            "rules": "main.rules",
            "dt": f"{self.dt}s",
            "ticks": self.ticks,
            "record_every": f"{self.record_every * self.dt}s",
            "params": self.params,
            "spawn": [{"kind": "Unit"} | timed(each) for each in self.spawns],
            "change": list(map(timed, self.changes)),
        }
        (folder / "scenario.toml").write_text(tomli_w.dumps(document))
        (folder / "main.rules").write_text(RULES.format(**values))
        rows = f"name,cost\na,{values['Card.a.cost']}\nb,{values['Card.b.cost']}\n"
        (folder / "cards.csv").write_text(rows)
        return str(folder)

    def series(self):
        """Return each recorded tick's metrics, worked out with no help from rulesim."""
        values = self.defaults | self.params
        values |= dict.fromkeys(["armor.fire", "armor.ice"], values["armor"])
        units, total, rows = [], 0, {}

        def spawn(tick):
            for each in (each for each in self.spawns if self.tick_of(each) == tick):
                unit = {"step": values["rate"], "hp": 50, "spot.x": 0, "spot.y": 0}
                unit |= each["fields"] | {"name": each.get("name")}
                units.extend(dict(unit) for _ in range(each.get("count", 1)))

        spawn(0)
        # The two processes take turns at the till. Each keeps the price at which its turn began.
        paid, share, price = 0, 1, values["rate"]
        turn_end = TILL_STEP * (4 + price)
        for tick in range(self.ticks + 1):
            while turn_end <= tick * self.dt:
                paid += share * price + values["armor.fire"]
                share, price = 11 - share, values["rate"]
                turn_end += TILL_STEP * (4 + price)
            if tick:
                total += values["rate"] + 3 * values["armor.fire"] + 7 * values["armor.ice"]
                total += values["Card.a.cost"] + values["Card.b.cost"]
                total += sum(unit["step"] for unit in units)
                for unit in units:
                    unit["hp"] -= 1
                    unit["spot.x"] += 1
                    unit["spot.y"] += 1
            due = [each for each in self.changes if self.tick_of(each) == tick]
            given = {}
            for each in sorted(due, key=lambda each: each["at"]):
                given |= each["params"]
            values |= given
            if tick:
                spawn(tick)
            for unit in units:
                unit |= {n: given[key] for n in FIELDS if (key := f"{unit['name']}.{n}") in given}
            has_stopped = total >= values["most"]
            if has_stopped or tick % self.record_every == 0 or tick == self.ticks:
                place = sum(unit["spot.x"] + 2 * unit["spot.y"] for unit in units)
                health = sum(unit["hp"] for unit in units)
                rows[tick] = total, values["rate"], health, place, paid
            if has_stopped:
                break
        return rows


class Case:
    """One past, and edits from a tick on, beside the unbroken run that they must equal."""

    def __init__(self, seed):
        self.random = rng = random.Random(seed)
        ticks = rng.randint(3, 8)
        # "at" is `--at`, and "world" a saved world. Either may go on from an earlier saved world.
        self.route, is_chained = rng.choice(["at", "world"]), rng.random() < 0.35
        self.tick = rng.choice([0, *range(ticks), ticks - 1])
        self.first_tick = rng.randint(0, self.tick) if is_chained else None
        defaults = {"rate": 1, "most": 10**6, "armor": 2, "Card.a.cost": 3, "Card.b.cost": 4}
        if rng.random() < 0.25:
            defaults["most"] = self.value("most")
        dt = rng.choice([Fraction(1), Fraction(1, 3), Fraction(5, 2)])
        self.base = base = Spec(dt, ticks, rng.choice([1, 1, 3]), defaults)
        base.params = {n: self.value(n) for n in ("rate", "Card.a.cost") if rng.random() < 0.25}
        spawns = [self.spawn(self.any_tick(), f"u{n}") for n in range(rng.randint(0, 4))]
        base.spawns = sorted(spawns, key=lambda each: each["at"])
        for each in base.spawns:
            # What a finished tick has spawned cannot see a later edit of that tick's params.
            finished = self.first_tick, None if self.is_mid_tick else self.tick
            if base.tick_of(each) in finished or defaults["most"] < 10**6:
                each["fields"].setdefault("step", 1)
        for tick in (self.any_tick() for _ in range(rng.randint(0, 5))):
            base.changes.append(self.change(tick, rng.choice(self.names(tick))))
        self.unbroken, self.first_settings = copy.deepcopy(base), {}
        if is_chained:
            self.first_tick = min(self.first_tick, max(base.series()))
            self.first_settings = {n: self.value(n) for n in rng.sample(PARAMS, rng.randint(0, 2))}
            self.hold(self.first_settings, self.first_tick * dt)
        if self.route == "world":
            # A world is saved where it stops.
            self.tick = min(self.tick, max(self.unbroken.series()))
            for spec in (base, self.unbroken):
                for each in (each for each in spec.spawns if spec.tick_of(each) == self.tick):
                    each["fields"].setdefault("step", 1)
        # What `--at` is given. It may lie within the tick.
        self.time = self.time_in(self.tick) if self.is_mid_tick else self.tick * dt
        self.edited, self.settings, self.overrides = copy.deepcopy(base), {}, {}
        # What is edited already, and the edits that were made.
        self.taken, self.edits = set(), []
        if self.route == "at":
            # These are the diff's own `--set`, which hides edits in files.
            for name in self.first_settings:
                self.take(name)
        self.is_too_late = self.may_be_refused = False
        # Whether the entities get the ids and the luck that they have in the unbroken run.
        self.has_same_digest = True
        flags, files = (
            [self.set, self.override],
            [self.edit_param, self.edit_field, self.add_change, self.add_spawn],
        )
        files += [self.edit_change, self.edit_spawn] * 2
        choices = flags if rng.random() < 0.3 else flags + files
        for edit in rng.choices(choices, k=rng.randint(1, 3)):
            if edit():
                self.edits.append(edit.__name__)

    @property
    def is_mid_tick(self):
        return self.route == "at" and self.tick > (self.first_tick or 0)

    def value(self, name):
        return self.random.randint(20, 250) if name == "most" else self.random.randint(1, 9)

    def any_tick(self):
        rng, last = self.random, self.base.ticks
        near = max(self.tick + rng.randint(-1, 1), 0)
        return rng.choice([0, self.tick, self.tick, near, last, rng.randint(0, last + 1)])

    def time_in(self, tick):
        earlier = self.random.choice([0, 0, Fraction(1, 4), Fraction(9, 10)]) if tick else 0
        return (tick - earlier) * self.base.dt

    def names(self, tick):
        """Return what a change at this tick can set."""
        born = [e for e in self.base.spawns if "name" in e and self.base.tick_of(e) <= tick]
        return [*PARAMS, "rate", "rate", *(f"{e['name']}.{n}" for e in born for n in FIELDS)]

    def spawn(self, tick, name):
        rng = self.random
        fields = {n: self.value(n) for n in ("step", "hp") if rng.random() < 0.6}
        fields["spot"] = [0, 0]
        who = {"name": name} if rng.random() < 0.5 else {"count": rng.randint(1, 3)}
        return who | {"at": self.time_in(tick), "fields": fields}

    def change(self, tick, name):
        return {"at": self.time_in(tick), "params": {name: self.value(name)}}

    def take(self, name):
        """Return whether a param, a cell or an entity is still unedited, and mark it as edited."""
        whole = name if name.startswith("Card") else name.partition(".")[0]
        is_free = whole not in self.taken
        self.taken.add(whole)
        return is_free

    def hold(self, values, at):
        """Have the unbroken run set these values, as the last thing at that time."""
        self.unbroken.changes += [{"at": at, "params": {n: v}} for n, v in values.items()]

    def is_finished(self, tick):
        return tick < self.tick or (tick == self.tick and not self.is_mid_tick)

    def set(self):
        name = self.random.choice(self.names(self.tick))
        owner = next((e for e in self.base.spawns if f"{e.get('name')}." in name), None)
        if owner and not self.is_finished(self.base.tick_of(owner)):
            return False
        if is_free := self.take(name):
            at_birth = owner and owner["fields"].get(name.partition(".")[2])
            self.settings[name] = self.random.choice([at_birth or 1, self.value(name)])
            self.hold({name: self.settings[name]}, self.time)
        return is_free

    def new_default(self, name, value):
        if name in self.base.params:
            self.is_too_late = True
        else:
            parts = ["armor.fire", "armor.ice"] if name == "armor" else [name]
            self.hold(dict.fromkeys(parts, value), self.time)

    def override(self):
        name = self.random.choice(["rate", "rate", "most", "armor"])
        if is_free := self.take(name):
            self.overrides[name] = self.random.choice([self.base.defaults[name], self.value(name)])
            self.new_default(name, self.overrides[name])
        return is_free

    def edit_param(self):
        """Edit a default, a cell of the sheet, or the scenario's `[params]`."""
        name = self.random.choice(["rate", "most", "armor", "Card.a.cost", "Card.b.cost"])
        old, is_default = (self.base.defaults | self.base.params)[name], self.random.random() < 0.5
        if not self.take(name) or (name in self.base.params and is_default and "." in name):
            return False
        value = old + 10 * self.value(name)
        if is_default:
            self.edited.defaults[name] = value
            self.new_default(name, value)
        else:
            self.edited.params[name] = value
            parts = ["armor.fire", "armor.ice"] if name == "armor" else [name]
            self.hold(dict.fromkeys(parts, value), self.time)
        return True

    def pick(self, list_name):
        """Return one unedited event as the edited scenario has it, and as the unbroken run does."""
        olds = getattr(self.base, list_name)
        if not olds or not self.take(f"{list_name} {(rank := self.random.randrange(len(olds)))}"):
            return None, None
        return tuple(getattr(spec, list_name)[rank] for spec in (self.edited, self.unbroken))

    def edit_field(self):
        new, same = self.pick("spawns")
        if not (new and "name" in new and self.take(new["name"])):
            return False
        if "hp" in new["fields"] and self.random.random() < 0.3:
            del new["fields"]["hp"]
        else:
            new["fields"]["hp"] = 10 + self.value("hp")
        if self.is_finished(self.base.tick_of(new)):
            self.hold({f"{new['name']}.hp": new["fields"].get("hp", 50)}, self.time)
        else:
            same["fields"] = new["fields"]
        return True

    def add_change(self):
        name = self.random.choice(self.names(tick := self.any_tick()))
        if not self.take(name):
            return False
        # At the very end of its tick, with a value that nothing else has.
        change = {"at": tick * self.base.dt, "params": {name: 300 + self.value(name)}}
        self.edited.changes.append(change)
        if tick < self.tick:
            self.is_too_late = True
        else:
            self.unbroken.changes.append(change)
        return True

    def edit_change(self):
        """Remove, move or edit a timed change."""
        new, same = self.pick("changes")
        if not new or not self.take(name := next(iter(new["params"]))):
            return False
        tick, how = self.base.tick_of(new), self.random.choice(["remove", "move", "edit"])
        others = [e for e in self.base.changes if name in e["params"]]
        goal = self.any_tick() if how == "move" else tick
        if sum(self.base.tick_of(each) in (tick, goal) for each in others) > 1:
            return False
        if name not in self.names(goal) or (tick == self.first_tick and self.first_settings):
            return False
        if self.is_finished(tick) and tick == self.tick and how != "edit" and goal >= tick:
            # Only a param's earlier value is known, and only where no earlier world had changed it.
            if name not in PARAMS or self.first_tick is not None:
                return False
        elif tick == self.tick and how == "move" and self.is_finished(tick):
            return False
        if how == "move" and (goal == tick or (goal == self.first_tick and self.first_settings)):
            return False
        old = copy.deepcopy(new)
        new |= {"at": self.time_in(goal), "params": {} if how == "remove" else dict(old["params"])}
        if how == "edit":
            new["params"][name] += 300
        self.is_too_late |= min(tick, goal) < self.tick
        if tick >= self.tick:
            same["params"] = {}
        if goal >= self.tick:
            self.unbroken.changes.append(new)
        return True

    def add_spawn(self):
        spawn = self.spawn(self.any_tick(), f"new{len(self.edits)}")
        spawn["fields"] = {"step": self.value("step"), "hp": 100}
        if not self.take("the last spawn"):
            return False
        self.edited.spawns.append(spawn)
        if self.base.tick_of(spawn) < self.tick:
            self.is_too_late = True
        else:
            self.unbroken.spawns.append(spawn)
        return True

    def edit_spawn(self):
        """Move a timed spawn, or change its count, which at 0 removes it."""
        if not self.take("the last spawn"):
            return False
        new, same = self.pick("spawns")
        if not new or not self.take(new.get("name", "unnamed")):
            return False
        tick, goal = self.base.tick_of(new), self.any_tick()
        is_changed = any(f"{new.get('name')}." in str(each) for each in self.base.changes)
        if "count" in new and self.random.random() < 0.6:
            grown = self.random.choice([-new["count"], -1, 2])
            new["count"] += grown
            is_in_time = not self.is_finished(tick) or (tick == self.tick and grown > 0)
        elif goal != tick and not is_changed:
            new["at"] = self.time_in(goal)
            is_in_time = not self.is_finished(tick) and goal >= self.tick
            self.may_be_refused = not is_in_time
        else:
            return False
        self.is_too_late |= not is_in_time
        self.has_same_digest = is_in_time and not self.is_finished(min(tick, goal))
        if is_in_time:
            if self.is_finished(self.base.tick_of(new)) and "step" not in new["fields"]:
                # At tick 0 of an unbroken run, a default does not see that tick's changes.
                new["fields"]["step"] = 1
            same |= new
        return True
