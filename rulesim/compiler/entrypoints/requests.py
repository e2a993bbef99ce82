"""Lowers the kernels through which the *host*, a scenario or a Python program, changes a world.

They start a world, run its setups, and carry out *requests* to spawn, attach, send, write or
destroy. Requests are records of words in the `inbox` array.

A record starts with a key, a target, a count, a rank and a salt. Then, for each field in order, it
has a word that says whether the field is given, and the words of its value.

It stands for `count` spawns, or attachments to that many rows from the target on. Their RNG keys
are made from the key, the ranks from this one on, and the salt. With a rank of -1 the key is as
given.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from rulesim.compiler.entrypoints.defaults import initialise_var
from rulesim.compiler.entrypoints.players import deliver_host_events
from rulesim.compiler.layout import TAG_BITS, RecordTable
from rulesim.compiler.lower.builder import ENGINE, KernelBuilder, Unit, kernel_name
from rulesim.compiler.lower.delivery import drain_queue
from rulesim.compiler.lower.entities.behaviors import attach_at_birth, join_owner, new_behavior
from rulesim.compiler.lower.entities.lifecycle import destroy, spawn, spawn_dead_row
from rulesim.compiler.lower.entities.rows import GivenFields, clear_row, fill_row
from rulesim.compiler.lower.events import send
from rulesim.compiler.lower.index_upkeep import indexes_of_lists
from rulesim.compiler.lower.processes.running import process_kernel
from rulesim.compiler.lower.references import dispatch_on_tag, stored_global
from rulesim.compiler.lower.statements.writes import Change, write_field, write_global
from rulesim.compiler.lower.values import read_words, scalar, zeroed
from rulesim.kernel.library import Effort
from rulesim.language.ir import nodes as t
from rulesim.language.ir.parts import leaves
from rulesim.language.ir.types import Behavior, Entity, Event, Record, assigned_type

# The number of words before a request's first field.
HEADER = 5


def _builder(unit: Unit, verb: str, record: Record) -> KernelBuilder:
    return KernelBuilder(unit, kernel_name(f"host_{verb}", record), ENGINE)


def field_offsets(record: Record) -> tuple[dict[str, int], int]:
    """Return where each field starts in a request, and how long a request is."""
    offsets, width = {}, HEADER
    for field in record.fields.values():
        if not field.computed:
            offsets[field.name] = width
            width += 1 + len(leaves(field.type))
    return offsets, width


@contextmanager
def _requests(builder: KernelBuilder, record: Record) -> Iterator[tuple[str, str, GivenFields]]:
    """Open a loop over the inbox that repeats each request `count` times.

    It yields the key, the target and the given fields of one repeat.
    """
    offsets, width = field_offsets(record)
    with builder.for_range("0", "world.inbox_size", width) as at:
        given = {}
        for name, offset in offsets.items():
            value = builder.pin(
                read_words("inbox", at, assigned_type(record.fields[name].type), offset + 1)
            )
            given[name] = value, builder.variable(f"inbox[{at} + {offset}] != 0")
        key, target, count, rank, salt = (f"inbox[{at} + {word}]" for word in range(HEADER))
        with builder.for_range("0", count) as repeat:
            builder.emit("poll()", "world.fuel = world.max_loop_turns")
            own_key = f"{key} if {rank} < 0 else chain(chain({key}, {rank} + {repeat}), {salt})"
            own_target = f"{target} + ({repeat} << {TAG_BITS})"
            yield builder.variable(own_key), builder.variable(own_target), given


def _resume_granted_processes(builder: KernelBuilder) -> None:
    """Emit code that resumes the processes that were granted a unit because of the requests."""
    if builder.model.processes:
        deliver_host_events(builder)


def lower_creation(unit: Unit, record: Record) -> str:
    """Write the kernel that spawns a kind, attaches a behavior or sends an event, on request."""
    verbs: dict[type, str] = {Entity: "spawn", Behavior: "attach", Event: "send"}
    builder, layout = _builder(unit, verbs[type(record)], record), unit.layout
    with _requests(builder, record) as (key, target, given):
        if isinstance(record, Entity):
            for end in record.ends() if record.is_link else ():
                with builder.block(f"if {given[end.name][0].code} < 0"):
                    spawn_dead_row(builder, layout.tables[record], record.span)
                    builder.emit("continue")
            spawn(builder, layout.tables[record], key, given, record.span)
            # A scenario's list may name an entity before it is spawned, and an index may have
            # recorded it as destroyed.
            with builder.block("if world.has_indexes"):
                builder.emit(*(f"{index}outdate()" for index in indexes_of_lists(layout)))
        elif isinstance(record, Behavior):
            for table, slot in dispatch_on_tag(builder, target, layout.owners_of(record)):
                owner = scalar(table.record, slot)
                join_owner(builder, new_behavior(builder, record, owner, key, given, record.span))
        elif isinstance(record, Event):
            rng_key = builder.variable(f"chain(world.rng_key, {key})")
            send(builder, record, given, target, rng_key, record.span)
    if isinstance(record, Event):
        deliver_host_events(builder)
    _resume_granted_processes(builder)
    return builder.finish(effort=Effort.BRIEF)


def lower_writing(unit: Unit, table: RecordTable) -> str:
    """Write the kernel that sets the given fields of the row in each request's target slot."""
    builder = _builder(unit, "write", table.record)
    with _requests(builder, table.record) as (_, slot, given):
        for name, (value, condition) in given.items():
            with builder.when(condition):
                write_field(builder, table, slot, name, Change(table.record.span, "=", value))
    _resume_granted_processes(builder)
    return builder.finish(effort=Effort.BRIEF)


def lower_destruction(unit: Unit, table: RecordTable) -> str:
    """Write the kernel that destroys the entity in each request's target slot."""
    builder = _builder(unit, "destroy", table.record)
    with _requests(builder, table.record) as (_, slot, _):
        destroy(builder, scalar(table.record, slot), table.record.span)
    _resume_granted_processes(builder)
    return builder.finish(effort=Effort.BRIEF)


def lower_capacities(unit: Unit, variable: t.Global) -> str:
    """Write the kernel that gives a var's resources the capacities that the inbox holds."""
    builder = KernelBuilder(unit, kernel_name("host_capacities", variable.name), ENGINE)
    units = builder.pin(read_words("inbox", "0", assigned_type(variable.type)))
    write_global(builder, variable, Change(variable.span, "=", units))
    _resume_granted_processes(builder)
    return builder.finish(effort=Effort.BRIEF)


def lower_beginning(unit: Unit) -> str:
    """Write the kernel that gives an empty world its cells and the first values of its vars."""
    builder, model = KernelBuilder(unit, "begin", ENGINE), unit.model
    if unit.layout.processes:
        builder.emit("process_open_tables()")
    for variable in model.vars.values():
        builder.assign(stored_global(builder, variable), zeroed(variable.type))
    if model.cell and unit.layout.uses_cells:
        table = unit.layout.tables[model.cell]
        cells = builder.variable("world.columns * world.rows")
        builder.emit(f"reserve({table.alive}, {cells})")
        # A default may look at other cells, so all must hold zeros before any is computed.
        with builder.for_range("0", cells) as slot:
            builder.emit(f"{table.alive}[{slot}] = True")
            clear_row(builder, table, slot)
        builder.emit(f"{table.count}, {table.made}, {table.living} = {cells}, {cells}, {cells}")
    for variable in model.vars.values():
        initialise_var(builder, variable)
    if model.cell and unit.layout.uses_cells:
        with builder.for_range("0", cells) as slot:
            builder.emit("world.fuel = world.max_loop_turns")
            fill_row(builder, table, slot, {}, ENGINE.span)
            attach_at_birth(builder, table, slot)
        builder.emit(*(f"{index}outdate()" for index in unit.layout.routes.values()))
    return builder.finish(effort=Effort.LIGHT)


def lower_setup(unit: Unit, setup: t.Routine) -> str:
    """Write the kernel that runs a `setup` block, and then delivers the events that it sent."""
    builder = KernelBuilder(unit, kernel_name("setup", setup.title), setup)

    def write(inner: KernelBuilder) -> None:
        if process := unit.model.processes.get(setup):
            inner.emit(f"{process_kernel(inner, process, None)}(0, {inner.rng_key}, {inner.top})")
        else:
            inner.run(setup.body)
        inner.finish()

    builder.emit(f"{builder.helper('setup_body', [setup.title], setup, write)}()")
    drain_queue(builder)
    return builder.finish(effort=Effort.LIGHT)
