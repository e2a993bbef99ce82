"""Each sort of subject with each form of rule takes as many turns as arithmetic says."""

import pytest

WORLD = """
space 4 by 3 wrap
component Clocked:
    rest: timer = 3s
    turns: int
kind Ant has Clocked
cells has Clocked
link Bond between Ant has Clocked
behavior OnAnt for Ant
behavior OnCell for Cell
var taken: int[Form]
var wait: timer = 3s
setup:
    for i in range(5): spawn Ant with OnAnt
    for a in Ant where a != first(Ant): spawn Bond(source = a, target = a)
    for c in Cell where c.x < 2: attach OnCell to c
metric taken[form in Form] = taken[form]
"""
# How a rule names its subject, and how many of those there are.
SUBJECTS = {
    "kind": ("rule {} for Ant", 5),
    "component": ("rule {} for Clocked", 5 + 12 + 4),
    "cells": ("rule {} for Cell", 12),
    "link": ("rule {} for Bond", 4),
    "behavior": ("rule OnAnt.{}", 5),
    "behavior of cells": ("rule OnCell.{}", 6),
    "world": ("rule {}", 1),
}
# The ticks from 1 to 12 in which each is due.
TRIGGERS = {
    "": range(1, 13),
    "every 4s": [4, 8, 12],
    "every 2.5s": [3, 5, 8, 10],
    "where rest.done": range(3, 13),
    "where not rest.done": [1, 2],
    "where tick == 7": [7],
    "where now >= 9s": range(9, 13),
    "where tick > 10 or now < 2s": [1, 11, 12],
}


@pytest.mark.parametrize(
    ("subject", "engine"), [*((each, "closures") for each in SUBJECTS), ("cells", "native")]
)
def test_a_rule_takes_its_turns(model, engine, subject):
    head, population = SUBJECTS[subject]
    orders = ["", "sequential", *([] if subject == "world" else ["sequential by turns"])]
    forms = [(order, trigger) for order in orders for trigger in TRIGGERS]
    rules = [f"enum Form: {', '.join(f'f{rank}' for rank in range(len(forms)))}"]
    for rank, (order, trigger) in enumerate(forms):
        trigger = trigger.replace("rest", "wait") if subject == "world" else trigger
        rules.append(f"{head.format(f'r{rank}')} {order} {trigger}: taken[f{rank}] += 1")
    found = model(WORLD + "\n".join(rules), engine, ticks=12).run().metrics
    assert list(found.values()) == [population * len(TRIGGERS[trigger]) for _, trigger in forms]


def test_run_rule_makes_a_rule_due_on_every_thread(write, cli, as_if_large):
    rules = """
        kind A:
            n: int
        rule r for A every 9s: n += sum(i for i in range(3))
        test "it runs":
            for i in range(40): spawn A
            run rule r
            expect sum(a.n for a in A) == 40 * 3
    """
    assert cli("test", write("a.rules", rules), "--jobs", 2, "--engine", "native").code == 0
