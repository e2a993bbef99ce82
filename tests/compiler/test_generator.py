"""The generator has no blind spot: it reaches every node, built-in, form of rule and pass.

So a new node, built-in or pass fails here until `generator/lists.py` can write a use of it.

Rare things take many programs to find. `snapshots/rare_seeds.json` lists the later seeds that had
them, and those are tried early. After a change to the generator these tests are only slower, until
`UPDATE_SNAPSHOTS=1` rewrites the list.
"""

import json
import os
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cache
from itertools import product, starmap

import pytest
from conftest import ROOT
from generator import CASES, SUBJECTS, generate

import rulesim
from rulesim.compiler.analysis.code import ModelCode
from rulesim.compiler.options import Options
from rulesim.compiler.passes import NAMES, PASSES, PassContext, Shortcuts
from rulesim.compiler.program import Program
from rulesim.language.check.code.queries import QUERIES, SOURCES
from rulesim.language.ir import nodes as t
from rulesim.language.ir.builtins import BUILTINS
from rulesim.language.syntax.nodes import Node
from rulesim.runtime.compiled import compile_scenario
from rulesim.runtime.simulation import Simulation

# The tests share their programs, and each stops as soon as it has seen all that it looks for.
pytestmark = pytest.mark.xdist_group("generator")
FIRST_PROGRAMS, MOST_PROGRAMS = 60, 5000
RARE_SEEDS = ROOT / "tests/snapshots/rare_seeds.json"
# The sorts of subject whose rules a pass declines. It must fire on all the others.
DECLINED = {
    "narrow_footprints": {"world"},
    "keep_agendas": {"world"},
    "make_stencils": {"kind", "component", "link", "behavior", "world"},
    "filter_before_shuffling": {"behavior", "world"},
    "split_over_threads": {"world"},
    "prefetch": {"cells", "behavior", "world"},
    "draw_ahead": {"cells", "behavior", "world"},
    # These programs are too small for it, unless they run `as_if_large`.
    "compile_separately": set(SUBJECTS),
}


@pytest.fixture(scope="module")
def scenario_of(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")

    @cache
    def scenario_of(seed):
        program = generate(seed)
        (folder / "main.rules").write_text(program.rules)
        (folder / "main.toml").write_text(f'rules = "main.rules"\n{program.scenario}')
        return rulesim.load(folder / "main.toml")._scenario

    return scenario_of


def never_seen(name, wanted, seen_in):
    """What is left of `wanted` after all programs. `seen_in` is given a seed, and what is left."""
    left, useful, rare = set(wanted), [], json.loads(RARE_SEEDS.read_text())
    for seed in dict.fromkeys([*range(FIRST_PROGRAMS), *rare.get(name, ()), *range(MOST_PROGRAMS)]):
        if seen := left.intersection(seen_in(seed, left)):
            left -= seen
            useful.append(seed)
        if not left:
            break
    if os.environ.get("UPDATE_SNAPSHOTS"):
        rare[name] = [seed for seed in useful if seed >= FIRST_PROGRAMS]
        RARE_SEEDS.write_text(json.dumps(rare) + "\n")
    return left


def test_every_node_is_generated(scenario_of):
    nodes = {each for each in vars(t).values() if isinstance(each, type) and issubclass(each, Node)}
    builtins = {each.signature for entries in BUILTINS.values() for each in entries}

    def seen_in(seed, _):
        for node in ModelCode(scenario_of(seed).model).nodes:
            yield type(node)
            if isinstance(node, t.BuiltinCall):
                yield node.builtin.signature
            elif isinstance(node, t.Call) and node.is_recursive:
                yield node.function.title
            elif isinstance(node, t.Query | t.Source):
                # The name of the query or the source, as it is written.
                yield node.span.text.partition("(")[0]

    wanted = {*nodes - {Node, t.Expr, t.Statement}, *builtins, *QUERIES, *SOURCES}
    wanted |= {f"fn {name}{other}" for name in ("ask", "act") for other in ("", "_again")}
    assert not never_seen("nodes", wanted, seen_in)


def test_every_subject_takes_a_turn_with_every_order_and_trigger(scenario_of):
    """A rule whose body never runs would test nothing."""

    def pairs_of(subject, form):
        order, trigger, *_ = form.split(", ")
        return {(subject, order), (subject, trigger)}

    def seen_in(seed, left):
        if (case := pairs_of(*CASES[seed % len(CASES)])) & left:
            scenario = scenario_of(seed)
            compiled = compile_scenario(scenario, "closures", coverage=True)
            (rank,) = (i for i, rule in enumerate(scenario.model.rules) if "lead" in rule.name)
            with suppress(rulesim.RunError):
                yield from case if Simulation(scenario, compiled).run(1).coverage[rank] else ()

    assert not never_seen("turns", set().union(*starmap(pairs_of, CASES)), seen_in)


def subject_of(rule):
    if rule.behavior or not rule.subject:
        return "behavior" if rule.behavior else "world"
    if rule.subject.is_cell or rule.subject.is_link:
        return "cells" if rule.subject.is_cell else "link"
    return "kind" if rule.subject.is_kind else "component"


def passes_that_note_something(model):
    context = PassContext(model, Options(), Shortcuts())
    for each in PASSES:
        before = {name: copy(noted) for name, noted in vars(context.shortcuts).items()}
        each(context)
        if vars(context.shortcuts) != before:
            yield each.__name__


def code_of_a_tick(model, *skipped):
    program = Program(model, Options(skipped=frozenset(skipped)))
    steps = [step.kernel for step in (*program.rules, *program.checks)]
    kernels = program.library.reached(filter(None, [*steps, program.look_ahead()]))
    return [kernel.source for kernel in kernels]


def test_every_pass_fires_on_every_subject_that_it_accepts(scenario_of):
    """A pass fires on a rule if leaving it out changes the code of a model with only that rule."""

    def seen_in(seed, left):
        # A program's rules are mostly for the subject of its first.
        if CASES[seed % len(CASES)][0] not in {subject for _, subject in left}:
            return
        whole = scenario_of(seed).model
        for rule in whole.rules:
            subject = subject_of(rule)
            nothing_else = {
                name: [] for name in ("setups", "metrics", "invariants", "stops", "tests")
            }
            of_hooks = {hook: each for hook, each in whole.processes.items() if each.event}
            model = replace(whole, rules=[rule], processes=of_hooks, **nothing_else)
            names = list(passes_that_note_something(model))
            assert not [name for name in names if subject in DECLINED.get(name, ())]
            names = [name for name in names if (name, subject) in left]
            code = names and code_of_a_tick(model)
            yield from ((name, subject) for name in names if code_of_a_tick(model, name) != code)

    accepted = [(n, s) for n, s in product(NAMES, SUBJECTS) if s not in DECLINED.get(n, ())]
    assert not never_seen("passes", accepted, seen_in)
