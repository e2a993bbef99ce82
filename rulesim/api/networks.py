"""Converts a world's links to and from NetworkX graphs, for `World`'s methods of the same names.

A *link* is a kind whose entities join a `source` to a `target`. Each link is an edge, the entities
that it can join are the nodes, and fields are attributes.
"""

from collections.abc import Iterator
from typing import Any

from rulesim.api.driver import Driver
from rulesim.api.entities import Entity, entity_at, field_value
from rulesim.compiler.layout import RecordTable
from rulesim.diagnostics import misuse
from rulesim.extras import need
from rulesim.language.ir import types
from rulesim.runtime import columns
from rulesim.runtime.state import Row, State
from rulesim.runtime.words import tag


def _node_tables(state: State, link: types.Entity) -> list[RecordTable]:
    """Return the tables of the kinds that can be at either end of a link."""
    tables = (table for end in link.ends() for table in state.layout.tables_of(end.type))
    return list(dict.fromkeys(tables))


def _attributes(driver: Driver, table: RecordTable) -> Iterator[dict[str, Any]]:
    """Return the fields of each living entity of a table, apart from a link's ends."""
    slots, values = driver.state.slots(table).tolist(), {}
    for name, field in table.record.fields.items():
        if field.type in (*types.NUMBERS, types.BOOL) or isinstance(field.type, types.Enum):
            values[name] = columns.read_field(driver.state, table, name).tolist()
        elif not field.is_end:
            values[name] = [field_value(driver, Row(table, slot), name) for slot in slots]
    return ({name: each[index] for name, each in values.items()} for index in range(len(slots)))


def _end_references(state: State, links: RecordTable, end: types.Field) -> list[int]:
    """Return a tagged reference to the entity at one end of each living link."""
    references = state.arrays[links.fields[end.name][0].name].take(state.slots(links))
    if not state.layout.is_tagged(end.type):
        references = tag(references, state.layout.tables_of(end.type)[0].number)
    return list(references.tolist())


def to_networkx(driver: Driver, link: types.Entity) -> Any:
    """Return a graph of the living links. A node is an entity's name, or else its id."""
    nx, state = need("networkx", "bench", "`to_networkx`"), driver.state
    tables, links = _node_tables(state, link), state.layout.tables[link]
    nodes, node_by_reference = [], dict[int, Any]()
    for table in tables:
        kind = {"kind": table.record.name} if len(tables) > 1 else {}
        slots = state.slots(table).tolist()
        for slot, attributes in zip(slots, _attributes(driver, table), strict=True):
            entity = state.entity(row := Row(table, slot))
            node = node_by_reference[row.tagged] = entity.name or entity.id
            nodes.append((node, kind | attributes))
    sources, targets = (
        [node_by_reference[each] for each in _end_references(state, links, end)]
        for end in link.ends()
    )
    pairs = zip(sources, targets, strict=True)
    distinct = set(pairs if link.is_one_way else map(frozenset, pairs))
    has_parallel_links = len(distinct) < len(sources)
    if link.is_one_way:
        graph = nx.MultiDiGraph() if has_parallel_links else nx.DiGraph()
    else:
        graph = nx.MultiGraph() if has_parallel_links else nx.Graph()
    graph.add_nodes_from(nodes)
    graph.add_edges_from(zip(sources, targets, _attributes(driver, links), strict=True))
    return graph


def _fields_among(record: types.Record, attributes: dict[Any, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if name in record.fields}


def _table_for(
    node: Any, attributes: dict[Any, Any], tables: dict[str, RecordTable]
) -> RecordTable:
    """Return the table to spawn a node in: the only one, or that of its `kind` attribute."""
    table = tables.get(attributes.get("kind", "") if len(tables) > 1 else next(iter(tables), ""))
    if table is None or table.is_cell:
        help = f"give the node a `kind` attribute ({', '.join(tables)}), or use entities as nodes"
        raise misuse(f"cannot tell which kind to spawn for the node {node!r}", help)
    return table


def from_networkx(driver: Driver, link: types.Entity, graph: Any) -> dict[Any, Entity]:
    """Spawn a graph's nodes and edges, and return the entity of each node.

    A node that is an entity, or the name of one, stands for that entity. All is checked before
    anything is spawned, so a graph that is refused leaves no part behind.
    """
    if not isinstance(graph, need("networkx", "bench", "`from_networkx`").Graph):
        raise misuse(f"expected a NetworkX graph, not a {type(graph).__name__}")
    state = driver.state
    ids = {name: id for id, name in state.names.items()}
    tables = {table.record.name: table for table in _node_tables(state, link)}
    rows: dict[Any, Row] = {}
    # For each table, the request that spawns each of its new nodes.
    spawns: dict[RecordTable, dict[Any, list[int]]] = {}
    for node, attributes in graph.nodes(data=True):
        if isinstance(node, str) and node in ids:
            rows[node] = driver.find(ids[node])
        elif isinstance(node, Entity):
            rows[node] = driver.row_of(node)
        else:
            table = _table_for(node, attributes, tables)
            requests = spawns.setdefault(table, {})
            # New entities take the next rows, in order, so links can refer to them already.
            rows[node] = Row(table, state.memory.get(table.made) + len(requests))
            requests[node] = driver.request(
                table.record, 0, _fields_among(table.record, attributes)
            )
    edges = (graph.to_directed(as_view=True) if link.is_one_way else graph).edges(data=True)
    link_requests = []
    for source, target, attributes in edges:
        ends = {"source": rows[source], "target": rows[target]}
        link_requests.append(driver.request(link, 0, _fields_among(link, attributes) | ends))
    for table, requests in spawns.items():
        first_id = state.world.last_id + 1
        driver.submit(driver.program.creation(table.record), list(requests.values()))
        numbered = enumerate(requests, first_id)
        state.names.update((id, node) for id, node in numbered if isinstance(node, str))
    driver.submit(driver.program.creation(link), link_requests)
    return {node: entity_at(driver, row) for node, row in rows.items()}
