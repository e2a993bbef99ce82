"""Each pass has a model on which it must hold back, or take care, and a way to break it on purpose.

The optimised run must equal the plain one, and the broken one must not.
"""

import math
import random
from dataclasses import replace

import numpy as np
import pytest
from outcomes import outcome

from rulesim.compiler import passes, program
from rulesim.compiler.shortcuts import Footprint
from rulesim.kernel.library import Library
from rulesim.language.ir import nodes as t

CROWD = """
space 6 by 6 bounded
cells:
    open: bool = true
kind A:
    pos: vec = random_pos()
    x: float = random()
    n: int = random_int(0, 2)
    keen: bool
    friend: A?
    peers: list[A]
var total: float
setup:
    for i in range(24):
        spawn A
metric total = total
"""


def everywhere(name, category):
    """Takes the shortcut at every node of that sort."""
    return lambda context: getattr(context.shortcuts, name).update(context.code.all(category))


def rewritten(old, new):
    """Spoils a line of the kernels themselves, for a shortcut that has no condition to drop."""
    return old, new


def fold_too_far(context):
    for node in context.code.all(t.BuiltinCall):
        if node.builtin.name == "random":
            context.shortcuts.constants[node] = t.Constant(node.span, node.type, 0.5)


def mark_another_field(context):
    for plan in context.shortcuts.cell_indexes.values():
        plan.marked = "keen"


def forget_the_index(context):
    for plan in context.shortcuts.radius_indexes.values():
        plan.is_maintained = False


def copy_nothing(context):
    footprints: dict[object, Footprint] = context.shortcuts.footprints
    footprints |= {rule: replace(each, snapshots=set()) for rule, each in footprints.items()}


def fuse_all(context):
    first, *others = context.shortcuts.fused.values()
    for groups in others:
        first[0] += groups.pop()


def settle_all(context):
    context.shortcuts.agendas.clear()
    context.shortcuts.prefilters |= {rule: [rule.where] for rule in context.model.rules}


TRAPS = {
    "fold_constants": ("rule r for A:\n    x = random() + 7 mod -2.5", fold_too_far),
    "drop_needless_checks": (
        "rule r for A:\n    let big = x * 1e308\n    x = min(big * 10, 1)",
        everywhere("finite", t.Expr),
    ),
    "compare_squares": (
        # The square of this bound rounds to more than 2, and yet the root of 2 is not below it.
        "param root = 1.4142135623730951\nrule r:\n"
        "    total += count(a in A where length((a.n - a.n + 1, 1)) < root)",
        rewritten("word + 1 - enough", "word"),
    ),
    "use_live_counts": (
        "rule r:\n    destroy pick(A)\n    total += count(A) + count(a in A where a.n > 0)",
        everywhere("live_counts", t.Query),
    ),
    "index_lists_directly": (
        "rule r for A sequential:\n    peers += self\n    total += count(p in peers where p.n > 0)",
        lambda context: context.shortcuts.ranked.update(context.code.all(t.Query)),
    ),
    "keep_literals_off_the_heap": (
        "rule r for A sequential:\n    let b = spawn A\n    for a in [self, b, self]:\n"
        "        total += random()\n    for k in [1, 2]:\n        total += k * random()",
        everywhere("unallocated", t.Compose),
    ),
    "index_searches": (
        "rule r for A sequential:\n    total += count(near(A, 1))\n    pos = random_pos()",
        forget_the_index,
    ),
    "count_from_marks": (
        "setup:\n    for a in A:\n        destroy a\n"
        "    for c in Cell:\n        spawn A(pos = c.pos)\n"
        "rule r for A sequential:\n    n = count(a in around(A, 1) where a.n == n) mod 3",
        mark_another_field,
    ),
    "index_keys": (
        "rule r for A sequential:\n    total += pick(A)?.x else 0\n"
        "    if chance(20%): destroy self",
        rewritten("t0_keys_remove_slot(slot)", "pass"),
    ),
    "index_links": (
        "link L between A\nfn tie(a: A):\n    spawn L(source = a, target = pick(A) else a)\n"
        "setup:\n    for a in A:\n        tie(a)\n        tie(a)\n"
        "rule r where tick == 1:\n    for other in linked(L, at = last(A)):\n"
        "        for a in A:\n            tie(a)\n            tie(a)\n"
        "        total += other.x * count(links(L, at = other))",
        everywhere("read_in_place", t.Linked),
    ),
    "cache_paths": (
        "rule r for A sequential:\n    cell.open = chance(60%)\n"
        "    total += path_length((5, 5), through = open) else -1",
        rewritten("    if differs:", "    if not world.r0_cleared:"),
    ),
    "index_long_lists": (
        "var all: list[A]\nsetup:\n    all = [a for a in A]\n"
        "rule r for A sequential:\n    if chance(20%): destroy self\n    total += count(all)",
        rewritten("l0_forget_item(v1)", "pass"),
    ),
    "index_by_order": (
        "rule r for A sequential:\n    friend = pick(A)\n    x = random()\n"
        "    total += min(a.friend?.x for a in A) else 0",
        lambda context: [
            each.index.reads.referred_fields.clear() for each in context.shortcuts.ordered.values()
        ],
    ),
    "change_lists_in_place": (
        "var xs = [1, 2]\nrule r:\n    let old = xs\n    xs[0] += 1\n    total += old[0]",
        everywhere("borrowed", t.Expr),
    ),
    "cache_const_lists": (
        "const XS = [i, 2]\nparam i = 1\nvar junk: list[int]\n"
        "rule r:\n    total += XS[0]\n    junk = [7 for k in range(3000)]",
        rewritten("world.collections += 1", "pass"),
    ),
    "unroll_eight_cells": (
        "rule r for A:\n    total += count(around(Cell, n))",
        everywhere("eight_cells", t.Nearby),
    ),
    "step_between_cells": (
        "rule r for Cell:\n    for step in [(1, 0), (-2, 3), (-0.6, 0), (0, 0.6), (9, 0)]:\n"
        "        if let a = cell_at(pos - step), b = cell_at(pos + step):\n"
        "            total += a.pos.x * b.pos.y",
        rewritten("float(across) != dx or float(down) != dy", "False"),
    ),
    "bound_paths": (
        "fn seen(a: A) -> bool:\n    log a\n    return true\n"
        "rule r for A:\n    n = min(path_length(a) for a in A where seen(a)) else 0",
        everywhere("bounded_paths", t.Query),
    ),
    "fuse_sums": (
        "rule r for A sequential:\n    let a = sum(b.x for b in near(A, 2))\n"
        "    pos = random_pos()\n    total += a - sum(b.x for b in near(A, 2))",
        fuse_all,
    ),
    "skip_sorts": (
        "fn seen(a: A) -> bool:\n    log a\n    return true\n"
        "rule r for A:\n    n = count(a in near(A, 3) where seen(a))",
        everywhere("unsorted", t.Nearby),
    ),
    "read_results_in_place": (
        "rule r for A:\n    x = sum(a.n * count(near(A, 1, at = a)) for a in near(A, 2))",
        everywhere("read_in_place", t.Nearby),
    ),
    "skip_unused_keys": (
        "rule r for A sequential:\n    peers += self\n    x = sum(random() for p in peers)",
        everywhere("keyless", t.Items),
    ),
    "trust_counts": (
        "rule r for A sequential:\n    total += x\n    destroy pick(near(A, 1))",
        rewritten("(world.t0_living == world.t0_count)", "True"),
    ),
    "narrow_footprints": (
        "fn peek() -> float for A:\n    return x\n"
        "rule r for A:\n    friend = pick(A)\n    if let f = friend:\n        x += f.peek()",
        copy_nothing,
    ),
    "memoize_queries": (
        "rule r for A:\n    x += n\n    total += sum(a.x for a in A)",
        lambda context: [each.own_fields.clear() for each in context.shortcuts.memos.values()],
    ),
    "keep_agendas": (
        "setup:\n    spawn A(keen = true)\nrule r for A sequential where keen:\n    total += x\n"
        "    if let other = pick(A):\n        other.keen = true",
        lambda context: [
            setattr(a, "wakes_others", False) for a in context.shortcuts.agendas.values()
        ],
    ),
    "skip_idle_ticks": (
        "rule r every 4s:\n    total += 1\nrule s for A where chance(10%) or now > 9:\n    x += 1",
        lambda context: setattr(context.shortcuts, "idling", {}),
    ),
    "make_stencils": (
        "rule r for Cell:\n    open = (x + count(c in beside(Cell) where c.open)) mod 3 > 0\n"
        "    total += count(c in around(Cell, 1, at = pos + (1, 0)) where c.open)",
        lambda context: [
            each.searches.update(dict.fromkeys(context.code.all(t.Nearby), ((0, -1), (1, 0))))
            for each in context.shortcuts.stencils.values()
        ],
    ),
    "filter_before_shuffling": (
        "event Wake for A\non Wake:\n    keen = true\nsetup:\n    spawn A(keen = true)\n"
        "rule r for A sequential where keen:\n    total += x\n    send Wake to pick(A)",
        settle_all,
    ),
    "split_over_threads": (
        "rule r for A:\n    log count(near(A, 2))",
        lambda context: context.shortcuts.split.update(context.model.rules),
    ),
    "prefetch": (
        # Each faults once `total` has risen, which a look ahead sees before its own turn.
        "rule r for A sequential where 1 div (1 - int(total)) > 0:\n    total += 1",
        lambda context: [
            setattr(each, "condition", rule.where)
            for rule, each in context.shortcuts.prefetched.items()
        ],
    ),
    "draw_ahead": (
        "rule r for A sequential:\n    x = random()\n    if x < 0.3: destroy pick(A)",
        rewritten(" + 1, v", " + 0, v"),
    ),
    "free_temporary_lists": (
        "rule r for A sequential:\n    peers = [self, self]\n"
        "rule s for A sequential:\n    total += sum(p.x for p in peers)",
        lambda context: context.shortcuts.frees_lists.update(context.model.rules),
    ),
    "compact": (
        "rule r for A sequential:\n    total += friend?.x else 0\n    friend = pick(A)\n"
        "    if chance(20%): destroy self",
        rewritten("] = remap[", "] = 0 * remap["),
    ),
    "skip_checkpoints": (
        "var skill = 0\nplayer:\n    wants total\n    playouts skill\n    sees all\n"
        "rule r:\n    skill = 9\n    total += choose(range(3)) else 0\n    skill = 0",
        lambda context: context.shortcuts.spares_checkpoint.update(context.model.rules),
    ),
}


def test_every_pass_has_a_trap():
    """The last changes no kernel's text. `tests/engines/test_large_models.py` covers it."""
    assert [*TRAPS, "compile_separately"] == passes.NAMES


@pytest.mark.parametrize("name", TRAPS)
def test_a_broken_pass_is_caught(model, monkeypatch, as_if_large, name):
    rules, damage = TRAPS[name]
    engine = "native" if name == "split_over_threads" else "closures"

    def run(**options):
        every = "3s" if name == "skip_idle_ticks" else "1s"
        return outcome(
            model(CROWD + rules, ticks=5, record_every=every), engine, threads=2, **options
        )

    plain = run(skipped=["all"])
    assert run() == plain
    if callable(damage):
        monkeypatch.setattr(passes, "PASSES", [*passes.PASSES, damage])
    else:
        monkeypatch.setattr(
            program.Program, "__init__", spoiling(program.Program.__init__, *damage)
        )
    assert run() != plain


LISTS_THAT_OUTLIVE_A_TURN = {
    "a cached const": "const ODD = [1, 3, 5]\n"
    "rule r for A sequential:\n    total += [a.x for a in A][3] * ODD[n]",
    "a memo": "fn alike(m: int) -> list[A]:\n    return [a for a in A where a.n == m]\n"
    "rule r for A:\n    total += [x, x][1] * sum(a.x for a in alike(n))",
    "an outer local": "rule r:\n    let kept = [0.5]\n    for a in A:\n"
    "        let old = kept\n        kept = [a.x, 1]\n        total += old[0]",
    "a parameter": "fn f(xs: list[int]) -> int:\n    for i in range(30):\n"
    "        xs += [i, i, i][1]\n    return sum(xs)\nrule r for A:\n    total += f([n])",
    "a sent event": "event E:\n    xs: list[float]\non E as e:\n    total += sum(e.xs)\n"
    "rule r for A:\n    send E(xs = [x, n])",
    "a raised event": "event E:\n    xs: list[float]\non E as e:\n    for a in A:\n"
    "        let old = e.xs\n        e.xs = [a.x]\n        total += sum(old)\nrule r:\n    raise E",
    "a newborn": "kind B:\n    xs: list[float] = [random(), 1]\nrule r for A:\n    spawn B",
    "behaviors": "behavior Glow for A:\n    power: float = random()\n"
    "rule r for A sequential:\n    total += sum([x, 1])\n    attach Glow to self\n"
    "rule s for A:\n    total += sum(g.power for g in attached(self, Glow))",
    "a log": "rule r for A:\n    log [x, n]",
    "the index of a long list": "rule r for A sequential:\n"
    "    let xs = [i * (n + 2) for i in range(200)]\n"
    "    total += count(i in range(300) where i in xs and i > x)",
}


@pytest.mark.parametrize("keeper", LISTS_THAT_OUTLIVE_A_TURN)
def test_a_turn_frees_nothing_that_is_still_needed(model, keeper):
    world = model(CROWD + LISTS_THAT_OUTLIVE_A_TURN[keeper], ticks=3)
    assert outcome(world, "closures") == outcome(world, "closures", skipped=["all"])


DESK = "var desk: resource = 1\nevent Job for A\n"
VISITS = "on Job:\n    using desk:\n        wait 0.7s\nsetup:\n    for a in A: send Job to a\n"
CHANGES_BY_PROCESSES = {
    "a memo over a wait": "setup:\n    for i in range(4):\n"
    "        total += sum(a.x for a in A)\n        wait 1s\nrule r for A:\n    x += 1",
    "a memo over a call that waits": "fn nap():\n    wait 1s\nsetup:\n    while true:\n"
    "        total += count(a in A where a.n > 0)\n        nap()\nrule r for A:\n    n -= 1",
    "a memo of a capacity": "kind B:\n    post: resource\nsetup:\n    spawn B\n"
    "rule r:\n    for i in range(3):\n        total += sum(b.post.capacity for b in B)\n"
    "        for b in B: b.post += 1",
    "a memo of a queue": VISITS + "rule r:\n    for b in A where chance(10%):\n"
    "        total += count(a in A where a.x * 24 < desk.waiting)\n        destroy b",
    "a borrowed list": "var xs = [1, 2]\nfn late(ys: list[int]):\n    wait 2s\n    total += ys[0]\n"
    "setup:\n    late(xs)\nrule r:\n    xs[0] += 1",
    "a temporary list": "setup:\n    for a in A:\n        let xs = [a.x, 1]\n        wait 1s\n"
    "        total += xs[0]\nrule r for A:\n    total += sum([b.x for b in A][1:])",
    "a list in an awaited event": "event E:\n    xs: list[float]\nsetup:\n    while true:\n"
    "        let e = wait for E\n        total += sum(e.xs)\n"
    "rule r for A sequential:\n    raise E(xs = [x, n])\n    x = sum([x, 1][1:])",
    "fused sums": "on Job:\n    let a = sum(b.x for b in near(A, 2))\n    wait 1s\n"
    "    total += a - sum(b.x for b in near(A, 2))\n"
    "rule r for A:\n    x += 1\n    send Job to self",
    "a prefilter": "on Job:\n    using desk:\n        for a in A: a.keen = true\n"
    "setup:\n    desk = 0\n    send Job to first(A)\n    spawn A(keen = true)\n"
    "rule r for A sequential where keen:\n    total += x\n    desk = 1",
    "a prefilter on a resource": "rule r for A sequential where desk.capacity > n:\n"
    "    total += x\n    desk += 1",
    "idle ticks and a queue": VISITS + "rule r where desk.waiting == 21:\n    total += now",
    "idle ticks and a utilisation": "setup:\n    using desk:\n        wait 1s\n"
    "rule r where desk.utilisation < 0.4:\n    total += now",
    "an agenda and a queue": VISITS + "rule r for A where desk.waiting < 22:\n    total += now",
    "an agenda and a process": "on Job:\n    wait 2.5s\n    keen = true\n"
    "setup:\n    send Job to first(A)\nrule r for A where keen:\n    total += now",
}


@pytest.mark.parametrize("name", CHANGES_BY_PROCESSES)
def test_passes_hold_back_at_waits_and_resources(model, as_if_large, name):
    world = model(CROWD + DESK + CHANGES_BY_PROCESSES[name], ticks=6, record_every="6s")
    plain = outcome(world, "closures", skipped=["all"])
    assert not isinstance(plain[1], list) and outcome(world, "closures") == plain


def spoiling(lower, old, new):
    def lower_and_spoil(self, *given):
        lower(self, *given)
        library: Library = self.library
        spoilt = [kernel for kernel in library.kernels.values() if old in kernel.source]
        assert spoilt
        for kernel in spoilt:
            library.kernels[kernel.name] = replace(kernel, source=kernel.source.replace(old, new))

    return lower_and_spoil


def test_a_node_that_is_not_described_counts_as_unsafe(model):
    class Novel(t.Statement):
        pass

    checked = model(CROWD + "rule r for A:\n    x = count(near(A, 2))")._scenario.model
    (rule,) = checked.rules
    assert rule in passes.run_passes(checked, program.Options()).shortcuts.split
    rule.body.append(Novel(rule.span))
    shortcuts = passes.run_passes(checked, program.Options()).shortcuts
    assert rule not in shortcuts.split and rule not in shortcuts.footprints


def test_passes_are_left_out_by_name(write, cli, monkeypatch):
    write("a.rules", CROWD)
    monkeypatch.setenv("RULESIM_SKIP", "skip_sort")
    assert "did you mean `skip_sorts`" in cli("run", "a.rules").err


def test_a_metric_that_searches_compiles_no_rule_again(model):
    def sources(rules):
        lowered = program.Program(model(rules)._scenario.model, program.Options())
        library = lowered.library
        steps = [lowered.beginning, *lowered.setups, *lowered.rules, *lowered.checks]
        kernels = library.reached(step.kernel for step in steps)
        named = {name.removeprefix("world.") for kernel in kernels for name in kernel.names}
        return kernels, {k: v for k, v in (library.arrays | library.scalars).items() if k in named}

    rules = CROWD + "rule r for A every 2s sequential:\n    pos = vacant(A)?.pos else pos\n"
    assert sources(rules) == sources(rules + "metric m = count(near(A, 2, at = (1, 1)))")


def test_a_length_compares_as_its_root_does(model, engine):
    metrics = {"below": "<", "up_to": "<=", "above": ">", "from": ">="}
    rules = "param bound = 1.0\nparam spots: list[vec] = []\n" + "".join(
        f"metric n_{name} = count(v in spots where length(v) {op} bound)\n"
        for name, op in metrics.items()
    )
    loaded, rng = model(rules, ticks=1), random.Random(1)
    assert len(passes.run_passes(loaded._scenario.model, program.Options()).shortcuts.squares) == 4
    edges = [0.0, -0.0, -1.0, 5e-324, 1.5e-162, 3e-160, 2**0.5, 1.0, 1.3e154, 1.4e154, 1.79e308]
    for bound in [*edges, *(10 ** rng.uniform(-3, 3) for _ in range(60))]:
        turns = [rng.uniform(0, 2) for _ in range(40)]
        spots = [(bound * math.cos(turn), bound * math.sin(turn)) for turn in turns]
        spots += [(0.0, 0.0), (bound, 0.0), (math.nextafter(bound, 0), 0.0), (2.3e-162, 0.0)]
        lengths = np.array([math.sqrt(x * x + y * y) for x, y in spots])
        expected = [lengths < bound, lengths <= bound, lengths > bound, lengths >= bound]
        found = loaded.set(bound=bound, spots=spots).run().metrics
        assert [*found.values()] == [each.sum() for each in expected], bound


@pytest.mark.parametrize("order", ["", "sequential"])
def test_lists_and_links_are_fetched_early_while_they_change(model, engine, as_if_large, order):
    rules = f"""
link Tie between A
rule gossip for A {order}:
    if n > 0:
        x = sum(a.x for a in peers) + sum(a.x for a in linked(Tie))
    n = random_int(0, 2)
rule mingle for A sequential:
    if let other = pick(a in A where a != self):
        peers += other
        spawn Tie(source = self, target = other)
        if chance(20%):
            destroy other
            spawn A
"""
    loaded = model(CROWD + rules, ticks=8)
    checked = loaded._scenario.model
    prefetched = passes.run_passes(checked, program.Options()).shortcuts.prefetched
    assert len(prefetched[checked.rules[0]].followed) == 2
    assert outcome(loaded, engine) == outcome(loaded, "closures", skipped=["all"])


@pytest.mark.parametrize(
    "clauses",
    [
        "sequential by x * 1e308 * 9 where tick >= 3",
        "sequential by x * 1e308 * 9 every 3s",
        "where now >= x * 1e308 * 9 - x * 1e308 * 9 and tick >= 3",
    ],
)
def test_a_fault_in_the_head_of_a_rule_comes_before_the_rule_is_due(model, clauses):
    loaded = model(CROWD + f"rule r for A {clauses}: n += 1", ticks=5, record_every="5s")
    _, [(message, [where])] = outcome(loaded, "closures")
    assert message == "this number is out of range" and "at tick 1," in where


@pytest.mark.parametrize("edges", ["bounded", "wrap"])
@pytest.mark.parametrize("radius", ["0.9", "1.9", "reach"])
def test_a_stencil_reaches_the_cells_that_a_side_cuts_short(model, edges, radius):
    rules = f"""
        param reach = 2.8
        space 12.25 by 11.5 {edges}
        cells:
            n: int
        rule r for Cell: n = count(near(Cell, {radius}))
        metric pairs = sum(c.n for c in Cell)
    """
    size = np.array([12.25, 11.5])
    sides = [(np.arange(side) + np.minimum(np.arange(side) + 1, side)) / 2 for side in size]
    centres = np.stack(np.meshgrid(*sides), axis=-1).reshape(-1, 2)
    gaps = np.abs(centres[:, None] - centres)
    gaps = np.minimum(gaps, size - gaps) if edges == "wrap" else gaps
    within = np.linalg.norm(gaps, axis=-1) <= float(radius.replace("reach", "2.8"))
    assert model(rules, ticks=1).run().metrics["pairs"] == within.sum() - len(centres)


def test_a_sequential_rule_may_wait_on_a_field_of_a_links_end(model, as_if_large):
    rules = """
link Tie between A
setup:
    for a in A: spawn Tie(source = a, target = a)
rule r for Tie sequential where source.n >= 0: total += 1
"""
    assert model(CROWD + rules, ticks=1).run().metrics["total"] == 24


def test_idle_ticks_are_skipped_round_an_if_let_with_several_bindings(model):
    rules = """
rule befriend for A every 3s: friend = self
rule r for A:
    if let a = friend, b = a.friend:
        total += 1
"""
    assert model(CROWD + rules, ticks=6, record_every="6s").run().metrics["total"] == 24 * 4
