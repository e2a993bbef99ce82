"""`std/geometry` against polygons clipped in exact arithmetic, and shapes laid out on a plane."""

import itertools
import math
import random
from fractions import Fraction
from functools import cache

import numpy as np
import pytest

SIGHT = """
use "std/geometry"
space {space}
param starts: list[vec] = []
param ends: list[vec] = []
kind Line:
    places: list[vec]
setup:
    for i in range(count(starts)):
        spawn Line(places = sight_line(starts[i], ends[i]))
"""
# The oracle counts in 120ths of a cell, so that every corner and every end is a pair of ints.
UNIT = 120
HEXAGON = ((0, -80), (60, -40), (60, 40), (0, 80), (-60, 40), (-60, -40))


def centre(column, row, is_hex):
    return column * UNIT + ((30, 90)[row % 2] if is_hex else 60), row * UNIT + 60


@cache
def clipped(start, step, corners):
    """The shares of a step between which it lies in a convex polygon, if it does for any length."""
    low, high = 0, 1
    for (x, y), (next_x, next_y) in zip(corners, corners[1:] + corners[:1], strict=True):
        depth = (next_x - x) * (start[1] - y) - (next_y - y) * (start[0] - x)
        rate = (next_x - x) * step[1] - (next_y - y) * step[0]
        if depth < 0 and depth + rate < 0:
            return None
        if depth < 0:
            low = max(low, Fraction(-depth, rate))
        elif depth + rate < 0:
            high = min(high, Fraction(-depth, rate))
    return (low, high) if low < high and any(step) else None


def cells_met(a, b, size, is_hex, wraps):
    """Each cell that the line passes through or runs along, with the share at which it enters."""
    step = [to - at for at, to in zip(a, b, strict=True)]
    if wraps:
        step = [min((d, d - side, d + side), key=abs) for d, side in zip(step, size, strict=True)]
    # On each axis, the cells within reach: their number, where they begin, and how long they are.
    spans = [
        [
            (line, begin, min(UNIT, side - line * UNIT))
            for lap in ((-1, 0, 1) if wraps else (0,))
            for line in range(math.ceil(side / UNIT))
            if min(0, d) - 2 * UNIT < (begin := lap * side + line * UNIT - at) < max(0, d) + UNIT
        ]
        for at, d, side in zip(a, step, size, strict=True)
    ]
    met = {}
    for (column, left, width), (row, top, height) in itertools.product(*spans):
        if is_hex:
            start, corners = (-left - centre(0, row, True)[0], -top - 60), HEXAGON
        elif (step[0] == 0 and left + width == 0) or (step[1] == 0 and top + height == 0):
            # A square holds its left and top sides, and not the other two.
            continue
        else:
            start, corners = (-left, -top), ((0, 0), (width, 0), (width, height), (0, height))
        if shares := clipped(start, tuple(step), corners):
            met[column, row] = shares[0]
    for x, y in (a, b):
        met.pop((x // UNIT, y // UNIT), None)
    return met


def check_sight(model, engine, space, pairs):
    words = space.split()
    size = [int(Fraction(side) * UNIT) for side in (words[0], words[2])]
    starts, ends = ([(x / UNIT, y / UNIT) for x, y in side] for side in zip(*pairs, strict=True))
    world = model(SIGHT.format(space=space), engine, starts=starts, ends=ends).start()
    seen = {}
    for (a, b), line in zip(pairs, world.entities("Line"), strict=True):
        found = seen[a, b] = [(math.floor(x), math.floor(y)) for x, y in line["places"]]
        met = cells_met(a, b, size, "hex" in words, "wrap" in words)
        assert sorted(found) == sorted(met), (a, b)
        assert [met[cell] for cell in found] == sorted(met.values()), (a, b)
    assert all(sorted(seen[a, b]) == sorted(seen[b, a]) for a, b in pairs)


SPACES = ["9 by 9 hex bounded", "9 by 10 hex wrap", "5 by 4 bounded", "5 by 4 wrap"]


@pytest.mark.parametrize("space", SPACES)
def test_sight_between_all_centres(model, space):
    columns, rows, is_hex = int(space.split()[0]), int(space.split()[2]), "hex" in space
    centres = [centre(x, y, is_hex) for x in range(columns) for y in range(rows)]
    pairs = list(itertools.product(centres, repeat=2))
    check_sight(model, "native" if is_hex else "closures", space, pairs)


@pytest.mark.parametrize("space", [*SPACES, "9 by 9 hex open", "8.5 by 7.25 wrap"])
def test_sight_between_places_that_are_not_centres(model, space):
    """The coarse places lie on sides and corners often, and the fine ones seldom."""
    luck, words = random.Random(1), space.split()
    size = [int(Fraction(side) * UNIT) for side in (words[0], words[2])]
    pairs = [
        [tuple(luck.randrange(0, side, grain) for side in size) for end in range(2)]
        for grain in (1, 10, 30, 120)
        for _ in range(15)
    ]
    check_sight(model, "closures", space, [*pairs, *((b, a) for a, b in pairs)])


SHAPES = """
use "std/geometry"
{space}
param places: list[vec] = []
kind Case:
    circle: float?
    line: float?
setup:
    for i in range(count(places) div 4):
        let p = places[4 * i:4 * i + 4]
        spawn Case(circle = touches_circle(p[0], p[1], p[2], 1.5),
                   line = crosses_line(p[0], p[1], p[2], p[3]))
"""


@pytest.mark.parametrize("space", ["", "space 10 by 8 hex bounded", "space 10 by 8 wrap"])
def test_steps_meet_circles_and_lines_and_their_copies_round_a_torus(model, engine, space):
    luck, cases = np.random.default_rng(1), []
    for reach in (2, 6, 25) * 60:
        start, a, b = luck.uniform((0, 0), (10, 8), (3, 2))
        cases.append([start, luck.uniform(-reach, reach, 2), a, b])
    places = [tuple(place.tolist()) for case in cases for place in case]
    world = model(SHAPES.format(space=space), engine, places=places).start()
    laps = range(-4, 5) if "wrap" in space else [0]
    shifts = np.array([(10 * x, 8 * y) for x in laps for y in laps])
    for found, (start, step, a, b) in zip(world.entities("Case"), cases, strict=True):
        gaps = a + shifts - start
        shares, alongs = np.linalg.solve(np.array([step, a - b]).T, gaps.T)
        crossed = shares[(shares > 0) & (shares <= 1) & (alongs >= 0) & (alongs <= 1)]
        assert found["line"] == pytest.approx(min(crossed, default=None))
        # The step is in a circle for half a chord on either side of where it passes closest.
        closest = gaps @ step / (step @ step)
        spare = 1.5**2 - ((gaps - closest[:, None] * step) ** 2).sum(axis=1)
        closest, half = closest[spare >= 0], np.sqrt(spare[spare >= 0] / (step @ step))
        touched = (closest - half)[(closest - half <= 1) & (closest + half >= 0)].clip(0)
        assert found["circle"] == pytest.approx(min(touched, default=None))


def test_a_function_that_takes_a_name_leaves_the_library_alone(model):
    rules = """
        fn on_torus() -> int:
            return 10
        use "std/geometry"
        fn grid_axes() -> int:
            return 20
        fn range() -> int:
            return 30
        fn offset(n: int) -> int:
            return n + 1
        fn dot(a: vec, b: vec) -> float:
            return 0
        metric mine = offset(1) + dot((1, 1), (1, 1)) + on_torus() + grid_axes() + range()
        metric cells = count(sight_line((0.5, 0.5), (4.5, 0.5)))
        metric touch = touches_circle((0, 0), (10, 0), (6, 0), 1)
    """
    assert model(rules, ticks=0).run().metrics == {"mine": 62, "cells": 3, "touch": 0.5}
