"""What a generated program is made of. A new feature of the language gets its line here.

In a template, `«a|b»` is a choice and `{name}` is a hole. A hole names a list in `EXPRESSIONS`, a
field in `FIELDS`, or a method of `Expander`. A field stands for that field of some entity,
behavior or event, or for the var or a local of its type. It is the same one throughout a template,
and `{size2}` is another. A template whose holes cannot be filled where it stands is passed over.
"""

from collections.abc import Sequence
from typing import NamedTuple

SUBJECTS = ["kind", "component", "cells", "link", "behavior", "world"]


class Form(NamedTuple):
    """`clauses` is a template for the rule's head. With `is_forced`, a test runs it by name."""

    clauses: str
    is_forced: bool = False


ORDERS = {
    "plain": "",
    "sequential": "sequential",
    "by": "sequential by {sort_key}",
}
TRIGGERS = {
    "always": "",
    "where": "where «{bool}|{own_keen}|{own_rank} > 0 and {bool}»",
    "every": "every {interval}",
    "every and where": "every {interval} where «{wait}|{bool}»",
    "timer": "where {timer_wait}«|| and {wait}| or {wait}| and {bool}»",
    "time": "where {time_wait}«|| and {wait}| or {wait}| and {bool}»",
}
FORMS = {
    f"{order}, {trigger}{', run rule' if is_forced else ''}": Form(f"{a} {b}", is_forced)
    for is_forced in (False, True)
    for order, a in ORDERS.items()
    for trigger, b in TRIGGERS.items()
}


class Field(NamedTuple):
    """`value` is a template for what may be assigned to it. `PEER` is one type of entity."""

    type: str
    default: str
    value: str


FIELDS = {
    "size": Field("float", "«random()|random()|0.5»", "tanh({float})"),
    "rank": Field("int", "«random_int(0, 3)|random_int(0, 3)|1»", "{int} mod 4"),
    "keen": Field("bool", "«chance(70%)|true|»", "{bool}"),
    "hue": Field("Hue", "«pick(Hue)|green»", "{color}"),
    "gear": Field("Gear", "pick(Gear)", "{item}"),
    "rest": Field("timer", "«uniform(0, 5)|2s|»", "{duration}"),
    "drift": Field("vec", "«random_direction()|»", "limit({vec}, 5)"),
    "goal": Field("vec?", "«(1, 2)|»", "(limit({vec}, 5) if {bool} else none)"),
    "spare": Field("int?", "«2|»", "({int} mod 4 if {bool} else none)"),
    "mate": Field("PEER?", "«pick(PEER)|»", "«{maybe_a_peer}|{maybe_a_peer}|{a_peer}|none»"),
    "tint": Field("float[Hue]", "«[red = 0.5, blue = 2]|random()|»", "«levels|{tint}|{size}»"),
    "mesh": Field("float[Slot][Slot]", "«[s3 = [s1 = 2]]|random()|»", "«{mesh}|{size}|0»"),
    "naps": Field("timer[Hue]", "«3s|»", "{duration}"),
    "kin": Field("PEER?[Hue]", "", "«{kin}|{maybe_a_peer}»"),
    "bags": Field("list[int][Hue]", "", "«{bags}|[green = {notes}]»"),
    "notes": Field("list[int]", "«[1]|[3, 1, 2, 1]|»", "{ints}"),
    "trail": Field("list[vec]", "«[(1, 1), (2, 0)]|»", "«{trail}|{trail}[1:]|[{drift}]»"),
    "pack": Field("list[Gear]", "[rope, net, rope, lamp]", "«shuffled({pack})|sample(Gear, 2)»"),
    "peers": Field("list[PEER]", "", "«{peers}|{peers}[1:4]|{some_peers}»"),
    "blow": Field("dice", "«2d6|d4 + 1|»", "«{item}.hit|(1d8 - {rank})|({item}.hit - d4)»"),
    "turns": Field("int", "", "{turns} + 1"),
    # These have no `value`: only the templates of `process_lists.py` assign to them.
    "desk": Field("resource", "«1|1|1|2|random_int(0, 2)»", ""),
    "desks": Field("resource[Hue]", "«1|1|[red = 1, blue = 2]|random_int(1, 2)|»", ""),
}


class Ways(NamedTuple):
    """A program uses all the `simple` ways, and only a few of the `compound` ones."""

    simple: list[str]
    compound: Sequence[str] = ()


EXPRESSIONS = {
    "int": Ways(
        ["«0|1|2|-3»", "tick", "reach", "{rank}", "{rank}", "{counter}", "random_int(-2, 5)"],
        [
            "({int} «+|-|*» {int})",
            "(-{int})",
            "({int} «div|mod» «3|-2|(7 - 3 * {rank})»)",
            "({int} if {bool} else {int})",
            "({maybe_int} else {int})",
            "({maybe_int} else -1)",
            "{builtin_int}",
            "{builtin_int}",
            "int({color})",
            "random_int(0, 9, key = {int})",
            "count({any_loop})",
            "count({source})",
            "count({entity_loop} where {rank} «> 1|== {own_rank}»)",
            "count({square_loop} where {it}.rank == «1|{own_rank}|{counter}»)",
            "count({square_loop} where {it}.«keen == true|hue == {own_hue}»)",
            "sum({int} for {any_loop})",
            "«count|sum»({ints})",
            "count(«{peers}|{pack}|{trail}»)",
            "({notes}[{int} mod count({notes})] if count({notes}) > 0 else 0)",
            "STEPS[{int} mod 3]",
            "{item}.slots",
            "«roll({dice})|{dice}.min|{dice}.max»",
            "{grid_cell}.«x|y»",
            "{receiver}ask({arguments})",
            "{receiver}ask({arguments})",
        ],
    ),
    "maybe_int": Ways(
        ["{spare}"],
        [
            "{maybe_entity}?.rank",
            "Tier[{color}, «{int}|{float}»]?.pay",
            "«pick|first|last»(«{ints}|range(99)»)",
            "«min|max»({int} for {any_loop})",
            "«min|max»({it}.«rank|spare|mate?.rank» for {entity_loop}«|| where {it_test}»)",
            "«min|max»({notes})",
            "«first|last»({new} in {notes} by {new} mod 2)",
            "path_length({place}{terrain}{at})",
            "min(path_length({it}{open_terrain}{at}) for {placed_loop})",
            "path_length({link_goal})",
        ],
    ),
    "float": Ways(
        [
            "«0.5|-1.25|2.0»",
            "«rate|TWICE»",
            "«now|dt»",
            "{size}",
            "{size}",
            "{elapsed}",
            "random()",
        ],
        [
            "({float} «+|-|*» {float})",
            "(-{float})",
            "({float} «/|mod|div» (1 + abs({float})))",
            "({float} if {bool} else {int})",
            "({maybe_float} else {float})",
            "({maybe_float} else 0.25)",
            "{builtin_float}",
            "{builtin_float}",
            "uniform(0, 1, key = {int})",
            "«({float} / {int})|sqrt(1 + {float})|{risky}»",
            "(«0.5|7|-3» «*|/|mod|div» clamp(-2.5, -9, 9))",
            "«{rest}|{naps}[{color}]».left",
            "«{tint}|levels»[{color}]",
            "{mesh}[{slot}][{slot}]",
            "{vec}.«x|y»",
            "{dice}.mean",
            "distance({place}{and_place})",
            "{item}.«weight|glint[{color}]»",
            "sum({float} for {any_loop})",
            "sum({it}.size for {nearby_loop})",
            "{fused_sums}",
            "{event}.«force|shade[{color}]»",
        ],
    ),
    # For some entities these fail, or are infinite or NaN. That must show alike in each place.
    "risky": Ways(
        [
            "(1e308 * {own_size} * 2)",
            "(1e308 * {own_size} * 2 - 1e308 * {own_size} * 2)",
            "«(6 / {own_rank})|sqrt({own_size} - 0.1)|(6 div (reach - 2))»",
        ]
    ),
    "maybe_float": Ways(
        ["{mate}?.size"],
        [
            "{maybe_entity}?.size",
            "{goal}?.x",
            "path_length({link_goal}, cost = rank)",
            "«mean|min|max|sd|median»({float} for {any_loop})",
            "mean({it}.size for {nearby_loop})",
            "quantile({float} for {any_loop}, 30%)",
            "max({maybe_float} for {any_loop})",
        ],
    ),
    "bool": Ways(
        ["{keen}", "{rank} «>|==|<=» 1", "{size} < 0.5", "chance(60%)", "{rest}.done", "true"],
        [
            "({bool} «and|or» «|not »{bool})",
            "({float} «<|<=|>|>=|==|!=» {float})",
            "({int} «<|==|!=» {int})",
            "({color} «==|>» {color})",
            "({vec} == {vec})",
            "({dice} == {dice})",
            "({ints} «==|!=» {ints})",
            "({int} «in|not in» «{ints}|[{int}, 2 - 1]»)",
            "({a_peer} in {peers})",
            "({mate} in [{peer}, {peer2}])",
            "({mate} «==|!=» «{a_peer}|{maybe_a_peer}|none»)",
            "(«{goal}|{spare}» == none)",
            "exists(«{maybe_entity}|{entity}»)",
            "has({host}, «Glow|Chill»)",
            "{builtin_bool}",
            "chance(50%, key = {int})",
            "«any|all»({bool} for {any_loop})",
            "any({placed_loop} where distance({it}{and_place}) «<|<=|>|>=» «reach|rate|2»)",
            "{wait}",
        ],
    ),
    "vec": Ways(
        ["(1, -2.5)", "{drift}", "{placed}.pos", "random_direction()"],
        [
            "({float}, {float})",
            "({vec} «+|-» {vec} * {float})",
            "(-{vec} / 2)",
            "({goal} else {vec})",
            "(«first|pick»({trail}) else {vec})",
            "offset({place}{and_place})",
            "{builtin_vec}",
            "sum({vec} for {any_loop})",
        ],
    ),
    "color": Ways(
        ["Hue.«red|blue»", "{hue}", "pick(Hue)"],
        ["({maybe_entity}?.hue else red)", "(pick(h in Hue where h != {hue}) else red)"],
    ),
    "dice": Ways(["«2d6|d20|{blow}»", "{blow}"], ["({dice} «+|-» «{dice}|{int}»)", "{item}.hit"]),
    "slot": Ways(["«s1|s3|(s1 if {keen} else s16)»"]),
    "group": Ways(["«{hue}|{keen}|{rank}|{gear}|{spare}|{notes}|{pack}|{pack}, {pack}»"]),
    "pooled": Ways(
        ["«{rank}|{size}|{keen}|{spare}»"], ["«{int}|tanh({float})|{spare} else never»"]
    ),
    "item": Ways(
        ["{gear}", "pick(Gear)", 'Gear["Old Map"]'],
        [
            "({item}.next else net)",
            "(pick({pack}) else Gear.rope)",
            "(pick(g in Gear where g != {gear} weight g.weight) else {gear})",
            "(highest(g.slots for g in {pack}) else {gear})",
        ],
    ),
    "ints": Ways(
        ["{notes}", "{notes}", "STEPS", "[{rank}, 2]"],
        [
            "{ints}[«1:|:{rank}|{rank}:3»]",
            "{item}.marks",
            "{bags}[{color}]",
            "shuffled({ints})",
            "sample({ints}, {rank})",
            "[{int} mod 9 for {any_loop}«| by {float}| by {sort_key}»][:6]",
        ],
    ),
    "some_peers": Ways(
        [
            "sample(PEER, «2|5»)",
            "[{it} for {peer_loop}«| by {float}»][:7]",
            "sample({peer_loop}«| weight {rank}», 3)",
            "shuffled({peer_loop}«| weight {rank}»)[:7]",
        ]
    ),
    "duration": Ways(
        ["«0s|1s|1.5s|2.6s|4s»", "(0.7s + {rank})"],
        ["abs(tanh({float})) * 4", "exponential(2s)", "«-1s|5e9s|1e30s|{risky}»"],
    ),
    "interval": Ways(
        ["«0s|0.3s|2s|2s|2.5s|4s»", "«1 + {rank}|3 / (1 + {rank})»", "«reach * 2|TWICE * 3»"],
        ["{duration}", "{risky}"],
    ),
    "sort_key": Ways(
        ["{rank}", "{rank}, -{size}", "{hue}, {keen}"], ["{float}", "{int}", "{risky}"]
    ),
    # What an ordered index can hold: keys, conditions, groupings and residues on the loop's item.
    "it_key": Ways(["{it}.«rank|rank|size|hue|gear.slots»", "«-|reach * |6 div »{it}.rank"]),
    "it_test": Ways(
        ["{it}.«keen|rank > 0|mate == none»", "{it}.«rank == {rank}|hue == {hue}|size < {size}»"],
        ["{it_test} and {it_test}"],
    ),
    "timer_wait": Ways(
        ["{own_rest}.done", "{own_rest}.done", "{rest}.done", "not {rest}.done"],
        ["{naps}[«red|{hue}»].done", "{rest}.left < 1", "all(p.rest.done for p in {peers})"],
    ),
    "time_wait": Ways(
        [
            "tick «>=|>|==|<|<=» «5|reach * 3|3 * {own_rank}|{rank}»",
            "now «>=|>|==|<|<=» «4s|rate * 9|6 * {own_size}|1 + {rank}»",
            "«4|{own_rank}» «<|<=|==» «tick|now»",
        ],
        ["tick mod 3 == 0", "tick >= {grid_cell}.x", "now «>=|<|==» {risky}"],
    ),
    "wait": Ways(
        ["{timer_wait}", "{time_wait}", "{own_rank} «> 0|== reach»", "{keen}", "{size} < 0.7"],
        ["({wait} «and|or» {wait})", "exists({mate})", "count({peers}) > 1", "{risky} > 3"],
    ),
    "reach": Ways(["«1|1|1|2|0|2 - 1|reach»"], ["{rank}", "5"]),
    "radius": Ways(["«0|0.9|1.5|1.9|2|3.5|40|reach|TWICE * 2»"], ["abs({size}) * 4", "{risky}"]),
}

# What a loop can run over, and what can give one entity or `none`. `KIND` is the type wanted. Each
# list but the first of a table serves only the types that have that trait.
SOURCES = {
    "any": Ways(["KIND", "KIND"], ["«sample(KIND, 2)|shuffled(KIND)»", "[{wanted}, {wanted2}]"]),
    "placed": Ways(
        [
            "near(KIND, {radius}{at})",
            "near(KIND, {radius}{at})",
            "around(KIND, {reach}{at})",
            "around(KIND, {reach}{at})",
            "«here|beside»(KIND{at})",
        ]
    ),
    "peer": Ways(["{peers}"], ["{peers}[1:4]", "«shuffled({peers})|sample({peers}, 2)»"]),
    "link": Ways(["links(Bond{from_end})"] * 3),
    "end": Ways(["linked(Bond{to_end})"] * 2),
}
OPTIONAL_ENTITIES = {
    "any": Ways(
        ["«pick|pick|first|last»({wanted_source})", "pick({wanted_loop})"],
        [
            "«first|last»({wanted_loop})",
            "pick({wanted_loop} weight abs({size}))",
            "pick(KIND, key = {rank})",
            "«lowest|highest»(«{rank}|{size}|{int}» for {wanted_loop})",
            "«lowest|highest»({it_key} for {unfiltered_loop}«| where {it_test}»)",
            "«first|last»({wanted_loop} by {sort_key})",
            "«first|last»({unfiltered_loop}«| where {it_test}» by {it_key}«|, {it_key}»)",
            "KIND({overlapping})",
            "({wanted} if {bool} else none)",
        ],
    ),
    "placed": Ways([], ["lowest(path_length({it}{open_terrain}{at}) for {wanted_loop})"]),
    "peer": Ways(
        ["{mate}", "{mate}"],
        ["{mate}?.mate", "{kin}[{color}]", "({peers}[1] if count({peers}) > 1 else none)"],
    ),
    "cell": Ways(
        ["cell_at({place})"],
        [
            "vacant({movable_type})",
            "next_step({place}{terrain}{at})",
            "cell_at({grid_cell}.pos «+|-» «(1, 0)|(2, 3)|({rank}, -1)|{vec}»)",
        ],
    ),
    "link": Ways(["link_to({link_ends})"]),
    "end": Ways(
        ["{far_end}"],
        ["{route_end}next_step({link_goal}«|, cost = rank»)"],
    ),
}
# The loops over what is no entity, each with the sort of local that it gives.
OTHER_SOURCES = [
    ("range(«3|{rank}|1, {rank} + 2»)", "counter"),
    ("{ints}", "counter"),
    ("Hue", "hue"),
    ("«Gear|{pack}»", "gear"),
    ("{trail}", "drift"),
    ("attached({host}, Glow)", "behavior"),
]

STATEMENTS = Ways(
    [
        "{assignment}",
        "{assignment}",
        "{size} «=|+=|-=» tanh({float})",
        "{rank} = ({rank} + {int}) mod 4",
    ],
    [
        # Values
        "{size} «*=|/=» 1.25",
        "{tint}[{color}] «=|+=|-=» tanh({float})",
        "{mesh}[{slot}]«[{slot}] +=|[{slot}] =| =» tanh({float})",
        "{drift}.«x|y» «=|+=» tanh({float})",
        "{blow} «+=|-=» «d4|{rank}»",
        "{kin}[{color}] = {maybe_a_peer}",
        "«{rest}|{naps}[{color}]» «=|+=|-=» {duration}",
        "again({rest}, {duration})",
        "{movable}.pos «+=|=» «{placed}.pos|random_direction() * 3|(0.4, 0.1)|limit({vec}, 99)»",
        "{movable}.pos.«x|y» «=|+=|-=» tanh({float})",
        "{movable}.pos = {maybe_placed}?.pos else (99.5, -3)",
        'log "saw", «{int}|{float}|{bool}|{vec}|{ints}|{item}|{maybe_entity}|{peers}|{tint}»',
        # Lists
        "if count({notes}) < 7: {notes} += «{rank}|[1, 2]»",
        "if count({bags}[red]) < 7: {bags}[red] += {rank}",
        "if count({trail}) < 7: {trail} += limit({vec}, 5)",
        "if count({peers}) < 7: {peers} += {a_peer}",
        "«{notes} -= {rank}|{peers} -= {a_peer}|{pack} -= rope»",
        "if count({notes}) > 1: {notes}[1] «=|+=» {rank}",
        "if count({peers}) > 2: {peers}[2] = {a_peer}",
        "{spare} = pop({notes}«|, 0|, 1»)",
        "{mate} = pop({peers}«|, 0|, 2»)",
        "let {new} = {notes}\n{notes} «+=|-=» 1\nlog {new}\n{notes} = {notes}[:7]",
        "for {new} in {notes}:\n    {notes} -= {new}\n    {size} += {new} / 99",
        "for {new} in [{vec}, (1, 0), {vec}]:\n    {size} += random() * min(abs({new}.x), 1)",
        "if let {new} = {maybe_grid_cell}:\n    log cell_at({new}.pos «+|-» «(0, 1)|{vec}»)?.pos",
        # Control flow
        "if {bool}:\n    {block}",
        "if {wait}:\n    {block}",
        "if {bool}:\n    {block}\n«else|elif {bool}»:\n    {block}",
        "for {any_loop}«|| by {sort_key}»:\n    {block}",
        "for {entity_loop}:\n    {block}",
        "while chance(40%):\n    {loop_block}",
        "while let {binding} where chance(50%):\n    {loop_block}",
        "if let {binding}«| where {bool}»:\n    {block}",
        "if let {binding}:\n    {block}",
        "if let {binding}, {new} = {item}.next where {new}.slots > 0:\n    {block}",
        "match {item}:\n    rope, net:\n        {block}\n    «else|lamp, iron_pot, old_map»: pass",
        "match {rank}:\n    0, 2:\n        {block}\n    else:\n        {block}",
        "let {local}\n{statement}\n{statement}",
        "if {bool}: {jump}",
        "{receiver}act({arguments})",
        "if «|not »{receiver}tried({arguments}):\n    {block}",
        "while not {receiver}tried({arguments}):\n    {loop_block}",
        "{decision}",
        # Entities
        "if count({kind}) < 12 and chance(40%): spawn {kind}{given}{heirloom}",
        "if count({peer_kind}) < 12 and chance(40%):\n    let {new} = spawn {peer_kind}{heirloom}\n"
        "    {new}.rank = {rank}\n    {mate} = {new}",
        "if count(Bond) < 16: {linking}",
        "if chance(20%): destroy «{mortal}|{mortal}|{maybe_mortal}»",
        # Behaviors
        "if count(attached({host}, Glow)) < 3: attach Glow{own_given} to {host}",
        "if count(attached({host}, Chill)) < 2: attach Chill{own_given} to {host}",
        "if chance(30%): detach «Glow|Chill» from {host}",
        "if chance(30%): detach {behavior}",
        # Events
        "send Poke{event_given} to {hearer}«|| after {duration}»",
        "send Poke{event_given} to {maybe_hearer} after {duration}",
        "send Bell{event_given}«| after {duration}»",
        "send Poke to {hearer} after 2s\nif chance(30%): cancel Poke from {maybe_hearer}",
        "send Bell after 2.5s\nif chance(30%): cancel Bell",
        "let {new} = raise Poke{event_given}{raised_on}\n{size} = tanh({new}.force)",
        "raise Poke{raised_on}",
        "{sequentially}raise Bell{event_given}",
        "give tanh({float}) to {event}.«force|shade|shade[{color}]»",
    ],
)

# What modellers often write, and so what the passes look for. Random code seldom has these shapes.
IDIOMS = [
    "{own_size} = tanh(sum({it}.size for {nearby_loop}))",
    "{own_size} = tanh(sum({float} for {any_loop}))",
    "{own_size} = tanh({fused_sums})",
    "{own_rank} = count({square_loop} where {it}.rank == {own_rank}) mod 4",
    "{own_rank} = count({new} in around(Cell, 1{at}) where {new}.keen) mod 4",
    "{own_rank} = count({whole_loop} where {it}.rank «== {own_rank}|> 1») mod 4",
    "{own_rank} = (min(path_length({it}{open_terrain}{at}) for {placed_loop}) else 0) mod 4",
    "{own_rank} = count({placed_loop} where distance({it}{and_place}) < reach) mod 4",
    "{own_rank} = STEPS[count({peers}) mod 3] mod 4",
    "{own_size} = tanh(sum({new}.size for {new} in links(Bond{from_end})))",
    "for {new} in range(2): {own_size} = tanh(sum({it}.size for {whole_loop}))",
    "if chance(50%): {size} = random()",
    "{own_rank} = {receiver}ask({arguments}) mod 4",
    "{receiver}act({arguments})",
    "for {new} in range(3): {own_size} = tanh(sum(shuffled([{it}.size for {whole_loop}])[1:]))",
    "{own_rank} = min({it}.rank + 1 for {whole_loop} where {it_test}) else 0",
    "{own_size} = «lowest|highest»({it_key} for {whole_loop})?.size else 0",
]

# Statements with a `choose`. Each sort of option is listed and told apart in its own way.
DECISIONS = [
    "{own_rank} = (choose(«{ints}|range(3)»«|, optional = {bool}|, key = {rank}») else 0) mod 4",
    "{own_rank} = choose({new} in range(4) where {new} != {rank} weight {new}) else 0",
    "{own_hue} = choose(«Hue|{size} * int({new}) for {new} in Hue») else red",
    "{own_gear} = choose({new}.slots for {new} in {pack}) else rope",
    "{own_drift} = choose({trail}) else (0, 1)",
    "{own_mate} = choose({peer_loop}«|, optional = true»)",
    "{own_mate} = choose(«{float}|{spare}» for {peer_loop})",
    "if choose([true, false]) else false:\n    {block}",
    "for {new} in range(2):\n    {own_keen} = choose([false, true]) else true\n    {statement}",
]
# Few playouts and a short horizon keep a program quick.
PLAYER_LINES = [
    "wants «tanh({float})|{own_size} + {own_rank}|{own_keen}»",
    "playouts «{own_rank}|{own_rank}|4 if reach > 0 else 0"
    "|5 if tick mod 4 == 1 else 0|4 * int({own_keen} and tick < 4)»",
    "horizon «0s|0.5s|1s|2 * dt»",
    "sees all",
    "«||guess: {own_trail} = shuffled({own_trail})|guess: all_notes = shuffled(all_notes)»",
]

# The rest of a recursive function's body, after it has returned if `level` is 0 or less.
RECURSIONS = {
    "ask": [
        "return ({int} + {receiver}ask({arguments})) mod 99",
        "return ({receiver}ask({arguments}) - {receiver}ask({arguments})) mod 99",
        "return «sum|count»([{receiver}ask({arguments}) for {any_loop}«| by {sort_key}»]) mod 99",
        "return «min|max»({receiver}ask({arguments}) for {any_loop}) else -1",
        "return count({entity_loop} where {receiver}ask({arguments}) > {rank})",
        "items += level\nlet {new} = {receiver}ask({arguments})\nreturn {new} + sum(items)",
    ],
    "act": [
        "{statement}\n{receiver}act({arguments})\n{statement}",
        "let {local}\n{receiver}act({arguments})\n{statement}\n{receiver}act({arguments})",
        "for {any_loop}«|| by {sort_key}»:\n    {receiver}act({arguments})\n    {statement}",
        "{idiom}\nif {bool}: {receiver}act({arguments})",
    ],
}

# How a rule that waits for a timer sets it again.
REARMING = ["again({own_rest}, {duration})", "{own_rest} = {duration}", "{rest} += {duration}"]

TEST_STATEMENTS = [
    "run rule lead",
    "run «2 ticks|1.5s»",
    "run until tick >= 4",
    "set «reach = 2|rate = 0.9|Gear.lamp.slots = 0»",
    "expect {bool}",
    "expect {float} ~ {float}«| within 0.1»",
    "{statement}",
]

EXTRAS = [
    "metric extra = «{int}|tanh({float})|{bool}|{maybe_int}»",
    "metric extra = «{maybe_int}|tanh({float}) if {bool}» else never",
    "metric extra[{new} in Hue] = count({entity_loop} where {it}.hue == {new})",
    "metric extra«|[{new} in Hue]» = {pooled} for {entity_loop}«| by {group}| by {group}, {hue}»",
    'invariant "holds": {bool} or true',
    "stop when «{wait}|{bool}» and tick > 6",
    "stop when now >= 9 or {rank} > 3",
]
