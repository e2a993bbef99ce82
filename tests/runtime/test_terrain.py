"""Hexes, corners and costs, against NetworkX on a graph made from cube coordinates."""

from itertools import product

import networkx as nx
import pytest

import rulesim
from rulesim.kernel import library
from rulesim.runtime.compiled import compile_scenario
from rulesim.runtime.simulation import Simulation

RULES = """
    use "std/geometry"
    param width = 7
    param height = 6
    param reach = 2
    space width by height {shape}
    cells:
        open: bool = chance(75%)
        slow: float = pick([0.0, 0.5, 1.0, 3.25]) else 0
        mud: int = random_int(1, 4)
        near: list[Cell]
        sides: list[Cell]
        heat: int
        costs: list[float]
        steps: list[int]
        muds: list[int]
        nexts: list[int]
    kind Unit:
        pos: vec = random_pos()
        near: list[Unit]
        sides: list[Unit]
    setup:
        for i in range(25):
            spawn Unit
    rule warm for Cell:
        heat = sum(c.mud for c in beside(Cell)) + 100 * sum(c.mud for c in around(Cell, 2))
    rule look for Unit:
        near = [u for u in around(Unit, reach)]
        sides = [u for u in beside(Unit)]
    rule survey for Cell:
        near = [c for c in around(Cell, reach)]
        sides = [c for c in beside(Cell)]
        costs = [path_length(c, through = open, cost = slow{how}) else -1 for c in Cell]
        muds = [path_length(c, through = open, cost = mud{how}) else -1 for c in Cell]
        steps = [path_length(c, through = open{how}) else -1 for c in Cell]
        nexts = [number(next_step(c, through = open, cost = slow{how})) for c in Cell]
    fn number(c: Cell?) -> int:
        return (c?.y else 0) * width + (c?.x else -1)
"""
AXIAL = [(1, 0), (1, -1), (0, -1), (-1, 0), (-1, 1), (0, 1)]


def grid(width, height, shape, diagonal):
    graph = nx.DiGraph()
    for y, x in product(range(height), range(width)):
        graph.add_node(y * width + x)
        ends = [(x + a, y + b) for a, b in product((-1, 0, 1), repeat=2) if diagonal or not a * b]
        if "hex" in shape:
            ends = [(x - y // 2 + q + (y + r) // 2, y + r) for q, r in AXIAL]
        for a, b in ends:
            a, b = (a % width, b % height) if "wrap" in shape else (a, b)
            if 0 <= a < width and 0 <= b < height and (a, b) != (x, y):
                graph.add_edge(y * width + x, b * width + a, past=(y * width + a, b * width + x))
    return graph


@pytest.mark.parametrize(
    ("shape", "how", "engine"),
    [
        ("hex bounded", "", "native"),
        ("hex wrap", "", "closures"),
        ("bounded", ", diagonal = true, corners = false", "closures"),
        ("wrap", ", diagonal = true, corners = false", "closures"),
    ],
)
def test_neighbours_and_paths(model, shape, how, engine):
    loaded = model(RULES.format(shape=shape, how=how), engine)
    for width, height, reach in ((7, 6, 2), (2, 2, 1), (3, 8, 3)):
        world = loaded.set(width=width, height=height, reach=reach).start(seed=width)
        world.step()
        cells, graph = world.entities("Cell"), grid(width, height, shape, bool(how))
        if "hex" in shape:
            check_neighbours(world, cells, graph, reach)
        is_open = world.field("Cell", "open")
        cut = [(a, b) for a, b, past in graph.edges(data="past") if not is_open[list(past)].all()]
        diagonal = [(a, b) for a, b in cut if a % width != b % width and a // width != b // width]
        graph.remove_edges_from(diagonal if how else [])
        names = ("slow", "mud", "costs", "muds", "steps", "nexts")
        cells = [{name: cell[name] for name in names} for cell in cells]
        for goal in range(len(cells)):
            check_paths(cells, graph, goal, is_open)


def check_neighbours(world, cells, graph, reach):
    apart = dict(nx.all_pairs_shortest_path_length(graph))
    for at, cell in enumerate(cells):
        within = {r: sorted(b for b, n in apart[at].items() if 0 < n <= r) for r in (1, 2, reach)}
        assert [[c.id for c in found] for found in (cell["sides"], cell["near"])] == [
            within[1],
            within[reach],
        ]
        muds = [sum(cells[b]["mud"] for b in within[r]) for r in (1, 2)]
        assert cell["heat"] == muds[0] + 100 * muds[1]
        assert cell["pos"] == (cell["x"] + (0.75 if cell["y"] % 2 else 0.25), cell["y"] + 0.5)
    units = world.entities("Unit")
    under = {u.id: int(u["pos"][1]) * world["width"] + int(u["pos"][0]) for u in units}
    for unit in units:
        steps = {id: apart[under[unit.id]][at] for id, at in under.items() if id != unit.id}
        assert [u.id for u in unit["near"]] == [id for id, n in steps.items() if n <= reach]
        assert [u.id for u in unit["sides"]] == [id for id, n in steps.items() if n == 1]


def check_paths(cells, graph, goal, is_open):
    def cheapest(costs):
        def back(entered, *_):
            return costs[entered] if is_open[entered] or entered == goal else None

        found = nx.single_source_dijkstra_path_length(graph, goal, weight=back)
        return [found.get(at, -1) for at in range(len(cells))]

    slow, nexts = [c["slow"] for c in cells], [c["nexts"][goal] for c in cells]
    costs = cheapest(slow)
    assert [c["costs"][goal] for c in cells] == costs
    assert [c["muds"][goal] for c in cells] == cheapest([c["mud"] for c in cells])
    assert [c["steps"][goal] for c in cells] == cheapest([1] * len(cells))
    for start, cost in enumerate(costs):
        path = [start]
        while path[-1] not in (goal, -1) and len(path) <= len(cells):
            path.append(nexts[path[-1]])
        if cost < 0:
            assert path == [start, -1]
        else:
            assert path[-1] == goal and nx.is_path(graph, path)
            assert sum(slow[at] for at in path[1:]) == cost


def test_a_function_of_ones_own_hides_one_of_the_library(model):
    rules = 'use "std/geometry"\nfn sight_line() -> int:\n    return 3\nmetric m = sight_line()'
    assert model(rules, ticks=0).run().metrics == {"m": 3}


def test_a_map_of_hexes_may_be_drawn_staggered(model):
    rules = "space 3 by 2 hex bounded\ncells:\n    wall: bool\nkind Unit:\n    pos: vec"
    scenario = """
        [map]
        rows = [". # .", " u . #"]
        legend = { "." = {}, "#" = { wall = true }, u = { spawn = "Unit" } }
    """
    world = model(rules, scenario=scenario).start()
    assert world.field("Cell", "wall").tolist() == [0, 1, 0, 0, 0, 1]
    assert world.entities("Unit")[0]["pos"] == (0.75, 1.5)


@pytest.mark.parametrize(
    ("space", "asked", "words"),
    [
        ("4 by 3 hex wrap", "", "an even number of rows"),
        ("4.5 by 3 hex open", "", "a whole number for each side"),
        ("4 by 4 hex open", ", diagonal = true", "a hex grid has no diagonals"),
        ("4 by 4 open", ", cost = open", "not a number field"),
        ("4 by 4 open", ", cost = slow", r"the cell at \(0, 0\) has a negative `slow`"),
    ],
)
def test_mistakes(model, space, asked, words):
    rules = f"space {space}\ncells:\n    open: bool\n    slow: int = x - 1\n"
    with pytest.raises(rulesim.RulesimError, match=words):
        model(f"{rules}metric m = path_length((3, 2), at = (0, 0){asked})").run()


SHARED_GOALS = """
    space 12 by 10 {shape}
    cells:
        open: bool = chance(75%)
        steps: list[int]
        nexts: list[int]
    var goals: list[Cell]
    setup:
        goals = sample(Cell, 4)
    rule shift:
        for c in sample(Cell, 9):
            c.open = not c.open
    rule survey for Cell:
        steps = [path_length(g, through = open{how}) else -1 for g in goals]
        nexts = [number(next_step(g, through = open{how})) for g in goals]
    fn number(c: Cell?) -> int:
        return (c?.y else 0) * 12 + (c?.x else -1)
    var numbers: list[int]
    rule note:
        numbers = [number(g) for g in goals]
"""


@pytest.mark.parametrize("fields", [1, 9])
@pytest.mark.parametrize(
    ("shape", "how"), [("bounded", ""), ("wrap", ", diagonal = true"), ("hex wrap", "")]
)
def test_distance_fields_give_the_paths_that_searches_do(model, monkeypatch, shape, how, fields):
    constants = library._read_support("paths/pathfinding").constants
    monkeypatch.setitem(constants, "MOST_FIELD_CELLS", str(fields * 120))
    loaded = model(SHARED_GOALS.format(shape=shape, how=how), ticks=3)
    world, graph = loaded.start(), grid(12, 10, shape, bool(how))
    world.step(3)
    is_open, steps = world.field("Cell", "open"), world.field("Cell", "steps")
    for rank, goal in enumerate(world["numbers"]):
        into_open = [(b, a) for a, b in graph.edges if is_open[b] or b == goal]
        lengths = nx.shortest_path_length(nx.DiGraph(into_open), goal)
        assert [each[rank] for each in steps] == [lengths.get(cell, -1) for cell in range(120)]
    searching = compile_scenario(loaded._scenario, "closures", skipped=frozenset(["cache_paths"]))
    flooding = Simulation(loaded._scenario, compile_scenario(loaded._scenario, "closures"))
    assert flooding.run(1).digest == Simulation(loaded._scenario, searching).run(1).digest
    assert flooding.scalars.r0_floods >= 4
