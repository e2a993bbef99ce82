"""Links against NetworkX, from edge lists, and through the API."""

import random

import networkx as nx
import numpy as np
import pytest

import rulesim

ROADS = """
kind Town:
    n: int
    steps: int?
    cost: float?
    next: Town?
    triangles: int
link Road {ends}:
    length: float = 1
rule measure for Town:
    if let goal = first(t in Town where t.n == (n * 7 + tick) mod 5):
        steps = path_length(goal, over = Road)
        cost = path_length(goal, over = Road, cost = length)
        next = next_step(goal, over = Road, cost = length)
    triangles = 0
    for a in linked(Road):
        triangles += count(b in linked(Road) where exists(link_to(b, Road, at = a)))
"""
PEOPLE = """
kind Person
link Tie between Person:
    weight: int = 1
    luck: float = random()
metric ties = count(Tie)
"""
EDGE_LIST = """
ticks = 3
[[spawn]]
kind = "Tie"
csv = "edges.csv"
columns = { source = "From", target = "To" }
[[spawn]]
kind = "Person"
csv = "nodes.csv"
columns = { name = "Id" }
"""
MADE = """
use "std/networks"
param n = 3000
param sort = 0
kind Person has Node
setup:
    for i in range(n):
        spawn Person
    let all: list[Node] = [p for p in Person]
    if sort == 0: random_network(all, 8)
    if sort == 1: ring(all, 6)
    if sort == 2: small_world(all, 6, 20%)
    if sort == 3: preferential(all, 3)
    if sort == 4: groups(all, 3.5, home)
"""


@pytest.mark.parametrize("directed", [False, True])
def test_paths_and_triangles_agree_with_networkx_as_the_network_changes(model, directed):
    chance, graph = random.Random(1), nx.gnm_random_graph(60, 130, seed=2, directed=directed)
    nx.set_node_attributes(graph, {node: node for node in graph}, "n")
    nx.set_edge_attributes(graph, {e: chance.randint(0, 9) / 4 for e in graph.edges}, "length")
    world = model(ROADS.format(ends="from Town to Town" if directed else "between Town")).start()
    towns = world.from_networkx(graph, "Road")
    for tick in range(1, 6):
        world.step()
        for node in graph:
            town, goal = towns[node], (node * 7 + tick) % 5
            if not nx.has_path(graph, node, goal):
                assert town["steps"] is town["cost"] is town["next"] is None
                continue
            assert town["steps"] == nx.shortest_path_length(graph, node, goal)
            assert town["cost"] == nx.shortest_path_length(graph, node, goal, "length")
            step = town["next"]["n"]
            rest = nx.shortest_path_length(graph, step, goal, "length")
            assert node == goal or town["cost"] == graph[node][step]["length"] + rest
            assert directed or town["triangles"] == 2 * nx.triangles(graph, node)
        for node in chance.sample(sorted(graph)[5:], 4):
            graph.remove_node(node)
            towns[node].destroy()
        for a, b in chance.sample(sorted(nx.non_edges(graph)), 3):
            graph.add_edge(a, b, length=0.25)
            world.spawn("Road", source=towns[a], target=towns[b], length=0.25)
    back = world.to_networkx("Road")
    back = nx.relabel_nodes(back, nx.get_node_attributes(back, "n"))
    assert type(back) is type(graph) and back.adj == graph.adj


def test_a_negative_cost_is_a_fault_wherever_it_is(model):
    world = model(ROADS.format(ends="between Town")).start()
    world.from_networkx(nx.Graph([(0, 1), (2, 3)]), "Road")
    world.step(4)
    world.entities("Road")[1]["length"] = -2
    with pytest.raises(rulesim.RunError, match="one `Road` has a `length` of -2"):
        world.step()


def test_the_library_makes_networks_with_the_measures_of_networkx(model):
    made = model(MADE, "native")
    graphs = [made.set(sort=sort).start().to_networkx("Contact") for sort in range(5)]
    assert all(type(each) is nx.Graph and not nx.number_of_selfloops(each) for each in graphs)
    chance, ring, small, rich, homes = graphs
    degrees = np.array([degree for _, degree in chance.degree])
    assert degrees.mean() == pytest.approx(8, abs=0.3) and degrees.var() == pytest.approx(
        8, abs=0.9
    )
    assert nx.utils.edges_equal(
        nx.convert_node_labels_to_integers(ring).edges, nx.watts_strogatz_graph(3000, 6, 0).edges
    )
    theirs = nx.average_clustering(nx.watts_strogatz_graph(3000, 6, 0.2, seed=1))
    assert small.size() == 9000 and nx.average_clustering(small) == pytest.approx(theirs, abs=0.03)
    shares = np.array(nx.degree_histogram(rich)[3:6]) / 3000
    assert rich.size() == nx.barabasi_albert_graph(3000, 3).size()
    assert shares == pytest.approx([24 / (k * (k + 1) * (k + 2)) for k in (3, 4, 5)], abs=0.03)
    sizes = [len(each) for each in nx.connected_components(homes)]
    assert homes.size() == sum(n * (n - 1) // 2 for n in sizes)
    assert np.mean(sizes) == pytest.approx(3.5, abs=0.2)
    assert set(nx.get_edge_attributes(homes, "layer").values()) == {"home"}
    for n in range(7):
        sizes = [made.set(n=n, sort=sort).start().to_networkx("Contact") for sort in range(4)]
        assert [each.size() for each in sizes] == [n * (n - 1) // 2] * 3 + [
            (0, 0, 1, 2, 3, 6, 9)[n]
        ]


def test_an_edge_list_may_come_before_its_nodes_and_its_luck_goes_by_its_ends(model, write):
    def graph(*rows):
        write("nodes.csv", "Id,Label\rA-1,Ann\rB,Bob\rC,Cy")
        write("edges.csv", "\r".join(["From,To,Type,weight", *rows]))
        return model(PEOPLE, scenario=EDGE_LIST).start().to_networkx("Tie")

    before, after = graph("A-1,B,x,3", "B,C,x,4"), graph("C,A-1,x,1", "B,C,x,4", *["A-1,B,x,3"] * 2)
    assert before.size("weight") == 7 and after.size("weight") == 11
    assert after["B"]["C"][0] == before["B"]["C"]
    assert after["A-1"]["B"][0] == before["A-1"]["B"] != after["A-1"]["B"][1]


@pytest.mark.parametrize("ticks_later", [1, 40])
def test_a_scenarios_link_to_one_who_has_gone_goes_at_once(model, engine, ticks_later):
    rules = PEOPLE + "rule leave where tick == 1:\n    destroy first(Person)"
    scenario = "".join(f'[[spawn]]\nkind = "Person"\nname = "{name}"\n' for name in "abc")
    for ends in ("ab", "bc"):
        scenario += f'[[spawn]]\nkind = "Tie"\nname = "{ends}"\nat = "{ticks_later}s"\n'
        scenario += f'fields = {{ source = "{ends[0]}", target = "{ends[1]}" }}\n'
    world = model(rules, engine, scenario).start()
    assert world.run().metrics == {"ties": 1} and world.entity("bc")["target"].name == "c"


def test_the_api_keeps_a_links_ends_and_takes_no_part_of_a_graph_that_it_refuses(model):
    world = model(PEOPLE).start()
    with pytest.raises(rulesim.InputError, match="`weight`"):
        world.from_networkx(nx.Graph([("a", "b", {"weight": "heavy"})]), "Tie")
    assert world.entities("Person") == []
    a = world.from_networkx(nx.Graph([("a", "b")]), "Tie")["a"]
    world.from_networkx(nx.Graph([(a, "c"), ("b", "c")]), "Tie")
    assert nx.triangles(world.to_networkx("Tie")) == {"a": 1, "b": 1, "c": 1}
    with pytest.raises(rulesim.InputError, match="the ends of a link cannot change"):
        world.entities("Tie")[0]["target"] = a
    with pytest.raises(rulesim.InputError, match="needs a `source` and a `target`"):
        world.spawn("Tie", source=a)


LINKING = """
param second = true
kind Person
link Tie between Person
setup:
    spawn Person
    spawn Person
    spawn Person
rule meet where tick == 2:
    if let a = first(Person), b = last(p in Person where p != last(Person) or not second):
        spawn Tie(source = a, target = b)
rule leave where tick == 3:
    destroy first(Person)
"""


def test_explain_and_diff_tell_of_links(write, cli):
    write("a.rules", LINKING)
    life = " ".join(cli("explain", "a.rules", "--entity", 2, "--engine", "closures").out.split())
    assert "2 gains Tie 4, with Person 1 rule meet" in life
    assert "3 loses Tie 4, with Person 1 rule leave" in life
    flags = ["--change", "second=false", "--ticks", 2, "--seeds", 2, "--engine", "closures"]
    out = " ".join(cli("diff", "a.rules", *flags).out.split())
    assert (
        "rule meet, a.rules:10: `target` of Tie 4 now becomes Person 3 instead of Person 2" in out
    )
