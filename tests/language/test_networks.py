"""The generators of `std/networks`, at the edges of what they may be asked for."""

from itertools import combinations, product

import networkx as nx
import numpy as np
import pytest

MADE = """
use "std/networks"
enum Sort: lattice, small, random, rich
param sort: Sort = lattice
param n = 0
param degree = 0
param rewired = 0.0
## A plain rule's links are born only when it ends, so it cannot see those that it has made.
param in_plain_rule = false
kind Person has Node:
    number: int
kind Town
fn make():
    let nodes: list[Node] = [p for p in Person]
    match sort:
        lattice: ring(nodes, degree)
        small: small_world(nodes, degree, rewired)
        random: random_network(nodes, degree / 2)
        rich: preferential(nodes, degree)
setup:
    spawn Town
    for i in range(n):
        spawn Person(number = i)
    if not in_plain_rule:
        make()
rule build for Town where in_plain_rule:
    make()
"""


def graph_of(loaded, **settings):
    """Checks on the way that no link is a loop or a double."""
    world = loaded.set(settings).start()
    world.step()
    graph = world.to_networkx("Contact")
    assert type(graph) is nx.Graph and not nx.number_of_selfloops(graph)
    assert graph.size() == len(world.entities("Contact"))
    return nx.relabel_nodes(graph, nx.get_node_attributes(graph, "number"))


@pytest.fixture
def made(model):
    return model(MADE, "native")


def test_a_ring_gives_each_node_its_degree(made):
    for n, asked in product((*range(9), 15, 22), (*range(-1, 8), 30)):
        graph, degree = graph_of(made, n=n, degree=asked), max(min(asked, n - 1), 0)
        short = n * degree % 2
        assert sorted(d for _, d in graph.degree) == [degree - 1] * short + [degree] * (n - short)
        lattice = nx.circulant_graph(n, range(1, degree // 2 + 1))
        assert all(graph.has_edge(*edge) for edge in lattice.edges)
        assert all(min(abs(a - b), n - abs(a - b)) <= degree for a, b in graph.edges)


@pytest.mark.parametrize("in_plain_rule", [False, True])
def test_rewiring_keeps_the_number_of_links(made, in_plain_rule):
    loaded = made.set(sort="small", in_plain_rule=in_plain_rule)
    for n, degree, rewired in product((0, 1, 2, 5, 8, 21), (0, 1, 4, 5, 6, 30), (0.5, 1)):
        graph = graph_of(loaded, n=n, degree=degree, rewired=rewired)
        assert graph.size() == n * min(degree, n - 1) // 2


@pytest.mark.parametrize("degree", [1, 5])
def test_that_share_of_the_links_is_rewired(made, degree):
    ring = graph_of(made, n=1000, degree=degree)
    small = graph_of(made, n=1000, degree=degree, sort="small", rewired=0.3)
    moved = np.mean([not ring.has_edge(*edge) for edge in small.edges])
    assert moved == pytest.approx(0.3, abs=4 * np.sqrt(0.3 * 0.7 / ring.size()))


def test_a_dense_small_world_keeps_as_much_of_its_ring_as_that_of_networkx(made):
    ring, loaded = nx.watts_strogatz_graph(20, 12, 0), made.set(sort="small", rewired=1.0)
    ours = [graph_of(loaded, n=20, degree=12, seed=seed) for seed in range(30)]
    theirs = [nx.watts_strogatz_graph(20, 12, 1, seed=seed) for seed in range(30)]
    kept = [np.mean([nx.intersection(ring, g).size() for g in side]) for side in (ours, theirs)]
    assert kept[0] == pytest.approx(kept[1], abs=4)


def test_a_random_network_has_its_mean_degree_whole_or_not(made):
    loaded = made.set(sort="random")
    for degree in (-1, 0, 0.5, 2.5):
        links = max(degree, 0) * 1000 / 2
        found = graph_of(loaded, n=1000, degree=int(2 * degree)).size()
        assert found == pytest.approx(links, abs=4 * np.sqrt(links))
    for n in range(5):
        assert graph_of(loaded, n=n, degree=6).size() == len(list(combinations(range(n), 2)))


def test_preferential_has_the_links_of_networkx_for_the_most_that_fit(made):
    for n, asked in product((0, 1, 2, 3, 4, 12), (-1, 0, 1, 3, 30)):
        each = min(asked, n - 1)
        links = nx.barabasi_albert_graph(n, each).size() if each > 0 else 0
        assert graph_of(made, sort="rich", n=n, degree=asked).size() == links
