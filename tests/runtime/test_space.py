"""Searches against a scan of all pairs, and paths against SciPy's breadth-first search."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.sparse import lil_array
from scipy.sparse.csgraph import shortest_path

EDGES = ["wrap", "bounded", "open"]
SEARCHES = """
    param width = 10.0
    param height = 10.0
    param radius = 1.0
    space width by height {edges}
    kind A:
        pos: vec
        by_distance: list[A]
        by_square: list[A]
        by_side: list[A]
        by_cell: list[A]
    rule look for A:
        for other in near(A, radius):
            by_distance += other
        for other in around(A, floor(radius)):
            by_square += other
        for other in beside(A):
            by_side += other
        for other in here(A):
            by_cell += other
"""
# Eighths are exact in floats, so many pairs lie at exactly the radius.
eighths = st.integers(-40, 200).map(lambda n: n / 8)


def gaps(values, size, wraps):
    apart = np.abs(values[:, None] - values[None, :])
    return np.minimum(apart, size - apart) if wraps else apart


@pytest.mark.parametrize("edges", EDGES)
def test_searches_find_what_a_scan_of_all_pairs_does(model, engine, edges):
    loaded = model(SEARCHES.format(edges=edges), engine)

    @settings(
        max_examples=60,
        deadline=None,
        derandomize=True,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(
        st.lists(st.tuples(eighths, eighths), max_size=90),
        st.tuples(st.integers(1, 20), st.integers(1, 20)),
        st.sampled_from([0, 0.125, 0.625, 1, 1.25, 2.5, 5, 9.75, 40]),
    )
    def check(places, size, radius):
        world = loaded.set(width=size[0], height=size[1], radius=radius).start()
        for place in places:
            world.spawn("A", pos=place)
        world.step()
        pos, wraps = world.field("A", "pos"), edges == "wrap"
        cells = np.floor(pos)
        dx, dy = (gaps(pos[:, axis], size[axis], wraps) for axis in (0, 1))
        across, down = (gaps(cells[:, axis], size[axis], wraps) for axis in (0, 1))
        on_grid = ((pos >= 0) & (pos < size)).all(axis=1)[None, :]
        expected = {
            "by_distance": np.sqrt(dx * dx + dy * dy) <= radius,
            "by_square": on_grid & (np.maximum(across, down) <= int(radius)),
            "by_side": on_grid & (across + down == 1),
            "by_cell": on_grid & (across + down == 0),
        }
        for name, pairs in expected.items():
            np.fill_diagonal(pairs, False)
            assert list(world.field("A", name)) == [list(np.flatnonzero(row) + 1) for row in pairs]

    check()


@pytest.mark.parametrize("precision", ["single", "double"])
@pytest.mark.parametrize("edges", EDGES)
def test_indexes_stay_right_while_a_sequential_rule_changes_the_world(
    model, engine, edges, precision
):
    rules = f"""
        space 12 by 9 {edges}
        kind A:
            pos: vec = random_pos()
        var checks: int
        var wrong: int
        setup:
            for i in range(40):
                spawn A
        fn audit() for A:
            let r = distance(pick(A)?.pos else pos)
            let found = sum(random_of(a) for a in near(A, r))
            wrong += int(found != sum(random_of(a) for a in A where a != self and distance(a) <= r))
            let mine = cell_at(pos)
            let sharing = count(a in A where a != self and exists(mine) and cell_at(a) == mine)
            wrong += int(count(here(A)) != sharing)
            if let free = vacant(A):
                wrong += count(a in A where cell_at(a) == free)
            checks += 1
        fn random_of(a: A) -> float:
            return sqrt(abs(a.pos.x) + 2)
        rule churn for A sequential:
            audit()
            pos += random_direction() * (0.2 if chance(70%) else 6)
            if let other = pick(near(A, 2)) where chance(30%):
                other.pos = random_pos()
            if chance(15%) and count(A) > 20:
                destroy pick(near(A, 4))
            if chance(15%) and count(A) < 60:
                spawn A(pos = pos)
            audit()
        rule drift for A:
            pos.x -= 1e-9
        metric checks = checks
        metric wrong = wrong
    """
    metrics = model(rules, engine, precision=precision, ticks=25).run().metrics
    assert metrics["wrong"] == 0 and metrics["checks"] > 800


def test_single_precision_never_rounds_onto_the_far_edge(model, engine):
    for edges in ("wrap", "bounded"):
        world = model(
            f"space 200 by 200 {edges}\nkind A:\n    pos: vec", engine, precision="single"
        ).start()
        x, y = world.spawn("A", pos=(199.9999999, -1e-17))["pos"]
        assert 0 <= x < 200 and y == 0


@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.parametrize("edges", ["wrap", "bounded"])
def test_paths_are_shortest_as_walls_change(model, engine, edges, diagonal):
    width, height, way = 9, 7, f"through = open, diagonal = {str(diagonal).lower()}"
    rules = f"""
        space {width} by {height} {edges}
        phases build, ask
        cells:
            open: bool
            steps: int?
            next: Cell?
            nearest: int?
        var goal: Cell?
        rule choose in build:
            goal = pick(Cell)
        rule rebuild for Cell in build:
            open = chance(62%)
        rule measure for Cell in ask:
            nearest = min(path_length(c, {way}) for c in Cell where c.x == 0)
            if let end = goal:
                steps = path_length(end, {way})
                next = next_step(end, {way})
    """
    world = model(rules, engine).start()
    moves = [
        (x, y) for x in (-1, 0, 1) for y in (-1, 0, 1) if (x or y) and (diagonal or not (x and y))
    ]

    def neighbours(cell):
        places = [(cell % width + dx, cell // width + dy) for dx, dy in moves]
        inside = [
            (x, y) for x, y in places if edges == "wrap" or (0 <= x < width and 0 <= y < height)
        ]
        return [y % height * width + x % width for x, y in inside]

    def lengths_to(goal, is_open):
        graph = lil_array((width * height, width * height))
        for cell in [goal, *np.flatnonzero(is_open)]:
            graph[cell, neighbours(cell)] = 1
        return shortest_path(graph.tocsr(), unweighted=True, indices=goal)

    for _ in range(8):
        world.step()
        is_open, goal = world.field("Cell", "open"), world["goal"].id
        expected = lengths_to(goal, is_open)
        nearest = np.min([lengths_to(row * width, is_open) for row in range(height)], axis=0)
        assert np.array_equal(np.nan_to_num(world.field("Cell", "steps"), nan=np.inf), expected)
        assert np.array_equal(np.nan_to_num(world.field("Cell", "nearest"), nan=np.inf), nearest)
        for cell, step in enumerate(world.field("Cell", "next")):
            if np.isinf(expected[cell]) or cell == goal:
                assert step == (goal if cell == goal else -1)
            else:
                assert step in neighbours(cell) and expected[step] == expected[cell] - 1
                assert is_open[step] or step == goal


@pytest.mark.parametrize("edges", EDGES)
@pytest.mark.parametrize("sequential", ["", "sequential"])
def test_counting_by_a_field_stays_right_as_it_changes(model, engine, edges, sequential):
    rules = f"""
        space 19 by 9 {edges}
        kind A:
            pos: vec
            group: int = random_int(0, 2)
        var wrong: int
        var found: int
        setup:
            for i in range(70):
                spawn A(pos = vacant(A)?.pos else (0, 0))
        rule audit for A {sequential}:
            let reach = random_int(0, 9)
            let place = pos if chance(70%) else random_pos()
            if chance(20%):
                group = random_int(0, 2) if tick != 6 else 128 * random_int(-1, 2) + group
            let counted = count(a in around(A, reach, at = place) where a.group == group)
            let summed = sum(int(a.group == group) for a in around(A, reach, at = place))
            wrong += int(counted != summed)
            found += counted
            group = group mod 128
        rule move for A sequential where chance(10%):
            pos = random_pos() if tick == 3 else vacant(A)?.pos else pos
        rule spread_out for A sequential where any(here(A)) and tick > 3:
            pos = vacant(A)?.pos else pos
        metric wrong = wrong
        metric found = found
    """
    metrics = model(rules, engine, ticks=10).run().metrics
    assert metrics["wrong"] == 0 and metrics["found"] > 1000


@pytest.mark.parametrize("edges", EDGES)
def test_a_cell_that_is_cut_short_has_its_centre_inside(model, engine, edges):
    rules = f"""
        space 2.25 by 1.5 {edges}
        cells:
            found: int
        kind A:
            pos: vec
        setup:
            for c in Cell:
                spawn A(pos = c.pos)
        rule look for A:
            cell.found += count(near(Cell, 0))
    """
    world = model(rules, engine).start()
    world.step()
    centres = [[x, y] for y in (0.5, 1.25) for x in (0.5, 1.5, 2.125)]
    assert world.field("A", "pos").tolist() == world.field("Cell", "pos").tolist() == centres
    assert world.field("Cell", "found").tolist() == [1] * 6
